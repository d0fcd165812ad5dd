#include "serve/schedule/waiting.h"

#include <stdlib.h>

#include "serve/schedule/batch.h"

/* How many tickets of other shapes a batch looks past for members. */
enum { MOST_PASSED = 128 };

static const Kiln__DynamicBatching no_settings = KILN__DYNAMIC_BATCHING__INIT;
static const Kiln__QueuePolicy no_policy = KILN__QUEUE_POLICY__INIT;

/* ---- Lines ---- */

static void open_line(kiln_line *line, uint64_t level, const Kiln__DynamicBatching *settings) {
  const Kiln__QueuePolicy *policy = settings->default_queue_policy;
  for (size_t i = 0; settings->priority_levels && i < settings->n_priority_queue_policy; i++)
    if (settings->priority_queue_policy[i]->key == level)
      policy = settings->priority_queue_policy[i]->value;
  *line = (kiln_line){level, policy ? policy : &no_policy};
  TAILQ_INIT(&line->prompt);
  TAILQ_INIT(&line->delayed);
}

void kiln_waiting_init(kiln_waiting *waiting, const Kiln__DynamicBatching *settings,
                       const kiln_signature *signature, int64_t max_rows) {
  if (!settings) settings = &no_settings;
  *waiting = (kiln_waiting){settings, signature, max_rows};
  if (max_rows > 1) waiting->delay_us = settings->max_queue_delay_microseconds;
  for (size_t i = 0; i < settings->n_preferred_batch_size; i++)
    waiting->largest_preferred =
        KILN_MAX(waiting->largest_preferred, settings->preferred_batch_size[i]);
  if (!waiting->largest_preferred) waiting->largest_preferred = max_rows;
  open_line(&waiting->returned, 0, &no_settings);
  open_line(&waiting->usual, KILN_MAX(settings->default_priority_level, 1), settings);
  TAILQ_INIT(&waiting->lines);
  TAILQ_INSERT_TAIL(&waiting->lines, &waiting->returned, link);
  TAILQ_INSERT_TAIL(&waiting->lines, &waiting->usual, link);
}

/* NULL if memory ran out. */
static kiln_line *line_at(kiln_waiting *waiting, uint64_t level) {
  if (!level || level > waiting->settings->priority_levels) return &waiting->usual;
  kiln_line *before = &waiting->returned, *line;
  while ((line = TAILQ_NEXT(before, link)) && line->level <= level) before = line;
  if (before->level == level) return before;
  if (!(line = malloc(sizeof *line))) return NULL;
  open_line(line, level, waiting->settings);
  TAILQ_INSERT_AFTER(&waiting->lines, before, line, link);
  return line;
}

static void close_if_empty(kiln_waiting *waiting, kiln_line *line) {
  if (line->count || line == &waiting->usual || line == &waiting->returned) return;
  TAILQ_REMOVE(&waiting->lines, line, link);
  free(line);
}

static void enter(kiln_waiting *waiting, kiln_line *line, kiln_ticket *ticket, uint64_t expiry_ns) {
  TAILQ_INSERT_TAIL(&line->prompt, ticket, link);
  ticket->line = line;
  ticket->delayed = false;
  ticket->expiry_ns = expiry_ns;
  line->count++;
  waiting->count++;
  waiting->bytes += ticket->bytes;
}

kiln_status *kiln_waiting_add(kiln_waiting *waiting, kiln_ticket *ticket) {
  kiln_line *line = line_at(waiting, ticket->priority);
  if (!line) return kiln_out_of_memory();
  const Kiln__QueuePolicy *policy = line->policy;
  if (policy->max_queue_size
          ? line->count >= policy->max_queue_size
          : waiting->count >= KILN_MAX_WAITING || waiting->bytes >= KILN_MAX_WAITING_BYTES) {
    close_if_empty(waiting, line);
    return kiln_errorf(KILN_UNAVAILABLE, "Exceeds maximum queue size");
  }
  uint64_t us = policy->default_timeout_microseconds;
  if (policy->allow_timeout_override && ticket->timeout_us && (!us || ticket->timeout_us < us))
    us = ticket->timeout_us;
  enter(waiting, line, ticket, us ? kiln_later_by_us(ticket->times.queued, us) : KILN_NEVER);
  return NULL;
}

void kiln_waiting_return(kiln_waiting *waiting, kiln_ticket *ticket) {
  enter(waiting, &waiting->returned, ticket, KILN_NEVER);
}

void kiln_waiting_remove(kiln_waiting *waiting, kiln_ticket *ticket) {
  kiln_line *line = ticket->line;
  TAILQ_REMOVE(ticket->delayed ? &line->delayed : &line->prompt, ticket, link);
  ticket->line = NULL;
  line->count--;
  waiting->count--;
  waiting->bytes -= ticket->bytes;
  close_if_empty(waiting, line);
}

/* ---- Walking in the order of service ---- */

static kiln_ticket *first_from(kiln_line *line) {
  while (line && !line->count) line = TAILQ_NEXT(line, link);
  return line ? TAILQ_FIRST(TAILQ_EMPTY(&line->prompt) ? &line->delayed : &line->prompt) : NULL;
}

