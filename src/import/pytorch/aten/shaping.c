/* Views, and the operators that join, split, repeat and pad. */
#include "import/pytorch/aten/aten.h"

static kiln_value *reshape(aten_call *c) {
  return RESHAPE(c->op, c->x,
                 c->in[1] ? BUILD(c->op, "Shape", c->in[1]) : kiln_aten_list(c, c->args[1]));
}

/* `x` with `middle` as the sizes in place of its axes [begin, end). */
static kiln_value *replace_axes(kiln_lowering *op, kiln_value *x, int begin, int end,
                                kiln_value *middle) {
  return RESHAPE(op, x, kiln_build_sizes(op, x, 0, begin), middle,
                 kiln_build_sizes(op, x, end, aten_rank(x)));
}

static kiln_value *product(kiln_lowering *op, kiln_value *list) {
  return BUILD(op, "ReduceProd", list);
}

static kiln_value *flatten(aten_call *c) {
  const int first = aten_axis(c, 1, 0), last = aten_axis(c, 2, -1);
  if (c->rank == 0) return aten_unsqueeze(c->op, c->x, 0);
  if (first > last) return kiln_aten_fail(c, kiln_invalid("start_dim comes after end_dim"));
  if (first == last) return kiln_aten_same(c);
  return replace_axes(c->op, c->x, first, last + 1,
                      product(c->op, kiln_build_sizes(c->op, c->x, first, last + 1)));
}

static kiln_value *unflatten(aten_call *c) {
  const int axis = aten_axis(c, 1, 0);
  return replace_axes(c->op, c->x, axis, axis + 1, kiln_aten_list(c, c->args[2]));
}

/* PyTorch leaves an axis whose size is not 1, so the rank depends on the sizes. */
static kiln_value *squeeze(aten_call *c) {
  int64_t axes[2 * KILN_MAX_RANK] = {0};
  const int count = aten_given(c, 1) ? kiln_aten_ints(c, 1, axes) : c->rank;
  size_t ones = 0;
  for (int i = 0; c->rank && i < count; i++) {
    const int axis = aten_given(c, 1) ? kiln_aten_wrap(c, axes[i], c->rank) : i;
    const kiln_dim size = aten_dim(c->x, axis);
    const bool may_be_one = kiln_dim_lower_bound(size) <= 1 && kiln_dim_upper_bound(size) >= 1;
    if (!may_be_one) continue;
    if (!kiln_dim_known(size) && c->p->exported) continue;
    if (kiln_aten_fixed_size(c, c->x, axis) == 1) axes[ones++] = axis;
  }
  return ones ? BUILD(c->op, "Squeeze", c->x, kiln_graph_add_ints(c->op->graph, axes, ones)) : c->x;
}

static kiln_value *unsqueeze(aten_call *c) {
  return aten_unsqueeze(c->op, c->x, kiln_aten_int(c, 1, 0));
}

/* ---- Orders of axes ---- */

static kiln_value *swapped(aten_call *c, int a, int b) {
  int64_t order[KILN_MAX_RANK];
  for (int i = 0; i < c->rank; i++) order[i] = i == a ? b : i == b ? a : i;
  return kiln_build_transpose(c->op, c->x, order, c->rank);
}

static kiln_value *transpose(aten_call *c) {
  return swapped(c, aten_axis(c, 1, 0), aten_axis(c, 2, 0));
}

static kiln_value *transpose_matrices(aten_call *c) {
  return c->rank < 2 ? c->x : swapped(c, c->rank - 2, c->rank - 1);
}

static kiln_value *reverse_axes(aten_call *c) {
  int64_t order[KILN_MAX_RANK];
  for (int i = 0; i < c->rank; i++) order[i] = c->rank - 1 - i;
  return kiln_build_transpose(c->op, c->x, order, c->rank);
}

static kiln_value *permute(aten_call *c) {
  int64_t order[2 * KILN_MAX_RANK];
  if (kiln_aten_ints(c, 1, order) != c->rank)
    return kiln_aten_fail(c, kiln_invalid("expected an order of %d axes", c->rank));
  for (int i = 0; i < c->rank; i++) order[i] = kiln_aten_wrap(c, order[i], c->rank);
  return kiln_build_transpose(c->op, c->x, order, c->rank);
}

