#include "serve/schedule/turnstile.h"

#include <search.h>
#include <string.h>

#include "base/thread.h"
#include "serve/schedule/sequence_id.h"

enum { MAX_WAITING = 16384 };

struct kiln_turnstile {
  kiln_mutex lock; /* guards the rest, and each `successor` */
  void *last;      /* a tsearch tree of each line's last place */
  size_t waiting_count;
};

static void destroy(void *turnstile) { kiln_mutex_destroy(&((kiln_turnstile *)turnstile)->lock); }

kiln_turnstile *kiln_turnstile_create(kiln_arena *arena) {
  kiln_turnstile *turnstile = KILN_NEW(arena, kiln_turnstile, 1);
  kiln_mutex_init(&turnstile->lock);
  kiln_arena_defer(arena, destroy, turnstile);
  return turnstile;
}

static int compare_lines(const void *first, const void *second) {
  const kiln_inference *a = ((const kiln_entrant *)first)->inference;
  const kiln_inference *b = ((const kiln_entrant *)second)->inference;
  const int order = kiln_sequence_compare(&a->sequence, &b->sequence);
  return order ? order : strcmp(a->served->name, b->served->name);
}

kiln_status *kiln_turnstile_enter(kiln_turnstile *turnstile, kiln_entrant *place, bool *its_turn) {
  kiln_status *status = NULL;
  kiln_mutex_lock(&turnstile->lock);
  kiln_entrant **last = tsearch(place, &turnstile->last, compare_lines);
  *its_turn = last && *last == place;
  if (!last) {
    status = kiln_out_of_memory();
  } else if (!*its_turn && turnstile->waiting_count >= MAX_WAITING) {
    status =
        kiln_errorf(KILN_UNAVAILABLE, "Exceeds maximum queue size of %d requests", MAX_WAITING);
  } else if (!*its_turn) {
    (*last)->successor = place;
    *last = place;
    turnstile->waiting_count++;
    kiln_statistics_pending(place->inference->served->statistics, 1);
  }
  kiln_mutex_unlock(&turnstile->lock);
  return status;
}

kiln_inference *kiln_turnstile_leave(kiln_turnstile *turnstile, kiln_entrant *place) {
  kiln_mutex_lock(&turnstile->lock);
  kiln_inference *next = place->successor ? place->successor->inference : NULL;
  if (next) {
    turnstile->waiting_count--;
    kiln_statistics_pending(next->served->statistics, -1);
  } else {
    tdelete(place, &turnstile->last, compare_lines);
  }
  kiln_mutex_unlock(&turnstile->lock);
  return next;
}
