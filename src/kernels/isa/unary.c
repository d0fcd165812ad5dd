/* Functions of one float, over rows. */
#include "kernels/isa/math.h"
#include "kernels/simd/angles.h"

typedef struct job {
  size_t rows, columns;
  const float *x;
  size_t x_pitch;
  float *y;
  size_t y_pitch;
  float alpha, beta;
} job;

typedef kiln_vf function(kiln_vf x, kiln_vf alpha, kiln_vf beta);

/* Two pairs of vectors: the second starts `x_gap` and `y_gap` floats after the first. */
KILN_INLINE void map_group(function *f, kiln_vf alpha, kiln_vf beta, const float *x, size_t x_gap,
                           float *y, size_t y_gap) {
  kiln_vf v[KILN_GROUP];
  KILN_FOR_GROUP(i) v[i] = f(kiln_vf_load(x + i / 2 * x_gap + i % 2 * KILN_LANES), alpha, beta);
  KILN_FOR_GROUP(i) kiln_vf_store(y + i / 2 * y_gap + i % 2 * KILN_LANES, v[i]);
}

KILN_INLINE void map(function *f, job j) {
  enum { PAIR = 2 * KILN_LANES };
  const kiln_vf alpha = kiln_vf_splat(j.alpha), beta = kiln_vf_splat(j.beta);
  /* Rows of one pair, which a GEMM's epilogue gives, fill a group two at a time. */
  if (j.columns == PAIR)
    for (; j.rows > 2; j.rows -= 2, j.x += 2 * j.x_pitch, j.y += 2 * j.y_pitch)
      map_group(f, alpha, beta, j.x, j.x_pitch, j.y, j.y_pitch);

  for (size_t row = 0; row < j.rows; row++) {
    const float *x = j.x + row * j.x_pitch;
    float *y = j.y + row * j.y_pitch;
    size_t n = j.columns;
    for (; n >= KILN_GROUP_FLOATS;
         n -= KILN_GROUP_FLOATS, x += KILN_GROUP_FLOATS, y += KILN_GROUP_FLOATS)
      map_group(f, alpha, beta, x, PAIR, y, PAIR);
    for (; n >= KILN_LANES; n -= KILN_LANES, x += KILN_LANES, y += KILN_LANES)
      kiln_vf_store(y, f(kiln_vf_load(x), alpha, beta));
    if (n) kiln_vf_store_n(y, f(kiln_vf_load_n(x, n), alpha, beta), n);
  }
}

