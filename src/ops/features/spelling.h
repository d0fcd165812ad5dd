/* Making strings out of pieces. A spelling is used by one thread. */
#ifndef KILN_OPS_FEATURES_SPELLING_H
#define KILN_OPS_FEATURES_SPELLING_H

#include <string.h>

#include "ops/op.h"

/* Start from kiln_spelling_of, append to `text`, and keep each string. */
typedef struct kiln_spelling {
  kiln_text text;
  struct kiln_characters *store;
  kiln_status *status; /* the first failure, after which nothing is kept */
} kiln_spelling;

static inline kiln_spelling kiln_spelling_of(const kiln_call *call) {
  return (kiln_spelling){.store = call->characters};
}

/* Fails once the string is longer than the run may make. */
void kiln_spell(kiln_spelling *spelling, kiln_string piece);
/* Moves what was spelled into the run's memory, and starts anew. */
kiln_string kiln_spelling_keep(kiln_spelling *spelling);
/* Frees the spelling, and hands over its status. */
kiln_status *kiln_spelling_end(kiln_spelling *spelling);

static inline kiln_string kiln_attr_text(const kiln_node *node, const char *name) {
  const char *text = kiln_attr_string(node, name, "");
  return (kiln_string){text, strlen(text)};
}

static inline bool kiln_is_blank(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

#endif
