#include "protocol/kserve/contents.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "base/type.h"
#include "formats/proto_field.h"
#include "serve/datatype.h"

typedef struct typed_list {
  const char *name;
  kiln_type type; /* of its items */
  const void *items;
  size_t count;
} typed_list;

static typed_list list_for(kiln_type type, const Inference__InferTensorContents *c) {
  switch (type) {
    case KILN_BOOL:
      return (typed_list){"bool_contents", KILN_INT32, c->bool_contents, c->n_bool_contents};
    case KILN_INT8:
    case KILN_INT16:
    case KILN_INT32:
      return (typed_list){"int_contents", KILN_INT32, c->int_contents, c->n_int_contents};
    case KILN_INT64:
      return (typed_list){"int64_contents", type, c->int64_contents, c->n_int64_contents};
    case KILN_UINT8:
    case KILN_UINT16:
    case KILN_UINT32:
      return (typed_list){"uint_contents", KILN_UINT32, c->uint_contents, c->n_uint_contents};
    case KILN_UINT64:
      return (typed_list){"uint64_contents", type, c->uint64_contents, c->n_uint64_contents};
    case KILN_FLOAT64:
      return (typed_list){"fp64_contents", type, c->fp64_contents, c->n_fp64_contents};
    case KILN_STRING:
      return (typed_list){"bytes_contents", type, c->bytes_contents, c->n_bytes_contents};
    default:
      return (typed_list){"fp32_contents", KILN_FLOAT32, c->fp32_contents, c->n_fp32_contents};
  }
}

size_t kiln_contents_count(const Inference__InferTensorContents *c) {
  return !c ? 0
            : c->n_bool_contents + c->n_int_contents + c->n_int64_contents + c->n_uint_contents +
                  c->n_uint64_contents + c->n_fp32_contents + c->n_fp64_contents +
                  c->n_bytes_contents;
}

/* Returns whether the tensor's type can hold the item. */
static bool convert_item(typed_list list, size_t i, const kiln_tensor *to) {
  if (list.type == KILN_STRING) {
    const ProtobufCBinaryData bytes = ((const ProtobufCBinaryData *)list.items)[i];
    ((kiln_string *)to->data)[i] = (kiln_string){bytes.len ? (char *)bytes.data : "", bytes.len};
    return true;
  }
  if (list.type == KILN_FLOAT32) {
    const double value = ((const float *)list.items)[i];
    kiln_store_real(to->type, to->data, i, value);
    return !isfinite(value) || isfinite(kiln_load_real(to->type, to->data, i));
  }
  const int64_t value = kiln_load_integer(list.type, list.items, i);
  kiln_store_integer(to->type, to->data, i, value);
  return kiln_load_integer(to->type, to->data, i) == value;
}

kiln_status *kiln_contents_read(kiln_arena *arena, const Inference__InferTensorContents *contents,
                                const kiln_tensor *given, kiln_tensor *tensor) {
  static const Inference__InferTensorContents none;
  const typed_list list = list_for(tensor->type, contents ? contents : &none);
  const size_t expected = tensor->bytes / kiln_type_size(tensor->type);
  if (list.count != kiln_contents_count(contents))
    return kiln_invalid("%s elements belong in %s, but another list of 'contents' is filled",
                        kiln_datatype_name(tensor->type), list.name);
  if (list.count != expected)
    return kiln_invalid("%s has %zu elements%s, but shape %s has %zu", list.name, list.count,
                        list.count ? "" : " and there are no raw_input_contents",
                        kiln_dims_label(given->shape, given->rank).text, expected);
  if (list.count && list.type == tensor->type && list.type != KILN_STRING) {
    tensor->data = (void *)list.items;
    return NULL;
  }
  tensor->data = kiln_arena_alloc(arena, tensor->bytes, 1);
  for (size_t i = 0; i < list.count; i++)
    if (!convert_item(list, i, tensor))
      return kiln_invalid("element %zu of %s is %.10g, which %s cannot hold", i, list.name,
                          kiln_load_real(list.type, list.items, i),
                          kiln_datatype_name(tensor->type));
  return NULL;
}

/* The tensor's elements as the items of a list of `type`. */
static void *items_of(kiln_arena *arena, const kiln_tensor *tensor, kiln_type type, size_t count) {
  if (type == KILN_STRING) {
    const kiln_string *strings = tensor->data;
    ProtobufCBinaryData *items = KILN_NEW(arena, ProtobufCBinaryData, count);
    for (size_t i = 0; i < count; i++)
      items[i] = (ProtobufCBinaryData){strings[i].size, (uint8_t *)strings[i].data};
    return items;
  }
  if (type == tensor->type) return tensor->data;
  void *items = kiln_arena_alloc(arena, count, kiln_type_size(type));
  for (size_t i = 0; i < count; i++) {
    if (type == KILN_FLOAT32)
      kiln_store_real(type, items, i, kiln_load_real(tensor->type, tensor->data, i));
    else
      kiln_store_integer(type, items, i, kiln_load_integer(tensor->type, tensor->data, i));
  }
  return items;
}

Inference__InferTensorContents *kiln_contents_write(kiln_arena *arena, const kiln_tensor *tensor) {
  Inference__InferTensorContents *contents =
      kiln_proto_new(arena, &inference__infer_tensor_contents__descriptor);
  const typed_list list = list_for(tensor->type, contents);
  const kiln_proto_field *field =
      protobuf_c_message_descriptor_get_field_by_name(contents->base.descriptor, list.name);
  const size_t count = tensor->bytes / kiln_type_size(tensor->type);
  const void *items = items_of(arena, tensor, list.type, count);
  memcpy(kiln_proto_member(&contents->base, field), &items, sizeof items);
  memcpy((char *)contents + field->quantifier_offset, &count, sizeof count);
  return contents;
}
