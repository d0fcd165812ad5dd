/* Operators that rewrite the indices of a sparse tensor. */
#include <stdlib.h>
#include <string.h>

#include "ops/origin.h"
#include "ops/registry.h"
#include "ops/sparse/rule.h"

enum { INDICES };

static kiln_status *check_sparse(const kiln_infer *infer, int shape_input, int outputs) {
  const kiln_fact *indices = infer->in[INDICES], *shape = infer->in[shape_input];
  KILN_TRY(kiln_check_integers(indices, "indices", 2));
  KILN_TRY(kiln_check_integers(shape, "shape", 1));
  if (infer->node->output_count != outputs) return kiln_invalid("expected %d outputs", outputs);
  if (!kiln_dim_conflict(indices->shape.dims[1], shape->shape.dims[0])) return NULL;
  return kiln_invalid("'indices' has shape %s; expected a column for each of %" PRId64 " axes",
                      kiln_shape_label(&indices->shape).text, shape->shape.dims[0].value);
}

static kiln_status *outside(const kiln_node *node, int64_t index, size_t axis, int64_t size) {
  kiln_status *status = kiln_invalid(
      "index %" PRId64 " is out of range for axis %zu, of size %" PRId64, index, axis, size);
  return kiln_blame_origin(status, node, INDICES, KILN_ANY_COLUMN);
}

/* ---- Sorting entries ---- */

typedef struct entry {
  const int64_t *index;
  size_t compared; /* of its coordinates */
} entry;

/* Equal entries keep their order. */
static int compare_entries(const void *left, const void *right) {
  const entry *a = left, *b = right;
  for (size_t i = 0; i < a->compared; i++)
    if (a->index[i] != b->index[i]) return a->index[i] < b->index[i] ? -1 : 1;
  return (a->index > b->index) - (a->index < b->index);
}

static size_t entry_bytes(const kiln_view *indices) {
  return kiln_view_rows(indices) * sizeof(entry);
}

/* Of entry_bytes; NULL if memory ran out. `indices` has a column, or no row. */
static entry *sorted_entries(const kiln_allocator *allocator, const kiln_view *indices,
                             size_t compared) {
  const size_t count = kiln_view_rows(indices);
  entry *entries = kiln_alloc(allocator, entry_bytes(indices));
  bool in_order = true;
  for (size_t i = 0; entries && i < count; i++) {
    entries[i] = (entry){(const int64_t *)indices->data + i * indices->pitch, compared};
    in_order = in_order && (i == 0 || compare_entries(&entries[i - 1], &entries[i]) < 0);
  }
  if (!in_order) qsort(entries, count, sizeof *entries, compare_entries);
  return entries;
}

static size_t number_of(const kiln_view *indices, entry e) {
  return (size_t)(e.index - (const int64_t *)indices->data) / indices->pitch;
}

static kiln_status *check_has_axes(const kiln_fact *indices) {
  if (!kiln_dim_is(indices->shape.dims[1], 0)) return NULL;
  return kiln_invalid("'indices' has no columns; expected at least one axis");
}

/* ---- SparseOrder ---- */

static kiln_status *infer_order(const kiln_infer *infer) {
  KILN_TRY(kiln_check_integers(infer->in[INDICES], "indices", 2));
  infer->out[0] = (kiln_fact){KILN_INT64, {1, {infer->in[INDICES]->shape.dims[0]}}};
  return check_has_axes(infer->in[INDICES]);
}

static kiln_status *order_reference(const kiln_call *call) {
  const kiln_view *indices = &call->in[INDICES];
  entry *entries = sorted_entries(call->allocator, indices, indices->pitch);
  if (!entries) return kiln_out_of_memory();
  int64_t *out = call->out[0].data;
  for (size_t i = 0; i < kiln_view_rows(indices); i++)
    out[i] = (int64_t)number_of(indices, entries[i]);
  kiln_free(call->allocator, entries, entry_bytes(indices));
  return NULL;
}

const kiln_op kiln_op_sparse_order = {
    .name = "SparseOrder",
    .min_inputs = 1,
    .max_inputs = 1,
    .flags = KILN_OP_INTERNAL,
    .infer = infer_order,
    .reference = order_reference,
};

/* ---- SparseReshape ---- */

