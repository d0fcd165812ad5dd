/* AVX-512 for tests on a CPU that has only AVX2: SIMDe, and a model of the intrinsics it lacks. */
#ifndef KILN_KERNELS_SIMD_AVX512_EMULATION_H
#define KILN_KERNELS_SIMD_AVX512_EMULATION_H

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#include "base/common.h"

static inline __m512 kiln_emulate_load(unsigned mask, const float *p) {
  float lanes[16];
  for (int i = 0; i < 16; i++) lanes[i] = mask >> i & 1 ? p[i] : 0;
  return _mm512_loadu_ps(lanes);
}

static inline void kiln_emulate_store(float *p, unsigned mask, __m512 v) {
  float lanes[16];
  _mm512_storeu_ps(lanes, v);
  for (int i = 0; i < 16; i++)
    if (mask >> i & 1) p[i] = lanes[i];
}

/* Folds the upper half onto the lower until one lane is left, as the compilers' versions do. */
static inline float kiln_emulate_reduce(__m512 v, bool add) {
  float lanes[16];
  _mm512_storeu_ps(lanes, v);
  for (int half = 8; half; half /= 2)
    for (int i = 0; i < half; i++)
      lanes[i] = add ? lanes[i] + lanes[i + half] : KILN_MAX(lanes[i], lanes[i + half]);
  return lanes[0];
}

static inline __m512 kiln_emulate_convert(__m512i v) {
  int32_t integers[16];
  float lanes[16];
  _mm512_storeu_si512(integers, v);
  for (int i = 0; i < 16; i++) lanes[i] = (float)integers[i];
  return _mm512_loadu_ps(lanes);
}

#undef _mm512_cvtepi32_ps
#undef _mm512_maskz_loadu_ps
#undef _mm512_mask_storeu_ps
#undef _mm512_reduce_add_ps
#undef _mm512_reduce_max_ps
#define _mm512_cvtepi32_ps kiln_emulate_convert
#define _mm512_maskz_loadu_ps kiln_emulate_load
#define _mm512_mask_storeu_ps kiln_emulate_store
#define _mm512_reduce_add_ps(v) kiln_emulate_reduce(v, true)
#define _mm512_reduce_max_ps(v) kiln_emulate_reduce(v, false)

#endif
