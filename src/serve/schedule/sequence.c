/* A sequence is a line of requests, of which only the first can run. While it holds one of the
 * model's slots, that request goes to an ordinary queue, where it is batched with those of other
 * sequences. */
#include "serve/schedule/sequence.h"

#include <inttypes.h>
#include <math.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "serve/schedule/queue.h"
#include "serve/schedule/sequence_id.h"
#include "serve/schedule/turn.h"

enum {
  LONGEST_ID = 1024,
  MAX_BACKLOG = 1024,  /* sequences that wait for a slot */
  MAX_WAITING = 16384, /* requests that wait for a slot, or for the one before them */
};

TAILQ_HEAD(requests, request);
TAILQ_HEAD(sequences, sequence);

typedef struct sequence {
  kiln_sequence_mark id; /* first, as the tree's key */
  struct requests waiting;
  bool running, has_slot;
  bool open;               /* a request without the start flag may join */
  bool started;            /* a request with the start flag has succeeded, and none with the end */
  kiln_tensor *state;      /* NULL unless it is started */
  uint64_t idle_until_ns;  /* while it is in the idle list */
  struct sequences *place; /* the backlog, the idle list or NULL */
  TAILQ_ENTRY(sequence) link;
  char text[];
} sequence;

typedef struct sequencer {
  kiln_scheduler base;
  const kiln_served *served;
  const kiln_log_sink *log;
  kiln_hidden hidden;
  kiln_queue *queue;
  kiln_timer *timer;
  uint64_t idle_us;
  kiln_mutex lock; /* guards the rest, each sequence, and each request's place */
  void *by_id;     /* a tsearch tree */
  size_t sequence_count, free_slots, backlog_count, waiting_count;
  struct sequences backlog, idle; /* the oldest first */
  struct requests expiring;       /* those that wait, and have an expiry */
} sequencer;

typedef struct request {
  kiln_turn turn;
  sequencer *owner;
  sequence *sequence; /* NULL once it has ended */
  bool running;
  uint64_t expiry_ns; /* 0: none */
  /* Of the return from submitting its ticket and that ticket's end, the later one carries on. So a
   * line of requests that each end at once is a loop, not a recursion. */
  atomic_bool halfway;
  TAILQ_ENTRY(request) link, expiry_link;
} request;

/* What was decided under the lock, to be done outside it. */
typedef struct agenda {
  struct requests to_run, to_answer;
} agenda;

#define AGENDA(name) \
  agenda name = {TAILQ_HEAD_INITIALIZER((name).to_run), TAILQ_HEAD_INITIALIZER((name).to_answer)}

static const kiln_sequence_mark *mark_of(const request *r) { return &r->turn.inference->sequence; }

/* ---- Under the lock ---- */

static sequence *find(const sequencer *s, const kiln_sequence_mark *mark) {
  sequence *const *found = tfind(mark, &s->by_id, kiln_sequence_compare);
  return found ? *found : NULL;
}

static void move(sequencer *s, sequence *q, struct sequences *place) {
  if (q->place) TAILQ_REMOVE(q->place, q, link);
  s->backlog_count += (size_t)(place == &s->backlog) - (q->place == &s->backlog);
  q->place = place;
  if (place) TAILQ_INSERT_TAIL(place, q, link);
}

static void set_state(sequence *q, bool started, kiln_tensor *state) {
  free(q->state);
  q->state = state;
  q->started = started;
}

static void free_sequence(void *q) {
  set_state(q, false, NULL);
  free(q);
}

static void give_up_slot(sequencer *s, sequence *q) {
  s->free_slots += q->has_slot;
  q->has_slot = false;
}

static void stop_waiting(sequencer *s, request *r) {
  TAILQ_REMOVE(&r->sequence->waiting, r, link);
  if (r->expiry_ns) TAILQ_REMOVE(&s->expiring, r, expiry_link);
  s->waiting_count--;
  kiln_statistics_pending(s->served->statistics, -1);
}

static void answer(request *r, kiln_status *status, agenda *a) {
  r->sequence = NULL;
  r->turn.inference->ticket.status = status;
  TAILQ_INSERT_TAIL(&a->to_answer, r, link);
}

