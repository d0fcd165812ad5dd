/* One request of a sequence as the model gets it: with its control inputs, and the state that the
 * request before it left. A turn is used by one thread at a time. */
#ifndef KILN_SERVE_SCHEDULE_TURN_H
#define KILN_SERVE_SCHEDULE_TURN_H

#include "serve/config/hidden.h"
#include "serve/inference.h"

typedef struct kiln_turn {
  const kiln_hidden *hidden;
  kiln_inference *inference;
  kiln_ticket ticket;         /* the inference's tensors, and then the hidden ones */
  kiln_tensor *state_inputs;  /* within the ticket's */
  const kiln_tensor **states; /* the ticket's output for each state */
} kiln_turn;

/* Sets up all but the ticket's `done` and `user`, with the initial state. The turn lives in the
 * inference's arena, which needs a guard. */
kiln_status *kiln_turn_prepare(kiln_turn *turn, const kiln_hidden *hidden,
                               kiln_inference *inference);

/* Feeds it a state that kiln_turn_keep made, which must last until the ticket is done. */
void kiln_turn_resume(kiln_turn *turn, const kiln_tensor *state);

/* After a success, copies the new state, so that it does not hold on to a whole run's memory.
 * `*out` is for `free`, and is NULL if the model has no state. */
kiln_status *kiln_turn_keep(kiln_turn *turn, kiln_tensor **out);

#endif
