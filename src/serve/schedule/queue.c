#include "serve/schedule/queue.h"

#include "base/clock.h"
#include "base/thread.h"
#include "serve/schedule/batch.h"
#include "serve/schedule/batching.h"
#include "serve/schedule/waiting.h"
#include "serve/tensors.h"

/* Handing a ticket to a worker and back takes tens of microseconds, so the smallest tickets of
 * quick models run on the caller's thread. Time can depend on the input, so such a run is cut short
 * if it proves slow, and the next tickets go to the workers. */
enum {
  QUICK_NS = 100000,
  QUICK_TIMEOUT_NS = 1000000,
  QUICK_BYTES = 20000,
  TICKETS_AFTER_SLOW_RUN = 64,
};

/* The least time between two looks at every waiting ticket, for each of them. */
enum { SWEEP_NS_PER_TICKET = 200 };

/* A ticket's `done` may let go of the model, so code that has called it touches the queue no more,
 * unless the queue's destruction waits for that code. */
struct kiln_queue {
  kiln_engine *engine;
  const kiln_served *served;
  const kiln_signature *signature;
  kiln_timer *timer;
  int priority;
  bool quick, keeps_order;

  kiln_mutex lock; /* guards the rest, and the queue's own fields in each ticket that is not done */
  kiln_waiting waiting;
  size_t pending; /* `waiting.count`, as the statistics last heard it */
  LIST_HEAD(, kiln_batch) running;
  int free_slots, tickets_before_quick;
  struct kiln_tickets arrivals; /* with `keeps_order`: all that are not done */
  bool delivering;
  kiln_condition delivered;
};

/* A worker that waited for a run of its own might be the one that all other runs wait for. */
static _Thread_local bool on_worker;

/* ---- Ending tickets ---- */

static void call_done(struct kiln_tickets *tickets) {
  for (kiln_ticket *ticket = TAILQ_FIRST(tickets), *next; ticket; ticket = next) {
    next = TAILQ_NEXT(ticket, link);
    ticket->done(ticket->user);
  }
}

/* Keeps back from `ended` those that have an answer, and adds those whose turn has come. A refusal
 * overtakes, so that a time-out is heard of on time. */
static void order(kiln_queue *queue, struct kiln_tickets *ended) {
  for (kiln_ticket *ticket = TAILQ_FIRST(ended), *next; ticket; ticket = next) {
    next = TAILQ_NEXT(ticket, link);
    ticket->settled = !ticket->status || ticket->times.compute_start;
    if (ticket->settled)
      TAILQ_REMOVE(ended, ticket, link);
    else
      TAILQ_REMOVE(&queue->arrivals, ticket, arrival);
  }
  kiln_ticket *first;
  while (!queue->delivering && (first = TAILQ_FIRST(&queue->arrivals)) && first->settled) {
    TAILQ_REMOVE(&queue->arrivals, first, arrival);
    TAILQ_INSERT_TAIL(ended, first, link);
  }
}

static void unlock_and_end(kiln_queue *queue, struct kiln_tickets *ended) {
  const int change = (int)queue->waiting.count - (int)queue->pending;
  if (change) kiln_statistics_pending(queue->served->statistics, change);
  queue->pending = queue->waiting.count;

  if (queue->keeps_order) order(queue, ended);
  /* One thread at a time delivers answers, or two could swap them on their way out. */
  while (queue->keeps_order && !queue->delivering && !TAILQ_EMPTY(ended)) {
    queue->delivering = true;
    kiln_mutex_unlock(&queue->lock);
    call_done(ended);
    TAILQ_INIT(ended);
    kiln_mutex_lock(&queue->lock);
    queue->delivering = false;
    kiln_condition_signal(&queue->delivered);
    order(queue, ended);
  }
  kiln_mutex_unlock(&queue->lock);
  call_done(ended);
}

