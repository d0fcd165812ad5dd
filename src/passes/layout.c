/* Channels last, in one walk through the graph.
 *
 * A node that is turned reads inputs whose axes are in another order, and each of its outputs is
 * followed by a Transpose back to the model's order, so the graph is right after every step. A
 * later node that is turned reads from ahead of that Transpose, which goes once it has no reader
 * left. The model's own Transposes to channels first look the same, and cancel in the same way. */
#include <string.h>

#include "ops/activation.h"
#include "passes/axes.h"
#include "passes/convolution.h"
#include "passes/emit.h"
#include "passes/passes.h"
#include "passes/rules.h"

typedef struct layout {
  kiln_rewriter rw;
  kiln_wish *wishes; /* of their readers, by id, for the values that the graph began with */
  kiln_map copies;   /* from a value's id to its latest copy in another order */
  kiln_map restored; /* has the id of each value that this pass put back in the model's order */
} layout;

static bool moves_blocks(const kiln_node *node) {
  return node->op == &kiln_op_depth_to_space || node->op == &kiln_op_space_to_depth;
}

/* ---- Wishes ---- */

static kiln_wish wish_for_outputs(const layout *l, const kiln_node *node) {
  kiln_wish most = KILN_NO_WISH;
  for (int i = 0; i < node->output_count; i++)
    most = KILN_MAX(most, l->wishes[node->outputs[i]->id]);
  return most;
}

static kiln_wish wish_for_inputs(const layout *l, const kiln_node *node) {
  const kiln_wish later = wish_for_outputs(l, node);
  if (node->op == &kiln_op_transpose || moves_blocks(node)) return KILN_WELCOME;
  if (node->op == &kiln_op_reshape) return KILN_MIN(later, KILN_WELCOME);
  const kiln_axes axes = kiln_axes_of(node);
  const kiln_order last = kiln_channels_last_order(axes.rank);
  if (!kiln_axes_allow(&axes, &last)) return KILN_NO_WISH;
  /* What a reduction leaves is cheaper to convert than what it reads. */
  return axes.reduces ? axes.wish : KILN_MAX(axes.wish, later);
}

static void gather_wishes(layout *l) {
  for (const kiln_node *node = l->rw.graph->last; node; node = node->previous) {
    const kiln_wish wish = wish_for_inputs(l, node);
    for (int i = 0; i < node->input_count; i++) {
      if (!kiln_input_has_axes(node, i)) continue;
      kiln_wish *slot = &l->wishes[node->inputs[i]->id];
      *slot = KILN_MAX(*slot, wish);
    }
  }
}

/* ---- Conversions ---- */

/* The order of the value that `value` is a Transpose of; of rank 0 if there is none. */
static kiln_order source_order(const kiln_value *value) {
  const kiln_node *transpose = kiln_made_by(value, &kiln_op_transpose);
  size_t count = 0;
  const int64_t *perm = transpose ? kiln_attr_ints(transpose, "perm", &count) : NULL;
  kiln_order order = {count <= KILN_MAX_RANK ? (int)count : 0};
  for (int axis = 0; axis < order.rank; axis++) order.place[axis] = perm[axis];
  return order;
}

static bool comes_from(const kiln_value *value, const kiln_order *order) {
  const kiln_order source = source_order(value);
  return kiln_order_equal(&source, order);
}

/* Whether it is this pass's business to carry the Transpose that makes `value` further. */
static bool is_turned(const layout *l, const kiln_value *value) {
  const int rank = source_order(value).rank;
  const kiln_order last = kiln_channels_last_order(rank);
  return rank >= 3 &&
         (comes_from(value, &last) || kiln_map_get(&l->restored, &value->id, sizeof value->id));
}

/* `value` in `order`, if the graph has that already. */
static kiln_value *find_in_order(const layout *l, const kiln_value *value,
                                 const kiln_order *order) {
  if (comes_from(value, order)) return value->producer->inputs[0];
  kiln_value *copy = kiln_map_get(&l->copies, &value->id, sizeof value->id);
  const kiln_order inverse = kiln_order_inverse(order);
  return copy && copy->producer->graph && comes_from(copy, &inverse) ? copy : NULL;
}

static kiln_value *add_transpose(layout *l, kiln_node *before, kiln_value *value,
                                 const kiln_order *perm, const char *purpose) {
  kiln_graph *graph = l->rw.graph;
  const char *name = kiln_arena_printf(graph->arena, "%s/%s", l->rw.node->name, purpose);
  kiln_node *node = kiln_graph_add_node(graph, before, &kiln_op_transpose, name, &value, 1, 1);
  kiln_attr_set_ints(node, "perm", perm->place, (size_t)perm->rank);
  return kiln_finish(&l->rw, node);
}

