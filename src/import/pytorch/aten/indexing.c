/* Reading and writing by tensors of indices. */
#include "import/pytorch/aten/aten.h"
#include "import/pytorch/guess.h"

static kiln_value *rows(kiln_lowering *op, kiln_value *table, kiln_value *indices, int axis) {
  return BUILD_WITH(op, "Gather", ATTRS(AS_INT("axis", axis), AS_INT("wraps", 0)), table, indices);
}

static kiln_value *embedding(aten_call *c) {
  kiln_pt_expect_tensor(c->args[1], KILN_INT64, 2);
  return rows(c->op, c->x, c->in[1], 0);
}

static kiln_value *embedding_bag(aten_call *c) {
  enum { WEIGHT, INDICES, OFFSETS, MODE = 4, SAMPLE_WEIGHTS = 6, LAST_OFFSET, PADDING };
  static const char *const modes[] = {"sum", "mean", "max"};
  kiln_lowering *op = c->op;
  const int64_t mode = kiln_aten_int(c, MODE, 0);
  kiln_pt_expect_tensor(c->args[INDICES], KILN_INT64, 1);
  kiln_pt_expect_tensor(c->args[OFFSETS], KILN_INT64, 1);
  if (mode < 0 || mode > 2 || kiln_aten_int(c, PADDING, -1) >= 0)
    return kiln_aten_fail(c, kiln_unsupported("expected sum, mean or max, with no padding_idx"));
  const kiln_attr attrs[] = {AS_STRING("by", "offsets"),
                             AS_STRING("reduction", modes[mode]),
                             AS_INT("closed", aten_flag(c, LAST_OFFSET)),
                             {0}};
  kiln_value *bags = BUILD_WITH(op, "SegmentReduce", attrs, c->x, aten_as(c, OFFSETS, KILN_INT64),
                                NULL, aten_as(c, INDICES, KILN_INT64), c->in[SAMPLE_WEIGHTS]);
  return TUPLE(c, bags, NULL, NULL, NULL);
}

static kiln_value *index_select(aten_call *c) {
  kiln_value *indices = aten_rank(c->in[2]) ? c->in[2] : aten_unsqueeze(c->op, c->in[2], 0);
  return rows(c->op, c->x, indices, aten_axis(c, 1, 0));
}

static kiln_value *gather(aten_call *c) {
  return BUILD_WITH(c->op, "GatherElements", INT_ATTR("axis", aten_axis(c, 1, 0)), c->x, c->in[2]);
}

static kiln_value *take_along_dim(aten_call *c) {
  kiln_lowering *op = c->op;
  const int axis = aten_axis(c, 2, 0);
  kiln_value *both[2];
  for (int i = 0; i < 2; i++) /* they broadcast on the other axes */
    both[i] = BUILD(op, "Expand", c->in[i],
                    CONCAT(op, 0, kiln_build_sizes(op, c->in[!i], 0, axis), INTS(op, 1),
                           kiln_build_sizes(op, c->in[!i], axis + 1, c->rank)));
  return BUILD_WITH(op, "GatherElements", INT_ATTR("axis", axis), both[0], both[1]);
}

static kiln_value *take(aten_call *c) {
  return BUILD(c->op, "Gather", RESHAPE(c->op, c->x, INTS(c->op, -1)), c->in[1]);
}

/* ---- Scatters ---- */

static kiln_value *scatter_with(aten_call *c, int axis, kiln_value *indices, kiln_value *source,
                                const char *reduction) {
  kiln_lowering *op = c->op;
  kiln_value *shape = BUILD(op, "Shape", indices);
  if (aten_rank(source) == 0)
    source = BUILD(op, "Expand", source, shape);
  else if (!kiln_shape_equal(&source->fact.shape, &indices->fact.shape))
    source = BUILD(op, "Slice", source, aten_with(op, "Mul", shape, 0), shape);
  return BUILD_WITH(op, "ScatterElements",
                    ATTRS(AS_INT("axis", axis), AS_STRING("reduction", reduction)), c->x, indices,
                    source);
}

