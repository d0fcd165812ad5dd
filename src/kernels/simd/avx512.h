/* The primitives of vec.h for AVX-512. */
#ifndef KILN_KERNELS_SIMD_AVX512_H
#define KILN_KERNELS_SIMD_AVX512_H

#include "base/cpu.h"

#ifdef KILN_EMULATE_AVX512
#include "kernels/simd/avx512_emulation.h"
#define KILN_ISA_NEEDS KILN_CPU_AVX2
#else
#include <immintrin.h>
#define KILN_ISA_NEEDS (KILN_CPU_AVX2 | KILN_CPU_AVX512)
#endif

#define KILN_ISA(name) name##_avx512
#define KILN_ISA_NAME "avx512"
#define KILN_LANES 16
#define KILN_VECTOR_REGISTERS 32

typedef __m512 kiln_vf;
typedef __mmask16 kiln_vmask;

KILN_INLINE kiln_vf kiln_vf_zero(void) { return _mm512_setzero_ps(); }
KILN_INLINE kiln_vf kiln_vf_splat(float x) { return _mm512_set1_ps(x); }
KILN_INLINE kiln_vf kiln_vf_load(const float *p) { return _mm512_loadu_ps(p); }
KILN_INLINE void kiln_vf_store(float *p, kiln_vf v) { _mm512_storeu_ps(p, v); }
KILN_INLINE kiln_vf kiln_vf_load_n(const float *p, size_t n) {
  return _mm512_maskz_loadu_ps((kiln_vmask)((1u << n) - 1), p);
}
KILN_INLINE void kiln_vf_store_n(float *p, kiln_vf v, size_t n) {
  _mm512_mask_storeu_ps(p, (kiln_vmask)((1u << n) - 1), v);
}

KILN_INLINE kiln_vf kiln_vf_add(kiln_vf a, kiln_vf b) { return _mm512_add_ps(a, b); }
KILN_INLINE kiln_vf kiln_vf_sub(kiln_vf a, kiln_vf b) { return _mm512_sub_ps(a, b); }
KILN_INLINE kiln_vf kiln_vf_mul(kiln_vf a, kiln_vf b) { return _mm512_mul_ps(a, b); }
KILN_INLINE kiln_vf kiln_vf_div(kiln_vf a, kiln_vf b) { return _mm512_div_ps(a, b); }
KILN_INLINE kiln_vf kiln_vf_min(kiln_vf a, kiln_vf b) { return _mm512_min_ps(a, b); }
KILN_INLINE kiln_vf kiln_vf_max(kiln_vf a, kiln_vf b) { return _mm512_max_ps(a, b); }
KILN_INLINE kiln_vf kiln_vf_fma(kiln_vf a, kiln_vf b, kiln_vf c) {
  return _mm512_fmadd_ps(a, b, c);
}
KILN_INLINE kiln_vf kiln_vf_fnma(kiln_vf a, kiln_vf b, kiln_vf c) {
  return _mm512_fnmadd_ps(a, b, c);
}
KILN_INLINE kiln_vf kiln_vf_sqrt(kiln_vf x) { return _mm512_sqrt_ps(x); }
KILN_INLINE kiln_vf kiln_vf_abs(kiln_vf x) { return _mm512_abs_ps(x); }
KILN_INLINE kiln_vf kiln_vf_floor(kiln_vf x) {
  return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEG_INF);
}
KILN_INLINE kiln_vf kiln_vf_ceil(kiln_vf x) {
  return _mm512_roundscale_ps(x, _MM_FROUND_TO_POS_INF);
}
KILN_INLINE kiln_vf kiln_vf_round(kiln_vf x) {
  return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT);
}

KILN_INLINE kiln_vf kiln_vf_copysign(kiln_vf magnitude, kiln_vf sign) {
  return _mm512_or_ps(kiln_vf_abs(magnitude), _mm512_and_ps(kiln_vf_splat(-0.0f), sign));
}
KILN_INLINE kiln_vf kiln_vf_shift_to_exponent(kiln_vf v) {
  return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_castps_si512(v), 23));
}
KILN_INLINE kiln_vf kiln_vf_bits_as_number(kiln_vf v) {
  return _mm512_cvtepi32_ps(_mm512_castps_si512(v));
}
KILN_INLINE kiln_vf kiln_vf_and(kiln_vf a, kiln_vf b) { return _mm512_and_ps(a, b); }

KILN_INLINE kiln_vmask kiln_vf_lt(kiln_vf a, kiln_vf b) {
  return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ);
}
KILN_INLINE kiln_vmask kiln_vf_le(kiln_vf a, kiln_vf b) {
  return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ);
}
KILN_INLINE kiln_vmask kiln_vf_eq(kiln_vf a, kiln_vf b) {
  return _mm512_cmp_ps_mask(a, b, _CMP_EQ_OQ);
}
KILN_INLINE kiln_vf kiln_vf_select(kiln_vmask mask, kiln_vf yes, kiln_vf no) {
  return _mm512_mask_blend_ps(mask, no, yes);
}

KILN_INLINE kiln_vf kiln_vf_shuffle(kiln_vf v, const int32_t *places) {
  return _mm512_permutexvar_ps(_mm512_loadu_si512(places), v);
}

KILN_INLINE float kiln_vf_sum(kiln_vf v) { return _mm512_reduce_add_ps(v); }
KILN_INLINE float kiln_vf_largest(kiln_vf v) { return _mm512_reduce_max_ps(v); }

/* Interleaving row i with row i + 8 rotates each element's 8-bit place, row then column, by one
 * bit. Four rounds swap the row for the column. */
KILN_INLINE void kiln_vf_transpose(kiln_vf rows[KILN_LANES]) {
  const __m512i low = _mm512_set_epi32(23, 7, 22, 6, 21, 5, 20, 4, 19, 3, 18, 2, 17, 1, 16, 0);
  const __m512i high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
#pragma GCC unroll 4
  for (int round = 0; round < 4; round++) {
    kiln_vf mixed[16];
#pragma GCC unroll 8
    for (int i = 0; i < 8; i++) {
      mixed[2 * i] = _mm512_permutex2var_ps(rows[i], low, rows[i + 8]);
      mixed[2 * i + 1] = _mm512_permutex2var_ps(rows[i], high, rows[i + 8]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < 16; i++) rows[i] = mixed[i];
  }
}

#endif
