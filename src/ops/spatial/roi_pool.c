/* MaxRoiPool. A bin that covers no pixel gives 0. */
#include <math.h>
#include <string.h>

#include "kernels/spatial.h"
#include "ops/registry.h"
#include "ops/spatial/image.h"
#include "ops/tensor/rule.h"

static kiln_status *roi_pool_infer(const kiln_infer *infer) {
  const kiln_shape *x = &infer->in[0]->shape, *rois = &infer->in[1]->shape;
  size_t count;
  const int64_t *bins = kiln_attr_ints(infer->node, "pooled_shape", &count);
  KILN_TRY(kiln_infer_like_image(infer, 4));
  KILN_TRY(kiln_check_same_type(infer->in[1], "rois", infer->in[0]->type));
  if (x->rank != 4 || rois->rank != 2 || kiln_dim_conflict(rois->dims[1], kiln_dim_of(5)))
    return kiln_invalid("the inputs are %s and %s; expected images and [R,5]",
                        kiln_shape_label(x).text, kiln_shape_label(rois).text);
  if (count != 2) return kiln_invalid("'pooled_shape' has %zu sizes; expected 2", count);
  kiln_dim *out = infer->out[0].shape.dims;
  out[0] = rois->dims[0];
  for (int i = 0; i < 2; i++) out[kiln_first_spatial_axis(infer->node) + i] = kiln_dim_of(bins[i]);
  return NULL;
}

typedef struct bin {
  size_t image, width;
  kiln_range sides[2]; /* down, then across */
} bin;

static size_t clamped(float place, int64_t size) {
  return place >= (float)size ? (size_t)size : place > 0 ? (size_t)place : 0;
}

/* The pixels that output pixel `point` covers. */
static kiln_status *find_bin(const kiln_call *call, size_t point, bin *out) {
  const kiln_view *rois = &call->in[1];
  const int64_t *pixels = call->in->shape + kiln_first_spatial_axis(call->node);
  const int64_t *bins = call->out->shape + kiln_first_spatial_axis(call->node);
  const size_t line = point / (size_t)bins[1], roi = line / (size_t)bins[0];
  const float scale = kiln_attr_float(call->node, "spatial_scale", 1);
  const float places[] = {(float)(line % (size_t)bins[0]), (float)(point % (size_t)bins[1])};
  float box[5];
  for (size_t i = 0; i < 5; i++)
    box[i] = (float)kiln_load_real(rois->type, rois->data, 5 * roi + i);
  *out = (bin){clamped(box[0], call->in->shape[0]), (size_t)pixels[1]};
  if (!(box[0] >= 0) || out->image == (size_t)call->in->shape[0])
    return kiln_invalid("batch index %g is out of range; expected 0 to %" PRId64, box[0],
                        call->in->shape[0] - 1);
  for (int axis = 0; axis < 2; axis++) {
    const float start = roundf(box[2 - axis] * scale), end = roundf(box[4 - axis] * scale);
    const float span = fmaxf(end - start + 1, 1) / (float)bins[axis];
    kiln_range *side = &out->sides[axis];
    side->begin = clamped(start + floorf(places[axis] * span), pixels[axis]);
    side->end = clamped(start + ceilf((places[axis] + 1) * span), pixels[axis]);
    side->end = KILN_MAX(side->begin, side->end);
  }
  return NULL;
}

static size_t extent(const bin *b, int axis) { return b->sides[axis].end - b->sides[axis].begin; }

static kiln_status *roi_pool_reference(const kiln_call *call) {
  const kiln_view *x = &call->in[0], *y = &call->out[0];
  const kiln_image in = kiln_image_of(call->node, x), out = kiln_image_of(call->node, y);
  for (size_t point = 0; point < out.batch * out.pixels; point++) {
    bin b;
    KILN_TRY(find_bin(call, point, &b));
    for (size_t c = 0; c < in.channels; c++) {
      double best = extent(&b, 0) && extent(&b, 1) ? -INFINITY : 0;
      for (size_t row = b.sides[0].begin; row < b.sides[0].end; row++)
        for (size_t column = b.sides[1].begin; column < b.sides[1].end; column++) {
          const double value = kiln_load_real(
              x->type, x->data, kiln_image_index(in.strides, b.image, c, row * b.width + column));
          if (value > best || isnan(value)) best = value;
        }
      kiln_store_real(y->type, y->data,
                      kiln_image_index(out.strides, point / out.pixels, c, point % out.pixels),
                      best);
    }
  }
  return NULL;
}

static kiln_status *roi_pool_tile(const kiln_tile *tile) {
  const kiln_view *x = &tile->call->in[0], *y = &tile->call->out[0];
  const kiln_range points = kiln_tile_range(tile, kiln_view_rows(y));
  for (size_t point = points.begin; point < points.end; point++) {
    bin b;
    KILN_TRY(find_bin(tile->call, point, &b));
    kiln_pool_run run = {1,
                         kiln_view_columns(x),
                         {1, extent(&b, 0), extent(&b, 1)},
                         {0, b.width * x->pitch, x->pitch},
                         .y = (float *)y->data + point * y->pitch};
    if (!run.taps[1] || !run.taps[2]) {
      memset(run.y, 0, run.channels * sizeof(float));
      continue;
    }
    const size_t row = b.image * (size_t)x->shape[1] + b.sides[0].begin;
    run.x = (const float *)x->data + (row * b.width + b.sides[1].begin) * x->pitch;
    tile->kernels->spatial->max_pool(&run);
  }
  return NULL;
}

static kiln_status *roi_pool_plan(const kiln_planning *planning, kiln_step *step) {
  const kiln_view *y = &planning->call.out[0];
  if (!kiln_plan_float_pixels(planning, step)) return NULL;
  step->kernel = "max_pool";
  step->phases[0] = (kiln_phase){
      roi_pool_tile, kiln_tile_count(planning, kiln_view_rows(y), (double)kiln_view_count(y))};
  step->pitched_inputs = KILN_INPUT(0);
  step->pitched_outputs = true;
  return NULL;
}

const kiln_op kiln_op_max_roi_pool = {
    .name = "MaxRoiPool",
    .min_inputs = 2,
    .max_inputs = 2,
    .flags = KILN_OP_CHANNELS_LAST,
    .attrs = KILN_ATTRS({"channels_last", KILN_ATTR_INT}, {"pooled_shape", KILN_ATTR_INTS},
                        {"spatial_scale", KILN_ATTR_FLOAT}),
    .infer = roi_pool_infer,
    .reference = roi_pool_reference,
    .plan = roi_pool_plan,
};
