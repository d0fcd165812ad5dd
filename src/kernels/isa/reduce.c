/* Sums and extremes along rows and down columns. */
#include <math.h>

#include "kernels/isa/math.h"

enum { BLOCK_ROWS = 32, BLOCK_COLUMNS = 512 };

KILN_INLINE bool is_sum(kiln_reduce_kind kind) {
  return kind != KILN_REDUCE_MIN && kind != KILN_REDUCE_MAX;
}

KILN_INLINE kiln_vf identity(kiln_reduce_kind kind) {
  return kiln_vf_splat(is_sum(kind) ? 0 : kind == KILN_REDUCE_MIN ? INFINITY : -INFINITY);
}

/* Of two partial results. */
KILN_INLINE kiln_vf merge(kiln_reduce_kind kind, kiln_vf a, kiln_vf b) {
  if (is_sum(kind)) return kiln_vf_add(a, b);
  return kind == KILN_REDUCE_MIN ? kiln_vf_minimum(a, b) : kiln_vf_maximum(a, b);
}

KILN_INLINE kiln_vf absorb(kiln_reduce_kind kind, kiln_vf x, kiln_vf total) {
  if (kind == KILN_REDUCE_SUM_SQUARES) return kiln_vf_fma(x, x, total);
  return merge(kind, kind == KILN_REDUCE_SUM_ABS ? kiln_vf_abs(x) : x, total);
}

KILN_INLINE float across_lanes(kiln_reduce_kind kind, kiln_vf v) {
  if (is_sum(kind)) return kiln_vf_sum(v);
  const float nan_or_zero = kiln_vf_sum(kiln_vf_select(kiln_vf_eq(v, v), kiln_vf_zero(), v));
  return (kind == KILN_REDUCE_MAX ? kiln_vf_largest(v) : -kiln_vf_largest(kiln_vf_neg(v))) -
         nan_or_zero;
}

KILN_INLINE float reduce_row(kiln_reduce_kind kind, const float *x, size_t n) {
  kiln_vf totals[KILN_GROUP];
  KILN_FOR_GROUP(i) totals[i] = identity(kind);
  for (; n >= KILN_GROUP_FLOATS; n -= KILN_GROUP_FLOATS, x += KILN_GROUP_FLOATS) {
    KILN_FOR_GROUP(i) totals[i] = absorb(kind, kiln_vf_load(x + i * KILN_LANES), totals[i]);
  }
  for (size_t i = 0; i < n; i += KILN_LANES)
    totals[0] = absorb(kind, kiln_load_filled(x + i, n - i, identity(kind)), totals[0]);
  return across_lanes(
      kind, merge(kind, merge(kind, totals[0], totals[1]), merge(kind, totals[2], totals[3])));
}

KILN_INLINE void reduce_block(kiln_reduce_kind kind, bool down, size_t rows, size_t columns,
                              const float *x, size_t pitch, float *y) {
  if (!down) {
    for (size_t row = 0; row < rows; row++) y[row] = reduce_row(kind, x + row * pitch, columns);
    return;
  }
  size_t column = 0;
  for (; column + KILN_GROUP_FLOATS <= columns; column += KILN_GROUP_FLOATS) {
    kiln_vf totals[KILN_GROUP];
    KILN_FOR_GROUP(i) totals[i] = identity(kind);
    for (size_t row = 0; row < rows; row++) {
      const float *from = x + row * pitch + column;
      KILN_FOR_GROUP(i) totals[i] = absorb(kind, kiln_vf_load(from + i * KILN_LANES), totals[i]);
    }
    KILN_FOR_GROUP(i) kiln_vf_store(y + column + i * KILN_LANES, totals[i]);
  }
  for (; column < columns; column += KILN_LANES) {
    const size_t n = KILN_MIN(columns - column, KILN_LANES);
    kiln_vf total = identity(kind);
    for (size_t row = 0; row < rows; row++)
      total = absorb(kind, kiln_vf_load_n(x + row * pitch + column, n), total);
    kiln_vf_store_n(y + column, total, n);
  }
}

/* Halves the reduced axis until it is one block long. There are at most BLOCK_COLUMNS results. */
static void reduce_pairwise(kiln_reduce_kind kind, bool down, size_t rows, size_t columns,
                            const float *x, size_t pitch, float *y) {
  if (down ? rows <= BLOCK_ROWS : columns <= KILN_SUM_BLOCK) {
    if (kind == KILN_REDUCE_SUM) reduce_block(KILN_REDUCE_SUM, down, rows, columns, x, pitch, y);
    if (kind == KILN_REDUCE_SUM_ABS)
      reduce_block(KILN_REDUCE_SUM_ABS, down, rows, columns, x, pitch, y);
    if (kind == KILN_REDUCE_SUM_SQUARES)
      reduce_block(KILN_REDUCE_SUM_SQUARES, down, rows, columns, x, pitch, y);
    if (kind == KILN_REDUCE_MIN) reduce_block(KILN_REDUCE_MIN, down, rows, columns, x, pitch, y);
    if (kind == KILN_REDUCE_MAX) reduce_block(KILN_REDUCE_MAX, down, rows, columns, x, pitch, y);
    return;
  }
  float second[BLOCK_COLUMNS];
  if (down) {
    const size_t half = rows / 2;
    reduce_pairwise(kind, down, half, columns, x, pitch, y);
    reduce_pairwise(kind, down, rows - half, columns, x + half * pitch, pitch, second);
  } else {
    const size_t half = kiln_round_up(columns / 2, KILN_SUM_BLOCK);
    reduce_pairwise(kind, down, rows, half, x, pitch, y);
    reduce_pairwise(kind, down, rows, columns - half, x + half, pitch, second);
  }
  for (size_t i = 0, count = down ? columns : rows; i < count; i += KILN_LANES) {
    const size_t n = KILN_MIN(count - i, KILN_LANES);
    kiln_vf_store_n(y + i, merge(kind, kiln_vf_load_n(y + i, n), kiln_vf_load_n(second + i, n)), n);
  }
}

void KILN_ISA(kiln_math_reduce_rows)(kiln_reduce_kind kind, size_t rows, size_t columns,
                                     const float *x, size_t x_pitch, float *y) {
  /* Long rows go one by one, so that memory is read in order. */
  const size_t batch = columns > KILN_SUM_BLOCK ? 1 : BLOCK_COLUMNS;
  for (size_t row = 0; row < rows; row += batch)
    reduce_pairwise(kind, false, KILN_MIN(rows - row, batch), columns, x + row * x_pitch, x_pitch,
                    y + row);
}

void KILN_ISA(kiln_math_reduce_columns)(kiln_reduce_kind kind, size_t rows, size_t columns,
                                        const float *x, size_t x_pitch, float *y) {
  for (size_t column = 0; column < columns; column += BLOCK_COLUMNS)
    reduce_pairwise(kind, true, rows, KILN_MIN(columns - column, BLOCK_COLUMNS), x + column,
                    x_pitch, y + column);
}
