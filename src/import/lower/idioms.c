/* Small groups of nodes that many lowerings need. */
#include "import/lower/lowering.h"

kiln_value *kiln_build_scalar_like(kiln_lowering *op, const kiln_value *like, double number) {
  const kiln_type type = like->fact.type;
  return kiln_graph_add_scalar(
      op->graph, type == KILN_UNDEFINED || type == KILN_STRING ? KILN_FLOAT32 : type, number);
}

kiln_value *kiln_build_floats(kiln_lowering *op, const float *numbers, size_t count) {
  const kiln_shape shape = {1, {kiln_dim_of((int64_t)count)}};
  kiln_value *value;
  void *data;
  if (kiln_failed(op, kiln_graph_new_constant(op->graph, KILN_FLOAT32, &shape, &value, &data)))
    return &op->placeholder;
  if (count) memcpy(data, numbers, count * sizeof *numbers);
  return value;
}

kiln_value *kiln_build_cast(kiln_lowering *op, kiln_value *value, kiln_type type) {
  return value->fact.type == type ? value : BUILD_WITH(op, "Cast", INT_ATTR("to", type), value);
}

kiln_value *kiln_build_transpose(kiln_lowering *op, kiln_value *value, const int64_t *order,
                                 int rank) {
  const kiln_attr attrs[] = {{"perm", KILN_ATTR_INTS, (size_t)rank, .ints = order}, {0}};
  for (int i = 0; i < rank; i++)
    if (order[i] != i) return BUILD_WITH(op, "Transpose", attrs, value);
  return value;
}

kiln_value *kiln_build_size(kiln_lowering *op, kiln_value *value, int axis) {
  return BUILD(op, "Gather", BUILD(op, "Shape", value), INTS(op, axis));
}

kiln_value *kiln_build_sizes(kiln_lowering *op, kiln_value *value, int begin, int end) {
  return BUILD_WITH(op, "Shape", ATTRS(AS_INT("start", begin), AS_INT("end", end)), value);
}

kiln_value *kiln_build_index_list(kiln_lowering *op, kiln_value *value) {
  if (!value) return NULL;
  value = kiln_build_cast(op, value, KILN_INT64);
  return value->fact.shape.rank == 1 ? value : BUILD(op, "Reshape", value, INTS(op, -1));
}

kiln_value *kiln_build_part(kiln_lowering *op, kiln_value *value, int64_t axis, int64_t begin,
                            int64_t end) {
  return BUILD(op, "Slice", value, INTS(op, begin), INTS(op, end), INTS(op, axis));
}

kiln_value *kiln_build_reversed(kiln_lowering *op, kiln_value *value, int64_t axis) {
  return BUILD(op, "Slice", value, INTS(op, -1), INTS(op, INT64_MIN), INTS(op, axis), INTS(op, -1));
}

kiln_value *kiln_build_reshape(kiln_lowering *op, kiln_value *value, kiln_value *const *sizes,
                               int count) {
  kiln_value *shape = count ? kiln_build(op, "Concat", INT_ATTR("axis", 0), sizes, count)
                            : kiln_graph_add_ints(op->graph, NULL, 0);
  return BUILD_WITH(op, "Reshape", INT_ATTR("allowzero", 1), value, shape);
}

kiln_value *kiln_build_swap_last_axes(kiln_lowering *op, kiln_value *value) {
  const int rank = KILN_MAX(value->fact.shape.rank, 2);
  int64_t order[KILN_MAX_RANK];
  for (int i = 0; i < rank; i++) order[i] = i < rank - 2 ? i : 2 * rank - 3 - i;
  return kiln_build_transpose(op, value, order, rank);
}

kiln_value *kiln_build_count_up(kiln_lowering *op, kiln_value *size) {
  return BUILD(op, "Range", kiln_graph_add_scalar(op->graph, KILN_INT64, 0),
               kiln_build_reshape(op, kiln_build_cast(op, size, KILN_INT64), NULL, 0),
               kiln_graph_add_scalar(op->graph, KILN_INT64, 1));
}

kiln_value *kiln_build_split_heads(kiln_lowering *op, kiln_value *value, int64_t heads) {
  kiln_value *count = INTS(op, heads),
             *size = BUILD(op, "Div", kiln_build_size(op, value, 2), count);
  return RESHAPE(op, value, kiln_build_sizes(op, value, 0, 2), count, size);
}

kiln_value *kiln_build_join_heads(kiln_lowering *op, kiln_value *value) {
  kiln_value *width =
      BUILD(op, "Mul", kiln_build_size(op, value, 2), kiln_build_size(op, value, 3));
  return RESHAPE(op, value, kiln_build_sizes(op, value, 0, 2), width);
}

kiln_value *kiln_build_swap_heads_and_tokens(kiln_lowering *op, kiln_value *value) {
  return kiln_build_transpose(op, value, (const int64_t[]){0, 2, 1, 3}, 4);
}

const kiln_attr *kiln_attrs_except(kiln_lowering *op, const char *prefix) {
  const kiln_node *node = &op->node;
  kiln_attr *kept = KILN_NEW(op->import->scratch, kiln_attr, node->attr_count + 1), *next = kept;
  for (size_t i = 0; i < node->attr_count; i++)
    if (!prefix || strncmp(node->attrs[i].name, prefix, strlen(prefix)) != 0)
      *next++ = node->attrs[i];
  return kept;
}
