#include "passes/axes.h"

#include <string.h>

#include "ops/window.h"
#include "passes/match.h"

kiln_order kiln_order_moving_last(int rank, int begin, int end) {
  kiln_order order = {rank};
  for (int axis = 0; axis < rank; axis++)
    order.place[axis] = axis < begin ? axis : axis < end ? axis + rank - end : axis - (end - begin);
  return order;
}

bool kiln_order_equal(const kiln_order *a, const kiln_order *b) {
  return a->rank == b->rank && !memcmp(a->place, b->place, (size_t)a->rank * sizeof a->place[0]);
}

kiln_order kiln_order_inverse(const kiln_order *order) {
  kiln_order inverse = {order->rank};
  for (int axis = 0; axis < order->rank; axis++) inverse.place[order->place[axis]] = axis;
  return inverse;
}

static kiln_axes usual_axes(const kiln_op *op) {
  /* For KILN_AXIS_IN_ATTR, `named` holds the default. */
  static const struct {
    const kiln_op *op;
    kiln_axes axes;
  } table[] = {
      {&kiln_op_affine, {KILN_AXES_BY_LAYOUT}},
      {&kiln_op_batch_normalization, {KILN_AXES_BY_LAYOUT}},
      {&kiln_op_global_average_pool, {KILN_AXES_BY_LAYOUT, KILN_WELCOME}},
      {&kiln_op_global_max_pool, {KILN_AXES_BY_LAYOUT, KILN_WELCOME}},
      {&kiln_op_resize, {KILN_AXES_IN_ATTR, KILN_WELCOME}},
      {&kiln_op_concat, {KILN_AXIS_IN_ATTR}},
      {&kiln_op_split, {KILN_AXIS_IN_ATTR}},
      {&kiln_op_gather, {KILN_AXIS_IN_ATTR}},
      {&kiln_op_slice, {KILN_AXES_IN_INPUT, .input = 3}},
      {&kiln_op_pad, {KILN_AXES_IN_INPUT, .input = 3}},
      {&kiln_op_arg_max, {KILN_AXIS_IN_ATTR, KILN_WELCOME, .reduces = true}},
      {&kiln_op_arg_min, {KILN_AXIS_IN_ATTR, KILN_WELCOME, .reduces = true}},
      {&kiln_op_softmax, {KILN_AXIS_IN_ATTR, KILN_WELCOME, .named = {-1}}},
      {&kiln_op_log_softmax, {KILN_AXIS_IN_ATTR, KILN_WELCOME, .named = {-1}}},
      {&kiln_op_lp_normalization, {KILN_AXIS_IN_ATTR, KILN_WELCOME, .named = {-1}}},
  };
  for (size_t i = 0; i < KILN_COUNT(table); i++)
    if (table[i].op == op) return table[i].axes;
  if (strncmp(op->name, "Reduce", strlen("Reduce")) == 0)
    return (kiln_axes){KILN_AXES_IN_INPUT, KILN_WELCOME, .input = 1, .reduces = true};
  if (op->flags & KILN_OP_CHANNELS_LAST) return (kiln_axes){KILN_AXES_BY_LAYOUT, KILN_NEEDED};
  return (kiln_axes){op->flags & KILN_OP_ELEMENTWISE ? KILN_AXES_UNNAMED : KILN_AXES_FIXED};
}

/* A window tells the rank even where its input does not. */
static int working_rank(const kiln_node *node) {
  if (node->op->flags & KILN_OP_ELEMENTWISE) return kiln_rank(node->outputs[0]);
  if (node->op == &kiln_op_conv || node->op == &kiln_op_conv_transpose)
    return kiln_rank(node->inputs[1]);
  size_t spatial;
  kiln_attr_ints(node, "kernel_shape", &spatial);
  return spatial && spatial <= KILN_MAX_SPATIAL ? (int)spatial + 2 : kiln_rank(node->inputs[0]);
}

/* Returns how many there are, or less than 1 if that is not known. */
static int read_named(const kiln_node *node, kiln_axes *axes) {
  if (axes->naming == KILN_AXIS_IN_ATTR) {
    axes->named[0] = kiln_attr_int(node, "axis", axes->named[0]);
    return 1;
  }
  if (axes->naming == KILN_AXES_IN_INPUT && kiln_node_input(node, axes->input))
    return kiln_fact_ints(&node->inputs[axes->input]->fact, axes->named, KILN_MAX_RANK);
  size_t listed;
  const int64_t *attr = kiln_attr_ints(node, "axes", &listed);
  for (size_t i = 0; i < KILN_MAX_RANK; i++) axes->named[i] = i < listed ? attr[i] : (int64_t)i;
  if (node->op == &kiln_op_slice) {
    const kiln_dim starts = kiln_size(node->inputs[1], 0);
    return kiln_rank(node->inputs[1]) == 1 && kiln_dim_known(starts) ? (int)starts.value : 0;
  }
  /* A reduction without axes may take all of them or none. */
  return listed ? (int)listed : axes->reduces ? 0 : axes->rank;
}

