#include <string.h>

#include "base/type.h"
#include "formats/proto_json.h"

static void write_value(kiln_json_writer *json, const char *key, const kiln_proto_field *field,
                        const void *value) {
  const kiln_type type = kiln_proto_scalar_type(field);
  if (field->type == PROTOBUF_C_TYPE_MESSAGE)
    kiln_proto_json(json, key, *(const ProtobufCMessage *const *)value);
  else if (field->type == PROTOBUF_C_TYPE_STRING)
    kiln_json_string(json, key, *(const char *const *)value);
  else if (field->type == PROTOBUF_C_TYPE_BOOL)
    kiln_json_bool(json, key, *(const protobuf_c_boolean *)value);
  else if (field->type == PROTOBUF_C_TYPE_ENUM && kiln_proto_enum_name(field, value))
    kiln_json_string(json, key, kiln_proto_enum_name(field, value));
  else if (kiln_type_is_float(type))
    kiln_json_double(json, key, kiln_load_real(type, value, 0));
  else if (type == KILN_UINT64)
    kiln_json_uint(json, key, *(const uint64_t *)value);
  else
    kiln_json_int(json, key, kiln_load_integer(type, value, 0));
}

bool kiln_proto_is_map(const kiln_proto_field *field) {
  /* protobuf-c keeps no mark of a map but the entry type that protoc made for it. */
  if (field->type != PROTOBUF_C_TYPE_MESSAGE) return false;
  const ProtobufCMessageDescriptor *entry = field->descriptor;
  return entry->n_fields == 2 && !strcmp(entry->fields[0].name, "key") &&
         strstr(entry->short_name, "Entry");
}

static void write_map_entry(kiln_json_writer *json, const ProtobufCMessage *entry) {
  const kiln_proto_field *key_field = &entry->descriptor->fields[0], *value_field = key_field + 1;
  const void *key = kiln_proto_member(entry, key_field);
  kiln_text number = {0};
  const bool named = key_field->type == PROTOBUF_C_TYPE_STRING;
  if (!named) write_value(&(kiln_json_writer){&number}, NULL, key_field, key);
  write_value(json, named ? *(const char *const *)key : kiln_text_string(&number), value_field,
              kiln_proto_member(entry, value_field));
  kiln_text_free(&number);
}

static void write_field(kiln_json_writer *json, const ProtobufCMessage *message,
                        const kiln_proto_field *field) {
  const size_t count = kiln_proto_count(message, field);
  if (kiln_proto_is_map(field)) {
    kiln_json_begin_object(json, field->name);
    for (size_t i = 0; i < count; i++)
      write_map_entry(json, *(const ProtobufCMessage *const *)kiln_proto_value(message, field, i));
    kiln_json_end_object(json);
  } else if (field->label == PROTOBUF_C_LABEL_REPEATED) {
    kiln_json_begin_array(json, field->name);
    for (size_t i = 0; i < count; i++)
      write_value(json, NULL, field, kiln_proto_value(message, field, i));
    kiln_json_end_array(json);
  } else if (count || (field->type != PROTOBUF_C_TYPE_MESSAGE &&
                       !(field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF))) {
    write_value(json, field->name, field, kiln_proto_value(message, field, 0));
  }
}

void kiln_proto_json(kiln_json_writer *json, const char *key, const ProtobufCMessage *message) {
  kiln_json_begin_object(json, key);
  for (unsigned i = 0; message && i < message->descriptor->n_fields; i++)
    write_field(json, message, &message->descriptor->fields[i]);
  kiln_json_end_object(json);
}