/* Defines `name`, which maps an expression in x, alpha and beta over a job. */
#define MAP(name, expression)                                             \
  KILN_INLINE kiln_vf name##_of(kiln_vf x, kiln_vf alpha, kiln_vf beta) { \
    (void)alpha, (void)beta;                                              \
    return expression;                                                    \
  }                                                                       \
  static void name(const job *j) { map(name##_of, *j); }

/* The same for a long expression, which has enough of its own to overlap. */
#define LONG_MAP(name, expression)                           \
  static kiln_vf name##_of(kiln_vf x) { return expression; } \
  static void name(const job *j) { map_singly(name##_of, j); }

static void map_singly(kiln_vf (*f)(kiln_vf), const job *j) {
  for (size_t row = 0; row < j->rows; row++)
    for (size_t at = 0; at < j->columns; at += KILN_LANES) {
      const size_t n = KILN_MIN(j->columns - at, KILN_LANES);
      kiln_vf_store_n(j->y + row * j->y_pitch + at,
                      f(kiln_vf_load_n(j->x + row * j->x_pitch + at, n)), n);
    }
}

#define ZERO kiln_vf_zero()
#define ONE kiln_vf_splat(1)

KILN_INLINE kiln_vf ramp(kiln_vf x, kiln_vf slope, kiln_vf offset) {
  return kiln_vf_clamp(kiln_vf_fma(x, slope, offset), ZERO, ONE);
}

KILN_INLINE kiln_vf if_negative(kiln_vf x, kiln_vf yes, kiln_vf no) {
  return kiln_vf_select(kiln_vf_lt(x, ZERO), yes, no);
}

KILN_INLINE kiln_vf half_power(kiln_vf x) {
  return kiln_vf_sqrt(kiln_vf_select(kiln_vf_eq(x, kiln_vf_splat(-INFINITY)), kiln_vf_abs(x),
                                     kiln_vf_add(x, ZERO)));
}

/* tanh(ln(1 + e)) is n / (n + 2), where n is e (e + 2). It rounds to 1 long before e^20. */
KILN_INLINE kiln_vf mish_gate(kiln_vf x) {
  const kiln_vf two = kiln_vf_splat(2), e = kiln_vf_exp_bounded(kiln_vf_min(kiln_vf_splat(20), x));
  const kiln_vf n = kiln_vf_mul(e, kiln_vf_add(e, two));
  return kiln_vf_div(n, kiln_vf_add(n, two));
}

/* Above 0, e^x - 1 is e^x (1 - e^-x). */
KILN_INLINE kiln_vf exp_less_one(kiln_vf x) {
  const kiln_vf below = kiln_vf_expm1_negative(kiln_vf_neg(kiln_vf_abs(x)));
  return kiln_vf_copysign(if_negative(x, below, kiln_vf_mul(below, kiln_vf_exp(x))), x);
}

/* Near 0, where adding 1 would round, 1 + x is (1 + s) / (1 - s) with s = x / (2 + x). */
KILN_INLINE kiln_vf log_of_one_more(kiln_vf x) {
  const kiln_vf near = kiln_vf_log_ratio(kiln_vf_div(x, kiln_vf_add(x, kiln_vf_splat(2))));
  return kiln_vf_select(kiln_vf_lt(kiln_vf_abs(x), kiln_vf_splat(0.29f)), near,
                        kiln_vf_log(kiln_vf_add(x, ONE)));
}

/* (e^|x| + sign e^-|x|) / 2, which is finite a little beyond where e^x is. */
KILN_INLINE kiln_vf hyperbolic(kiln_vf x, float sign) {
  const kiln_vf a = kiln_vf_abs(x), shift = kiln_vf_splat(64);
  const kiln_vmask large = kiln_vf_gt(a, shift);
  const kiln_vf half =
      kiln_vf_mul(kiln_vf_exp(kiln_vf_select(large, kiln_vf_sub(a, shift), a)),
                  kiln_vf_select(large, kiln_vf_splat(6.23514908e27f / 2), kiln_vf_splat(0.5f)));
  return kiln_vf_add(half, kiln_vf_div(kiln_vf_splat(sign / 4), half));
}

/* Near 0 the two exponentials would cancel. */
KILN_INLINE kiln_vf hyperbolic_sine(kiln_vf x) {
  static const float odd[] = {1 / 362880.0f, 1 / 5040.0f, 1 / 120.0f, 1 / 6.0f, 1};
  return kiln_vf_select(kiln_vf_lt(kiln_vf_abs(x), ONE),
                        kiln_vf_mul(x, KILN_VF_POLYNOMIAL(kiln_vf_mul(x, x), odd)),
                        kiln_vf_copysign(hyperbolic(x, -1), x));
}

/* ln(1 + excess), where 1 + excess is a + sqrt(a^2 + 1) or a + sqrt(a^2 - 1). It is taken as 2a
 * long before the square overflows. */
KILN_INLINE kiln_vf area(kiln_vf a, kiln_vf excess) {
  const kiln_vmask large = kiln_vf_gt(a, kiln_vf_splat(0x1p25f));
  return kiln_vf_add(log_of_one_more(kiln_vf_select(large, a, excess)),
                     kiln_vf_select(large, kiln_vf_splat((float)M_LN2), ZERO));
}

KILN_INLINE kiln_vf area_sine(kiln_vf a) {
  const kiln_vf square = kiln_vf_mul(a, a), root = kiln_vf_sqrt(kiln_vf_add(square, ONE));
  return area(a, kiln_vf_add(a, kiln_vf_div(square, kiln_vf_add(root, ONE))));
}

KILN_INLINE kiln_vf area_cosine(kiln_vf x) {
  const kiln_vf t = kiln_vf_sub(x, ONE);
  return area(x, kiln_vf_add(t, kiln_vf_sqrt(kiln_vf_mul(t, kiln_vf_add(kiln_vf_abs(x), ONE)))));
}

KILN_INLINE kiln_vf area_tangent(kiln_vf a) {
  return kiln_vf_mul(kiln_vf_splat(0.5f),
                     log_of_one_more(kiln_vf_div(kiln_vf_add(a, a), kiln_vf_sub(ONE, a))));
}

MAP(map_copy, x)
MAP(map_clamp, kiln_vf_clamp(x, alpha, beta))
MAP(map_leaky_relu, if_negative(x, kiln_vf_mul(x, alpha), x))
MAP(map_sigmoid, kiln_vf_sigmoid(x))
MAP(map_tanh, kiln_vf_tanh(x))
MAP(map_swish, kiln_vf_over_exp_plus_one(x, kiln_vf_mul(x, kiln_vf_neg(alpha))))
MAP(map_hard_sigmoid, ramp(x, alpha, beta))
MAP(map_hard_swish, kiln_vf_mul(x, ramp(x, kiln_vf_splat(1.0f / 6), kiln_vf_splat(0.5f))))
MAP(map_gelu, kiln_vf_gelu(x))
MAP(map_gelu_tanh, kiln_vf_gelu_tanh(x))

MAP(map_abs, kiln_vf_abs(x))
MAP(map_neg, kiln_vf_neg(x))
MAP(map_sign, kiln_vf_select(kiln_vf_gt(kiln_vf_abs(x), ZERO), kiln_vf_copysign(ONE, x), x))
MAP(map_floor, kiln_vf_floor(x))
MAP(map_ceil, kiln_vf_ceil(x))
MAP(map_round, kiln_vf_round(x))
MAP(map_square, kiln_vf_mul(x, x))
MAP(map_cube, kiln_vf_mul(kiln_vf_mul(x, x), x))
MAP(map_fourth_power, kiln_vf_mul(kiln_vf_mul(x, x), kiln_vf_mul(x, x)))
MAP(map_threshold, kiln_vf_select(kiln_vf_gt(x, alpha), x, ZERO))
MAP(map_shrink, kiln_vf_select(kiln_vf_lt(x, kiln_vf_neg(beta)), kiln_vf_add(x, alpha),
                               kiln_vf_select(kiln_vf_gt(x, beta), kiln_vf_sub(x, alpha), ZERO)))
MAP(map_sqrt, kiln_vf_sqrt(x))
MAP(map_half_power, half_power(x))
MAP(map_minus_half_power, kiln_vf_div(ONE, half_power(x)))
MAP(map_reciprocal, kiln_vf_div(ONE, x))
MAP(map_exp, kiln_vf_exp(x))
MAP(map_expm1, exp_less_one(x))
MAP(map_log, kiln_vf_log(x))
MAP(map_log1p, log_of_one_more(x))
MAP(map_sin, kiln_vf_sin(x))
MAP(map_cos, kiln_vf_cos(x))
MAP(map_erf, kiln_vf_erf(x))
MAP(map_selu, kiln_vf_mul(beta, if_negative(x, kiln_vf_mul(alpha, kiln_vf_expm1_negative(x)), x)))
MAP(map_celu, if_negative(x, kiln_vf_mul(alpha, kiln_vf_expm1_negative(kiln_vf_div(x, alpha))), x))
MAP(map_softplus, kiln_vf_softplus(x))
MAP(map_softsign, kiln_vf_div(x, kiln_vf_add(kiln_vf_abs(x), ONE)))
MAP(map_mish, kiln_vf_mul(x, mish_gate(x)))

LONG_MAP(map_tan, kiln_vf_div(kiln_vf_sin(x), kiln_vf_cos(x)))
LONG_MAP(map_asin, kiln_vf_asin(x))
LONG_MAP(map_acos, kiln_vf_acos(x))
LONG_MAP(map_atan, kiln_vf_atan2(x, ONE))
LONG_MAP(map_sinh, hyperbolic_sine(x))
LONG_MAP(map_cosh, hyperbolic(x, 1))
LONG_MAP(map_asinh, kiln_vf_copysign(area_sine(kiln_vf_abs(x)), x))
LONG_MAP(map_acosh, area_cosine(x))
LONG_MAP(map_atanh, kiln_vf_copysign(area_tangent(kiln_vf_abs(x)), x))

static void run(void (*loop)(const job *), job j) {
  if (j.x_pitch == j.columns && j.y_pitch == j.columns) {
    j.columns *= j.rows;
    j.rows = 1;
  }
  loop(&j);
}

void KILN_ISA(kiln_math_activate)(const kiln_activation *activation, size_t rows, size_t columns,
                                  const float *x, size_t x_pitch, float *y, size_t y_pitch) {
  static void (*const loops[])(const job *) = {
      [KILN_ACTIVATION_NONE] = map_copy,
      [KILN_ACTIVATION_CLAMP] = map_clamp,
      [KILN_ACTIVATION_LEAKY_RELU] = map_leaky_relu,
      [KILN_ACTIVATION_SIGMOID] = map_sigmoid,
      [KILN_ACTIVATION_TANH] = map_tanh,
      [KILN_ACTIVATION_SWISH] = map_swish,
      [KILN_ACTIVATION_HARD_SIGMOID] = map_hard_sigmoid,
      [KILN_ACTIVATION_HARD_SWISH] = map_hard_swish,
      [KILN_ACTIVATION_GELU] = map_gelu,
      [KILN_ACTIVATION_GELU_TANH] = map_gelu_tanh,
  };
  if (activation->kind == KILN_ACTIVATION_NONE && x == y) return;
  run(loops[activation->kind],
      (job){rows, columns, x, x_pitch, y, y_pitch, activation->alpha, activation->beta});
}

void KILN_ISA(kiln_math_unary)(const kiln_unary *unary, size_t rows, size_t columns, const float *x,
                               size_t x_pitch, float *y, size_t y_pitch) {
  static void (*const loops[])(const job *) = {
      [KILN_UNARY_NONE] = map_copy,
      [KILN_UNARY_ABS] = map_abs,
      [KILN_UNARY_NEG] = map_neg,
      [KILN_UNARY_SIGN] = map_sign,
      [KILN_UNARY_FLOOR] = map_floor,
      [KILN_UNARY_CEIL] = map_ceil,
      [KILN_UNARY_ROUND] = map_round,
      [KILN_UNARY_SQUARE] = map_square,
      [KILN_UNARY_CUBE] = map_cube,
      [KILN_UNARY_FOURTH_POWER] = map_fourth_power,
      [KILN_UNARY_THRESHOLD] = map_threshold,
      [KILN_UNARY_SHRINK] = map_shrink,
      [KILN_UNARY_SQRT] = map_sqrt,
      [KILN_UNARY_HALF_POWER] = map_half_power,
      [KILN_UNARY_MINUS_HALF_POWER] = map_minus_half_power,
      [KILN_UNARY_RECIPROCAL] = map_reciprocal,
      [KILN_UNARY_EXP] = map_exp,
      [KILN_UNARY_EXPM1] = map_expm1,
      [KILN_UNARY_LOG] = map_log,
      [KILN_UNARY_LOG1P] = map_log1p,
      [KILN_UNARY_SIN] = map_sin,
      [KILN_UNARY_COS] = map_cos,
      [KILN_UNARY_TAN] = map_tan,
      [KILN_UNARY_ASIN] = map_asin,
      [KILN_UNARY_ACOS] = map_acos,
      [KILN_UNARY_ATAN] = map_atan,
      [KILN_UNARY_SINH] = map_sinh,
      [KILN_UNARY_COSH] = map_cosh,
      [KILN_UNARY_ASINH] = map_asinh,
      [KILN_UNARY_ACOSH] = map_acosh,
      [KILN_UNARY_ATANH] = map_atanh,
      [KILN_UNARY_ERF] = map_erf,
      [KILN_UNARY_SELU] = map_selu,
      [KILN_UNARY_CELU] = map_celu,
      [KILN_UNARY_SOFTPLUS] = map_softplus,
      [KILN_UNARY_SOFTSIGN] = map_softsign,
      [KILN_UNARY_MISH] = map_mish,
  };
  run(loops[unary->kind], (job){rows, columns, x, x_pitch, y, y_pitch, unary->alpha, unary->beta});
}
