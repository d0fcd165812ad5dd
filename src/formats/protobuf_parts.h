/* Packing a protobuf message without copying its large fields. */
#ifndef KILN_FORMATS_PROTOBUF_PARTS_H
#define KILN_FORMATS_PROTOBUF_PARTS_H

#include "formats/protobuf.h"

/* The packed message is the `*count` parts in a row. They live in `arena`, which needs a guard, or
 * are borrowed from the message's fields. */
kiln_string *kiln_protobuf_pack_parts(kiln_arena *arena, const ProtobufCMessage *message,
                                      size_t *count);

#endif
