#include "kernels/kernels.h"

#include <string.h>

extern const kiln_kernels kiln_kernels_avx512, kiln_kernels_avx2, kiln_kernels_sve,
    kiln_kernels_neon, kiln_kernels_portable;

const kiln_kernels *const kiln_kernel_sets[] = {
#if defined(__x86_64__)
    &kiln_kernels_avx512,
    &kiln_kernels_avx2,
#elif defined(__aarch64__)
    &kiln_kernels_sve,
    &kiln_kernels_neon,
#endif
    &kiln_kernels_portable,
    NULL,
};

/* The sets of all architectures are ranked together, so that one cap suits a mixed fleet. */
static const char *const best_first[] = {"avx512", "avx2",     "sve",
                                         "neon",   "portable", KILN_REFERENCE_ISA};

static size_t rank_of(const char *name) {
  size_t rank = 0;
  while (rank < KILN_COUNT(best_first) && strcmp(best_first[rank], name) != 0) rank++;
  return rank;
}

kiln_status *kiln_kernels_select(uint64_t features, const char *cap, size_t *out) {
  const size_t best = cap ? rank_of(cap) : 0;
  if (best == KILN_COUNT(best_first))
    return kiln_invalid(
        "unknown instruction set '%s': expected avx512, avx2, sve, neon, portable or reference",
        cap);

  const size_t last = KILN_COUNT(kiln_kernel_sets) - 2;
  for (*out = 0; *out < last; ++*out) {
    const kiln_kernels *set = kiln_kernel_sets[*out];
    if (!(set->needs & ~features) && rank_of(set->name) >= best) break;
  }
  return NULL;
}
