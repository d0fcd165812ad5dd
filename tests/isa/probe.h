/* Each instruction set's vector primitives and functions, behind pointers that any file can call.
 */
#ifndef KILN_TESTS_ISA_PROBE_H
#define KILN_TESTS_ISA_PROBE_H

#include "base/common.h"

/* X(name, the vector form, the meaning on doubles, the errors allowed), in terms of a, b and c.
 * The errors count float32 epsilons: of the result, and of 1. */
/* clang-format off */
#define TEST_PRIMITIVES(X) \
  X(zero, kiln_vf_zero(), 0, 0, 0) \
  X(splat, kiln_vf_splat(2.5f), 2.5, 0, 0) \
  X(add, kiln_vf_add(a, b), a + b, 0, 0) \
  X(sub, kiln_vf_sub(a, b), a - b, 0, 0) \
  X(mul, kiln_vf_mul(a, b), a * b, 0, 0) \
  X(div, kiln_vf_div(a, b), a / b, 0, 0) \
  X(fma, kiln_vf_fma(a, b, c), a * b + c, 0, 0) \
  X(fnma, kiln_vf_fnma(a, b, c), c - a * b, 0, 0) \
  X(sqrt, kiln_vf_sqrt(a), sqrt(a), 0, 0) \
  X(abs, kiln_vf_abs(a), fabs(a), 0, 0) \
  X(neg, kiln_vf_neg(a), -a, 0, 0) \
  X(floor, kiln_vf_floor(a), floor(a), 0, 0) \
  X(ceil, kiln_vf_ceil(a), ceil(a), 0, 0) \
  X(round, kiln_vf_round(a), rint(a), 0, 0) \
  X(copysign, kiln_vf_copysign(a, b), copysign(a, b), 0, 0) \
  X(min, kiln_vf_min(kiln_vf_splat(1), a), 1 < a ? 1 : a, 0, 0) \
  X(max, kiln_vf_max(kiln_vf_splat(1), a), 1 > a ? 1 : a, 0, 0) \
  X(minimum, kiln_vf_minimum(a, b), isunordered(a, b) ? NAN : fmin(a, b), 0, 0) \
  X(maximum, kiln_vf_maximum(a, b), isunordered(a, b) ? NAN : fmax(a, b), 0, 0) \
  X(clamp, kiln_vf_clamp(a, kiln_vf_splat(-1), kiln_vf_splat(2)), a < -1 ? -1 : a > 2 ? 2 : a, 0, 0) \
  X(lt, kiln_vf_select(kiln_vf_lt(a, b), c, a), a < b ? c : a, 0, 0) \
  X(le, kiln_vf_select(kiln_vf_le(a, b), c, a), a <= b ? c : a, 0, 0) \
  X(eq, kiln_vf_select(kiln_vf_eq(a, b), c, a), a == b ? c : a, 0, 0) \
  X(ge, kiln_vf_select(kiln_vf_ge(a, b), c, a), a >= b ? c : a, 0, 0) \
  X(gt, kiln_vf_select(kiln_vf_gt(a, b), c, a), a > b ? c : a, 0, 0) \
  X(and, kiln_vf_and(a, b), from_bits(bits(a) & bits(b)), 0, 0) \
  X(shift_to_exponent, kiln_vf_shift_to_exponent(a), from_bits(bits(a) << 23), 0, 0) \
  X(bits_as_number, kiln_vf_bits_as_number(a), (int32_t)bits(a), 0, 0)

#define TEST_FUNCTIONS(X) \
  X(exp, kiln_vf_exp(a), exp(a), 2.5, 0) \
  X(expm1, kiln_vf_expm1_negative(kiln_vf_neg(kiln_vf_abs(a))), expm1(-fabs(a)), 2, 0) \
  X(log, kiln_vf_log(a), log(a), 3, 0) \
  X(sin, kiln_vf_sin(a), sin(a), 0, 2) \
  X(cos, kiln_vf_cos(a), cos(a), 0, 2) \
  X(sigmoid, kiln_vf_sigmoid(a), 1 / (1 + exp(-a)), 3, 0) \
  X(tanh, kiln_vf_tanh(a), tanh(a), 3, 0) \
  X(softplus, kiln_vf_softplus(a), (a > 0 ? a : 0) + log1p(exp(-fabs(a))), 4, 0) \
  X(erf, kiln_vf_erf(a), erf(a), 2, 0) \
  X(gelu, kiln_vf_gelu(a), a < -40 ? 0 : a * erfc(-a * M_SQRT1_2) / 2, 1, 1.5) \
  X(gelu_tanh, kiln_vf_gelu_tanh(a), a < -40 ? 0 : a / (1 + exp(-sqrt(8 / M_PI) * (a + 0.044715 * a * a * a))), 1, 3)
/* clang-format on */

#define TEST_NUMBER(name, ...) TEST_LANEWISE_##name,
typedef enum test_lanewise {
  TEST_PRIMITIVES(TEST_NUMBER) TEST_FUNCTIONS(TEST_NUMBER) TEST_LANEWISE_COUNT
} test_lanewise;

typedef struct test_probe {
  /* `count` is a multiple of the lanes. */
  void (*lanewise)(test_lanewise which, size_t count, const float *a, const float *b,
                   const float *c, float *y);
  void (*load_n)(const float *from, size_t n, float *whole);
  void (*store_n)(const float *whole, size_t n, float *to);
  void (*keep_first_lanes)(size_t n, float *whole);
  float (*sum)(const float *whole);
  float (*largest)(const float *whole);
  void (*transpose)(float *square);
  void (*shuffle)(float *whole, const int32_t *places);
} test_probe;

#endif
