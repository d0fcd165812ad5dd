/* Layer and root-mean-square normalization of rows. */
#include <math.h>

#include "kernels/isa/math.h"

/* A row's mean is pivot + offset: one float cannot hold a large mean closely enough. */
typedef struct moments {
  float pivot, offset, variance;
} moments;

KILN_INLINE void accumulate(kiln_vf x, kiln_vf *sum, kiln_vf *squares) {
  *sum = kiln_vf_add(*sum, x);
  *squares = kiln_vf_fma(x, x, *squares);
}

KILN_INLINE moments measure(bool centered, float pivot, const float *x, size_t columns,
                            double reciprocal) {
  const kiln_vf origin = kiln_vf_splat(pivot);
  double sum = 0, square_sum = 0;
  for (size_t at = 0; at < columns;) {
    const size_t end = KILN_MIN(columns, at + KILN_SUM_BLOCK);
    kiln_vf sums[KILN_GROUP], squares[KILN_GROUP];
    KILN_FOR_GROUP(i) sums[i] = squares[i] = kiln_vf_zero();
    for (; at + KILN_GROUP_FLOATS <= end; at += KILN_GROUP_FLOATS) {
      KILN_FOR_GROUP(i)
      accumulate(kiln_vf_sub(kiln_vf_load(x + at + i * KILN_LANES), origin), &sums[i], &squares[i]);
    }
    for (; at < end; at += KILN_LANES)
      accumulate(kiln_vf_sub(kiln_load_filled(x + at, end - at, origin), origin), &sums[0],
                 &squares[0]);
    sum += kiln_group_sum(sums);
    square_sum += kiln_group_sum(squares);
  }
  const double offset = centered ? sum * reciprocal : 0;
  return (moments){pivot, (float)offset, (float)(square_sum * reciprocal - offset * offset)};
}

KILN_INLINE moments row_moments(bool centered, const float *x, size_t columns, double reciprocal) {
  if (!centered) return measure(false, 0, x, columns, reciprocal);
  moments m = measure(true, 0, x, columns, reciprocal);
  /* One pass will do unless the mean is so large that the variance was lost in cancellation. */
  if (!(m.offset * m.offset <= m.variance)) m = measure(true, m.offset, x, columns, reciprocal);
  if (m.variance < 0) m.variance = 0;
  return m;
}

KILN_INLINE void write_row(bool biased, kiln_normalization how, moments m, float inverse,
                           const float *x, size_t columns, float *y) {
  const kiln_vf pivot = kiln_vf_splat(m.pivot), gain = kiln_vf_splat(inverse);
  const kiln_vf shift = kiln_vf_splat(-m.offset * inverse);
  size_t i = 0;
#pragma GCC unroll 2
  for (; i < columns / KILN_LANES * KILN_LANES; i += KILN_LANES) {
    const kiln_vf unit = kiln_vf_fma(kiln_vf_sub(kiln_vf_load(x + i), pivot), gain, shift);
    kiln_vf_store(y + i, kiln_vf_fma(unit, kiln_vf_load(how.scale + i),
                                     biased ? kiln_vf_load(how.bias + i) : kiln_vf_zero()));
  }
  const size_t n = columns % KILN_LANES;
  if (!n) return;
  const kiln_vf unit = kiln_vf_fma(kiln_vf_sub(kiln_vf_load_n(x + i, n), pivot), gain, shift);
  const kiln_vf bias = biased ? kiln_vf_load_n(how.bias + i, n) : kiln_vf_zero();
  kiln_vf_store_n(y + i, kiln_vf_fma(unit, kiln_vf_load_n(how.scale + i, n), bias), n);
}

void KILN_ISA(kiln_math_normalize)(const kiln_normalization *normalization, size_t rows,
                                   size_t columns, const float *x, size_t x_pitch, float *y,
                                   size_t y_pitch) {
  if (!rows) return;
  const kiln_normalization how = *normalization;
  const double reciprocal = 1 / (double)columns;
  /* A row is measured one turn before it is written, so that neither waits for the other. */
  moments current = {0}, next = {0};
  for (size_t row = 0; row <= rows; row++, current = next) {
    if (row < rows) next = row_moments(how.centered, x + row * x_pitch, columns, reciprocal);
    if (row == 0) continue;
    const float *from = x + (row - 1) * x_pitch;
    float *to = y + (row - 1) * y_pitch;
    const float inverse = 1 / sqrtf(current.variance + how.epsilon);
    if (how.means) how.means[row - 1] = current.pivot + current.offset;
    if (how.inverse_deviations) how.inverse_deviations[row - 1] = inverse;
    if (how.bias) {
      write_row(true, how, current, inverse, from, columns, to);
    } else {
      write_row(false, how, current, inverse, from, columns, to);
    }
  }
}
