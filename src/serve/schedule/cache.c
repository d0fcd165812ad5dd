#include "serve/schedule/cache.h"

#include <search.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "base/thread.h"
#include "serve/tensors.h"

/* The tree's node, and what the heap adds to an entry's four blocks. */
enum { BOOKKEEPING_BYTES = 96 };

struct kiln_cache_entry {
  kiln_question question; /* first, since the tree holds questions */
  size_t bytes;
  atomic_size_t references;
  TAILQ_ENTRY(kiln_cache_entry) link;
};

/* A tree needs no hash of a large input: all but the last comparison stop at a difference. */
struct kiln_cache {
  size_t capacity;
  kiln_mutex lock; /* guards the rest */
  size_t bytes;
  void *tree;
  TAILQ_HEAD(, kiln_cache_entry) by_use; /* the stalest first */
};

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static int compare(const void *left, const void *right) {
  const kiln_question *a = left, *b = right;
  int order = ORDER((uintptr_t)a->owner, (uintptr_t)b->owner);
  if (!order) order = ORDER(a->epoch, b->epoch);
  if (!order) order = ORDER(a->input_count, b->input_count);
  if (!order) order = ORDER(a->output_count, b->output_count);
  for (size_t i = 0; !order && i < a->output_count; i++)
    order = strcmp(a->outputs[i].name, b->outputs[i].name);
  for (size_t i = 0; !order && i < a->input_count; i++)
    order = kiln_tensor_compare(&a->inputs[i], &b->inputs[i]);
  return order;
}

static void destroy(void *cache) { kiln_mutex_destroy(&((kiln_cache *)cache)->lock); }

kiln_cache *kiln_cache_create(kiln_arena *arena, size_t capacity_bytes) {
  kiln_cache *cache = KILN_NEW(arena, kiln_cache, 1);
  cache->capacity = capacity_bytes;
  TAILQ_INIT(&cache->by_use);
  kiln_mutex_init(&cache->lock);
  kiln_arena_defer(arena, destroy, cache);
  return cache;
}

kiln_cache_entry *kiln_cache_find(kiln_cache *cache, const kiln_question *question) {
  kiln_mutex_lock(&cache->lock);
  kiln_cache_entry **node = tfind(question, &cache->tree, compare);
  kiln_cache_entry *entry = node ? *node : NULL;
  if (entry) {
    entry->references++;
    TAILQ_REMOVE(&cache->by_use, entry, link);
    TAILQ_INSERT_TAIL(&cache->by_use, entry, link);
  }
  kiln_mutex_unlock(&cache->lock);
  return entry;
}

kiln_cache_entry *kiln_cache_prepare(kiln_cache *cache, const kiln_question *question) {
  const size_t bytes = sizeof(kiln_cache_entry) + BOOKKEEPING_BYTES +
                       kiln_tensors_footprint(question->inputs, question->input_count);
  kiln_cache_entry *entry = bytes <= cache->capacity ? malloc(sizeof *entry) : NULL;
  if (!entry) return NULL;
  *entry = (kiln_cache_entry){*question, bytes, 1};
  entry->question.outputs = NULL;
  entry->question.inputs = kiln_tensors_clone(question->inputs, question->input_count);
  if (entry->question.inputs) return entry;
  free(entry);
  return NULL;
}

static void drop(kiln_cache *cache, kiln_cache_entry *entry) {
  tdelete(entry, &cache->tree, compare);
  TAILQ_REMOVE(&cache->by_use, entry, link);
  cache->bytes -= entry->bytes;
  kiln_cache_release(entry);
}

void kiln_cache_insert(kiln_cache *cache, kiln_cache_entry *entry, const kiln_tensor *outputs) {
  kiln_question *question = &entry->question;
  entry->bytes += kiln_tensors_footprint(outputs, question->output_count);
  if (entry->bytes > cache->capacity) return;
  question->outputs = kiln_tensors_clone(outputs, question->output_count);
  if (!question->outputs) return;

  kiln_mutex_lock(&cache->lock);
  kiln_cache_entry **node = tsearch(entry, &cache->tree, compare);
  if (node && *node == entry) {
    while (cache->bytes > cache->capacity - entry->bytes) drop(cache, TAILQ_FIRST(&cache->by_use));
    entry->references++;
    cache->bytes += entry->bytes;
    TAILQ_INSERT_TAIL(&cache->by_use, entry, link);
  }
  kiln_mutex_unlock(&cache->lock);
}

void kiln_cache_forget(kiln_cache *cache, const void *owner) {
  kiln_mutex_lock(&cache->lock);
  for (kiln_cache_entry *entry = TAILQ_FIRST(&cache->by_use), *next; entry; entry = next) {
    next = TAILQ_NEXT(entry, link);
    if (entry->question.owner == owner) drop(cache, entry);
  }
  kiln_mutex_unlock(&cache->lock);
}

const kiln_question *kiln_cache_contents(const kiln_cache_entry *entry) { return &entry->question; }

void kiln_cache_release(kiln_cache_entry *entry) {
  if (!entry || --entry->references) return;
  free((void *)entry->question.inputs);
  free((void *)entry->question.outputs);
  free(entry);
}
