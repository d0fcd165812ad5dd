#include "formats/tensor_proto.h"

#include <string.h>

#include "base/text.h"
#include "base/type.h"

static const kiln_type types[] = {
    [TENSORFLOW__DATA_TYPE__DT_FLOAT] = KILN_FLOAT32,
    [TENSORFLOW__DATA_TYPE__DT_DOUBLE] = KILN_FLOAT64,
    [TENSORFLOW__DATA_TYPE__DT_INT32] = KILN_INT32,
    [TENSORFLOW__DATA_TYPE__DT_UINT8] = KILN_UINT8,
    [TENSORFLOW__DATA_TYPE__DT_INT16] = KILN_INT16,
    [TENSORFLOW__DATA_TYPE__DT_INT8] = KILN_INT8,
    [TENSORFLOW__DATA_TYPE__DT_STRING] = KILN_STRING,
    [TENSORFLOW__DATA_TYPE__DT_INT64] = KILN_INT64,
    [TENSORFLOW__DATA_TYPE__DT_BOOL] = KILN_BOOL,
    [TENSORFLOW__DATA_TYPE__DT_BFLOAT16] = KILN_BFLOAT16,
    [TENSORFLOW__DATA_TYPE__DT_UINT16] = KILN_UINT16,
    [TENSORFLOW__DATA_TYPE__DT_HALF] = KILN_FLOAT16,
    [TENSORFLOW__DATA_TYPE__DT_UINT32] = KILN_UINT32,
    [TENSORFLOW__DATA_TYPE__DT_UINT64] = KILN_UINT64,
};

Tensorflow__DataType kiln_tensor_proto_code(kiln_type type) {
  for (size_t code = 0; code < KILN_COUNT(types); code++)
    if (types[code] == type) return (Tensorflow__DataType)code;
  return TENSORFLOW__DATA_TYPE__DT_INVALID;
}

kiln_status *kiln_tensor_proto_type(int code, kiln_type *out) {
  enum { REFERENCE = 100 };
  const int plain = code > REFERENCE ? code - REFERENCE : code;
  *out = plain > 0 && plain < (int)KILN_COUNT(types) ? types[plain] : KILN_UNDEFINED;
  if (*out != KILN_UNDEFINED) return NULL;
  const ProtobufCEnumValue *known =
      protobuf_c_enum_descriptor_get_value(&tensorflow__data_type__descriptor, plain);
  return known && plain ? kiln_unsupported("element type %s is not supported", known->name)
                        : kiln_invalid("%d is not an element type that Kiln knows", code);
}

kiln_status *kiln_tensor_proto_shape(const Tensorflow__TensorShapeProto *shape, int64_t *dims,
                                     int *rank) {
  *rank = shape && shape->unknown_rank ? -1 : 0;
  if (!shape || shape->unknown_rank) return NULL;
  if (shape->n_dim > KILN_MAX_RANK)
    return kiln_unsupported("rank %zu is above the limit of %d", shape->n_dim, KILN_MAX_RANK);
  *rank = (int)shape->n_dim;
  for (int axis = 0; axis < *rank; axis++) dims[axis] = KILN_MAX(shape->dim[axis]->size, -1);
  return NULL;
}

Tensorflow__TensorShapeProto *kiln_tensor_proto_make_shape(kiln_arena *arena, const int64_t *dims,
                                                           int rank) {
  Tensorflow__TensorShapeProto *shape = KILN_NEW(arena, Tensorflow__TensorShapeProto, 1);
  tensorflow__tensor_shape_proto__init(shape);
  shape->unknown_rank = rank < 0;
  shape->n_dim = (size_t)KILN_MAX(rank, 0);
  shape->dim = KILN_NEW(arena, Tensorflow__TensorShapeProto__Dim *, shape->n_dim);
  for (int axis = 0; axis < rank; axis++) {
    shape->dim[axis] = KILN_NEW(arena, Tensorflow__TensorShapeProto__Dim, 1);
    tensorflow__tensor_shape_proto__dim__init(shape->dim[axis]);
    shape->dim[axis]->size = dims[axis];
  }
  return shape;
}

typedef struct value_list {
  void *items;
  size_t count;
  kiln_type type;            /* of the items */
  size_t items_at, count_at; /* within the message */
} value_list;