/* Fails the requests from `r` on that would build on one that was lost, up to the next start. */
static void break_off(sequencer *s, sequence *q, request *r, agenda *a) {
  for (request *next; r && !mark_of(r)->start; r = next) {
    next = TAILQ_NEXT(r, link);
    stop_waiting(s, r);
    answer(r,
           kiln_errorf(KILN_CANCELLED,
                       "sequence %s has ended, since an earlier request in it did not run to its "
                       "end; start it again",
                       kiln_sequence_label(&q->id).text),
           a);
  }
  if (!r) q->open = false;
}

static void run_first(sequencer *s, sequence *q, agenda *a) {
  request *r = TAILQ_FIRST(&q->waiting);
  stop_waiting(s, r);
  move(s, q, NULL);
  r->running = q->running = true;
  if (mark_of(r)->start) set_state(q, false, NULL);
  if (q->state) kiln_turn_resume(&r->turn, q->state);
  TAILQ_INSERT_TAIL(&a->to_run, r, link);
}

/* After any change to `q`: runs it, lets it wait or frees it, and hands out the free slots. */
static void advance(sequencer *s, sequence *q, agenda *a) {
  if (q->running) return;
  if (!TAILQ_EMPTY(&q->waiting)) {
    if (q->has_slot)
      run_first(s, q, a);
    else if (!q->place)
      move(s, q, &s->backlog);
  } else if (q->open) {
    q->idle_until_ns = kiln_later_by_us(kiln_now_ns(), s->idle_us);
    move(s, q, &s->idle);
    kiln_timer_fire_by(s->timer, q->idle_until_ns);
  } else {
    move(s, q, NULL);
    give_up_slot(s, q);
    tdelete(q, &s->by_id, kiln_sequence_compare);
    s->sequence_count--;
    free_sequence(q);
  }
  while (s->free_slots && (q = TAILQ_FIRST(&s->backlog))) {
    s->free_slots--;
    q->has_slot = true;
    run_first(s, q, a);
  }
}

/* Ends a request that waits, and so its sequence. */
static void drop(sequencer *s, request *r, kiln_status *status, agenda *a) {
  sequence *q = r->sequence;
  request *next = TAILQ_NEXT(r, link);
  stop_waiting(s, r);
  answer(r, status, a);
  break_off(s, q, next, a);
  advance(s, q, a);
}

static kiln_status *add_sequence(sequencer *s, const kiln_sequence_mark *mark, sequence **out) {
  if (s->backlog_count >= MAX_BACKLOG)
    return kiln_errorf(KILN_UNAVAILABLE,
                       "Exceeds maximum queue size: %d sequences wait for a slot of model '%s'",
                       MAX_BACKLOG, s->served->name);
  sequence *q = calloc(1, sizeof *q + mark->text.size);
  if (!q) return kiln_out_of_memory();
  q->id = (kiln_sequence_mark){mark->number, {q->text, mark->text.size}};
  if (mark->text.size) memcpy(q->text, mark->text.data, mark->text.size);
  TAILQ_INIT(&q->waiting);
  if (!tsearch(q, &s->by_id, kiln_sequence_compare)) {
    free(q);
    return kiln_out_of_memory();
  }
  s->sequence_count++;
  *out = q;
  return NULL;
}

