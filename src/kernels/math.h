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
  KILN_UNARY_SQRT,
  KILN_UNARY_HALF_POWER, /* as pow: unlike a square root, it takes minus infinity */
  KILN_UNARY_MINUS_HALF_POWER,
  KILN_UNARY_RECIPROCAL,
  KILN_UNARY_EXP,
  KILN_UNARY_LOG,
  KILN_UNARY_ERF,
  KILN_UNARY_SELU, /* beta * x, or beta * alpha * (e^x - 1) below 0 */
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
  KILN_REDUCE_MIN, /* these two give NaN if any is NaN */
  KILN_REDUCE_MAX,
} kiln_reduce_kind;

/* y = (x - mean) / sqrt(variance + epsilon) * scale + bias, along each row. */
typedef struct kiln_normalization {
  bool centered; /* if not, the mean counts as 0 */
  float epsilon;
  const float *scale, *bias; /* one per column; `bias` may be NULL */
} kiln_normalization;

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

typedef struct kiln_math_kernels {
  kiln_activate_kernel *activate;
  kiln_unary_kernel *unary;
  kiln_binary_kernel *binary;
  kiln_reduce_kernel *reduce_rows;    /* a result per row */
  kiln_reduce_kernel *reduce_columns; /* a result per column */
  kiln_softmax_kernel *softmax;       /* of each row */
  kiln_normalize_kernel *normalize;
} kiln_math_kernels;

#endif
