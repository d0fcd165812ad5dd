/* Constants, from each of the forms that a file stores them in. */
#include <inttypes.h>

#include "import/onnx/import.h"
#include "ops/view.h"

enum {
  EXTERNAL = 1,
  /* What a model's sparse tensors may take once they are dense. */
  SPARSE_ALLOWANCE = 64 << 20,
  SPARSE_BYTES_PER_BYTE = 1024,
  MAX_SPARSE_BYTES = 1 << 30,
};

kiln_status *kiln_onnx_type(int64_t code, kiln_type *out) {
  *out = KILN_UNDEFINED;
  if (code <= 0 || code >= KILN_TYPE_COUNT)
    return kiln_invalid("%" PRId64 " is not an element type that Kiln knows", code);
  *out = (kiln_type)code;
  return NULL;
}

static kiln_status *read_shape(kiln_type type, const int64_t *dims, size_t rank, kiln_shape *shape,
                               size_t *bytes) {
  *shape = (kiln_shape){0};
  *bytes = 0;
  if (rank > KILN_MAX_RANK)
    return kiln_unsupported("rank %zu is above the limit of %d", rank, KILN_MAX_RANK);
  *shape = kiln_shape_of(dims, (int)rank);
  return kiln_tensor_bytes(type, dims, (int)rank, bytes);
}

typedef struct field {
  void *data;
  size_t count, item_bytes;
} field;

#define FIELD(tensor, name) ((field){(tensor)->name, (tensor)->n_##name, sizeof *(tensor)->name})

static field typed_field(const onnx_tensor *tensor, kiln_type type) {
  switch (type) {
    case KILN_FLOAT32:
    case KILN_COMPLEX64:
      return FIELD(tensor, float_data);
    case KILN_FLOAT64:
    case KILN_COMPLEX128:
      return FIELD(tensor, double_data);
    case KILN_INT64:
      return FIELD(tensor, int64_data);
    case KILN_UINT32:
    case KILN_UINT64:
      return FIELD(tensor, uint64_data);
    case KILN_STRING:
      return FIELD(tensor, string_data);
    default:
      return FIELD(tensor, int32_data);
  }
}

/* Views the field where it lies in a buffer. */
static kiln_status *adopt(kiln_onnx_import *import, kiln_type type, const kiln_shape *shape,
                          const void *data, size_t bytes, kiln_value **out) {
  size_t offset;
  kiln_buffer *buffer = kiln_protobuf_buffer(&import->file, data, bytes, &offset);
  if (buffer) {
    *out = kiln_graph_add_constant(import->graph, type, shape, buffer, offset);
    return NULL;
  }
  void *copy;
  KILN_TRY(kiln_graph_new_constant(import->graph, type, shape, out, &copy));
  if (bytes) memcpy(copy, data, bytes);
  return NULL;
}

/* What `count` elements take in a file, which packs those of less than a byte. */
static size_t stored_bytes(kiln_type type, size_t count) {
  const size_t bits = (size_t)kiln_type_bits(type);
  return count / 8 * bits + kiln_div_up(count % 8 * bits, 8);
}

/* Gives each element a byte. The packed bytes are `stride` apart, and fill from their low bits. */
static kiln_status *unpack(kiln_onnx_import *import, kiln_type type, const kiln_shape *shape,
                           const uint8_t *packed, size_t stride, kiln_value **out) {
  void *data;
  KILN_TRY(kiln_graph_new_constant(import->graph, type, shape, out, &data));
  const kiln_view view = kiln_view_of(&(*out)->fact);
  const unsigned bits = (unsigned)kiln_type_bits(type);
  unsigned window = 0, held = 0;
  for (size_t i = 0, count = kiln_view_count(&view); i < count; i++) {
    if (held < bits) {
      window |= (unsigned)*packed << held;
      packed += stride;
      held += 8;
    }
    ((uint8_t *)data)[i] = (uint8_t)(window & ((1u << bits) - 1));
    window >>= bits;
    held -= bits;
  }
  return NULL;
}

static kiln_status *read_typed(kiln_onnx_import *import, kiln_type type, const kiln_shape *shape,
                               size_t count, field from, kiln_value **out) {
  const int width = kiln_type_bits(type);
  const bool complex = type == KILN_COMPLEX64 || type == KILN_COMPLEX128;
  const bool packed = width == 2 || width == 4;
  const size_t expected = complex ? 2 * count : packed ? stored_bytes(type, count) : count;
  if (from.count != expected)
    return kiln_invalid("has %zu elements; expected %zu for shape %s", from.count, expected,
                        kiln_shape_label(shape).text);
  if (packed) return unpack(import, type, shape, from.data, from.item_bytes, out);
  if (complex || (type != KILN_STRING && from.item_bytes == kiln_type_size(type)))
    return adopt(import, type, shape, from.data, from.count * from.item_bytes, out);
  void *data;
  KILN_TRY(kiln_graph_new_constant(import->graph, type, shape, out, &data));
  /* Small floats are stored as their bits. */
  const kiln_type bits = !kiln_type_is_float(type) ? type : width > 8 ? KILN_UINT16 : KILN_UINT8;
  const kiln_type wide = from.item_bytes == sizeof(int32_t) ? KILN_INT32 : KILN_INT64;
  for (size_t i = 0; i < from.count; i++) {
    if (type == KILN_STRING) {
      const ProtobufCBinaryData text = ((const ProtobufCBinaryData *)from.data)[i];
      ((kiln_string *)data)[i] =
          (kiln_string){kiln_arena_copy(import->graph->arena, text.data, text.len), text.len};
    } else {
      kiln_store_integer(bits, data, i, kiln_load_integer(wide, from.data, i));
    }
  }
  return NULL;
}