static kiln_status *admit(sequencer *s, request *r, agenda *a) {
  const kiln_sequence_mark *mark = mark_of(r);
  const kiln_ticket *ticket = &r->turn.inference->ticket;
  sequence *q = find(s, mark);
  if (!mark->start && !(q && q->open))
    return kiln_invalid(
        "inference request for sequence %s to model '%s' must specify the START flag on the first "
        "request of the sequence; if that was sent, the sequence has since ended, lost a request "
        "or been idle for %" PRIu64 " microseconds, or the model was loaded anew",
        kiln_sequence_label(mark).text, s->served->name, s->idle_us);
  if (!q) KILN_TRY(add_sequence(s, mark, &q));
  if (mark->start && q->open)
    kiln_log(s->log, KILN_LOG_WARNING, "model '%s': sequence %s starts again before it has ended",
             s->served->name, kiln_sequence_label(mark).text);

  const bool must_wait = q->running || !(q->has_slot || s->free_slots);
  q->open = !mark->end;
  r->sequence = q;
  r->turn.inference->scheduled = r;
  TAILQ_INSERT_TAIL(&q->waiting, r, link);
  if (r->expiry_ns) TAILQ_INSERT_TAIL(&s->expiring, r, expiry_link);
  s->waiting_count++;
  kiln_statistics_pending(s->served->statistics, 1);
  if (ticket->cancelled) {
    drop(s, r, kiln_ticket_unwanted(ticket), a);
  } else if (must_wait && s->waiting_count > MAX_WAITING) {
    drop(s, r,
         kiln_errorf(KILN_UNAVAILABLE, "Exceeds maximum queue size of %d requests", MAX_WAITING),
         a);
  } else {
    if (must_wait && r->expiry_ns) kiln_timer_fire_by(s->timer, r->expiry_ns);
    advance(s, q, a);
  }
  return NULL;
}

/* ---- Outside it ---- */

bool kiln_sequence_is_lost(const kiln_status *status) {
  const kiln_code code = kiln_status_code(status);
  return code == KILN_CANCELLED || code == KILN_DEADLINE_EXCEEDED || code == KILN_UNAVAILABLE;
}

/* The model's own failure leaves the state as it was, so that the client can try again. */
static void settle(request *r, agenda *a) {
  sequencer *s = r->owner;
  const kiln_sequence_mark *mark = mark_of(r);
  const kiln_ticket *ran = &r->turn.ticket;
  kiln_ticket *ticket = &r->turn.inference->ticket;
  kiln_status *status = kiln_status_clone(ran->status);
  kiln_tensor *state = NULL;
  if (!status && !mark->end) status = kiln_turn_keep(&r->turn, &state);
  if (!status) memcpy(ticket->outputs, ran->outputs, ticket->output_count * sizeof(kiln_tensor));
  kiln_timestamps times = ran->times;
  times.received = ticket->times.received;
  times.queued = ticket->times.queued;
  ticket->times = times;

  kiln_mutex_lock(&s->lock);
  sequence *q = r->sequence;
  q->running = false;
  if (!status || mark->end) set_state(q, !mark->end, state);
  answer(r, status, a);
  if (mark->end)
    give_up_slot(s, q);
  else if (kiln_sequence_is_lost(status) || !q->started)
    break_off(s, q, TAILQ_FIRST(&q->waiting), a);
  advance(s, q, a);
  kiln_mutex_unlock(&s->lock);
}

/* Each request keeps the model loaded, so the sequencer is reached only through one. */
static void carry_out(agenda *a) {
  for (;;) {
    request *r;
    if ((r = TAILQ_FIRST(&a->to_answer))) {
      TAILQ_REMOVE(&a->to_answer, r, link);
      const kiln_ticket *ticket = &r->turn.inference->ticket;
      ticket->done(ticket->user);
    } else if ((r = TAILQ_FIRST(&a->to_run))) {
      TAILQ_REMOVE(&a->to_run, r, link);
      kiln_queue_submit(r->owner->queue, &r->turn.ticket);
      if (atomic_exchange(&r->halfway, true)) settle(r, a);
    } else {
      return;
    }
  }
}

static void on_ticket_done(void *user) {
  request *r = user;
  if (!atomic_exchange(&r->halfway, true)) return;
  AGENDA(a);
  settle(r, &a);
  carry_out(&a);
}

static void on_timer(void *user) {
  sequencer *s = user;
  AGENDA(a);
  kiln_mutex_lock(&s->lock);
  const uint64_t now_ns = kiln_now_ns();
  /* From the newest, since a drop takes only later requests with it. */
  for (request *r = TAILQ_LAST(&s->expiring, requests), *before; r; r = before) {
    before = TAILQ_PREV(r, requests, expiry_link);
    if (r->expiry_ns > now_ns)
      kiln_timer_fire_by(s->timer, r->expiry_ns);
    else if (r->expiry_ns == r->turn.ticket.deadline_ns)
      drop(s, r, kiln_ticket_unwanted(&r->turn.ticket), &a);
    else
      drop(s, r, kiln_errorf(KILN_UNAVAILABLE, "Request timeout expired"), &a);
  }
  sequence *q;
  while ((q = TAILQ_FIRST(&s->idle)) && q->idle_until_ns <= now_ns) {
    kiln_log(s->log, KILN_LOG_DEBUG, "model '%s': sequence %s was idle for too long, and has ended",
             s->served->name, kiln_sequence_label(&q->id).text);
    q->open = false;
    advance(s, q, &a);
  }
  if (q) kiln_timer_fire_by(s->timer, q->idle_until_ns);
  kiln_mutex_unlock(&s->lock);
  carry_out(&a);
}

