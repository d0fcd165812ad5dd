/* Operators whose output sizes depend on how many elements are true. */
#include <string.h>

#include "ops/registry.h"
#include "ops/tensor/rule.h"

static bool is_true(const kiln_view *view, size_t index) {
  if (view->type == KILN_BOOL) return ((const uint8_t *)view->data)[index];
  return kiln_load_real(view->type, view->data, index) != 0;
}

static int64_t count_true(const kiln_view *view, size_t begin) {
  int64_t count = 0;
  for (size_t i = begin, end = kiln_view_count(view); i < end; i++) count += is_true(view, i);
  return count;
}

static kiln_dim true_count(const kiln_infer *infer, const kiln_fact *fact) {
  if (!fact->data) return kiln_dim_unknown(infer->symbols);
  const kiln_view view = kiln_view_of(fact);
  return kiln_dim_of(count_true(&view, 0));
}

/* ---- NonZero ---- */

static kiln_status *infer_non_zero(const kiln_infer *infer) {
  const kiln_fact *in = infer->in[0];
  KILN_TRY(kiln_check_comparable(in, "X"));
  infer->out[0] =
      (kiln_fact){KILN_INT64, {2, {kiln_dim_of(in->shape.rank), true_count(infer, in)}}};
  return NULL;
}

static kiln_status *non_zero_reference(const kiln_call *call) {
  const kiln_view *in = &call->in[0];
  const size_t total = kiln_view_columns(&call->out[0]), count = kiln_view_count(in);
  int64_t *out = call->out[0].data, position[KILN_MAX_RANK] = {0};
  for (size_t i = 0, found = 0; i < count && found < total; i++) {
    /* The place is written either way, so that no branch depends on the data. */
    for (int axis = 0; axis < in->rank; axis++) out[(size_t)axis * total + found] = position[axis];
    found += is_true(in, i);
    for (int axis = in->rank - 1; axis >= 0 && ++position[axis] == in->shape[axis]; axis--)
      position[axis] = 0;
  }
  return NULL;
}

const kiln_op kiln_op_non_zero = {
    .name = "NonZero",
    .min_inputs = 1,
    .max_inputs = 1,
    .infer = infer_non_zero,
    .reference = non_zero_reference,
};

/* ---- Compress ---- */

static kiln_status *infer_compress(const kiln_infer *infer) {
  const kiln_fact *in = infer->in[0], *condition = infer->in[1];
  KILN_TRY(kiln_check_same_type(condition, "condition", KILN_BOOL));
  if (condition->shape.rank != 1)
    return kiln_invalid("'condition' has shape %s; expected a list",
                        kiln_shape_label(&condition->shape).text);

  kiln_shape shape = in->shape;
  if (!kiln_attr_find(infer->node, "axis"))
    shape = (kiln_shape){1, {kiln_shape_product(infer->symbols, &in->shape, 0, in->shape.rank)}};
  int axis;
  KILN_TRY(kiln_read_axis(infer->node, 0, shape.rank, &axis));
  if (condition->data && kiln_dim_known(shape.dims[axis])) {
    const kiln_view view = kiln_view_of(condition);
    if (count_true(&view, (size_t)shape.dims[axis].value) > 0)
      return kiln_invalid("'condition' is true past the %" PRId64 " slices of the input",
                          shape.dims[axis].value);
  }
  shape.dims[axis] = true_count(infer, condition);
  infer->out[0] = (kiln_fact){in->type, shape};
  return NULL;
}

static kiln_status *compress_reference(const kiln_call *call) {
  const kiln_view *in = &call->in[0], *condition = &call->in[1], *out = &call->out[0];
  const int axis = kiln_accepted_axis(call->node, 0, out->rank);
  const size_t outer = kiln_view_span(out, 0, axis);
  const size_t bytes = kiln_view_span(out, axis + 1, out->rank) * kiln_type_size(out->type);
  const size_t slices = kiln_view_bytes(in) / bytes / outer;
  const size_t tested = KILN_MIN(slices, kiln_view_count(condition));
  char *to = out->data;
  for (size_t group = 0; group < outer; group++) {
    for (size_t i = 0; i < tested; i++) {
      if (!is_true(condition, i)) continue;
      memcpy(to, (const char *)in->data + (group * slices + i) * bytes, bytes);
      to += bytes;
    }
  }
  return NULL;
}

const kiln_op kiln_op_compress = {
    .name = "Compress",
    .min_inputs = 2,
    .max_inputs = 2,
    .attrs = KILN_ATTRS({"axis", KILN_ATTR_INT}),
    .infer = infer_compress,
    .reference = compress_reference,
};
