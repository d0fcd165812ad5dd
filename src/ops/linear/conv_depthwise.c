#include "ops/linear/conv.h"
#include "ops/linear/epilogue.h"
#include "ops/linear/grid.h"
#include "ops/linear/weights.h"

typedef struct depthwise_params {
  kiln_weights weights;
  kiln_conv conv;
  size_t lines;
} depthwise_params;

static kiln_status *depthwise_tile(const kiln_tile *tile) {
  const depthwise_params *params = tile->params;
  const kiln_conv *conv = &params->conv;
  const kiln_output output = kiln_epilogue_output(tile->call, conv->activation);
  const float *weights = kiln_weights_matrix(&params->weights, tile, 0);
  kiln_patches input = kiln_conv_patches(conv, tile->call, 0);
  input.channels = conv->groups;

  const size_t width = conv->window.width.output;
  const kiln_range lines = kiln_tile_range(tile, params->lines);
  for (size_t line = lines.begin; line < lines.end; line++) {
    const kiln_output part = kiln_output_at(&output, line * width, 0);
    tile->kernels->conv->depthwise(&input, line, weights, &part);
    kiln_output_activate(tile->kernels, &part, width, conv->groups);
  }
  return NULL;
}

kiln_status *kiln_conv_plan_depthwise(const kiln_planning *planning, const kiln_conv *conv,
                                      kiln_step *step) {
  const kiln_window *window = &conv->window;
  const size_t taps = kiln_window_tap_count(window);
  depthwise_params *params = KILN_NEW(planning->arena, depthwise_params, 1);
  params->conv = *conv;
  params->lines = window->batch * window->depth.output * window->height.output;
  params->weights = (kiln_weights){.groups = 1,
                                   .members = 1,
                                   .taps = 1,
                                   .depth = taps,
                                   .columns = conv->groups,
                                   .row_stride = 1,
                                   .column_stride = taps};
  kiln_phase *phase;
  KILN_TRY(kiln_weights_plan(planning, &params->weights, step, &phase));

  const kiln_call *call = &planning->call;
  const double ns =
      kiln_multiply_ns(planning->kernels, (double)step->multiply_adds) +
      kiln_move_ns((double)(kiln_view_count(&call->in[0]) + kiln_view_count(&call->out[0])));
  *phase = (kiln_phase){depthwise_tile, kiln_tile_count(planning, params->lines, ns)};
  step->kernel = "conv_depthwise";
  step->params = params;
  return NULL;
}