enum { OLD_SHAPE = 1, NEW_SHAPE };

static kiln_status *infer_reshape(const kiln_infer *infer) {
  const kiln_fact *wanted = infer->in[NEW_SHAPE];
  KILN_TRY(check_sparse(infer, OLD_SHAPE, 2));
  KILN_TRY(kiln_check_integers(wanted, "new_shape", 1));
  const kiln_dim rank = wanted->shape.dims[0];
  infer->out[0] = (kiln_fact){KILN_INT64, {2, {infer->in[INDICES]->shape.dims[0], rank}}};
  infer->out[1] = (kiln_fact){KILN_INT64, {1, {rank}}};
  return NULL;
}

/* Leaves out the first -1, whose place it gives. False if a size is negative or they overflow. */
static bool multiply_sizes(const kiln_view *shape, int64_t *product, int64_t *free_axis) {
  const int64_t *sizes = shape->data;
  *product = 1;
  *free_axis = -1;
  for (int64_t axis = 0; axis < shape->shape[0]; axis++) {
    if (sizes[axis] == -1 && *free_axis < 0)
      *free_axis = axis;
    else if (sizes[axis] < 0 || __builtin_mul_overflow(*product, sizes[axis], product))
      return false;
  }
  return true;
}

static kiln_label label_of(const kiln_view *shape) {
  return kiln_dims_label(shape->data, (int)KILN_MIN(shape->shape[0], KILN_MAX_RANK));
}

static kiln_status *resolve_shape(const kiln_view *old, const kiln_view *wanted, int64_t *out) {
  int64_t total, part, free_axis;
  if (!multiply_sizes(old, &total, &free_axis) || free_axis >= 0 ||
      !multiply_sizes(wanted, &part, &free_axis) ||
      (free_axis < 0 ? part != total : part == 0 || total % part))
    return kiln_invalid("cannot reshape a sparse tensor of shape %s to %s", label_of(old).text,
                        label_of(wanted).text);
  memcpy(out, wanted->data, kiln_view_bytes(wanted));
  if (free_axis >= 0) out[free_axis] = total / part;
  return NULL;
}

static kiln_status *reshape_reference(const kiln_call *call) {
  const int64_t *from = call->in[INDICES].data, *old = call->in[OLD_SHAPE].data;
  int64_t *to = call->out[0].data, *shape = call->out[1].data;
  const size_t old_rank = call->in[INDICES].pitch, rank = call->out[0].pitch;
  KILN_TRY(resolve_shape(&call->in[OLD_SHAPE], &call->in[NEW_SHAPE], shape));
  if (rank == old_rank && memcmp(shape, old, rank * sizeof *old) == 0) {
    memcpy(to, from, kiln_view_bytes(&call->out[0]));
    return NULL;
  }
  for (size_t i = 0; i < kiln_view_rows(&call->out[0]); i++, from += old_rank, to += rank) {
    uint64_t flat = 0;
    for (size_t axis = 0; axis < old_rank; axis++) {
      if (from[axis] < 0 || from[axis] >= old[axis])
        return outside(call->node, from[axis], axis, old[axis]);
      flat = flat * (uint64_t)old[axis] + (uint64_t)from[axis];
    }
    for (size_t axis = rank; axis-- > 0; flat /= (uint64_t)shape[axis])
      to[axis] = (int64_t)(flat % (uint64_t)shape[axis]);
  }
  return NULL;
}

const kiln_op kiln_op_sparse_reshape = {
    .name = "SparseReshape",
    .min_inputs = 3,
    .max_inputs = 3,
    .max_outputs = 2,
    .flags = KILN_OP_INTERNAL,
    .infer = infer_reshape,
    .reference = reshape_reference,
};

/* ---- SparseFillEmptyRows ---- */

enum { VALUES = 1, SHAPE, DEFAULT };

