/* TensorFlow's encoders keep their tokens in several shapes. Here they all become [batch, length,
 * width], in which dead rows and padding can be followed. */
#include "passes/emit.h"
#include "passes/match.h"
#include "passes/rules.h"

static kiln_value *emit_with_rows_of(kiln_rewriter *rw, kiln_value *x, const kiln_value *like) {
  kiln_shape shape = *kiln_shape_in(like);
  shape.dims[shape.rank - 1] = kiln_size(x, -1);
  return kiln_emit_reshape(rw, x, &shape);
}

/* The first BERT flattens its tokens everywhere but in attention. */
static bool unflatten_earlier(kiln_rewriter *rw, kiln_node *node) {
  kiln_value *x = node->inputs[0], *y = node->outputs[0];
  kiln_node *producer = x->producer;
  if (!producer || producer->output_count != 1 || kiln_rank(x) != 2 || kiln_rank(y) != 3 ||
      !kiln_dim_equal(kiln_size(x, 1), kiln_size(y, 2)) || kiln_dim_is(kiln_size(y, 1), 1) ||
      !kiln_shape_evaluable(kiln_shape_in(x)) || !kiln_shape_evaluable(kiln_shape_in(y)))
    return false;
  const bool is_norm = kiln_is_norm(producer);
  if (is_norm ? kiln_axis_of(x, kiln_attr_int(producer, "axis", -1)) != 1
              : !kiln_is_projection(producer) || !kiln_value_is_constant(producer->inputs[1]))
    return false;
  for (int i = 1; is_norm && i < producer->input_count; i++)
    if (producer->inputs[i] && kiln_rank(producer->inputs[i]) > 1) return false;
  if (!kiln_shape_evaluable(kiln_shape_in(producer->inputs[0]))) return false;

  rw->node = producer; /* other readers may come before the Reshape */
  kiln_value *inputs[KILN_RESIDUAL_INPUT + 1] = {0};
  for (int i = 0; i < producer->input_count; i++) {
    inputs[i] = producer->inputs[i];
    if (inputs[i] && (i == 0 || i == KILN_RESIDUAL_INPUT))
      inputs[i] = emit_with_rows_of(rw, inputs[i], y);
  }
  if (is_norm) kiln_attr_set_int(producer, "axis", -1);
  kiln_value *tokens = kiln_emit_like(rw, producer, inputs);
  return kiln_replace(rw, x, kiln_emit_reshape(rw, tokens, kiln_shape_in(x)));
}

/* Keras gives the mask a batch size of its own, which the first layer's tokens are broadcast to.
 * That all but never repeats anything. */
static bool only_renames_sizes(const kiln_value *x, const kiln_value *y) {
  if (kiln_rank(x) != 3 || kiln_rank(y) != 3 || kiln_same_shape(x, y) ||
      !kiln_shape_evaluable(kiln_shape_in(y)))
    return false;
  for (int axis = 0; axis < 3; axis++)
    if (!kiln_dim_equal(kiln_size(x, axis), kiln_size(y, axis)) &&
        (axis == 2 || kiln_dim_known(kiln_size(x, axis))))
      return false;
  return true;
}

static bool expand_before_projecting(kiln_rewriter *rw, kiln_node *node) {
  const kiln_node *matmul = kiln_privately_made_by(node->inputs[0], &kiln_op_matmul);
  kiln_value *y = node->outputs[0];
  if (!kiln_is_projection(matmul) || kiln_node_input(matmul, KILN_RESIDUAL_INPUT) ||
      !only_renames_sizes(node->inputs[0], y))
    return false;
  kiln_shape shape = *kiln_shape_in(y);
  shape.dims[2] = kiln_size(matmul->inputs[0], 2);
  return kiln_shape_evaluable(&shape) &&
         kiln_replace(rw, y,
                      kiln_emit_on(rw, matmul, kiln_emit_expand(rw, matmul->inputs[0], &shape)));
}

static bool add_what_is_expanded(kiln_rewriter *rw, kiln_node *node) {
  const kiln_value *y = node->outputs[0];
  for (int side = 0; side < 2; side++) {
    kiln_value *x = node->inputs[side];
    for (const kiln_use *use = only_renames_sizes(x, y) ? x->uses : NULL; use; use = use->next)
      if (use->node && use->node->op == &kiln_op_expand &&
          kiln_same_shape(use->node->outputs[0], y))
        return kiln_rewire(rw, node, side, kiln_emit_expand(rw, x, kiln_shape_in(y)));
  }
  return false;
}

/* x[:, 0:1] with that axis squeezed away is x[:, 0]. Both fail if there is no such token. */
static bool gather_for_squeezed_slice(kiln_rewriter *rw, kiln_node *node) {
  const kiln_node *slice = kiln_privately_made_by(node->inputs[0], &kiln_op_slice);
  kiln_value *y = node->outputs[0];
  kiln_cut cut;
  if (!slice || !kiln_match_slice_bounds(slice, &cut) || cut.length != 1 || cut.axis != 1 ||
      kiln_rank(slice->inputs[0]) != 3 || kiln_dim_known(kiln_size(slice->inputs[0], 1)))
    return false;
  kiln_value *x = slice->inputs[0];
  if (!kiln_shape_equal(kiln_shape_in(y), &(kiln_shape){2, {kiln_size(x, 0), kiln_size(x, 2)}}))
    return false;
  kiln_node *gather = KILN_BEGIN(rw, &kiln_op_gather, x,
                                 kiln_graph_add_scalar(rw->graph, KILN_INT64, (double)cut.start));
  kiln_attr_set_int(gather, "axis", 1);
  return kiln_replace(rw, y, kiln_finish(rw, gather));
}

const kiln_rule kiln_token_shape_rules[] = {
    {"unflatten tokens earlier", &kiln_op_reshape, unflatten_earlier},
    {"Gather for a squeezed Slice", &kiln_op_reshape, gather_for_squeezed_slice},
    {"Expand before projecting", &kiln_op_expand, expand_before_projecting},
    {"add what is expanded", &kiln_op_add, add_what_is_expanded},
    {0},
};
