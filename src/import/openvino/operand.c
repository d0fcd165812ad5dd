/* OpenVINO takes as inputs, of any integer type, much that the graph takes as int64 lists or as
 * attributes. */
#include "import/openvino/layer.h"

kiln_value *kiln_ov_widened(kiln_lowering *op, kiln_value *value) {
  const kiln_node *cast = value->producer;
  kiln_dim contents[KILN_MAX_SYMBOLIC];
  if (value->fact.type != KILN_INT32) return NULL;
  if (cast && cast->op == &kiln_op_cast && cast->inputs[0]->fact.type == KILN_INT64)
    return cast->inputs[0];
  const bool known = kiln_fact_dims(&value->fact, contents, KILN_MAX_SYMBOLIC) >= 0;
  return known ? kiln_build_cast(op, value, KILN_INT64) : NULL;
}

kiln_value *kiln_ov_indices(kiln_lowering *op, kiln_value *value) {
  kiln_value *wide = kiln_ov_widened(op, value);
  if (wide) return wide;
  return value->fact.type == KILN_INT32 ? value : kiln_build_cast(op, value, KILN_INT64);
}

static void expect_known(kiln_lowering *op, bool known, const char *role, const char *kind) {
  if (!known)
    kiln_failed(op,
                kiln_unsupported("'%s' must be %s that is known when the model loads", role, kind));
}

kiln_ov_ints kiln_ov_known_ints(kiln_lowering *op, const kiln_value *value, const char *role) {
  kiln_ov_ints list = {0};
  list.count = kiln_fact_ints(&value->fact, list.items, KILN_OV_MAX_LIST);
  expect_known(op, list.count >= 0, role, "a short list of integers");
  return list.count < 0 ? (kiln_ov_ints){0} : list;
}

int64_t kiln_ov_known_int(kiln_lowering *op, const kiln_value *value, const char *role) {
  int64_t number = 0;
  expect_known(op, kiln_fact_ints(&value->fact, &number, 1) == 1, role, "one integer");
  return number;
}

double kiln_ov_known_real(kiln_lowering *op, const kiln_value *value, const char *role) {
  double number = 0;
  expect_known(op, kiln_fact_scalar(&value->fact, &number), role, "one number");
  return number;
}

int kiln_ov_axis(kiln_lowering *op, const kiln_value *value, int64_t axis) {
  int resolved = 0;
  if (kiln_has_rank(op, value, "the input", 1, KILN_MAX_RANK))
    kiln_failed(op, kiln_resolve_axis(axis, value->fact.shape.rank, &resolved));
  return resolved;
}

kiln_value *kiln_ov_ints_value(kiln_lowering *op, const kiln_ov_ints *list) {
  return kiln_graph_add_ints(op->graph, list->items, (size_t)list->count);
}

kiln_value *kiln_ov_move_axis(kiln_lowering *op, kiln_value *value, int from, int to) {
  if (from == to || !kiln_has_rank(op, value, "the input", KILN_MAX(from, to) + 1, KILN_MAX_RANK))
    return value;
  int64_t order[KILN_MAX_RANK];
  for (int axis = 0, source = 0; axis < value->fact.shape.rank; axis++) {
    source += source == from;
    order[axis] = axis == to ? from : source++;
  }
  return kiln_build_transpose(op, value, order, value->fact.shape.rank);
}
