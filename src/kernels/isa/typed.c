/* Plain loops over the types that masks and positions are made of, for the compiler to vectorise.
 */
#include <math.h>
#include <string.h>

#include "kernels/isa/math.h"

/* Defines `name`, where y = expression of a, b and c. An input that it does not name is not read.
 * Chunks of a fixed size, built apart from the output, need no test for overlap. */
#define LOOP(name, first_type, type, result_type, expression)                              \
  static void name(size_t count, const void *first, const void *second, const void *third, \
                   void *out) {                                                            \
    const first_type *as = first;                                                          \
    const type *bs = second, *cs = third;                                                  \
    (void)bs, (void)cs;                                                                    \
    size_t at = 0;                                                                         \
    for (; at + CHUNK <= count; at += CHUNK) {                                             \
      result_type chunk[CHUNK];                                                            \
      for (size_t i = 0; i < CHUNK; i++) chunk[i] = (result_type)(expression);             \
      memcpy((result_type *)out + at, chunk, sizeof chunk);                                \
    }                                                                                      \
    for (size_t i = 0; at + i < count; i++)                                                \
      ((result_type *)out)[at + i] = (result_type)(expression);                            \
  }
#define A as[at + i]
#define B bs[at + i]
#define C cs[at + i]

enum { CHUNK = 32 };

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

/* Arithmetic is unsigned, so that it wraps. */
#define INTEGER_LOOPS(suffix, type, bits)              \
  LOOP(add_##suffix, bits, bits, bits, A + B)          \
  LOOP(sub_##suffix, bits, bits, bits, A - B)          \
  LOOP(mul_##suffix, bits, bits, bits, A *B)           \
  LOOP(min_##suffix, type, type, type, KILN_MIN(A, B)) \
  LOOP(max_##suffix, type, type, type, KILN_MAX(A, B))

#define COMPARISONS(suffix, type)                           \
  LOOP(equal_##suffix, type, type, uint8_t, A == B)         \
  LOOP(less_##suffix, type, type, uint8_t, A < B)           \
  LOOP(less_or_equal_##suffix, type, type, uint8_t, A <= B) \
  LOOP(greater_##suffix, type, type, uint8_t, A > B)        \
  LOOP(greater_or_equal_##suffix, type, type, uint8_t, A >= B)

#define CASTS(suffix, type, as_int32, as_int64)          \
  LOOP(to_float32_##suffix, type, type, float, A)        \
  LOOP(to_int32_##suffix, type, type, int32_t, as_int32) \
  LOOP(to_int64_##suffix, type, type, int64_t, as_int64) \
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
  static kiln_typed_loop *const loops[][KILN_BOOL + 1] = {
      [KILN_TYPED_ADD] = {INTEGERS(add)},
      [KILN_TYPED_SUB] = {INTEGERS(sub)},
      [KILN_TYPED_MUL] = {INTEGERS(mul)},
      [KILN_TYPED_MIN] = {INTEGERS(min)},
      [KILN_TYPED_MAX] = {INTEGERS(max)},
      [KILN_TYPED_EQUAL] = {NUMBERS(equal), [KILN_BOOL] = equal_bool},
      [KILN_TYPED_LESS] = {NUMBERS(less)},
      [KILN_TYPED_LESS_OR_EQUAL] = {NUMBERS(less_or_equal)},
      [KILN_TYPED_GREATER] = {NUMBERS(greater)},
      [KILN_TYPED_GREATER_OR_EQUAL] = {NUMBERS(greater_or_equal)},
      [KILN_TYPED_IS_NAN] = {[KILN_FLOAT32] = is_nan_float32},
      [KILN_TYPED_NOT] = {[KILN_BOOL] = not_bool},
      [KILN_TYPED_AND] = {[KILN_BOOL] = and_bool},
      [KILN_TYPED_OR] = {[KILN_BOOL] = or_bool},
      [KILN_TYPED_XOR] = {[KILN_BOOL] = xor_bool},
      [KILN_TYPED_WHERE] = {[KILN_BOOL] = where_8,
                            [KILN_UINT8] = where_8,
                            [KILN_FLOAT32] = where_32,
                            [KILN_INT32] = where_32,
                            [KILN_INT64] = where_64},
      [KILN_TYPED_TO_FLOAT32] = {SOURCES(to_float32)},
      [KILN_TYPED_TO_INT32] = {SOURCES(to_int32)},
      [KILN_TYPED_TO_INT64] = {SOURCES(to_int64)},
      [KILN_TYPED_TO_BOOL] = {SOURCES(to_bool)},
  };
  return type <= KILN_BOOL ? loops[kind][type] : NULL;
}
