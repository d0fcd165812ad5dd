#include "formats/protobuf_parts.h"

#include <string.h>

/* Before 1.4, a nested message was packed into a temporary buffer, which could not be borrowed. */
_Static_assert(PROTOBUF_C_VERSION_NUMBER >= 1004000, "protobuf-c 1.4 or later is needed");

enum { WORTH_BORROWING = 1024, PIECE = 512 };

typedef struct packing {
  ProtobufCBuffer buffer; /* first, so that each converts to the other */
  kiln_arena *arena;
  kiln_string *parts;
  size_t count;
  char *free; /* the end of the last part, if that is a copy */
  size_t room;
} packing;

static void append(ProtobufCBuffer *buffer, size_t bytes, const uint8_t *data) {
  packing *p = (packing *)buffer;
  if (!bytes) return;
  if (bytes >= WORTH_BORROWING) {
    KILN_APPEND(p->arena, p->parts, p->count, ((kiln_string){(const char *)data, bytes}));
    p->room = 0;
    return;
  }
  if (bytes > p->room) {
    p->room = KILN_MAX(bytes, PIECE);
    p->free = kiln_arena_alloc(p->arena, p->room, 1);
    KILN_APPEND(p->arena, p->parts, p->count, ((kiln_string){p->free, 0}));
  }
  p->free = mempcpy(p->free, data, bytes);
  p->room -= bytes;
  p->parts[p->count - 1].size += bytes;
}

kiln_string *kiln_protobuf_pack_parts(kiln_arena *arena, const ProtobufCMessage *message,
                                      size_t *count) {
  packing p = {{append}, arena};
  protobuf_c_message_pack_to_buffer(message, &p.buffer);
  *count = p.count;
  return p.parts;
}
