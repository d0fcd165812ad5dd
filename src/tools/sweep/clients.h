/* A closed load on a served model's scheduler, with no socket between. The calling thread plays the
 * server's event loop. */
#ifndef KILN_TOOLS_SWEEP_CLIENTS_H
#define KILN_TOOLS_SWEEP_CLIENTS_H

#include "base/sample_inputs.h"
#include "serve/served.h"

typedef struct kiln_sweep_figures {
  size_t concurrency, requests;
  double requests_per_s, requests_per_run;
  uint64_t median_ns, p99_ns;
} kiln_sweep_figures;

/* Each of `concurrency` clients sends `inputs` at least once, and again at each reply: first to
 * warm up, and then for `seconds`. Stops at the first failure. Needs a guard on the inputs' arena.
 */
kiln_status *kiln_clients_measure(const kiln_served *served, const kiln_inputs *inputs,
                                  size_t concurrency, double seconds, kiln_sweep_figures *out);

#endif
