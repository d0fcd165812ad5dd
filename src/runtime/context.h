/* What models share. Nothing here but `running` changes once the context has been made. */
#ifndef KILN_RUNTIME_CONTEXT_H
#define KILN_RUNTIME_CONTEXT_H

#include <stdatomic.h>

#include "kernels/kernels.h"
#include "runtime/pool.h"

enum { KILN_MAX_CPUS = 1024 };

struct kiln_context {
  kiln_allocator allocator;
  kiln_log_sink log;
  bool verbose; /* every run is profiled, and logs its layers */
  int threads;  /* of its own pool */
  size_t machine_memory;
  const kiln_kernels *kernels;
  bool references_only;
  kiln_pool *pool;
  char weight_cache[1024]; /* the folder of its files; empty if it is off */
  size_t weight_cache_bytes;

  /* See cpu_sets.h. */
  kiln_context *next;
  bool has_cpu[KILN_MAX_CPUS];
  atomic_int running;
};

/* Takes the first of `sets`, which ends with NULL, that the CPU can run and that agrees with the
 * reference on a small layer. Logs an error for each that does not agree. */
kiln_status *kiln_context_choose_kernels(kiln_context *context, const kiln_kernels *const *sets);

#endif
