/* One request as schedulers see it: tensors in the model's own names and shapes. */
#ifndef KILN_SERVE_SCHEDULE_TICKET_H
#define KILN_SERVE_SCHEDULE_TICKET_H

#include <sys/queue.h>

#include "serve/monitor/trace_forms.h"

/* Set the first group of fields, and zero the rest. It and all that it points to must stay in
 * place until it is done. Then release it. */
typedef struct kiln_ticket {
  const kiln_tensor *inputs; /* named; the tickets of one model list them in one order */
  size_t input_count;
  kiln_tensor *outputs; /* at least one; only named at first, and filled in by a success */
  size_t output_count;
  uint64_t priority;    /* Triton's level: 1 is the highest, and 0 the model's default */
  uint64_t timeout_us;  /* Triton's: the longest wait in the queue, if the policy allows; or 0 */
  uint64_t deadline_ns; /* by kiln_now_ns: when nobody wants the answer any more; or 0 */
  void (*done)(void *user); /* called once, on any thread; it must not block */
  void *user;
  bool trace; /* its run is to record slices */

  /* The queue's own. */
  bool cancelled, delayed, settled;
  int64_t rows; /* 0 if it cannot be part of a batch */
  size_t bytes; /* of its inputs */
  uint64_t expiry_ns;
  struct kiln_line *line;   /* where it waits */
  struct kiln_batch *batch; /* which it runs in, and which then holds the outputs */
  kiln_run *run;            /* which holds them instead, if it ran at once and alone */
  struct kiln_ticket *partner;
  TAILQ_ENTRY(kiln_ticket) link, arrival;

  /* For once it is done. */
  kiln_status *status;
  kiln_timestamps times;
} kiln_ticket;

TAILQ_HEAD(kiln_tickets, kiln_ticket);

kiln_request kiln_ticket_request(const kiln_ticket *ticket);
/* False once it is cancelled, or its deadline has passed. */
bool kiln_ticket_is_wanted(const kiln_ticket *ticket, uint64_t now_ns);
/* The status that says which of those it was. */
kiln_status *kiln_ticket_unwanted(const kiln_ticket *ticket);

/* Adds what ran for a ticket that is done. A batch gives its run to the first member that asks. */
void kiln_ticket_add_to_trace(const kiln_ticket *ticket, kiln_trace *trace);

/* Frees the status, and the outputs that a queue gave. Accepts a ticket that was never submitted.
 * Takes a void pointer so that it can be deferred on an arena. */
void kiln_ticket_release(void *argument);

#endif
