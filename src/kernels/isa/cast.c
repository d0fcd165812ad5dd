/* Plain loops from one element type to another, which the compiler vectorises. */
#include <math.h>
#ifdef __F16C__
#include <immintrin.h>
#endif

#include "kernels/isa/loops.h"
#include "kernels/isa/math.h"

/* As kiln_store_real: truncated and saturated, with NaN as 0. */
KILN_INLINE int64_t saturate(double x, double limit, int64_t largest) {
  return x >= limit ? largest : x >= -limit ? (int64_t)x : x < 0 ? -largest - 1 : 0;
}

KILN_INLINE int32_t saturate_to_byte(float x) {
  return (int32_t)float_of(blend(x > 255, bits_of(255), blend(x > 0, bits_of(x), 0)));
}

enum { HALF_INFINITY = 0x1f << 10, HALF_REBIAS = (127 - 15) << 23 };

KILN_INLINE float widen_half(uint32_t half) {
  const int32_t magnitude = (int32_t)(half & 0x7fff);
  const uint32_t normal =
      ((uint32_t)magnitude << 13) + blend(magnitude >= HALF_INFINITY, 2 * HALF_REBIAS, HALF_REBIAS);
  return float_of(blend(magnitude < 1 << 10, bits_of((float)magnitude * 0x1p-24f), normal) |
                  (half & 0x8000) << 16);
}

