/* The plans of a model's recent runs, bounded in number and in bytes. Thread-safe. */
#ifndef KILN_RUNTIME_PLAN_CACHE_H
#define KILN_RUNTIME_PLAN_CACHE_H

#include "base/thread.h"
#include "runtime/plan.h"

enum {
  KILN_MAX_CACHED_PLANS = 256,
  KILN_MAX_CACHED_LATER_PLANS = 2048,
  KILN_MAX_CACHED_PLAN_BYTES = 64 * 1024 * 1024,
  KILN_PLAN_BUCKETS = 512,
};

typedef struct kiln_plan_cache {
  kiln_mutex lock;
  struct kiln_cached_plan *buckets[KILN_PLAN_BUCKETS], *newest, *oldest;
  size_t count, capacity;
  uint32_t seen[KILN_MAX_CACHED_LATER_PLANS]; /* halves of the hashes of plans that were not kept */
  atomic_size_t bytes;
} kiln_plan_cache;

void kiln_plan_cache_init(kiln_plan_cache *cache, size_t capacity);
void kiln_plan_cache_destroy(kiln_plan_cache *cache);

/* A new reference, or NULL. */
kiln_plan *kiln_plan_cache_find(kiln_plan_cache *cache, kiln_plan_key key);
/* Retains a plan that no other thread has yet, unless its key has one already, it seems unlikely
 * to recur, or memory runs out. The plans that have gone unused the longest make room. */
void kiln_plan_cache_add(kiln_plan_cache *cache, kiln_plan *plan);

/* Takes over `results` as the `kept` of a plan that came from here, unless it has them already. */
void kiln_plan_cache_keep(kiln_plan_cache *cache, kiln_plan *plan, kiln_buffer *results);

#endif
