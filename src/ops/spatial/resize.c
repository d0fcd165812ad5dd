/* Resize. It has no `channels_last`: its `axes` say where the image lies. */
#include <math.h>
#include <string.h>

#include "ops/batch.h"
#include "ops/registry.h"
#include "ops/spatial/image.h"
#include "ops/spatial/resample_step.h"
#include "ops/tensor/rule.h"

enum { ROI = 1, SCALES, SIZES };
enum { STRETCH, NOT_LARGER, NOT_SMALLER };

typedef struct resize_attrs {
  kiln_sampling sampling;
  int policy;
  int count, axes[KILN_MAX_RANK];
} resize_attrs;

static kiln_status *attrs_of(const kiln_node *node, int rank, resize_attrs *out) {
  static const char *const policies[] = {"stretch", "not_larger", "not_smaller", NULL};
  KILN_TRY(kiln_sampling_of(node, &out->sampling));
  KILN_TRY(kiln_read_choice(node, "keep_aspect_ratio_policy", policies, &out->policy));
  size_t count;
  const int64_t *axes = kiln_attr_ints(node, "axes", &count);
  unsigned seen = 0;
  out->count = 0;
  for (size_t i = 0; i < (count ? count : (size_t)rank); i++) {
    int axis;
    KILN_TRY(kiln_resolve_axis(count ? axes[i] : (int64_t)i, rank, &axis));
    if (seen & 1u << axis) return kiln_invalid("'axes' names axis %d twice", axis);
    seen |= 1u << axis;
    out->axes[out->count++] = axis;
  }
  return NULL;
}

/* The one scale of a policy that keeps the aspect ratio. */
static float common_scale(const resize_attrs *attrs, const int64_t *input, const int64_t *sizes) {
  float scale = attrs->policy == NOT_LARGER ? INFINITY : 0;
  for (int i = 0; i < attrs->count; i++) {
    const float ratio = (float)sizes[i] / (float)input[attrs->axes[i]];
    scale = attrs->policy == NOT_LARGER ? fminf(scale, ratio) : fmaxf(scale, ratio);
  }
  return scale;
}

static kiln_status *size_of(float size, kiln_dim *out) {
  if (!(size >= 0 && size < 0x1p62f)) return kiln_invalid("an axis would have size %g", size);
  *out = kiln_dim_of((int64_t)size);
  return NULL;
}

static kiln_status *scale_dim(kiln_symbols *symbols, float scale, kiln_dim *dim) {
  if (!(scale > 0)) return kiln_invalid("'scales' holds %g, expected more than 0", scale);
  /* The usual scales are exact fractions, which keep a size symbolic. */
  for (int denominator = 1; denominator <= 64 && scale < 1024; denominator *= 2) {
    const float numerator = scale * (float)denominator;
    if (numerator != floorf(numerator)) continue;
    *dim = kiln_dim_div(symbols, kiln_dim_mul(symbols, *dim, kiln_dim_of((int64_t)numerator)),
                        kiln_dim_of(denominator));
    return NULL;
  }
  if (kiln_dim_known(*dim)) return size_of(scale * (float)dim->value, dim);
  *dim = kiln_dim_unknown(symbols);
  return NULL;
}

static kiln_status *apply_sizes(const kiln_infer *infer, const resize_attrs *attrs,
                                kiln_shape *shape) {
  kiln_dim dims[KILN_MAX_RANK];
  int64_t sizes[KILN_MAX_RANK], input[KILN_MAX_RANK];
  bool known = kiln_fact_dims(infer->in[SIZES], dims, KILN_MAX_RANK) == attrs->count;
  for (int i = 0; i < attrs->count && known && attrs->policy != STRETCH; i++) {
    known = kiln_dim_known(dims[i]) && kiln_dim_known(shape->dims[attrs->axes[i]]);
    sizes[i] = dims[i].value;
    input[attrs->axes[i]] = shape->dims[attrs->axes[i]].value;
  }
  for (int i = 0; i < attrs->count; i++) {
    kiln_dim *dim = &shape->dims[attrs->axes[i]];
    if (!known) {
      *dim = kiln_dim_unknown(infer->symbols);
    } else if (attrs->policy != STRETCH) {
      KILN_TRY(size_of(roundf(common_scale(attrs, input, sizes) * (float)dim->value), dim));
    } else if (kiln_dim_is(*dim, 0) && kiln_dim_conflict(dims[i], *dim)) {
      return kiln_invalid("axis %d is empty, so it cannot be resized", attrs->axes[i]);
    } else {
      *dim = dims[i];
    }
  }
  return NULL;
}

