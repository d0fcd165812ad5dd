#include "base/characters.h"

#include <string.h>

#include "base/memory.h"

enum { FIRST_CHUNK = 4096, LARGEST_CHUNK = 1024 * 1024 };

typedef struct kiln_character_chunk {
  struct kiln_character_chunk *next;
  size_t bytes, taken;
  char data[];
} chunk;

void kiln_characters_init(kiln_characters *store, const kiln_allocator *allocator) {
  *store = (kiln_characters){.allocator = allocator, .limit = PTRDIFF_MAX};
  kiln_mutex_init(&store->lock);
}

static void free_chunks(const kiln_characters *store, chunk **first) {
  for (chunk *c = *first, *next; c; c = next) {
    next = c->next;
    kiln_free(store->allocator, c, sizeof *c + c->bytes);
  }
  *first = NULL;
}

void kiln_characters_destroy(kiln_characters *store) {
  free_chunks(store, &store->chunks);
  kiln_mutex_destroy(&store->lock);
}

void kiln_characters_clear(kiln_characters *store) {
  chunk *newest = store->chunks;
  store->used = 0;
  if (!newest) return;
  newest->taken = 0;
  free_chunks(store, newest->bytes <= LARGEST_CHUNK ? &newest->next : &store->chunks);
}

static kiln_status *take(kiln_characters *store, size_t bytes, char **out) {
  const size_t limit = KILN_MIN(store->limit, (size_t)PTRDIFF_MAX);
  if (bytes > limit || store->used > limit - bytes)
    return kiln_errorf(KILN_RESOURCE_EXHAUSTED,
                       "the strings made from these inputs need more than the %zu bytes that are "
                       "left of the limit for one run (max_run_bytes)",
                       limit);
  chunk *c = store->chunks;
  if (!c || bytes > c->bytes - c->taken) {
    const size_t usual = c ? KILN_MIN(2 * c->bytes, LARGEST_CHUNK) : FIRST_CHUNK;
    const size_t size = KILN_MAX(bytes, usual);
    c = kiln_alloc(store->allocator, sizeof *c + size);
    if (!c) return kiln_out_of_memory();
    *c = (chunk){store->chunks, size};
    store->chunks = c;
  }
  *out = c->data + c->taken;
  c->taken += bytes;
  store->used += bytes;
  return NULL;
}

kiln_status *kiln_characters_take(kiln_characters *store, size_t bytes, char **out) {
  kiln_mutex_lock(&store->lock);
  kiln_status *status = take(store, bytes, out);
  kiln_mutex_unlock(&store->lock);
  return status;
}

kiln_status *kiln_characters_copy(kiln_characters *store, const char *data, size_t bytes,
                                  kiln_string *out) {
  char *copy;
  KILN_TRY(kiln_characters_take(store, bytes, &copy));
  if (bytes) memcpy(copy, data, bytes);
  *out = (kiln_string){copy, bytes};
  return NULL;
}
