/* MaxPool, AveragePool and LpPool, and the adaptive forms of the first two. */
#include <math.h>

#include "kernels/spatial.h"
#include "ops/batch.h"
#include "ops/registry.h"
#include "ops/spatial/image.h"

static bool is_max(const kiln_node *node) {
  return node->op == &kiln_op_max_pool || node->op == &kiln_op_adaptive_max_pool;
}
static bool is_adaptive(const kiln_node *node) { return node->op->flags & KILN_OP_INTERNAL; }

static kiln_status *adaptive_infer(const kiln_infer *infer, kiln_shape *shape) {
  size_t count;
  const int64_t *sizes = kiln_attr_ints(infer->node, "output_size", &count);
  if (count < 1 || count > KILN_MAX_SPATIAL || (int)count != shape->rank - 2)
    return kiln_invalid("'output_size' has %zu sizes for %s; expected one per spatial axis, 1 to 3",
                        count, kiln_shape_label(shape).text);
  kiln_dim *dims = shape->dims + kiln_first_spatial_axis(infer->node);
  for (size_t i = 0; i < count; i++) {
    if (kiln_dim_is(dims[i], 0)) return kiln_invalid("the image is empty");
    kiln_dim_mul(infer->symbols, dims[i], kiln_dim_of(sizes[i])); /* it must not overflow */
    dims[i] = kiln_dim_of(sizes[i]);
  }
  return NULL;
}

/* An adaptive axis has a stride of 0, and its `kernel` is only typical. */
static kiln_window window_of(const kiln_call *call) {
  if (!is_adaptive(call->node)) return kiln_window_of(call, NULL);
  kiln_window window = {(size_t)call->in[0].shape[0]};
  kiln_window_axis *const axes[] = {&window.width, &window.height, &window.depth};
  const int spatial = call->in[0].rank - 2,
            last = kiln_first_spatial_axis(call->node) + spatial - 1;
  for (int i = 0; i < KILN_MAX_SPATIAL; i++) {
    const size_t input = i < spatial ? (size_t)call->in[0].shape[last - i] : 1;
    const size_t output = i < spatial ? (size_t)call->out[0].shape[last - i] : 1;
    *axes[i] = (kiln_window_axis){input, output, kiln_div_up(input, output), .dilation = 1};
  }
  return window;
}

static kiln_range taps_at(const kiln_window_axis *axis, size_t at) {
  if (axis->stride) return kiln_window_taps(axis, at);
  return (kiln_range){at * axis->input / axis->output,
                      kiln_div_up((at + 1) * axis->input, axis->output)};
}

static kiln_status *pool_infer(const kiln_infer *infer) {
  const kiln_node *node = infer->node;
  const kiln_fact *x = infer->in[0];
  if (!is_max(node) || (x->type != KILN_INT8 && x->type != KILN_UINT8))
    KILN_TRY(kiln_infer_like_image(infer, 0));
  if (kiln_attr_int(node, "p", 2) < 1) return kiln_invalid("'p' is below 1");

  infer->out[0].type = x->type;
  infer->out[0].shape = x->shape;
  KILN_TRY(is_adaptive(node) ? adaptive_infer(infer, &infer->out[0].shape)
                             : kiln_window_infer(infer, &x->shape, NULL, &infer->out[0].shape));
  if (node->output_count > 1) infer->out[1] = (kiln_fact){KILN_INT64, infer->out[0].shape};
  return NULL;
}

/* The part of one window that lies inside the input, outermost axis first. */
typedef struct box {
  size_t corner; /* its first pixel, within the image */
  size_t taps[KILN_MAX_SPATIAL], steps[KILN_MAX_SPATIAL];
  size_t count;
  double padded_count; /* with the taps in the stated padding, but none that ceil_mode adds */
} box;

static box box_at(const kiln_window *window, size_t pixel) {
  const kiln_window_axis *const axes[] = {&window->depth, &window->height, &window->width};
  box result = {.count = 1, .padded_count = 1};
  size_t stride = 1;
  for (int i = KILN_MAX_SPATIAL - 1; i >= 0; i--) {
    const kiln_window_axis *axis = axes[i];
    const size_t at = pixel % axis->output;
    const kiln_range taps = taps_at(axis, at);
    const size_t room = axis->pad_begin + axis->input + axis->pad_end - at * axis->stride;
    result.corner += kiln_window_source(axis, at, taps.begin) * stride;
    result.taps[i] = taps.end - taps.begin;
    result.steps[i] = axis->dilation * stride;
    result.count *= result.taps[i];
    result.padded_count *= (double)KILN_MIN(axis->kernel, kiln_div_up(room, axis->dilation));
    stride *= axis->input;
    pixel /= axis->output;
  }
  return result;
}

