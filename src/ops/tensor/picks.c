#include "ops/tensor/picks.h"

#include "ops/batch.h"
#include "ops/tensor/rule.h"

enum { DATA, INDICES };

/* The values of a tensor of indices. */
typedef struct index_list {
  const void *data;
  bool wide;
  bool wraps; /* a negative index counts from the end */
} index_list;

static index_list indices_of(const kiln_call *call) {
  return (index_list){call->in[INDICES].data, call->in[INDICES].type == KILN_INT64,
                      kiln_attr_int(call->node, "wraps", 1) != 0};
}

__attribute__((cold, returns_nonnull)) static kiln_status *out_of_range(int64_t index, int axis,
                                                                        int64_t lowest,
                                                                        int64_t size) {
  if (size == 0)
    return kiln_invalid("index %" PRId64 " is out of range: axis %d is empty", index, axis);
  return kiln_invalid("index %" PRId64 " is out of range for axis %d; expected %" PRId64
                      " to %" PRId64,
                      index, axis, lowest, size - 1);
}

/* Reads an index, and counts it from the start of an axis of `size`. */
KILN_INLINE kiln_status *read_index(index_list list, size_t at, int axis, int64_t size,
                                    int64_t *out) {
  const int64_t index =
      list.wide ? ((const int64_t *)list.data)[at] : ((const int32_t *)list.data)[at];
  *out = index;
  if (__builtin_expect((uint64_t)index < (uint64_t)size, 1)) return NULL;
  const int64_t lowest = list.wraps ? -size : 0;
  if (index >= 0 || index < lowest) return out_of_range(index, axis, lowest, size);
  *out += size;
  return NULL;
}

/* Turns `count` indices from `first` on into blocks: base + index * stride, where `base` grows by
 * `step` with each. */
typedef struct index_run {
  size_t first, count;
  int64_t base, step, stride;
} index_run;

KILN_INLINE kiln_status *locate_run_in(index_list list, int axis, int64_t size, index_run run,
                                       int64_t *blocks) {
#pragma GCC unroll 4
  for (size_t i = 0; i < run.count; i++, run.base += run.step) {
    int64_t index;
    KILN_TRY(read_index(list, run.first + i, axis, size, &index));
    blocks[i] = run.base + index * run.stride;
  }
  return NULL;
}

/* Gives each type of index a loop of its own, and a shorter one to the last axis. */
KILN_INLINE kiln_status *locate_run(index_list list, int axis, int64_t size, index_run run,
                                    int64_t *blocks) {
  const index_list wide = {list.data, true, list.wraps}, narrow = {list.data, false, list.wraps};
  if (!list.wide) return locate_run_in(narrow, axis, size, run, blocks);
  if (run.step != 0 || run.stride != 1) return locate_run_in(wide, axis, size, run, blocks);
  return locate_run_in(wide, axis, size, (index_run){run.first, run.count, run.base, 0, 1}, blocks);
}

static void append_dims(kiln_shape *to, const kiln_shape *from, int begin, int end) {
  for (int axis = begin; axis < end; axis++) to->dims[to->rank++] = from->dims[axis];
}

static kiln_status *misfit(const kiln_infer *infer, const char *expected) {
  return kiln_invalid("'indices' has shape %s and 'data' %s; expected %s",
                      kiln_shape_label(&infer->in[INDICES]->shape).text,
                      kiln_shape_label(&infer->in[DATA]->shape).text, expected);
}

static int axis_of(const kiln_call *call) {
  return kiln_accepted_axis(call->node, 0, call->in[DATA].rank);
}

/* ---- Each index picks a slice along one axis ---- */

static kiln_status *infer_slices(const kiln_infer *infer, kiln_shape *out) {
  const kiln_shape *data = &infer->in[DATA]->shape, *indices = &infer->in[INDICES]->shape;
  int axis;
  KILN_TRY(kiln_check_index_type(infer->in[INDICES], "indices"));
  KILN_TRY(kiln_read_axis(infer->node, 0, data->rank, &axis));
  KILN_TRY(kiln_check_output_rank(data->rank - 1 + indices->rank));
  *out = (kiln_shape){0};
  append_dims(out, data, 0, axis);
  append_dims(out, indices, 0, indices->rank);
  append_dims(out, data, axis + 1, data->rank);
  return NULL;
}

