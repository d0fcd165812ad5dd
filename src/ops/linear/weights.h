/* Input 1 of a linear operator as packed B matrices. A constant is packed once for the model;
 * anything else is packed into the step's workspace, by a phase ahead of the products. */
#ifndef KILN_OPS_LINEAR_WEIGHTS_H
#define KILN_OPS_LINEAR_WEIGHTS_H

#include "kernels/gemm.h"
#include "ops/step.h"

/* Each matrix has taps * depth rows. Row (tap, k) and column n of matrix (group, member) is element
 * group * group_stride + member + tap + k * row_stride + n * column_stride of the input. */
typedef struct kiln_weights {
  size_t groups, members, taps, depth, columns;
  size_t group_stride, row_stride, column_stride;
  /* The rows of A, if the caller can do paired products: it then passes `balance` to its grid, and
   * a matrix's own to its kiln_gemm, with scratch. */
  size_t pairing_rows;
  /* Set by kiln_weights_plan: the first for a constant, the second if it is packed for pairing. */
  const float *packed, *balance;
} kiln_weights;

/* `weights` must be the first member of the step's params. Returns in `*next` the first phase that
 * is still free. The workspace starts with the packed matrices, if they are there. */
kiln_status *kiln_weights_plan(const kiln_planning *planning, kiln_weights *weights,
                               kiln_step *step, kiln_phase **next);

/* Matrices are numbered group * members + member. */
const float *kiln_weights_matrix(const kiln_weights *weights, const kiln_tile *tile, size_t matrix);
/* NULL unless the matrices are packed for pairing. */
const float *kiln_weights_balance(const kiln_weights *weights, size_t matrix);

#endif