static size_t box_pixel(const box *b, size_t tap) {
  size_t pixel = b->corner;
  for (int i = KILN_MAX_SPATIAL - 1; i >= 0; tap /= b->taps[i--])
    pixel += tap % b->taps[i] * b->steps[i];
  return pixel;
}

static double box_divisor(const box *b, bool count_padding) {
  return count_padding ? b->padded_count : (double)KILN_MAX(b->count, 1);
}

static size_t column_major(const kiln_window *window, size_t pixel) {
  const size_t width = window->width.input, height = window->height.input;
  const size_t x = pixel % width, y = pixel / width % height, z = pixel / width / height;
  return (x * height + y) * window->depth.input + z;
}

/* Pools one channel. `*winner` is the first pixel that holds the maximum. */
static double pool_box(const kiln_call *call, const box *b, size_t base, size_t pixel_stride,
                       size_t *winner) {
  const kiln_node *node = call->node;
  const bool lp = node->op == &kiln_op_lp_pool;
  const double p = (double)kiln_attr_int(node, "p", 2);
  double best = -INFINITY, sum = 0;
  *winner = 0;
  for (size_t tap = 0; tap < b->count; tap++) {
    const size_t pixel = box_pixel(b, tap);
    const double x =
        kiln_load_real(call->in[0].type, call->in[0].data, base + pixel * pixel_stride);
    sum += lp ? pow(fabs(x), p) : x;
    if (tap > 0 && (x <= best || isnan(best))) continue;
    best = x;
    *winner = pixel;
  }
  if (is_max(node)) return best;
  return lp ? pow(sum, 1 / p) : sum / box_divisor(b, kiln_attr_int(node, "count_include_pad", 0));
}

static kiln_status *pool_reference(const kiln_call *call) {
  const kiln_node *node = call->node;
  const kiln_window window = window_of(call);
  const kiln_image in = kiln_image_of(node, &call->in[0]), out = kiln_image_of(node, &call->out[0]);
  for (size_t pixel = 0; pixel < out.pixels; pixel++) {
    const box b = box_at(&window, pixel);
    for (size_t plane = 0; plane < in.batch * in.channels; plane++) {
      const size_t n = plane / in.channels, c = plane % in.channels;
      const size_t at = kiln_image_index(out.strides, n, c, pixel);
      size_t winner;
      const double y =
          pool_box(call, &b, kiln_image_index(in.strides, n, c, 0), in.strides.pixel, &winner);
      kiln_store_real(call->out[0].type, call->out[0].data, at, y);
      if (node->output_count < 2) continue;
      /* Indices count as if channels came first, whatever the layout. */
      if (b.count && kiln_attr_int(node, "storage_order", 0))
        winner = column_major(&window, winner);
      ((int64_t *)call->out[1].data)[at] = (int64_t)(plane * in.pixels + winner);
    }
  }
  return NULL;
}

typedef struct pool_params {
  kiln_window window;
  kiln_range whole; /* the outputs of a row whose windows lie inside its width */
  bool max, count_padding;
} pool_params;

static void pool_pixels(const kiln_tile *tile, kiln_range range) {
  const pool_params *params = tile->params;
  const kiln_window *window = &params->window;
  const kiln_spatial_kernels *kernels = tile->kernels->spatial;
  const kiln_view *x = &tile->call->in[0], *y = &tile->call->out[0];
  const size_t inputs = kiln_window_inputs(window), outputs = kiln_window_outputs(window);

  for (size_t pixel = range.begin; pixel < range.end;) {
    const box b = box_at(window, pixel % outputs);
    const size_t column = pixel % window->width.output;
    const bool whole = column >= params->whole.begin && column < params->whole.end;
    kiln_pool_run run = {
        .pixels = whole ? KILN_MIN(params->whole.end - column, range.end - pixel) : 1,
        .channels = kiln_view_columns(x),
        .x = (const float *)x->data + (pixel / outputs * inputs + b.corner) * x->pitch,
        .x_step = window->width.stride * x->pitch,
        .y = (float *)y->data + pixel * y->pitch,
        .y_pitch = y->pitch,
        .scale = (float)(1 / box_divisor(&b, params->count_padding)),
    };
    for (int i = 0; i < KILN_MAX_SPATIAL; i++) {
      run.taps[i] = b.taps[i];
      run.tap_steps[i] = b.steps[i] * x->pitch;
    }
    (params->max ? kernels->max_pool : kernels->sum_pool)(&run);
    pixel += run.pixels;
  }
}

