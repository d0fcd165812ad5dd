#include "runtime/plan_cache.h"

#include <string.h>

/* Lives in its plan's arena. */
typedef struct kiln_cached_plan {
  struct kiln_cached_plan *older;
  kiln_plan *plan;
  size_t count;
  int64_t words[];
} entry;

void kiln_plan_cache_init(kiln_plan_cache *cache) {
  *cache = (kiln_plan_cache){0};
  kiln_mutex_init(&cache->lock);
}

static void release_from(entry *first) {
  for (entry *e = first, *older; e; e = older) {
    older = e->older;
    kiln_plan_release(e->plan);
  }
}

void kiln_plan_cache_destroy(kiln_plan_cache *cache) {
  release_from(cache->newest);
  kiln_mutex_destroy(&cache->lock);
}

/* Makes the key's entry the newest. NULL if there is none. */
static entry *touch(kiln_plan_cache *cache, kiln_plan_key key) {
  for (entry **link = &cache->newest, *e; (e = *link); link = &e->older) {
    if (e->count != key.count || memcmp(e->words, key.words, key.count * sizeof *e->words) != 0)
      continue;
    *link = e->older;
    e->older = cache->newest;
    cache->newest = e;
    return e;
  }
  return NULL;
}

kiln_plan *kiln_plan_cache_find(kiln_plan_cache *cache, kiln_plan_key key) {
  kiln_mutex_lock(&cache->lock);
  const entry *e = touch(cache, key);
  kiln_plan *plan = e ? kiln_plan_retain(e->plan) : NULL;
  kiln_mutex_unlock(&cache->lock);
  return plan;
}

/* Cuts off and returns the entries past the limits. The newest always stays. */
static entry *trim(kiln_plan_cache *cache) {
  entry *last = cache->newest;
  size_t bytes = last->plan->bytes;
  for (size_t count = 1; count < KILN_MAX_CACHED_PLANS && last->older; count++) {
    if (bytes + last->older->plan->bytes > KILN_MAX_CACHED_PLAN_BYTES) break;
    last = last->older;
    bytes += last->plan->bytes;
  }
  cache->bytes = bytes;
  entry *rest = last->older;
  last->older = NULL;
  return rest;
}

void kiln_plan_cache_add(kiln_plan_cache *cache, kiln_plan_key key, kiln_plan *plan) {
  const size_t key_bytes = key.count * sizeof *key.words;
  entry *e = kiln_arena_try_alloc(plan->arena, 1, sizeof *e + key_bytes);
  if (!e) return;
  e->count = key.count;
  memcpy(e->words, key.words, key_bytes);
  entry *evicted = NULL;
  kiln_mutex_lock(&cache->lock);
  if (!touch(cache, key)) {
    e->plan = kiln_plan_retain(plan);
    e->older = cache->newest;
    cache->newest = e;
    evicted = trim(cache);
  }
  kiln_mutex_unlock(&cache->lock);
  release_from(evicted);
}

void kiln_plan_cache_keep(kiln_plan_cache *cache, kiln_plan *plan, kiln_buffer *results) {
  kiln_buffer *none = NULL;
  if (!atomic_compare_exchange_strong(&plan->kept, &none, results)) {
    kiln_buffer_release(results);
    return;
  }
  kiln_mutex_lock(&cache->lock);
  plan->bytes += plan->kept_bytes;
  entry *evicted = trim(cache);
  kiln_mutex_unlock(&cache->lock);
  release_from(evicted);
}
