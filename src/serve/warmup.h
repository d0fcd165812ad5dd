/* A first run on made-up inputs, so that no client pays for packing weights. */
#ifndef KILN_SERVE_WARMUP_H
#define KILN_SERVE_WARMUP_H

#include "serve/interface.h"

/* A failure that the made-up inputs may have caused is only logged. `*run_ns` is how long a run
 * took, or UINT64_MAX if none succeeded. */
kiln_status *kiln_warm_up(const kiln_config *config, kiln_model *model,
                          const kiln_interface *interface, uint64_t *run_ns);

#endif
