#include "passes/emit.h"

bool kiln_shape_evaluable(const kiln_shape *shape) {
  for (int axis = 0; axis < shape->rank; axis++) {
    if (!kiln_dim_evaluable(shape->dims[axis])) return false;
  }
  return shape->rank != KILN_UNKNOWN_RANK;
}

kiln_shape kiln_shape_padded(const kiln_shape *shape, int rank) {
  kiln_shape padded = {.rank = rank};
  const int added = rank - shape->rank;
  for (int axis = 0; axis < rank; axis++) {
    padded.dims[axis] = axis < added ? kiln_dim_of(1) : shape->dims[axis - added];
  }
  return padded;
}

bool kiln_keeps_order(const kiln_shape *shape, const int64_t *perm) {
  int64_t last = -1;
  for (int axis = 0; axis < shape->rank; axis++) {
    if (kiln_dim_is(shape->dims[perm[axis]], 1)) continue;
    if (perm[axis] < last) return false;
    last = perm[axis];
  }
  return true;
}

bool kiln_divide_exactly(kiln_symbols *symbols, kiln_dim a, kiln_dim b, kiln_dim *quotient) {
  if (kiln_dim_is(a, 0) || kiln_dim_is(b, 0)) return false;
  *quotient = kiln_dim_div(symbols, a, b);
  const bool exact = kiln_dim_equal(kiln_dim_mul(symbols, *quotient, b), a);
  return !kiln_symbols_take_fault(symbols) && exact;
}

kiln_value *kiln_view_constant(kiln_rewriter *rw, const kiln_value *constant,
                               const kiln_shape *shape) {
  const char *start = kiln_buffer_data(constant->buffer);
  const size_t offset = (size_t)((const char *)constant->fact.data - start);
  return kiln_graph_add_constant(rw->graph, constant->fact.type, shape, constant->buffer, offset);
}

kiln_value *kiln_emit_dims(kiln_rewriter *rw, kiln_type type, const kiln_dim *dims, int count,
                           bool scalar) {
  int64_t numbers[KILN_MAX_SYMBOLIC];
  bool known = type == KILN_INT64 && !scalar;
  for (int i = 0; i < count; i++) {
    known = known && kiln_dim_known(dims[i]);
    numbers[i] = dims[i].value;
  }
  if (known) return kiln_graph_add_ints(rw->graph, numbers, (size_t)count);
  kiln_node *node =
      kiln_graph_add_node(rw->graph, rw->node, &kiln_op_dims, rw->node->name, NULL, 0, 1);
  kiln_attr_set(node, &(kiln_attr){"dims", KILN_ATTR_DIMS, (size_t)count, .dims = dims});
  kiln_attr_set_int(node, "type", type);
  kiln_attr_set_int(node, "scalar", scalar);
  return kiln_finish(rw, node);
}

static kiln_node *begin_to_shape(kiln_rewriter *rw, const kiln_op *op, kiln_value *x,
                                 const kiln_shape *shape) {
  kiln_value *sizes = kiln_emit_dims(rw, KILN_INT64, shape->dims, shape->rank, false);
  return KILN_BEGIN(rw, op, x, sizes);
}

kiln_value *kiln_emit_reshape(kiln_rewriter *rw, kiln_value *x, const kiln_shape *shape) {
  if (kiln_shape_equal(kiln_shape_in(x), shape)) return x;
  kiln_node *node = begin_to_shape(rw, &kiln_op_reshape, x, shape);
  kiln_attr_set_int(node, "allowzero", 1); /* a size that turns out to be 0 means 0 */
  return kiln_finish(rw, node);
}

kiln_value *kiln_emit_expand(kiln_rewriter *rw, kiln_value *x, const kiln_shape *shape) {
  if (kiln_shape_equal(kiln_shape_in(x), shape)) return x;
  return kiln_finish(rw, begin_to_shape(rw, &kiln_op_expand, x, shape));
}

kiln_value *kiln_emit_transpose(kiln_rewriter *rw, kiln_value *x, const int64_t *perm) {
  int fixed = 0;
  while (fixed < kiln_rank(x) && perm[fixed] == fixed) fixed++;
  if (fixed >= kiln_rank(x)) return x;
  kiln_node *node = KILN_BEGIN(rw, &kiln_op_transpose, x);
  kiln_attr_set_ints(node, "perm", perm, (size_t)kiln_rank(x));
  return kiln_finish(rw, node);
}

kiln_value *kiln_emit_scale(kiln_rewriter *rw, kiln_value *x, double scale) {
  if ((float)scale == 1) return x;
  kiln_value *factor = kiln_graph_add_scalar(rw->graph, x->fact.type, scale);
  return KILN_EMIT(rw, &kiln_op_mul, x, factor);
}

kiln_value *kiln_emit_row(kiln_rewriter *rw, kiln_value *constant, kiln_dim size) {
  const kiln_shape flat = {1, {kiln_dim_of((int64_t)kiln_element_count(constant))}};
  return kiln_emit_expand(rw, kiln_emit_reshape(rw, constant, &flat), &(kiln_shape){1, {size}});
}

static kiln_node *begin_like(kiln_rewriter *rw, const kiln_node *like, kiln_value *const *inputs) {
  kiln_node *node = kiln_begin(rw, like->op, inputs, like->input_count);
  node->name = like->name;
  kiln_attr_copy_all(node, like);
  return node;
}

kiln_value *kiln_emit_like(kiln_rewriter *rw, const kiln_node *like, kiln_value *const *inputs) {
  return kiln_finish(rw, begin_like(rw, like, inputs));
}

kiln_value *kiln_emit_on(kiln_rewriter *rw, const kiln_node *like, kiln_value *x) {
  kiln_node *node = begin_like(rw, like, like->inputs);
  kiln_node_set_input(node, 0, x);
  return kiln_finish(rw, node);
}

void kiln_permutation(const kiln_node *transpose, int64_t perm[KILN_MAX_RANK]) {
  const int rank = kiln_rank(transpose->inputs[0]);
  size_t count = 0;
  const int64_t *given = kiln_attr_ints(transpose, "perm", &count);
  for (int axis = 0; axis < rank; axis++) {
    const int64_t from = count ? given[axis] : rank - 1 - axis;
    perm[axis] = from < 0 ? from + rank : from;
  }
}
