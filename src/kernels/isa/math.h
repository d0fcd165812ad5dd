/* One instruction set's math kernels, for each other and for their table. */
#ifndef KILN_KERNELS_ISA_MATH_H
#define KILN_KERNELS_ISA_MATH_H

#include "kernels/math.h"
#include "kernels/simd/vec.h"

kiln_activate_kernel KILN_ISA(kiln_math_activate);
kiln_unary_kernel KILN_ISA(kiln_math_unary);
kiln_binary_kernel KILN_ISA(kiln_math_binary);
kiln_reduce_kernel KILN_ISA(kiln_math_reduce_rows), KILN_ISA(kiln_math_reduce_columns);
kiln_softmax_kernel KILN_ISA(kiln_math_softmax);
kiln_normalize_kernel KILN_ISA(kiln_math_normalize);
kiln_distance_kernel KILN_ISA(kiln_math_distances);
kiln_fourier_kernel KILN_ISA(kiln_math_fourier);
kiln_list_true_kernel KILN_ISA(kiln_math_list_true);
kiln_list_reaching_kernel KILN_ISA(kiln_math_list_reaching);
kiln_locate_kernel KILN_ISA(kiln_math_locate);
kiln_typed_loop *KILN_ISA(kiln_math_find_typed)(kiln_typed_kind kind, kiln_type type);
kiln_typed_loop *KILN_ISA(kiln_math_find_cast)(kiln_typed_kind kind, kiln_type type);

enum {
  /* Loops keep this many vectors in flight, to hide the latency of each. */
  KILN_GROUP = 4,
  KILN_GROUP_FLOATS = KILN_GROUP * KILN_LANES,
  /* The most floats that are added up in one set of accumulators. */
  KILN_SUM_BLOCK = 32 * KILN_GROUP_FLOATS,
};

#define KILN_FOR_GROUP(i) _Pragma("GCC unroll 4") for (size_t i = 0; (i) < KILN_GROUP; (i)++)

KILN_INLINE float kiln_group_sum(const kiln_vf v[KILN_GROUP]) {
  return kiln_vf_sum(kiln_vf_add(kiln_vf_add(v[0], v[1]), kiln_vf_add(v[2], v[3])));
}

/* The first `n` floats at `p`, or a whole vector if there are more; then copies of `fill`. */
KILN_INLINE kiln_vf kiln_load_filled(const float *p, size_t n, kiln_vf fill) {
  if (n >= KILN_LANES) return kiln_vf_load(p);
  return kiln_vf_select(kiln_vf_first_lanes(n), kiln_vf_load_n(p, n), fill);
}

#endif
