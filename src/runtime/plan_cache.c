#include "runtime/plan_cache.h"

#include "base/map.h"

/* Lives in its plan's arena. */
typedef struct kiln_cached_plan {
  struct kiln_cached_plan *newer, *older, *next_in_bucket;
  kiln_plan *plan;
  uint64_t hash;
} entry;

void kiln_plan_cache_init(kiln_plan_cache *cache, size_t capacity) {
  *cache = (kiln_plan_cache){.capacity = capacity};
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

static uint64_t hash_key(kiln_plan_key key) {
  return kiln_hash(key.words, key.count * sizeof *key.words, 0);
}

/* Where the key's entry is linked into its bucket, or would be. */
static entry **find_link(kiln_plan_cache *cache, kiln_plan_key key, uint64_t hash) {
  entry **link = &cache->buckets[hash % KILN_PLAN_BUCKETS];
  while (*link && ((*link)->hash != hash || !kiln_plan_key_equal((*link)->plan->key, key)))
    link = &(*link)->next_in_bucket;
  return link;
}

static void take_out_of_order(kiln_plan_cache *cache, const entry *e) {
  *(e->newer ? &e->newer->older : &cache->newest) = e->older;
  *(e->older ? &e->older->newer : &cache->oldest) = e->newer;
}

static void make_newest(kiln_plan_cache *cache, entry *e) {
  e->newer = NULL;
  e->older = cache->newest;
  *(e->older ? &e->older->newer : &cache->oldest) = e;
  cache->newest = e;
}

kiln_plan *kiln_plan_cache_find(kiln_plan_cache *cache, kiln_plan_key key) {
  const uint64_t hash = hash_key(key);
  kiln_mutex_lock(&cache->lock);
  entry *e = *find_link(cache, key, hash);
  if (e) {
    take_out_of_order(cache, e);
    make_newest(cache, e);
  }
  kiln_plan *plan = e ? kiln_plan_retain(e->plan) : NULL;
  kiln_mutex_unlock(&cache->lock);
  return plan;
}

/* Takes out and returns the entries past the limits. The newest always stays. */
static entry *trim(kiln_plan_cache *cache) {
  entry *evicted = NULL;
  while (cache->count > 1 &&
         (cache->count > cache->capacity || cache->bytes > KILN_MAX_CACHED_PLAN_BYTES)) {
    entry *e = cache->oldest;
    *find_link(cache, e->plan->key, e->hash) = e->next_in_bucket;
    take_out_of_order(cache, e);
    e->plan->is_cached = false;
    cache->count--;
    cache->bytes -= e->plan->bytes;
    e->older = evicted;
    evicted = e;
  }
  return evicted;
}

/* Sizes that data chooses often never recur, as when each of many sparse features has its own. So
 * past a small share of the cache, a plan is kept only when it is made for the second time. */
static bool admit(kiln_plan_cache *cache, uint64_t hash) {
  if (cache->capacity <= KILN_MAX_CACHED_PLANS ||
      (cache->count < KILN_MAX_CACHED_PLANS && cache->bytes < KILN_MAX_CACHED_PLAN_BYTES / 8))
    return true;
  uint32_t *seen = &cache->seen[hash % KILN_COUNT(cache->seen)];
  const bool recurs = *seen == hash >> 32;
  *seen = (uint32_t)(hash >> 32);
  return recurs;
}

void kiln_plan_cache_add(kiln_plan_cache *cache, kiln_plan *plan) {
  entry *e = kiln_arena_try_alloc(plan->arena, 1, sizeof *e);
  if (!e) return;
  e->hash = hash_key(plan->key);
  kiln_mutex_lock(&cache->lock);
  entry **link = find_link(cache, plan->key, e->hash);
  if (!*link && admit(cache, e->hash)) {
    *link = e;
    e->plan = kiln_plan_retain(plan);
    plan->is_cached = true;
    make_newest(cache, e);
    cache->count++;
    cache->bytes += plan->bytes;
  }
  entry *evicted = trim(cache);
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
  if (plan->is_cached) cache->bytes += plan->kept_bytes;
  entry *evicted = trim(cache);
  kiln_mutex_unlock(&cache->lock);
  release_from(evicted);
}
