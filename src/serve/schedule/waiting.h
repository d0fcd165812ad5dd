/* Who waits for a model, and who goes next: Triton's priority levels, queue policies and choice of
 * a batch's size. It reads no clock and takes no lock; one thread uses it at a time. */
#ifndef KILN_SERVE_SCHEDULE_WAITING_H
#define KILN_SERVE_SCHEDULE_WAITING_H

#include "serve/model_config.pb-c.h"
#include "serve/schedule/ticket.h"
#include "serve/schedule/timer.h"

/* A level without a max_queue_size is full once this many tickets, or bytes, wait in all. */
enum { KILN_MAX_WAITING = 16384, KILN_MAX_WAITING_BYTES = 1 << 30 };

/* The tickets of one priority level, oldest first. */
typedef struct kiln_line {
  uint64_t level;
  const Kiln__QueuePolicy *policy;
  struct kiln_tickets prompt, delayed;
  size_t count;
  TAILQ_ENTRY(kiln_line) link;
} kiln_line;

/* It must stay in place. Only `count` and `delay_us` are for others to read. */
typedef struct kiln_waiting {
  const Kiln__DynamicBatching *settings;
  const kiln_signature *signature;
  int64_t max_rows, largest_preferred;
  uint64_t delay_us;
  size_t count, bytes;
  TAILQ_HEAD(, kiln_line) lines; /* most urgent first; all but these two go once they are empty */
  kiln_line returned, usual;
} kiln_waiting;

/* `settings`, which may be NULL, and `signature` are borrowed. A batch has at most `max_rows`, or
 * else one member; below 2, nothing waits for company. */
void kiln_waiting_init(kiln_waiting *waiting, const Kiln__DynamicBatching *settings,
                       const kiln_signature *signature, int64_t max_rows);

/* Reads the ticket's `rows`, `bytes` and `times.queued`. Fails if its line is full. */
kiln_status *kiln_waiting_add(kiln_waiting *waiting, kiln_ticket *ticket);
/* Takes back a member of a batch that failed, to run alone and before all others. */
void kiln_waiting_return(kiln_waiting *waiting, kiln_ticket *ticket);
/* For a ticket whose `line` is set. */
void kiln_waiting_remove(kiln_waiting *waiting, kiln_ticket *ticket);

/* Both of these move tickets whose time is up to `ended`, with a status, and return when to call
 * again if nothing else changes, or KILN_NEVER. */

/* Looks at every ticket. */
uint64_t kiln_waiting_expire(kiln_waiting *waiting, uint64_t now_ns, struct kiln_tickets *ended);
/* Moves the next batch to `members`, unless it is better to wait. Looks at a bounded number. */
uint64_t kiln_waiting_take(kiln_waiting *waiting, uint64_t now_ns, struct kiln_tickets *members,
                           struct kiln_tickets *ended);

#endif