/* `variant` is 1 where it adds by default. */
static kiln_value *scatter(aten_call *c) {
  static const char *const names[][2] = {{"none", "none"}, {"add", "add"},  {"multiply", "mul"},
                                         {"sum", "add"},   {"prod", "mul"}, {"amax", "max"},
                                         {"amin", "min"}};
  const char *reduction = aten_string(c, 4, names[c->entry->variant][0]);
  for (size_t i = 0; i < KILN_COUNT(names) && kiln_aten_int(c, 5, 1); i++)
    if (kiln_is(names[i][0], reduction))
      return scatter_with(c, aten_axis(c, 1, 0), c->in[2], aten_as(c, 3, c->x->fact.type),
                          names[i][1]);
  return kiln_aten_fail(c, kiln_unsupported("expected sum, prod, amax or amin, with include_self"));
}

/* Whole slices at a list of places on an axis. */
static kiln_value *scatter_slices(aten_call *c, int axis, kiln_value *places, kiln_value *source,
                                  const char *reduction) {
  kiln_lowering *op = c->op;
  places = RESHAPE(op, places, INTS(op, -1));
  kiln_value *shape = BUILD(op, "Shape", rows(op, c->x, places, axis));
  for (int after = axis + 1; after < c->rank; after++) places = aten_unsqueeze(op, places, 1);
  return scatter_with(c, axis, BUILD(op, "Expand", places, shape), source, reduction);
}

static kiln_value *index_write(aten_call *c) {
  kiln_value *source = aten_as(c, 3, c->x->fact.type);
  if (aten_given(c, 4)) source = BUILD(c->op, "Mul", source, aten_as(c, 4, c->x->fact.type));
  return scatter_slices(c, aten_axis(c, 1, 0), c->in[2], source,
                        c->entry->variant ? "add" : "none");
}

/* What functional graphs write through views with: a write to that view of a copy. */
static kiln_value *view_scatter(aten_call *c) {
  pt_value *copy = kiln_pt_tensor(c->p, c->x, true);
  const char *type = c->op->type;
  const int count = c->entry->variant ? 3 : 5;
  aten_argument arguments[5] = {{NULL, copy}};
  for (int k = 1; k < count; k++) arguments[k].value = c->args[k + 1];
  pt_value *view = kiln_aten_call(c->p, c->entry->variant ? "select" : "slice", c->op->node.name,
                                  arguments, (size_t)count);
  c->op->type = type;
  if (view->kind == PT_TENSOR) kiln_pt_write(c->p, view->tensor, aten_as(c, 1, c->x->fact.type));
  return kiln_pt_read(c->p, copy);
}

/* ---- NumPy's advanced indexing ---- */

typedef struct selection {
  kiln_value *indices[KILN_MAX_RANK]; /* of the axes that come first in `order` */
  int64_t order[KILN_MAX_RANK];
  int count;
  int place; /* where the indices' axes go in the result */
} selection;

static kiln_value *coordinate(kiln_lowering *op, kiln_value *nonzero, int axis) {
  return BUILD(op, "Gather", nonzero, aten_long(op, axis));
}

static bool select_axes(aten_call *c, selection *s) {
  const pt_value *list = c->args[1];
  unsigned taken = 0;
  int axis = 0;
  *s = (selection){0};
  for (size_t i = 0; i < list->count && axis <= c->rank; i++) {
    if (list->items[i]->kind == PT_NONE) {
      axis++;
      continue;
    }
    kiln_value *index = kiln_pt_read(c->p, list->items[i]);
    const bool is_mask = index->fact.type == KILN_BOOL || index->fact.type == KILN_UINT8;
    const int span = is_mask ? aten_rank(index) : 1;
    if (!span) return kiln_aten_fail(c, kiln_unsupported("a mask must have axes")), false;
    index = is_mask ? BUILD(c->op, "NonZero", index) : kiln_build_cast(c->op, index, KILN_INT64);
    for (int k = 0; k < span && axis++ < c->rank; k++) {
      taken |= 1u << (axis - 1);
      s->order[s->count] = axis - 1;
      s->indices[s->count++] = is_mask ? coordinate(c->op, index, k) : index;
    }
  }
  if (axis > c->rank || !s->count)
    kiln_aten_fail(c, kiln_invalid("expected indices for 1 to %d axes", c->rank));
  if (c->op->status) return false;
  for (int rest = 0, next = s->count; rest < c->rank; rest++)
    if (!(taken >> rest & 1)) s->order[next++] = rest;
  const bool adjacent = s->order[s->count - 1] - s->order[0] == s->count - 1;
  s->place = adjacent ? (int)s->order[0] : 0;
  return true;
}

