/* The names of a PyTorch model's inputs and outputs, which follow Triton's conventions.
 *
 * A caller means a tensor by the model's own name for it, by any name that ends in "__N" for
 * position N, or else by its place in the caller's list. The caller's name becomes the port's. The
 * model's own, and input__N or output__N, are aliases. */
#ifndef KILN_IMPORT_PYTORCH_PORTS_H
#define KILN_IMPORT_PYTORCH_PORTS_H

#include "import/pytorch/program.h"

/* The model's tensors in order. A name is NULL where the model has none. */
typedef struct pt_ports {
  const char **names;
  size_t count;
} pt_ports;

/* N, for a name that ends in "__N"; else -1. */
int64_t kiln_pt_position(const char *name);
/* The caller's hint for each input, or NULL. `by_order` allows the last of the three ways. */
const kiln_tensor_info **kiln_pt_match_hints(pt_program *p, const pt_ports *inputs, bool by_order);
pt_value *kiln_pt_add_input(pt_program *p, const char *name, size_t position,
                            const kiln_fact *declared, const kiln_tensor_info *hint);
/* Makes an output of each tensor and number in `result`, named by the keys that lead to it. */
void kiln_pt_add_outputs(pt_program *p, const pt_value *result);

#endif