typedef struct arrival {
  sequencer *sequencer;
  kiln_inference *inference;
  request *request;
} arrival;

static kiln_status *prepare(void *argument) {
  arrival *new = argument;
  kiln_inference *inference = new->inference;
  const kiln_served *served = inference->served;
  kiln_ticket *ticket = &inference->ticket;
  if (!kiln_sequence_has_id(&inference->sequence))
    return kiln_invalid(
        "inference request to model '%s' must specify a non-zero or non-empty correlation ID, as "
        "the parameter sequence_id",
        served->name);
  if (inference->sequence.text.size > LONGEST_ID)
    return kiln_invalid("the sequence id has %zu bytes, but may have at most %d",
                        inference->sequence.text.size, LONGEST_ID);
  if (inference->rows > 1 && new->sequencer->hidden.one_row)
    return kiln_invalid(
        "inference request to model '%s' must specify batch-size 1 due to requirements of sequence "
        "batcher, but has a batch of %zu",
        served->name, inference->rows);

  request *r = new->request = KILN_NEW(inference->arena, request, 1);
  r->owner = new->sequencer;
  ticket->times.queued = kiln_now_ns();
  r->expiry_ns =
      ticket->timeout_us ? kiln_later_by_us(ticket->times.queued, ticket->timeout_us) : 0;
  if (ticket->deadline_ns && (!r->expiry_ns || ticket->deadline_ns < r->expiry_ns))
    r->expiry_ns = ticket->deadline_ns;
  KILN_TRY(kiln_turn_prepare(&r->turn, &r->owner->hidden, inference));
  r->turn.ticket.done = on_ticket_done;
  r->turn.ticket.user = r;
  return NULL;
}

static void submit(kiln_scheduler *scheduler, kiln_inference *inference) {
  sequencer *s = (sequencer *)scheduler;
  arrival new = {s, inference};
  AGENDA(a);
  kiln_status *status = kiln_arena_guard(inference->arena, prepare, &new);
  if (!status) {
    kiln_mutex_lock(&s->lock);
    status = admit(s, new.request, &a);
    kiln_mutex_unlock(&s->lock);
  }
  if (status) {
    inference->ticket.status = status;
    inference->ticket.done(inference->ticket.user);
  }
  carry_out(&a);
}

static void cancel(kiln_scheduler *scheduler, kiln_inference *inference) {
  sequencer *s = (sequencer *)scheduler;
  AGENDA(a);
  kiln_mutex_lock(&s->lock);
  inference->ticket.cancelled = true;
  request *r = inference->scheduled;
  const bool running = r && r->sequence && r->running;
  if (r && r->sequence && !running) drop(s, r, kiln_ticket_unwanted(&inference->ticket), &a);
  kiln_mutex_unlock(&s->lock);
  if (running) kiln_queue_cancel(s->queue, &r->turn.ticket);
  carry_out(&a);
}

void kiln_sequence_abandon(const kiln_served *served, const kiln_sequence_mark *mark) {
  if (served->scheduler->submit != submit) return;
  sequencer *s = (sequencer *)served->scheduler;
  AGENDA(a);
  kiln_mutex_lock(&s->lock);
  sequence *q = find(s, mark);
  if (q) {
    q->open = false;
    advance(s, q, &a);
  }
  kiln_mutex_unlock(&s->lock);
  carry_out(&a);
}

/* ---- Setting up ---- */