/* The indices, broadcast together and stacked on a last axis. */
static kiln_value *tuples(kiln_lowering *op, const selection *s) {
  kiln_value *widest = s->indices[0], *columns[KILN_MAX_RANK];
  for (int i = 1; i < s->count; i++) widest = BUILD(op, "Add", widest, s->indices[i]);
  for (int i = 0; i < s->count; i++)
    columns[i] =
        aten_unsqueeze(op, BUILD(op, "Expand", s->indices[i], BUILD(op, "Shape", widest)), -1);
  return kiln_build(op, "Concat", INT_ATTR("axis", -1), columns, s->count);
}

/* Swaps the first `a` axes with the next `b`. */
static kiln_value *swap_groups(kiln_lowering *op, kiln_value *x, int a, int b) {
  int64_t order[KILN_MAX_RANK];
  for (int i = 0; i < aten_rank(x); i++) order[i] = i < b ? a + i : i < a + b ? i - b : i;
  return kiln_build_transpose(op, x, order, aten_rank(x));
}

static kiln_value *selected(aten_call *c, const selection *s) {
  kiln_lowering *op = c->op;
  if (s->count == 1)
    return BUILD_WITH(op, "Gather", INT_ATTR("axis", s->place), c->x, s->indices[0]);
  kiln_value *places = tuples(op, s);
  kiln_value *y = BUILD(op, "GatherND", kiln_build_transpose(op, c->x, s->order, c->rank), places);
  return swap_groups(op, y, aten_rank(places) - 1, s->place);
}

static kiln_value *lower_index(aten_call *c) {
  selection s;
  return select_axes(c, &s) ? selected(c, &s) : NULL;
}

/* x[mask] = number needs no indices. NULL for any other form. */
static kiln_value *fill_by_mask(aten_call *c, kiln_value *values) {
  const pt_value *list = c->args[1];
  if (list->count != 1 || list->items[0]->kind != PT_TENSOR || aten_rank(values) || aten_flag(c, 3))
    return NULL;
  kiln_value *mask = kiln_pt_read(c->p, list->items[0]);
  if (mask->fact.type != KILN_BOOL) return NULL;
  for (int rank = aten_rank(mask); rank < c->rank; rank++) mask = aten_unsqueeze(c->op, mask, -1);
  return BUILD(c->op, "Where", mask, values, c->x);
}

static kiln_value *index_put(aten_call *c) {
  kiln_lowering *op = c->op;
  kiln_value *values = aten_as(c, 2, c->x->fact.type), *y = fill_by_mask(c, values);
  selection s;
  if (y || !select_axes(c, &s)) return y;
  kiln_value *places = tuples(op, &s), *target = selected(c, &s);
  while (aten_rank(values) > aten_rank(target)) values = aten_squeeze(op, values, 0);
  values = swap_groups(op, BUILD(op, "Expand", values, BUILD(op, "Shape", target)), s.place,
                       aten_rank(places) - 1);
  y = BUILD_WITH(op, "ScatterND", ATTRS(AS_STRING("reduction", aten_flag(c, 3) ? "add" : "none")),
                 kiln_build_transpose(op, c->x, s.order, c->rank), places, values);
  int64_t inverse[KILN_MAX_RANK];
  for (int i = 0; i < c->rank; i++) inverse[s.order[i]] = i;
  return kiln_build_transpose(op, y, inverse, c->rank);
}

