/* Protobuf messages as JSON. Thread-safe. */
#ifndef KILN_FORMATS_PROTO_JSON_H
#define KILN_FORMATS_PROTO_JSON_H

#include "formats/json.h"
#include "formats/proto_field.h"

/* Writes a proto3 message that has no `bytes` field as Triton does: names as in the .proto file,
 * enums by name, scalars even at their defaults, and 64-bit integers as numbers. */
void kiln_proto_json(kiln_json_writer *json, const char *key, const ProtobufCMessage *message);

#endif
