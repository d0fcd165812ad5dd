/* Clients write a type, a shape and then every element, which is read here in one pass and with at
 * most one copy. Any other message, right or wrong, is left to the full unpacking. */
#include "formats/tensor_wire.h"

#include <string.h>

#include "base/text.h"
#include "base/type.h"
#include "formats/protobuf.h"
#include "formats/tensor_proto.h"
#include "formats/wire.h"

enum { DTYPE = 1, SHAPE = 2, CONTENT = 4, FLOATS = 5, DOUBLES = 6, INTS = 7, STRINGS = 8 };
enum { INT64S = 10, SHAPE_DIM = 2, DIM_SIZE = 1 };

static bool read_shape(kiln_string message, kiln_tensor *out) {
  kiln_wire shape = kiln_wire_of(message);
  for (kiln_wire_field field; kiln_wire_next(&shape, &field);) {
    if (!kiln_wire_holds(&field, SHAPE_DIM) || out->rank == KILN_MAX_RANK) return false;
    kiln_wire dim = kiln_wire_of(field.bytes);
    if (!kiln_wire_next(&dim, &field) || field.id != DIM_SIZE ||
        field.type != PROTOBUF_C_WIRE_TYPE_VARINT || dim.at != dim.end)
      return false;
    out->shape[out->rank++] = (int64_t)field.number;
  }
  return !shape.damaged;
}

/* A varint of up to 8 bytes, without a branch on its length, which ids make unpredictable. */
static inline bool read_short_varint(kiln_wire *in, uint64_t *out) {
  uint64_t word;
  if (in->end - in->at < (ptrdiff_t)sizeof word) return false;
  memcpy(&word, in->at, sizeof word);
  const uint64_t ends = ~word & 0x8080808080808080;
  if (!ends) return false;
  in->at += __builtin_ctzll(ends) / 8 + 1;
  word &= (ends ^ (ends - 1)) & 0x7f7f7f7f7f7f7f7f;
  word = (word & 0x007f007f007f007f) | (word & 0x7f007f007f007f00) >> 1;
  word = (word & 0x00003fff00003fff) | (word & 0x3fff00003fff0000) >> 2;
  *out = (word & 0x000000000fffffff) | (word & 0x0fffffff00000000) >> 4;
  return true;
}

static bool read_integers(kiln_string packed, size_t count, const kiln_tensor *out) {
  kiln_wire in = kiln_wire_of(packed);
  const bool is_narrow = out->type == KILN_INT32;
  int32_t *const narrow = out->data;
  int64_t *const wide = out->data;
  for (size_t i = 0; i < count; i++) {
    uint64_t value;
    if (!read_short_varint(&in, &value) && !kiln_wire_varint(&in, &value)) return false;
    if (is_narrow)
      narrow[i] = (int32_t)value;
    else
      wide[i] = (int64_t)value;
  }
  return in.at == in.end;
}

static bool read_strings(kiln_wire in, size_t count, kiln_string *out) {
  for (size_t i = 0; i < count; i++) {
    kiln_wire_field field;
    if (!kiln_wire_next(&in, &field) || !kiln_wire_holds(&field, STRINGS)) return false;
    out[i] = field.bytes;
  }
  return in.at == in.end;
}

static bool read_elements(kiln_arena *arena, kiln_wire in, kiln_tensor *out) {
  const kiln_type type = out->type;
  const size_t item = kiln_type_size(type), count = out->bytes / item;
  if (count > (size_t)(in.end - in.at) / (type == KILN_STRING ? 2 : 1)) return false;
  if (type == KILN_STRING)
    return read_strings(in, count, out->data = kiln_arena_alloc(arena, count, item));

  kiln_wire_field field;
  if (!kiln_wire_next(&in, &field) || in.at != in.end || type == KILN_BOOL) return false;
  if (type == KILN_INT32 ? kiln_wire_holds(&field, INTS)
                         : type == KILN_INT64 && kiln_wire_holds(&field, INT64S)) {
    out->data = kiln_arena_alloc(arena, count, item);
    return read_integers(field.bytes, count, out);
  }
  const int list = type == KILN_FLOAT32 ? FLOATS : type == KILN_FLOAT64 ? DOUBLES : CONTENT;
  if (!(kiln_wire_holds(&field, CONTENT) || kiln_wire_holds(&field, (uint64_t)list)) ||
      field.bytes.size != out->bytes)
    return false;
  out->data = (uintptr_t)field.bytes.data % item
                  ? kiln_arena_copy(arena, field.bytes.data, out->bytes)
                  : (void *)field.bytes.data;
  return true;
}

static bool read_usual(kiln_arena *arena, kiln_string message, kiln_tensor *out) {
  kiln_wire in = kiln_wire_of(message);
  kiln_wire_field type, shape;
  if (!kiln_wire_next(&in, &type) || type.id != DTYPE || !kiln_wire_next(&in, &shape) ||
      !kiln_wire_holds(&shape, SHAPE) || !read_shape(shape.bytes, out))
    return false;
  kiln_status *status = kiln_tensor_proto_type((int)type.number, &out->type);
  if (!status) status = kiln_tensor_bytes(out->type, out->shape, out->rank, &out->bytes);
  if (!status) return read_elements(arena, in, out);
  kiln_status_free(status);
  return false;
}

/* A repeated string takes no room here, but does wherever the model or the reply copies it. */
static kiln_status *charge(const Tensorflow__TensorProto *proto, size_t message_bytes,
                           const kiln_tensor *tensor, size_t *spare_bytes) {
  const size_t item = kiln_type_size(tensor->type), count = tensor->bytes / item;
  const size_t strings = tensor->type == KILN_STRING ? proto->n_string_val : 0;
  const size_t each = item + (strings ? proto->string_val[strings - 1].len : 0);
  const size_t repeats = count - KILN_MIN(count, strings ? strings : message_bytes);
  if (repeats > *spare_bytes / each)
    return kiln_errorf(KILN_RESOURCE_EXHAUSTED,
                       "its few values would be repeated to fill shape %s, which is past the "
                       "request's limit; send every value",
                       kiln_dims_label(tensor->shape, tensor->rank).text);
  *spare_bytes -= repeats * each;
  return NULL;
}

kiln_status *kiln_tensor_wire_read(kiln_arena *arena, kiln_string message, size_t *spare_bytes,
                                   kiln_tensor *out) {
  *out = (kiln_tensor){.name = out->name};
  if (read_usual(arena, message, out)) return NULL;
  Tensorflow__TensorProto *proto;
  KILN_TRY(
      kiln_protobuf_view(arena, &tensorflow__tensor_proto__descriptor, message, (void **)&proto));
  KILN_TRY(kiln_tensor_proto_describe(proto, out));
  if (out->data) return NULL;
  KILN_TRY(charge(proto, message.size, out, spare_bytes));
  void *data = kiln_arena_alloc(arena, out->bytes, 1);
  kiln_tensor_proto_read(proto, out, data);
  out->data = data;
  return NULL;
}