/* Exporters write an empty tensor for an input that they leave out. */
static bool is_given(const kiln_fact *list) {
  return list && !(list->shape.rank == 1 && kiln_dim_is(list->shape.dims[0], 0));
}

static kiln_status *resize_infer(const kiln_infer *infer) {
  const kiln_fact *x = infer->in[0];
  const kiln_fact *scales = kiln_infer_input(infer, SCALES),
                  *sizes = kiln_infer_input(infer, SIZES);
  resize_attrs attrs;
  KILN_TRY(attrs_of(infer->node, x->shape.rank, &attrs));
  const kiln_dim count = kiln_dim_of(attrs.count);
  if (!kiln_type_is_real(x->type) || x->shape.rank == 0)
    return kiln_invalid("the input is %s %s, expected numbers with at least one axis",
                        kiln_type_name(x->type), kiln_shape_label(&x->shape).text);
  if (is_given(scales) == is_given(sizes))
    return kiln_invalid("expected exactly one of 'scales' and 'sizes'");
  if (attrs.sampling.crops && is_given(kiln_infer_input(infer, ROI)))
    KILN_TRY(kiln_check_float_list(infer, ROI, "roi", kiln_dim_of(2 * attrs.count)));

  kiln_shape *shape = &infer->out[0].shape;
  infer->out[0].type = x->type;
  *shape = x->shape;
  if (is_given(sizes)) {
    if (sizes->type != KILN_INT64 || sizes->shape.rank != 1 ||
        kiln_dim_conflict(sizes->shape.dims[0], count))
      return kiln_invalid("'sizes' is %s %s, expected int64 [%d]", kiln_type_name(sizes->type),
                          kiln_shape_label(&sizes->shape).text, attrs.count);
    return apply_sizes(infer, &attrs, shape);
  }
  KILN_TRY(kiln_check_float_list(infer, SCALES, "scales", count));
  for (int i = 0; i < attrs.count; i++) {
    kiln_dim *dim = &shape->dims[attrs.axes[i]];
    if (scales->data)
      KILN_TRY(
          scale_dim(infer->symbols, (float)kiln_load_real(scales->type, scales->data, i), dim));
    else
      *dim = kiln_dim_unknown(infer->symbols);
  }
  return NULL;
}

static const kiln_view *given_list(const kiln_call *call, int index) {
  const kiln_view *list = kiln_call_input(call, index);
  return list && kiln_view_count(list) ? list : NULL;
}

static float entry(const kiln_view *list, int index) {
  return (float)kiln_load_real(list->type, list->data, (size_t)index);
}

static kiln_status *sample_axes(const kiln_call *call, const resize_attrs *attrs, kiln_arena *arena,
                                kiln_sampled_axis *out) {
  const kiln_view *x = &call->in[0], *scales = given_list(call, SCALES);
  const kiln_view *roi = attrs->sampling.crops ? given_list(call, ROI) : NULL;
  for (int a = 0; a < x->rank; a++) {
    const size_t input = (size_t)x->shape[a], output = (size_t)call->out[0].shape[a];
    out[a] = (kiln_sampled_axis){input, output, (float)output / (float)input, 0, 1};
  }
  for (int i = 0; i < attrs->count; i++) {
    kiln_sampled_axis *axis = &out[attrs->axes[i]];
    if (scales)
      axis->scale = entry(scales, i);
    else if (attrs->policy != STRETCH)
      axis->scale = common_scale(attrs, x->shape, call->in[SIZES].data);
    if (!roi) continue;
    axis->roi_begin = entry(roi, i);
    axis->roi_end = entry(roi, attrs->count + i);
  }
  for (int a = 0; a < x->rank; a++) KILN_TRY(kiln_sample_axis(&attrs->sampling, arena, &out[a]));
  return NULL;
}

