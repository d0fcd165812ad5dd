/* Plain loops over `count` elements, in a form that the compiler vectorises. */
#ifndef KILN_KERNELS_ISA_LOOPS_H
#define KILN_KERNELS_ISA_LOOPS_H

#include <string.h>

#include "base/common.h"

/* The output may be an input, but only element for element. */
#ifdef __clang__
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

/* Chunks of a fixed size need no code for a remainder, which -O2 would not vectorise. */
#define CHUNKS(size, result_type, expression)                                                     \
  for (; at + (size) <= count; at += (size)) {                                                    \
    INDEPENDENT                                                                                   \
    for (size_t i = 0; i < (size); i++) ((result_type *)out)[at + i] = (result_type)(expression); \
  }

/* Sets each element of `out` to an expression of A, B and C, the elements of `as`, `bs` and `cs`.
 */
#define FOR_EACH(result_type, expression) \
  size_t at = 0;                          \
  CHUNKS(32, result_type, expression)     \
  CHUNKS(8, result_type, expression)      \
  for (size_t i = 0; at + i < count; i++) ((result_type *)out)[at + i] = (result_type)(expression)
#define A as[at + i]
#define B bs[at + i]
#define C cs[at + i]

/* Defines a kiln_typed_loop. An input that the expression does not name is not read. */
#define MIXED_LOOP(name, a_type, b_type, c_type, result_type, expression)                  \
  static void name(size_t count, const void *first, const void *second, const void *third, \
                   void *out) {                                                            \
    const a_type *as = first;                                                              \
    const b_type *bs = second;                                                             \
    const c_type *cs = third;                                                              \
    (void)bs, (void)cs;                                                                    \
    FOR_EACH(result_type, expression);                                                     \
  }
#define LOOP(name, first_type, type, result_type, expression) \
  MIXED_LOOP(name, first_type, type, type, result_type, expression)

/* A loop in A and B whose `general` expression does not vectorise. Chunks in which every element is
 * `usual` take the `quick` one. */
#define GUARDED_LOOP(name, type, result_type, usual, quick, general)                       \
  static void name(size_t count, const void *first, const void *second, const void *third, \
                   void *out) {                                                            \
    const type *as = first, *bs = second;                                                  \
    (void)bs, (void)third;                                                                 \
    for (size_t at = 0; at < count; at += 32) {                                            \
      unsigned unusual = count - at < 32;                                                  \
      if (!unusual)                                                                        \
        for (size_t i = 0; i < 32; i++) unusual |= !(usual);                               \
      if (unusual) {                                                                       \
        for (size_t i = 0; i < KILN_MIN(count - at, 32); i++)                              \
          ((result_type *)out)[at + i] = (result_type)(general);                           \
        continue;                                                                          \
      }                                                                                    \
      INDEPENDENT                                                                          \
      for (size_t i = 0; i < 32; i++) ((result_type *)out)[at + i] = (result_type)(quick); \
    }                                                                                      \
  }

KILN_INLINE bool fits_int32(int64_t x) { return x == (int32_t)x; }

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

#endif
