/* Plain loops for masks, positions and powers, which the compiler vectorises. */
#include <math.h>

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

/* ---- Quotients, by way of float64, which holds them exactly and has a vector division ---- */

KILN_INLINE bool divides_plainly(int64_t a, int64_t b) {
  return fits_int32(a) & fits_int32(b) & (b > 0);
}
KILN_INLINE int32_t quotient(int64_t a, int64_t b) {
  return (int32_t)((double)(int32_t)a / (double)(int32_t)b);
}
KILN_INLINE int32_t rest_of(int64_t a, int64_t b) {
  return (int32_t)a - quotient(a, b) * (int32_t)b;
}
KILN_INLINE int32_t raised(int32_t rest, int64_t b) { return rest + (rest < 0 ? (int32_t)b : 0); }

/* Any operands. Nothing traps: division by zero gives 0. */
KILN_INLINE uint64_t any_quotient(int64_t a, int64_t b) {
  return b == 0 ? 0 : b == -1 ? -(uint64_t)a : (uint64_t)(a / b);
}
KILN_INLINE int64_t any_rest(int64_t a, int64_t b, bool floored) {
  const int64_t rest = b == 0 || b == -1 ? 0 : a % b;
  return floored && rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

/* A quotient below 2^24 is truncated rightly, and its product with a float is exact. */
KILN_INLINE bool has_short_quotient(float a, float b) {
  return (fabsf(a) < 0x1p24f * fabsf(b)) & (fabsf(b) < INFINITY);
}
KILN_INLINE float real_rest(float a, float b) {
  return copysignf((float)(a - (int32_t)((double)a / b) * (double)b), a);
}
KILN_INLINE float floored_real(float rest, float b) {
  const bool opposed = (rest != 0) & ((rest < 0) != (b < 0));
  return copysignf(float_of(blend(opposed, bits_of(rest + b), bits_of(rest))), b);
}

/* ---- Powers ---- */

static uint64_t integer_power(int64_t base, int64_t exponent) {
  uint64_t result = exponent >= 0 || base == 1 || base == -1, factor = (uint64_t)base;
  for (uint64_t bits = (uint64_t)exponent; bits; bits >>= 1, factor *= factor)
    if (bits & 1) result *= factor;
  return result;
}

/* The n that puts x / 2^n between the square roots of 1/2 and 2. */
KILN_INLINE int32_t nearest_exponent(float x) { return (int32_t)(bits_of(x) - 0x3f3504f3) >> 23; }

/* A positive normal number or +0, whose power is within the range of float64. */
KILN_INLINE bool has_plain_power(float x, float y) {
  return ((bits_of(x) - 0x800000 < 0x7f000000) | ((bits_of(x) == 0) & (y > 0))) &
         (fabsf(y) * (fabsf((float)nearest_exponent(x)) + 1) < 1000);
}

/* 2^(y log2 x) by Taylor series in float64, so that only the last rounding counts. */
KILN_INLINE float real_power(float x, float y) {
  const int32_t n = nearest_exponent(x);
  const double m = float_of(bits_of(x) - ((uint32_t)n << 23)), s = (m - 1) / (m + 1), z = s * s;
  const double series =
      1 + z * (1 / 3.0 + z * (1 / 5.0 + z * (1 / 7.0 + z * (1 / 9.0 + z * (1 / 11.0)))));
  const double t = y * (n + 2 * M_LOG2E * s * series);

  /* Adding 1.5 * 2^52 rounds to an integer and leaves it in the low bits. */
  const double offset = 0x1.8p52 + 1023;
  union {
    double number;
    uint64_t bits;
  } scale = {t + offset};
  const double r = (t - (scale.number - offset)) * M_LN2, square = r * r;
  scale.bits <<= 52;
  const double even =
      1 + square * (1 / 2.0 + square * (1 / 24.0 + square * (1 / 720.0 + square * (1 / 40320.0))));
  const double odd = 1 + square * (1 / 6.0 + square * (1 / 120.0 + square * (1 / 5040.0)));
  return float_of(blend(bits_of(x) == 0, 0, bits_of((float)((even + r * odd) * scale.number))));
}

/* ---- The loops. Integer arithmetic is unsigned, so that it wraps. ---- */

#define ARITHMETIC(suffix, type)              \
  LOOP(add_##suffix, type, type, type, A + B) \
  LOOP(sub_##suffix, type, type, type, A - B) \
  LOOP(mul_##suffix, type, type, type, A *B)  \
  LOOP(neg_##suffix, type, type, type, -A)

#define INTEGER_LOOPS(suffix, type, bits)                                                 \
  ARITHMETIC(suffix, bits)                                                                \
  GUARDED_LOOP(div_##suffix, type, type, divides_plainly(A, B), quotient(A, B),           \
               any_quotient(A, B))                                                        \
  GUARDED_LOOP(mod_##suffix, type, type, divides_plainly(A, B), raised(rest_of(A, B), B), \
               any_rest(A, B, true))                                                      \
  GUARDED_LOOP(fmod_##suffix, type, type, divides_plainly(A, B), rest_of(A, B),           \
               any_rest(A, B, false))                                                     \
  GUARDED_LOOP(pow_##suffix, type, bits, B == 2, (bits)A * (bits)A, integer_power(A, B))  \
  LOOP(abs_##suffix, type, type, bits, A < 0 ? -(bits)A : (bits)A)                        \
  LOOP(sign_##suffix, type, type, type, (type)(A > 0) - (type)(A < 0))                    \
  LOOP(clip_##suffix, type, type, type, KILN_MIN(KILN_MAX(A, B), C))                      \
  LOOP(min_##suffix, type, type, type, KILN_MIN(A, B))                                    \
  LOOP(max_##suffix, type, type, type, KILN_MAX(A, B))                                    \
  LOOP(not_##suffix, bits, bits, bits, ~A)                                                \
  LOOP(and_##suffix, bits, bits, bits, A &B)                                              \
  LOOP(or_##suffix, bits, bits, bits, A | B)                                              \
  LOOP(xor_##suffix, bits, bits, bits, A ^ B)                                             \
  LOOP(shift_left_##suffix, bits, bits, bits,                                             \
       A << (B % (8 * sizeof(bits))) & -(bits)(B < 8 * sizeof(bits)))                     \
  LOOP(shift_right_##suffix, type, bits, type, A >> KILN_MIN(B, (bits)(8 * sizeof(bits) - 1)))

#define COMPARISONS(suffix, type)                           \
  LOOP(equal_##suffix, type, type, uint8_t, A == B)         \
  LOOP(less_##suffix, type, type, uint8_t, A < B)           \
  LOOP(less_or_equal_##suffix, type, type, uint8_t, A <= B) \
  LOOP(greater_##suffix, type, type, uint8_t, A > B)        \
  LOOP(greater_or_equal_##suffix, type, type, uint8_t, A >= B)

INTEGER_LOOPS(int32, int32_t, uint32_t)
INTEGER_LOOPS(int64, int64_t, uint64_t)
COMPARISONS(int32, int32_t)
COMPARISONS(int64, int64_t)
COMPARISONS(float32, float)
COMPARISONS(float64, double)
COMPARISONS(uint8, uint8_t)
ARITHMETIC(float64, double)

LOOP(div_float64, double, double, double, A / B)
GUARDED_LOOP(fmod_float32, float, float, has_short_quotient(A, B), real_rest(A, B), fmodf(A, B))
GUARDED_LOOP(mod_float32, float, float, has_short_quotient(A, B), floored_real(real_rest(A, B), B),
             floored_real(fmodf(A, B), B))
GUARDED_LOOP(pow_float32, float, float, has_plain_power(A, B), real_power(A, B), powf(A, B))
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
#define WIDE(name) INTEGERS(name), [KILN_FLOAT64] = name##_float64
#define NUMBERS(name) WIDE(name), [KILN_FLOAT32] = name##_float32, [KILN_UINT8] = name##_uint8
#define BITS(name) INTEGERS(name), [KILN_BOOL] = name##_bool

kiln_typed_loop *KILN_ISA(kiln_math_find_typed)(kiln_typed_kind kind, kiln_type type) {
  static kiln_typed_loop *const loops[][KILN_BFLOAT16 + 1] = {
      [KILN_TYPED_ADD] = {WIDE(add)},
      [KILN_TYPED_SUB] = {WIDE(sub)},
      [KILN_TYPED_MUL] = {WIDE(mul)},
      [KILN_TYPED_DIV] = {WIDE(div)},
      [KILN_TYPED_NEG] = {WIDE(neg)},
      [KILN_TYPED_MOD] = {INTEGERS(mod), [KILN_FLOAT32] = mod_float32},
      [KILN_TYPED_FMOD] = {INTEGERS(fmod), [KILN_FLOAT32] = fmod_float32},
      [KILN_TYPED_POW] = {INTEGERS(pow), [KILN_FLOAT32] = pow_float32},
      [KILN_TYPED_ABS] = {INTEGERS(abs)},
      [KILN_TYPED_SIGN] = {INTEGERS(sign)},
      [KILN_TYPED_CLIP] = {INTEGERS(clip)},
      [KILN_TYPED_MIN] = {INTEGERS(min)},
      [KILN_TYPED_MAX] = {INTEGERS(max)},
      [KILN_TYPED_SHIFT_LEFT] = {INTEGERS(shift_left)},
      [KILN_TYPED_SHIFT_RIGHT] = {INTEGERS(shift_right)},
      [KILN_TYPED_EQUAL] = {NUMBERS(equal), [KILN_BOOL] = equal_bool},
      [KILN_TYPED_LESS] = {NUMBERS(less)},
      [KILN_TYPED_LESS_OR_EQUAL] = {NUMBERS(less_or_equal)},
      [KILN_TYPED_GREATER] = {NUMBERS(greater)},
      [KILN_TYPED_GREATER_OR_EQUAL] = {NUMBERS(greater_or_equal)},
      [KILN_TYPED_NOT] = {BITS(not )},
      [KILN_TYPED_AND] = {BITS(and)},
      [KILN_TYPED_OR] = {BITS(or)},
      [KILN_TYPED_XOR] = {BITS(xor)},
      [KILN_TYPED_IS_NAN] = {[KILN_FLOAT32] = is_nan_float32},
      [KILN_TYPED_IS_INF] = {[KILN_FLOAT32] = is_inf_float32},
      [KILN_TYPED_WHERE] = {[KILN_BOOL] = where_8,
                            [KILN_UINT8] = where_8,
                            [KILN_FLOAT32] = where_32,
                            [KILN_INT32] = where_32,
                            [KILN_FLOAT64] = where_64,
                            [KILN_INT64] = where_64},
  };
  if (type > KILN_BFLOAT16) return NULL;
  return kind < KILN_TYPED_TO_FLOAT32 ? loops[kind][type]
                                      : KILN_ISA(kiln_math_find_cast)(kind, type);
}