static int slice_block_axis(const kiln_call *call) { return axis_of(call) + 1; }

static kiln_status *locate_slices(const kiln_call *call, kiln_range range, int64_t *blocks) {
  const index_list indices = indices_of(call);
  const int axis = axis_of(call);
  const int64_t size = call->in[DATA].shape[axis];
  const size_t count = kiln_view_count(&call->in[INDICES]);
  index_run run = {range.begin % count, .base = (int64_t)(range.begin / count) * size, .stride = 1};
  for (size_t pick = range.begin; pick < range.end; pick += run.count) {
    run.count = KILN_MIN(count - run.first, range.end - pick);
    KILN_TRY(locate_run(indices, axis, size, run, blocks + (pick - range.begin)));
    run.first = 0;
    run.base += size;
  }
  return NULL;
}

static bool batch_slices(const kiln_batching *b) {
  const int axis = kiln_accepted_axis(b->node, 0, kiln_batch_rank(b, DATA));
  const int rank = kiln_batch_rank(b, INDICES);
  if (b->axis < axis) return kiln_batch_along(b, DATA, b->axis);
  if (b->axis >= axis + rank) return kiln_batch_along(b, DATA, b->axis - rank + 1);
  if (b->from[DATA].role == KILN_BATCH_SHARED) return kiln_batch_along(b, INDICES, b->axis - axis);
  return !b->from[INDICES].positions.first_column && kiln_batch_own_rows(b, DATA, axis, INDICES) &&
         kiln_batch_positions(b, INDICES, b->axis - axis);
}

const kiln_picker kiln_pick_slices = {infer_slices, slice_block_axis, locate_slices, batch_slices};

/* ---- Each index replaces one coordinate of its own position ---- */

static kiln_status *infer_elements(const kiln_infer *infer, kiln_shape *out) {
  const kiln_shape *data = &infer->in[DATA]->shape, *indices = &infer->in[INDICES]->shape;
  int along;
  KILN_TRY(kiln_check_index_type(infer->in[INDICES], "indices"));
  KILN_TRY(kiln_read_axis(infer->node, 0, data->rank, &along));
  if (indices->rank != data->rank) return misfit(infer, "the same rank");
  for (int axis = 0; axis < data->rank; axis++)
    if (axis != along &&
        kiln_dim_lower_bound(indices->dims[axis]) > kiln_dim_upper_bound(data->dims[axis]))
      return misfit(infer, "'indices' to be larger only along 'axis'");
  *out = *indices;
  return NULL;
}

static int element_block_axis(const kiln_call *call) { return call->in[DATA].rank; }

/* Where a row of the indices starts in the data, leaving out the axis `along`. */
static int64_t row_base(const kiln_view *data, const kiln_view *indices, int along, size_t row) {
  size_t base = 0, stride = kiln_view_columns(data);
  for (int axis = data->rank - 2; axis >= 0; axis--) {
    const size_t size = (size_t)indices->shape[axis];
    if (axis != along) base += row % size * stride;
    row /= size;
    stride *= (size_t)data->shape[axis];
  }
  return (int64_t)base;
}

static kiln_status *locate_elements(const kiln_call *call, kiln_range range, int64_t *blocks) {
  const kiln_view *data = &call->in[DATA];
  const index_list indices = indices_of(call);
  const int axis = axis_of(call);
  const int64_t size = data->shape[axis], column_step = axis != data->rank - 1;
  const int64_t stride = (int64_t)kiln_view_span(data, axis + 1, data->rank);
  const size_t columns = kiln_view_columns(&call->in[INDICES]);

  for (size_t pick = range.begin, row = pick / columns; pick < range.end; row++) {
    const size_t column = pick - row * columns;
    const int64_t base = row_base(data, &call->in[INDICES], axis, row);
    const index_run run = {pick, KILN_MIN(columns - column, range.end - pick),
                           base + (int64_t)column * column_step, column_step, stride};
    KILN_TRY(locate_run(indices, axis, size, run, blocks + (pick - range.begin)));
    pick += run.count;
  }
  return NULL;
}