/* ---- Masks ---- */

static kiln_value *nonzero(aten_call *c) {
  return kiln_build_swap_last_axes(c->op, BUILD(c->op, "NonZero", c->x));
}

static kiln_value *nonzero_per_axis(aten_call *c) {
  kiln_value *all = BUILD(c->op, "NonZero", c->x), *axes[KILN_MAX_RANK];
  for (int axis = 0; axis < c->rank; axis++) axes[axis] = coordinate(c->op, all, axis);
  return kiln_aten_several(c, PT_LIST, axes, c->rank);
}

static kiln_value *masked_select(aten_call *c) {
  kiln_lowering *op = c->op;
  kiln_value *x = BUILD(op, "Expand", c->x, BUILD(op, "Shape", c->in[1]));
  kiln_value *mask = BUILD(op, "Expand", c->in[1], BUILD(op, "Shape", x));
  return BUILD(op, "Compress", x, RESHAPE(op, mask, INTS(op, -1)));
}

static kiln_value *one_hot(aten_call *c) {
  kiln_lowering *op = c->op;
  kiln_value *classes = aten_given(c, 1) && c->args[1]->integer != -1
                            ? aten_as(c, 1, KILN_INT64)
                            : aten_with(op, "Add", BUILD(op, "ReduceMax", c->x), 1);
  return kiln_build_cast(
      op, BUILD(op, "Equal", aten_unsqueeze(op, c->x, -1), kiln_build_count_up(op, classes)),
      KILN_INT64);
}

#define BAG                                                               \
  "weight:T indices:T offsets:T scale_grad_by_freq:i? mode:i? sparse:i? " \
  "per_sample_weights:T? include_last_offset:i? padding_idx:i?"

const aten_operator kiln_aten_indexing[] = {
    {"embedding", "weight:T indices:T padding_idx:i? scale_grad_by_freq:i? sparse:i?", embedding,
     "Gather"},
    {"embedding_bag _embedding_bag _embedding_bag_forward_only", BAG, embedding_bag,
     "SegmentReduce"},
    {"index_select", "self:T dim:i index:T", index_select, "Gather"},
    {"gather", "self:T dim:i index:T sparse_grad:i?", gather, "GatherElements"},
    {"take_along_dim", "self:T indices:T dim:i", take_along_dim, "GatherElements"},
    {"take", "self:T index:T", take, "Gather"},
    {"scatter scatter_reduce", "self:T dim:i index:T src:T reduce:s? include_self:i?", scatter,
     "ScatterElements"},
    {"scatter", "self:T dim:i index:T value:n reduce:s?", scatter, "ScatterElements"},
    {"scatter_add", "self:T dim:i index:T src:T", scatter, "ScatterElements", 1},
    {"index_copy", "self:T dim:i index:T source:T", index_write, "ScatterElements"},
    {"index_fill", "self:T dim:i index:T value:X", index_write, "ScatterElements"},
    {"index_add", "self:T dim:i index:T source:T alpha:n?", index_write, "ScatterElements", 1},
    {"slice_scatter", "self:T src:T dim:i? start:i? end:i? step:i?", view_scatter, "Slice Concat"},
    {"select_scatter", "self:T src:T dim:i index:i", view_scatter, "Slice Concat", 1},
    {"index _unsafe_index", "self:T indices:L", lower_index, "Gather GatherND",
     .flags = ATEN_STRIDED},
    {"index_put _index_put_impl", "self:T indices:L values:T accumulate:i? unsafe:i?", index_put,
     "ScatterND"},
    {"nonzero argwhere", "self:T", nonzero, "NonZero", .flags = ATEN_STRIDED},
    {"where nonzero_numpy", "condition:T", nonzero_per_axis, "NonZero"},
    {"masked_select", "self:T mask:T", masked_select, "Compress"},
    {"one_hot", "self:T num_classes:i?", one_hot, "Equal"},
    {0},
};
