/* Kernel sets: the tuned code for one instruction set, chosen at run time.
 *
 * Kernels work on raw pointers of any alignment and touch exactly the elements that they are
 * given. They never thread, wait or allocate, so any number may run at once. Pitches count
 * elements. Each family's table is defined in isa/, which is compiled once per set. */
#ifndef KILN_KERNELS_KERNELS_H
#define KILN_KERNELS_KERNELS_H

#include "base/status.h"

typedef struct kiln_kernels {
  const char *name;
  uint64_t needs;                                 /* KILN_CPU_* features */
  size_t lanes;                                   /* floats per vector */
  const struct kiln_gemm_kernels *gemm;           /* kernels/gemm.h */
  const struct kiln_paired_kernels *paired;       /* kernels/paired.h */
  const struct kiln_conv_kernels *conv;           /* kernels/conv.h */
  const struct kiln_math_kernels *math;           /* kernels/math.h */
  const struct kiln_move_kernels *move;           /* kernels/move.h */
  const struct kiln_peak_kernels *peak;           /* kernels/peak.h */
  const struct kiln_quantized_kernels *quantized; /* kernels/quantized.h */
  const struct kiln_series_kernels *series;       /* kernels/series.h */
  const struct kiln_sparse_kernels *sparse;       /* kernels/sparse.h */
  const struct kiln_spatial_kernels *spatial;     /* kernels/spatial.h */
} kiln_kernels;

/* The sets in this build, best first. The last needs nothing, and NULL follows it. */
extern const kiln_kernels *const kiln_kernel_sets[];

/* The cap that turns tuned kernels off. It selects the last set, for the little that needs one. */
#define KILN_REFERENCE_ISA "reference"

/* The place in kiln_kernel_sets of the best set that `features` allow, and that is no better than
 * the one named `cap` if that is not NULL. Refuses a name that no build of Kiln knows. */
kiln_status *kiln_kernels_select(uint64_t features, const char *cap, size_t *out);

#endif
