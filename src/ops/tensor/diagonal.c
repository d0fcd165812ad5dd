/* Operators that treat the diagonals of matrices. */
#include <string.h>

#include "ops/batch.h"
#include "ops/registry.h"
#include "ops/step.h"
#include "ops/tensor/copy.h"
#include "ops/tensor/rule.h"

/* Past the corners, all diagonals are alike. This keeps `k` safe to add to a row's number. */
static int64_t clamp_diagonal(int64_t k, const kiln_view *matrices) {
  const int64_t rows = matrices->shape[matrices->rank - 2];
  const int64_t columns = matrices->shape[matrices->rank - 1];
  return KILN_MIN(KILN_MAX(k, -rows), columns);
}

/* ---- Trilu ---- */

static kiln_status *infer_trilu(const kiln_infer *infer) {
  const kiln_fact *in = infer->in[0], *k = kiln_infer_input(infer, 1);
  if (in->shape.rank < 2)
    return kiln_invalid("the input has shape %s; expected a rank of at least 2",
                        kiln_shape_label(&in->shape).text);
  if (k) {
    KILN_TRY(kiln_check_index_type(k, "k"));
    KILN_TRY(kiln_check_count(infer, k, "k", 1));
  }
  infer->out[0] = (kiln_fact){in->type, in->shape};
  return NULL;
}

static int64_t trilu_diagonal(const kiln_call *call) {
  const kiln_view *k = kiln_call_input(call, 1);
  return clamp_diagonal(k ? kiln_load_integer(k->type, k->data, 0) : 0, &call->in[0]);
}

static kiln_status *trilu_reference(const kiln_call *call) {
  const kiln_view *in = &call->in[0];
  const size_t size = kiln_type_size(in->type), columns = kiln_view_columns(in);
  const size_t rows = (size_t)in->shape[in->rank - 2];
  const bool upper = kiln_attr_int(call->node, "upper", 1);
  const int64_t k = trilu_diagonal(call);
  memset(call->out[0].data, 0, kiln_view_bytes(in));
  for (size_t i = 0, count = kiln_view_count(in); i < count; i++) {
    const int64_t diagonal = (int64_t)(i % columns) - (int64_t)(i / columns % rows);
    if (upper ? diagonal >= k : diagonal <= k)
      memcpy((char *)call->out[0].data + i * size, (const char *)in->data + i * size, size);
  }
  return NULL;
}

static kiln_status *trilu_tile(const kiln_tile *tile) {
  const kiln_view *in = &tile->call->in[0], *out = &tile->call->out[0];
  const size_t size = kiln_type_size(in->type), rows = (size_t)in->shape[in->rank - 2];
  const int64_t columns = in->shape[in->rank - 1], k = trilu_diagonal(tile->call);
  const bool upper = kiln_attr_int(tile->call->node, "upper", 1);
  const kiln_range range = kiln_tile_range(tile, kiln_view_rows(in));

  for (size_t row = range.begin; row < range.end; row++) {
    const int64_t border = (int64_t)(row % rows) + k + !upper;
    const size_t left = (size_t)KILN_MIN(KILN_MAX(border, 0), columns) * size;
    const size_t right = (size_t)columns * size - left, kept = upper ? left : 0;
    char *to = (char *)out->data + row * out->pitch * size;
    memcpy(to + kept, (const char *)in->data + row * in->pitch * size + kept, upper ? right : left);
    memset(upper ? to : to + left, 0, upper ? left : right);
  }
  return NULL;
}

static kiln_status *plan_trilu(const kiln_planning *planning, kiln_step *step) {
  step->kernel = "triangle";
  step->phases[0] = (kiln_phase){trilu_tile, kiln_copy_tile_count(planning)};
  step->pitched_inputs = KILN_INPUT(0);
  step->pitched_outputs = true;
  return NULL;
}

static bool trilu_batch(const kiln_batching *b) {
  return b->axis < b->out->shape.rank - 2 && kiln_batch_kept(b);
}

const kiln_op kiln_op_trilu = {
    .name = "Trilu",
    .min_inputs = 1,
    .max_inputs = 2,
    .attrs = KILN_ATTRS({"upper", KILN_ATTR_INT}),
    .infer = infer_trilu,
    .reference = trilu_reference,
    .plan = plan_trilu,
    .batch = trilu_batch,
};

/* ---- EyeLike ---- */

static kiln_status *infer_eye_like(const kiln_infer *infer) {
  const kiln_fact *in = infer->in[0];
  const int64_t type = kiln_attr_int(infer->node, "dtype", in->type);
  if (in->shape.rank != 2)
    return kiln_invalid("the input has shape %s; expected a matrix",
                        kiln_shape_label(&in->shape).text);
  if (type != (kiln_type)type || !kiln_type_is_real((kiln_type)type))
    return kiln_unsupported("'dtype' is %" PRId64 "; expected a numeric type or bool", type);
  infer->out[0] = (kiln_fact){(kiln_type)type, in->shape};
  return NULL;
}

static kiln_status *eye_like_reference(const kiln_call *call) {
  const kiln_view *out = &call->out[0];
  const int64_t k = clamp_diagonal(kiln_attr_int(call->node, "k", 0), out);
  memset(out->data, 0, kiln_view_bytes(out));
  for (int64_t row = KILN_MAX(-k, 0); row < out->shape[0] && row + k < out->shape[1]; row++)
    kiln_store_integer(out->type, out->data, (size_t)(row * out->shape[1] + row + k), 1);
  return NULL;
}

const kiln_op kiln_op_eye_like = {
    .name = "EyeLike",
    .min_inputs = 1,
    .max_inputs = 1,
    .attrs = KILN_ATTRS({"dtype", KILN_ATTR_INT}, {"k", KILN_ATTR_INT}),
    .infer = infer_eye_like,
    .reference = eye_like_reference,
};
