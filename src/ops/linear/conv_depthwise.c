
#include "ops/linear/conv.h"
#include "ops/linear/epilogue.h"
#include "ops/linear/grid.h"
#include "ops/linear/weights.h"

/* Wider groups are quicker as products. */
enum { MAX_GROUP_SIZE = 8 };

typedef struct depthwise_params {
  kiln_weights weights;
  kiln_conv conv;
  size_t lines;
} depthwise_params;

static void depthwise_pixels(const kiln_tile *tile, kiln_range pixels) {
  const depthwise_params *params = tile->params;
  const kiln_conv *conv = &params->conv;
  const kiln_output output = kiln_epilogue_output(tile->call, conv->activation);
  const float *weights = kiln_weights_matrix(&params->weights, tile, 0);
  kiln_patches input = kiln_conv_patches(conv, tile->call, 0);
  input.channels *= conv->groups;

  const size_t width = conv->window.width.output;
  const kiln_range lines = {pixels.begin / width, pixels.end / width};
  for (size_t line = lines.begin; line < lines.end; line += KILN_DEPTHWISE_LINES) {
    const kiln_range band = {line, KILN_MIN(line + KILN_DEPTHWISE_LINES, lines.end)};
    const kiln_output part = kiln_output_at(&output, line * width, 0);
    tile->kernels->conv->depthwise(&input, conv->channels, band, weights, &part);
    kiln_output_activate(tile->kernels, &part, (band.end - line) * width, input.channels);
  }
}

static kiln_status *depthwise_tile(const kiln_tile *tile) {
  const depthwise_params *params = tile->params;
  const size_t width = params->conv.window.width.output;
  const kiln_range lines = kiln_tile_range(tile, params->lines);
  depthwise_pixels(tile, (kiln_range){lines.begin * width, lines.end * width});
  return NULL;
}

typedef struct packing {
  const kiln_kernels *kernels;
  const kiln_conv *conv;
  const float *filters;
} packing;

static void pack_rounds(const void *argument, size_t part, void *packed) {
  (void)part;
  const packing *job = argument;
  const size_t size = job->conv->channels, channels = size * job->conv->groups;
  const size_t taps = kiln_window_tap_count(&job->conv->window);
  const size_t padded = kiln_round_up(channels, job->kernels->lanes);
  const size_t panel = job->kernels->gemm->panel_columns;
  float *to = packed;
  for (size_t first = 0; first < padded; first += panel)
    for (size_t row = 0; row < size * taps; row++)
      for (size_t c = first; c < KILN_MIN(first + panel, padded); c++) {
        const size_t filter = c - c % size + (c + 1 + row / taps) % size;
        *to++ = c < channels ? job->filters[(filter * size + c % size) * taps + row % taps] : 0;
      }
}

static kiln_status *plan_rounds(const kiln_planning *planning, const kiln_conv *conv,
                                kiln_weights *weights) {
  const size_t rows = conv->channels * weights->depth;
  const kiln_pack_request request = {
      .input = 1,
      .format = "depthwise_rounds_f32",
      .bytes = kiln_gemm_packed_count(planning->kernels, rows, weights->columns) * sizeof(float),
      .parts = 1,
      .fill = pack_rounds,
      .argument = &(packing){planning->kernels, conv, planning->call.in[1].data},
      .cacheable = true,
  };
  const void *packed;
  KILN_TRY(planning->pack(planning, &request, &packed));
  weights->packed = packed;
  return NULL;
}

kiln_status *kiln_conv_plan_depthwise(const kiln_planning *planning, const kiln_conv *conv,
                                      kiln_step *step) {
  const size_t size = conv->channels;
  if (conv->groups == 1 || conv->columns != size || planning->kernels->lanes % size ||
      conv->prologue || size > MAX_GROUP_SIZE ||
      (size > 1 && !kiln_value_is_constant(planning->call.node->inputs[1])))
    return NULL;

  const kiln_window *window = &conv->window;
  const size_t taps = kiln_window_tap_count(window);
  depthwise_params *params = KILN_NEW(planning->arena, depthwise_params, 1);
  params->conv = *conv;
  params->lines = window->batch * window->depth.output * window->height.output;
  params->weights = (kiln_weights){.groups = 1,
                                   .members = 1,
                                   .taps = 1,
                                   .depth = taps,
                                   .columns = conv->groups * size,
                                   .row_stride = 1,
                                   .column_stride = taps};
  kiln_phase *phase = step->phases;
  KILN_TRY(size > 1 ? plan_rounds(planning, conv, &params->weights)
                    : kiln_weights_plan(planning, &params->weights, step, &phase));

  const kiln_call *call = &planning->call;
  const double ns =
      kiln_multiply_ns(planning->kernels, (double)step->multiply_adds) +
      kiln_move_ns((double)(kiln_view_count(&call->in[0]) + kiln_view_count(&call->out[0])));
  *phase = (kiln_phase){depthwise_tile, kiln_tile_count(planning, params->lines, ns)};
  step->kernel = size > 1 ? "conv_narrow_groups" : "conv_depthwise";
  step->params = params;
  step->run_pixels = depthwise_pixels;
  step->height = &params->conv.window.height;
  return NULL;
}
