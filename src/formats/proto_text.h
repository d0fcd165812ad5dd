/* Protobuf's text format, for any protobuf-c message of proto3 syntax that has no `bytes` field. */
#ifndef KILN_FORMATS_PROTO_TEXT_H
#define KILN_FORMATS_PROTO_TEXT_H

#include "base/map.h"
#include "base/text.h"
#include "formats/proto_field.h"

enum { KILN_PROTO_TEXT_MAX_DEPTH = 32 };

/* A parsed message, with the line on which each of its parts was written. */
typedef struct kiln_proto_text {
  void *message;
  kiln_map lines;
} kiln_proto_text;

/* The result lives in `arena`, which needs a guard. Errors give the line and the field. */
kiln_status *kiln_proto_text_parse(kiln_arena *arena, kiln_string source,
                                   const ProtobufCMessageDescriptor *descriptor,
                                   kiln_proto_text *out);

/* `part` is a nested message, or the address of a message's member. 0 if it was not written. */
int kiln_proto_text_line(const kiln_proto_text *text, const void *part);

/* Appends a line for each field that is set, with each nested message whole on its line. */
void kiln_proto_text_print(kiln_text *out, const ProtobufCMessage *message);
/* Appends `name { ... }`, with no line break. */
void kiln_proto_text_print_block(kiln_text *out, const char *name, const ProtobufCMessage *message);

#endif