static kiln_status *pool_tile(const kiln_tile *tile) {
  pool_pixels(tile, kiln_tile_range(tile, kiln_view_rows(&tile->call->out[0])));
  return NULL;
}

static bool has_empty_window(const kiln_window_axis *axis) {
  for (size_t at = 0; at < axis->output; at++) {
    const kiln_range taps = taps_at(axis, at);
    if (taps.begin == taps.end) return true;
  }
  return false;
}

static kiln_range whole_windows(const kiln_window_axis *axis) {
  if (!axis->stride) return (kiln_range){0};
  const size_t reach = (axis->kernel - 1) * axis->dilation, limit = axis->pad_begin + axis->input;
  const size_t end = limit > reach ? kiln_div_up(limit - reach, axis->stride) : 0;
  return (kiln_range){kiln_div_up(axis->pad_begin, axis->stride), KILN_MIN(end, axis->output)};
}

static kiln_status *pool_plan(const kiln_planning *planning, kiln_step *step) {
  const kiln_call *call = &planning->call;
  const kiln_window window = window_of(call);
  if (call->node->output_count > 1) step->reason = "it also gives indices";
  if (has_empty_window(&window.depth) || has_empty_window(&window.height) ||
      has_empty_window(&window.width))
    step->reason = "a window lies wholly in the padding";
  if (!kiln_plan_float_pixels(planning, step)) return NULL;

  pool_params *params = KILN_NEW(planning->arena, pool_params, 1);
  *params = (pool_params){window, whole_windows(&window.width), is_max(call->node),
                          kiln_attr_int(call->node, "count_include_pad", 0) != 0};
  const double reads =
      (double)kiln_view_count(&call->out[0]) * (double)kiln_window_tap_count(&window);
  step->kernel = params->max ? "max_pool" : "average_pool";
  step->params = params;
  step->phases[0] = (kiln_phase){
      pool_tile, kiln_tile_count(planning, kiln_view_rows(&call->out[0]), reads * 0.06)};
  if (window.height.stride) { /* an adaptive pool has none */
    step->run_pixels = pool_pixels;
    step->height = &params->window.height;
  }
  step->pitched_inputs = KILN_INPUT(0);
  step->pitched_outputs = true;
  return NULL;
}

#define POOL_ATTRS(...) KILN_ATTRS(KILN_WINDOW_ATTRS, {"ceil_mode", KILN_ATTR_INT}, __VA_ARGS__)

/* The indices count through the whole batch. */
static bool max_pool_batch(const kiln_batching *b) {
  return (b->node->output_count == 1 || !b->node->outputs[1]->use_count) && kiln_batch_images(b);
}

const kiln_op kiln_op_max_pool = {
    .name = "MaxPool",
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = 2,
    .flags = KILN_OP_CHANNELS_LAST,
    .attrs = POOL_ATTRS({"storage_order", KILN_ATTR_INT}),
    .infer = pool_infer,
    .reference = pool_reference,
    .plan = pool_plan,
    .batch = max_pool_batch,
};

const kiln_op kiln_op_average_pool = {
    .name = "AveragePool",
    .min_inputs = 1,
    .max_inputs = 1,
    .flags = KILN_OP_CHANNELS_LAST,
    .attrs = POOL_ATTRS({"count_include_pad", KILN_ATTR_INT}),
    .infer = pool_infer,
    .reference = pool_reference,
    .plan = pool_plan,
    .batch = kiln_batch_images,
};

const kiln_op kiln_op_lp_pool = {
    .name = "LpPool",
    .min_inputs = 1,
    .max_inputs = 1,
    .flags = KILN_OP_CHANNELS_LAST,
    .attrs = POOL_ATTRS({"p", KILN_ATTR_INT}),
    .infer = pool_infer,
    .reference = pool_reference,
    .batch = kiln_batch_images,
};

#define ADAPTIVE_POOL(op_name, outputs)                                                           \
  {                                                                                               \
    .name = (op_name), .min_inputs = 1, .max_inputs = 1, .max_outputs = (outputs),                \
    .flags = KILN_OP_CHANNELS_LAST | KILN_OP_INTERNAL,                                            \
    .attrs = KILN_ATTRS({"output_size", KILN_ATTR_INTS}, {"channels_last", KILN_ATTR_INT}),       \
    .infer = pool_infer, .reference = pool_reference, .plan = pool_plan, .batch = max_pool_batch, \
  }

const kiln_op kiln_op_adaptive_average_pool = ADAPTIVE_POOL("AdaptiveAveragePool", 1);
const kiln_op kiln_op_adaptive_max_pool = ADAPTIVE_POOL("AdaptiveMaxPool", 2);
