/* Lets the requests of a sequence into an ensemble one at a time, since steps could reorder them.
 * A server has one, so that the order holds while an ensemble is reloaded. Thread-safe. */
#ifndef KILN_SERVE_SCHEDULE_TURNSTILE_H
#define KILN_SERVE_SCHEDULE_TURNSTILE_H

#include "base/arena.h"

typedef struct kiln_turnstile kiln_turnstile;

/* One request's place in line. It stays where it is until it has left. */
typedef struct kiln_entrant {
  struct kiln_inference *inference;
  struct kiln_entrant *successor;
} kiln_entrant;

/* It lives in `arena`, which needs a guard. */
kiln_turnstile *kiln_turnstile_create(kiln_arena *arena);

/* Unless it is the request's turn, its predecessor gets it from kiln_turnstile_leave, perhaps
 * before this returns, and until then it counts as pending. */
kiln_status *kiln_turnstile_enter(kiln_turnstile *turnstile, kiln_entrant *place, bool *its_turn);
/* Returns the request whose turn it now is, or NULL. */
struct kiln_inference *kiln_turnstile_leave(kiln_turnstile *turnstile, kiln_entrant *place);

#endif
