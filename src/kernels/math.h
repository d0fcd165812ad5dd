/* Elementwise, reducing and normalizing kernels on rows of floats. See kernels/kernels.h. */
#ifndef KILN_KERNELS_MATH_H
#define KILN_KERNELS_MATH_H

#include "kernels/activation.h"
#include "kernels/kernels.h"

/* The functions of one float, other than the activations that can be fused. */
typedef enum kiln_unary_kind {
  KILN_UNARY_NONE,
  KILN_UNARY_ABS,
  KILN_UNARY_NEG,
  KILN_UNARY_SIGN,
  KILN_UNARY_FLOOR,
  KILN_UNARY_CEIL,
  KILN_UNARY_ROUND,
  KILN_UNARY_SQUARE,
  KILN_UNARY_CUBE,
  KILN_UNARY_FOURTH_POWER,
  KILN_UNARY_THRESHOLD,  /* x above alpha, else 0 */
  KILN_UNARY_SHRINK,     /* x moved towards 0 by alpha, or 0 where |x| is at most beta */
  KILN_UNARY_SQRT,       /* from here on, arithmetic takes longer than memory does */
  KILN_UNARY_HALF_POWER, /* as pow: unlike a square root, it takes minus infinity */
  KILN_UNARY_MINUS_HALF_POWER,
  KILN_UNARY_RECIPROCAL,
  KILN_UNARY_EXP,
  KILN_UNARY_EXPM1,
  KILN_UNARY_LOG,
  KILN_UNARY_LOG1P,
  KILN_UNARY_SIN,
  KILN_UNARY_COS,
  KILN_UNARY_TAN,
  KILN_UNARY_ASIN,
  KILN_UNARY_ACOS,
  KILN_UNARY_ATAN,
  KILN_UNARY_SINH,
  KILN_UNARY_COSH,
  KILN_UNARY_ASINH,
  KILN_UNARY_ACOSH,
  KILN_UNARY_ATANH,
  KILN_UNARY_ERF,
  KILN_UNARY_SELU, /* beta * x, or beta * alpha * (e^x - 1) below 0 */
  KILN_UNARY_CELU, /* x, or alpha * (e^(x / alpha) - 1) below 0; alpha is positive */
  KILN_UNARY_SOFTPLUS,
  KILN_UNARY_SOFTSIGN,
  KILN_UNARY_MISH,
} kiln_unary_kind;

typedef struct kiln_unary {
  kiln_unary_kind kind;
  float alpha, beta;
} kiln_unary;

typedef enum kiln_binary_kind {
  KILN_BINARY_NONE,
  KILN_BINARY_ADD,
  KILN_BINARY_SUB,
  KILN_BINARY_MUL,
  KILN_BINARY_DIV,
  KILN_BINARY_MIN, /* these two give NaN if either is NaN */
  KILN_BINARY_MAX,
  KILN_BINARY_PRELU, /* a, or a * b if a is below 0 */
  KILN_BINARY_ATAN2,
} kiln_binary_kind;

/* One side of a binary kernel. With a pitch of 0, all rows are the same. */
typedef struct kiln_operand {
  const float *data;
  size_t pitch;
  bool repeats; /* each row is one number, for all columns; true on at most one side */
} kiln_operand;

typedef enum kiln_reduce_kind {
  KILN_REDUCE_NONE,
  KILN_REDUCE_SUM,
  KILN_REDUCE_SUM_ABS,
  KILN_REDUCE_SUM_SQUARES,
  KILN_REDUCE_PRODUCT,
  KILN_REDUCE_LOG_SUM_EXP,
  KILN_REDUCE_MIN, /* these two give NaN if any is NaN */
  KILN_REDUCE_MAX,
} kiln_reduce_kind;

/* y = (x - mean) / sqrt(variance + epsilon) * scale + bias, along each row. */
typedef struct kiln_normalization {
  bool centered; /* if not, the mean counts as 0 */
  float epsilon;
  const float *scale, *bias;         /* one per column; `bias` may be NULL */
  float *means, *inverse_deviations; /* results, one per row; either may be NULL */
} kiln_normalization;

