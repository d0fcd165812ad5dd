/* The work that waits for one model. A few jobs run at once, and the rest wait their turn, first
 * come first served, holding no activation memory. Thread-safe. */
#ifndef KILN_SERVE_QUEUE_H
#define KILN_SERVE_QUEUE_H

#include <stdatomic.h>
#include <sys/queue.h>

#include "base/arena.h"

enum { KILN_QUEUE_MAX_WAITING = 1024 };

/* What all of a server's queues share. */
typedef struct kiln_engine {
  kiln_context *context;
  atomic_int running;
} kiln_engine;

typedef struct kiln_queue kiln_queue;

/* Set the first three fields, and zero the rest. */
typedef struct kiln_job {
  kiln_request request;
  void (*done)(void *user); /* called once, on any thread; it must not block */
  void *user;
  /* Once it is done, the caller frees `status` and releases `run`. */
  kiln_status *status;
  kiln_run *run;
  /* The queue's own. */
  bool waiting, cancelled;
  kiln_queue *queue;
  TAILQ_ENTRY(kiln_job) link;
} kiln_job;

/* `run_ns` is how long a small run takes. The queue lives in `arena`, which needs a guard and must
 * outlive every job. */
kiln_queue *kiln_queue_create(kiln_arena *arena, kiln_engine *engine, kiln_model *model,
                              int priority, uint64_t run_ns);

/* Returns within about a millisecond. A job that is cheaper than a change of threads, or that is
 * refused, is done before this returns. */
void kiln_queue_submit(kiln_queue *queue, kiln_job *job);
/* Ends the job early, unless it is done. May come before the job is submitted, and come again. */
void kiln_queue_cancel(kiln_queue *queue, kiln_job *job);

#endif
