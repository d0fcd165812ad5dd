/* An event loop, and the ways onto it and off it. */
#ifndef KILN_NET_LOOP_H
#define KILN_NET_LOOP_H

#include <stdatomic.h>
#include <sys/queue.h>
#include <uv.h>

#include "base/thread.h"

/* Its owner keeps it in place until `run` is called. */
typedef struct kiln_task {
  void (*run)(void *argument);
  void *argument;
  struct kiln_task *next;
} kiln_task;

typedef struct kiln_loop {
  uv_loop_t uv;
  uv_thread_t thread;
  int wake_fd;
  uv_poll_t wake;
  atomic_int posting; /* threads that may still write to `wake_fd` */
  kiln_mutex lock;
  kiln_task *first, **tail;
  STAILQ_HEAD(, kiln_offloaded) blocking; /* waiting for a thread */
  int blocking_threads;
} kiln_loop;

/* The calling thread becomes the loop's. `*loop` stays in place until kiln_loop_run returns. */
kiln_status *kiln_loop_init(kiln_loop *loop);
/* Runs until no handle or offloaded work is left, and then frees what the loop holds. */
void kiln_loop_run(kiln_loop *loop);

/* These two may be called from any thread. Posting alone does not keep the loop running. */
bool kiln_loop_is_current(const kiln_loop *loop);
void kiln_loop_post(kiln_loop *loop, kiln_task *task);

/* Work on up to this many bytes of text takes about as long as a change of threads. */
enum { KILN_LOOP_SMALL_BYTES = 32768 };
/* In place of a size, for work that may wait or take long. */
#define KILN_LOOP_BLOCKS SIZE_MAX

/* Room for kiln_loop_continue, which is free again once its step has begun. */
typedef struct kiln_hop {
  kiln_task task;
  kiln_loop *loop;
  size_t bytes;
  void (*step)(void *);
  void *argument;
} kiln_hop;

/* Goes on with `step`, which will work through about `bytes`: on the loop if that is little, or
 * else on a helper thread. From any thread, without blocking it. */
void kiln_loop_continue(kiln_loop *loop, kiln_hop *hop, size_t bytes, void (*step)(void *),
                        void *argument);

/* From the loop's thread: calls `work` on a helper thread, and then `after`, unless it is NULL,
 * on the loop. If memory runs out, both are called here and now. */
void kiln_loop_offload(kiln_loop *loop, void (*work)(void *), void (*after)(void *),
                       void *argument);
/* The same for work that may wait or take long. It gets a thread of its own, so that it does not
 * hold up the helpers; beyond a few at once, it waits for its turn. */
void kiln_loop_offload_blocking(kiln_loop *loop, void (*work)(void *), void (*after)(void *),
                                void *argument);

#endif
