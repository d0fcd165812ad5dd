#include "kernels/quantized.h"

#include <string.h>

#include "base/type.h"
#include "kernels/isa/loops.h"
#include "kernels/simd/vec.h"

/* ---- Products ---- */

#if defined(KILN_ISA_AVX2) || defined(KILN_ISA_AVX512)
enum { LANES = 8 };
#else
enum { LANES = 4 };
#endif
enum { VECTORS = 2, PANEL = VECTORS * LANES };

/* Unsigned, so that sums may wrap. */
typedef uint32_t words __attribute__((vector_size(4 * LANES)));

/* Each lane holds two int16, and gets the sum of their two products. */
KILN_INLINE words multiply_pairs(words a, words b) {
#if defined(KILN_ISA_AVX2) || defined(KILN_ISA_AVX512)
  return (words)_mm256_madd_epi16((__m256i)a, (__m256i)b);
#elif defined(KILN_ISA_NEON) || defined(KILN_ISA_SVE)
  const int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
  return (words)vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
#else
  typedef int32_t ints __attribute__((vector_size(sizeof(words))));
  return (words)(((ints)(a << 16) >> 16) * ((ints)(b << 16) >> 16) +
                 ((ints)a >> 16) * ((ints)b >> 16));
#endif
}

static void multiply(const int16_t *strip, const int16_t *panel, size_t pairs, int32_t *out) {
  words sums[KILN_INTEGER_STRIP][VECTORS] = {0};
#pragma GCC unroll 2
  for (size_t k = 0; k < pairs; k++) {
    words left, right;
    memcpy(&left, panel + k * 2 * PANEL, sizeof left);
    memcpy(&right, panel + k * 2 * PANEL + PANEL, sizeof right);
#pragma GCC unroll 4
    for (size_t r = 0; r < KILN_INTEGER_STRIP; r++) {
      uint32_t pair;
      memcpy(&pair, strip + 2 * (r * pairs + k), sizeof pair);
      sums[r][0] += multiply_pairs((words){0} + pair, left);
      sums[r][1] += multiply_pairs((words){0} + pair, right);
    }
  }
  memcpy(out, sums, sizeof sums);
}

static void centre(kiln_type type, size_t count, const void *x, int zero, int16_t *out) {
  /* With its sign bit flipped, an int8 is the uint8 that is 128 greater. */
  const uint8_t *as = x, flip = type == KILN_INT8 ? 0x80 : 0;
  const int16_t shift = (int16_t)(zero + flip);
  FOR_EACH(int16_t, (uint8_t)(A ^ flip) - shift);
}

static void accumulate(size_t count, const int16_t *as, const int16_t *bs, int32_t *out) {
  const uint32_t *cs = (const uint32_t *)out;
  FOR_EACH(uint32_t, C + (uint32_t)(A * B));
}

/* ---- Conversions ---- */

/* Adding 1.5 * 2^23 rounds halves to even and leaves the integer in the low bits. The bits of
 * floats order as the floats do, so they can be clamped as integers. NaN goes to `low`. */
KILN_INLINE int32_t round_float(float x, int32_t zero, int32_t low, int32_t high) {
  const int32_t origin = 0x4b400000, infinity = 0x7f800000;
  const float shifted = x + 0x1.8p23f;
  int32_t bits;
  memcpy(&bits, &shifted, sizeof bits);
  bits = KILN_MAX(bits > infinity ? 0 : bits, origin + low - zero);
  return KILN_MIN(bits, origin + high - zero) - origin + zero;
}

KILN_INLINE int32_t round_double(double x, int32_t zero, int32_t low, int32_t high) {
  return round_float((float)(x + 0x1.8p52 - 0x1.8p52), zero, low, high);
}

#define CONVERSIONS(name, type, low, high)                                                \
  MIXED_LOOP(quantize_##name, float, float, type, type, round_float(A / B, C, low, high)) \
  MIXED_LOOP(dequantize_##name, type, float, type, float, (float)(A - C) * B)
CONVERSIONS(uint8, uint8_t, 0, UINT8_MAX)
CONVERSIONS(int8, int8_t, INT8_MIN, INT8_MAX)
CONVERSIONS(uint16, uint16_t, 0, UINT16_MAX)
CONVERSIONS(int16, int16_t, INT16_MIN, INT16_MAX)
MIXED_LOOP(dequantize_uint4, uint8_t, float, uint8_t, float, (float)((A & 15) - (C & 15)) * B)
MIXED_LOOP(dequantize_int4, uint8_t, float, uint8_t, float,
           (float)(((A & 15) ^ 8) - ((C & 15) ^ 8)) * B)
MIXED_LOOP(dequantize_int32, int32_t, float, int32_t, float, ((double)(float)A - C) * B)
MIXED_LOOP(requantize_uint8, int32_t, float, uint8_t, uint8_t,
           round_double((double)A *B, C, 0, UINT8_MAX))
MIXED_LOOP(requantize_int8, int32_t, float, int8_t, int8_t,
           round_double((double)A *B, C, INT8_MIN, INT8_MAX))

static kiln_typed_loop *find_conversion(kiln_conversion kind, kiln_type type) {
#define BYTES(name) [KILN_UINT8] = name##_uint8, [KILN_INT8] = name##_int8
#define WORDS(name) [KILN_UINT16] = name##_uint16, [KILN_INT16] = name##_int16
  static kiln_typed_loop *const loops[][KILN_TYPE_COUNT] = {
      [KILN_QUANTIZE] = {BYTES(quantize), WORDS(quantize)},
      [KILN_DEQUANTIZE] = {BYTES(dequantize), WORDS(dequantize), [KILN_INT32] = dequantize_int32,
                           [KILN_UINT4] = dequantize_uint4, [KILN_INT4] = dequantize_int4},
      [KILN_REQUANTIZE] = {BYTES(requantize)},
  };
  return loops[kind][type];
}

const kiln_quantized_kernels KILN_ISA(kiln_quantized_kernels) = {
    .panel_columns = PANEL,
    .multiply = multiply,
    .centre = centre,
    .accumulate = accumulate,
    .find_conversion = find_conversion,
};