kiln_axes kiln_axes_of(const kiln_node *node) {
  const kiln_axes fixed = {KILN_AXES_FIXED};
  kiln_axes axes = usual_axes(node->op);
  if (axes.naming == KILN_AXES_FIXED || kiln_channels_last(node)) return fixed;
  axes.rank = working_rank(node);
  if (axes.rank < 3 || (axes.wish != KILN_NEEDED && kiln_rank(node->outputs[0]) < 0) ||
      (node->op == &kiln_op_gather && kiln_rank(node->inputs[1]) != 1))
    return fixed;
  if (axes.naming == KILN_AXES_UNNAMED || axes.naming == KILN_AXES_BY_LAYOUT) return axes;

  axes.count = read_named(node, &axes);
  for (int i = 0; i < axes.count; i++) axes.named[i] = kiln_axis_of(node->inputs[0], axes.named[i]);
  return axes.count > 0 && axes.count <= axes.rank ? axes : fixed;
}

bool kiln_input_has_axes(const kiln_node *node, int index) {
  const kiln_op *op = node->op;
  return node->inputs[index] &&
         (index == 0 || op->flags & KILN_OP_ELEMENTWISE || op == &kiln_op_concat ||
          (op == &kiln_op_conv && index == KILN_RESIDUAL_INPUT));
}

static unsigned places_named(const kiln_axes *axes, const kiln_order *order) {
  unsigned mask = 0;
  for (int i = 0; i < axes->count; i++) mask |= 1u << order->place[axes->named[i]];
  return mask;
}

static bool is_one_run(unsigned mask) { return ((mask + (mask & -mask)) & mask) == 0; }

bool kiln_axes_allow(const kiln_axes *axes, const kiln_order *order) {
  const kiln_order last = kiln_channels_last_order(axes->rank),
                   plain = kiln_plain_order(axes->rank);
  if (axes->naming == KILN_AXES_FIXED || order->rank != axes->rank) return false;
  if (axes->naming == KILN_AXES_BY_LAYOUT) return kiln_order_equal(order, &last);
  /* Softmax and its kind are at their best along the last axis, and reductions along neighbours. */
  if (axes->naming == KILN_AXIS_IN_ATTR && axes->wish) return axes->named[0] != axes->rank - 1;
  return !axes->reduces || is_one_run(places_named(axes, order)) ||
         !is_one_run(places_named(axes, &plain));
}

static kiln_order order_without(const kiln_order *order, unsigned dropped_places) {
  kiln_order rest = {0};
  for (int axis = 0; axis < order->rank; axis++) {
    const unsigned bit = 1u << order->place[axis];
    if (!(dropped_places & bit))
      rest.place[rest.rank++] = __builtin_popcount(~dropped_places & (bit - 1));
  }
  return rest;
}

kiln_order kiln_rename_axes(kiln_rewriter *rw, kiln_node *node, const kiln_axes *axes,
                            const kiln_order *order) {
  int64_t places[KILN_MAX_RANK] = {0};
  const size_t count = (size_t)axes->count;
  for (size_t i = 0; i < count; i++) places[i] = order->place[axes->named[i]];
  if (axes->naming == KILN_AXES_BY_LAYOUT) kiln_attr_set_int(node, "channels_last", 1);
  if (axes->naming == KILN_AXIS_IN_ATTR) kiln_attr_set_int(node, "axis", places[0]);
  if (axes->naming == KILN_AXES_IN_ATTR) kiln_attr_set_ints(node, "axes", places, count);
  if (axes->naming == KILN_AXES_IN_INPUT)
    kiln_rewire(rw, node, axes->input, kiln_graph_add_ints(rw->graph, places, count));
  const bool drops = axes->reduces && !kiln_attr_int(node, "keepdims", 1);
  return order_without(order, drops ? places_named(axes, order) : 0);
}

kiln_value *kiln_restore_order(kiln_rewriter *rw, kiln_value *y, const kiln_order *order) {
  const kiln_order plain = kiln_plain_order(order->rank);
  if (kiln_order_equal(order, &plain)) return y;
  const char *name = kiln_arena_printf(rw->graph->arena, "%s/channels_first", y->producer->name);
  kiln_node *node =
      kiln_graph_add_node(rw->graph, y->producer->next, &kiln_op_transpose, name, &y, 1, 1);
  kiln_attr_set_ints(node, "perm", order->place, (size_t)order->rank);
  kiln_value_replace(rw->graph, y, node->outputs[0]);
  kiln_node_set_input(node, 0, y);
  return kiln_finish(rw, node);
}
