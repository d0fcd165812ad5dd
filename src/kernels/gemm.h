/* The one GEMM driver: output = A B, for matrix products, convolutions and attention.
 *
 * A is row-major and is read where it lies, or gathered from an image a block at a time. B is
 * packed in panels of `panel_columns` columns, one after the other, each row-major. The last panel
 * is only as wide as whole vectors need, and is padded with zeros. Every element of the result is
 * summed in the same order however the product is cut into tiles. */
#ifndef KILN_KERNELS_GEMM_H
#define KILN_KERNELS_GEMM_H

#include "kernels/output.h"

/* The most rows that a microkernel holds in registers. */
enum { KILN_GEMM_STRIP = 6 };

/* A microkernel's job: strips of A, top to bottom, times one panel of B. It leaves `a`, `output`
 * and `prefetch` at the strip after its last. */
typedef struct kiln_gemm_strips {
  const float *a;
  size_t a_pitch;
  const float *b;
  size_t depth, columns;
  kiln_output output;
  /* The next panel is fetched a little at a time, so that it never has to be waited for. */
  uintptr_t prefetch;
  size_t prefetch_step;
} kiln_gemm_strips;

/* Element (k, n) of a matrix is data[k * row_stride + n * column_stride]. */
typedef struct kiln_matrix {
  const float *data;
  size_t row_stride, column_stride;
} kiln_matrix;

typedef struct kiln_gemm_kernels {
  size_t panel_columns;
  size_t bytes_per_prefetch; /* of a panel, that a microkernel consumes between two prefetches */
  void (*multiply)(kiln_gemm_strips *job, size_t strip_rows, size_t strips);
  /* The whole product where B is one column, which needs no packing. It leaves out the activation.
   */
  void (*multiply_vector)(const float *a, size_t a_pitch, size_t rows, size_t depth, const float *b,
                          const kiln_output *output);
  /* One row has too few sums in a panel to hide the latency of each, so this takes `row_columns`
   * at once, from whole panels that lie `panel_stride` floats apart. */
  size_t row_columns;
  void (*multiply_row)(const kiln_gemm_strips *job, size_t panel_stride);
  /* Writes `rows` rows of one panel. */
  void (*pack)(kiln_matrix source, size_t rows, size_t columns, float *panel);
} kiln_gemm_kernels;

typedef struct kiln_gemm {
  size_t depth; /* at least 1 */
  const float *a;
  size_t a_pitch;
  const struct kiln_patches *patches; /* if set, these are A's rows: see kernels/conv.h */
  const float *b;
  kiln_output output;
  const float *balance; /* if set, B is packed for paired products: see kernels/paired.h */
} kiln_gemm;

/* Computes a block of the output. `columns` starts at a panel. With `patches` or `balance`,
 * `scratch` is cache-aligned and holds kiln_gemm_scratch_bytes. */
void kiln_gemm_block(const kiln_kernels *kernels, const kiln_gemm *gemm, kiln_range rows,
                     kiln_range columns, float *scratch);
size_t kiln_gemm_scratch_bytes(size_t rows, size_t depth, bool paired);
/* The depth of each block but the last. */
size_t kiln_gemm_block_depth(size_t depth, bool paired);
/* The most rows that a block should have, for its part of A to stay in cache. */
size_t kiln_gemm_block_rows(size_t depth, size_t columns, bool paired);

/* The floats in a packed matrix, or in one panel of it. */
static inline size_t kiln_gemm_packed_count(const kiln_kernels *kernels, size_t depth,
                                            size_t columns) {
  return depth * kiln_round_up(columns, kernels->lanes);
}

/* Packs a whole matrix. */
void kiln_gemm_pack(const kiln_kernels *kernels, kiln_matrix source, size_t depth, size_t columns,
                    float *packed);

#endif