static kiln_value *movedim(aten_call *c) {
  int64_t from[2 * KILN_MAX_RANK], to[2 * KILN_MAX_RANK] = {0}, order[KILN_MAX_RANK] = {0};
  const int count = kiln_aten_ints(c, 1, from);
  unsigned moved = 0, filled = 0;
  kiln_aten_per_axis(c, 2, count, 0, to);
  for (int i = 0; i < count; i++) {
    const int place = kiln_aten_wrap(c, to[i], c->rank);
    order[place] = kiln_aten_wrap(c, from[i], c->rank);
    moved |= 1u << order[place];
    filled |= 1u << place;
  }
  for (int place = 0, next = 0; place < c->rank; place++) {
    while (moved >> next & 1) next++;
    if (!(filled >> place & 1)) order[place] = next++;
  }
  return kiln_build_transpose(c->op, c->x, order, c->rank);
}

/* ---- Parts ---- */

static kiln_value *slice(aten_call *c) {
  kiln_lowering *op = c->op;
  const int64_t step = kiln_aten_int(c, 4, 1);
  const pt_value *start = c->args[2], *end = c->args[3];
  kiln_value *axis = INTS(op, aten_axis(c, 1, 0));
  if (step < 1) return kiln_aten_fail(c, kiln_invalid("the step must be at least 1"));
  if (step == 1 && !start->computed && start->integer == 0 &&
      (!aten_given(c, 3) || end->integer == INT64_MAX))
    return c->x;
  return BUILD(op, "Slice", c->x, kiln_aten_list(c, start),
               aten_given(c, 3) ? kiln_aten_list(c, end) : INTS(op, INT64_MAX), axis,
               step == 1 ? NULL : INTS(op, step));
}

static kiln_value *narrow(aten_call *c) {
  kiln_lowering *op = c->op;
  kiln_value *axis = INTS(op, aten_axis(c, 1, 0));
  kiln_value *start = RESHAPE(op, aten_as(c, 2, KILN_INT64), INTS(op, 1));
  kiln_value *rest = BUILD(op, "Slice", c->x, start, INTS(op, INT64_MAX), axis);
  return BUILD(op, "Slice", rest, INTS(op, 0), kiln_aten_list(c, c->args[3]), axis);
}

static kiln_value *lower_select(aten_call *c) {
  return BUILD_WITH(c->op, "Gather", INT_ATTR("axis", aten_axis(c, 1, 0)), c->x,
                    aten_as(c, 2, KILN_INT64));
}

static kiln_value **new_values(aten_call *c, int64_t count) {
  return kiln_pt_spend(c->p, (size_t)count) ? KILN_NEW(c->p->arena, kiln_value *, (size_t)count + 1)
                                            : NULL;
}

static kiln_value *unbind(aten_call *c) {
  const int axis = aten_axis(c, 1, 0);
  const int64_t count = kiln_aten_fixed_size(c, c->x, axis);
  kiln_value **parts = new_values(c, count);
  for (int64_t i = 0; parts && i < count; i++)
    parts[i] = BUILD_WITH(c->op, "Gather", INT_ATTR("axis", axis), c->x, aten_long(c->op, i));
  return parts ? kiln_aten_several(c, PT_LIST, parts, (int)count) : NULL;
}

static kiln_value *split_into(aten_call *c, const pt_value *sizes) {
  kiln_value **parts = new_values(c, (int64_t)sizes->count);
  if (!parts) return NULL;
  kiln_build_many(c->op, "Split", INT_ATTR("axis", aten_axis(c, 2, 0)),
                  VALUES(c->x, kiln_aten_list(c, sizes)), parts, (int)sizes->count);
  return kiln_aten_several(c, PT_LIST, parts, (int)sizes->count);
}

