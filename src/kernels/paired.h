/* Paired products, for CPUs whose adders would idle beside their multipliers:
 *
 *   a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1
 *
 * The last two terms are corrections, summed once per row of A and per column of B. Each block of
 * the depth pairs its first third with its second and multiplies the last as usual, which makes as
 * many additions as multiply-adds, and two multiply-adds of every three.
 *
 * The sums a0 + b1 lose the smaller term's low bits, so all is first scaled by powers of two:
 *   - B's rows are evened out, and A's columns take up their sizes: the *balance*. An element of A
 *     is then as large as its share in the result. Its signs are scrambled, so that the corrections
 *     stay small where A is all positive.
 *   - B's columns and A's rows get a root mean square near 1.
 * Ordinary products are kept for rows of A that are not finite or of extreme size. They also serve
 * where a result may be far smaller than its row of A: for rows that a few outliers rule, and for
 * panels of B with many vanishing elements. */
#ifndef KILN_KERNELS_PAIRED_H
#define KILN_KERNELS_PAIRED_H

#include "kernels/gemm.h"

/* The most columns in a panel, rows in a strip, and depth in a block. */
enum { KILN_PAIRED_PANEL = 32, KILN_PAIRED_STRIP = 8, KILN_PAIRED_DEPTH = 768 };

/* A block of one row of A, scaled. It is an odd number of lines, to spread over a cache's sets. */
typedef struct kiln_paired_row {
  _Alignas(KILN_CACHE_LINE) float values[KILN_PAIRED_DEPTH];
  float scale, correction;
  bool ordinary;
} kiln_paired_row;

/* A panel is one of these for each block of the depth, and then its scaled rows. */
typedef struct kiln_paired_head {
  _Alignas(KILN_CACHE_LINE) float scale[KILN_PAIRED_PANEL];
  float correction[KILN_PAIRED_PANEL];
  bool ordinary;
} kiln_paired_head;

/* `strips.a` is not used. `ordinary` applies to all the rows. */
typedef struct kiln_paired_strips {
  kiln_gemm_strips strips;
  const kiln_paired_row *rows;
  const kiln_paired_head *head;
  uintptr_t next_head; /* to be fetched ahead */
  bool ordinary;
} kiln_paired_strips;

/* All NULL in a set that has none. */
typedef struct kiln_paired_kernels {
  /* Scales a block of A, which may lie in `rows` already. Returns whether any row is ordinary. */
  bool (*scale_rows)(const float *a, size_t a_pitch, size_t height, size_t depth,
                     const float *balance, kiln_paired_row *rows);
  /* Scales a block of a panel that `pack` of kiln_gemm_kernels wrote. */
  void (*scale_panel)(float *b, size_t depth, size_t columns, const float *balance,
                      kiln_paired_head *head);
  /* As `multiply` of kiln_gemm_kernels. */
  void (*multiply)(kiln_paired_strips *job, size_t strip_rows, size_t strips);
} kiln_paired_kernels;

/* Their time as a share of that of ordinary products, where a block has this many columns. */
double kiln_paired_time(size_t depth, size_t columns);
/* Whether this CPU gains by them on a B of this size. */
bool kiln_paired_pays(const kiln_kernels *kernels, size_t depth, size_t columns);

/* A B to be packed. Its row tap * depth + k is row k of `first`, moved on by `tap` floats. */
typedef struct kiln_paired_source {
  kiln_matrix first;
  size_t taps, depth, columns;
} kiln_paired_source;

/* Writes a float for each row. Returns false for a B that should be packed the ordinary way: one of
 * whole numbers, whose products may be expected to be exact, or with many zeros. */
bool kiln_paired_balance(const kiln_paired_source *source, float *balance);

/* The floats in a packed matrix, or before the panel that starts at column `columns`. */
size_t kiln_paired_packed_count(size_t depth, size_t columns);

/* Writes the panel that starts at `column` into the cache-aligned matrix `packed`. */
void kiln_paired_pack(const kiln_kernels *kernels, const kiln_paired_source *source,
                      const float *balance, size_t column, float *packed);
/* The same in two steps, for a B that is computed. The caller writes a panel's `columns` to the
 * address that the first gives, laid out as `pack` of kiln_gemm_kernels does. */
float *kiln_paired_panel(float *packed, size_t depth, size_t column);
void kiln_paired_scale(const kiln_kernels *kernels, float *packed, size_t depth, size_t column,
                       size_t columns, const float *balance);

/* For kiln_gemm_block: multiplies `height` rows of A, which hold block `part` of the depth. */
void kiln_paired_multiply(const kiln_kernels *kernels, const kiln_gemm *gemm, kiln_matrix a,
                          size_t height, kiln_range part, kiln_range columns,
                          const kiln_output *output, kiln_paired_row *scratch);

#endif
