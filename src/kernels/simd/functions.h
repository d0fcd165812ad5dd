/* Elementary functions of vectors. All pass NaN through and have the right limits at infinity.
 *
 * Errors are relative to the result unless a function says otherwise; tests/engine/test_simd.c
 * holds the bounds. Coefficients are minimax fits of the stated form, highest power first. */
#ifndef KILN_KERNELS_SIMD_FUNCTIONS_H
#define KILN_KERNELS_SIMD_FUNCTIONS_H

#include <math.h>

#include "kernels/simd/vec.h"

KILN_INLINE kiln_vf kiln_vf_horner(kiln_vf x, const float *coefficients, size_t count) {
  kiln_vf sum = kiln_vf_splat(coefficients[0]);
#pragma GCC unroll 16
  for (size_t i = 1; i < count; i++) sum = kiln_vf_fma(sum, x, kiln_vf_splat(coefficients[i]));
  return sum;
}
#define KILN_VF_POLYNOMIAL(x, coefficients) \
  kiln_vf_horner(x, coefficients, KILN_COUNT(coefficients))

/* ln 2 in two parts, the first so short that its product with an exponent is exact. */
#define KILN_LN2_HIGH 0.693359375f
#define KILN_LN2_LOW (-2.12194440e-4f)

/* Writes x as n ln 2 + r. Returns r, and sets `*power` to 2^(n + shift), or 0 if that is 2^-127. */
KILN_INLINE kiln_vf kiln_vf_reduce_exp(kiln_vf x, float shift, kiln_vf *power) {
  /* Adding 1.5 * 2^23 rounds to an integer and leaves it in the low bits. */
  const kiln_vf offset = kiln_vf_splat(0x1.8p23f + 127 + shift);
  const kiln_vf biased = kiln_vf_fma(x, kiln_vf_splat(1.44269504f), offset);
  const kiln_vf n = kiln_vf_sub(biased, offset);
  *power = kiln_vf_shift_to_exponent(biased);
  return kiln_vf_fnma(n, kiln_vf_splat(KILN_LN2_LOW),
                      kiln_vf_fnma(n, kiln_vf_splat(KILN_LN2_HIGH), x));
}

/* kiln_vf_exp for x up to 89, or NaN, such as a score less its row's largest. */
KILN_INLINE kiln_vf kiln_vf_exp_bounded(kiln_vf x) {
  /* 2 e^r, so that the power of two is still finite when n is 128. */
  static const float twice_exp[] = {0.016580604f, 0.0837962851f, 0.333352745f,
                                    0.999982953f, 1.9999994f,    2};
  kiln_vf power;
  const kiln_vf r = kiln_vf_reduce_exp(kiln_vf_max(kiln_vf_splat(-87.3f), x), -1, &power);
  return kiln_vf_mul(KILN_VF_POLYNOMIAL(r, twice_exp), power);
}

/* Results below 1.7e-38 are 0, so none is subnormal. */
KILN_INLINE kiln_vf kiln_vf_exp(kiln_vf x) {
  return kiln_vf_exp_bounded(kiln_vf_min(kiln_vf_splat(89), x));
}

/* e^x - 1 for x up to 0. */
KILN_INLINE kiln_vf kiln_vf_expm1_negative(kiln_vf x) {
  /* (e^r - 1 - r) / r^2 */
  static const float rest[] = {0.00138825329f, 0.00836654473f, 0.0416672006f, 0.166665435f,
                               0.49999997f};
  kiln_vf power;
  const kiln_vf r = kiln_vf_reduce_exp(kiln_vf_max(kiln_vf_splat(-20), x), 0, &power);
  const kiln_vf small = kiln_vf_fma(kiln_vf_mul(KILN_VF_POLYNOMIAL(r, rest), r), r, r);
  return kiln_vf_fma(small, power, kiln_vf_sub(power, kiln_vf_splat(1)));
}

/* ln((1 + s) / (1 - s)) for |s| up to 0.172. */
KILN_INLINE kiln_vf kiln_vf_log_ratio(kiln_vf s) {
  static const float odd[] = {0.298722923f, 0.399775237f, 0.666667759f, 2};
  return kiln_vf_mul(s, KILN_VF_POLYNOMIAL(kiln_vf_mul(s, s), odd));
}