/* `value`, broadcast to the rank of `order`, in that order. */
static kiln_value *convert(layout *l, kiln_value *value, const kiln_order *order) {
  kiln_value *found = find_in_order(l, value, order), *whole = value;
  if (found) return found;
  if (kiln_rank(value) != KILN_UNKNOWN_RANK && kiln_rank(value) < order->rank) {
    const kiln_order leading = kiln_plain_order(order->rank - kiln_rank(value));
    kiln_value *axes = kiln_graph_add_ints(l->rw.graph, leading.place, (size_t)leading.rank);
    whole = KILN_EMIT(&l->rw, &kiln_op_unsqueeze, value, axes);
  }
  const kiln_order inverse = kiln_order_inverse(order);
  kiln_value *copy = add_transpose(l, l->rw.node, whole, &inverse, "channels_last");
  kiln_map_put(&l->copies, &value->id, sizeof value->id, copy);
  return copy;
}

/* Puts `value`, which is in `order`, back in the model's. */
static kiln_value *restore(layout *l, kiln_node *before, kiln_value *value,
                           const kiln_order *order) {
  kiln_value *plain = add_transpose(l, before, value, order, "channels_first");
  kiln_map_put(&l->restored, &plain->id, sizeof plain->id, plain);
  return plain;
}

/* ---- Nodes that can work in another order ---- */

/* Whether only axes of size 1 would move. */
static bool is_also_in_order(const kiln_value *value, const kiln_order *order) {
  const kiln_shape shape = kiln_shape_padded(kiln_shape_in(value), order->rank);
  int64_t last = -1;
  for (int axis = 0; axis < shape.rank; axis++) {
    if (kiln_dim_is(shape.dims[axis], 1)) continue;
    if (order->place[axis] < last) return false;
    last = order->place[axis];
  }
  return true;
}

/* Whether working in `order` leaves no more to convert than there would be anyway. */
static bool pays(const layout *l, const kiln_node *node, kiln_wish wish, const kiln_order *order) {
  bool shared = false, costs = false;
  for (int i = 0; i < node->input_count; i++) {
    const kiln_value *x = node->inputs[i];
    if (!kiln_input_has_axes(node, i)) continue;
    shared |= comes_from(x, order) && x->use_count > 1;
    costs |=
        !find_in_order(l, x, order) && !kiln_value_is_constant(x) && !is_also_in_order(x, order);
  }
  const kiln_order last = kiln_channels_last_order(order->rank);
  return costs ? wish == KILN_NEEDED && kiln_order_equal(order, &last) : wish || !shared;
}

static bool choose_order(const layout *l, const kiln_node *node, const kiln_axes *axes,
                         kiln_order *order) {
  *order = kiln_channels_last_order(axes->rank);
  if (axes->wish == KILN_NEEDED) return true;
  const kiln_wish wish = KILN_MAX(axes->wish, wish_for_outputs(l, node));
  kiln_order tried = {0};
  for (int i = 0; i < node->input_count; i++) {
    if (!kiln_input_has_axes(node, i) || !is_turned(l, node->inputs[i]) ||
        comes_from(node->inputs[i], &tried))
      continue;
    *order = tried = source_order(node->inputs[i]);
    if (kiln_axes_allow(axes, order) && pays(l, node, wish, order)) return true;
  }
  return false;
}

static void turn_node(layout *l, kiln_node *node, const kiln_axes *axes) {
  kiln_order order;
  if (!choose_order(l, node, axes, &order)) return;
  const kiln_order result = kiln_rename_axes(&l->rw, node, axes, &order);
  for (int i = 0; i < node->input_count; i++) {
    kiln_value *x = node->inputs[i];
    if (!kiln_input_has_axes(node, i)) continue;
    const bool scalar = kiln_shape_known(kiln_shape_in(x)) && kiln_element_count(x) == 1;
    if (!scalar || axes->naming != KILN_AXES_UNNAMED || comes_from(x, &order))
      kiln_rewire(&l->rw, node, i, convert(l, x, &order));
  }
  kiln_finish(&l->rw, node);

  for (int i = 0; i < node->output_count; i++) {
    kiln_value *plain = kiln_restore_order(&l->rw, node->outputs[i], &result);
    if (plain != node->outputs[i]) kiln_map_put(&l->restored, &plain->id, sizeof plain->id, plain);
  }
}

/* ---- Nodes that move or count axes ---- */

/* The `perm` that does what the Transpose `first` and then `perm` do. */
static kiln_order merged_perm(const kiln_node *first, const int64_t *perm) {
  int64_t inner[KILN_MAX_RANK];
  kiln_permutation(first, inner);
  kiln_order merged = {kiln_rank(first->inputs[0])};
  for (int axis = 0; axis < merged.rank; axis++) merged.place[axis] = inner[perm[axis]];
  return merged;
}

