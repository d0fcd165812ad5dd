/* Where threads meet to work on one job: the lock-free half of the pool.
 *
 * Boards belong to the pool and outlast their jobs, so a job can end without waiting for a thread
 * that was only looking for its next tile. A thread may touch the job only while it holds a tile.
 */
#ifndef KILN_RUNTIME_BOARD_H
#define KILN_RUNTIME_BOARD_H

#include "base/memory.h"
#include "base/thread.h"
#include "runtime/lanes.h"
#include "runtime/pool.h"

typedef struct kiln_board {
  /* Under the pool's lock. */
  struct kiln_board *next, *previous;
  int64_t priority;
  uint64_t deadline_ns;
  size_t width, share, guests;
  size_t holders;  /* threads that have a lane, and the job until its status is taken */
  bool *occupied;  /* per lane */
  bool has_caller; /* a blocking caller, for whom lane 0 is kept */
  bool ended;
  kiln_mutex *lock;
  kiln_condition changed; /* for the caller, and for threads that gave up spinning */

  /* Written only while no tile is held. */
  _Alignas(KILN_CACHE_LINE) kiln_job *job;
  kiln_buffer *scratch;
  size_t scratch_stride;
  bool begun; /* until then, the one tile on the board stands for "call advance" */
  size_t advancing_lane;

  _Atomic(kiln_status *) failure; /* the first; tiles are skipped from then on */
  atomic_size_t quota;            /* threads in lanes from this one on must leave */
  atomic_size_t span;             /* the highest quota so far: no lane beyond has tiles */
  atomic_uint parked;

  _Alignas(KILN_CACHE_LINE) atomic_uint news; /* changes when there is cause to look again */
  _Alignas(KILN_CACHE_LINE) atomic_uint unfinished;
  kiln_lane lanes[];
} kiln_board;

/* NULL if memory ran out. `lock` is the pool's. */
kiln_board *kiln_board_create(const kiln_allocator *allocator, size_t lanes, kiln_mutex *lock);
void kiln_board_destroy(kiln_board *board, const kiln_allocator *allocator, size_t lanes);

/* These two need the lock. */
void kiln_board_open(kiln_board *board, kiln_job *job);
void kiln_board_announce(kiln_board *board);

/* Takes over `status`. */
void kiln_board_fail(kiln_board *board, kiln_status *status);

typedef enum kiln_turn {
  KILN_TURN_AGAIN,
  KILN_TURN_DISMISSED, /* the thread must give up its lane */
  KILN_TURN_ENDED,     /* this thread has done the job's last work */
} kiln_turn;

/* Runs one tile, or waits until there may be one. */
kiln_turn kiln_board_take_turn(kiln_board *board, size_t lane, size_t seat);

/* Returns false if `*word` was still `seen` after `limit_ns`. */
bool kiln_spin_while_equal(const atomic_uint *word, unsigned seen, uint64_t limit_ns);

#endif