static kiln_status *count_filled(const kiln_infer *infer, int64_t rows, kiln_dim *out) {
  const kiln_view indices = kiln_view_of(infer->in[INDICES]);
  const kiln_allocator *allocator = kiln_arena_allocator(infer->arena);
  const size_t count = kiln_view_rows(&indices);
  entry *entries = sorted_entries(allocator, &indices, 1);
  if (!entries) return kiln_out_of_memory();
  int64_t repeats = 0;
  for (size_t i = 1; i < count; i++) repeats += *entries[i].index == *entries[i - 1].index;
  const int64_t lowest = count ? *entries[0].index : 0;
  const int64_t highest = count ? *entries[count - 1].index : -1;
  kiln_free(allocator, entries, entry_bytes(&indices));
  if (lowest < 0 || highest >= rows)
    return outside(infer->node, lowest < 0 ? lowest : highest, 0, rows);
  *out = kiln_dim_add(infer->symbols, kiln_dim_of(rows), kiln_dim_of(repeats));
  return NULL;
}

static kiln_status *infer_fill(const kiln_infer *infer) {
  const kiln_fact *indices = infer->in[INDICES], *values = infer->in[VALUES];
  const int64_t *shape = infer->in[SHAPE]->data;
  KILN_TRY(check_sparse(infer, SHAPE, 4));
  KILN_TRY(check_has_axes(indices));
  KILN_TRY(kiln_check_same_type(infer->in[DEFAULT], "default", values->type));
  KILN_TRY(kiln_check_count(infer, infer->in[DEFAULT], "default", 1));
  if (values->shape.rank != 1 || kiln_dim_conflict(values->shape.dims[0], indices->shape.dims[0]))
    return kiln_invalid("'values' has shape %s; expected one for each of the indices %s",
                        kiln_shape_label(&values->shape).text,
                        kiln_shape_label(&indices->shape).text);
  if (kiln_dim_is(infer->in[SHAPE]->shape.dims[0], 0)) return kiln_invalid("'shape' is empty");
  if (shape && shape[0] < 0) return kiln_invalid("has %" PRId64 " rows", shape[0]);

  const kiln_dim rows = shape ? kiln_dim_of(shape[0]) : kiln_dim_unknown(infer->symbols);
  kiln_dim count;
  if (shape && indices->data)
    KILN_TRY(count_filled(infer, shape[0], &count));
  else
    count = kiln_dim_unknown(infer->symbols);
  infer->out[0] = (kiln_fact){KILN_INT64, {2, {count, indices->shape.dims[1]}}};
  infer->out[1] = (kiln_fact){values->type, {1, {count}}};
  infer->out[2] = (kiln_fact){KILN_BOOL, {1, {rows}}};
  infer->out[3] = (kiln_fact){KILN_INT64, {1, {indices->shape.dims[0]}}};
  return NULL;
}

static kiln_status *fill_reference(const kiln_call *call) {
  const kiln_view *indices = &call->in[INDICES];
  const size_t count = kiln_view_rows(indices), rank = indices->pitch;
  const size_t size = kiln_type_size(call->out[1].type), room = kiln_view_count(&call->out[1]);
  entry *entries = sorted_entries(call->allocator, indices, 1);
  if (!entries) return kiln_out_of_memory();
  int64_t *to_indices = call->out[0].data, *places = call->out[3].data;
  char *to_values = call->out[1].data;
  uint8_t *was_empty = call->out[2].data;
  size_t next = 0, at = 0;
  for (int64_t row = 0; row < call->out[2].shape[0] && at < room; row++) {
    was_empty[row] = next == count || *entries[next].index != row;
    if (was_empty[row]) {
      memset(to_indices + at * rank, 0, rank * sizeof row);
      to_indices[at * rank] = row;
      memcpy(to_values + at++ * size, call->in[DEFAULT].data, size);
    }
    for (; next < count && at < room && *entries[next].index == row; next++, at++) {
      const size_t number = number_of(indices, entries[next]);
      memcpy(to_indices + at * rank, entries[next].index, rank * sizeof row);
      memcpy(to_values + at * size, (const char *)call->in[VALUES].data + number * size, size);
      places[number] = (int64_t)at;
    }
  }
  kiln_free(call->allocator, entries, entry_bytes(indices));
  return NULL;
}

const kiln_op kiln_op_sparse_fill_empty_rows = {
    .name = "SparseFillEmptyRows",
    .min_inputs = 4,
    .max_inputs = 4,
    .max_outputs = 4,
    .flags = KILN_OP_INTERNAL,
    .infer = infer_fill,
    .reference = fill_reference,
};
