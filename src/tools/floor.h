/* The least time that a layer could take on this machine. Needs a guard on the arena. */
#ifndef KILN_TOOLS_FLOOR_H
#define KILN_TOOLS_FLOOR_H

#include "base/arena.h"

/* Level i is a working set of KILN_FIRST_LEVEL_BYTES << i. The last is beyond the caches. */
enum { KILN_FIRST_LEVEL_BYTES = 16 * 1024, KILN_LEVEL_COUNT = 15 };

/* What all of a context's threads do in a second. Start from `{arena, context}`; each figure is 0
 * until a floor has needed it. */
typedef struct kiln_peaks {
  kiln_arena *arena;
  const kiln_context *context;
  double multiply_adds;
  double bytes[KILN_LEVEL_COUNT];
} kiln_peaks;

typedef struct kiln_floor {
  double compute_ns, memory_ns;
} kiln_floor;

/* `all_weight_bytes` is the size of the weights of the whole run, which decides how far away this
 * layer's are by the time that it needs them again. */
kiln_status *kiln_floor_of(kiln_peaks *peaks, const kiln_layer *layer, uint64_t all_weight_bytes,
                           kiln_floor *out);

#endif