static void note_stages(kiln_ticket *ticket, kiln_timestamps stages) {
  stages.received = ticket->times.received;
  stages.queued = ticket->times.queued;
  ticket->times = stages;
}

/* Consumes `status`. One member's data may be what failed, so each member of several runs again. */
static void end_batch(kiln_queue *queue, kiln_batch *batch, kiln_status *status, uint64_t now_ns,
                      struct kiln_tickets *ended) {
  LIST_REMOVE(batch, link);
  batch->queue = NULL;
  queue->free_slots++;
  kiln_ticket *ticket;
  while ((ticket = TAILQ_FIRST(&batch->members))) {
    TAILQ_REMOVE(&batch->members, ticket, link);
    if (status) ticket->batch = NULL;
    if (status && !kiln_ticket_is_wanted(ticket, now_ns)) {
      ticket->status = kiln_ticket_unwanted(ticket);
    } else if (status && batch->count > 1) {
      kiln_waiting_return(&queue->waiting, ticket);
      continue;
    } else {
      ticket->status = kiln_status_clone(status);
      note_stages(ticket, batch->times);
    }
    TAILQ_INSERT_TAIL(ended, ticket, link);
  }
  kiln_status_free(status);
}

/* ---- Running on the workers ---- */

/* Stops the run once no member wants it. Returns the next deadline of a member that does. */
static uint64_t review(kiln_batch *batch, uint64_t now_ns) {
  uint64_t next_ns = KILN_NEVER;
  bool wanted = false;
  const kiln_ticket *ticket;
  TAILQ_FOREACH(ticket, &batch->members, link) {
    if (!kiln_ticket_is_wanted(ticket, now_ns)) continue;
    wanted = true;
    if (ticket->deadline_ns) next_ns = KILN_MIN(next_ns, ticket->deadline_ns);
  }
  if (!wanted && batch->run) kiln_run_cancel(batch->run);
  return next_ns;
}

static void on_run_end(void *user, kiln_run *run);

/* Lets go of the lock while it copies inputs. */
static void start(kiln_queue *queue, kiln_batch *batch, uint64_t *now_ns,
                  struct kiln_tickets *ended) {
  batch->queue = queue;
  batch->times.compute_start = *now_ns;
  LIST_INSERT_HEAD(&queue->running, batch, link);
  queue->free_slots--;
  if (batch->count > 1) kiln_mutex_unlock(&queue->lock);
  kiln_status *status = kiln_batch_join(batch);
  if (batch->count > 1) {
    kiln_mutex_lock(&queue->lock);
    *now_ns = kiln_now_ns();
  }
  batch->times.input_end = *now_ns;
  batch->request.signature = queue->signature->name;
  batch->request.priority = queue->priority;
  if (!status)
    status =
        kiln_model_start(queue->served->model, &batch->request, on_run_end, batch, &batch->run);
  if (status) {
    end_batch(queue, batch, status, *now_ns, ended);
    kiln_batch_release(batch);
  } else {
    queue->engine->running++;
    review(batch, *now_ns);
  }
}

/* Every change ends here: starts what can start, unlocks, and ends the tickets in `ended`. */
static void advance(kiln_queue *queue, uint64_t now_ns, struct kiln_tickets *ended) {
  while (queue->free_slots && queue->waiting.count) {
    struct kiln_tickets members = TAILQ_HEAD_INITIALIZER(members);
    kiln_timer_fire_by(queue->timer, kiln_waiting_take(&queue->waiting, now_ns, &members, ended));
    if (TAILQ_EMPTY(&members)) break;
    kiln_batch *batch = kiln_batch_create(queue->signature, &members);
    if (batch) start(queue, batch, &now_ns, ended);
    kiln_ticket *stranded;
    TAILQ_FOREACH(stranded, &members, link) stranded->status = kiln_out_of_memory();
    TAILQ_CONCAT(ended, &members, link);
  }
  unlock_and_end(queue, ended);
}

