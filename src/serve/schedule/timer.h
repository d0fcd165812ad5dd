/* One-shot timers on a shared thread, which sleeps while none is set. Thread-safe. */
#ifndef KILN_SERVE_SCHEDULE_TIMER_H
#define KILN_SERVE_SCHEDULE_TIMER_H

#include "base/arena.h"

#define KILN_NEVER UINT64_MAX

/* Saturates at KILN_NEVER. */
static inline uint64_t kiln_later_by_us(uint64_t ns, uint64_t us) {
  return us < (KILN_NEVER - ns) / 1000 ? ns + us * 1000 : KILN_NEVER;
}

typedef struct kiln_timers kiln_timers;
typedef struct kiln_timer kiln_timer;

/* They live in `arena`, which needs a guard and must outlive each timer. */
kiln_timers *kiln_timers_create(kiln_arena *arena);

/* The timer lives in `arena`, which needs a guard. Destroying the arena stops the timer and waits
 * for a call in progress, so create the timer after whatever `fire` uses. `fire` must not block. */
kiln_status *kiln_timer_create(kiln_arena *arena, kiln_timers *timers, void (*fire)(void *user),
                               void *user, kiln_timer **out);

/* Makes the timer fire at `at_ns`, by kiln_now_ns, unless it is set to fire sooner. So `fire` looks
 * for what is due, which may be nothing, and asks again for what is not. Cheap if nothing changes.
 * May be called under a lock that `fire` takes. */
void kiln_timer_fire_by(kiln_timer *timer, uint64_t at_ns);

#endif