static kiln_value *split_every(aten_call *c, int64_t size, int64_t length) {
  pt_value *sizes = kiln_pt_new(c->p, PT_LIST);
  if (length < (size > 0)) return kiln_aten_fail(c, kiln_invalid("a part must not be empty"));
  do {
    kiln_pt_append(c->p, sizes, kiln_pt_int(c->p, KILN_MIN(size, length)));
    size -= KILN_MIN(size, length);
  } while (size > 0 && kiln_pt_spend(c->p, 1));
  return split_into(c, sizes);
}

static kiln_value *split(aten_call *c) {
  if (pt_is_sequence(c->args[1])) return split_into(c, c->args[1]);
  return split_every(c, kiln_aten_fixed_size(c, c->x, aten_axis(c, 2, 0)), kiln_aten_int(c, 1, 1));
}

/* A free size must give as many chunks as are asked for, which each run checks. */
static kiln_value *chunk(aten_call *c) {
  const int64_t count = kiln_aten_int(c, 1, 1);
  const int axis = aten_axis(c, 2, 0);
  const kiln_dim size = aten_dim(c->x, axis);
  if (count < 1) return kiln_aten_fail(c, kiln_invalid("expected at least one chunk"));
  if (kiln_dim_known(size))
    return split_every(c, size.value, (int64_t)kiln_div_up((size_t)size.value, (size_t)count));
  kiln_value **parts = new_values(c, count);
  if (!parts) return NULL;
  kiln_build_many(c->op, "Split", ATTRS(AS_INT("axis", axis), AS_INT("num_outputs", count)),
                  VALUES(c->x), parts, (int)count);
  return kiln_aten_several(c, PT_LIST, parts, (int)count);
}

static kiln_value *tensor_split(aten_call *c) {
  const pt_value *cuts = c->args[1];
  const int axis = aten_axis(c, 2, 0);
  const bool even = !pt_is_sequence(cuts);
  const int64_t count = even ? kiln_aten_known(c, cuts) : (int64_t)cuts->count + 1;
  const size_t size = even ? (size_t)kiln_aten_fixed_size(c, c->x, axis) : 0;
  kiln_value **parts = new_values(c, count), *begin = INTS(c->op, 0);
  for (int64_t i = 0; parts && i < count; i++) {
    kiln_value *end = i == count - 1 ? INTS(c->op, INT64_MAX)
                      : even ? INTS(c->op, (int64_t)kiln_split(size, (size_t)count, (size_t)i).end)
                             : kiln_aten_list(c, cuts->items[i]);
    parts[i] = BUILD(c->op, "Slice", c->x, begin, end, INTS(c->op, axis));
    begin = end;
  }
  return parts ? kiln_aten_several(c, PT_LIST, parts, (int)count) : NULL;
}

/* ---- Joining ---- */

static kiln_value *join(aten_call *c) {
  const pt_value *list = c->args[0];
  const bool stacks = c->entry->variant;
  const int64_t axis = kiln_aten_int(c, 1, 0);
  const kiln_type type = kiln_aten_promote(c, list->items, list->count);
  kiln_value **parts = new_values(c, (int64_t)list->count);
  int count = 0;
  for (size_t i = 0; parts && i < list->count; i++) {
    kiln_value *part = kiln_pt_read_as(c->p, list->items[i], type);
    /* An empty list joins with anything. */
    const bool is_nothing = !stacks && aten_rank(part) == 1 && kiln_dim_is(aten_dim(part, 0), 0);
    if (is_nothing && (count || i + 1 < list->count)) continue;
    parts[count++] = stacks ? aten_unsqueeze(c->op, part, axis) : part;
  }
  if (count == 1) return parts[0];
  return kiln_build(c->op, "Concat", INT_ATTR("axis", axis), parts, count);
}

/* ---- Repeating ---- */

static kiln_value *expand(aten_call *c) {
  if (c->in[1]) return BUILD(c->op, "Expand", c->x, BUILD(c->op, "Shape", c->in[1]));
  const pt_value *given = c->args[1];
  pt_value *sizes = kiln_pt_new(c->p, PT_LIST);
  for (size_t i = 0; i < given->count; i++)
    kiln_pt_append(c->p, sizes,
                   given->items[i]->integer == -1 ? kiln_pt_int(c->p, 1) : given->items[i]);
  return BUILD(c->op, "Expand", c->x, kiln_aten_list(c, sizes));
}