static void turn_transpose(layout *l, kiln_node *node) {
  const kiln_node *first = kiln_made_by(node->inputs[0], &kiln_op_transpose);
  if (!first || kiln_rank(node->inputs[0]) == KILN_UNKNOWN_RANK) return;
  int64_t perm[KILN_MAX_RANK];
  kiln_permutation(node, perm);
  const kiln_order merged = merged_perm(first, perm);
  kiln_replace(&l->rw, node->outputs[0],
               kiln_emit_transpose(&l->rw, first->inputs[0], merged.place));
}

/* Replaces `y`, given its `elements` as `order` lists them, in any shape. */
static void replace_in_order(layout *l, kiln_value *y, kiln_value *elements,
                             const kiln_order *order) {
  kiln_shape shape = {.rank = order->rank};
  for (int axis = 0; axis < shape.rank; axis++) shape.dims[order->place[axis]] = kiln_size(y, axis);
  kiln_value *turned = kiln_emit_reshape(&l->rw, elements, &shape);
  kiln_replace(&l->rw, y, restore(l, l->rw.node, turned, order));
}

/* An `end` for which axes [begin, end) hold `size` elements, or -1. */
static int end_of_group(kiln_symbols *symbols, const kiln_shape *shape, int begin, kiln_dim size) {
  for (int end = begin + 1; begin >= 0 && end <= shape->rank; end++)
    if (kiln_dim_equal(kiln_shape_product(symbols, shape, begin, end), size)) return end;
  return kiln_dim_is(size, 1) ? begin : -1;
}

/* The order of `pieces`, a reshaped `image`, that has the image's channels last; or rank 0. */
static kiln_order order_of_pieces(const layout *l, const kiln_value *pieces,
                                  const kiln_value *image) {
  kiln_symbols *symbols = l->rw.graph->symbols;
  const int begin = end_of_group(symbols, kiln_shape_in(pieces), 0, kiln_size(image, 0));
  const int end = end_of_group(symbols, kiln_shape_in(pieces), begin, kiln_size(image, 1));
  return kiln_order_moving_last(end < 0 ? 0 : kiln_rank(pieces), begin, end);
}

/* A Transpose can pass a Reshape that keeps the channels apart from the pixels. So go images into
 * tokens and back, groups of channels, and shuffles of channels or pixels. */
static void turn_reshape(layout *l, kiln_node *node) {
  kiln_value *x = node->inputs[0], *y = node->outputs[0];
  const kiln_node *transpose = kiln_made_by(x, &kiln_op_transpose);
  const kiln_wish wish = wish_for_outputs(l, node);
  if (!transpose || kiln_rank(x) < 3 || kiln_rank(y) < 3 || (!wish && x->use_count > 1) ||
      !kiln_shape_evaluable(kiln_shape_in(y)))
    return;
  kiln_value *source = transpose->inputs[0];
  const kiln_order x_last = kiln_channels_last_order(kiln_rank(x));
  const kiln_order y_last = kiln_channels_last_order(kiln_rank(y));
  const kiln_order joined = order_of_pieces(l, x, y), split = order_of_pieces(l, y, x);

  if (joined.rank && (comes_from(x, &joined) || wish == KILN_NEEDED)) {
    const kiln_order inverse = kiln_order_inverse(&joined);
    const kiln_order perm = merged_perm(transpose, inverse.place);
    replace_in_order(l, y, kiln_emit_transpose(&l->rw, source, perm.place), &y_last);
  } else if (split.rank && comes_from(x, &x_last)) {
    replace_in_order(l, y, source, &split);
  }
}

