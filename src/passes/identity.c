/* Copies that change nothing, or that the next one makes needless. Those that change only the shape
 * become Reshape, which is free. */
#include "passes/emit.h"
#include "passes/match.h"
#include "passes/rules.h"

static bool bypass(kiln_rewriter *rw, kiln_node *node) {
  return kiln_replace(rw, node->outputs[0], node->inputs[0]);
}

static bool bypass_same_shape(kiln_rewriter *rw, kiln_node *node) {
  return node->output_count == 1 && kiln_same_shape(node->inputs[0], node->outputs[0]) &&
         bypass(rw, node);
}

static bool cast_to_same_type(kiln_rewriter *rw, kiln_node *node) {
  return node->inputs[0]->fact.type == node->outputs[0]->fact.type && bypass(rw, node);
}

/* Every type but E8M0 holds 0 and 1 exactly. */
static bool cast_bool_twice(kiln_rewriter *rw, kiln_node *node) {
  const kiln_node *first = kiln_made_by(node->inputs[0], &kiln_op_cast);
  return first && first->inputs[0]->fact.type == KILN_BOOL &&
         node->inputs[0]->fact.type != KILN_FLOAT8_E8M0 &&
         kiln_rewire(rw, node, 0, first->inputs[0]);
}

/* Whether `list` is left out, or holds nothing but `wanted`. */
static bool holds_only(const kiln_value *list, int64_t wanted) {
  if (!list) return true;
  int64_t values[2 * KILN_MAX_RANK];
  int count = kiln_fact_ints(&list->fact, values, (int)KILN_COUNT(values));
  while (count > 0 && values[count - 1] == wanted) count--;
  return count == 0;
}

static bool slice_all(kiln_rewriter *rw, kiln_node *node) {
  return holds_only(kiln_node_input(node, 4), 1) && bypass_same_shape(rw, node);
}

/* Reads a Slice's constant lists onto the ends of `lists`, and returns their length; or -1. */
static int append_slice(const kiln_node *slice, int64_t lists[4][2 * KILN_MAX_RANK], int at) {
  const int count = kiln_fact_ints(&slice->inputs[1]->fact, &lists[0][at], KILN_MAX_RANK);
  for (int i = 1; i < 4; i++) {
    const kiln_value *given = kiln_node_input(slice, i + 1);
    if (given && kiln_fact_ints(&given->fact, &lists[i][at], KILN_MAX_RANK) != count) return -1;
    for (int j = 0; j < count && !given; j++) lists[i][at + j] = i == 2 ? j : 1;
  }
  return count;
}

/* Python's x[a:b, c:d] is exported as one Slice for each axis. */
static bool slice_twice(kiln_rewriter *rw, kiln_node *node) {
  const kiln_node *first = kiln_made_by(node->inputs[0], &kiln_op_slice);
  int64_t lists[4][2 * KILN_MAX_RANK];
  const int inner = first ? append_slice(first, lists, 0) : -1;
  const int outer = inner < 0 ? -1 : append_slice(node, lists, inner);
  if (outer < 0) return false;
  kiln_value *inputs[5] = {first->inputs[0]};
  unsigned axes = 0;
  for (int i = 0; i < inner + outer; i++) {
    const unsigned axis = 1U << kiln_axis_of(inputs[0], lists[2][i]);
    if (axes & axis) return false;
    axes |= axis;
  }
  for (int i = 0; i < 4; i++) {
    inputs[i + 1] = kiln_graph_add_ints(rw->graph, lists[i], (size_t)inner + (size_t)outer);
  }
  return kiln_replace(rw, node->outputs[0], kiln_finish(rw, kiln_begin(rw, node->op, inputs, 5)));
}

static bool pad_nothing(kiln_rewriter *rw, kiln_node *node) {
  return holds_only(node->inputs[1], 0) && bypass_same_shape(rw, node);
}

static bool concat_one(kiln_rewriter *rw, kiln_node *node) {
  const int64_t axis = kiln_attr_int(node, "axis", 0);
  kiln_value *only = NULL;
  for (int i = 0; i < node->input_count; i++) {
    if (kiln_dim_is(kiln_size(node->inputs[i], (int)axis), 0)) continue;
    if (only) return false;
    only = node->inputs[i];
  }
  return only && kiln_same_shape(only, node->outputs[0]) &&
         kiln_replace(rw, node->outputs[0], only);
}

static bool gather_all(kiln_rewriter *rw, kiln_node *node) {
  kiln_cut cut;
  kiln_value *x = node->inputs[0], *y = node->outputs[0];
  return kiln_match_cut(node, 0, &cut) && kiln_dim_is(kiln_size(x, cut.axis), 1) &&
         kiln_shape_evaluable(kiln_shape_in(y)) &&
         kiln_replace(rw, y, kiln_emit_reshape(rw, x, kiln_shape_in(y)));
}

/* Keras looks up Where(i < 0, i + size, i), which is what Gather does by itself. */
static bool gather_wraps(kiln_rewriter *rw, kiln_node *node) {
  const kiln_node *where = kiln_made_by(node->inputs[1], &kiln_op_where);
  if (!where || kiln_attr_int(node, "wraps", 1)) return false;
  kiln_value *indices = where->inputs[2];
  const kiln_node *negative = kiln_made_by(where->inputs[0], &kiln_op_less);
  const kiln_node *wrapped = kiln_made_by(where->inputs[1], &kiln_op_add);
  const kiln_dim size = kiln_size(node->inputs[0], (int)kiln_attr_int(node, "axis", 0));
  if (!negative || !wrapped || negative->inputs[0] != indices || wrapped->inputs[0] != indices ||
      !kiln_is_scalar(negative->inputs[1], 0) || !kiln_dim_known(size) ||
      !kiln_is_scalar(wrapped->inputs[1], (double)size.value) ||
      !kiln_same_shape(indices, node->inputs[1]))
    return false;
  kiln_attr_remove(node, "wraps");
  return kiln_rewire(rw, node, 1, indices);
}

const kiln_rule kiln_identity_rules[] = {
    {"Cast to the same type", &kiln_op_cast, cast_to_same_type},
    {"Cast of a cast bool", &kiln_op_cast, cast_bool_twice},
    {"Slice of all", &kiln_op_slice, slice_all},
    {"Slice twice", &kiln_op_slice, slice_twice},
    {"Pad by nothing", &kiln_op_pad, pad_nothing},
    {"Concat of one", &kiln_op_concat, concat_one},
    {"Split into one", &kiln_op_split, bypass_same_shape},
    {"Tile once", &kiln_op_tile, bypass_same_shape},
    {"Gather from the end", &kiln_op_gather, gather_wraps},
    {"Gather of all", &kiln_op_gather, gather_all},
    {0},
};
