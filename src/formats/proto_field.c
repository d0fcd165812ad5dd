#include "formats/proto_field.h"

#include <string.h>

void *kiln_proto_new(kiln_arena *arena, const ProtobufCMessageDescriptor *descriptor) {
  void *message = kiln_arena_alloc(arena, 1, descriptor->sizeof_message);
  protobuf_c_message_init(descriptor, message);
  return message;
}

kiln_type kiln_proto_scalar_type(const kiln_proto_field *field) {
  switch (field->type) {
    case PROTOBUF_C_TYPE_INT32:
    case PROTOBUF_C_TYPE_SINT32:
    case PROTOBUF_C_TYPE_SFIXED32:
    case PROTOBUF_C_TYPE_BOOL:
    case PROTOBUF_C_TYPE_ENUM:
      return KILN_INT32;
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_SINT64:
    case PROTOBUF_C_TYPE_SFIXED64:
      return KILN_INT64;
    case PROTOBUF_C_TYPE_UINT32:
    case PROTOBUF_C_TYPE_FIXED32:
      return KILN_UINT32;
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_FIXED64:
      return KILN_UINT64;
    case PROTOBUF_C_TYPE_FLOAT:
      return KILN_FLOAT32;
    case PROTOBUF_C_TYPE_DOUBLE:
      return KILN_FLOAT64;
    default:
      return KILN_UNDEFINED;
  }
}

static size_t value_size(const kiln_proto_field *field) {
  if (field->type == PROTOBUF_C_TYPE_BYTES) return sizeof(ProtobufCBinaryData);
  const kiln_type type = kiln_proto_scalar_type(field);
  return type ? kiln_type_size(type) : sizeof(void *);
}

/* A repeated field's count, or the number of the field that a oneof holds. */
static void *quantifier(const ProtobufCMessage *message, const kiln_proto_field *field) {
  return (char *)message + field->quantifier_offset;
}

size_t kiln_proto_count(const ProtobufCMessage *message, const kiln_proto_field *field) {
  if (field->label == PROTOBUF_C_LABEL_REPEATED) return *(size_t *)quantifier(message, field);
  if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
    return *(uint32_t *)quantifier(message, field) == field->id;
  const void *member = kiln_proto_member(message, field);
  if (field->type == PROTOBUF_C_TYPE_STRING) return **(const char *const *)member != '\0';
  static const char zeros[sizeof(ProtobufCBinaryData)];
  return memcmp(member, zeros, value_size(field)) != 0;
}

const void *kiln_proto_value(const ProtobufCMessage *message, const kiln_proto_field *field,
                             size_t index) {
  void *member = kiln_proto_member(message, field);
  if (field->label != PROTOBUF_C_LABEL_REPEATED) return member;
  return *(char **)member + index * value_size(field);
}

void *kiln_proto_add(kiln_arena *arena, ProtobufCMessage *message, const kiln_proto_field *field) {
  void **member = kiln_proto_member(message, field);
  if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
    *(uint32_t *)quantifier(message, field) = field->id;
  if (field->label != PROTOBUF_C_LABEL_REPEATED) return member;
  size_t *count = quantifier(message, field);
  *member = kiln_arena_grow(arena, *member, *count, value_size(field));
  return (char *)*member + (*count)++ * value_size(field);
}

void *kiln_proto_add_message(kiln_arena *arena, ProtobufCMessage *message,
                             const kiln_proto_field *field) {
  void *added = kiln_proto_new(arena, field->descriptor);
  return *(void **)kiln_proto_add(arena, message, field) = added;
}

const char *kiln_proto_enum_name(const kiln_proto_field *field, const void *value) {
  const ProtobufCEnumValue *known =
      protobuf_c_enum_descriptor_get_value(field->descriptor, *(const int *)value);
  return known ? known->name : NULL;
}
