/* Plain loops for masks, positions and casts, which the compiler vectorises. */
#include <math.h>
#include <string.h>

#include "kernels/isa/loops.h"
#include "kernels/isa/math.h"

KILN_INLINE uint64_t choose64(uint8_t condition, uint64_t yes, uint64_t no) {
  return condition ? yes : no;
}
KILN_INLINE uint32_t choose32(uint8_t condition, uint32_t yes, uint32_t no) {
  return condition ? yes : no;
}
KILN_INLINE uint8_t choose8(uint8_t condition, uint8_t yes, uint8_t no) {
  return condition ? yes : no;
}

/* As kiln_store_real: truncated and saturated, with NaN as 0. */
KILN_INLINE int64_t saturate(float x, float limit, int64_t largest) {
  return x >= limit ? largest : x >= -limit ? (int64_t)x : x < 0 ? -largest - 1 : 0;
}

KILN_INLINE uint32_t bits_of(float x) {
  uint32_t bits;
  memcpy(&bits, &x, sizeof bits);
  return bits;
}

KILN_INLINE float float_of(uint32_t bits) {
  float x;
  memcpy(&x, &bits, sizeof x);
  return x;
}

/* By masks: compilers turn `?:` around float arithmetic into a branch, which does not vectorise. */
KILN_INLINE uint32_t blend(bool condition, uint32_t yes, uint32_t no) {
  return no ^ ((yes ^ no) & -(uint32_t)condition);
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

/* Arithmetic is unsigned, so that it wraps. Division by zero gives 0. */
#define INTEGER_LOOPS(suffix, type, bits)                                               \
  LOOP(add_##suffix, bits, bits, bits, A + B)                                           \
  LOOP(sub_##suffix, bits, bits, bits, A - B)                                           \
  LOOP(mul_##suffix, bits, bits, bits, A *B)                                            \
  LOOP(div_##suffix, type, type, bits, B == 0 ? 0 : B == -1 ? -(bits)A : (bits)(A / B)) \
  LOOP(neg_##suffix, bits, bits, bits, -A)                                              \
  LOOP(abs_##suffix, type, type, bits, A < 0 ? -(bits)A : (bits)A)                      \
  LOOP(sign_##suffix, type, type, type, (type)(A > 0) - (type)(A < 0))                  \
  LOOP(clip_##suffix, type, type, type, KILN_MIN(KILN_MAX(A, B), C))                    \
  LOOP(min_##suffix, type, type, type, KILN_MIN(A, B))                                  \
  LOOP(max_##suffix, type, type, type, KILN_MAX(A, B))

#define COMPARISONS(suffix, type)                           \
  LOOP(equal_##suffix, type, type, uint8_t, A == B)         \
  LOOP(less_##suffix, type, type, uint8_t, A < B)           \
  LOOP(less_or_equal_##suffix, type, type, uint8_t, A <= B) \
  LOOP(greater_##suffix, type, type, uint8_t, A > B)        \
  LOOP(greater_or_equal_##suffix, type, type, uint8_t, A >= B)

#define CASTS(suffix, type, as_int32, as_int64)                             \
  LOOP(to_float32_##suffix, type, type, float, A)                           \
  LOOP(to_float16_##suffix, type, type, uint16_t, narrow_to_half((float)A)) \
  LOOP(to_int32_##suffix, type, type, int32_t, as_int32)                    \
  LOOP(to_int64_##suffix, type, type, int64_t, as_int64)                    \
  LOOP(to_bool_##suffix, type, type, uint8_t, A != 0)

INTEGER_LOOPS(int32, int32_t, uint32_t)
INTEGER_LOOPS(int64, int64_t, uint64_t)
COMPARISONS(int32, int32_t)
COMPARISONS(int64, int64_t)
COMPARISONS(float32, float)
CASTS(uint8, uint8_t, A, A)
CASTS(int32, int32_t, A, A)
CASTS(int64, int64_t, A, A)
CASTS(float32, float, saturate(A, 0x1p31f, INT32_MAX), saturate(A, 0x1p63f, INT64_MAX))

LOOP(to_float32_int8, int8_t, int8_t, float, A)
LOOP(to_float32_float16, uint16_t, uint16_t, float, widen_half(A))
LOOP(to_float32_bfloat16, uint16_t, uint16_t, float, float_of((uint32_t)A << 16))
LOOP(to_float32_float64, double, double, float, A)
LOOP(to_bfloat16_float32, float, float, uint16_t, narrow_to_bfloat(A))
LOOP(to_float64_float32, float, float, double, A)
LOOP(to_uint8_float32, float, float, uint8_t, saturate_to_byte(A))

LOOP(pow_float32, float, float, float, powf(A, B))
LOOP(is_inf_float32, float, float, uint8_t, fabsf(A) == INFINITY)
LOOP(is_nan_float32, float, float, uint8_t, isnan(A) != 0)
LOOP(not_bool, uint8_t, uint8_t, uint8_t, A == 0)
LOOP(and_bool, uint8_t, uint8_t, uint8_t, (A != 0) & (B != 0))
LOOP(or_bool, uint8_t, uint8_t, uint8_t, (A | B) != 0)
LOOP(xor_bool, uint8_t, uint8_t, uint8_t, (A != 0) != (B != 0))
LOOP(equal_bool, uint8_t, uint8_t, uint8_t, (A != 0) == (B != 0))
LOOP(where_8, uint8_t, uint8_t, uint8_t, choose8(A, B, C))
LOOP(where_32, uint8_t, uint32_t, uint32_t, choose32(A, B, C))
LOOP(where_64, uint8_t, uint64_t, uint64_t, choose64(A, B, C))

#define INTEGERS(name) [KILN_INT32] = name##_int32, [KILN_INT64] = name##_int64
#define NUMBERS(name) INTEGERS(name), [KILN_FLOAT32] = name##_float32
#define SOURCES(name) NUMBERS(name), [KILN_UINT8] = name##_uint8, [KILN_BOOL] = name##_uint8

kiln_typed_loop *KILN_ISA(kiln_math_find_typed)(kiln_typed_kind kind, kiln_type type) {
  static kiln_typed_loop *const loops[][KILN_BFLOAT16 + 1] = {
      [KILN_TYPED_ADD] = {INTEGERS(add)},
      [KILN_TYPED_SUB] = {INTEGERS(sub)},
      [KILN_TYPED_MUL] = {INTEGERS(mul)},
      [KILN_TYPED_DIV] = {INTEGERS(div)},
      [KILN_TYPED_POW] = {[KILN_FLOAT32] = pow_float32},
      [KILN_TYPED_NEG] = {INTEGERS(neg)},
      [KILN_TYPED_ABS] = {INTEGERS(abs)},
      [KILN_TYPED_SIGN] = {INTEGERS(sign)},
      [KILN_TYPED_CLIP] = {INTEGERS(clip)},
      [KILN_TYPED_MIN] = {INTEGERS(min)},
      [KILN_TYPED_MAX] = {INTEGERS(max)},
      [KILN_TYPED_EQUAL] = {NUMBERS(equal), [KILN_BOOL] = equal_bool},
      [KILN_TYPED_LESS] = {NUMBERS(less)},
      [KILN_TYPED_LESS_OR_EQUAL] = {NUMBERS(less_or_equal)},
      [KILN_TYPED_GREATER] = {NUMBERS(greater)},
      [KILN_TYPED_GREATER_OR_EQUAL] = {NUMBERS(greater_or_equal)},
      [KILN_TYPED_IS_NAN] = {[KILN_FLOAT32] = is_nan_float32},
      [KILN_TYPED_IS_INF] = {[KILN_FLOAT32] = is_inf_float32},
      [KILN_TYPED_NOT] = {[KILN_BOOL] = not_bool},
      [KILN_TYPED_AND] = {[KILN_BOOL] = and_bool},
      [KILN_TYPED_OR] = {[KILN_BOOL] = or_bool},
      [KILN_TYPED_XOR] = {[KILN_BOOL] = xor_bool},
      [KILN_TYPED_WHERE] = {[KILN_BOOL] = where_8,
                            [KILN_UINT8] = where_8,
                            [KILN_FLOAT32] = where_32,
                            [KILN_INT32] = where_32,
                            [KILN_INT64] = where_64},
      [KILN_TYPED_TO_FLOAT32] =
          {SOURCES(to_float32), [KILN_INT8] = to_float32_int8, [KILN_FLOAT16] = to_float32_float16,
           [KILN_BFLOAT16] = to_float32_bfloat16, [KILN_FLOAT64] = to_float32_float64},
      [KILN_TYPED_TO_FLOAT16] = {SOURCES(to_float16)},
      [KILN_TYPED_TO_BFLOAT16] = {[KILN_FLOAT32] = to_bfloat16_float32},
      [KILN_TYPED_TO_FLOAT64] = {[KILN_FLOAT32] = to_float64_float32},
      [KILN_TYPED_TO_UINT8] = {[KILN_FLOAT32] = to_uint8_float32},
      [KILN_TYPED_TO_INT32] = {SOURCES(to_int32)},
      [KILN_TYPED_TO_INT64] = {SOURCES(to_int64)},
      [KILN_TYPED_TO_BOOL] = {SOURCES(to_bool)},
  };
  return type <= KILN_BFLOAT16 ? loops[kind][type] : NULL;
}
