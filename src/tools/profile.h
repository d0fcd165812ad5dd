/* Where a model's time goes, layer by layer. Everything needs a guard on the trial's arena. */
#ifndef KILN_TOOLS_PROFILE_H
#define KILN_TOOLS_PROFILE_H

#include "tools/floor.h"
#include "tools/trial.h"

/* A layer with its median duration, or the sums over several. */
typedef struct kiln_profile_row {
  kiln_layer layer;
  size_t layer_count;
  kiln_floor floors;
  double floor_ns; /* the higher of a layer's two */
  double gap_ns;   /* a layer's time above that, or 0 */
} kiln_profile_row;

typedef struct kiln_profile {
  const kiln_trial *trial;
  size_t runs;
  kiln_peaks peaks;
  kiln_profile_row *layers;
  size_t layer_count;
  kiln_profile_row *kernels; /* by kernel, instruction set and precision; slowest first */
  size_t kernel_count;
  kiln_profile_row total;
} kiln_profile;

/* Warms up, then profiles runs for about `seconds`, and measures the floors. */
kiln_status *kiln_profile_measure(const kiln_trial *trial, double seconds, kiln_profile *out);

void kiln_profile_print(const kiln_profile *profile, FILE *stream);
void kiln_profile_write_json(const kiln_profile *profile, kiln_json_writer *json);

#endif
