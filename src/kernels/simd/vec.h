/* Vectors of floats, for the files in kernels/isa/, which are compiled once per instruction set.
 *
 * Each set's header defines:
 *
 *   KILN_ISA(name)          `name` with the set's suffix, such as name_avx2
 *   KILN_ISA_NAME           such as "avx2"
 *   KILN_ISA_NEEDS          the KILN_CPU_* features that its code uses
 *   KILN_LANES              floats per vector: 4, 8 or 16
 *   KILN_VECTOR_REGISTERS   16 or 32
 *   kiln_vf, kiln_vmask     a vector, and a truth value per lane
 *
 * and these functions, each named kiln_vf_*:
 *
 *   zero(), splat(x)
 *   load(p), store(p, v)              at any alignment
 *   load_n(p, n), store_n(p, v, n)    touch exactly n floats, 0 to KILN_LANES; the rest read as 0
 *   add, sub, mul, div, sqrt, abs     as in IEEE 754
 *   fma(a, b, c), fnma(a, b, c)       a * b + c and c - a * b; only the portable set rounds twice
 *   min(a, b), max(a, b)              NaN if b is NaN; either of the two if only a is
 *   floor, ceil, round                the last takes halves to even
 *   copysign(magnitude, sign)
 *   shift_to_exponent(v)              each lane's bits, shifted left by 23
 *   bits_as_number(v)                 each lane's bits, read as an int32 and converted
 *   and(a, b)                         of the bits
 *   shuffle(v, places)                lane i is lane places[i] of v, from an array of int32_t
 *   sum(v), largest(v)                across the lanes; `largest` may pass over a NaN
 *   transpose(rows)                   of an array of KILN_LANES vectors, in place
 *   lt, le, eq                        masks that are false where a lane is NaN
 *   select(mask, yes, no)
 *
 * The functions below are built on those. */
#ifndef KILN_KERNELS_SIMD_VEC_H
#define KILN_KERNELS_SIMD_VEC_H

#include "base/cpu.h"

#if defined(KILN_ISA_AVX512)
#include "kernels/simd/avx512.h"
#elif defined(KILN_ISA_AVX2)
#include "kernels/simd/avx2.h"
#elif defined(KILN_ISA_SVE)
#include "kernels/simd/sve.h"
#elif defined(KILN_ISA_NEON)
#include "kernels/simd/neon.h"
#else
#include "kernels/simd/portable.h"
#endif

KILN_INLINE kiln_vmask kiln_vf_gt(kiln_vf a, kiln_vf b) { return kiln_vf_lt(b, a); }
KILN_INLINE kiln_vmask kiln_vf_ge(kiln_vf a, kiln_vf b) { return kiln_vf_le(b, a); }

KILN_INLINE kiln_vf kiln_vf_neg(kiln_vf x) { return kiln_vf_sub(kiln_vf_splat(-0.0f), x); }

/* Passes a NaN in `x` through. Gives `high` if that is below `low`. */
KILN_INLINE kiln_vf kiln_vf_clamp(kiln_vf x, kiln_vf low, kiln_vf high) {
  return kiln_vf_min(high, kiln_vf_max(low, x));
}

/* Unlike kiln_vf_min and kiln_vf_max, these give NaN if either is NaN. */
KILN_INLINE kiln_vf kiln_vf_minimum(kiln_vf a, kiln_vf b) {
  return kiln_vf_select(kiln_vf_eq(a, a), kiln_vf_min(a, b), a);
}
KILN_INLINE kiln_vf kiln_vf_maximum(kiln_vf a, kiln_vf b) {
  return kiln_vf_select(kiln_vf_eq(a, a), kiln_vf_max(a, b), a);
}

/* True in the first `n` lanes. */
KILN_INLINE kiln_vmask kiln_vf_first_lanes(size_t n) {
  static const float places[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return kiln_vf_lt(kiln_vf_load(places), kiln_vf_splat((float)(int)n));
}

#endif