KILN_INLINE kiln_vf kiln_vf_log(kiln_vf x) {
  const kiln_vf zero = kiln_vf_zero(), one = kiln_vf_splat(1), infinity = kiln_vf_splat(INFINITY);
  /* Scaling towards 1 makes subnormals normal, and keeps the power of two below finite. */
  const kiln_vmask small = kiln_vf_lt(x, one);
  const kiln_vf scaled =
      kiln_vf_mul(x, kiln_vf_select(small, kiln_vf_splat(0x1p24f), kiln_vf_splat(0.25f)));
  const kiln_vf power = kiln_vf_and(kiln_vf_mul(scaled, kiln_vf_splat(1.41421356f)), infinity);
  const kiln_vf n =
      kiln_vf_fma(kiln_vf_bits_as_number(power), kiln_vf_splat(0x1p-23f),
                  kiln_vf_select(small, kiln_vf_splat(-127 - 24), kiln_vf_splat(-127 + 2)));
  const kiln_vf rest =
      kiln_vf_log_ratio(kiln_vf_div(kiln_vf_sub(scaled, power), kiln_vf_add(scaled, power)));
  const kiln_vf y = kiln_vf_fma(n, kiln_vf_splat(KILN_LN2_HIGH),
                                kiln_vf_fma(n, kiln_vf_splat(KILN_LN2_LOW), rest));

  const kiln_vf edge =
      kiln_vf_select(kiln_vf_eq(x, zero), kiln_vf_splat(-INFINITY), kiln_vf_splat(NAN));
  return kiln_vf_select(kiln_vf_gt(x, zero), kiln_vf_select(kiln_vf_lt(x, infinity), y, x), edge);
}

/* sin(x + phase * pi), where `phase` is 0 or 1/2, with an error relative to 1. Angles too large to
 * reduce exactly go through `exact`. */
KILN_INLINE kiln_vf kiln_vf_wave(kiln_vf x, float phase, float (*exact)(float)) {
  /* Pi in parts whose products with a half-integer below 2^15 are exact, and sin(r) / r in r^2. */
  static const float pi[] = {3.140625f, 0.0009765625f, -8.82148743e-06f, -8.74227766e-08f};
  static const float odd[] = {2.59626017e-06f, -0.000198053996f, 0.0083330106f, -0.166666582f, 1};
  const kiln_vf one = kiln_vf_splat(1);
  if (kiln_vf_largest(kiln_vf_select(kiln_vf_lt(kiln_vf_abs(x), kiln_vf_splat(1e5f)),
                                     kiln_vf_zero(), one)) != 0) {
    float lanes[KILN_LANES];
    kiln_vf_store(lanes, x);
    for (size_t i = 0; i < KILN_LANES; i++) lanes[i] = exact(lanes[i]);
    return kiln_vf_load(lanes);
  }
  const kiln_vf offset = kiln_vf_splat(0x1.8p23f), shift = kiln_vf_splat(phase);
  const kiln_vf n =
      kiln_vf_sub(kiln_vf_add(kiln_vf_fma(x, kiln_vf_splat(0.318309886f), shift), offset), offset);
  kiln_vf r = x;
#pragma GCC unroll 4
  for (size_t i = 0; i < KILN_COUNT(pi); i++)
    r = kiln_vf_fnma(kiln_vf_sub(n, shift), kiln_vf_splat(pi[i]), r);
  const kiln_vf half = kiln_vf_mul(n, kiln_vf_splat(0.5f));
  r = kiln_vf_select(kiln_vf_eq(half, kiln_vf_sub(kiln_vf_add(half, offset), offset)), r,
                     kiln_vf_neg(r));
  return kiln_vf_mul(r, KILN_VF_POLYNOMIAL(kiln_vf_mul(r, r), odd));
}

KILN_INLINE kiln_vf kiln_vf_sin(kiln_vf x) { return kiln_vf_wave(x, 0, sinf); }
KILN_INLINE kiln_vf kiln_vf_cos(kiln_vf x) { return kiln_vf_wave(x, 0.5f, cosf); }

/* numerator / (1 + e^x) */
KILN_INLINE kiln_vf kiln_vf_over_exp_plus_one(kiln_vf numerator, kiln_vf x) {
  return kiln_vf_div(numerator, kiln_vf_add(kiln_vf_exp(x), kiln_vf_splat(1)));
}

KILN_INLINE kiln_vf kiln_vf_sigmoid(kiln_vf x) {
  return kiln_vf_over_exp_plus_one(kiln_vf_splat(1), kiln_vf_neg(x));
}

