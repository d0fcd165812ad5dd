/* Models whose images have their channels last, as TensorFlow's do, put a Transpose on each side of
 * every convolution and pool. These rules move the nodes between them to channels first, so that
 * the Transposes cancel and the same fusions fire. The layout pass then turns all of it back. */
#include "passes/axes.h"
#include "passes/emit.h"
#include "passes/rules.h"

/* The order that an image is in before it gets its channels last. */
static kiln_order channels_first_order(int rank) {
  const kiln_order last = kiln_channels_last_order(rank);
  return kiln_order_inverse(&last);
}

/* Whether `node` transposes by `order`. One of a single pixel has become a Reshape. */
static bool moves_axes(const kiln_node *node, const kiln_order *order) {
  if (!kiln_is_movement(node) || kiln_rank(node->inputs[0]) != order->rank ||
      kiln_rank(node->outputs[0]) != order->rank)
    return false;
  const kiln_value *x = node->inputs[0];
  kiln_order perm = *order;
  if (node->op == &kiln_op_transpose) kiln_permutation(node, perm.place);
  bool fits = kiln_order_equal(&perm, order) &&
              (node->op == &kiln_op_transpose || kiln_keeps_order(kiln_shape_in(x), order->place));
  for (int axis = 0; fits && axis < order->rank; axis++)
    fits = kiln_dim_equal(kiln_size(node->outputs[0], axis), kiln_size(x, (int)order->place[axis]));
  return fits;
}

/* Whether `value` is an image that has just had its channels put last. The memo has the outputs of
 * the nodes that were moved. */
static bool is_turned_image(const kiln_rewriter *rw, const kiln_value *value,
                            const kiln_order *order) {
  if (!moves_axes(value->producer, order)) return false;
  const kiln_value *image = value->producer->inputs[0];
  return image->producer && (image->producer->op->flags & KILN_OP_CHANNELS_LAST ||
                             kiln_map_get(&rw->memo, &image->id, sizeof image->id));
}

static bool can_move(const kiln_node *node, const kiln_axes *axes, const kiln_order *order) {
  if (axes->naming == KILN_AXES_BY_LAYOUT || !kiln_axes_allow(axes, order)) return false;
  for (int i = 0; i < node->input_count; i++)
    if (kiln_input_has_axes(node, i) && !kiln_shape_evaluable(kiln_shape_in(node->inputs[i])))
      return false;
  return true;
}

static bool move_to_channels_first(kiln_rewriter *rw, kiln_node *node, const kiln_axes *axes) {
  const kiln_order order = channels_first_order(axes->rank), there = kiln_order_inverse(&order);
  const kiln_order result = kiln_rename_axes(rw, node, axes, &order);
  for (int i = 0; i < node->input_count; i++) {
    kiln_value *x = node->inputs[i];
    if (!kiln_input_has_axes(node, i) || (kiln_rank(x) == 0 && axes->naming == KILN_AXES_UNNAMED))
      continue;
    const kiln_shape whole = kiln_shape_padded(kiln_shape_in(x), order.rank);
    kiln_rewire(rw, node, i,
                moves_axes(x->producer, &order)
                    ? x->producer->inputs[0]
                    : kiln_emit_transpose(rw, kiln_emit_reshape(rw, x, &whole), there.place));
  }
  kiln_finish(rw, node);
  for (int i = 0; i < node->output_count; i++) {
    kiln_value *y = node->outputs[i];
    kiln_map_put(&rw->memo, &y->id, sizeof y->id, y);
    if (y->use_count) kiln_restore_order(rw, y, &result);
  }
  return true;
}

static bool follow_image(kiln_rewriter *rw, kiln_node *node) {
  const kiln_axes axes = kiln_axes_of(node);
  if (axes.naming == KILN_AXES_FIXED) return false;
  const kiln_order order = channels_first_order(axes.rank);
  bool follows = false;
  for (int i = 0; i < node->input_count; i++)
    follows |= kiln_input_has_axes(node, i) && is_turned_image(rw, node->inputs[i], &order);
  /* A Pad also goes along with the window that reads it. */
  const kiln_order there = kiln_order_inverse(&order);
  const kiln_node *reader = kiln_value_sole_reader(node->outputs[0]);
  if (node->op == &kiln_op_pad && moves_axes(reader, &there)) {
    const kiln_node *window = kiln_value_sole_reader(reader->outputs[0]);
    follows |= window && window->op->flags & KILN_OP_CHANNELS_LAST;
  }
  return follows && can_move(node, &axes, &order) && move_to_channels_first(rw, node, &axes);
}

const kiln_rule kiln_channels_first_rules[] = {
    {"follow an image", NULL, follow_image},
    {0},
};
