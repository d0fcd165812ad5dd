/* The primitives of vec.h for 64-bit Arm. */
#ifndef KILN_KERNELS_SIMD_NEON_H
#define KILN_KERNELS_SIMD_NEON_H

#include <arm_neon.h>

#include "base/cpu.h"

#define KILN_ISA(name) name##_neon
#define KILN_ISA_NAME "neon"
#define KILN_ISA_NEEDS KILN_CPU_NEON
#define KILN_LANES 4
#define KILN_VECTOR_REGISTERS 32

typedef float32x4_t kiln_vf;
typedef uint32x4_t kiln_vmask;

KILN_INLINE kiln_vf kiln_vf_zero(void) { return vdupq_n_f32(0); }
KILN_INLINE kiln_vf kiln_vf_splat(float x) { return vdupq_n_f32(x); }
KILN_INLINE kiln_vf kiln_vf_load(const float *p) { return vld1q_f32(p); }
KILN_INLINE void kiln_vf_store(float *p, kiln_vf v) { vst1q_f32(p, v); }

KILN_INLINE kiln_vf kiln_vf_load_n(const float *p, size_t n) {
  if (n == 4) return kiln_vf_load(p);
  kiln_vf v = kiln_vf_zero();
  if (n > 0) v = vld1q_lane_f32(p, v, 0);
  if (n > 1) v = vld1q_lane_f32(p + 1, v, 1);
  if (n > 2) v = vld1q_lane_f32(p + 2, v, 2);
  return v;
}

KILN_INLINE void kiln_vf_store_n(float *p, kiln_vf v, size_t n) {
  if (n == 4) {
    kiln_vf_store(p, v);
    return;
  }
  if (n > 0) vst1q_lane_f32(p, v, 0);
  if (n > 1) vst1q_lane_f32(p + 1, v, 1);
  if (n > 2) vst1q_lane_f32(p + 2, v, 2);
}

KILN_INLINE kiln_vf kiln_vf_add(kiln_vf a, kiln_vf b) { return vaddq_f32(a, b); }
KILN_INLINE kiln_vf kiln_vf_sub(kiln_vf a, kiln_vf b) { return vsubq_f32(a, b); }
KILN_INLINE kiln_vf kiln_vf_mul(kiln_vf a, kiln_vf b) { return vmulq_f32(a, b); }
KILN_INLINE kiln_vf kiln_vf_div(kiln_vf a, kiln_vf b) { return vdivq_f32(a, b); }
KILN_INLINE kiln_vf kiln_vf_min(kiln_vf a, kiln_vf b) { return vminq_f32(a, b); }
KILN_INLINE kiln_vf kiln_vf_max(kiln_vf a, kiln_vf b) { return vmaxq_f32(a, b); }
KILN_INLINE kiln_vf kiln_vf_fma(kiln_vf a, kiln_vf b, kiln_vf c) { return vfmaq_f32(c, a, b); }
KILN_INLINE kiln_vf kiln_vf_fnma(kiln_vf a, kiln_vf b, kiln_vf c) { return vfmsq_f32(c, a, b); }
KILN_INLINE kiln_vf kiln_vf_sqrt(kiln_vf x) { return vsqrtq_f32(x); }
KILN_INLINE kiln_vf kiln_vf_abs(kiln_vf x) { return vabsq_f32(x); }
KILN_INLINE kiln_vf kiln_vf_floor(kiln_vf x) { return vrndmq_f32(x); }
KILN_INLINE kiln_vf kiln_vf_ceil(kiln_vf x) { return vrndpq_f32(x); }
KILN_INLINE kiln_vf kiln_vf_round(kiln_vf x) { return vrndnq_f32(x); }

KILN_INLINE kiln_vf kiln_vf_copysign(kiln_vf magnitude, kiln_vf sign) {
  return vbslq_f32(vdupq_n_u32(UINT32_C(1) << 31), sign, magnitude);
}
KILN_INLINE kiln_vf kiln_vf_shift_to_exponent(kiln_vf v) {
  return vreinterpretq_f32_u32(vshlq_n_u32(vreinterpretq_u32_f32(v), 23));
}
KILN_INLINE kiln_vf kiln_vf_bits_as_number(kiln_vf v) {
  return vcvtq_f32_s32(vreinterpretq_s32_f32(v));
}
KILN_INLINE kiln_vf kiln_vf_and(kiln_vf a, kiln_vf b) {
  return vreinterpretq_f32_u32(vandq_u32(vreinterpretq_u32_f32(a), vreinterpretq_u32_f32(b)));
}

KILN_INLINE kiln_vmask kiln_vf_lt(kiln_vf a, kiln_vf b) { return vcltq_f32(a, b); }
KILN_INLINE kiln_vmask kiln_vf_le(kiln_vf a, kiln_vf b) { return vcleq_f32(a, b); }
KILN_INLINE kiln_vmask kiln_vf_eq(kiln_vf a, kiln_vf b) { return vceqq_f32(a, b); }
KILN_INLINE kiln_vf kiln_vf_select(kiln_vmask mask, kiln_vf yes, kiln_vf no) {
  return vbslq_f32(mask, yes, no);
}

KILN_INLINE kiln_vf kiln_vf_shuffle(kiln_vf v, const int32_t *places) {
  const int32x4_t bytes = vmlaq_n_s32(vdupq_n_s32(0x03020100), vld1q_s32(places), 0x04040404);
  return vreinterpretq_f32_u8(vqtbl1q_u8(vreinterpretq_u8_f32(v), vreinterpretq_u8_s32(bytes)));
}

KILN_INLINE float kiln_vf_sum(kiln_vf v) { return vaddvq_f32(v); }
KILN_INLINE float kiln_vf_largest(kiln_vf v) { return vmaxvq_f32(v); }

KILN_INLINE void kiln_vf_transpose(kiln_vf rows[KILN_LANES]) {
  const kiln_vf a = vzip1q_f32(rows[0], rows[2]), b = vzip2q_f32(rows[0], rows[2]);
  const kiln_vf c = vzip1q_f32(rows[1], rows[3]), d = vzip2q_f32(rows[1], rows[3]);
  rows[0] = vzip1q_f32(a, c);
  rows[1] = vzip2q_f32(a, c);
  rows[2] = vzip1q_f32(b, d);
  rows[3] = vzip2q_f32(b, d);
}

#endif
