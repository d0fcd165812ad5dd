/* The primitives of vec.h for Arm's SVE at 256 bits, as on Graviton3 and recent Kunpengs. A fixed
 * length lets kernels keep vectors in arrays; at 128 bits, NEON is as wide. */
#ifndef KILN_KERNELS_SIMD_SVE_H
#define KILN_KERNELS_SIMD_SVE_H

#include <arm_neon.h>
#include <arm_sve.h>

#include "base/cpu.h"

#define KILN_ISA(name) name##_sve
#define KILN_ISA_NAME "sve"
#define KILN_ISA_NEEDS KILN_CPU_SVE256
#define KILN_LANES 8
#define KILN_VECTOR_REGISTERS 32

typedef svfloat32_t kiln_vf __attribute__((arm_sve_vector_bits(256)));
typedef svbool_t kiln_vmask __attribute__((arm_sve_vector_bits(256)));

#define KILN_ALL svptrue_b32()

KILN_INLINE kiln_vf kiln_vf_zero(void) { return svdup_n_f32(0); }
KILN_INLINE kiln_vf kiln_vf_splat(float x) { return svdup_n_f32(x); }
KILN_INLINE kiln_vf kiln_vf_load(const float *p) { return svld1_f32(KILN_ALL, p); }
KILN_INLINE void kiln_vf_store(float *p, kiln_vf v) { svst1_f32(KILN_ALL, p, v); }

KILN_INLINE kiln_vf kiln_vf_load_n(const float *p, size_t n) {
  return svld1_f32(svwhilelt_b32_u64(0, n), p);
}
KILN_INLINE void kiln_vf_store_n(float *p, kiln_vf v, size_t n) {
  svst1_f32(svwhilelt_b32_u64(0, n), p, v);
}

KILN_INLINE kiln_vf kiln_vf_add(kiln_vf a, kiln_vf b) { return svadd_f32_x(KILN_ALL, a, b); }
KILN_INLINE kiln_vf kiln_vf_sub(kiln_vf a, kiln_vf b) { return svsub_f32_x(KILN_ALL, a, b); }
KILN_INLINE kiln_vf kiln_vf_mul(kiln_vf a, kiln_vf b) { return svmul_f32_x(KILN_ALL, a, b); }
KILN_INLINE kiln_vf kiln_vf_div(kiln_vf a, kiln_vf b) { return svdiv_f32_x(KILN_ALL, a, b); }
KILN_INLINE kiln_vf kiln_vf_min(kiln_vf a, kiln_vf b) { return svmin_f32_x(KILN_ALL, a, b); }
KILN_INLINE kiln_vf kiln_vf_max(kiln_vf a, kiln_vf b) { return svmax_f32_x(KILN_ALL, a, b); }
KILN_INLINE kiln_vf kiln_vf_fma(kiln_vf a, kiln_vf b, kiln_vf c) {
  return svmla_f32_x(KILN_ALL, c, a, b);
}
KILN_INLINE kiln_vf kiln_vf_fnma(kiln_vf a, kiln_vf b, kiln_vf c) {
  return svmls_f32_x(KILN_ALL, c, a, b);
}
KILN_INLINE kiln_vf kiln_vf_sqrt(kiln_vf x) { return svsqrt_f32_x(KILN_ALL, x); }
KILN_INLINE kiln_vf kiln_vf_abs(kiln_vf x) { return svabs_f32_x(KILN_ALL, x); }
KILN_INLINE kiln_vf kiln_vf_floor(kiln_vf x) { return svrintm_f32_x(KILN_ALL, x); }
KILN_INLINE kiln_vf kiln_vf_ceil(kiln_vf x) { return svrintp_f32_x(KILN_ALL, x); }
KILN_INLINE kiln_vf kiln_vf_round(kiln_vf x) { return svrintn_f32_x(KILN_ALL, x); }

KILN_INLINE kiln_vf kiln_vf_and(kiln_vf a, kiln_vf b) {
  return svreinterpret_f32_u32(
      svand_u32_x(KILN_ALL, svreinterpret_u32_f32(a), svreinterpret_u32_f32(b)));
}
KILN_INLINE kiln_vf kiln_vf_copysign(kiln_vf magnitude, kiln_vf sign) {
  const svuint32_t sign_bit = svreinterpret_u32_f32(kiln_vf_and(sign, kiln_vf_splat(-0.0f)));
  return svreinterpret_f32_u32(
      svorr_u32_x(KILN_ALL, svreinterpret_u32_f32(kiln_vf_abs(magnitude)), sign_bit));
}
KILN_INLINE kiln_vf kiln_vf_shift_to_exponent(kiln_vf v) {
  return svreinterpret_f32_u32(svlsl_n_u32_x(KILN_ALL, svreinterpret_u32_f32(v), 23));
}
KILN_INLINE kiln_vf kiln_vf_bits_as_number(kiln_vf v) {
  return svcvt_f32_s32_x(KILN_ALL, svreinterpret_s32_f32(v));
}

KILN_INLINE kiln_vmask kiln_vf_lt(kiln_vf a, kiln_vf b) { return svcmplt_f32(KILN_ALL, a, b); }
KILN_INLINE kiln_vmask kiln_vf_le(kiln_vf a, kiln_vf b) { return svcmple_f32(KILN_ALL, a, b); }
KILN_INLINE kiln_vmask kiln_vf_eq(kiln_vf a, kiln_vf b) { return svcmpeq_f32(KILN_ALL, a, b); }
KILN_INLINE kiln_vf kiln_vf_select(kiln_vmask mask, kiln_vf yes, kiln_vf no) {
  return svsel_f32(mask, yes, no);
}

KILN_INLINE kiln_vf kiln_vf_shuffle(kiln_vf v, const int32_t *places) {
  return svtbl_f32(v, svreinterpret_u32_s32(svld1_s32(KILN_ALL, places)));
}

KILN_INLINE float kiln_vf_sum(kiln_vf v) { return svaddv_f32(KILN_ALL, v); }
KILN_INLINE float kiln_vf_largest(kiln_vf v) { return svmaxv_f32(KILN_ALL, v); }

/* Each round of zips moves one bit of the row's number into the lane's. */
KILN_INLINE void kiln_vf_transpose(kiln_vf rows[KILN_LANES]) {
#pragma GCC unroll 3
  for (int round = 0; round < 3; round++) {
    kiln_vf zipped[KILN_LANES];
#pragma GCC unroll 4
    for (size_t i = 0; i < KILN_LANES / 2; i++) {
      zipped[2 * i] = svzip1_f32(rows[i], rows[i + KILN_LANES / 2]);
      zipped[2 * i + 1] = svzip2_f32(rows[i], rows[i + KILN_LANES / 2]);
    }
#pragma GCC unroll 8
    for (size_t i = 0; i < KILN_LANES; i++) rows[i] = zipped[i];
  }
}

#undef KILN_ALL

#endif
