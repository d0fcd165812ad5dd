/* Repeated elements are made as late as possible, and never where broadcasting does it for free.
 * So a padding mask stays [batch, 1, 1, keys] through the arithmetic that exporters put on it. */
#include <string.h>

#include "passes/emit.h"
#include "passes/rules.h"

enum { MAX_OPERANDS = 3 };

static bool fill_as_expand(kiln_rewriter *rw, kiln_node *node) {
  kiln_value *y = node->outputs[0], *element;
  void *data;
  const kiln_attr *value = kiln_attr_find(node, "value");
  const kiln_shape scalar = {.rank = 0};
  kiln_status *status = kiln_graph_new_constant(rw->graph, y->fact.type, &scalar, &element, &data);
  if (kiln_rewrite_failed(rw, status)) return false;
  if (value) {
    memcpy(data, value->tensor->data, kiln_type_size(y->fact.type));
  } else {
    kiln_store_integer(y->fact.type, data, 0, 0);
  }
  return kiln_replace(rw, y, KILN_EMIT(rw, &kiln_op_expand, element, node->inputs[0]));
}

static bool expand_nothing(kiln_rewriter *rw, kiln_node *node) {
  kiln_value *x = node->inputs[0], *y = node->outputs[0];
  const kiln_shape padded = kiln_shape_padded(kiln_shape_in(x), kiln_rank(y));
  return kiln_shape_equal(&padded, kiln_shape_in(y)) && kiln_shape_evaluable(&padded) &&
         kiln_replace(rw, y, kiln_emit_reshape(rw, x, &padded));
}

static bool expand_twice(kiln_rewriter *rw, kiln_node *node) {
  const kiln_node *first = kiln_made_by(node->inputs[0], &kiln_op_expand);
  kiln_value *y = node->outputs[0];
  return first && kiln_shape_evaluable(kiln_shape_in(y)) &&
         kiln_replace(rw, y, kiln_emit_expand(rw, first->inputs[0], kiln_shape_in(y)));
}

/* For a Reshape that only adds or drops axes of size 1. */
static bool reshape_before_expanding(kiln_rewriter *rw, kiln_node *node) {
  kiln_value *x = node->inputs[0], *y = node->outputs[0];
  const kiln_node *expand = kiln_privately_made_by(x, &kiln_op_expand);
  if (!expand || !kiln_shape_evaluable(kiln_shape_in(y)) ||
      !kiln_shape_evaluable(kiln_shape_in(expand->inputs[0])))
    return false;
  const kiln_shape core = kiln_shape_padded(kiln_shape_in(expand->inputs[0]), kiln_rank(x));
  kiln_shape small = *kiln_shape_in(y);
  for (int from = 0, to = 0; to < small.rank; to++) {
    if (kiln_dim_is(small.dims[to], 1)) continue;
    while (from < core.rank && kiln_dim_is(kiln_size(x, from), 1)) from++;
    if (from == core.rank || !kiln_dim_equal(kiln_size(x, from), small.dims[to])) return false;
    small.dims[to] = core.dims[from++];
  }
  return kiln_replace(
      rw, y,
      kiln_emit_expand(rw, kiln_emit_reshape(rw, expand->inputs[0], &small), kiln_shape_in(y)));
}

static bool is_uniform_constant(const kiln_value *value) {
  if (!kiln_value_is_constant(value) || kiln_element_count(value) < 2) return false;
  const char *data = value->fact.data;
  const size_t size = kiln_type_size(value->fact.type);
  return !memcmp(data, data + size, (kiln_element_count(value) - 1) * size);
}

/* The shape of the smallest value that broadcasts to the same contents. */
static kiln_shape core_shape(const kiln_value *value) {
  const kiln_node *expand = kiln_made_by(value, &kiln_op_expand);
  if (expand) return *kiln_shape_in(expand->inputs[0]);
  return value->buffer && is_uniform_constant(value) ? (kiln_shape){0} : *kiln_shape_in(value);
}

static kiln_value *core(kiln_rewriter *rw, kiln_value *value, const kiln_shape *shape) {
  if (kiln_shape_equal(kiln_shape_in(value), shape)) return value;
  return value->producer ? value->producer->inputs[0] : kiln_view_constant(rw, value, shape);
}

/* Whether `part` certainly has an axis that only broadcasting takes to the size in `whole`. */
static bool lacks_an_axis(const kiln_shape *part, const kiln_shape *whole) {
  const kiln_shape padded = kiln_shape_padded(part, whole->rank);
  for (int axis = 0; axis < whole->rank; axis++) {
    if (kiln_dim_is(padded.dims[axis], 1) && !kiln_dim_is(whole->dims[axis], 1)) return true;
  }
  return false;
}

/* PRelu is the one such operator whose input 0 cannot be broadcast. */
static bool compute_before_expanding(kiln_rewriter *rw, kiln_node *node) {
  kiln_value *y = node->outputs[0];
  if (!(node->op->flags & KILN_OP_ELEMENTWISE) || node->input_count > MAX_OPERANDS ||
      node->output_count != 1 || !kiln_shape_evaluable(kiln_shape_in(y))) {
    return false;
  }
  kiln_shape shapes[MAX_OPERANDS], result = {0};
  bool repeats = false;
  for (int i = 0; i < node->input_count; i++) {
    if (!node->inputs[i]) continue;
    const bool stays_whole = i == 0 && node->op == &kiln_op_prelu;
    shapes[i] = stays_whole ? *kiln_shape_in(node->inputs[i]) : core_shape(node->inputs[i]);
    if (shapes[i].rank == KILN_UNKNOWN_RANK) return false;
    repeats = repeats || !kiln_shape_equal(&shapes[i], kiln_shape_in(node->inputs[i]));
    kiln_status *status = kiln_shape_broadcast(rw->graph->symbols, &result, &shapes[i], &result);
    kiln_status_free(status);
    if (status) return false;
  }
  if (!repeats || result.rank > kiln_rank(y)) return false;
  result = kiln_shape_padded(&result, kiln_rank(y));
  if (!kiln_shape_equal(&result, kiln_shape_in(y)) && !lacks_an_axis(&result, kiln_shape_in(y))) {
    return false;
  }
  kiln_value *inputs[MAX_OPERANDS] = {0};
  for (int i = 0; i < node->input_count; i++) {
    if (node->inputs[i]) inputs[i] = core(rw, node->inputs[i], &shapes[i]);
  }
  kiln_value *small = kiln_emit_like(rw, node, inputs);
  return kiln_replace(rw, y, kiln_emit_expand(rw, small, kiln_shape_in(y)));
}

const kiln_rule kiln_broadcast_rules[] = {
    {"ConstantOfShape as Expand", &kiln_op_constant_of_shape, fill_as_expand},
    {"Expand by nothing", &kiln_op_expand, expand_nothing},
    {"Expand twice", &kiln_op_expand, expand_twice},
    {"Reshape before expanding", &kiln_op_reshape, reshape_before_expanding},
    {"compute before expanding", NULL, compute_before_expanding},
    {0},
};
