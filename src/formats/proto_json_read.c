#include <ctype.h>
#include <string.h>

#include "formats/base64.h"
#include "formats/proto_json.h"

static kiln_status *expect(const kiln_json *value, kiln_json_kind kind) {
  if (value->kind == kind) return NULL;
  return kiln_invalid("expected %s, not %s", kiln_json_kind_name(kind),
                      kiln_json_kind_name(value->kind));
}

static kiln_status *read_enum_name(const char *name, const kiln_proto_field *field, int *out) {
  const ProtobufCEnumDescriptor *type = field->descriptor;
  const ProtobufCEnumValue *known = protobuf_c_enum_descriptor_get_value_by_name(type, name);
  if (!known)
    return kiln_invalid("'%.60s' is no %s, as '%s' is", name, type->short_name,
                        type->values[type->n_values - 1].name);
  *out = known->value;
  return NULL;
}

static kiln_status *read_number(const kiln_json *value, const kiln_proto_field *field, void *out) {
  kiln_json bare = *value;
  if (value->kind == KILN_JSON_STRING) {
    if (field->type == PROTOBUF_C_TYPE_ENUM) return read_enum_name(value->text.data, field, out);
    if (value->text.size && strcspn(value->text.data, ", \t\r\n") == value->text.size)
      bare.kind = KILN_JSON_NUMBER;
  }
  KILN_TRY(expect(&bare, KILN_JSON_NUMBER));
  return kiln_json_read(&bare, kiln_proto_scalar_type(field), out);
}

static kiln_status *read_value(kiln_arena *arena, const kiln_json *value, ProtobufCMessage *message,
                               const kiln_proto_field *field) {
  if (field->type == PROTOBUF_C_TYPE_MESSAGE)
    return kiln_proto_json_read(arena, value, kiln_proto_add_message(arena, message, field));
  void *out = kiln_proto_add(arena, message, field);
  switch (field->type) {
    case PROTOBUF_C_TYPE_STRING:
      KILN_TRY(expect(value, KILN_JSON_STRING));
      *(const char **)out = value->text.data;
      return strlen(value->text.data) < value->text.size ? kiln_invalid("it holds a NUL") : NULL;
    case PROTOBUF_C_TYPE_BYTES: {
      kiln_string bytes;
      KILN_TRY(expect(value, KILN_JSON_STRING));
      KILN_TRY(kiln_base64_decode(arena, value->text, &bytes));
      *(ProtobufCBinaryData *)out = (ProtobufCBinaryData){bytes.size, (uint8_t *)bytes.data};
      return NULL;
    }
    case PROTOBUF_C_TYPE_BOOL:
      KILN_TRY(expect(value, KILN_JSON_BOOL));
      *(protobuf_c_boolean *)out = *value->text.data == 't';
      return NULL;
    default:
      return read_number(value, field, out);
  }
}

static kiln_status *read_map(kiln_arena *arena, const kiln_json *object, ProtobufCMessage *message,
                             const kiln_proto_field *field) {
  KILN_TRY(expect(object, KILN_JSON_OBJECT));
  for (const kiln_json *member = object->first; member; member = member->next) {
    ProtobufCMessage *entry = kiln_proto_add_message(arena, message, field);
    const kiln_proto_field *parts = entry->descriptor->fields;
    const kiln_json key = {KILN_JSON_STRING, .text = member->key};
    kiln_status *status = read_value(arena, &key, entry, &parts[0]);
    if (!status) status = read_value(arena, member, entry, &parts[1]);
    KILN_TRY_IN(status, "'%.60s'", member->key.data);
  }
  return NULL;
}

/* The elements of an array that have no nodes. */
static kiln_status *read_bare_values(kiln_arena *arena, const kiln_json *array,
                                     ProtobufCMessage *message, const kiln_proto_field *field) {
  const kiln_type type = kiln_proto_scalar_type(field);
  if (!type)
    return kiln_invalid("expected an array of %s",
                        field->type == PROTOBUF_C_TYPE_MESSAGE ? "objects" : "strings");
  const bool is_bool = field->type == PROTOBUF_C_TYPE_BOOL;
  const size_t size = kiln_type_size(type);
  char *values = kiln_arena_try_alloc(arena, kiln_json_element_count(array), size);
  if (!values) return kiln_out_of_memory();
  KILN_TRY(kiln_json_read(array, is_bool ? KILN_BOOL : type, values));
  for (size_t i = 0; i < array->count; i++) {
    const protobuf_c_boolean truth = values[i] != 0;
    memcpy(kiln_proto_add(arena, message, field),
           is_bool ? (const char *)&truth : values + i * size, size);
  }
  return NULL;
}

kiln_status *kiln_proto_json_read_field(kiln_arena *arena, const kiln_json *value,
                                        ProtobufCMessage *message, const kiln_proto_field *field) {
  if (value->kind == KILN_JSON_NULL) return NULL;
  if (kiln_proto_is_map(field)) return read_map(arena, value, message, field);
  if (field->label != PROTOBUF_C_LABEL_REPEATED || value->kind != KILN_JSON_ARRAY)
    return read_value(arena, value, message, field);
  size_t nodes = 0;
  for (const kiln_json *child = value->first; child; child = child->next) nodes++;
  if (nodes < value->count) return read_bare_values(arena, value, message, field);
  for (const kiln_json *child = value->first; child; child = child->next)
    KILN_TRY(read_value(arena, child, message, field));
  return NULL;
}

static bool is_camel_case_of(const char *key, const char *name) {
  for (; *name; name++, key++)
    if (*key != (*name == '_' && name[1] ? toupper(*++name) : *name)) return false;
  return !*key;
}

static const kiln_proto_field *find_field(const ProtobufCMessageDescriptor *type, const char *key) {
  for (const kiln_proto_field *field = type->fields; field < type->fields + type->n_fields; field++)
    if (!strcmp(key, field->name) || is_camel_case_of(key, field->name)) return field;
  return NULL;
}

/* The field of the same oneof that is already set, if any. */
static const kiln_proto_field *rival_of(const ProtobufCMessage *message,
                                        const kiln_proto_field *field) {
  if (!(field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)) return NULL;
  const uint32_t *chosen = (const uint32_t *)((const char *)message + field->quantifier_offset);
  return protobuf_c_message_descriptor_get_field(message->descriptor, *chosen);
}

kiln_status *kiln_proto_json_read(kiln_arena *arena, const kiln_json *object,
                                  ProtobufCMessage *message) {
  KILN_TRY(expect(object, KILN_JSON_OBJECT));
  for (const kiln_json *member = object->first; member; member = member->next) {
    const kiln_proto_field *field = find_field(message->descriptor, member->key.data);
    if (!field)
      return kiln_invalid("%s has no field '%.60s'", message->descriptor->short_name,
                          member->key.data);
    const kiln_proto_field *rival = rival_of(message, field);
    if (rival && member->kind != KILN_JSON_NULL)
      return kiln_invalid("'%s' cannot go with '%s'", field->name, rival->name);
    KILN_TRY_IN(kiln_proto_json_read_field(arena, member, message, field), "%s", field->name);
  }
  return NULL;
}
