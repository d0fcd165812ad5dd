/* The most that one thread of this machine can do. */
#include "kernels/peak.h"

#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "runtime/context.h"

/* The best of many short tries is one that nothing interrupted. */
enum { LEAST_TRIES = 3, LEAST_NS = 2000000, MULTIPLY_ADDS = 8192 * KILN_PEAK_STEP };
enum { LEAST_FLOATS_READ = 1 << 18 };

/* Per second: floats read from `x`, or without it multiply-adds. */
static double best_rate(const kiln_context *context, const float *x, size_t count) {
  const kiln_peak_kernels *kernels = context->kernels->peak;
  const size_t passes = kiln_div_up(LEAST_FLOATS_READ, count);
  const uint64_t end = kiln_now_ns() + LEAST_NS;
  uint64_t best = UINT64_MAX;
  for (int tries = 0; tries < LEAST_TRIES || kiln_now_ns() < end; tries++) {
    const uint64_t start = kiln_now_ns();
    (void)(x ? kernels->read(x, count, passes) : kernels->multiply_add(count, 0.5f));
    const uint64_t elapsed = kiln_now_ns() - start;
    best = KILN_MIN(best, KILN_MAX(elapsed, 1));
  }
  return 1e9 * (double)(count * passes) / (double)best;
}

double kiln_context_peak_multiply_adds(const kiln_context *context) {
  return best_rate(context, NULL, MULTIPLY_ADDS);
}

kiln_status *kiln_context_peak_bandwidth(const kiln_context *context, size_t bytes, double *out) {
  const size_t count = KILN_MAX(bytes / sizeof(float) / KILN_PEAK_STEP, 1) * KILN_PEAK_STEP;
  float *x = kiln_alloc(&context->allocator, count * sizeof *x);
  if (!x) return kiln_out_of_memory();
  memset(x, 0x3c, count * sizeof *x); /* pages that were never written would all be one */
  *out = sizeof *x * best_rate(context, x, count);
  kiln_free(&context->allocator, x, count * sizeof *x);
  return NULL;
}
