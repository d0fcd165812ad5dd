/* Joining tickets into one run along their first axis, and sharing out its outputs. An input whose
 * first size the model fixes, such as a scalar, is not joined: the members have it in common. */
#ifndef KILN_SERVE_SCHEDULE_BATCH_H
#define KILN_SERVE_SCHEDULE_BATCH_H

#include <stdatomic.h>

#include "serve/schedule/ticket.h"

/* The size of the ticket's first axis; 0 if its inputs have none, or disagree. */
int64_t kiln_batch_rows(const kiln_signature *signature, const kiln_ticket *ticket);
/* Whether two tickets that have rows can be members of one batch. */
bool kiln_batch_admits(const kiln_signature *signature, const kiln_ticket *a, const kiln_ticket *b);

/* One thread uses it at a time, but any may release it. */
typedef struct kiln_batch {
  const kiln_signature *signature;
  struct kiln_tickets members;
  size_t count;
  int64_t rows;
  kiln_request request;
  kiln_run *run;

  struct kiln_queue *queue; /* these three are the queue's */
  kiln_timestamps times;
  LIST_ENTRY(kiln_batch) link;

  atomic_size_t references;
  atomic_bool is_in_trace;
  void *joined; /* the data of the joined inputs */
  size_t joined_bytes;
  kiln_tensor tensors[]; /* the request's inputs, and then its outputs */
} kiln_batch;

/* Takes over `members`, and sets the `batch` of each. The caller has the one reference. NULL, with
 * nothing changed, if memory ran out. */
kiln_batch *kiln_batch_create(const kiln_signature *signature, struct kiln_tickets *members);
/* Fills in `request`. Nothing is copied for a lone member. */
kiln_status *kiln_batch_join(kiln_batch *batch);
/* After a run that succeeded: points each member's outputs at its rows, and gives it a reference.
 * A failure changes no member. */
kiln_status *kiln_batch_split(kiln_batch *batch);
/* The last reference takes the run with it. Accepts NULL. */
void kiln_batch_release(kiln_batch *batch);

#endif
