/* Channels last, in one walk through the graph.
 *
 * A node that is turned reads channels-last inputs, and each of its outputs is followed by a
 * Transpose back to channels first, so the graph is right after every step. A later node that is
 * turned reads from ahead of that Transpose, which goes once it has no reader left. Transposes that
 * the model itself holds look the same, and so cancel in the same way. */
#include <string.h>

#include "ops/window.h"
#include "passes/convolution.h"
#include "passes/emit.h"
#include "passes/match.h"
#include "passes/passes.h"
#include "passes/rules.h"

/* How much the readers of a value would like its channels last. */
typedef enum wish {
  NO_WISH,
  WELCOME, /* one can take it so at no cost */
  NEEDED,  /* one will convert it if it must */
} wish;

/* How a node names the axes that it works on. */
typedef enum naming { FIXED, NO_AXES, LAYOUT_ATTR, AXIS_ATTR, AXES_ATTR, AXES_INPUT } naming;

typedef struct role {
  naming naming;
  wish wish;      /* its own; with none it passes on that of its readers */
  int axes_input; /* for AXES_INPUT */
  int64_t axis;   /* for AXIS_ATTR: the default */
  bool reduces;   /* it has `keepdims` */
} role;

typedef struct layout {
  kiln_rewriter rw;
  wish *wishes;       /* by id, for the values that the graph began with */
  kiln_map converted; /* from a value's id to its channels-last copy */
} layout;

/* ---- Axes ---- */

static int64_t turned_axis(int64_t axis, int rank) {
  if (axis < 0) axis += rank;
  return axis == 0 ? 0 : axis == 1 ? rank - 1 : axis - 1;
}

static int64_t unturned_axis(int64_t axis, int rank) {
  return axis == 0 ? 0 : axis == rank - 1 ? 1 : axis + 1;
}

/* The axes that a node names, counted from the front; -1 if they are not known. */
static int named_axes(const kiln_node *node, role kind, int64_t axes[KILN_MAX_RANK]) {
  const kiln_value *x = node->inputs[0];
  const kiln_value *list =
      kind.naming == AXES_INPUT ? kiln_node_input(node, kind.axes_input) : NULL;
  size_t listed = 0;
  const int64_t *attr = kind.naming == AXES_ATTR ? kiln_attr_ints(node, "axes", &listed) : NULL;
  int count = kiln_rank(x);
  for (int i = 0; i < count; i++) axes[i] = i;
  if (kind.naming == AXIS_ATTR) {
    count = 1;
    axes[0] = kiln_attr_int(node, "axis", kind.axis);
  } else if (listed) {
    count = (int)listed;
    memcpy(axes, attr, listed * sizeof *axes);
  } else if (list) {
    count = kiln_fact_ints(&list->fact, axes, KILN_MAX_RANK);
  } else if (node->op == &kiln_op_slice) {
    const kiln_dim starts = kiln_size(node->inputs[1], 0);
    count = kiln_dim_known(starts) ? (int)starts.value : -1;
  } else if (kind.reduces) {
    count = -1; /* all of them, or none */
  }
  for (int i = 0; i < count; i++) axes[i] = kiln_axis_of(x, axes[i]);
  return count;
}

static unsigned named_mask(const kiln_node *node, role kind) {
  int64_t axes[KILN_MAX_RANK];
  unsigned mask = 0;
  for (int i = named_axes(node, kind, axes); i > 0; i--) mask |= 1u << axes[i - 1];
  return mask;
}

enum { BATCH_BIT = 1 << 0, CHANNEL_BIT = 1 << 1 };

static bool drops_axes(const kiln_node *node, role kind) {
  return kind.reduces && !kiln_attr_int(node, "keepdims", 1);
}

/* ---- Roles ---- */

