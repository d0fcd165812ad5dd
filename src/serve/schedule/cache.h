/* The response cache: answers by their whole question, up to a size, of which the least recently
 * used go first. Thread-safe. */
#ifndef KILN_SERVE_SCHEDULE_CACHE_H
#define KILN_SERVE_SCHEDULE_CACHE_H

#include "base/arena.h"

typedef struct kiln_cache kiln_cache;
typedef struct kiln_cache_entry kiln_cache_entry;

typedef struct kiln_question {
  const void *owner; /* stands for one load of one version of a model */
  const kiln_tensor *inputs;
  size_t input_count;
  const kiln_tensor *outputs; /* of which the names are the question, and the rest the answer */
  size_t output_count;
  uint64_t epoch; /* for an owner whose answers change along with other models */
} kiln_question;

/* It lives in `arena`, which needs a guard. Forget every owner before that goes. */
kiln_cache *kiln_cache_create(kiln_arena *arena, size_t capacity_bytes);

/* The entry that answers `question`, or NULL. Release it. */
kiln_cache_entry *kiln_cache_find(kiln_cache *cache, const kiln_question *question);
/* An entry with a copy of the inputs, which is not in the cache yet; NULL if it could never fit.
 * Release it. */
kiln_cache_entry *kiln_cache_prepare(kiln_cache *cache, const kiln_question *question);
/* Copies the answer into a prepared entry and adds it, if it fits and the cache has no such yet. */
void kiln_cache_insert(kiln_cache *cache, kiln_cache_entry *entry, const kiln_tensor *outputs);
/* Drops the owner's entries. Call it before the tensors' names, which entries borrow, are freed. */
void kiln_cache_forget(kiln_cache *cache, const void *owner);

/* The entry's copies, which last until it is released, even if the cache has dropped it. */
const kiln_question *kiln_cache_contents(const kiln_cache_entry *entry);
/* Accepts NULL. */
void kiln_cache_release(kiln_cache_entry *entry);

#endif
