/* Access to the fields of any protobuf-c message of proto3 syntax. Thread-safe. */
#ifndef KILN_FORMATS_PROTO_FIELD_H
#define KILN_FORMATS_PROTO_FIELD_H

#include <protobuf-c/protobuf-c.h>

#include "base/arena.h"

typedef ProtobufCFieldDescriptor kiln_proto_field;

/* An empty message. Needs a guard on `arena`. */
void *kiln_proto_new(kiln_arena *arena, const ProtobufCMessageDescriptor *descriptor);

/* The member of the message's struct that holds the field. */
static inline void *kiln_proto_member(const ProtobufCMessage *message,
                                      const kiln_proto_field *field) {
  return (char *)message + field->offset;
}

/* The values that the message holds: none for a single field that is unset or at its default. */
size_t kiln_proto_count(const ProtobufCMessage *message, const kiln_proto_field *field);
/* Where value `index` lies. A string or message lies there as a pointer. */
const void *kiln_proto_value(const ProtobufCMessage *message, const kiln_proto_field *field,
                             size_t index);
/* Appends a value or selects a single one, and returns where to store it. Needs a guard. */
void *kiln_proto_add(kiln_arena *arena, ProtobufCMessage *message, const kiln_proto_field *field);
/* The same for a field of messages: adds an empty one, and returns it. */
void *kiln_proto_add_message(kiln_arena *arena, ProtobufCMessage *message,
                             const kiln_proto_field *field);

/* The tensor type with the same representation as a number, bool or enum field; otherwise
 * KILN_UNDEFINED. */
kiln_type kiln_proto_scalar_type(const kiln_proto_field *field);
/* NULL if the enum has no such number. */
const char *kiln_proto_enum_name(const kiln_proto_field *field, const void *value);

#endif
