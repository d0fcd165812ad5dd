#include "tools/floor.h"

#include "base/cpu.h"
#include "base/thread.h"

typedef struct probe {
  kiln_thread thread;
  const kiln_context *context;
  size_t bytes; /* 0 for multiply-adds */
  double rate;
  kiln_status *status;
} probe;

static void run_probe(void *argument) {
  probe *own = argument;
  if (own->bytes)
    own->status = kiln_context_peak_bandwidth(own->context, own->bytes, &own->rate);
  else
    own->rate = kiln_context_peak_multiply_adds(own->context);
}

/* The threads measure at once, since they share caches and memory, and some share a core. */
static kiln_status *measure_once(const kiln_peaks *peaks, size_t bytes, double *rate) {
  if (*rate > 0) return NULL;
  const size_t count = (size_t)KILN_MIN(kiln_context_threads(peaks->context), kiln_cpu_count());
  probe *probes = KILN_NEW(peaks->arena, probe, count);
  kiln_status *status = NULL;
  size_t started = 0;
  for (; started < count; started++) {
    probe *next = &probes[started];
    *next = (probe){.context = peaks->context, .bytes = kiln_div_up(bytes, count)};
    status = kiln_thread_start(&next->thread, "kiln-peak", run_probe, next);
    if (status) break;
  }
  for (probe *each = probes; each < probes + started; each++) {
    kiln_thread_join(&each->thread);
    *rate += each->rate;
    if (status)
      kiln_status_free(each->status);
    else
      status = each->status;
  }
  return status;
}

/* The working set is rounded down, to a level that is no slower. */
static kiln_status *add_reading(kiln_peaks *peaks, uint64_t bytes, uint64_t working_set,
                                double *ns) {
  if (!bytes) return NULL;
  int level = 0;
  while (level + 1 < KILN_LEVEL_COUNT && working_set >> (level + 1) >= KILN_FIRST_LEVEL_BYTES)
    level++;
  KILN_TRY(measure_once(peaks, (size_t)KILN_FIRST_LEVEL_BYTES << level, &peaks->bytes[level]));
  *ns += 1e9 * (double)bytes / peaks->bytes[level];
  return NULL;
}

kiln_status *kiln_floor_of(kiln_peaks *peaks, const kiln_layer *layer, uint64_t all_weight_bytes,
                           kiln_floor *out) {
  KILN_TRY(measure_once(peaks, 0, &peaks->multiply_adds));
  const uint64_t multiply_adds = layer->multiply_adds - layer->saved_multiply_adds;
  *out = (kiln_floor){1e9 * (double)multiply_adds / peaks->multiply_adds};
  const uint64_t others = layer->bytes - layer->weight_bytes;
  KILN_TRY(add_reading(peaks, others, others / layer->calls, &out->memory_ns));
  return add_reading(peaks, layer->weight_bytes, all_weight_bytes, &out->memory_ns);
}
