/* Splits protobuf text into tokens. A scanner belongs to one thread. */
#ifndef KILN_FORMATS_PROTO_TOKEN_H
#define KILN_FORMATS_PROTO_TOKEN_H

#include "base/arena.h"

typedef enum kiln_proto_token_kind {
  KILN_PROTO_END,
  KILN_PROTO_WORD,   /* a name, or a number without its sign */
  KILN_PROTO_STRING, /* adjacent literals joined, with their escapes undone */
  KILN_PROTO_SYMBOL, /* any other character, or a whole ${placeholder} */
} kiln_proto_token_kind;

/* Start from `{arena, source, .line = 1}`, where `source` is terminated. */
typedef struct kiln_proto_scanner {
  kiln_arena *arena;
  const char *at;
  int line;
  /* The current token. */
  kiln_proto_token_kind kind;
  char *text;        /* terminated, in the arena */
  const char *start; /* in the source */
  int token_line;
} kiln_proto_scanner;

/* Moves to the next token. Needs a guard on the arena. */
kiln_status *kiln_proto_scan(kiln_proto_scanner *scanner);

#endif
