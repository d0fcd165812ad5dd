/* Unpacking protobuf messages that may be damaged or hostile. One thread uses a message. */
#ifndef KILN_FORMATS_PROTOBUF_H
#define KILN_FORMATS_PROTOBUF_H

#include <protobuf-c/protobuf-c.h>

#include "base/map.h"
#include "base/memory.h"

enum {
  KILN_PROTOBUF_MAX_DEPTH = 100,
  KILN_PROTOBUF_MAX_FIELDS = 1 << 20,
  KILN_PROTOBUF_MAX_COPIED = 1 << 28,
};

/* Checks framing, wire types and depth, which protobuf-c neither bounds nor explains. The error
 * names the field and its offset. Allocates nothing; thread-safe. */
kiln_status *kiln_protobuf_check(const ProtobufCMessageDescriptor *type, const void *data,
                                 size_t bytes);

typedef struct kiln_protobuf {
  void *message;
  kiln_map blocks;
  kiln_buffer *file; /* that it borrows from, or NULL */
} kiln_protobuf;

/* Checks and unpacks into `arena`, under its guard. The message does not refer to `data`. */
kiln_status *kiln_protobuf_unpack(kiln_arena *arena, const ProtobufCMessageDescriptor *type,
                                  const void *data, size_t bytes, kiln_protobuf *out);

/* The same, but `bytes` fields that are not repeated stay in `file`. Large ones are moved a little
 * to align them, so it cannot be unpacked again. */
kiln_status *kiln_protobuf_unpack_in_place(kiln_arena *arena,
                                           const ProtobufCMessageDescriptor *type,
                                           kiln_buffer *file, kiln_protobuf *out);

/* A large `bytes` or repeated field lies in a buffer, aligned for any element, which can be
 * retained in place of a second copy. Returns that buffer and the field's offset in it, or NULL. */
kiln_buffer *kiln_protobuf_buffer(const kiln_protobuf *unpacked, const void *field, size_t bytes,
                                  size_t *offset);

/* The same for a request of under 2 GiB. It may have KILN_PROTOBUF_MAX_FIELDS fields in all, a
 * packed list counting as one, and no zero byte in a string. Its own `repeated bytes` fields are
 * not copied, but point into `data`; the others may take KILN_PROTOBUF_MAX_COPIED bytes. */
kiln_status *kiln_protobuf_view(kiln_arena *arena, const ProtobufCMessageDescriptor *type,
                                kiln_string data, void **out);

#endif
