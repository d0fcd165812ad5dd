#include "runtime/crew.h"

#include "runtime/board.h"

/* A helper that is given nothing for this long goes back to the pool. */
enum { PATIENCE_NS = 2 * 1000 * 1000 };

/* The loop's fields are read only once a part is taken, as the leader then cannot move on. */
static void take_parts(kiln_crew *crew) {
  for (size_t left = atomic_load(&crew->untaken); left;) {
    if (!atomic_compare_exchange_weak(&crew->untaken, &left, left - 1)) continue;
    crew->part(crew->user, crew->count - left);
    atomic_fetch_sub(&crew->unfinished, 1);
    left = atomic_load(&crew->untaken);
  }
}

bool kiln_crew_join(kiln_crew *crew) {
  if (!atomic_exchange(&crew->has_leader, true)) return true;
  unsigned seen;
  do {
    seen = atomic_load(&crew->news);
    take_parts(crew);
  } while (!atomic_load(&crew->is_dismissed) &&
           kiln_spin_while_equal(&crew->news, seen, PATIENCE_NS));
  return false;
}

void kiln_crew_share(kiln_crew *crew, size_t count, void (*part)(void *user, size_t index),
                     void *user) {
  crew->part = part;
  crew->user = user;
  crew->count = count;
  atomic_store(&crew->unfinished, (unsigned)count);
  atomic_store(&crew->untaken, count);
  atomic_fetch_add(&crew->news, 1);
  take_parts(crew);
  for (unsigned left; (left = atomic_load(&crew->unfinished));)
    kiln_spin_while_equal(&crew->unfinished, left, PATIENCE_NS);
}

void kiln_crew_dismiss(kiln_crew *crew) {
  atomic_store(&crew->is_dismissed, true);
  atomic_fetch_add(&crew->news, 1);
}
