#include <inttypes.h>
#include <string.h>

#include "base/type.h"
#include "formats/json.h"
#include "formats/proto_text.h"

static void print_string(kiln_text *out, const char *string) {
  const bool utf8 = kiln_is_utf8(string, strlen(string));
  kiln_text_puts(out, "\"");
  for (const uint8_t *c = (const uint8_t *)string; *c; c++) {
    if (*c < ' ' || *c == 0x7F || (*c > 0x7F && !utf8))
      kiln_text_printf(out, "\\%03o", *c);
    else
      kiln_text_printf(out, "%s%c", *c == '"' || *c == '\\' ? "\\" : "", *c);
  }
  kiln_text_puts(out, "\"");
}

static void print_scalar(kiln_text *out, const kiln_proto_field *field, const void *value) {
  const kiln_type type = kiln_proto_scalar_type(field);
  if (field->type == PROTOBUF_C_TYPE_STRING)
    print_string(out, *(const char *const *)value);
  else if (field->type == PROTOBUF_C_TYPE_BOOL)
    kiln_text_puts(out, *(const protobuf_c_boolean *)value ? "true" : "false");
  else if (field->type == PROTOBUF_C_TYPE_ENUM && kiln_proto_enum_name(field, value))
    kiln_text_puts(out, kiln_proto_enum_name(field, value));
  else if (kiln_type_is_float(type))
    kiln_text_printf(out, "%.*g", type == KILN_FLOAT32 ? 9 : 17, kiln_load_real(type, value, 0));
  else
    kiln_text_printf(out, type == KILN_UINT64 ? "%" PRIu64 : "%" PRId64,
                     kiln_load_integer(type, value, 0));
}

static void print_fields(kiln_text *out, const ProtobufCMessage *message, const char *separator) {
  for (unsigned f = 0; f < message->descriptor->n_fields; f++) {
    const kiln_proto_field *field = &message->descriptor->fields[f];
    const size_t count = kiln_proto_count(message, field);
    const bool list = field->label == PROTOBUF_C_LABEL_REPEATED;
    for (size_t i = 0; i < count; i++) {
      const void *value = kiln_proto_value(message, field, i);
      if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
        kiln_proto_text_print_block(out, field->name, *(const ProtobufCMessage *const *)value);
        kiln_text_puts(out, separator);
        continue;
      }
      if (!i) kiln_text_printf(out, "%s: %s", field->name, list ? "[" : "");
      print_scalar(out, field, value);
      if (list) kiln_text_puts(out, i + 1 < count ? ", " : "]");
      if (i + 1 == count) kiln_text_puts(out, separator);
    }
  }
}

void kiln_proto_text_print(kiln_text *out, const ProtobufCMessage *message) {
  print_fields(out, message, "\n");
}

void kiln_proto_text_print_block(kiln_text *out, const char *name,
                                 const ProtobufCMessage *message) {
  kiln_text_printf(out, "%s { ", name);
  print_fields(out, message, " ");
  kiln_text_puts(out, "}");
}
