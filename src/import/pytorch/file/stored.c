#include "import/pytorch/file/stored.h"

#include <inttypes.h>

bool kiln_pt_is_dense(const pt_stored *stored) {
  int64_t stride = 1;
  for (int axis = stored->rank - 1; axis >= 0; axis--) {
    if (stored->sizes[axis] != 1 && stored->strides[axis] != stride) return false;
    if (__builtin_mul_overflow(stride, stored->sizes[axis], &stride)) return false;
  }
  return true;
}

static kiln_status *check_bounds(const pt_stored *t, size_t available) {
  int64_t last = t->offset, reach;
  bool fits = last >= 0;
  for (int axis = 0; fits && axis < t->rank; axis++)
    fits = t->strides[axis] >= 0 &&
           !__builtin_mul_overflow(t->sizes[axis] - 1, t->strides[axis], &reach) &&
           !__builtin_add_overflow(last, reach, &last);
  if (fits && (uint64_t)last < available) return NULL;
  return kiln_invalid("sizes %s with strides %s at offset %" PRId64
                      " do not fit in the %zu elements that are stored",
                      kiln_dims_label(t->sizes, t->rank).text,
                      kiln_dims_label(t->strides, t->rank).text, t->offset, available);
}

/* Returns the end of what it wrote. */
static uint8_t *gather(const pt_stored *t, int axis, size_t width, const uint8_t *from,
                       uint8_t *to) {
  if (axis == t->rank) return (uint8_t *)memcpy(to, from, width) + width;
  const size_t count = (size_t)t->sizes[axis], stride = (size_t)t->strides[axis] * width;
  if (axis == t->rank - 1 && width == sizeof(float)) {
    for (size_t i = 0; i < count; i++) memcpy(to + i * width, from + i * stride, sizeof(float));
    return to + count * width;
  }
  for (size_t i = 0; i < count; i++) to = gather(t, axis + 1, width, from + i * stride, to);
  return to;
}

static kiln_status *make_constant(kiln_graph *graph, pt_stored t, kiln_type type,
                                  kiln_value **out) {
  size_t bytes;
  void *data;
  KILN_TRY(kiln_tensor_bytes(type, t.sizes, t.rank, &bytes));
  for (int axis = 0; bytes && axis < t.rank; axis++)
    if (t.strides[axis] == 0) t.sizes[axis] = 1;
  KILN_TRY(kiln_tensor_bytes(type, t.sizes, t.rank, &bytes));
  const kiln_shape shape = kiln_shape_of(t.sizes, t.rank);
  if (!bytes) return kiln_graph_new_constant(graph, type, &shape, out, &data);

  const size_t width = kiln_type_size(type);
  pt_bytes storage;
  KILN_TRY(kiln_pt_read_entry(t.archive, t.entry, &storage));
  KILN_TRY(check_bounds(&t, storage.size / width));
  const uint8_t *first = storage.data + (size_t)t.offset * width;
  const bool dense = kiln_pt_is_dense(&t);
  if (dense && storage.buffer && (uintptr_t)first % width == 0 && type != KILN_BOOL) {
    const size_t offset = (size_t)(first - (const uint8_t *)kiln_buffer_data(storage.buffer));
    *out = kiln_graph_add_constant(graph, type, &shape, storage.buffer, offset);
    return NULL;
  }
  KILN_TRY(kiln_pt_charge(t.archive, bytes));
  KILN_TRY(kiln_graph_new_constant(graph, type, &shape, out, &data));
  if (dense)
    memcpy(data, first, bytes);
  else
    gather(&t, 0, width, first, data);
  for (size_t i = 0; type == KILN_BOOL && i < bytes; i++)
    ((uint8_t *)data)[i] = ((uint8_t *)data)[i] != 0;
  return NULL;
}

kiln_value *kiln_pt_stored_constant(pt_program *p, const pt_stored *stored) {
  const kiln_type type = kiln_pt_type(p, stored->dtype);
  kiln_value *value = NULL;
  kiln_status *status = make_constant(p->op.graph, *stored, type, &value);
  if (status) kiln_pt_fail(p, kiln_status_wrap(status, "tensor '%s'", stored->entry));
  return pt_failed(p) ? NULL : value;
}

kiln_value *kiln_pt_stored_expand(pt_program *p, const pt_stored *stored, kiln_value *constant) {
  if (!constant) return &p->op.placeholder;
  const kiln_shape shape = kiln_shape_of(stored->sizes, stored->rank);
  if (kiln_shape_equal(&shape, &constant->fact.shape)) return constant;
  return BUILD(&p->op, "Expand", constant,
               kiln_graph_add_ints(p->op.graph, stored->sizes, (size_t)stored->rank));
}
