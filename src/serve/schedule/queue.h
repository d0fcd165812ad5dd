/* The tickets that wait for one model, holding no activation memory, and the runs that take them,
 * alone or in batches. Thread-safe. */
#ifndef KILN_SERVE_SCHEDULE_QUEUE_H
#define KILN_SERVE_SCHEDULE_QUEUE_H

#include "serve/schedule/ticket.h"
#include "serve/served.h"

typedef struct kiln_queue kiln_queue;

/* Reads the model, interface, report and statistics of `served`, which must stay in place, and the
 * config's instance groups and priority. With `batching` NULL, each ticket runs alone, in turn.
 * `run_ns` is how long a small run takes. The queue lives in the config's arena, which needs a
 * guard and must outlive every ticket. Executions and waiting tickets are counted here; ended
 * requests are not. */
kiln_status *kiln_queue_create(const kiln_config *config, kiln_engine *engine,
                               const kiln_served *served, const Kiln__DynamicBatching *batching,
                               uint64_t run_ns, kiln_queue **out);

/* Returns within about a millisecond. A ticket that is cheaper than a change of threads, or that is
 * refused, is done before this returns, and other tickets may be too: hold no lock. */
void kiln_queue_submit(kiln_queue *queue, kiln_ticket *ticket);
/* Ends a ticket that needs no run, in its turn if the model preserves the order of its answers. */
void kiln_queue_pass(kiln_queue *queue, kiln_ticket *ticket);
/* Ends the ticket early, unless it is done, and perhaps before this returns. May come before the
 * ticket is submitted, and come again. */
void kiln_queue_cancel(kiln_queue *queue, kiln_ticket *ticket);

#endif