/* Operators that have a plain loop for each of their common types. */
typedef enum kiln_typed_kind {
  KILN_TYPED_NONE,
  KILN_TYPED_ADD,
  KILN_TYPED_SUB,
  KILN_TYPED_MUL,
  KILN_TYPED_DIV,
  KILN_TYPED_MOD,  /* with the sign of the divisor */
  KILN_TYPED_FMOD, /* with the sign of the dividend */
  KILN_TYPED_POW,
  KILN_TYPED_NEG,
  KILN_TYPED_ABS,
  KILN_TYPED_SIGN,
  KILN_TYPED_CLIP,
  KILN_TYPED_MIN,
  KILN_TYPED_MAX,
  KILN_TYPED_EQUAL,
  KILN_TYPED_LESS,
  KILN_TYPED_LESS_OR_EQUAL,
  KILN_TYPED_GREATER,
  KILN_TYPED_GREATER_OR_EQUAL,
  KILN_TYPED_IS_NAN,
  KILN_TYPED_IS_INF,
  KILN_TYPED_NOT, /* these four are bitwise on integers */
  KILN_TYPED_AND,
  KILN_TYPED_OR,
  KILN_TYPED_XOR,
  KILN_TYPED_SHIFT_LEFT,
  KILN_TYPED_SHIFT_RIGHT,
  KILN_TYPED_WHERE,
  KILN_TYPED_TO_FLOAT32, /* the casts come last; to integers, floats saturate and integers wrap */
  KILN_TYPED_TO_FLOAT16,
  KILN_TYPED_TO_BFLOAT16,
  KILN_TYPED_TO_FLOAT64,
  KILN_TYPED_TO_UINT8,
  KILN_TYPED_TO_UINT16,
  KILN_TYPED_TO_INT32,
  KILN_TYPED_TO_INT64,
  KILN_TYPED_TO_BOOL,
} kiln_typed_kind;

/* In all but the reductions, y may be an input of the same shape and pitch. */

typedef void kiln_activate_kernel(const kiln_activation *activation, size_t rows, size_t columns,
                                  const float *x, size_t x_pitch, float *y, size_t y_pitch);
typedef void kiln_unary_kernel(const kiln_unary *unary, size_t rows, size_t columns, const float *x,
                               size_t x_pitch, float *y, size_t y_pitch);
typedef void kiln_binary_kernel(kiln_binary_kind kind, size_t rows, size_t columns,
                                const kiln_operand *a, const kiln_operand *b, float *y,
                                size_t y_pitch);
/* Sums are pairwise, so their error grows only with the logarithm of their length. */
typedef void kiln_reduce_kernel(kiln_reduce_kind kind, size_t rows, size_t columns, const float *x,
                                size_t x_pitch, float *y);
typedef void kiln_softmax_kernel(bool logarithm, size_t rows, size_t columns, const float *x,
                                 size_t x_pitch, float *y, size_t y_pitch);
typedef void kiln_normalize_kernel(const kiln_normalization *normalization, size_t rows,
                                   size_t columns, const float *x, size_t x_pitch, float *y,
                                   size_t y_pitch);

/* Squared, from dense rows of x to the columns of `points`, whose pitch is also y's. */
typedef void kiln_distance_kernel(size_t rows, size_t columns, size_t depth, const float *x,
                                  const float *points, size_t pitch, float *y);
/* Transforms a line per lane. Point i is a vector of real parts and then one of imaginary parts.
 * `roots` holds e^(-2 pi i k / length) as pairs. Returns `x` or `spare`, whichever has the result.
 * Its time follows the sum of the length's prime factors. */
typedef float *kiln_fourier_kernel(size_t length, const float *roots, float *x, float *spare);

/* On dense runs of `count` elements, with as many inputs as the operator has. */
typedef void kiln_typed_loop(size_t count, const void *a, const void *b, const void *c, void *y);

/* These list places in rising order, and return how many. `places` has room for `count`.
 * The second takes each x for which sign * x is not below `bar`, and so every NaN. */
typedef size_t kiln_list_true_kernel(size_t count, const uint8_t *x, int64_t *places);
typedef size_t kiln_list_reaching_kernel(size_t count, const float *x, float sign, float bar,
                                         int64_t *places);
/* The first row, or the last, in which each column has its extreme or a NaN. `rows` is at most
 * 2^24. */
typedef void kiln_locate_kernel(bool last, size_t rows, size_t columns, const float *x,
                                size_t x_pitch, const float *extremes, int64_t *places);

typedef struct kiln_math_kernels {
  kiln_activate_kernel *activate;
  kiln_unary_kernel *unary;
  kiln_binary_kernel *binary;
  kiln_reduce_kernel *reduce_rows;    /* a result per row */
  kiln_reduce_kernel *reduce_columns; /* a result per column */
  kiln_softmax_kernel *softmax;       /* of each row */
  kiln_normalize_kernel *normalize;
  kiln_fourier_kernel *fourier;
  kiln_distance_kernel *distances;
  const struct kiln_attention_kernels *attention; /* kernels/attention.h */
  kiln_list_true_kernel *list_true;
  kiln_list_reaching_kernel *list_reaching;
  kiln_locate_kernel *locate;
  /* The loop whose last input has this type, or NULL. */
  kiln_typed_loop *(*find_typed)(kiln_typed_kind kind, kiln_type type);
} kiln_math_kernels;

#endif
