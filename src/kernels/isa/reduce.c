/* Sums, products and extremes along rows and down columns. */
#include "kernels/isa/math.h"
#include "kernels/move.h"
#include "kernels/simd/functions.h"

enum { BLOCK_ROWS = 32, BLOCK_COLUMNS = 512 };

#define FOR_EACH_VECTOR(i) _Pragma("GCC unroll 16") for (size_t i = 0; (i) < vectors; (i)++)

/* The element that changes no result. */
KILN_INLINE kiln_vf neutral(kiln_reduce_kind kind) {
  if (kind == KILN_REDUCE_MAX || kind == KILN_REDUCE_LOG_SUM_EXP) return kiln_vf_splat(-INFINITY);
  return kiln_vf_splat(kind == KILN_REDUCE_MIN ? INFINITY : (float)(kind == KILN_REDUCE_PRODUCT));
}

/* Exponentials are taken relative to the largest element, if that is finite. */
KILN_INLINE kiln_vf origin_of(kiln_vf largest) {
  return kiln_vf_select(kiln_vf_lt(kiln_vf_abs(largest), kiln_vf_splat(INFINITY)), largest,
                        kiln_vf_zero());
}

static kiln_vf log_add_exp(kiln_vf a, kiln_vf b) {
  const kiln_vf gap =
      kiln_vf_select(kiln_vf_eq(a, b), kiln_vf_zero(), kiln_vf_abs(kiln_vf_sub(a, b)));
  return kiln_vf_add(kiln_vf_max(a, b), kiln_vf_softplus(kiln_vf_neg(gap)));
}

/* Of two partial results. */
KILN_INLINE kiln_vf merge(kiln_reduce_kind kind, kiln_vf a, kiln_vf b) {
  if (kind == KILN_REDUCE_MIN) return kiln_vf_minimum(a, b);
  if (kind == KILN_REDUCE_MAX) return kiln_vf_maximum(a, b);
  if (kind == KILN_REDUCE_LOG_SUM_EXP) return log_add_exp(a, b);
  return kind == KILN_REDUCE_PRODUCT ? kiln_vf_mul(a, b) : kiln_vf_add(a, b);
}

KILN_INLINE kiln_vf absorb(kiln_reduce_kind kind, kiln_vf x, kiln_vf total) {
  if (kind == KILN_REDUCE_SUM_SQUARES) return kiln_vf_fma(x, x, total);
  return merge(kind, kind == KILN_REDUCE_SUM_ABS ? kiln_vf_abs(x) : x, total);
}

/* Lane by lane, of the vectors at x + i * pitch that start before `end`. Only the last may have
 * fewer than `lanes` floats. */
static kiln_vf log_sum_exp(const float *x, size_t end, size_t pitch, size_t lanes) {
  const kiln_vf none = neutral(KILN_REDUCE_MAX);
  kiln_vf largest = none, sum = kiln_vf_zero();
  for (size_t at = 0; at < end; at += pitch)
    largest = kiln_vf_max(kiln_load_filled(x + at, KILN_MIN(end - at, lanes), none), largest);
  const kiln_vf origin = origin_of(largest);
  for (size_t at = 0; at < end; at += pitch) {
    const kiln_vf v = kiln_load_filled(x + at, KILN_MIN(end - at, lanes), none);
    sum = kiln_vf_add(sum, kiln_vf_exp(kiln_vf_sub(v, origin)));
  }
  return kiln_vf_add(kiln_vf_log(sum), origin);
}

/* Leaves a partial result in each lane. */
KILN_INLINE kiln_vf reduce_row(kiln_reduce_kind kind, const float *x, size_t n) {
  if (kind == KILN_REDUCE_LOG_SUM_EXP) return log_sum_exp(x, n, KILN_LANES, KILN_LANES);
  kiln_vf total = neutral(kind);
  if (n >= KILN_GROUP_FLOATS) {
    kiln_vf totals[KILN_GROUP];
    KILN_FOR_GROUP(i) totals[i] = total;
    for (; n >= KILN_GROUP_FLOATS; n -= KILN_GROUP_FLOATS, x += KILN_GROUP_FLOATS) {
      KILN_FOR_GROUP(i) totals[i] = absorb(kind, kiln_vf_load(x + i * KILN_LANES), totals[i]);
    }
    total = merge(kind, merge(kind, totals[0], totals[1]), merge(kind, totals[2], totals[3]));
  }
  for (; n >= KILN_LANES; n -= KILN_LANES, x += KILN_LANES)
    total = absorb(kind, kiln_vf_load(x), total);
  return n ? absorb(kind, kiln_load_filled(x, n, neutral(kind)), total) : total;
}

