/* A classifier reads one token of its encoder's last layer. Taking that row as early as possible
 * spares the others everything in that layer but their keys and values. */
#include "passes/emit.h"
#include "passes/match.h"
#include "passes/rules.h"

enum { MAX_OPERANDS = 4, WHOLE = -1 };

/* Finds the axis of `input` that lines up with `axis` of `y`, which it broadcasts to. */
static bool align(const kiln_value *input, const kiln_value *y, int axis, int *out) {
  *out = WHOLE;
  const int own = input ? axis - (kiln_rank(y) - kiln_rank(input)) : WHOLE;
  if (own < 0 || kiln_dim_is(kiln_size(input, own), 1)) return true;
  *out = own;
  return kiln_dim_equal(kiln_size(input, own), kiln_size(y, axis));
}

/* Whether each index along `axis` of the node's output needs only that index along `axes` of its
 * inputs. `axes` starts as WHOLE. */
static bool find_rows(const kiln_node *node, int axis, int *axes) {
  const kiln_value *y = node->outputs[0];
  if (node->op == &kiln_op_attention) {
    const kiln_value *mask = kiln_node_input(node, 3);
    axes[0] = axis;
    if (mask && kiln_rank(mask) > 1 && !kiln_dim_is(kiln_size(mask, -2), 1)) {
      axes[3] = kiln_rank(mask) - 2;
    }
    return axis == 1 && (axes[3] == WHOLE || kiln_dim_equal(kiln_size(mask, -2), kiln_size(y, 1)));
  }
  if (kiln_is_projection(node)) {
    axes[0] = axes[KILN_RESIDUAL_INPUT] = axis;
    return true;
  }
  if (kiln_is_norm(node)) {
    if (axis >= kiln_axis_of(y, kiln_attr_int(node, "axis", -1))) return false;
  } else if (!(node->op->flags & KILN_OP_ELEMENTWISE)) {
    return false;
  }
  for (int i = 0; i < node->input_count; i++) {
    if (!align(node->inputs[i], y, axis, &axes[i])) return false;
  }
  return true;
}

static kiln_value *emit_row_of(kiln_rewriter *rw, kiln_value *x, int axis, int64_t index) {
  kiln_value *indices = kiln_graph_add_ints(rw->graph, &index, 1);
  kiln_node *gather = KILN_BEGIN(rw, &kiln_op_gather, x, indices);
  kiln_attr_set_int(gather, "axis", axis);
  return kiln_finish(rw, gather);
}

static bool take_row_first(kiln_rewriter *rw, kiln_node *node) {
  const kiln_value *x = node->inputs[0];
  kiln_value *y = node->outputs[0];
  const kiln_node *producer = x->producer;
  kiln_cut cut;
  int axes[MAX_OPERANDS] = {WHOLE, WHOLE, WHOLE, WHOLE};
  if (!producer || x->use_count != 1 || producer->output_count != 1 ||
      producer->input_count > MAX_OPERANDS || !kiln_match_cut(node, 0, &cut) || cut.length != 1 ||
      cut.axis == kiln_rank(x) - 1 || kiln_dim_is(kiln_size(x, cut.axis), 1) ||
      !kiln_shape_evaluable(kiln_shape_in(y)) || !find_rows(producer, cut.axis, axes)) {
    return false;
  }
  kiln_value *inputs[MAX_OPERANDS] = {0};
  for (int i = 0; i < producer->input_count; i++) {
    inputs[i] = producer->inputs[i];
    if (inputs[i] && axes[i] != WHOLE) inputs[i] = emit_row_of(rw, inputs[i], axes[i], cut.start);
  }
  kiln_value *row = kiln_emit_like(rw, producer, inputs);
  return kiln_replace(rw, y, kiln_emit_reshape(rw, row, kiln_shape_in(y)));
}

const kiln_rule kiln_dead_row_rules[] = {
    {"Gather a row first", &kiln_op_gather, take_row_first},
    {"Slice a row first", &kiln_op_slice, take_row_first},
    {0},
};
