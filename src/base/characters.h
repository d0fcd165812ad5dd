/* The bytes of the strings that a run makes. They stay in place until the store is cleared. */
#ifndef KILN_BASE_CHARACTERS_H
#define KILN_BASE_CHARACTERS_H

#include "base/thread.h"

typedef struct kiln_characters {
  kiln_mutex lock;
  const kiln_allocator *allocator;
  struct kiln_character_chunk *chunks; /* the newest first */
  size_t used, limit;                  /* in bytes; the owner sets `limit` while nobody takes */
} kiln_characters;

/* Starts with no limit. `allocator` must outlive the store. */
void kiln_characters_init(kiln_characters *store, const kiln_allocator *allocator);
void kiln_characters_destroy(kiln_characters *store);
/* Ends the life of all strings, and keeps some memory for the next ones. */
void kiln_characters_clear(kiln_characters *store);

/* These two are thread-safe. Each call takes a lock, so ask once for many strings where that is
 * easy. */

/* Uninitialised, unaligned and never NULL. */
kiln_status *kiln_characters_take(kiln_characters *store, size_t bytes, char **out);
kiln_status *kiln_characters_copy(kiln_characters *store, const char *data, size_t bytes,
                                  kiln_string *out);

#endif