static void destroy(void *argument) {
  sequencer *s = argument;
  if (s->sequence_count)
    kiln_log(s->log, KILN_LOG_WARNING,
             "model '%s', version %s, is unloaded, which ends %zu open sequence%s", s->served->name,
             s->served->version, s->sequence_count, s->sequence_count == 1 ? "" : "s");
  tdestroy(s->by_id, free_sequence);
  kiln_mutex_destroy(&s->lock);
}

/* Turns either strategy into the dynamic batching that it amounts to, and a number of slots. */
static kiln_status *read_strategy(const kiln_config *config, const Kiln__ModelConfig *report,
                                  Kiln__DynamicBatching *batching, size_t *slots) {
  const Kiln__SequenceBatching *written = config->written->sequence_batching;
  const int32_t rows = KILN_MAX(report->max_batch_size, 1);
  size_t instances = 0;
  for (size_t i = 0; i < report->n_instance_group; i++)
    instances += (size_t)KILN_MAX(report->instance_group[i]->count, 1);
  *slots = (size_t)rows;

  if (written->strategy_case == KILN__SEQUENCE_BATCHING__STRATEGY_OLDEST) {
    const Kiln__SequenceBatching__Oldest *oldest = written->oldest;
    if (oldest->max_candidate_sequences < 0)
      return kiln_config_error(config, &oldest->max_candidate_sequences,
                               "max_candidate_sequences is negative");
    if (oldest->max_candidate_sequences) *slots = (size_t)oldest->max_candidate_sequences;
    batching->preferred_batch_size = oldest->preferred_batch_size;
    batching->n_preferred_batch_size = oldest->n_preferred_batch_size;
    batching->max_queue_delay_microseconds = oldest->max_queue_delay_microseconds;
    batching->preserve_ordering = oldest->preserve_ordering;
  } else if (written->strategy_case && written->direct->minimum_slot_utilization != 0) {
    const double share = written->direct->minimum_slot_utilization;
    if (!(share > 0 && share <= 1))
      return kiln_config_error(config, &written->direct->minimum_slot_utilization,
                               "minimum_slot_utilization is %g, but must be from 0 to 1", share);
    /* As a float, 0.3 of 10 rows is a little over 3. */
    const int32_t sizes[] = {(int32_t)ceil(share * rows * (1 - 1e-6)), rows};
    batching->preferred_batch_size = kiln_arena_copy(config->arena, sizes, sizeof sizes);
    batching->n_preferred_batch_size = KILN_COUNT(sizes);
    batching->max_queue_delay_microseconds = written->direct->max_queue_delay_microseconds;
  }
  *slots *= KILN_MAX(instances, 1);
  batching->default_queue_policy = kiln_proto_new(config->arena, &kiln__queue_policy__descriptor);
  batching->default_queue_policy->max_queue_size = (uint32_t)KILN_MIN(*slots, INT32_MAX);
  return NULL;
}

kiln_status *kiln_sequence_scheduler_create(const kiln_config *config, kiln_engine *engine,
                                            kiln_served *served, uint64_t run_ns) {
  const Kiln__SequenceBatching *written = config->written->sequence_batching;
  if (written->iterative_sequence)
    return kiln_config_error(config, &written->iterative_sequence,
                             "iterative_sequence needs a decoupled model, which is not supported");
  kiln_arena *arena = config->arena;
  sequencer *s = KILN_NEW(arena, sequencer, 1);
  *s = (sequencer){{submit, cancel}, served, config->log};
  s->idle_us = served->report->sequence_batching->max_sequence_idle_microseconds;
  TAILQ_INIT(&s->backlog);
  TAILQ_INIT(&s->idle);
  TAILQ_INIT(&s->expiring);
  kiln_mutex_init(&s->lock);
  kiln_arena_defer(arena, destroy, s);
  served->scheduler = &s->base;

  Kiln__DynamicBatching *batching = kiln_proto_new(arena, &kiln__dynamic_batching__descriptor);
  KILN_TRY(kiln_hidden_read(config, served, &s->hidden));
  KILN_TRY(read_strategy(config, served->report, batching, &s->free_slots));
  KILN_TRY(kiln_queue_create(config, engine, served, batching, run_ns, &s->queue));
  return kiln_timer_create(arena, engine->timers, on_timer, s, &s->timer);
}