static kiln_value *repeat(aten_call *c) {
  kiln_value *x = c->x, *repeats = kiln_aten_list(c, c->args[1]);
  const int64_t count = aten_dim(repeats, 0).value;
  for (int64_t rank = c->rank; rank < count && !c->op->status; rank++)
    x = aten_unsqueeze(c->op, x, 0);
  for (int64_t rank = count; rank < c->rank; rank++)
    repeats = CONCAT(c->op, 0, INTS(c->op, 1), repeats);
  return BUILD(c->op, "Tile", x, repeats);
}

static kiln_value *repeat_interleave(aten_call *c) {
  kiln_lowering *op = c->op;
  kiln_value *x = aten_given(c, 2) ? c->x : RESHAPE(op, c->x, INTS(op, -1));
  const int axis = aten_given(c, 2) ? aten_axis(c, 2, 0) : 0;
  kiln_value *count = RESHAPE(op, aten_as(c, 1, KILN_INT64), INTS(op, 1)), *shape = count;
  for (int after = axis + 1; after < aten_rank(x); after++)
    shape = CONCAT(op, 0, shape, INTS(op, 1));
  kiln_value *copies = BUILD(op, "Expand", aten_unsqueeze(op, x, axis + 1), shape);
  return replace_axes(op, copies, axis, axis + 2,
                      BUILD(op, "Mul", kiln_build_size(op, x, axis), count));
}

static kiln_value *meshgrid(aten_call *c) {
  kiln_lowering *op = c->op;
  const int count = (int)c->args[0]->count;
  const bool cartesian = kiln_is(aten_string(c, 1, "ij"), "xy") && count > 1;
  kiln_value *grids[KILN_MAX_RANK], *sizes[KILN_MAX_RANK] = {0};
  if (count > KILN_MAX_RANK) return kiln_aten_fail(c, kiln_unsupported("it has too many axes"));
  for (int i = 0; i < count; i++) {
    const int axis = cartesian && i < 2 ? !i : i;
    grids[i] = RESHAPE(op, kiln_pt_read(c->p, c->args[0]->items[i]), INTS(op, -1));
    sizes[axis] = BUILD(op, "Shape", grids[i]);
    for (int after = axis + 1; after < count; after++) grids[i] = aten_unsqueeze(op, grids[i], 1);
  }
  kiln_value *shape = kiln_build(op, "Concat", INT_ATTR("axis", 0), sizes, count);
  for (int i = 0; i < count; i++) grids[i] = BUILD(op, "Expand", grids[i], shape);
  return kiln_aten_several(c, PT_LIST, grids, count);
}

static kiln_value *broadcast_tensors(aten_call *c) {
  const pt_value *list = c->args[0];
  kiln_value **all = new_values(c, (int64_t)list->count), *widest = aten_long(c->op, 0);
  if (!all) return NULL;
  for (size_t i = 0; i < list->count; i++) {
    all[i] = kiln_pt_read(c->p, list->items[i]);
    widest = BUILD(c->op, "Expand", widest, BUILD(c->op, "Shape", all[i]));
  }
  for (size_t i = 0; i < list->count; i++)
    all[i] = BUILD(c->op, "Expand", all[i], BUILD(c->op, "Shape", widest));
  return kiln_aten_several(c, PT_LIST, all, (int)list->count);
}

/* The results repeat the memory of the tensors in a list. */
static kiln_value *sharing_list(aten_call *c) {
  c->entry->variant ? meshgrid(c) : broadcast_tensors(c);
  for (size_t i = 0; !pt_failed(c->p) && i < c->result->count; i++)
    kiln_pt_may_share(c->p, c->result->items[i]->tensor, c->args[0]->items[i]->tensor);
  return NULL;
}

/* ---- Moving ---- */

static kiln_value *flip(aten_call *c) {
  kiln_lowering *op = c->op;
  int64_t axes[2 * KILN_MAX_RANK];
  kiln_value *x = c->x;
  for (int i = kiln_aten_ints(c, 1, axes); i-- > 0;) x = kiln_build_reversed(op, x, axes[i]);
  return x;
}

