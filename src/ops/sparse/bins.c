/* Bucketize and Bincount: which bin a number falls in, and how many fall in each. */
#include <string.h>

#include "ops/batch.h"
#include "ops/items.h"
#include "ops/math/types.h"
#include "ops/origin.h"
#include "ops/registry.h"
#include "ops/sparse/rule.h"
#include "ops/step.h"

/* ---- Bucketize ---- */

enum { X, BOUNDARIES };

static kiln_status *infer_bucketize(const kiln_infer *infer) {
  const kiln_shape *x = &infer->in[X]->shape, *boundaries = &infer->in[BOUNDARIES]->shape;
  KILN_TRY(kiln_expect_common_type(infer, X, KILN_NUMBERS));
  bool fits = boundaries->rank == 1 || (boundaries->rank == x->rank && x->rank > 0);
  for (int axis = 0; fits && axis < boundaries->rank - 1; axis++)
    fits = !kiln_dim_conflict(boundaries->dims[axis], x->dims[axis]);
  if (!fits)
    return kiln_invalid("'boundaries' has shape %s; expected a list, or one for each row of %s",
                        kiln_shape_label(boundaries).text, kiln_shape_label(x).text);
  infer->out[0] = (kiln_fact){KILN_INT64, *x};
  return NULL;
}

KILN_INLINE bool is_less(kiln_type type, const void *a, const void *b) {
  if (type == KILN_FLOAT32) return *(const float *)a < *(const float *)b;
  return kiln_element_less(type, a, b);
}

KILN_INLINE void bucketize(const kiln_call *call, kiln_type type, kiln_range range) {
  const kiln_view *x = &call->in[X], *boundaries = &call->in[BOUNDARIES];
  const size_t size = kiln_type_size(type), count = kiln_view_columns(boundaries);
  const bool below = kiln_attr_int(call->node, "below", 0);
  int64_t *out = call->out[0].data;
  for (size_t i = range.begin; i < range.end; i++) {
    const char *value = (const char *)x->data + i * size, *list = boundaries->data;
    if (boundaries->rank > 1) list += i / kiln_view_columns(x) * count * size;
    const bool is_strict = below && !__builtin_isnan(kiln_load_real(type, value, 0));
    size_t first = 0;
    for (size_t left = count; left > 0; left /= 2) {
      const char *middle = list + (first + left / 2) * size;
      const bool counts = is_strict ? is_less(type, middle, value) : !is_less(type, value, middle);
      first += counts ? left - left / 2 : 0;
    }
    out[i] = (int64_t)first;
  }
}

static kiln_status *bucketize_reference(const kiln_call *call) {
  bucketize(call, call->in[X].type, (kiln_range){0, kiln_view_count(call->out)});
  return NULL;
}

static kiln_status *bucketize_tile(const kiln_tile *tile) {
  bucketize(tile->call, KILN_FLOAT32, kiln_tile_range(tile, kiln_view_count(tile->call->out)));
  return NULL;
}

static kiln_status *plan_bucketize(const kiln_planning *planning, kiln_step *step) {
  if (planning->call.in[X].type != KILN_FLOAT32) {
    step->reason = KILN_ONLY_FLOAT32;
    return NULL;
  }
  const size_t count = kiln_view_count(planning->call.out);
  step->kernel = "bucketize";
  step->phases[0] =
      (kiln_phase){bucketize_tile, kiln_tile_count(planning, count, 6.0 * (double)count)};
  return NULL;
}

static bool bucketize_batch(const kiln_batching *b) {
  const int rank = kiln_batch_rank(b, BOUNDARIES);
  return kiln_batch_along(b, X, b->axis) &&
         (rank == 1 || b->axis == rank - 1 || kiln_batch_along(b, BOUNDARIES, b->axis));
}

const kiln_op kiln_op_bucketize = {
    .name = "Bucketize",
    .min_inputs = 2,
    .max_inputs = 2,
    .flags = KILN_OP_INTERNAL,
    .attrs = KILN_ATTRS({"below", KILN_ATTR_INT}),
    .infer = infer_bucketize,
    .reference = bucketize_reference,
    .plan = plan_bucketize,
    .batch = bucketize_batch,
};

/* ---- Bincount ---- */

enum { SIZE = 1, WEIGHTS, SPLITS };