/* Spells DepthToSpace or SpaceToDepth out as a Transpose between channels-last images. */
static void turn_blocks(layout *l, kiln_node *node) {
  enum { N, C, H, W, ROW, COLUMN, AXES };
  static const int space[] = {N, H, ROW, W, COLUMN, C};
  static const int dcr[] = {N, H, W, ROW, COLUMN, C}, crd[] = {N, H, W, C, ROW, COLUMN};
  const kiln_order last = kiln_channels_last_order(4);
  kiln_value *x = node->inputs[0], *y = node->outputs[0];
  if (!kiln_shape_evaluable(kiln_shape_in(x)) ||
      (!comes_from(x, &last) && wish_for_outputs(l, node) != KILN_NEEDED))
    return;
  const bool to_space = node->op == &kiln_op_depth_to_space;
  const int *depth = strcmp(kiln_attr_string(node, "mode", "DCR"), "CRD") == 0 ? crd : dcr;
  const int *from = to_space ? depth : space, *to = to_space ? space : depth;
  const kiln_value *coarse = to_space ? x : y, *fine = to_space ? y : x;
  const kiln_dim block = kiln_dim_of(kiln_attr_int(node, "blocksize", 0));
  const kiln_dim sizes[AXES] = {kiln_size(x, 0),
                                kiln_size(fine, 1),
                                kiln_size(coarse, 2),
                                kiln_size(coarse, 3),
                                block,
                                block};
  kiln_shape split = {.rank = AXES};
  int64_t place[AXES], perm[AXES];
  for (int axis = 0; axis < AXES; axis++) {
    split.dims[axis] = sizes[from[axis]];
    place[from[axis]] = axis;
  }
  for (int axis = 0; axis < AXES; axis++) perm[axis] = place[to[axis]];
  kiln_value *blocks = kiln_emit_reshape(&l->rw, convert(l, x, &last), &split);
  replace_in_order(l, y, kiln_emit_transpose(&l->rw, blocks, perm), &last);
}

/* A Shape that could not be folded must not keep a conversion alive. */
static void turn_shape(layout *l, kiln_node *node) {
  const kiln_value *x = node->inputs[0];
  if (!is_turned(l, x)) return;
  const kiln_order order = source_order(x);
  int64_t range[] = {kiln_attr_int(node, "start", 0), kiln_attr_int(node, "end", order.rank)};
  for (size_t i = 0; i < KILN_COUNT(range); i++)
    range[i] = range[i] < 0 ? KILN_MAX(range[i] + order.rank, 0) : KILN_MIN(range[i], order.rank);
  const size_t count = (size_t)KILN_MAX(range[1] - range[0], 0);
  kiln_value *sizes = KILN_EMIT(&l->rw, &kiln_op_shape, x->producer->inputs[0]);
  kiln_value *places = kiln_graph_add_ints(l->rw.graph, order.place + range[0], count);
  kiln_replace(&l->rw, node->outputs[0], KILN_EMIT(&l->rw, &kiln_op_gather, sizes, places));
}

static void visit(layout *l, kiln_node *node) {
  l->rw.node = node;
  l->rw.first_new_id = l->rw.graph->value_count;
  const kiln_axes axes = kiln_axes_of(node);
  if (axes.naming != KILN_AXES_FIXED) turn_node(l, node, &axes);
  if (node->op == &kiln_op_transpose) turn_transpose(l, node);
  if (node->op == &kiln_op_reshape) turn_reshape(l, node);
  if (node->op == &kiln_op_shape) turn_shape(l, node);
  if (moves_blocks(node)) turn_blocks(l, node);
}

/* ---- Nodes that a Transpose kept apart ---- */

/* Brings an activation next to the convolution whose image became tokens. */
static bool activate_before_reshape(kiln_rewriter *rw, kiln_node *node) {
  kiln_activation activation;
  if (!node->input_count || !kiln_node_is_activation(node, &activation)) return false;
  const kiln_node *reshape = kiln_privately_made_by(node->inputs[0], &kiln_op_reshape);
  kiln_node *conv = reshape ? kiln_privately_made_by(reshape->inputs[0], &kiln_op_conv) : NULL;
  if (!conv || kiln_fused_activation(conv).kind != KILN_ACTIVATION_NONE) return false;
  kiln_set_fused_activation(conv, activation);
  kiln_node_absorb(conv, node);
  return kiln_replace(rw, node->outputs[0], node->inputs[0]);
}

static const kiln_rule reunion_rules[] = {
    {"Affine after a projection", &kiln_op_affine, kiln_affine_into_projection},
    {"activation after a Reshape", NULL, activate_before_reshape},
    {0},
};

kiln_status *kiln_lay_out_for_cpu(kiln_graph *graph) {
  layout l = {.rw = {.graph = graph}, .copies = {graph->arena}, .restored = {graph->arena}};
  l.wishes = KILN_NEW(graph->arena, kiln_wish, graph->value_count);
  gather_wishes(&l);
  /* Only the nodes that the graph began with are visited, as `next` is read first. */
  for (kiln_node *node = graph->first, *next; node && !l.rw.status; node = next) {
    next = node->next;
    visit(&l, node);
  }
  KILN_TRY_IN(l.rw.status, "pass 'layout'");
  KILN_TRY(KILN_RUN_PASS(graph, "layout", kiln_fold_rules, kiln_movement_rules, reunion_rules,
                         kiln_projection_rules, kiln_epilogue_rules, kiln_merge_rules));
  return kiln_run_on_bodies(graph, kiln_lay_out_for_cpu);
}