static kiln_value *roll(aten_call *c) {
  kiln_lowering *op = c->op;
  int64_t axes[2 * KILN_MAX_RANK];
  const int count = kiln_aten_ints(c, 2, axes);
  kiln_value *shifts = kiln_aten_list(c, c->args[1]);
  if (count)
    return BUILD(op, "Roll", c->x, shifts, kiln_graph_add_ints(op->graph, axes, (size_t)count));
  return RESHAPE(op, BUILD(op, "Roll", RESHAPE(op, c->x, INTS(op, -1)), shifts, INTS(op, 0)),
                 BUILD(op, "Shape", c->x));
}

static kiln_value *triangle(aten_call *c) {
  return BUILD_WITH(c->op, "Trilu", INT_ATTR("upper", c->entry->variant), c->x,
                    aten_as(c, 1, KILN_INT64));
}

/* The amounts come in pairs, from the last axis on. */
static kiln_value *padded(aten_call *c, const char *mode, int fill) {
  const pt_value *amounts = c->args[1];
  const size_t rank = (size_t)c->rank;
  if (amounts->count % 2 || amounts->count > 2 * rank)
    return kiln_aten_fail(c, kiln_invalid("expected two amounts for each of the last axes"));
  pt_value *pads = kiln_pt_new(c->p, PT_LIST);
  for (size_t i = 0; i < 2 * rank; i++) {
    const size_t place = 2 * (rank - 1 - i % rank) + i / rank;
    kiln_pt_append(c->p, pads,
                   place < amounts->count ? amounts->items[place] : kiln_pt_int(c->p, 0));
  }
  mode = kiln_is(mode, "replicate") ? "edge" : kiln_is(mode, "circular") ? "wrap" : mode;
  return BUILD_WITH(c->op, "Pad", ATTRS(AS_STRING("mode", mode)), c->x, kiln_aten_list(c, pads),
                    aten_as(c, fill, c->x->fact.type));
}

static kiln_value *pad(aten_call *c) { return padded(c, aten_string(c, 2, "constant"), 3); }

static kiln_value *pad_in_mode(aten_call *c) {
  static const char *const modes[] = {"constant", "reflect", "replicate", "circular"};
  return padded(c, modes[c->entry->variant], 2);
}

/* Windows along an axis, as a new last axis. */
static kiln_value *unfold(aten_call *c) {
  kiln_lowering *op = c->op;
  const int axis = aten_axis(c, 1, 0);
  kiln_value *size = aten_as(c, 2, KILN_INT64);
  kiln_value *last = BUILD(op, "Sub", kiln_pt_read(c->p, kiln_aten_size(c, c->x, axis)), size);
  kiln_value *starts = BUILD(op, "Range", aten_long(op, 0), aten_with(op, "Add", last, 1),
                             aten_as(c, 3, KILN_INT64));
  kiln_value *places =
      BUILD(op, "Add", aten_unsqueeze(op, starts, 1), kiln_build_count_up(op, size));
  int64_t order[KILN_MAX_RANK + 1];
  for (int i = 0; i <= c->rank; i++) order[i] = i <= axis ? i : i < c->rank ? i + 1 : axis + 1;
  return kiln_build_transpose(op, BUILD_WITH(op, "Gather", INT_ATTR("axis", axis), c->x, places),
                              order, c->rank + 1);
}

enum { IN_ORDER = ATEN_VIEW | ATEN_IN_ORDER, RESHAPES = ATEN_MAY_VIEW | ATEN_IN_ORDER };