static void resize_element(const kiln_call *call, const kiln_sampled_axis *axes, size_t at) {
  const kiln_view *x = &call->in[0], *y = &call->out[0];
  const size_t taps = kiln_tap_count(axes, x->rank), size = kiln_type_size(x->type);
  const kiln_sample first = kiln_sample_at(axes, x->rank, at, 0);
  if (first.outside) {
    kiln_store_real(y->type, y->data, at, kiln_attr_float(call->node, "extrapolation_value", 0));
  } else if (taps == 1) {
    memcpy((char *)y->data + at * size, (const char *)x->data + first.source * size, size);
  } else {
    double sum = 0;
    for (size_t tap = 0; tap < taps; tap++) {
      const kiln_sample s = kiln_sample_at(axes, x->rank, at, tap);
      sum += s.weight * kiln_load_real(x->type, x->data, s.source);
    }
    kiln_store_real(y->type, y->data, at, kiln_type_is_float(y->type) ? sum : nearbyint(sum));
  }
}

static kiln_status *resize_reference(const kiln_call *call) {
  resize_attrs attrs;
  kiln_sampled_axis axes[KILN_MAX_RANK];
  kiln_arena *arena;
  KILN_TRY(attrs_of(call->node, call->in[0].rank, &attrs));
  KILN_TRY(kiln_arena_create(call->allocator, &arena));
  kiln_status *status = sample_axes(call, &attrs, arena, axes);
  for (size_t at = 0, count = kiln_view_count(&call->out[0]); at < count && !status; at++)
    resize_element(call, axes, at);
  kiln_arena_destroy(arena);
  return status;
}

static kiln_status *resize_plan(const kiln_planning *planning, kiln_step *step) {
  const kiln_call *call = &planning->call;
  const kiln_view *x = &call->in[0], *scales = given_list(call, SCALES);
  resize_attrs attrs;
  KILN_TRY(attrs_of(call->node, x->rank, &attrs));
  if (scales ? !scales->data : attrs.policy != STRETCH && !call->in[SIZES].data)
    step->reason = "its scales are not fixed";
  if (attrs.sampling.crops) step->reason = "tf_crop_and_resize is not tuned";
  if (step->reason) return NULL;

  kiln_sampled_axis *axes = KILN_NEW(planning->arena, kiln_sampled_axis, (size_t)x->rank);
  KILN_TRY(sample_axes(call, &attrs, planning->arena, axes));
  kiln_plan_resampling(planning, axes, step);
  return NULL;
}

/* An axis that keeps its size is left alone, unless it is cropped. */
static bool resize_batch(const kiln_batching *b) {
  resize_attrs attrs;
  kiln_status *status = attrs_of(b->node, b->out->shape.rank, &attrs);
  kiln_status_free(status);
  int item = -1;
  for (int i = 0; !status && i < attrs.count; i++)
    if (attrs.axes[i] == b->axis) item = i;
  return !status && (item < 0 || !attrs.sampling.crops) && kiln_batch_along(b, 0, b->axis) &&
         kiln_batch_sizes(b, SIZES, item);
}

const kiln_op kiln_op_resize = {
    .name = "Resize",
    .min_inputs = 1,
    .max_inputs = 4,
    .attrs = KILN_ATTRS({"mode", KILN_ATTR_STRING}, {"nearest_mode", KILN_ATTR_STRING},
                        {"coordinate_transformation_mode", KILN_ATTR_STRING},
                        {"keep_aspect_ratio_policy", KILN_ATTR_STRING}, {"axes", KILN_ATTR_INTS},
                        {"antialias", KILN_ATTR_INT}, {"exclude_outside", KILN_ATTR_INT},
                        {"cubic_coeff_a", KILN_ATTR_FLOAT},
                        {"extrapolation_value", KILN_ATTR_FLOAT}, {"grid", KILN_ATTR_INT}),
    .infer = resize_infer,
    .reference = resize_reference,
    .plan = resize_plan,
    .batch = resize_batch,
};
