/* The primitives of vec.h for any CPU, in the generic vector types of GCC and Clang. They become
 * the baseline's vector instructions, such as SSE2, or scalar code where there are none. */
#ifndef KILN_KERNELS_SIMD_PORTABLE_H
#define KILN_KERNELS_SIMD_PORTABLE_H

#include <math.h>
#include <string.h>

#include "base/cpu.h"

#define KILN_ISA(name) name##_portable
#define KILN_ISA_NAME "portable"
#define KILN_ISA_NEEDS 0
#define KILN_LANES 4
#define KILN_VECTOR_REGISTERS 16

typedef float kiln_vf __attribute__((vector_size(16)));
typedef uint32_t kiln_vmask __attribute__((vector_size(16)));

KILN_INLINE kiln_vf kiln_vf_splat(float x) { return (kiln_vf){x, x, x, x}; }
KILN_INLINE kiln_vf kiln_vf_zero(void) { return kiln_vf_splat(0); }

KILN_INLINE kiln_vf kiln_vf_load(const float *p) {
  kiln_vf v;
  memcpy(&v, p, sizeof v);
  return v;
}
KILN_INLINE void kiln_vf_store(float *p, kiln_vf v) { memcpy(p, &v, sizeof v); }

KILN_INLINE kiln_vf kiln_vf_load_n(const float *p, size_t n) {
  if (n == 4) return kiln_vf_load(p);
  return (kiln_vf){n > 0 ? p[0] : 0, n > 1 ? p[1] : 0, n > 2 ? p[2] : 0, 0};
}

KILN_INLINE void kiln_vf_store_n(float *p, kiln_vf v, size_t n) {
  if (n == 4) {
    kiln_vf_store(p, v);
    return;
  }
  if (n > 0) p[0] = v[0];
  if (n > 1) p[1] = v[1];
  if (n > 2) p[2] = v[2];
}

KILN_INLINE kiln_vmask kiln_vf_lt(kiln_vf a, kiln_vf b) { return (kiln_vmask)(a < b); }
KILN_INLINE kiln_vmask kiln_vf_le(kiln_vf a, kiln_vf b) { return (kiln_vmask)(a <= b); }
KILN_INLINE kiln_vmask kiln_vf_eq(kiln_vf a, kiln_vf b) { return (kiln_vmask)(a == b); }
KILN_INLINE kiln_vf kiln_vf_select(kiln_vmask mask, kiln_vf yes, kiln_vf no) {
  return (kiln_vf)((mask & (kiln_vmask)yes) | (~mask & (kiln_vmask)no));
}

KILN_INLINE kiln_vf kiln_vf_add(kiln_vf a, kiln_vf b) { return a + b; }
KILN_INLINE kiln_vf kiln_vf_sub(kiln_vf a, kiln_vf b) { return a - b; }
KILN_INLINE kiln_vf kiln_vf_mul(kiln_vf a, kiln_vf b) { return a * b; }
KILN_INLINE kiln_vf kiln_vf_div(kiln_vf a, kiln_vf b) { return a / b; }
KILN_INLINE kiln_vf kiln_vf_min(kiln_vf a, kiln_vf b) {
  return kiln_vf_select(kiln_vf_lt(a, b), a, b);
}
KILN_INLINE kiln_vf kiln_vf_max(kiln_vf a, kiln_vf b) {
  return kiln_vf_select(kiln_vf_lt(b, a), a, b);
}
KILN_INLINE kiln_vf kiln_vf_fma(kiln_vf a, kiln_vf b, kiln_vf c) { return a * b + c; }
KILN_INLINE kiln_vf kiln_vf_fnma(kiln_vf a, kiln_vf b, kiln_vf c) { return c - a * b; }

KILN_INLINE kiln_vf kiln_vf_each_lane(float (*function)(float), kiln_vf x) {
  return (kiln_vf){function(x[0]), function(x[1]), function(x[2]), function(x[3])};
}
KILN_INLINE kiln_vf kiln_vf_sqrt(kiln_vf x) { return kiln_vf_each_lane(sqrtf, x); }
KILN_INLINE kiln_vf kiln_vf_floor(kiln_vf x) { return kiln_vf_each_lane(floorf, x); }
KILN_INLINE kiln_vf kiln_vf_ceil(kiln_vf x) { return kiln_vf_each_lane(ceilf, x); }
KILN_INLINE kiln_vf kiln_vf_round(kiln_vf x) { return kiln_vf_each_lane(rintf, x); }

KILN_INLINE kiln_vf kiln_vf_copysign(kiln_vf magnitude, kiln_vf sign) {
  return kiln_vf_select((kiln_vmask)kiln_vf_splat(-0.0f), sign, magnitude);
}
KILN_INLINE kiln_vf kiln_vf_abs(kiln_vf x) { return kiln_vf_copysign(x, kiln_vf_zero()); }
KILN_INLINE kiln_vf kiln_vf_shift_to_exponent(kiln_vf v) { return (kiln_vf)((kiln_vmask)v << 23); }
KILN_INLINE kiln_vf kiln_vf_bits_as_number(kiln_vf v) {
  typedef int32_t integers __attribute__((vector_size(16)));
  return __builtin_convertvector((integers)v, kiln_vf);
}
KILN_INLINE kiln_vf kiln_vf_and(kiln_vf a, kiln_vf b) {
  return (kiln_vf)((kiln_vmask)a & (kiln_vmask)b);
}

KILN_INLINE kiln_vf kiln_vf_shuffle(kiln_vf v, const int32_t *places) {
  return (kiln_vf){v[places[0]], v[places[1]], v[places[2]], v[places[3]]};
}

KILN_INLINE float kiln_vf_sum(kiln_vf v) { return (v[0] + v[2]) + (v[1] + v[3]); }
KILN_INLINE float kiln_vf_largest(kiln_vf v) {
  const float even = KILN_MAX(v[0], v[2]), odd = KILN_MAX(v[1], v[3]);
  return KILN_MAX(even, odd);
}

KILN_INLINE void kiln_vf_transpose(kiln_vf rows[KILN_LANES]) {
  const kiln_vf a = rows[0], b = rows[1], c = rows[2], d = rows[3];
#pragma GCC unroll 4
  for (int i = 0; i < 4; i++) rows[i] = (kiln_vf){a[i], b[i], c[i], d[i]};
}

#endif