const aten_operator kiln_aten_shaping[] = {
    {"view _unsafe_view", "self:T size:N", reshape, "Reshape", .flags = IN_ORDER},
    {"view_as", "self:T other:T", reshape, "Reshape", .flags = IN_ORDER},
    {"reshape", "self:T shape:I", reshape, "Reshape", .flags = RESHAPES},
    {"reshape_as", "self:T other:T", reshape, "Reshape", .flags = RESHAPES},
    {"flatten ravel", "self:T start_dim:i? end_dim:i?", flatten, "Reshape", .flags = RESHAPES},
    {"unflatten", "self:T dim:i sizes:I", unflatten, "Reshape", .flags = IN_ORDER},
    {"squeeze", "self:T dim:I?", squeeze, "Squeeze", .flags = IN_ORDER},
    {"unsqueeze", "self:T dim:i", unsqueeze, "Unsqueeze", .flags = IN_ORDER},
    {"transpose swapdims", "self:T dim0:i dim1:i", transpose, "Transpose", .flags = ATEN_VIEW},
    {"swapaxes", "self:T axis0:i axis1:i", transpose, "Transpose", .flags = ATEN_VIEW},
    {"t mT", "self:T", transpose_matrices, "Transpose", .flags = ATEN_VIEW},
    {"numpy_T", "self:T", reverse_axes, "Transpose", .flags = ATEN_VIEW},
    {"permute", "self:T dims:I", permute, "Transpose", .flags = ATEN_VIEW},
    {"movedim moveaxis", "self:T source:I destination:I", movedim, "Transpose", .flags = ATEN_VIEW},
    {"slice", "self:T dim:i? start:i? end:i? step:i?", slice, "Slice", .flags = ATEN_VIEW},
    {"narrow", "self:T dim:i start:X length:i", narrow, "Slice", .flags = ATEN_VIEW},
    {"select", "self:T dim:i index:i", lower_select, "Gather", .flags = ATEN_VIEW},
    {"unbind", "self:T dim:i?", unbind, "Gather", .flags = ATEN_VIEW},
    {"split unsafe_split", "self:T split_size:I dim:i?", split, "Split", .flags = ATEN_VIEW},
    {"split_with_sizes", "self:T split_sizes:I dim:i?", split, "Split", .flags = ATEN_VIEW},
    {"chunk unsafe_chunk", "self:T chunks:i dim:i?", chunk, "Split", .flags = ATEN_VIEW},
    {"tensor_split", "self:T sections:i dim:i?", tensor_split, "Slice", .flags = ATEN_VIEW},
    {"tensor_split", "self:T indices:I dim:i?", tensor_split, "Slice", .flags = ATEN_VIEW},
    {"unfold", "self:T dimension:i size:i step:i", unfold, "Gather", .flags = ATEN_VIEW},
    {"expand broadcast_to", "self:T size:N implicit:i?", expand, "Expand", .flags = ATEN_VIEW},
    {"expand_as", "self:T other:T", expand, "Expand", .flags = ATEN_VIEW},
    {"broadcast_tensors", "tensors:L", sharing_list, "Expand", .flags = ATEN_STRIDED},
    {"meshgrid", "tensors:L indexing:s?", sharing_list, "Expand", 1, ATEN_STRIDED},
    {"cat concat concatenate", "tensors:L dim:i?", join, "Concat"},
    {"stack", "tensors:L dim:i?", join, "Concat", 1},
    {"repeat", "self:T repeats:I", repeat, "Tile"},
    {"tile", "self:T dims:I", repeat, "Tile"},
    {"repeat_interleave", "self:T repeats:X dim:i? output_size:i?", repeat_interleave, "Expand"},
    {"flip", "self:T dims:I", flip, "Slice"},
    {"roll", "self:T shifts:I dims:I?", roll, "Slice Concat"},
    {"tril", "self:T diagonal:i?", triangle, "Trilu"},
    {"triu", "self:T diagonal:i?", triangle, "Trilu", 1},
    {"pad", "self:T pad:N mode:s? value:n?", pad, "Pad"},
    {"constant_pad_nd", "self:T pad:N value:n?", pad_in_mode, "Pad"},
    {"reflection_pad1d reflection_pad2d reflection_pad3d", "self:T padding:N", pad_in_mode, "Pad",
     1},
    {"replication_pad1d replication_pad2d replication_pad3d", "self:T padding:N", pad_in_mode,
     "Pad", 2},
    {"_pad_circular", "self:T pad:N", pad_in_mode, "Pad", 3},
    {0},
};
