/* Sequence batching: requests that share an id run in order, and each hands its state to the next.
 * Those that take a config need a guard on its arena, in which their results live. */
#ifndef KILN_SERVE_SCHEDULE_SEQUENCE_H
#define KILN_SERVE_SCHEDULE_SEQUENCE_H

#include "serve/inference.h"

/* The signature to build the interface from: `whole` without its control inputs and state. A state
 * output stays if the config lists it as an output. Without sequence_batching, it is `whole`. */
kiln_status *kiln_sequence_signature(const kiln_config *config, const kiln_signature *whole,
                                     const kiln_signature **out);

/* The interface of `served` with its control and state inputs put back, for warming up. */
kiln_status *kiln_sequence_whole_interface(const kiln_config *config, const kiln_served *served,
                                           kiln_interface *out);

/* Gives `served`, which is otherwise complete and stays in place, its scheduler. `run_ns` is as for
 * the ordinary one. */
kiln_status *kiln_sequence_scheduler_create(const kiln_config *config, kiln_engine *engine,
                                            kiln_served *served, uint64_t run_ns);

/* Whether a request that ended so never had its chance to run, which ends its sequence. */
bool kiln_sequence_is_lost(const kiln_status *status);

/* Ends a sequence, after the requests that have arrived, because one was lost on its way. Does
 * nothing if `served` has no such sequence. Thread-safe. */
void kiln_sequence_abandon(const kiln_served *served, const kiln_sequence_mark *mark);

#endif
