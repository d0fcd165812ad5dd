/* What MatMulInteger and ConvInteger share. Their inputs are A, B and a zero point for each. */
#ifndef KILN_OPS_QUANTIZED_PRODUCT_H
#define KILN_OPS_QUANTIZED_PRODUCT_H

#include "kernels/quantized.h"
#include "ops/linear/grid.h"

enum { KILN_A_ZERO = 2, KILN_B_ZERO = 3 };

/* Checks the types, and gives the shape that `plain`, MatMul or Conv, gives. */
kiln_status *kiln_integer_product_infer(const kiln_infer *infer, const kiln_op *plain);
/* Runs the reference of `plain` on A and B less their zero points, which `zero_of` gives in a
 * shape that broadcasts to them. */
kiln_status *kiln_integer_product_reference(const kiln_call *call, const kiln_op *plain,
                                            kiln_view (*zero_of)(const kiln_call *call, int input));

/* Element `index` of the zero points in `input`; 0 if they are left out. One serves for all. */
int kiln_zero_point(const kiln_call *call, int input, size_t index);

/* Where one matrix of a product lies. */
typedef struct kiln_integer_matrix {
  size_t b;      /* which of B's matrices it uses */
  size_t b_zero; /* the index of its first column's zero point */
  int32_t *out;
  size_t pitch;
} kiln_integer_matrix;

/* The first member of a step's params. */
typedef struct kiln_integer_product {
  kiln_grid grid;
  /* B has `b_matrices` dense matrices. Row `tap * channels + c` of column n is at
   * tap + c * row_stride + n * column_stride, where channels is depth / taps. */
  size_t b_matrices, taps, row_stride, column_stride;
  size_t b_zero_stride; /* between columns: 0 or 1 */
  kiln_integer_matrix (*locate)(const kiln_tile *tile, size_t matrix);
  /* Writes one row of A, less its zero point. */
  void (*gather)(const kiln_tile *tile, size_t matrix, size_t row, int16_t *out);
  const int16_t *packed; /* set by the plan, if B is constant */
} kiln_integer_product;

/* `product` lives as long as the step, and has no empty matrix. */
kiln_status *kiln_integer_product_plan(const kiln_planning *planning, kiln_integer_product *product,
                                       kiln_step *step);

#endif