static kiln_status *infer_bincount(const kiln_infer *infer) {
  const kiln_fact *x = infer->in[X], *weights = kiln_infer_input(infer, WEIGHTS);
  const bool is_ragged = kiln_infer_input(infer, SPLITS), has_rows = is_ragged || x->shape.rank > 1;
  const kiln_type type = (kiln_type)kiln_attr_int(infer->node, "type", KILN_INT64);
  if (type != KILN_INT32 && type != KILN_INT64 && type != KILN_FLOAT32 && type != KILN_FLOAT64)
    return kiln_invalid("cannot count in %s", kiln_type_name(type));
  KILN_TRY(kiln_check_integers(x, "x", has_rows && !is_ragged ? 2 : 1));
  if (weights) {
    KILN_TRY(kiln_check_same_type(weights, "weights", type));
    const kiln_dim count =
        kiln_shape_product(infer->symbols, &weights->shape, 0, weights->shape.rank);
    if (!kiln_dim_is(count, 0) &&
        kiln_dim_conflict(count, kiln_shape_product(infer->symbols, &x->shape, 0, x->shape.rank)))
      return kiln_invalid("'weights' has shape %s; expected %s, or none",
                          kiln_shape_label(&weights->shape).text, kiln_shape_label(&x->shape).text);
  }
  kiln_shape *shape = &infer->out[0].shape;
  infer->out[0] = (kiln_fact){type, {1 + has_rows, {x->shape.dims[0]}}};
  if (is_ragged) KILN_TRY(kiln_read_row_count(infer, SPLITS, &shape->dims[0]));
  return kiln_read_size(infer, SIZE, "size", &shape->dims[has_rows]);
}

static void add_weight(const kiln_view *out, size_t at, const kiln_view *weights, size_t item) {
  const kiln_type type = out->type;
  if (kiln_type_is_float(type)) {
    const double weight = weights ? kiln_load_real(type, weights->data, item) : 1;
    kiln_store_real(type, out->data, at, kiln_load_real(type, out->data, at) + weight);
  } else {
    const int64_t weight = weights ? kiln_load_integer(type, weights->data, item) : 1;
    kiln_store_integer(type, out->data, at,
                       kiln_integer_add(kiln_load_integer(type, out->data, at), weight));
  }
}

static kiln_status *count_rows(const kiln_call *call, const void *params, kiln_range rows) {
  (void)params;
  const kiln_view *out = call->out, *weights = kiln_call_input(call, WEIGHTS);
  const int64_t *x = call->in[X].data, size = (int64_t)kiln_view_columns(out);
  const int64_t *splits = kiln_call_input(call, SPLITS) ? call->in[SPLITS].data : NULL;
  const size_t count = kiln_view_count(&call->in[X]), bytes = kiln_type_size(out->type);
  const bool binary = kiln_attr_int(call->node, "binary", 0);
  const bool wraps = kiln_attr_int(call->node, "wraps", 0);
  if (weights && !kiln_view_count(weights)) weights = NULL;
  if (splits) KILN_TRY(kiln_check_splits(splits, kiln_view_rows(out), count));
  for (size_t row = rows.begin; row < rows.end; row++) {
    memset((char *)out->data + row * out->pitch * bytes, 0, (size_t)size * bytes);
    const kiln_range items = kiln_row_items(splits, kiln_view_rows(out), count, row);
    for (size_t i = items.begin; i < items.end; i++) {
      if (x[i] < 0 && !wraps)
        return kiln_blame_origin(kiln_invalid("cannot count %" PRId64 ": it is negative", x[i]),
                                 call->node, X, KILN_ANY_COLUMN);
      if (x[i] >= size || x[i] < -size) continue;
      const size_t at = row * out->pitch + (size_t)(x[i] < 0 ? x[i] + size : x[i]);
      if (binary)
        kiln_store_integer(out->type, out->data, at, 1);
      else
        add_weight(out, at, weights, i);
    }
  }
  return NULL;
}

static kiln_status *bincount_reference(const kiln_call *call) {
  return count_rows(call, NULL, (kiln_range){0, kiln_view_rows(call->out)});
}

static kiln_status *plan_bincount(const kiln_planning *planning, kiln_step *step) {
  const kiln_call *call = &planning->call;
  const size_t rows = kiln_view_rows(call->out);
  const double ns =
      0.03 * (double)kiln_view_bytes(call->out) + 6.0 * (double)kiln_view_count(call->in);
  kiln_plan_items(planning, step, "bincount", count_rows, NULL, rows, ns / (double)rows);
  step->pitched_outputs = true;
  return NULL;
}

static bool bincount_batch(const kiln_batching *b) {
  return kiln_batch_rank(b, X) == 2 && kiln_batch_images(b) && kiln_batch_along(b, WEIGHTS, 0);
}

const kiln_op kiln_op_bincount = {
    .name = "Bincount",
    .min_inputs = 2,
    .max_inputs = 4,
    .flags = KILN_OP_INTERNAL,
    .attrs =
        KILN_ATTRS({"type", KILN_ATTR_INT}, {"binary", KILN_ATTR_INT}, {"wraps", KILN_ATTR_INT}),
    .infer = infer_bincount,
    .reference = bincount_reference,
    .plan = plan_bincount,
    .batch = bincount_batch,
};
