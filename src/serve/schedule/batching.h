/* Whether a model's requests are batched, decided once as it loads. */
#ifndef KILN_SERVE_SCHEDULE_BATCHING_H
#define KILN_SERVE_SCHEDULE_BATCHING_H

#include "serve/served.h"

/* Refuses `settings`, which may be NULL, if they contradict the rest of the config. Gives the most
 * rows that a batch may have, or 0 if each request runs alone; a model that could mix up the
 * answers of a batch does, and the log says why. */
kiln_status *kiln_batching_review(const kiln_config *config, const kiln_served *served,
                                  const Kiln__DynamicBatching *settings, int64_t *max_rows);

/* The dynamic batching that the config asks for; or that auto-complete added, if a batch is likely
 * to be quicker than its members in turn, given that a small run takes `run_ns`; or NULL. */
const Kiln__DynamicBatching *kiln_batching_choose(const kiln_config *config,
                                                  const kiln_served *served, uint64_t run_ns);

#endif
