/* The threads of a context. Thread-safe.
 *
 * A job is a series of phases, each of independent tiles. To compute, a thread needs one of the
 * pool's seats. Among the jobs of the highest priority, each gets one seat, the most urgent first,
 * and then they share out the rest; what they cannot use goes to the next priority. Seats move
 * between tiles. A job has no leader: whichever thread ends a phase starts the next. */
#ifndef KILN_RUNTIME_POOL_H
#define KILN_RUNTIME_POOL_H

#include "base/status.h"

typedef struct kiln_pool kiln_pool;
typedef struct kiln_job kiln_job;

#define KILN_NO_DEADLINE UINT64_MAX

/* The caller fills this in, and keeps it in place until the job has ended. */
struct kiln_job {
  /* Called first, and after each phase, while none of the job's tiles run. Sets the number of
   * tiles in the next phase, or 0 to end the job. */
  kiln_status *(*advance)(kiln_job *job, uint32_t *tiles);
  /* `scratch` is what kiln_pool_prepare last asked for, and belongs to this thread. */
  kiln_status *(*run_tile)(kiln_job *job, uint32_t index, void *scratch);
  /* For kiln_pool_start. Called on a worker that holds no seat, and takes over `status`. */
  void (*finish)(kiln_job *job, kiln_status *status);

  int priority;
  uint64_t deadline_ns; /* on the clock of kiln_now_ns */
  size_t width;         /* the most threads that it can use, until kiln_pool_prepare says */
  /* For a job of width 1: the threads of its own that a tile sets to work. Each keeps a seat empty,
   * so there must be fewer than the pool has. */
  size_t guests;

  struct kiln_board *board; /* the pool's own */
};

/* `allocator` must outlive the pool. */
kiln_status *kiln_pool_create(const kiln_allocator *allocator, int threads, kiln_pool **out);
/* Keeps the workers on these CPUs. */
kiln_status *kiln_pool_bind(kiln_pool *pool, const kiln_cpu_set *cpus);
/* All jobs must have ended. Accepts NULL. */
void kiln_pool_destroy(kiln_pool *pool);

/* Works on the job, and on no other, until it has ended. */
kiln_status *kiln_pool_run(kiln_pool *pool, kiln_job *job);
/* Leaves the job to the workers. If this fails, `finish` is not called. */
kiln_status *kiln_pool_start(kiln_pool *pool, kiln_job *job);
/* Ends the job at its next tile, even if it is waiting for a seat. Does nothing if it has ended. */
void kiln_pool_cancel(kiln_pool *pool, kiln_job *job);

/* For `advance`: states what the coming phases need. */
kiln_status *kiln_pool_prepare(kiln_pool *pool, kiln_job *job, size_t width, size_t scratch_bytes);

/* For `advance`: whether the job should stop, or its thread's seat is wanted. Long work then
 * returns with one tile that does nothing, and goes on when it is next called. */
bool kiln_pool_should_yield(kiln_pool *pool, const kiln_job *job);

#endif