/* A transpose puts the lanes of a row in one lane of every vector, so all rows end at once. */
KILN_INLINE void reduce_across(kiln_reduce_kind kind, size_t rows, size_t columns, const float *x,
                               size_t pitch, float *y) {
  for (size_t first = 0; first < rows; first += KILN_LANES) {
    const size_t n = KILN_MIN(rows - first, KILN_LANES);
    kiln_vf v[KILN_LANES];
    for (size_t i = 0; i < KILN_LANES; i++)
      v[i] = i < n ? reduce_row(kind, x + (first + i) * pitch, columns) : kiln_vf_zero();
    kiln_vf_transpose(v);
#pragma GCC unroll 4
    for (size_t vectors = KILN_LANES / 2; vectors; vectors /= 2) {
      FOR_EACH_VECTOR(i) v[i] = merge(kind, v[i], v[i + vectors]);
    }
    kiln_vf_store_n(y + first, v[0], n);
  }
}

KILN_INLINE void reduce_down(kiln_reduce_kind kind, size_t rows, size_t columns, const float *x,
                             size_t pitch, float *y) {
  size_t column = 0;
  for (; kind != KILN_REDUCE_LOG_SUM_EXP && column + KILN_GROUP_FLOATS <= columns;
       column += KILN_GROUP_FLOATS) {
    kiln_vf totals[KILN_GROUP];
    KILN_FOR_GROUP(i) totals[i] = neutral(kind);
    for (size_t row = 0; row < rows; row++) {
      const float *from = x + row * pitch + column;
      KILN_FOR_GROUP(i) totals[i] = absorb(kind, kiln_vf_load(from + i * KILN_LANES), totals[i]);
    }
    KILN_FOR_GROUP(i) kiln_vf_store(y + column + i * KILN_LANES, totals[i]);
  }
  for (; column < columns; column += KILN_LANES) {
    const size_t n = KILN_MIN(columns - column, KILN_LANES);
    kiln_vf total = neutral(kind);
    if (kind == KILN_REDUCE_LOG_SUM_EXP)
      total = log_sum_exp(x + column, rows * pitch, pitch, n);
    else
      for (size_t row = 0; row < rows; row++)
        total = absorb(kind, kiln_vf_load_n(x + row * pitch + column, n), total);
    kiln_vf_store_n(y + column, total, n);
  }
}

static void reduce_block(kiln_reduce_kind kind, bool down, size_t rows, size_t columns,
                         const float *x, size_t pitch, float *y) {
#define SPECIALISE(constant)                                                         \
  if (kind == (constant) && down) reduce_down(constant, rows, columns, x, pitch, y); \
  if (kind == (constant) && !down) reduce_across(constant, rows, columns, x, pitch, y)
  SPECIALISE(KILN_REDUCE_SUM);
  SPECIALISE(KILN_REDUCE_SUM_ABS);
  SPECIALISE(KILN_REDUCE_SUM_SQUARES);
  SPECIALISE(KILN_REDUCE_PRODUCT);
  SPECIALISE(KILN_REDUCE_LOG_SUM_EXP);
  SPECIALISE(KILN_REDUCE_MIN);
  SPECIALISE(KILN_REDUCE_MAX);
}

/* Halves the reduced axis until it is one block long. There are at most BLOCK_COLUMNS results. */
static void reduce_pairwise(kiln_reduce_kind kind, bool down, size_t rows, size_t columns,
                            const float *x, size_t pitch, float *y) {
  if (down ? rows <= BLOCK_ROWS : columns <= KILN_SUM_BLOCK) {
    reduce_block(kind, down, rows, columns, x, pitch, y);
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

extern const kiln_move_kernels KILN_ISA(kiln_move_kernels);

/* Rows that fill little of a vector are turned into columns. False if the shape does not suit. */
static bool reduce_turned(kiln_reduce_kind kind, size_t rows, size_t columns, const float *x,
                          size_t pitch, float *y) {
  enum { SHORT_ROW = 8, WORD = sizeof(float) };
  float turned[SHORT_ROW * BLOCK_COLUMNS];
  if (columns > SHORT_ROW || rows < KILN_LANES ||
      !KILN_ISA(kiln_move_kernels)
           .transpose(turned, (ptrdiff_t)rows * WORD, x, (ptrdiff_t)pitch * WORD, rows, columns,
                      WORD))
    return false;
  reduce_block(kind, true, columns, rows, turned, rows, y);
  return true;
}

void KILN_ISA(kiln_math_reduce_rows)(kiln_reduce_kind kind, size_t rows, size_t columns,
                                     const float *x, size_t x_pitch, float *y) {
  /* Long rows go one by one, so that memory is read in order. */
  const size_t batch = columns > KILN_SUM_BLOCK ? 1 : BLOCK_COLUMNS;
  for (size_t row = 0; row < rows; row += batch) {
    const size_t count = KILN_MIN(rows - row, batch);
    if (!reduce_turned(kind, count, columns, x + row * x_pitch, x_pitch, y + row))
      reduce_pairwise(kind, false, count, columns, x + row * x_pitch, x_pitch, y + row);
  }
}

void KILN_ISA(kiln_math_reduce_columns)(kiln_reduce_kind kind, size_t rows, size_t columns,
                                        const float *x, size_t x_pitch, float *y) {
  for (size_t column = 0; column < columns; column += BLOCK_COLUMNS)
    reduce_pairwise(kind, true, rows, KILN_MIN(columns - column, BLOCK_COLUMNS), x + column,
                    x_pitch, y + column);
}
