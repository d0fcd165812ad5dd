#include "serve/queue.h"

#include "base/clock.h"
#include "base/thread.h"

/* Handing a job to a worker and back takes tens of microseconds, so the smallest jobs of quick
 * models run on the caller's thread. Time can depend on the input, so such a run is cut short if
 * it proves slow, and the next jobs go to the workers. */
enum {
  QUICK_NS = 100000,
  QUICK_TIMEOUT_NS = 1000000,
  QUICK_BYTES = 16384,
  JOBS_AFTER_SLOW_RUN = 64,
};

struct kiln_queue {
  kiln_engine *engine;
  kiln_model *model;
  int priority;
  bool quick;
  atomic_int jobs_before_quick;
  kiln_mutex lock; /* guards the rest, and each job's `run`, `waiting` and `cancelled` */
  struct kiln_tickets waiting;
  int waiting_count, free_slots;
};

static void destroy_queue(void *queue) { kiln_mutex_destroy(&((kiln_queue *)queue)->lock); }

void kiln_ticket_release(void *argument) {
  kiln_ticket *ticket = argument;
  kiln_status_free(ticket->status);
  kiln_run_release(ticket->run);
}

static kiln_request request_of(const kiln_queue *queue, const kiln_ticket *ticket) {
  return (kiln_request){
      sizeof(kiln_request), NULL,           ticket->inputs, ticket->input_count, ticket->outputs,
      ticket->output_count, queue->priority};
}

static void take_outputs(kiln_ticket *ticket) {
  for (size_t i = 0; !ticket->status && i < ticket->output_count; i++)
    ticket->outputs[i] = kiln_run_outputs(ticket->run, NULL)[i];
}

kiln_status *kiln_queue_create(const kiln_config *config, kiln_engine *engine,
                               const kiln_served *served, const Kiln__DynamicBatching *batching,
                               uint64_t run_ns, kiln_queue **out) {
  (void)batching;
  kiln_arena *arena = config->arena;
  kiln_queue *queue = *out = KILN_NEW(arena, kiln_queue, 1);
  *queue = (kiln_queue){engine, served->model, config->priority, .quick = run_ns < QUICK_NS};
  queue->free_slots = kiln_context_threads(engine->context);
  TAILQ_INIT(&queue->waiting);
  kiln_mutex_init(&queue->lock);
  kiln_arena_defer(arena, destroy_queue, queue);
  return NULL;
}

static void stop_waiting(kiln_queue *queue, kiln_ticket *job) {
  TAILQ_REMOVE(&queue->waiting, job, link);
  queue->waiting_count--;
  job->line = NULL;
}

static void on_run_end(void *user, kiln_run *run);

/* Starts jobs while there are slots, unlocks the queue, and reports those that could not start. */
static void dispatch_and_unlock(kiln_queue *queue) {
  struct kiln_tickets failed = TAILQ_HEAD_INITIALIZER(failed);
  kiln_ticket *job;
  while (queue->free_slots && (job = TAILQ_FIRST(&queue->waiting))) {
    stop_waiting(queue, job);
    const kiln_request request = request_of(queue, job);
    job->status = kiln_model_start(queue->model, &request, on_run_end, job, &job->run);
    if (job->status) {
      TAILQ_INSERT_TAIL(&failed, job, link);
    } else {
      queue->free_slots--;
      queue->engine->running++;
    }
  }
  kiln_mutex_unlock(&queue->lock);
  while ((job = TAILQ_FIRST(&failed))) {
    TAILQ_REMOVE(&failed, job, link);
    job->done(job->user);
  }
}

static void on_run_end(void *user, kiln_run *run) {
  kiln_ticket *job = user;
  kiln_queue *queue = (void *)job->batch;
  kiln_status *status = kiln_run_wait(run);
  kiln_mutex_lock(&queue->lock);
  job->status = status;
  take_outputs(job);
  queue->free_slots++;
  queue->engine->running--;
  dispatch_and_unlock(queue);
  job->done(job->user);
}

/* Returns false if the job is still to do. */
static bool run_here(kiln_queue *queue, kiln_ticket *job) {
  size_t bytes = 0;
  for (size_t i = 0; i < job->input_count; i++) bytes += job->inputs[i].bytes;
  if (!queue->quick || bytes > QUICK_BYTES || queue->engine->running) return false;
  if (queue->jobs_before_quick > 0) {
    queue->jobs_before_quick--;
    return false;
  }
  kiln_request request = request_of(queue, job);
  request.timeout_ns = QUICK_TIMEOUT_NS;
  const uint64_t start_ns = kiln_now_ns();
  kiln_run *run;
  kiln_status *status = kiln_model_run(queue->model, &request, &run);
  if (kiln_now_ns() - start_ns > 4 * QUICK_NS) queue->jobs_before_quick = JOBS_AFTER_SLOW_RUN;
  if (kiln_status_code(status) == KILN_DEADLINE_EXCEEDED) {
    kiln_status_free(status);
    return false;
  }
  kiln_mutex_lock(&queue->lock);
  job->status = status;
  job->run = run;
  take_outputs(job);
  kiln_mutex_unlock(&queue->lock);
  return true;
}

static kiln_status *cancelled(void) {
  return kiln_errorf(KILN_CANCELLED, "the request was cancelled");
}

void kiln_queue_submit(kiln_queue *queue, kiln_ticket *job) {
  job->batch = (void *)queue;
  if (!run_here(queue, job)) {
    kiln_mutex_lock(&queue->lock);
    if (!job->cancelled && queue->waiting_count < 1024) {
      TAILQ_INSERT_TAIL(&queue->waiting, job, link);
      queue->waiting_count++;
      job->line = (void *)queue;
      dispatch_and_unlock(queue);
      return;
    }
    job->status = job->cancelled ? cancelled()
                                 : kiln_errorf(KILN_UNAVAILABLE,
                                               "Exceeds maximum queue size of %d requests", 1024);
    kiln_mutex_unlock(&queue->lock);
  }
  job->done(job->user);
}

void kiln_queue_cancel(kiln_queue *queue, kiln_ticket *job) {
  kiln_mutex_lock(&queue->lock);
  const bool was_waiting = job->line;
  job->cancelled = true;
  if (was_waiting) stop_waiting(queue, job);
  if (job->run) kiln_run_cancel(job->run);
  kiln_mutex_unlock(&queue->lock);
  if (!was_waiting) return;
  job->status = cancelled();
  job->done(job->user);
}