static void count_execution(const kiln_queue *queue, int64_t rows, const kiln_timestamps *times) {
  kiln_statistics_batch(queue->served->statistics, (size_t)KILN_MAX(rows, 1), times);
}

static void on_run_end(void *user, kiln_run *run) {
  kiln_batch *batch = user;
  kiln_queue *queue = batch->queue;
  on_worker = true;
  kiln_status *status = kiln_run_wait(run);
  batch->times.output_start = kiln_now_ns();
  if (!status) status = kiln_batch_split(batch);
  const uint64_t now_ns = batch->times.compute_end = kiln_now_ns();
  if (!status) count_execution(queue, batch->rows, &batch->times);

  struct kiln_tickets ended = TAILQ_HEAD_INITIALIZER(ended);
  kiln_mutex_lock(&queue->lock);
  queue->engine->running--;
  end_batch(queue, batch, status, now_ns, &ended);
  advance(queue, now_ns, &ended);
  /* Last, so that no other thread has to wait for this callback in order to release the run. */
  kiln_batch_release(batch);
}

static void on_timer(void *user) {
  kiln_queue *queue = user;
  struct kiln_tickets ended = TAILQ_HEAD_INITIALIZER(ended);
  kiln_mutex_lock(&queue->lock);
  const uint64_t now_ns = kiln_now_ns();
  uint64_t next_ns = kiln_waiting_expire(&queue->waiting, now_ns, &ended);
  kiln_batch *batch;
  LIST_FOREACH(batch, &queue->running, link) {
    const uint64_t deadline_ns = review(batch, now_ns);
    next_ns = KILN_MIN(next_ns, deadline_ns);
  }
  const uint64_t rested_ns = now_ns + queue->waiting.count * SWEEP_NS_PER_TICKET;
  kiln_timer_fire_by(queue->timer, KILN_MAX(next_ns, rested_ns));
  advance(queue, now_ns, &ended);
}

/* ---- Running on the caller's thread ---- */

static bool may_run_here(kiln_queue *queue, const kiln_ticket *ticket) {
  if (!queue->quick || on_worker || !queue->free_slots || queue->waiting.count ||
      queue->engine->running || ticket->bytes > QUICK_BYTES)
    return false;
  if (!queue->tickets_before_quick) return true;
  queue->tickets_before_quick--;
  return false;
}

/* Lets go of the lock meanwhile. Returns false if the ticket is still to do. */
static bool run_here(kiln_queue *queue, kiln_ticket *ticket, uint64_t *now_ns) {
  queue->free_slots--;
  kiln_mutex_unlock(&queue->lock);
  kiln_request request = kiln_ticket_request(ticket);
  request.signature = queue->signature->name;
  request.priority = queue->priority;
  request.timeout_ns = QUICK_TIMEOUT_NS;
  kiln_status *status = kiln_model_run(queue->served->model, &request, &ticket->run);
  const kiln_timestamps stages = {.compute_start = *now_ns, .compute_end = kiln_now_ns()};
  *now_ns = stages.compute_end;
  if (!status) {
    const kiln_tensor *outputs = kiln_run_outputs(ticket->run, NULL);
    for (size_t i = 0; i < ticket->output_count; i++) ticket->outputs[i] = outputs[i];
    count_execution(queue, ticket->rows, &stages);
  }

  kiln_mutex_lock(&queue->lock);
  queue->free_slots++;
  if (stages.compute_end - stages.compute_start > 4 * QUICK_NS)
    queue->tickets_before_quick = TICKETS_AFTER_SLOW_RUN;
  if (kiln_status_code(status) == KILN_DEADLINE_EXCEEDED) {
    kiln_status_free(status);
    return false;
  }
  ticket->status = status;
  note_stages(ticket, stages);
  return true;
}

/* ---- The calls ---- */

