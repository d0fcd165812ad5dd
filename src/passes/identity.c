/* Copies that change nothing. Those that change only the shape become Reshape, which is free. */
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

/* Every type holds 0 and 1 exactly. */
static bool cast_bool_twice(kiln_rewriter *rw, kiln_node *node) {
  const kiln_node *first = kiln_made_by(node->inputs[0], &kiln_op_cast);
  return first && first->inputs[0]->fact.type == KILN_BOOL &&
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

const kiln_rule kiln_identity_rules[] = {
    {"Cast to the same type", &kiln_op_cast, cast_to_same_type},
    {"Cast of a cast bool", &kiln_op_cast, cast_bool_twice},
    {"Slice of all", &kiln_op_slice, slice_all},
    {"Pad by nothing", &kiln_op_pad, pad_nothing},
    {"Concat of one", &kiln_op_concat, concat_one},
    {"Split into one", &kiln_op_split, bypass_same_shape},
    {"Tile once", &kiln_op_tile, bypass_same_shape},
    {"Gather of all", &kiln_op_gather, gather_all},
    {0},
};
