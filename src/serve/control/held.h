/* A version in service, with the counted references that keep it loaded. Thread-safe. */
#ifndef KILN_SERVE_CONTROL_HELD_H
#define KILN_SERVE_CONTROL_HELD_H

#include <stdatomic.h>

#include "serve/served.h"

/* A thread that frees versions, so that neither the event loop nor a worker has to. */
typedef struct kiln_reaper kiln_reaper;

/* It lives in `arena`, which needs a guard and must outlive every reference. */
kiln_status *kiln_reaper_create(kiln_arena *arena, kiln_reaper **out);
/* These go around loading. The second blocks until the versions that have no reference left are
 * freed, and the process has given its unused memory back to the OS. */
void kiln_reaper_begin(kiln_reaper *reaper);
void kiln_reaper_settle(kiln_reaper *reaper);

/* It lives in `config.arena`, which is its own. */
typedef struct kiln_held {
  kiln_served served;
  kiln_config config;
  uint64_t stamp; /* of the config and files that it was loaded from */
  atomic_size_t references;
  kiln_reaper *reaper;
  struct kiln_held *next; /* the reaper's own */
} kiln_held;

/* Empty, with one reference. */
kiln_status *kiln_held_create(kiln_reaper *reaper, kiln_held **out);
kiln_held *kiln_held_retain(kiln_held *held);
/* Takes a kiln_held, as kiln_arena_defer hands it over. Never blocks. */
void kiln_held_release(void *argument);

#endif
