/* Lends the threads of a phase to code that expects a blocking parallel loop.
 *
 * Each tile of the phase joins the crew. The first leads: it runs that code, and its loops share
 * their parts with whichever others have come. It never waits for one to come, so the pool may give
 * the phase any number of seats. */
#ifndef KILN_RUNTIME_CREW_H
#define KILN_RUNTIME_CREW_H

#include <stdatomic.h>

#include "base/common.h"

/* Zeroed before the phase. */
typedef struct kiln_crew {
  _Alignas(KILN_CACHE_LINE) atomic_uint news; /* changes with each loop, and at the end */
  atomic_bool has_leader, is_dismissed;
  atomic_size_t untaken;
  void (*part)(void *user, size_t index);
  void *user;
  size_t count;
  _Alignas(KILN_CACHE_LINE) atomic_uint unfinished;
} kiln_crew;

/* True for the leader, which must dismiss the crew. The others help, and then return false. */
bool kiln_crew_join(kiln_crew *crew);

/* For the leader. */
void kiln_crew_share(kiln_crew *crew, size_t count, void (*part)(void *user, size_t index),
                     void *user);
void kiln_crew_dismiss(kiln_crew *crew);

#endif