static role usual_role(const kiln_node *node) {
  static const struct {
    const kiln_op *op;
    role role;
  } roles[] = {
      {&kiln_op_affine, {LAYOUT_ATTR}},
      {&kiln_op_batch_normalization, {LAYOUT_ATTR}},
      {&kiln_op_global_average_pool, {LAYOUT_ATTR, WELCOME}},
      {&kiln_op_global_max_pool, {LAYOUT_ATTR, WELCOME}},
      {&kiln_op_resize, {AXES_ATTR, WELCOME}},
      {&kiln_op_concat, {AXIS_ATTR}},
      {&kiln_op_split, {AXIS_ATTR}},
      {&kiln_op_gather, {AXIS_ATTR}},
      {&kiln_op_slice, {AXES_INPUT, .axes_input = 3}},
      {&kiln_op_pad, {AXES_INPUT, .axes_input = 3}},
      {&kiln_op_arg_max, {AXIS_ATTR, WELCOME, .reduces = true}},
      {&kiln_op_arg_min, {AXIS_ATTR, WELCOME, .reduces = true}},
      {&kiln_op_softmax, {AXIS_ATTR, WELCOME, .axis = -1}},
      {&kiln_op_log_softmax, {AXIS_ATTR, WELCOME, .axis = -1}},
      {&kiln_op_lp_normalization, {AXIS_ATTR, WELCOME, .axis = -1}},
  };
  for (size_t i = 0; i < KILN_COUNT(roles); i++)
    if (roles[i].op == node->op) return roles[i].role;
  if (strncmp(node->op->name, "Reduce", strlen("Reduce")) == 0)
    return (role){AXES_INPUT, WELCOME, .axes_input = 1, .reduces = true};
  if (node->op->flags & KILN_OP_CHANNELS_LAST) return (role){LAYOUT_ATTR, NEEDED};
  return (role){node->op->flags & KILN_OP_ELEMENTWISE ? NO_AXES : FIXED};
}

/* The rank of the images that a node works on. A window tells it even if its input does not. */
static int image_rank(const kiln_node *node) {
  if (node->op->flags & KILN_OP_ELEMENTWISE) return kiln_rank(node->outputs[0]);
  if (node->op == &kiln_op_conv || node->op == &kiln_op_conv_transpose)
    return kiln_rank(node->inputs[1]);
  size_t axes;
  kiln_attr_ints(node, "kernel_shape", &axes);
  return axes && axes <= KILN_MAX_SPATIAL ? (int)axes + 2 : kiln_rank(node->inputs[0]);
}

static role role_of(const kiln_node *node) {
  const role kind = usual_role(node), fixed = {FIXED};
  if (kind.naming == FIXED || image_rank(node) < 3 || kiln_channels_last(node)) return fixed;
  if (kind.wish == NEEDED) return kind;
  if (kiln_rank(node->outputs[0]) == KILN_UNKNOWN_RANK) return fixed;
  if (kind.naming == NO_AXES || kind.naming == LAYOUT_ATTR) return kind;

  const unsigned mask = named_mask(node, kind);
  if (!mask || (drops_axes(node, kind) && (mask & (BATCH_BIT | CHANNEL_BIT)) == BATCH_BIT) ||
      (node->op == &kiln_op_gather && kiln_rank(node->inputs[1]) != 1))
    return fixed;
  /* These are at their best along the last axis. */
  return kind.naming == AXIS_ATTR && kind.wish && mask != CHANNEL_BIT ? fixed : kind;
}

static bool is_image_input(const kiln_node *node, int index) {
  const kiln_op *op = node->op;
  return node->inputs[index] &&
         (index == 0 || op->flags & KILN_OP_ELEMENTWISE || op == &kiln_op_concat ||
          (op == &kiln_op_conv && index == KILN_RESIDUAL_INPUT));
}

static bool moves_blocks(const kiln_node *node) {
  return node->op == &kiln_op_depth_to_space || node->op == &kiln_op_space_to_depth;
}

/* ---- Wishes ---- */

static wish wish_for_outputs(const layout *l, const kiln_node *node) {
  wish most = NO_WISH;
  for (int i = 0; i < node->output_count; i++)
    most = KILN_MAX(most, l->wishes[node->outputs[i]->id]);
  return most;
}

static void gather_wishes(layout *l) {
  for (const kiln_node *node = l->rw.graph->last; node; node = node->previous) {
    const role kind = role_of(node);
    const wish later = wish_for_outputs(l, node);
    wish own = kind.naming == FIXED ? NO_WISH
               : kind.reduces       ? kind.wish
                                    : KILN_MAX(kind.wish, later);
    if (node->op == &kiln_op_transpose || moves_blocks(node)) own = WELCOME;
    if (node->op == &kiln_op_reshape) own = KILN_MIN(later, WELCOME);
    for (int i = 0; i < node->input_count; i++) {
      if (!is_image_input(node, i)) continue;
      wish *slot = &l->wishes[node->inputs[i]->id];
      *slot = KILN_MAX(*slot, own);
    }
  }
}

/* ---- Conversions ---- */

