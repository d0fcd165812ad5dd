#include "serve/control/held.h"

#include <malloc.h>

#include "base/memory.h"
#include "base/thread.h"

/* The most that glibc would raise its own thresholds to. */
enum { MAP_FROM_BYTES = 32 << 20, KEEP_BYTES = 64 << 20 };

struct kiln_reaper {
  kiln_thread thread;
  kiln_mutex lock; /* guards the rest */
  kiln_condition changed;
  kiln_held *doomed;
  uint64_t asked, done; /* rounds of work */
  int thrifty;          /* how many want freed memory returned at once */
  bool stopping;
};

/* The heap keeps freed memory, which spares requests their page faults. malloc_trim does not reach
 * what it keeps for other threads than the first, so while models come and go it keeps none. */
static void change_thrift(kiln_reaper *reaper, int change) {
  reaper->thrifty += change;
  mallopt(M_MMAP_THRESHOLD, MAP_FROM_BYTES);
  mallopt(M_TRIM_THRESHOLD, reaper->thrifty ? 0 : KEEP_BYTES);
}

static void reap(void *argument) {
  kiln_reaper *reaper = argument;
  kiln_mutex_lock(&reaper->lock);
  while (reaper->done < reaper->asked || !reaper->stopping) {
    if (reaper->done == reaper->asked) {
      kiln_condition_wait(&reaper->changed, &reaper->lock);
      continue;
    }
    const uint64_t round = reaper->asked;
    kiln_held *doomed = reaper->doomed;
    reaper->doomed = NULL;
    change_thrift(reaper, 1);
    kiln_mutex_unlock(&reaper->lock);
    for (kiln_held *next; doomed; doomed = next) {
      next = doomed->next;
      kiln_arena_destroy(doomed->config.arena);
    }
    malloc_trim(0);
    kiln_mutex_lock(&reaper->lock);
    change_thrift(reaper, -1);
    reaper->done = round;
    kiln_condition_broadcast(&reaper->changed);
  }
  kiln_mutex_unlock(&reaper->lock);
}

static void stop(void *argument) {
  kiln_reaper *reaper = argument;
  kiln_mutex_lock(&reaper->lock);
  reaper->stopping = true;
  kiln_condition_broadcast(&reaper->changed);
  kiln_mutex_unlock(&reaper->lock);
  kiln_thread_join(&reaper->thread);
  kiln_condition_destroy(&reaper->changed);
  kiln_mutex_destroy(&reaper->lock);
}

kiln_status *kiln_reaper_create(kiln_arena *arena, kiln_reaper **out) {
  kiln_reaper *reaper = *out = KILN_NEW(arena, kiln_reaper, 1);
  kiln_mutex_init(&reaper->lock);
  kiln_condition_init(&reaper->changed);
  KILN_TRY(kiln_thread_start(&reaper->thread, "kiln-unload", reap, reaper));
  kiln_arena_defer(arena, stop, reaper);
  return NULL;
}

void kiln_reaper_begin(kiln_reaper *reaper) {
  kiln_mutex_lock(&reaper->lock);
  change_thrift(reaper, 1);
  kiln_mutex_unlock(&reaper->lock);
}

void kiln_reaper_settle(kiln_reaper *reaper) {
  kiln_mutex_lock(&reaper->lock);
  const uint64_t round = ++reaper->asked;
  kiln_condition_broadcast(&reaper->changed);
  while (reaper->done < round) kiln_condition_wait(&reaper->changed, &reaper->lock);
  change_thrift(reaper, -1);
  kiln_mutex_unlock(&reaper->lock);
}

kiln_status *kiln_held_create(kiln_reaper *reaper, kiln_held **out) {
  kiln_arena *arena;
  KILN_TRY(kiln_arena_create(&kiln_system_allocator, &arena));
  *out = kiln_arena_try_alloc(arena, 1, sizeof **out);
  if (!*out) {
    kiln_arena_destroy(arena);
    return kiln_out_of_memory();
  }
  **out = (kiln_held){.config.arena = arena, .references = 1, .reaper = reaper};
  return NULL;
}

kiln_held *kiln_held_retain(kiln_held *held) {
  atomic_fetch_add_explicit(&held->references, 1, memory_order_relaxed);
  return held;
}

void kiln_held_release(void *argument) {
  kiln_held *held = argument;
  if (atomic_fetch_sub_explicit(&held->references, 1, memory_order_acq_rel) != 1) return;
  kiln_reaper *reaper = held->reaper;
  kiln_mutex_lock(&reaper->lock);
  held->next = reaper->doomed;
  reaper->doomed = held;
  reaper->asked++;
  kiln_condition_broadcast(&reaper->changed);
  kiln_mutex_unlock(&reaper->lock);
}
