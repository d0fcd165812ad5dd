/* The ways off the loop. */
#include <stdlib.h>

#include "net/loop.h"

enum { MOST_BLOCKING_THREADS = 32 };

typedef struct kiln_offloaded {
  kiln_loop *loop;
  void (*work)(void *), (*after)(void *);
  void *argument;
  uv_work_t request; /* on a helper; the rest is for a thread of its own */
  uv_thread_t thread;
  kiln_task ended;
  STAILQ_ENTRY(kiln_offloaded) link;
} offloaded;

/* If memory runs out, does the work here and returns NULL. */
static offloaded *create(kiln_loop *loop, void (*work)(void *), void (*after)(void *),
                         void *argument) {
  offloaded *o = malloc(sizeof *o);
  if (o) {
    *o = (offloaded){loop, work, after, argument, {.data = o}};
    return o;
  }
  work(argument);
  if (after) after(argument);
  return NULL;
}

static void finish(offloaded *o) {
  if (o->after) o->after(o->argument);
  free(o);
}

/* ---- On libuv's helpers ---- */

static void run_on_helper(uv_work_t *request) {
  const offloaded *o = request->data;
  o->work(o->argument);
}

static void end_on_helper(uv_work_t *request, int status) {
  (void)status;
  finish(request->data);
}

static void give_to_helper(offloaded *o) {
  uv_queue_work(&o->loop->uv, &o->request, run_on_helper, end_on_helper);
}

void kiln_loop_offload(kiln_loop *loop, void (*work)(void *), void (*after)(void *),
                       void *argument) {
  offloaded *o = create(loop, work, after, argument);
  if (o) give_to_helper(o);
}

/* ---- On a thread of its own ---- */

static void run_on_thread(void *argument) {
  offloaded *o = argument;
  o->work(o->argument);
  kiln_loop_post(o->loop, &o->ended);
}

static void start_threads(kiln_loop *loop) {
  for (offloaded *o;
       loop->blocking_threads < MOST_BLOCKING_THREADS && (o = STAILQ_FIRST(&loop->blocking));) {
    STAILQ_REMOVE_HEAD(&loop->blocking, link);
    if (uv_thread_create(&o->thread, run_on_thread, o))
      give_to_helper(o);
    else
      loop->blocking_threads++;
  }
  (loop->blocking_threads ? uv_ref : uv_unref)((uv_handle_t *)&loop->wake);
}

static void end_on_thread(void *argument) {
  offloaded *o = argument;
  uv_thread_join(&o->thread);
  o->loop->blocking_threads--;
  start_threads(o->loop);
  finish(o);
}

void kiln_loop_offload_blocking(kiln_loop *loop, void (*work)(void *), void (*after)(void *),
                                void *argument) {
  offloaded *o = create(loop, work, after, argument);
  if (!o) return;
  o->ended = (kiln_task){end_on_thread, o};
  STAILQ_INSERT_TAIL(&loop->blocking, o, link);
  start_threads(loop);
}

/* ---- Wherever suits the size ---- */

static void place_step(void *argument) {
  const kiln_hop *hop = argument;
  if (hop->bytes == KILN_LOOP_BLOCKS)
    kiln_loop_offload_blocking(hop->loop, hop->step, NULL, hop->argument);
  else if (hop->bytes > KILN_LOOP_SMALL_BYTES)
    kiln_loop_offload(hop->loop, hop->step, NULL, hop->argument);
  else
    hop->step(hop->argument);
}

void kiln_loop_continue(kiln_loop *loop, kiln_hop *hop, size_t bytes, void (*step)(void *),
                        void *argument) {
  *hop = (kiln_hop){{place_step, hop}, loop, bytes, step, argument};
  if (kiln_loop_is_current(loop))
    place_step(hop);
  else
    kiln_loop_post(loop, &hop->task);
}
