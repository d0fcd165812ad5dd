/* Where a model's time goes, layer by layer. Everything needs a guard on the trial's arena. */
#ifndef KILN_TOOLS_PROFILE_H
#define KILN_TOOLS_PROFILE_H

#include "tools/floor.h"
#include "tools/table.h"
#include "tools/trial.h"

/* The first run plans, the second keeps what follows from shapes alone, and the third is typical.
 */
enum { KILN_WARM_UP_RUNS = 3 };

/* A layer with its median duration, or the sums over several. */
typedef struct kiln_profile_row {
  kiln_layer layer;
  size_t layer_count;
  kiln_floor floors;
  bool has_floor;  /* false where a library does not say how much work it does */
  double floor_ns; /* the higher of a layer's two */
  double gap_ns;   /* a layer's time above that, or 0 */
} kiln_profile_row;

typedef struct kiln_profile {
  const kiln_trial *trial;
  size_t runs;
  kiln_peaks peaks;
  kiln_profile_row *layers;
  size_t layer_count;
  kiln_profile_row *kernels; /* by provider, kernel, instruction set and precision; slowest first */
  size_t kernel_count;
  kiln_profile_row total;
} kiln_profile;

/* Warms up, then profiles runs for about `seconds`. Gives only the layers. */
kiln_status *kiln_profile_time_layers(const kiln_trial *trial, double seconds, kiln_profile *out);
/* The same, with their floors and totals. */
kiln_status *kiln_profile_measure(const kiln_trial *trial, double seconds, kiln_profile *out);

void kiln_profile_print(const kiln_profile *profile, FILE *stream);
void kiln_profile_write_json(const kiln_profile *profile, kiln_json_writer *json);

/* For other reports. The two cells of a layer's name and operator; and as members of an open
 * object, those and its source nodes. */
void kiln_profile_add_layer_cells(kiln_table *table, const kiln_profile *profile, size_t index);
void kiln_layer_write_identity(const kiln_layer *layer, kiln_json_writer *json);

#endif
