/* Reduces each chain of Reshape and Transpose to at most Reshape, Transpose, Reshape. */
#include "passes/emit.h"
#include "passes/rules.h"

/* Whether the Reshape's target spells out its shape, with no 0 or -1 to interpret. */
static bool is_explicit(const kiln_node *node) {
  if (node->op != &kiln_op_reshape || !kiln_attr_int(node, "allowzero", 0)) return false;
  kiln_shape target;
  target.rank = kiln_fact_dims(&node->inputs[1]->fact, target.dims, KILN_MAX_RANK);
  return kiln_shape_equal(&target, kiln_shape_in(node->outputs[0]));
}

static bool one_explicit_reshape(kiln_rewriter *rw, kiln_node *node) {
  if (!(node->op->flags & KILN_OP_RESHAPE) || node->output_count != 1) return false;
  kiln_value *x = node->inputs[0], *y = node->outputs[0];
  if (kiln_same_shape(x, y)) return kiln_replace(rw, y, x);
  if (!kiln_shape_evaluable(kiln_shape_in(y))) return false;
  const kiln_node *first = kiln_made_by(x, &kiln_op_reshape);
  if (!first && is_explicit(node)) return false;
  return kiln_replace(rw, y, kiln_emit_reshape(rw, first ? first->inputs[0] : x, kiln_shape_in(y)));
}

static bool transpose_nothing(kiln_rewriter *rw, kiln_node *node) {
  kiln_value *x = node->inputs[0], *y = node->outputs[0];
  int64_t perm[KILN_MAX_RANK];
  kiln_permutation(node, perm);
  return kiln_keeps_order(kiln_shape_in(x), perm) && kiln_shape_evaluable(kiln_shape_in(y)) &&
         kiln_replace(rw, y, kiln_emit_reshape(rw, x, kiln_shape_in(y)));
}

static bool transpose_twice(kiln_rewriter *rw, kiln_node *node) {
  const kiln_node *first = kiln_made_by(node->inputs[0], &kiln_op_transpose);
  if (!first) return false;
  int64_t inner[KILN_MAX_RANK], perm[KILN_MAX_RANK];
  kiln_permutation(first, inner);
  kiln_permutation(node, perm);
  for (int axis = 0; axis < kiln_rank(node->outputs[0]); axis++) perm[axis] = inner[perm[axis]];
  return kiln_replace(rw, node->outputs[0], kiln_emit_transpose(rw, first->inputs[0], perm));
}

/* A piece of an axis that a Reshape keeps whole. */
typedef struct factor {
  kiln_dim size;
  int from, to; /* its axis before and after the Reshape; later, its place in source and result */
} factor;

enum { MAX_FACTORS = 2 * KILN_MAX_RANK };

typedef struct factors {
  factor items[MAX_FACTORS];
  int count;
} factors;

/* Cuts both shapes into the same factors, in order. [6, 4] and [4, 6] have none. */
static bool factorize(kiln_symbols *symbols, kiln_shape from, kiln_shape to, factors *out) {
  out->count = 0;
  for (int i = 0, j = 0;;) {
    while (i < from.rank && kiln_dim_is(from.dims[i], 1)) i++;
    while (j < to.rank && kiln_dim_is(to.dims[j], 1)) j++;
    if (i == from.rank || j == to.rank) return i == from.rank && j == to.rank;
    kiln_dim *a = &from.dims[i], *b = &to.dims[j], rest;
    if (!kiln_divide_exactly(symbols, *b, *a, &rest)) {
      a = &to.dims[j];
      b = &from.dims[i];
      if (!kiln_divide_exactly(symbols, *b, *a, &rest)) return false;
    }
    out->items[out->count++] = (factor){*a, i, j};
    *a = kiln_dim_of(1);
    *b = rest;
  }
}

/* Renumbers factors by their places before the Transpose `inner` and after `outer`. */
static factors place(const factors *by_axis, const int64_t *inner, const int64_t *outer, int rank) {
  int destination[KILN_MAX_RANK] = {0};
  for (int axis = 0; axis < rank; axis++) destination[outer[axis]] = axis;
  factors placed = {.count = by_axis->count};
  for (int i = 0; i < by_axis->count; i++) {
    const factor *self = &by_axis->items[i];
    factor result = {.size = self->size};
    for (int j = 0; j < by_axis->count; j++) {
      const factor *other = &by_axis->items[j];
      result.from += other->from == self->from ? j < i : inner[other->from] < inner[self->from];
      result.to += other->to == self->to ? j < i : destination[other->to] < destination[self->to];
    }
    placed.items[result.from] = result;
  }
  return placed;
}

