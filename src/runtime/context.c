#include "runtime/context.h"

#include <stdlib.h>
#include <string.h>

#include "base/cpu.h"
#include "base/log.h"
#include "base/memory.h"
#include "runtime/cache_settings.h"
#include "runtime/cpu_sets.h"
#include "runtime/sized.h"

enum { MAX_THREADS = 1024 };

/* The context of one CPU set, or of none, that is otherwise as `like`. */
static kiln_status *add_context(const kiln_context *like, int threads, const kiln_cpu_set *set,
                                kiln_context **out) {
  kiln_context *context = *out = kiln_alloc(&like->allocator, sizeof *context);
  if (!context) return kiln_out_of_memory();
  *context = *like;
  context->threads = threads;
  KILN_TRY(kiln_pool_create(&context->allocator, threads, &context->pool));
  for (size_t i = 0; set && i < set->count; i++) context->has_cpu[set->cpus[i]] = true;
  return set ? kiln_pool_bind(context->pool, set) : NULL;
}

static kiln_status *populate(const kiln_context_options *options, kiln_context **out) {
  const char *cap = options->max_isa ? options->max_isa : getenv("KILN_MAX_ISA");
  size_t best_set;
  KILN_TRY_IN(kiln_kernels_select(kiln_cpu_info()->features, cap && *cap ? cap : NULL, &best_set),
              "%s", options->max_isa ? "max_isa" : "KILN_MAX_ISA");
  kiln_context like = {.allocator = options->allocator,
                       .log = options->log,
                       .machine_memory = kiln_machine_memory(),
                       .references_only = cap && strcmp(cap, KILN_REFERENCE_ISA) == 0};
  const bool verbose = kiln_verbose_is_set();
  if (verbose && !like.log.write) like.log = kiln_stderr_log;
  KILN_TRY(kiln_cache_settings_read(options, &like));
  const int threads = options->threads ? options->threads : kiln_cpu_count();
  kiln_context **last = out;
  for (size_t s = 0; s < KILN_MAX(options->cpu_set_count, 1); s++) {
    const int share = kiln_cpu_set_share(options, threads, s);
    if (!share) continue;
    KILN_TRY(
        add_context(&like, share, options->cpu_set_count ? &options->cpu_sets[s] : NULL, last));
    KILN_TRY(kiln_context_choose_kernels(*last, kiln_kernel_sets + best_set));
    (*last)->verbose = verbose; /* not for the check of the kernels */
    last = &(*last)->next;
  }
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
  KILN_TRY(kiln_cpu_sets_check(&options));
  kiln_status *status = populate(&options, out);
  if (status) {
    kiln_context_destroy(*out);
    *out = NULL;
  }
  return status;
}

void kiln_context_destroy(kiln_context *context) {
  for (kiln_context *next; context; context = next) {
    next = context->next;
    kiln_pool_destroy(context->pool);
    const kiln_allocator allocator = context->allocator;
    kiln_free(&allocator, context, sizeof *context);
  }
}

int kiln_context_threads(const kiln_context *context) {
  int threads = 0;
  for (; context; context = context->next) threads += context->threads;
  return threads;
}

int kiln_context_cpu_sets(const kiln_context *context) {
  int count = 0;
  for (; context; context = context->next) count++;
  return count;
}

const char *kiln_context_isa(const kiln_context *context) {
  return context->references_only ? KILN_REFERENCE_ISA : context->kernels->name;
}
