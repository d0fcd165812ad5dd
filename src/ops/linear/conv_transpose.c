/* ConvTranspose: one product gives what each input pixel sends through each tap, and each output
 * pixel then sums what reaches it. */
#include <string.h>

#include "kernels/conv.h"
#include "ops/batch.h"
#include "ops/linear/epilogue.h"
#include "ops/linear/grid.h"
#include "ops/linear/weights.h"
#include "ops/registry.h"
#include "ops/window.h"

static kiln_status *conv_transpose_infer(const kiln_infer *infer) {
  const kiln_shape *x = &infer->in[0]->shape, *w = &infer->in[1]->shape;
  kiln_shape *out = &infer->out[0].shape;
  KILN_TRY(kiln_linear_infer_type(infer, false));
  KILN_TRY(kiln_transposed_window_infer(infer, x, w, out));

  const int axis = kiln_channel_axis(infer->node, x->rank);
  const int64_t groups = kiln_attr_int(infer->node, "group", 1);
  if (groups < 1 || (kiln_dim_known(w->dims[0]) && w->dims[0].value % groups))
    return kiln_invalid("'group' is %lld, which does not divide the %s input channels",
                        (long long)groups, kiln_dim_label(w->dims[0]).text);
  if (kiln_dim_conflict(x->dims[axis], w->dims[0]))
    return kiln_invalid("the input has %s channels, expected %s",
                        kiln_dim_label(x->dims[axis]).text, kiln_dim_label(w->dims[0]).text);
  out->dims[axis] = kiln_dim_mul(infer->symbols, w->dims[1], kiln_dim_of(groups));
  return kiln_epilogue_infer(infer, out->dims[axis]);
}

/* The window's `output` sizes are the node's input, and its `input` sizes the node's output. */
typedef struct transposed {
  kiln_window window;
  size_t groups, channels, columns; /* input and output channels, per group */
} transposed;

static transposed transposed_of(const kiln_call *call) {
  const kiln_view *weights = &call->in[1];
  const size_t groups = (size_t)kiln_attr_int(call->node, "group", 1);
  return (transposed){kiln_transposed_window_of(call, weights), groups,
                      (size_t)weights->shape[0] / groups, (size_t)weights->shape[1]};
}

/* Adds into `sums` all that one image sends to one output channel. */
static void scatter_channel(const kiln_call *call, const transposed *t, size_t image,
                            size_t channel, double *sums) {
  const kiln_view *x = &call->in[0], *weights = &call->in[1];
  const kiln_image_strides in = kiln_image_strides_of(call->node, x);
  const size_t taps = kiln_window_tap_count(&t->window), first = channel / t->columns * t->channels;
  for (size_t pixel = 0; pixel < kiln_window_outputs(&t->window); pixel++)
    for (size_t tap = 0; tap < taps; tap++) {
      size_t target;
      if (!kiln_window_locate(&t->window, pixel, tap, &target)) continue;
      for (size_t c = first; c < first + t->channels; c++)
        sums[target] += kiln_load_real(x->type, x->data, kiln_image_index(in, image, c, pixel)) *
                        kiln_load_real(x->type, weights->data,
                                       (c * t->columns + channel % t->columns) * taps + tap);
    }
}

static kiln_status *conv_transpose_reference(const kiln_call *call) {
  const transposed t = transposed_of(call);
  const kiln_image_strides out = kiln_image_strides_of(call->node, &call->out[0]);
  const size_t pixels = kiln_window_inputs(&t.window), bytes = pixels * sizeof(double);
  double *sums = kiln_alloc(call->allocator, bytes);
  if (!sums) return kiln_out_of_memory();
  for (size_t image = 0; image < t.window.batch; image++)
    for (size_t channel = 0; channel < t.groups * t.columns; channel++) {
      memset(sums, 0, bytes);
      if (t.channels) scatter_channel(call, &t, image, channel, sums);
      for (size_t pixel = 0; pixel < pixels; pixel++)
        kiln_epilogue_store(call, (kiln_activation){0},
                            kiln_image_index(out, image, channel, pixel), channel, sums[pixel]);
    }
  kiln_free(call->allocator, sums, bytes);
  return NULL;
}

typedef struct transposed_params {
  kiln_weights weights;
  transposed shape;
  kiln_grid grid;
  size_t lines;
  size_t sent_offset; /* in the workspace, of [input pixel][tap][output channel] */
} transposed_params;