static void lock_and_arrive(kiln_queue *queue, kiln_ticket *ticket) {
  kiln_mutex_lock(&queue->lock);
  if (queue->keeps_order) TAILQ_INSERT_TAIL(&queue->arrivals, ticket, arrival);
}

void kiln_queue_submit(kiln_queue *queue, kiln_ticket *ticket) {
  uint64_t now_ns = ticket->times.queued = kiln_now_ns();
  ticket->rows = queue->served->interface.batched ? kiln_batch_rows(queue->signature, ticket) : 0;
  ticket->bytes = kiln_tensors_footprint(ticket->inputs, ticket->input_count);
  lock_and_arrive(queue, ticket);
  if (!kiln_ticket_is_wanted(ticket, now_ns))
    ticket->status = kiln_ticket_unwanted(ticket);
  else if (!may_run_here(queue, ticket) || !run_here(queue, ticket, &now_ns))
    ticket->status = kiln_waiting_add(&queue->waiting, ticket);

  struct kiln_tickets ended = TAILQ_HEAD_INITIALIZER(ended);
  if (ticket->line) {
    kiln_timer_fire_by(queue->timer, ticket->expiry_ns);
    if (ticket->deadline_ns) kiln_timer_fire_by(queue->timer, ticket->deadline_ns);
  } else {
    TAILQ_INSERT_TAIL(&ended, ticket, link);
  }
  advance(queue, now_ns, &ended);
}

void kiln_queue_pass(kiln_queue *queue, kiln_ticket *ticket) {
  struct kiln_tickets ended = TAILQ_HEAD_INITIALIZER(ended);
  lock_and_arrive(queue, ticket);
  TAILQ_INSERT_TAIL(&ended, ticket, link);
  unlock_and_end(queue, &ended);
}

void kiln_queue_cancel(kiln_queue *queue, kiln_ticket *ticket) {
  struct kiln_tickets ended = TAILQ_HEAD_INITIALIZER(ended);
  const uint64_t now_ns = kiln_now_ns();
  kiln_mutex_lock(&queue->lock);
  ticket->cancelled = true;
  if (ticket->line) {
    kiln_waiting_remove(&queue->waiting, ticket);
    ticket->status = kiln_ticket_unwanted(ticket);
    TAILQ_INSERT_TAIL(&ended, ticket, link);
  } else if (ticket->batch && ticket->batch->queue) {
    review(ticket->batch, now_ns);
  }
  advance(queue, now_ns, &ended);
}

static void destroy(void *argument) {
  kiln_queue *queue = argument;
  kiln_mutex_lock(&queue->lock);
  while (queue->delivering) kiln_condition_wait(&queue->delivered, &queue->lock);
  kiln_mutex_unlock(&queue->lock);
  kiln_condition_destroy(&queue->delivered);
  kiln_mutex_destroy(&queue->lock);
}

kiln_status *kiln_queue_create(const kiln_config *config, kiln_engine *engine,
                               const kiln_served *served, const Kiln__DynamicBatching *batching,
                               uint64_t run_ns, kiln_queue **out) {
  int64_t max_rows;
  KILN_TRY(kiln_batching_review(config, served, batching, &max_rows));
  kiln_queue *queue = *out = KILN_NEW(config->arena, kiln_queue, 1);
  *queue = (kiln_queue){engine, served, served->signature};
  kiln_waiting_init(&queue->waiting, batching, queue->signature, max_rows);
  queue->priority = config->priority;
  queue->quick = run_ns < QUICK_NS && !queue->waiting.delay_us;
  queue->keeps_order = batching && batching->preserve_ordering;
  queue->free_slots = config->instances ? config->instances : kiln_context_threads(engine->context);
  TAILQ_INIT(&queue->arrivals);
  kiln_mutex_init(&queue->lock);
  kiln_condition_init(&queue->delivered);
  kiln_arena_defer(config->arena, destroy, queue);
  return kiln_timer_create(config->arena, engine->timers, on_timer, queue, &queue->timer);
}
