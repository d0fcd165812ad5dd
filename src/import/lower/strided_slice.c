#include "import/lower/strided_slice.h"

enum { MAX_ITEMS = 2 * KILN_MAX_RANK + 1 };

typedef struct slicing {
  kiln_value *starts[MAX_ITEMS], *ends[MAX_ITEMS], *steps[MAX_ITEMS];
  int64_t sliced[MAX_ITEMS];
  int slice_count;
  kiln_value *indices[MAX_ITEMS];
  int indexed[MAX_ITEMS];
  int index_count;
  int64_t added[MAX_ITEMS];
  size_t added_count;
} slicing;

static kiln_value *item_of(kiln_lowering *op, kiln_value *list, int index) {
  return list ? kiln_build_cast(op, BUILD(op, "Gather", list, INTS(op, index)), KILN_INT64)
              : INTS(op, 1);
}

/* Going backwards from before the first element gives nothing, where Slice would give that one. */
static bool starts_before_axis(const kiln_value *x, int axis, const kiln_value *start) {
  int64_t position;
  if (axis >= x->fact.shape.rank || kiln_fact_ints(&start->fact, &position, 1) != 1) return false;
  const kiln_dim size = x->fact.shape.dims[axis];
  return kiln_dim_known(size) && position < -size.value;
}

/* `start` and `end` are NULL where they are open. */
static void add_range(kiln_lowering *op, slicing *s, const kiln_value *x, int axis,
                      kiln_value *start, kiln_value *end, kiln_value *step) {
  int64_t stride = 0;
  kiln_fact_ints(&step->fact, &stride, 1);
  if (!start && !end && stride == 1) return;
  if (start && stride < 0 && starts_before_axis(x, axis, start)) start = end = INTS(op, 0);
  if (!start || !end) {
    kiln_value *forward = BUILD(op, "Greater", step, INTS(op, 0));
    if (!start) start = BUILD(op, "Where", forward, INTS(op, 0), INTS(op, INT64_MAX));
    if (!end) end = BUILD(op, "Where", forward, INTS(op, INT64_MAX), INTS(op, -INT64_MAX));
  }
  s->starts[s->slice_count] = start;
  s->ends[s->slice_count] = end;
  s->steps[s->slice_count] = step;
  s->sliced[s->slice_count++] = axis;
}

static kiln_value *apply(kiln_lowering *op, const slicing *s, kiln_value *x) {
  if (s->slice_count) {
    const kiln_attr *along = INT_ATTR("axis", 0);
    x = BUILD(op, "Slice", x, kiln_build(op, "Concat", along, s->starts, s->slice_count),
              kiln_build(op, "Concat", along, s->ends, s->slice_count),
              kiln_graph_add_ints(op->graph, s->sliced, (size_t)s->slice_count),
              kiln_build(op, "Concat", along, s->steps, s->slice_count));
  }
  for (int i = s->index_count - 1; i >= 0; i--)
    x = BUILD_WITH(op, "Gather", INT_ATTR("axis", s->indexed[i]), x, s->indices[i]);
  return s->added_count
             ? BUILD(op, "Unsqueeze", x, kiln_graph_add_ints(op->graph, s->added, s->added_count))
             : x;
}

static int count_items(kiln_lowering *op, const kiln_value *begin) {
  if (!kiln_has_rank(op, begin, "'begin'", 1, 1)) return 0;
  const kiln_dim length = begin->fact.shape.dims[0];
  if (kiln_dim_known(length) && length.value <= MAX_ITEMS) return (int)length.value;
  kiln_failed(op, kiln_unsupported("'begin' has %s items; expected a fixed number, at most %d",
                                   kiln_dim_label(length).text, MAX_ITEMS));
  return 0;
}

kiln_value *kiln_build_strided_slice(kiln_lowering *op, kiln_value *x, kiln_value *begin,
                                     kiln_value *end, kiln_value *strides,
                                     const kiln_slice_masks *masks) {
  const int count = count_items(op, begin);
  const uint64_t all = (UINT64_C(1) << count) - 1, ellipsis = masks->ellipsis & all;
  const int named = __builtin_popcountll(all & ~ellipsis & ~masks->new_axis);
  if (ellipsis & (ellipsis - 1))
    kiln_failed(op, kiln_invalid("the slice has several ellipses; expected at most one"));
  if (ellipsis || x->fact.shape.rank != KILN_UNKNOWN_RANK)
    kiln_has_rank(op, x, "the input", named, KILN_MAX_RANK);

  slicing s = {0};
  for (int i = 0, axis = 0, place = 0; i < count && !op->status; i++) {
    const uint64_t bit = UINT64_C(1) << i;
    if (ellipsis & bit) {
      axis += x->fact.shape.rank - named;
      place += x->fact.shape.rank - named;
    } else if (masks->new_axis & bit) {
      s.added[s.added_count++] = place++;
    } else if (masks->shrink & bit) {
      s.indices[s.index_count] = BUILD(op, "Squeeze", item_of(op, begin, i), INTS(op, 0));
      s.indexed[s.index_count++] = axis++;
    } else {
      add_range(op, &s, x, axis++, masks->open_begin & bit ? NULL : item_of(op, begin, i),
                masks->open_end & bit ? NULL : item_of(op, end, i), item_of(op, strides, i));
      place++;
    }
  }
  return op->status ? &op->placeholder : apply(op, &s, x);
}