static bool batch_elements(const kiln_batching *b) {
  const int axis = kiln_accepted_axis(b->node, 0, kiln_batch_rank(b, DATA));
  return kiln_batch_along(b, INDICES, b->axis) &&
         (b->axis == axis || kiln_batch_along(b, DATA, b->axis));
}

const kiln_picker kiln_pick_elements = {infer_elements, element_block_axis, locate_elements,
                                        batch_elements};

/* ---- Each row of the indices gives the coordinates that follow the batch axes ---- */

static kiln_status *infer_tuples(const kiln_infer *infer, kiln_shape *out) {
  const kiln_shape *data = &infer->in[DATA]->shape, *indices = &infer->in[INDICES]->shape;
  const int64_t batch = kiln_attr_int(infer->node, "batch_dims", 0);
  KILN_TRY(kiln_check_index_type(infer->in[INDICES], "indices"));
  if (batch < 0 || batch >= KILN_MIN(data->rank, indices->rank))
    return misfit(infer, "both ranks to be above 'batch_dims', and that to be at least 0");
  for (int axis = 0; axis < batch; axis++)
    if (kiln_dim_conflict(data->dims[axis], indices->dims[axis]))
      return misfit(infer, "the same sizes on the batch axes");

  const kiln_dim length = indices->dims[indices->rank - 1];
  *out = (kiln_shape){.rank = kiln_dim_known(length) ? 0 : KILN_UNKNOWN_RANK};
  if (!kiln_dim_known(length)) return NULL;
  if (length.value > data->rank - batch) return misfit(infer, "at most one coordinate per axis");
  const int block_axis = (int)(batch + length.value);
  KILN_TRY(kiln_check_output_rank(indices->rank - 1 + data->rank - block_axis));
  append_dims(out, indices, 0, indices->rank - 1);
  append_dims(out, data, block_axis, data->rank);
  return NULL;
}

static int batch_rank(const kiln_call *call) {
  return (int)kiln_attr_int(call->node, "batch_dims", 0);
}

static int tuple_block_axis(const kiln_call *call) {
  return batch_rank(call) + (int)kiln_view_columns(&call->in[INDICES]);
}

static kiln_status *locate_tuples(const kiln_call *call, kiln_range range, int64_t *blocks) {
  const index_list indices = indices_of(call);
  const int first = batch_rank(call), end = tuple_block_axis(call);
  const size_t per_batch = kiln_view_span(&call->in[INDICES], first, call->in[INDICES].rank - 1);
  size_t at = range.begin * (size_t)(end - first);

  for (size_t pick = range.begin, batch = pick / per_batch; pick < range.end; pick++) {
    if (pick == (batch + 1) * per_batch) batch++;
    int64_t block = (int64_t)batch;
    for (int axis = first; axis < end; axis++) {
      const int64_t size = call->in[DATA].shape[axis];
      int64_t index;
      KILN_TRY(read_index(indices, at++, axis, size, &index));
      block = block * size + index;
    }
    *blocks++ = block;
  }
  return NULL;
}

static bool batch_tuples(const kiln_batching *b) {
  const int first = (int)kiln_attr_int(b->node, "batch_dims", 0),
            last = kiln_batch_rank(b, INDICES) - 1;
  const int length = (int)b->in[INDICES]->shape.dims[last].value;
  if (b->axis < first)
    return kiln_batch_along(b, DATA, b->axis) && kiln_batch_along(b, INDICES, b->axis);
  if (b->axis >= last) return kiln_batch_along(b, DATA, b->axis - last + first + length);
  if (b->from[DATA].role == KILN_BATCH_SHARED) return kiln_batch_along(b, INDICES, b->axis);
  return (length == 1 || b->from[INDICES].positions.first_column) &&
         kiln_batch_own_rows(b, DATA, first, INDICES) && kiln_batch_positions(b, INDICES, b->axis);
}

const kiln_picker kiln_pick_tuples = {infer_tuples, tuple_block_axis, locate_tuples, batch_tuples};
