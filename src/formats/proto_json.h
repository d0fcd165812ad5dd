/* Protobuf messages as JSON. Thread-safe. */
#ifndef KILN_FORMATS_PROTO_JSON_H
#define KILN_FORMATS_PROTO_JSON_H

#include "formats/json.h"
#include "formats/proto_field.h"

/* Writes a proto3 message that has no `bytes` field as Triton does: names as in the .proto file,
 * enums by name, scalars even at their defaults, and 64-bit integers as numbers. */
void kiln_proto_json(kiln_json_writer *json, const char *key, const ProtobufCMessage *message);

/* Sets the fields that an object names, by protobuf's JSON mapping: names may be in camelCase,
 * numbers may be quoted, enums may be numbers, and `bytes` are base64. Errors name the field. The
 * message borrows from `object` and from `arena`, which needs a guard. */
kiln_status *kiln_proto_json_read(kiln_arena *arena, const kiln_json *object,
                                  ProtobufCMessage *message);
/* The same for one field, of which `value` is the whole value. */
kiln_status *kiln_proto_json_read_field(kiln_arena *arena, const kiln_json *value,
                                        ProtobufCMessage *message, const kiln_proto_field *field);

/* Whether JSON shows the field as an object of keys and values. */
bool kiln_proto_is_map(const kiln_proto_field *field);

#endif