static value_list list_for(const Tensorflow__TensorProto *message, kiln_type type) {
#define LIST(name, item_type)                                \
  ((value_list){message->name, message->n_##name, item_type, \
                offsetof(Tensorflow__TensorProto, name),     \
                offsetof(Tensorflow__TensorProto, n_##name)})
  switch (type) {
    case KILN_FLOAT32:
      return LIST(float_val, type);
    case KILN_FLOAT64:
      return LIST(double_val, type);
    case KILN_INT64:
      return LIST(int64_val, type);
    case KILN_UINT32:
      return LIST(uint32_val, type);
    case KILN_UINT64:
      return LIST(uint64_val, type);
    case KILN_STRING:
      return LIST(string_val, KILN_UNDEFINED);
    case KILN_BOOL:
      return LIST(bool_val, KILN_INT32);
    case KILN_FLOAT16:
    case KILN_BFLOAT16:
      return LIST(half_val, KILN_INT32);
    default:
      return LIST(int_val, KILN_INT32);
  }
#undef LIST
}

/* Raw strings are a varint length for each, and then all their bytes. `out` may be NULL. */
static bool split_strings(ProtobufCBinaryData content, size_t count, kiln_string *out) {
  size_t at = 0, total = 0;
  for (size_t i = 0; i < count; i++) {
    size_t size = 0;
    int shift = 0;
    do {
      if (at == content.len || shift > 28) return false;
      size |= (size_t)(content.data[at] & 0x7f) << shift;
      shift += 7;
    } while (content.data[at++] & 0x80);
    if (size > content.len) return false;
    total += size;
    if (out) out[i].size = size;
  }
  if (total != content.len - at) return false;
  for (size_t i = 0; out && i < count; at += out[i++].size)
    out[i].data = (const char *)content.data + at;
  return true;
}

kiln_status *kiln_tensor_proto_describe(const Tensorflow__TensorProto *message, kiln_tensor *out) {
  *out = (kiln_tensor){.name = out->name};
  KILN_TRY(kiln_tensor_proto_type((int)message->dtype, &out->type));
  KILN_TRY(kiln_tensor_proto_shape(message->tensor_shape, out->shape, &out->rank));
  if (out->rank < 0) return kiln_invalid("the tensor's rank is unknown; expected a whole shape");
  KILN_TRY(kiln_tensor_bytes(out->type, out->shape, out->rank, &out->bytes));
  const size_t count = out->bytes / kiln_type_size(out->type);
  const ProtobufCBinaryData content = message->tensor_content;
  if (!content.len) {
    const value_list list = list_for(message, out->type);
    if (list.type == out->type && list.count >= count) out->data = list.items;
  } else if (out->type == KILN_STRING) {
    if (!split_strings(content, count, NULL))
      return kiln_invalid("tensor_content does not hold the %zu strings of shape %s", count,
                          kiln_dims_label(out->shape, out->rank).text);
  } else if (content.len != out->bytes) {
    return kiln_invalid("tensor_content has %zu bytes; expected %zu for %s of shape %s",
                        content.len, out->bytes, kiln_type_name(out->type),
                        kiln_dims_label(out->shape, out->rank).text);
  } else if (out->type != KILN_BOOL) {
    out->data = content.data;
  }
  return NULL;
}

static void read_list(value_list list, kiln_type type, void *data) {
  if (list.type == type) {
    memcpy(data, list.items, list.count * kiln_type_size(type));
  } else if (type == KILN_STRING) {
    const ProtobufCBinaryData *items = list.items;
    for (size_t i = 0; i < list.count; i++)
      ((kiln_string *)data)[i] = (kiln_string){(const char *)items[i].data, items[i].len};
  } else {
    /* The 16-bit floats are stored as their bits. */
    const kiln_type bits = kiln_type_is_float(type) ? KILN_UINT16 : type;
    for (size_t i = 0; i < list.count; i++)
      kiln_store_integer(bits, data, i, ((const int32_t *)list.items)[i]);
  }
}

void kiln_tensor_proto_read(const Tensorflow__TensorProto *message, const kiln_tensor *described,
                            void *data) {
  const size_t item = kiln_type_size(described->type), count = described->bytes / item;
  const ProtobufCBinaryData content = message->tensor_content;
  value_list list = list_for(message, described->type);
  list.count = KILN_MIN(list.count, count);
  if (!count) return;
  if (described->data) {
    memcpy(data, described->data, described->bytes);
  } else if (content.len && described->type == KILN_STRING) {
    split_strings(content, count, data);
  } else if (content.len) {
    for (size_t i = 0; i < count; i++) ((uint8_t *)data)[i] = content.data[i] != 0;
  } else if (!list.count) {
    memset(data, 0, described->bytes);
  } else {
    read_list(list, described->type, data);
    char *const last = (char *)data + (list.count - 1) * item;
    const size_t run = (count - list.count + 1) * item;
    for (size_t done = item; done < run; done *= 2)
      memcpy(last + done, last, KILN_MIN(done, run - done));
  }
}

static void *list_items(kiln_arena *arena, const kiln_tensor *tensor, size_t count) {
  if (tensor->type == KILN_STRING) {
    const kiln_string *strings = tensor->data;
    ProtobufCBinaryData *items = KILN_NEW(arena, ProtobufCBinaryData, count);
    for (size_t i = 0; i < count; i++)
      items[i] = (ProtobufCBinaryData){strings[i].size, (uint8_t *)strings[i].data};
    return items;
  }
  const kiln_type bits = kiln_type_is_float(tensor->type) ? KILN_UINT16 : tensor->type;
  int32_t *items = KILN_NEW(arena, int32_t, count);
  for (size_t i = 0; i < count; i++) items[i] = (int32_t)kiln_load_integer(bits, tensor->data, i);
  return items;
}

Tensorflow__TensorProto *kiln_tensor_proto_make(kiln_arena *arena, const kiln_tensor *tensor,
                                                bool as_content) {
  Tensorflow__TensorProto *message = KILN_NEW(arena, Tensorflow__TensorProto, 1);
  tensorflow__tensor_proto__init(message);
  message->dtype = kiln_tensor_proto_code(tensor->type);
  message->tensor_shape = kiln_tensor_proto_make_shape(arena, tensor->shape, tensor->rank);
  if (as_content && tensor->type != KILN_STRING) {
    message->tensor_content = (ProtobufCBinaryData){tensor->bytes, tensor->data};
    return message;
  }
  const value_list list = list_for(message, tensor->type);
  const size_t count = tensor->bytes / kiln_type_size(tensor->type);
  void *items = list.type == tensor->type ? tensor->data : list_items(arena, tensor, count);
  memcpy((char *)message + list.items_at, &items, sizeof items);
  memcpy((char *)message + list.count_at, &count, sizeof count);
  return message;
}