static float *sent_of(const kiln_tile *tile) {
  const transposed_params *params = tile->params;
  return (float *)tile->workspace + params->sent_offset;
}

static kiln_status *send_tile(const kiln_tile *tile) {
  const transposed_params *params = tile->params;
  const transposed *t = &params->shape;
  const kiln_view *x = &tile->call->in[0];
  const size_t taps = params->weights.members, outputs = t->groups * t->columns;
  const kiln_range cells = kiln_grid_cells(&params->grid, tile);
  for (size_t i = cells.begin; i < cells.end; i++) {
    const kiln_cell cell = kiln_grid_cell(&params->grid, i);
    const size_t group = cell.matrix / taps, tap = cell.matrix % taps;
    const kiln_gemm gemm = {
        .depth = t->channels,
        .a = (const float *)x->data + group * t->channels,
        .a_pitch = x->pitch,
        .b = kiln_weights_matrix(&params->weights, tile, cell.matrix),
        .output = {.data = sent_of(tile) + tap * outputs + group * t->columns, taps * outputs},
    };
    kiln_gemm_block(tile->kernels, &gemm, cell.rows, cell.columns, NULL);
  }
  return NULL;
}

static kiln_status *collect_tile(const kiln_tile *tile) {
  const transposed_params *params = tile->params;
  const transposed *t = &params->shape;
  const kiln_output output = kiln_epilogue_output(tile->call, (kiln_activation){0});
  const kiln_range lines = kiln_tile_range(tile, params->lines);
  for (size_t line = lines.begin; line < lines.end; line++) {
    const kiln_output part = kiln_output_at(&output, line * t->window.width.input, 0);
    tile->kernels->conv->collect(&t->window, sent_of(tile), t->groups * t->columns, line, &part);
  }
  return NULL;
}

static kiln_status *conv_transpose_plan(const kiln_planning *planning, kiln_step *step) {
  const transposed t = transposed_of(&planning->call);
  const size_t taps = kiln_window_tap_count(&t.window);
  const size_t pixels = t.window.batch * kiln_window_outputs(&t.window);
  size_t sent_bytes;
  const int64_t sent_shape[] = {(int64_t)pixels, (int64_t)taps, (int64_t)(t.groups * t.columns)};
  KILN_TRY(kiln_tensor_bytes(KILN_FLOAT32, sent_shape, 3, &sent_bytes));
  const size_t sent = sent_bytes / sizeof(float);
  step->multiply_adds = (uint64_t)sent * t.channels;
  if (!kiln_linear_is_tuned(planning, step)) return NULL;

  transposed_params *params = KILN_NEW(planning->arena, transposed_params, 1);
  params->shape = t;
  params->grid = (kiln_grid){t.groups * taps, pixels, t.columns, t.channels};
  params->lines = t.window.batch * t.window.depth.input * t.window.height.input;
  params->weights = (kiln_weights){
      .groups = t.groups,
      .members = taps,
      .taps = 1,
      .depth = t.channels,
      .columns = t.columns,
      .group_stride = t.channels * t.columns * taps,
      .row_stride = t.columns * taps,
      .column_stride = taps,
  };
  kiln_phase *phase;
  KILN_TRY(kiln_weights_plan(planning, &params->weights, step, &phase));
  params->sent_offset = step->workspace_bytes / sizeof(float);
  step->workspace_bytes += sent_bytes;
  const double collect_ns = kiln_move_ns((double)(sent + kiln_view_count(&planning->call.out[0])));
  phase[0] = (kiln_phase){send_tile, kiln_grid_plan(planning, &params->grid, step)};
  phase[1] = (kiln_phase){collect_tile, kiln_tile_count(planning, params->lines, collect_ns)};
  step->kernel = "conv_transpose";
  step->params = params;
  step->pitched_inputs = KILN_INPUT(0);
  step->pitched_outputs = true;
  return NULL;
}

const kiln_op kiln_op_conv_transpose = {
    .name = "ConvTranspose",
    .min_inputs = 2,
    .max_inputs = 3,
    .flags = KILN_OP_CHANNELS_LAST,
    .attrs = KILN_ATTRS(KILN_WINDOW_ATTRS, {"group", KILN_ATTR_INT},
                        {"output_padding", KILN_ATTR_INTS}, {"output_shape", KILN_ATTR_INTS}),
    .infer = conv_transpose_infer,
    .reference = conv_transpose_reference,
    .plan = conv_transpose_plan,
    .batch = kiln_batch_images,
};
