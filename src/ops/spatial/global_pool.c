/* GlobalAveragePool and GlobalMaxPool. */
#include <math.h>

#include "kernels/math.h"
#include "kernels/spatial.h"
#include "ops/batch.h"
#include "ops/registry.h"
#include "ops/spatial/image.h"

static bool is_max(const kiln_node *node) { return node->op == &kiln_op_global_max_pool; }

static kiln_status *global_pool_infer(const kiln_infer *infer) {
  KILN_TRY(kiln_infer_like_image(infer, 2));
  kiln_shape *shape = &infer->out[0].shape;
  for (int i = 0; i < shape->rank - 2; i++)
    shape->dims[kiln_first_spatial_axis(infer->node) + i] = kiln_dim_of(1);
  return NULL;
}

static kiln_status *global_pool_reference(const kiln_call *call) {
  const kiln_view *x = &call->in[0], *y = &call->out[0];
  const kiln_image image = kiln_image_of(call->node, x);
  for (size_t plane = 0; plane < image.batch * image.channels; plane++) {
    const size_t n = plane / image.channels, c = plane % image.channels;
    double best = -INFINITY, sum = 0;
    for (size_t p = 0; p < image.pixels; p++) {
      const double value =
          kiln_load_real(x->type, x->data, kiln_image_index(image.strides, n, c, p));
      sum += value;
      if (value > best || isnan(value)) best = value;
    }
    kiln_store_real(y->type, y->data, plane,
                    is_max(call->node) ? best : sum / (double)image.pixels);
  }
  return NULL;
}

/* Tiles share out blocks of this many channels. */
enum { BLOCK = 64 };

static kiln_status *pixels_tile(const kiln_tile *tile) {
  const kiln_spatial_kernels *kernels = tile->kernels->spatial;
  const kiln_view *x = &tile->call->in[0], *y = &tile->call->out[0];
  const size_t channels = kiln_view_columns(x), blocks = kiln_div_up(channels, BLOCK);
  const size_t pixels = kiln_view_span(x, 1, x->rank - 1);
  /* The kernel sums each row apart, which keeps the rounding error of a large image small. */
  const size_t width = x->rank > 2 ? (size_t)x->shape[x->rank - 2] : 1;
  const kiln_range range = kiln_tile_range(tile, (size_t)x->shape[0] * blocks);

  for (size_t item = range.begin; item < range.end; item++) {
    const size_t n = item / blocks, first = item % blocks * BLOCK;
    const kiln_pool_run run = {
        .pixels = 1,
        .channels = KILN_MIN(BLOCK, channels - first),
        .taps = {1, pixels / width, width},
        .tap_steps = {0, width * x->pitch, x->pitch},
        .x = (const float *)x->data + n * pixels * x->pitch + first,
        .y = (float *)y->data + n * y->pitch + first,
        .scale = 1 / (float)pixels,
    };
    (is_max(tile->call->node) ? kernels->max_pool : kernels->sum_pool)(&run);
  }
  return NULL;
}

static kiln_status *planes_tile(const kiln_tile *tile) {
  const kiln_view *x = &tile->call->in[0];
  const bool max = is_max(tile->call->node);
  const size_t pixels = kiln_view_span(x, 2, x->rank);
  const kiln_range planes = kiln_tile_range(tile, kiln_view_span(x, 0, 2));
  float *y = tile->call->out[0].data;
  tile->kernels->math->reduce_rows(
      max ? KILN_REDUCE_MAX : KILN_REDUCE_SUM, planes.end - planes.begin, pixels,
      (const float *)x->data + planes.begin * pixels, pixels, y + planes.begin);
  for (size_t plane = planes.begin; plane < planes.end && !max; plane++) y[plane] /= (float)pixels;
  return NULL;
}

static kiln_status *global_pool_plan(const kiln_planning *planning, kiln_step *step) {
  const kiln_node *node = planning->call.node;
  const kiln_view *x = &planning->call.in[0];
  if (kiln_view_count(x) == 0) step->reason = "the image is empty";
  if (x->type != KILN_FLOAT32) step->reason = "only float32 is tuned";
  if (step->reason) return NULL;

  const bool planar = !kiln_channels_last(node);
  const size_t channels = kiln_image_of(node, x).channels;
  const size_t items = (size_t)x->shape[0] * (planar ? channels : kiln_div_up(channels, BLOCK));
  step->kernel = is_max(node) ? "global_max_pool" : "global_average_pool";
  step->phases[0] =
      (kiln_phase){planar ? planes_tile : pixels_tile,
                   kiln_tile_count(planning, items, (double)kiln_view_count(x) * 0.06)};
  step->pitched_inputs = planar ? 0 : KILN_INPUT(0);
  step->pitched_outputs = !planar;
  return NULL;
}

#define GLOBAL_POOL(op_name)                                                                  \
  {                                                                                           \
    .name = (op_name), .min_inputs = 1, .max_inputs = 1, .flags = KILN_OP_CHANNELS_LAST,      \
    .attrs = KILN_ATTRS({"channels_last", KILN_ATTR_INT}), .infer = global_pool_infer,        \
    .reference = global_pool_reference, .plan = global_pool_plan, .batch = kiln_batch_images, \
  }

const kiln_op kiln_op_global_average_pool = GLOBAL_POOL("GlobalAveragePool");
const kiln_op kiln_op_global_max_pool = GLOBAL_POOL("GlobalMaxPool");