/* Joins the factors, in source order, that stay neighbours. */
static void join(kiln_symbols *symbols, factors *list) {
  int kept = 0;
  for (int i = 0, last_place = 0; i < list->count; i++) {
    const factor next = list->items[i];
    if (kept && next.to == last_place + 1) {
      list->items[kept - 1].size = kiln_dim_mul(symbols, list->items[kept - 1].size, next.size);
    } else {
      list->items[kept++] = next;
    }
    last_place = next.to;
  }
  list->count = kept;
}

static int result_axis(const factors *list, int index) {
  int axis = 0;
  for (int i = 0; i < list->count; i++) axis += list->items[i].to < list->items[index].to;
  return axis;
}

static kiln_value *emit_permuted(kiln_rewriter *rw, kiln_value *x, const factors *list) {
  kiln_shape shape = {.rank = list->count};
  int64_t perm[KILN_MAX_RANK] = {0};
  for (int i = 0; i < list->count; i++) {
    shape.dims[i] = list->items[i].size;
    perm[result_axis(list, i)] = i;
  }
  return kiln_emit_transpose(rw, kiln_emit_reshape(rw, x, &shape), perm);
}

/* The one permutation that a Transpose, the Reshape after it and then `outer` come to. */
static bool compose(kiln_symbols *symbols, const kiln_node *reshape, const int64_t *outer,
                    factors *out) {
  const kiln_node *first = kiln_made_by(reshape->inputs[0], &kiln_op_transpose);
  const kiln_shape *before = kiln_shape_in(reshape->inputs[0]);
  const kiln_shape *after = kiln_shape_in(reshape->outputs[0]);
  if (!first || !kiln_shape_evaluable(before) || !kiln_shape_evaluable(after) ||
      !factorize(symbols, *before, *after, out)) {
    return false;
  }
  int64_t inner[KILN_MAX_RANK];
  kiln_permutation(first, inner);
  *out = place(out, inner, outer, after->rank);
  join(symbols, out);
  return out->count <= KILN_MAX_RANK;
}

static kiln_value *transposed_source(const kiln_node *reshape) {
  return reshape->inputs[0]->producer->inputs[0];
}

static bool transpose_across_reshape(kiln_rewriter *rw, kiln_node *node) {
  const kiln_node *reshape = kiln_made_by(node->inputs[0], &kiln_op_reshape);
  int64_t perm[KILN_MAX_RANK];
  kiln_permutation(node, perm);
  factors list;
  if (!reshape || !compose(rw->graph->symbols, reshape, perm, &list)) return false;
  kiln_value *x = transposed_source(reshape), *y = node->outputs[0];
  if (list.count > 1) x = emit_permuted(rw, x, &list);
  return kiln_replace(rw, y, kiln_emit_reshape(rw, x, kiln_shape_in(y)));
}

/* A Reshape that only joins axes which moved together goes first, so that the Transpose is left
 * next to its reader. */
static bool join_before_transposing(kiln_rewriter *rw, kiln_node *node) {
  static const int64_t in_order[KILN_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
  kiln_value *y = node->outputs[0];
  factors list;
  if (node->inputs[0]->use_count != 1 || !compose(rw->graph->symbols, node, in_order, &list) ||
      list.count != kiln_rank(y)) {
    return false;
  }
  for (int i = 0; i < list.count; i++) {
    if (!kiln_dim_equal(list.items[i].size, kiln_size(y, result_axis(&list, i)))) return false;
  }
  return kiln_replace(rw, y, emit_permuted(rw, transposed_source(node), &list));
}

const kiln_rule kiln_movement_rules[] = {
    {"one explicit Reshape", NULL, one_explicit_reshape},
    {"Transpose twice", &kiln_op_transpose, transpose_twice},
    {"Transpose of nothing", &kiln_op_transpose, transpose_nothing},
    {"Transpose across a Reshape", &kiln_op_transpose, transpose_across_reshape},
    {"join before transposing", &kiln_op_reshape, join_before_transposing},
    {0},
};