KILN_INLINE kiln_vf kiln_vf_tanh(kiln_vf x) {
  /* tanh(a) / a as a ratio of polynomials in a^2, up to where it rounds to 1 */
  static const float above[] = {1.33835636e-08f, 2.06353052e-05f, 0.00349742663f, 0.133826613f, 1};
  static const float below[] = {7.789954e-07f, 0.000328846625f, 0.0258842427f, 0.467159837f, 1};
  const kiln_vf a = kiln_vf_min(kiln_vf_splat(10), kiln_vf_abs(x)), square = kiln_vf_mul(a, a);
  const kiln_vf ratio = kiln_vf_div(kiln_vf_mul(a, KILN_VF_POLYNOMIAL(square, above)),
                                    KILN_VF_POLYNOMIAL(square, below));
  return kiln_vf_copysign(kiln_vf_min(kiln_vf_splat(1), ratio), x);
}

/* ln(1 + e^x), as max(x, 0) + ln(1 + e) with e in [0, 1]. Where 1 + e is too large for
 * kiln_vf_log_ratio, it is halved. */
KILN_INLINE kiln_vf kiln_vf_softplus(kiln_vf x) {
  const kiln_vf e = kiln_vf_exp_bounded(kiln_vf_neg(kiln_vf_abs(x)));
  const kiln_vf halved =
      kiln_vf_select(kiln_vf_gt(e, kiln_vf_splat(0.41421356f)), kiln_vf_splat(1), kiln_vf_zero());
  const kiln_vf s =
      kiln_vf_div(kiln_vf_sub(e, halved), kiln_vf_add(e, kiln_vf_add(halved, kiln_vf_splat(2))));
  const kiln_vf tail = kiln_vf_fma(halved, kiln_vf_splat(0.693147181f), kiln_vf_log_ratio(s));
  return kiln_vf_add(kiln_vf_max(kiln_vf_zero(), x), tail);
}

/* A tail like the Gaussian's has an eighth root that a short polynomial fits, which spares an
 * exponential and a division. */
KILN_INLINE kiln_vf kiln_vf_eighth_power(kiln_vf x) {
  const kiln_vf square = kiln_vf_mul(x, x), fourth = kiln_vf_mul(square, square);
  return kiln_vf_mul(fourth, fourth);
}

KILN_INLINE kiln_vf kiln_vf_erf(kiln_vf x) {
  /* erf(a) / a in a^2 below 1, and the eighth root of erfc(a) from there to 5.5 */
  static const float odd[] = {7.85377342e-05f, -0.000801016984f, 0.00518832542f, -0.026853811f,
                              0.112835854f,    -0.37612626f,     1.12837911f};
  static const float root[] = {1.40942035e-07f, 0.000148120045f, -0.00246085436f, 0.0129011348f,
                               -0.0113331592f,  -0.0614650883f,  -0.145040378f,   1.00083029f};
  const kiln_vf one = kiln_vf_splat(1), a = kiln_vf_min(kiln_vf_splat(4.5f), kiln_vf_abs(x));
  const kiln_vf inner = kiln_vf_mul(a, KILN_VF_POLYNOMIAL(kiln_vf_mul(a, a), odd));
  const kiln_vf outer = kiln_vf_sub(one, kiln_vf_eighth_power(KILN_VF_POLYNOMIAL(a, root)));
  return kiln_vf_copysign(kiln_vf_select(kiln_vf_lt(a, one), inner, outer), x);
}

/* x P(x) for a symmetric distribution P, as max(x, 0) - |x| P(-|x|). `root` fits the eighth root of
 * P(-a) from 0 to `end`, where it is zero. The error is relative to min(|x|, 1) or the result,
 * whichever is larger. */
KILN_INLINE kiln_vf kiln_vf_gate(kiln_vf x, float end, const float *root, size_t count) {
  const kiln_vf a = kiln_vf_min(kiln_vf_splat(end), kiln_vf_abs(x));
  const kiln_vf tail = kiln_vf_eighth_power(kiln_vf_horner(a, root, count));
  return kiln_vf_fnma(a, tail, kiln_vf_max(kiln_vf_zero(), x));
}

KILN_INLINE kiln_vf kiln_vf_gelu(kiln_vf x) {
  static const float root[] = {-2.86894903e-07f, 7.34607738e-06f, -5.94555422e-05f,
                               3.17795748e-05f,  0.00150878844f,  -0.000676319818f,
                               -0.0319258124f,   -0.0914579406f,  0.917004049f};
  return kiln_vf_gate(x, 8.75f, root, KILN_COUNT(root));
}

KILN_INLINE kiln_vf kiln_vf_gelu_tanh(kiln_vf x) {
  static const float root[] = {
      4.64080529e-07f, -1.06730595e-05f, 9.11937459e-05f, -0.000355794677f, 0.000476299378f,
      0.00114643737f,  -0.000394968403f, -0.0319759697f,  -0.0914533436f,   0.917003989f};
  return kiln_vf_gate(x, 6, root, KILN_COUNT(root));
}

#endif
