/* The primitives of vec.h for AVX2 with FMA. */
#ifndef KILN_KERNELS_SIMD_AVX2_H
#define KILN_KERNELS_SIMD_AVX2_H

#include <immintrin.h>

#include "base/cpu.h"

#define KILN_ISA(name) name##_avx2
#define KILN_ISA_NAME "avx2"
#define KILN_ISA_NEEDS KILN_CPU_AVX2
#define KILN_LANES 8
#define KILN_VECTOR_REGISTERS 16

typedef __m256 kiln_vf;
typedef __m256 kiln_vmask;

KILN_INLINE kiln_vf kiln_vf_zero(void) { return _mm256_setzero_ps(); }
KILN_INLINE kiln_vf kiln_vf_splat(float x) { return _mm256_set1_ps(x); }
KILN_INLINE kiln_vf kiln_vf_load(const float *p) { return _mm256_loadu_ps(p); }
KILN_INLINE void kiln_vf_store(float *p, kiln_vf v) { _mm256_storeu_ps(p, v); }

KILN_INLINE kiln_vf kiln_vf_load_n(const float *p, size_t n) {
  static const int32_t window[] = {-1, -1, -1, -1, -1, -1, -1, -1, 0, 0, 0, 0, 0, 0, 0, 0};
  return _mm256_maskload_ps(p, _mm256_loadu_si256((const __m256i *)(window + 8 - n)));
}

/* In pieces, because a masked store takes tens of cycles on AMD's cores. */
KILN_INLINE void kiln_vf_store_n(float *p, kiln_vf v, size_t n) {
  if (n == 8) {
    kiln_vf_store(p, v);
    return;
  }
  __m128 rest = _mm256_castps256_ps128(v);
  if (n & 4) {
    _mm_storeu_ps(p, rest);
    rest = _mm256_extractf128_ps(v, 1);
    p += 4;
  }
  if (n & 2) {
    _mm_storeu_si64(p, _mm_castps_si128(rest));
    rest = _mm_movehl_ps(rest, rest);
    p += 2;
  }
  if (n & 1) _mm_store_ss(p, rest);
}

KILN_INLINE kiln_vf kiln_vf_add(kiln_vf a, kiln_vf b) { return _mm256_add_ps(a, b); }
KILN_INLINE kiln_vf kiln_vf_sub(kiln_vf a, kiln_vf b) { return _mm256_sub_ps(a, b); }
KILN_INLINE kiln_vf kiln_vf_mul(kiln_vf a, kiln_vf b) { return _mm256_mul_ps(a, b); }
KILN_INLINE kiln_vf kiln_vf_div(kiln_vf a, kiln_vf b) { return _mm256_div_ps(a, b); }
KILN_INLINE kiln_vf kiln_vf_min(kiln_vf a, kiln_vf b) { return _mm256_min_ps(a, b); }
KILN_INLINE kiln_vf kiln_vf_max(kiln_vf a, kiln_vf b) { return _mm256_max_ps(a, b); }
KILN_INLINE kiln_vf kiln_vf_fma(kiln_vf a, kiln_vf b, kiln_vf c) {
  return _mm256_fmadd_ps(a, b, c);
}
KILN_INLINE kiln_vf kiln_vf_fnma(kiln_vf a, kiln_vf b, kiln_vf c) {
  return _mm256_fnmadd_ps(a, b, c);
}
KILN_INLINE kiln_vf kiln_vf_sqrt(kiln_vf x) { return _mm256_sqrt_ps(x); }
KILN_INLINE kiln_vf kiln_vf_abs(kiln_vf x) { return _mm256_andnot_ps(kiln_vf_splat(-0.0f), x); }
KILN_INLINE kiln_vf kiln_vf_floor(kiln_vf x) { return _mm256_floor_ps(x); }
KILN_INLINE kiln_vf kiln_vf_ceil(kiln_vf x) { return _mm256_ceil_ps(x); }
KILN_INLINE kiln_vf kiln_vf_round(kiln_vf x) {
  return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT);
}

KILN_INLINE kiln_vf kiln_vf_copysign(kiln_vf magnitude, kiln_vf sign) {
  return _mm256_or_ps(kiln_vf_abs(magnitude), _mm256_and_ps(kiln_vf_splat(-0.0f), sign));
}
KILN_INLINE kiln_vf kiln_vf_shift_to_exponent(kiln_vf v) {
  return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(v), 23));
}
KILN_INLINE kiln_vf kiln_vf_bits_as_number(kiln_vf v) {
  return _mm256_cvtepi32_ps(_mm256_castps_si256(v));
}
KILN_INLINE kiln_vf kiln_vf_and(kiln_vf a, kiln_vf b) { return _mm256_and_ps(a, b); }

KILN_INLINE kiln_vmask kiln_vf_lt(kiln_vf a, kiln_vf b) { return _mm256_cmp_ps(a, b, _CMP_LT_OQ); }
KILN_INLINE kiln_vmask kiln_vf_le(kiln_vf a, kiln_vf b) { return _mm256_cmp_ps(a, b, _CMP_LE_OQ); }
KILN_INLINE kiln_vmask kiln_vf_eq(kiln_vf a, kiln_vf b) { return _mm256_cmp_ps(a, b, _CMP_EQ_OQ); }
KILN_INLINE kiln_vf kiln_vf_select(kiln_vmask mask, kiln_vf yes, kiln_vf no) {
  return _mm256_blendv_ps(no, yes, mask);
}

KILN_INLINE kiln_vf kiln_vf_shuffle(kiln_vf v, const int32_t *places) {
  return _mm256_permutevar8x32_ps(v, _mm256_loadu_si256((const __m256i *)places));
}

KILN_INLINE float kiln_vf_sum(kiln_vf v) {
  const __m128 four = _mm_add_ps(_mm256_castps256_ps128(v), _mm256_extractf128_ps(v, 1));
  const __m128 two = _mm_add_ps(four, _mm_movehl_ps(four, four));
  return _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)));
}
KILN_INLINE float kiln_vf_largest(kiln_vf v) {
  const __m128 four = _mm_max_ps(_mm256_castps256_ps128(v), _mm256_extractf128_ps(v, 1));
  const __m128 two = _mm_max_ps(four, _mm_movehl_ps(four, four));
  return _mm_cvtss_f32(_mm_max_ss(two, _mm_movehdup_ps(two)));
}

KILN_INLINE void kiln_vf_transpose(kiln_vf rows[KILN_LANES]) {
  kiln_vf quads[8]; /* transposed within each block of 4 by 4 */
#pragma GCC unroll 2
  for (int i = 0; i < 8; i += 4) {
    const kiln_vf a = _mm256_unpacklo_ps(rows[i], rows[i + 1]);
    const kiln_vf b = _mm256_unpackhi_ps(rows[i], rows[i + 1]);
    const kiln_vf c = _mm256_unpacklo_ps(rows[i + 2], rows[i + 3]);
    const kiln_vf d = _mm256_unpackhi_ps(rows[i + 2], rows[i + 3]);
    quads[i] = _mm256_shuffle_ps(a, c, 0x44);
    quads[i + 1] = _mm256_shuffle_ps(a, c, 0xee);
    quads[i + 2] = _mm256_shuffle_ps(b, d, 0x44);
    quads[i + 3] = _mm256_shuffle_ps(b, d, 0xee);
  }
#pragma GCC unroll 4
  for (int i = 0; i < 4; i++) {
    rows[i] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x20);
    rows[i + 4] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x31);
  }
}

#endif