/* The channels-last value that `value` is the Transpose of, or NULL. */
static kiln_value *turned_source(const kiln_value *value, int rank) {
  const kiln_node *transpose = kiln_made_by(value, &kiln_op_transpose);
  size_t count = 0;
  const int64_t *perm = transpose ? kiln_attr_ints(transpose, "perm", &count) : NULL;
  if (rank < 3 || count != (size_t)rank) return NULL;
  for (int axis = 0; axis < rank; axis++)
    if (perm[axis] != turned_axis(axis, rank)) return NULL;
  return transpose->inputs[0];
}

static kiln_value *converted_copy(const layout *l, const kiln_value *value, int rank) {
  kiln_value *copy = kiln_map_get(&l->converted, &value->id, sizeof value->id);
  return copy && copy->producer->graph && kiln_rank(copy) == rank ? copy : NULL;
}

static kiln_value *add_conversion(layout *l, kiln_node *before, kiln_value *value, int rank,
                                  bool to_last) {
  kiln_graph *graph = l->rw.graph;
  int64_t perm[KILN_MAX_RANK];
  for (int axis = 0; axis < rank; axis++)
    perm[axis] = (to_last ? unturned_axis : turned_axis)(axis, rank);
  const char *name = kiln_arena_printf(graph->arena, "%s/channels_%s", l->rw.node->name,
                                       to_last ? "last" : "first");
  kiln_node *node = kiln_graph_add_node(graph, before, &kiln_op_transpose, name, &value, 1, 1);
  kiln_attr_set_ints(node, "perm", perm, (size_t)rank);
  return kiln_finish(&l->rw, node);
}

