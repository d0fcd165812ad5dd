/* What models share. Nothing here changes once the context has been made. */
#ifndef KILN_RUNTIME_CONTEXT_H
#define KILN_RUNTIME_CONTEXT_H

#include "kernels/kernels.h"
#include "runtime/pool.h"

struct kiln_context {
  kiln_allocator allocator;
  kiln_log_sink log;
  int threads;
  size_t machine_memory;
  const kiln_kernels *kernels;
  kiln_pool *pool;
};

/* Takes the first of `sets`, which ends with NULL, that the CPU can run and that agrees with the
 * reference on a small layer. Logs an error for each that does not agree. */
kiln_status *kiln_context_choose_kernels(kiln_context *context, const kiln_kernels *const *sets);

#endif
