/* Which thread computed what, and when. A traced run's job is wrapped, so others pay nothing. */
#ifndef KILN_RUNTIME_TIMELINE_H
#define KILN_RUNTIME_TIMELINE_H

#include <stdatomic.h>

#include "runtime/plan.h"
#include "runtime/pool.h"

/* Tiles add to it at once. It grows between phases. */
typedef struct kiln_timeline {
  uint64_t serial; /* unique in the process; 0 unless the run is traced */
  kiln_job wrapped;
  kiln_slice *slices;
  size_t room;
  char apart[KILN_CACHE_LINE]; /* from what tiles only read */
  atomic_size_t count;         /* given out in chunks, with any that found no room */
} kiln_timeline;

/* Once the job is prepared, in a run that is profiled. */
void kiln_timeline_start(kiln_run *run);
/* After a band has taken a step, of so many tiles. */
void kiln_timeline_add_band(kiln_run *run, const kiln_plan_step *step, uint64_t start_ns,
                            size_t tiles);
/* After all bands, while the run is in their frame. */
void kiln_timeline_end_bands(kiln_run *run);
void kiln_timeline_clear(kiln_run *run);

#endif