/* `value`, broadcast to `rank` axes, with its channels last. */
static kiln_value *turned_value(layout *l, kiln_value *value, int rank) {
  static const int64_t leading[KILN_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
  kiln_value *found = turned_source(value, rank);
  if (found || (found = converted_copy(l, value, rank))) return found;
  kiln_value *whole = value;
  if (kiln_rank(value) != KILN_UNKNOWN_RANK && kiln_rank(value) < rank) {
    kiln_value *axes = kiln_graph_add_ints(l->rw.graph, leading, (size_t)(rank - kiln_rank(value)));
    whole = KILN_EMIT(&l->rw, &kiln_op_unsqueeze, value, axes);
  }
  found = add_conversion(l, l->rw.node, whole, rank, true);
  kiln_map_put(&l->converted, &value->id, sizeof value->id, found);
  return found;
}

/* Has the readers of `value`, which now has its channels last, read it through a Transpose. */
static void turn_back(layout *l, kiln_value *value, int rank) {
  kiln_value *first = add_conversion(l, value->producer->next, value, rank, false);
  kiln_value_replace(l->rw.graph, value, first);
  kiln_node_set_input(first->producer, 0, value);
}

/* ---- Nodes ---- */

static bool is_one_pixel(const kiln_shape *shape) {
  for (int axis = 2; axis < shape->rank; axis++)
    if (!kiln_dim_is(shape->dims[axis], 1)) return false;
  return true;
}

static bool is_one_element(const kiln_value *value) {
  return kiln_shape_known(kiln_shape_in(value)) && kiln_element_count(value) == 1;
}

static bool converts_for_free(const layout *l, const kiln_value *value, int rank) {
  const kiln_shape shape = kiln_shape_padded(kiln_shape_in(value), rank);
  return kiln_value_is_constant(value) || converted_copy(l, value, rank) ||
         kiln_dim_is(shape.dims[1], 1) || is_one_pixel(&shape);
}

/* Whether turning `node` leaves no more to convert than there would be anyway. */
static bool pays_to_turn(const layout *l, const kiln_node *node, role kind) {
  if (kind.wish == NEEDED) return true;
  const int rank = image_rank(node);
  bool follows = false, shared = false, costs = false;
  for (int i = 0; i < node->input_count; i++) {
    const kiln_value *x = node->inputs[i];
    if (!is_image_input(node, i)) continue;
    if (turned_source(x, rank)) {
      follows = true;
      shared |= x->use_count > 1;
    } else {
      costs |= !converts_for_free(l, x, rank);
    }
  }
  const wish wanted = KILN_MAX(kind.wish, wish_for_outputs(l, node));
  return follows && (costs ? wanted == NEEDED : wanted != NO_WISH || !shared);
}

static void rename_axes(layout *l, kiln_node *node, role kind, int rank) {
  if (kind.naming == LAYOUT_ATTR) kiln_attr_set_int(node, "channels_last", 1);
  if (kind.naming == LAYOUT_ATTR || kind.naming == NO_AXES) return;
  int64_t axes[KILN_MAX_RANK];
  const size_t count = (size_t)named_axes(node, kind, axes);
  for (size_t i = 0; i < count; i++) axes[i] = turned_axis(axes[i], rank);
  if (kind.naming == AXIS_ATTR)
    kiln_attr_set_int(node, "axis", axes[0]);
  else if (kind.naming == AXES_ATTR)
    kiln_attr_set_ints(node, "axes", axes, count);
  else
    kiln_rewire(&l->rw, node, kind.axes_input, kiln_graph_add_ints(l->rw.graph, axes, count));
}

static void turn_node(layout *l, kiln_node *node, role kind) {
  const int rank = image_rank(node);
  const bool drops = drops_axes(node, kind);
  const int out_rank = !drops                                 ? rank
                       : named_mask(node, kind) & CHANNEL_BIT ? 0
                                                              : kiln_rank(node->outputs[0]);
  rename_axes(l, node, kind, rank);
  for (int i = 0; i < node->input_count; i++) {
    if (!is_image_input(node, i) || (kind.naming == NO_AXES && is_one_element(node->inputs[i])))
      continue;
    kiln_rewire(&l->rw, node, i, turned_value(l, node->inputs[i], rank));
  }
  kiln_finish(&l->rw, node);
  for (int i = 0; i < node->output_count && out_rank >= 3; i++)
    turn_back(l, node->outputs[i], out_rank);
}

/* Transposes the output of the Transpose `first` further, in one move from its input. */
static kiln_value *emit_merged(kiln_rewriter *rw, const kiln_node *first, const int64_t *perm) {
  int64_t inner[KILN_MAX_RANK], merged[KILN_MAX_RANK];
  kiln_permutation(first, inner);
  for (int axis = 0; axis < kiln_rank(first->inputs[0]); axis++) merged[axis] = inner[perm[axis]];
  return kiln_emit_transpose(rw, first->inputs[0], merged);
}

/* The least `end` for which axes [begin, end) hold `size` elements, or -1. */
static int end_of_group(kiln_symbols *symbols, const kiln_shape *shape, int begin, kiln_dim size) {
  for (int end = begin; begin >= 0 && end <= shape->rank; end++)
    if (kiln_dim_equal(kiln_shape_product(symbols, shape, begin, end), size)) return end;
  return -1;
}

/* Replaces `y`, given the same `elements` in channels-last order and any shape. */
static void replace_by_image(layout *l, kiln_value *y, kiln_value *elements) {
  kiln_shape turned = {.rank = kiln_rank(y)};
  for (int axis = 0; axis < turned.rank; axis++)
    turned.dims[turned_axis(axis, turned.rank)] = kiln_size(y, axis);
  kiln_value *image = kiln_emit_reshape(&l->rw, elements, &turned);
  kiln_replace(&l->rw, y, add_conversion(l, l->rw.node, image, turned.rank, false));
}

/* A Reshape that makes an image of a Transpose's output: the Transpose can put the axes that become
 * channels last just as well. So go tokens into images and back, and shuffles of channels or
 * pixels. */
static void turn_reshape(layout *l, kiln_node *node, wish wanted) {
  kiln_rewriter *rw = &l->rw;
  kiln_value *x = node->inputs[0], *y = node->outputs[0];
  const kiln_node *transpose = kiln_made_by(x, &kiln_op_transpose);
  const kiln_shape *from = kiln_shape_in(x), *to = kiln_shape_in(y);
  if (!transpose || from->rank < 3 || to->rank < 3 || !kiln_shape_evaluable(to)) return;

  int begin = 1, end = 2;
  const bool keeps = turned_source(x, from->rank) && kiln_dim_equal(from->dims[0], to->dims[0]) &&
                     kiln_dim_equal(from->dims[1], to->dims[1]);
  if (keeps ? !wanted && x->use_count > 1 : wanted != NEEDED) return;
  if (!keeps) {
    begin = end_of_group(rw->graph->symbols, from, 0, to->dims[0]);
    end = end_of_group(rw->graph->symbols, from, begin, to->dims[1]);
    if (end < 0) return;
  }
  int64_t perm[KILN_MAX_RANK];
  for (int axis = 0; axis < from->rank; axis++)
    perm[axis] = axis < begin ? axis : begin + (axis + end - 2 * begin) % (from->rank - begin);
  replace_by_image(l, y, emit_merged(rw, transpose, perm));
}

/* Spells DepthToSpace or SpaceToDepth out, so that its Transpose can merge with the conversions. */
static void turn_blocks(layout *l, kiln_node *node, wish wanted) {
  /* A tensor of pixel blocks has these axes, in an order that depends on which side it is. */
  enum { N, C, H, W, ROW, COLUMN, AXES };
  static const int space[] = {N, H, ROW, W, COLUMN, C};
  static const int dcr[] = {N, H, W, ROW, COLUMN, C}, crd[] = {N, H, W, C, ROW, COLUMN};
  kiln_rewriter *rw = &l->rw;
  kiln_value *x = node->inputs[0], *y = node->outputs[0];
  if (kiln_rank(x) != 4 || (!turned_source(x, 4) && wanted != NEEDED) ||
      !kiln_shape_evaluable(kiln_shape_in(x)))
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
  kiln_value *blocks = kiln_emit_reshape(rw, turned_value(l, x, 4), &split);
  replace_by_image(l, y, kiln_emit_transpose(rw, blocks, perm));
}

/* A Shape that could not be folded must not keep a conversion alive. */
static void turn_shape(layout *l, kiln_node *node) {
  const int rank = kiln_rank(node->inputs[0]);
  kiln_value *x = turned_source(node->inputs[0], rank);
  if (!x) return;
  int64_t range[] = {kiln_attr_int(node, "start", 0), kiln_attr_int(node, "end", rank)};
  for (size_t i = 0; i < KILN_COUNT(range); i++)
    range[i] = range[i] < 0 ? KILN_MAX(range[i] + rank, 0) : KILN_MIN(range[i], rank);
  int64_t axes[KILN_MAX_RANK];
  size_t count = 0;
  for (int64_t axis = range[0]; axis < range[1]; axis++) axes[count++] = turned_axis(axis, rank);
  kiln_value *sizes = KILN_EMIT(&l->rw, &kiln_op_shape, x);
  kiln_value *picked = kiln_graph_add_ints(l->rw.graph, axes, count);
  kiln_replace(&l->rw, node->outputs[0], KILN_EMIT(&l->rw, &kiln_op_gather, sizes, picked));
}

static void visit(layout *l, kiln_node *node) {
  l->rw.node = node;
  l->rw.first_new_id = l->rw.graph->value_count;
  const role kind = role_of(node);
  if (kind.naming != FIXED) {
    if (pays_to_turn(l, node, kind)) turn_node(l, node, kind);
  } else if (node->op == &kiln_op_transpose) {
    const kiln_node *first = kiln_made_by(node->inputs[0], &kiln_op_transpose);
    if (!first || kiln_rank(node->inputs[0]) == KILN_UNKNOWN_RANK) return;
    int64_t perm[KILN_MAX_RANK];
    kiln_permutation(node, perm);
    kiln_replace(&l->rw, node->outputs[0], emit_merged(&l->rw, first, perm));
  } else if (node->op == &kiln_op_reshape) {
    turn_reshape(l, node, wish_for_outputs(l, node));
  } else if (moves_blocks(node)) {
    turn_blocks(l, node, wish_for_outputs(l, node));
  } else if (node->op == &kiln_op_shape) {
    turn_shape(l, node);
  }
}

kiln_status *kiln_lay_out_for_cpu(kiln_graph *graph) {
  layout l = {.rw = {.graph = graph}, .converted = {.arena = graph->arena}};
  l.wishes = KILN_NEW(graph->arena, wish, graph->value_count);
  gather_wishes(&l);
  /* Only the nodes that the graph began with are visited, as `next` is read first. */
  for (kiln_node *node = graph->first, *next; node && !l.rw.status; node = next) {
    next = node->next;
    visit(&l, node);
  }
  KILN_TRY_IN(l.rw.status, "pass 'layout'");

  /* Nodes that a Transpose kept apart may fuse now. */
  static const kiln_rule affine_rules[] = {
      {"Affine after a projection", &kiln_op_affine, kiln_affine_into_projection}, {0}};
  return KILN_RUN_PASS(graph, "layout", kiln_fold_rules, kiln_movement_rules, affine_rules,
                       kiln_projection_rules, kiln_epilogue_rules, kiln_merge_rules);
}