/* The first of all if `ticket` is NULL. */
static kiln_ticket *after(kiln_waiting *waiting, const kiln_ticket *ticket) {
  if (!ticket) return first_from(&waiting->returned);
  kiln_ticket *next = TAILQ_NEXT(ticket, link);
  if (!next && !ticket->delayed) next = TAILQ_FIRST(&ticket->line->delayed);
  return next ? next : first_from(TAILQ_NEXT(ticket->line, link));
}

/* As `after`, once those in the way whose time is up have been ended, or moved back. */
static kiln_ticket *live_after(kiln_waiting *waiting, const kiln_ticket *previous, uint64_t now_ns,
                               struct kiln_tickets *ended) {
  kiln_ticket *ticket;
  while ((ticket = after(waiting, previous))) {
    kiln_line *line = ticket->line;
    const bool wanted = kiln_ticket_is_wanted(ticket, now_ns);
    if (wanted && now_ns < ticket->expiry_ns) break;
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a removed ticket is not met again */
    if (wanted && line->policy->timeout_action == KILN__QUEUE_POLICY__TIMEOUT_ACTION__DELAY) {
      TAILQ_REMOVE(&line->prompt, ticket, link);
      TAILQ_INSERT_TAIL(&line->delayed, ticket, link);
      ticket->delayed = true;
      ticket->expiry_ns = KILN_NEVER;
      continue;
    }
    ticket->status = wanted ? kiln_errorf(KILN_UNAVAILABLE, "Request timeout expired")
                            : kiln_ticket_unwanted(ticket);
    kiln_waiting_remove(waiting, ticket);
    TAILQ_INSERT_TAIL(ended, ticket, link);
  }
  return ticket;
}

uint64_t kiln_waiting_expire(kiln_waiting *waiting, uint64_t now_ns, struct kiln_tickets *ended) {
  uint64_t next_ns = KILN_NEVER;
  for (kiln_ticket *ticket = NULL; (ticket = live_after(waiting, ticket, now_ns, ended));) {
    next_ns = KILN_MIN(next_ns, ticket->expiry_ns);
    if (ticket->deadline_ns) next_ns = KILN_MIN(next_ns, ticket->deadline_ns);
  }
  return next_ns;
}

/* ---- Choosing a batch ---- */

static bool is_preferred(const kiln_waiting *waiting, int64_t rows) {
  for (size_t i = 0; i < waiting->settings->n_preferred_batch_size; i++)
    if (waiting->settings->preferred_batch_size[i] == rows) return true;
  return rows == waiting->largest_preferred;
}

/* The tickets that could go together, chained from the first through `partner`. */
typedef struct candidates {
  size_t count;
  size_t preferred_count; /* of those that make the best size; 0 if none do */
  uint64_t oldest_ns;
  bool closed; /* it is full, or it keeps a ticket waiting that cannot join it */
} candidates;

static candidates gather(kiln_waiting *waiting, kiln_ticket *first, uint64_t now_ns,
                         struct kiln_tickets *ended) {
  candidates c = {1, is_preferred(waiting, first->rows), first->times.queued};
  int64_t rows = first->rows;
  if (!rows || first->line == &waiting->returned) return (candidates){1, .closed = true};
  kiln_ticket *last = first, *ticket = first;
  for (size_t passed = 0; rows < waiting->max_rows && passed < MOST_PASSED;) {
    if (!(ticket = live_after(waiting, ticket, now_ns, ended))) break;
    if (!ticket->rows || !kiln_batch_admits(waiting->signature, first, ticket)) {
      c.closed = true;
      passed++;
      continue;
    }
    /* Short of a preferred size, the best is the last that does not pass them all. */
    if (!c.preferred_count && ticket->rows > waiting->largest_preferred - rows)
      c.preferred_count = c.count;
    if (ticket->rows > waiting->max_rows - rows) {
      c.closed = true;
      break;
    }
    last = last->partner = ticket;
    rows += ticket->rows;
    c.count++;
    c.oldest_ns = KILN_MIN(c.oldest_ns, ticket->times.queued);
    if (is_preferred(waiting, rows)) c.preferred_count = c.count;
  }
  c.closed |= rows >= waiting->max_rows || rows >= waiting->largest_preferred;
  return c;
}

uint64_t kiln_waiting_take(kiln_waiting *waiting, uint64_t now_ns, struct kiln_tickets *members,
                           struct kiln_tickets *ended) {
  kiln_ticket *ticket = live_after(waiting, NULL, now_ns, ended);
  if (!ticket) return KILN_NEVER;
  candidates c = gather(waiting, ticket, now_ns, ended);
  const uint64_t due_ns = kiln_later_by_us(c.oldest_ns, waiting->delay_us);
  const bool overdue = waiting->delay_us && now_ns >= due_ns;
  if (c.preferred_count && !overdue)
    c.count = c.preferred_count;
  else if (waiting->delay_us && !overdue && !c.closed)
    return due_ns;
  for (; c.count; c.count--, ticket = ticket->partner) {
    kiln_waiting_remove(waiting, ticket);
    TAILQ_INSERT_TAIL(members, ticket, link);
  }
  return KILN_NEVER;
}