/* To the nearest, with halves to even. */
KILN_INLINE uint32_t drop_bits(uint32_t bits, int count) {
  return (bits + (1u << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

KILN_INLINE uint32_t narrow_to_half(float x) {
  const float magnitude = fabsf(x);
  const uint32_t normal = drop_bits(bits_of(magnitude) - HALF_REBIAS, 13);
  /* Floats from 0.5 up are as far apart as subnormal halves are. */
  const uint32_t subnormal = bits_of(magnitude + 0.5f) - bits_of(0.5f);
  const uint32_t number = blend(magnitude < 0x1p-14f, subnormal, KILN_MIN(normal, HALF_INFINITY));
  return blend(isnan(x), HALF_INFINITY | 1 << 9, number) | (bits_of(x) >> 16 & 0x8000);
}

KILN_INLINE uint32_t narrow_to_bfloat(float x) {
  return blend(isnan(x), bits_of(x) >> 16 | 1 << 6, drop_bits(bits_of(x), 16));
}

#define FROM_INTEGER(suffix, type)                                          \
  LOOP(to_float16_##suffix, type, type, uint16_t, narrow_to_half((float)A)) \
  LOOP(to_uint8_##suffix, type, type, uint8_t, A)                           \
  LOOP(to_uint16_##suffix, type, type, uint16_t, A)                         \
  LOOP(to_int32_##suffix, type, type, int32_t, A)                           \
  LOOP(to_int64_##suffix, type, type, int64_t, A)                           \
  LOOP(to_bool_##suffix, type, type, uint8_t, A != 0)

/* Few instruction sets convert vectors of 64-bit integers to floats, or back. */
#define FLOAT(suffix, type)                                                             \
  GUARDED_LOOP(to_##suffix##_int64, int64_t, type, fits_int32(A), (int32_t)A, A)        \
  LOOP(to_##suffix##_int32, int32_t, int32_t, type, A)                                  \
  LOOP(to_##suffix##_uint8, uint8_t, uint8_t, type, A)                                  \
  LOOP(to_##suffix##_float32, float, float, type, A)                                    \
  LOOP(to_##suffix##_float64, double, double, type, A)                                  \
  GUARDED_LOOP(to_int32_##suffix, type, int32_t, fabsf((float)A) < 0x1p31f, A,          \
               saturate(A, 0x1p31, INT32_MAX))                                          \
  GUARDED_LOOP(to_int64_##suffix, type, int64_t, fabsf((float)A) < 0x1p31f, (int32_t)A, \
               saturate(A, 0x1p63, INT64_MAX))                                          \
  LOOP(to_bool_##suffix, type, type, uint8_t, A != 0)

FROM_INTEGER(uint8, uint8_t)
FROM_INTEGER(int32, int32_t)
FROM_INTEGER(int64, int64_t)
FLOAT(float32, float)
FLOAT(float64, double)

LOOP(to_int32_int8, int8_t, int8_t, int32_t, A)
LOOP(to_int32_int16, int16_t, int16_t, int32_t, A)
LOOP(to_int32_uint16, uint16_t, uint16_t, int32_t, A)
LOOP(to_int64_uint32, uint32_t, uint32_t, int64_t, A)
LOOP(to_float32_int8, int8_t, int8_t, float, A)
LOOP(widen_halves, uint16_t, uint16_t, float, widen_half(A))
LOOP(to_float32_bfloat16, uint16_t, uint16_t, float, float_of((uint32_t)A << 16))
LOOP(narrow_to_halves, float, float, uint16_t, narrow_to_half(A))
LOOP(to_bfloat16_float32, float, float, uint16_t, narrow_to_bfloat(A))
LOOP(to_uint8_float32, float, float, uint8_t, saturate_to_byte(A))

/* x86 has instructions for these two, which compilers do not use in a loop. */
static void to_float32_float16(size_t count, const void *x, const void *b, const void *c, void *y) {
  const uint16_t *from = x;
  float *to = y;
#ifdef __F16C__
  for (; count >= 8; count -= 8, from += 8, to += 8)
    _mm256_storeu_ps(to, _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)from)));
#endif
  widen_halves(count, from, b, c, to);
}

static void to_float16_float32(size_t count, const void *x, const void *b, const void *c, void *y) {
  const float *from = x;
  uint16_t *to = y;
#ifdef __F16C__
  for (; count >= 8; count -= 8, from += 8, to += 8)
    _mm_storeu_si128((__m128i *)to,
                     _mm256_cvtps_ph(_mm256_loadu_ps(from), _MM_FROUND_TO_NEAREST_INT));
#endif
  narrow_to_halves(count, from, b, c, to);
}

#define INTEGERS(name)                                                                  \
  [KILN_BOOL] = name##_uint8, [KILN_UINT8] = name##_uint8, [KILN_INT32] = name##_int32, \
  [KILN_INT64] = name##_int64
#define NUMBERS(name) \
  INTEGERS(name), [KILN_FLOAT32] = name##_float32, [KILN_FLOAT64] = name##_float64

kiln_typed_loop *KILN_ISA(kiln_math_find_cast)(kiln_typed_kind kind, kiln_type type) {
  static kiln_typed_loop *const loops[][KILN_BFLOAT16 + 1] = {
      [KILN_TYPED_TO_FLOAT32] =
          {NUMBERS(to_float32), [KILN_INT8] = to_float32_int8, [KILN_FLOAT16] = to_float32_float16,
           [KILN_BFLOAT16] = to_float32_bfloat16},
      [KILN_TYPED_TO_FLOAT16] = {INTEGERS(to_float16), [KILN_FLOAT32] = to_float16_float32},
      [KILN_TYPED_TO_BFLOAT16] = {[KILN_FLOAT32] = to_bfloat16_float32},
      [KILN_TYPED_TO_FLOAT64] = {NUMBERS(to_float64)},
      [KILN_TYPED_TO_UINT8] = {INTEGERS(to_uint8), [KILN_FLOAT32] = to_uint8_float32},
      [KILN_TYPED_TO_UINT16] = {INTEGERS(to_uint16)},
      [KILN_TYPED_TO_INT32] = {NUMBERS(to_int32), [KILN_INT8] = to_int32_int8,
                               [KILN_INT16] = to_int32_int16, [KILN_UINT16] = to_int32_uint16},
      [KILN_TYPED_TO_INT64] = {NUMBERS(to_int64), [KILN_UINT32] = to_int64_uint32},
      [KILN_TYPED_TO_BOOL] = {NUMBERS(to_bool)},
  };
  return loops[kind][type];
}
