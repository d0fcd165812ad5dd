/* Where a model's time goes, layer by layer. Everything needs a guard on the trial's arena. */
#ifndef KILN_TOOLS_PROFILE_H
#define KILN_TOOLS_PROFILE_H

#include "tools/trial.h"

/* The sums over the layers that share a kernel, an instruction set and a precision. */
typedef struct kiln_kernel_total {
  kiln_layer sum;
  size_t layer_count;
} kiln_kernel_total;

typedef struct kiln_profile {
  const kiln_trial *trial;
  size_t runs;
  kiln_layer *layers; /* each with its median duration */
  size_t layer_count;
  kiln_kernel_total *kernels; /* slowest first */
  size_t kernel_count;
  kiln_kernel_total total;
} kiln_profile;

/* Warms up, then profiles runs for about `seconds`. */
kiln_status *kiln_profile_measure(const kiln_trial *trial, double seconds, kiln_profile *out);

void kiln_profile_print(const kiln_profile *profile, FILE *stream);
void kiln_profile_write_json(const kiln_profile *profile, kiln_json_writer *json);

#endif
