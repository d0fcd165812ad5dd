#include "runtime/context.h"

#include <stdlib.h>

#include "base/cpu.h"
#include "base/memory.h"
#include "runtime/sized.h"

enum { MAX_THREADS = 1024 };

static kiln_status *find_best_set(const char *max_isa, size_t *out) {
  const char *cap = max_isa ? max_isa : getenv("KILN_MAX_ISA");
  KILN_TRY_IN(kiln_kernels_select(kiln_cpu_info()->features, cap && *cap ? cap : NULL, out), "%s",
              max_isa ? "max_isa" : "KILN_MAX_ISA");
  return NULL;
}

kiln_status *kiln_context_create(const kiln_context_options *given, kiln_context **out) {
  *out = NULL;
  kiln_context_options options;
  KILN_TRY(KILN_READ_SIZED(kiln_context_options, given, &options));
  if (options.threads < 0 || options.threads > MAX_THREADS)
    return kiln_invalid("threads is %d: expected 1 to %d, or 0 for all cores", options.threads,
                        MAX_THREADS);
  if (!options.allocator.allocate != !options.allocator.release)
    return kiln_invalid("an allocator needs both `allocate` and `release`");
  if (!options.allocator.allocate) options.allocator = kiln_system_allocator;
  size_t best_set;
  KILN_TRY(find_best_set(options.max_isa, &best_set));

  kiln_context *context = kiln_alloc(&options.allocator, sizeof *context);
  if (!context) return kiln_out_of_memory();
  *context = (kiln_context){
      .allocator = options.allocator,
      .log = options.log,
      .threads = options.threads ? options.threads : kiln_cpu_count(),
      .machine_memory = kiln_machine_memory(),
  };
  kiln_status *status = kiln_pool_create(&context->allocator, context->threads, &context->pool);
  if (!status) status = kiln_context_choose_kernels(context, kiln_kernel_sets + best_set);
  if (status)
    kiln_context_destroy(context);
  else
    *out = context;
  return status;
}

void kiln_context_destroy(kiln_context *context) {
  if (!context) return;
  kiln_pool_destroy(context->pool);
  const kiln_allocator allocator = context->allocator;
  kiln_free(&allocator, context, sizeof *context);
}

int kiln_context_threads(const kiln_context *context) { return context->threads; }

const char *kiln_context_isa(const kiln_context *context) { return context->kernels->name; }
