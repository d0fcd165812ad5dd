/* Walking a protobuf message in place, for those that are too hot to unpack. Thread-safe. */
#ifndef KILN_FORMATS_WIRE_H
#define KILN_FORMATS_WIRE_H

#include <protobuf-c/protobuf-c.h>

#include "base/status.h"

/* What is left of a message. */
typedef struct kiln_wire {
  const uint8_t *at, *end;
  bool damaged;
} kiln_wire;

typedef struct kiln_wire_field {
  uint64_t id;
  ProtobufCWireType type;
  uint64_t number;   /* a varint's value */
  kiln_string bytes; /* any other value */
} kiln_wire_field;

static inline kiln_wire kiln_wire_of(kiln_string message) {
  const uint8_t *start = (const uint8_t *)message.data;
  return (kiln_wire){start, message.size ? start + message.size : start};
}

static inline bool kiln_wire_varint(kiln_wire *in, uint64_t *out) {
  *out = 0;
  for (int shift = 0; shift < 64 && in->at < in->end; shift += 7) {
    *out |= (uint64_t)(*in->at & 0x7f) << shift;
    if (*in->at++ < 0x80) return true;
  }
  return false;
}

/* False at the end of the message, and where it is damaged. */
KILN_INLINE bool kiln_wire_next(kiln_wire *in, kiln_wire_field *out) {
  if (in->at == in->end) return false;
  uint64_t tag, size = 0;
  bool whole = kiln_wire_varint(in, &tag) && tag >= 8;
  *out = (kiln_wire_field){tag >> 3, tag & 7};
  if (out->type == PROTOBUF_C_WIRE_TYPE_VARINT)
    whole &= kiln_wire_varint(in, &out->number);
  else if (out->type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
    whole &= kiln_wire_varint(in, &size);
  else if (out->type == PROTOBUF_C_WIRE_TYPE_32BIT || out->type == PROTOBUF_C_WIRE_TYPE_64BIT)
    size = out->type == PROTOBUF_C_WIRE_TYPE_32BIT ? 4 : 8;
  else
    whole = false;
  in->damaged = !whole || size > (uint64_t)(in->end - in->at);
  if (in->damaged) return false;
  out->bytes = (kiln_string){(const char *)in->at, size};
  in->at += size;
  return true;
}

/* Whether it is field `id`, as a string, a message or a packed list. */
static inline bool kiln_wire_holds(const kiln_wire_field *field, uint64_t id) {
  return field->id == id && field->type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
}

#endif
