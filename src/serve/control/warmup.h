/* First runs, so that no client pays for packing weights. */
#ifndef KILN_SERVE_CONTROL_WARMUP_H
#define KILN_SERVE_CONTROL_WARMUP_H

#include "base/sample_inputs.h"
#include "serve/config/interface.h"

/* Runs the config's model_warmup samples, which must succeed, or else made-up inputs, a failure on
 * which is only logged. `*run_ns` is how long the quickest run computed, or UINT64_MAX if none
 * succeeded. Needs a guard on the config's arena. */
kiln_status *kiln_warm_up(const kiln_config *config, kiln_model *model,
                          const kiln_interface *interface, uint64_t *run_ns);

/* The model's input, with the sizes that the config fixes. */
kiln_tensor_info kiln_warm_up_input(const kiln_port *port);

/* Adds the tensors that a sample describes to `inputs`, in whose arena they live. `config` is in
 * that arena too, which needs a guard. */
kiln_status *kiln_warm_up_sample(const kiln_config *config, const kiln_interface *interface,
                                 const Kiln__Warmup *sample, kiln_inputs *inputs);

#endif