static kiln_status *read_dense(kiln_onnx_import *import, const onnx_tensor *tensor,
                               kiln_value **out) {
  kiln_type type;
  kiln_shape shape;
  size_t bytes;
  KILN_TRY(kiln_onnx_type(tensor->data_type, &type));
  KILN_TRY(read_shape(type, tensor->dims, tensor->n_dims, &shape, &bytes));
  const bool external = tensor->data_location == EXTERNAL;
  const size_t count = bytes / kiln_type_size(type);
  if (!external && tensor->raw_data.len == 0)
    return read_typed(import, type, &shape, count, typed_field(tensor, type), out);

  if (type == KILN_STRING) return kiln_invalid("has raw bytes; expected a list of strings");
  const bool packed = kiln_type_bits(type) < 8;
  bytes = stored_bytes(type, count);
  if (external) {
    kiln_buffer *buffer;
    KILN_TRY(kiln_onnx_read_external(import, tensor, bytes, !packed && type != KILN_BOOL, &buffer));
    if (packed) return unpack(import, type, &shape, kiln_buffer_data(buffer), 1, out);
    *out = kiln_graph_add_constant(import->graph, type, &shape, buffer, 0);
  } else if (tensor->raw_data.len == bytes) {
    if (packed) return unpack(import, type, &shape, tensor->raw_data.data, 1, out);
    KILN_TRY(adopt(import, type, &shape, tensor->raw_data.data, bytes, out));
  } else {
    return kiln_invalid("has %zu bytes; expected %zu for %s of shape %s", tensor->raw_data.len,
                        bytes, kiln_type_name(type), kiln_shape_label(&shape).text);
  }
  if (type == KILN_BOOL) {
    uint8_t *flags = (uint8_t *)(*out)->fact.data;
    for (size_t i = 0; i < bytes; i++) flags[i] = flags[i] != 0;
  }
  return NULL;
}

kiln_status *kiln_onnx_read_tensor(kiln_onnx_import *import, const onnx_tensor *tensor,
                                   kiln_value **out) {
  *out = kiln_recall(&import->constants, tensor);
  if (*out) return NULL;
  KILN_TRY(read_dense(import, tensor, out));
  kiln_remember(&import->constants, tensor, *out);
  return NULL;
}

/* Indices are [count] positions in the flattened tensor, or [count, rank] coordinates. */
static kiln_status *scatter(const kiln_view *values, const kiln_view *indices,
                            const kiln_view *dense) {
  const size_t count = kiln_view_count(values), size = kiln_type_size(values->type);
  const bool flat = indices->rank == 1;
  const int depth = flat ? 1 : dense->rank;
  if (indices->type != KILN_INT64 || kiln_view_count(indices) != count * (size_t)depth)
    return kiln_invalid("expected int64 indices for each of the %zu sparse values", count);
  const int64_t *index = indices->data;
  for (size_t i = 0; i < count; i++) {
    size_t position = 0;
    for (int axis = 0; axis < depth; axis++, index++) {
      const size_t extent = flat ? kiln_view_count(dense) : (size_t)dense->shape[axis];
      if ((uint64_t)*index >= extent)
        return kiln_invalid("sparse index %" PRId64 " is outside [0, %zu)", *index, extent);
      position = position * extent + (size_t)*index;
    }
    memcpy((char *)dense->data + position * size, (const char *)values->data + i * size, size);
  }
  return NULL;
}

kiln_status *kiln_onnx_read_sparse(kiln_onnx_import *import, const onnx_sparse_tensor *sparse,
                                   kiln_value **out) {
  *out = kiln_recall(&import->constants, sparse);
  if (*out) return NULL;
  if (!sparse->values || !sparse->indices)
    return kiln_invalid("expected sparse values and indices");
  kiln_value *values, *indices;
  KILN_TRY(read_dense(import, sparse->values, &values));
  KILN_TRY(read_dense(import, sparse->indices, &indices));
  if (values->fact.type == KILN_STRING) return kiln_unsupported("sparse strings are not supported");
  kiln_shape shape;
  size_t bytes;
  KILN_TRY(read_shape(values->fact.type, sparse->dims, sparse->n_dims, &shape, &bytes));
  const size_t limit =
      KILN_MIN(SPARSE_ALLOWANCE + SPARSE_BYTES_PER_BYTE * import->base->bytes, MAX_SPARSE_BYTES);
  if (bytes > limit - import->sparse_bytes)
    return kiln_unsupported("the sparse tensors expand past the limit of %zu bytes", limit);
  import->sparse_bytes += bytes;
  void *data;
  KILN_TRY(kiln_graph_new_constant(import->graph, values->fact.type, &shape, out, &data));
  memset(data, 0, bytes);
  kiln_remember(&import->constants, sparse, *out);
  const kiln_view from = kiln_view_of(&values->fact), at = kiln_view_of(&indices->fact),
                  to = kiln_view_of(&(*out)->fact);
  return scatter(&from, &at, &to);
}
