/* The transforms of Winograd's F(9 - r, r) on one axis. The points are 0, three pairs +p and -p,
 * and infinity, in that order. They are the same for every r, and so is the transform of the input.
 */
#include <math.h>

#include "kernels/isa/series.h"

enum { PAIRS = 3, LAST = KILN_LINE_POINTS - 1 };

/* The product of their squares is 1, and the sum is this; so is the sum of their products in twos.
 */
static const float P[PAIRS] = {1, 2, 0.5f};
#define SUM_OF_SQUARES 5.25f

KILN_INLINE kiln_vf add_times(kiln_vf sum, float factor, kiln_vf x) {
  return factor == 1 ? kiln_vf_add(sum, x) : kiln_vf_fma(kiln_vf_splat(factor), x, sum);
}

/* The polynomial in s = z * z that is 0 at the other two pairs is s * s + linear * s + constant. */
KILN_INLINE float linear(size_t pair) { return P[pair] * P[pair] - SUM_OF_SQUARES; }
KILN_INLINE float constant(size_t pair) { return 1 / (P[pair] * P[pair]); }

void KILN_ISA(kiln_line_filter)(const kiln_line_run *run, float *points, size_t point_stride) {
  for (size_t n = 0; n < run->columns; n += KILN_LANES, points += KILN_LANES) {
    float taps[KILN_LINE_MAX_TAPS + 1][KILN_LANES] = {{0}};
    for (size_t lane = 0; lane < KILN_MIN(run->columns - n, KILN_LANES); lane++)
      for (size_t k = 0; k < run->live; k++)
        taps[k][lane] = run->first[(n + lane) * run->column_stride + k * run->tap_stride];
    kiln_vf_store(points, kiln_vf_neg(kiln_vf_load(taps[0])));
    kiln_vf_store(points + LAST * point_stride, kiln_vf_load(taps[run->taps - 1]));
    KILN_UNROLLED
    for (size_t pair = 0; pair < PAIRS; pair++) {
      const float s = P[pair] * P[pair];
      /* The filter carries the interpolation's divisor. */
      const kiln_vf divisor = kiln_vf_splat(2 * s * (s * s + linear(pair) * s + constant(pair)));
      kiln_vf even = kiln_vf_zero(), odd = kiln_vf_zero();
      KILN_UNROLLED
      for (size_t k = KILN_LINE_MAX_TAPS + 1; k > 0; k -= 2) {
        even = add_times(kiln_vf_load(taps[k - 2]), s, even);
        odd = add_times(kiln_vf_load(taps[k - 1]), s, odd);
      }
      float *to = points + (1 + 2 * pair) * point_stride;
      kiln_vf_store(to, kiln_vf_div(add_times(even, P[pair], odd), divisor));
      kiln_vf_store(to + point_stride, kiln_vf_div(add_times(even, -P[pair], odd), divisor));
    }
  }
}

KILN_INLINE void input_vector(const float *const *pixels, size_t c, size_t lanes, float *points,
                              size_t point_stride) {
  kiln_vf x[KILN_LINE_POINTS];
  KILN_UNROLLED
  for (size_t i = 0; i < KILN_LINE_POINTS; i++) x[i] = kiln_load_lanes(pixels[i] + c, lanes);
  KILN_UNROLLED
  for (size_t i = 0; i < 2; i++)
    kiln_vf_store(
        points + i * LAST * point_stride,
        add_times(kiln_vf_sub(x[i + 6], x[i]), SUM_OF_SQUARES, kiln_vf_sub(x[i + 2], x[i + 4])));
  KILN_UNROLLED
  for (size_t pair = 0; pair < PAIRS; pair++) {
    const kiln_vf even = add_times(add_times(x[6], constant(pair), x[2]), linear(pair), x[4]);
    const kiln_vf odd = add_times(add_times(x[5], constant(pair), x[1]), linear(pair), x[3]);
    kiln_vf_store(points + (1 + 2 * pair) * point_stride, add_times(even, P[pair], odd));
    kiln_vf_store(points + (2 + 2 * pair) * point_stride, add_times(even, -P[pair], odd));
  }
}

void KILN_ISA(kiln_line_input)(const float *const *pixels, size_t channels, float *points,
                               size_t point_stride) {
  const float *own[KILN_LINE_POINTS]; /* which no store can alias */
  KILN_UNROLLED
  for (size_t i = 0; i < KILN_LINE_POINTS; i++) own[i] = pixels[i];
  size_t c = 0;
  for (; c + KILN_LANES <= channels; c += KILN_LANES)
    input_vector(own, c, KILN_LANES, points + c, point_stride);
  if (c < channels) input_vector(own, c, channels - c, points + c, point_stride);
}

static bool are_moderate(const float *points, size_t point_stride, size_t columns) {
  kiln_vf squares[2] = {kiln_vf_zero(), kiln_vf_zero()};
  for (size_t n = 0; n < columns; n += KILN_LANES) {
    KILN_UNROLLED
    for (size_t i = 0; i < KILN_LINE_POINTS; i++) {
      const kiln_vf x = kiln_vf_load(points + i * point_stride + n);
      squares[i % 2] = kiln_vf_fma(x, x, squares[i % 2]);
    }
  }
  return isfinite(kiln_vf_sum(kiln_vf_add(squares[0], squares[1])));
}

KILN_INLINE void output_vector(const float *points, size_t point_stride, kiln_sums sums,
                               const kiln_output *output, size_t n) {
  kiln_vf *y = sums.at;
  KILN_UNROLLED
  for (size_t pair = 0; pair < PAIRS; pair++) {
    const float *from = points + (1 + 2 * pair) * point_stride + n;
    const kiln_vf plus = kiln_vf_load(from), minus = kiln_vf_load(from + point_stride);
    const kiln_vf halves[2] = {kiln_vf_add(plus, minus), kiln_vf_sub(plus, minus)};
    float power = 1;
    KILN_UNROLLED
    for (size_t i = 0; i < sums.rows; i++, power *= P[pair])
      y[i] = pair == 0 ? halves[i % 2] : add_times(y[i], power, halves[i % 2]);
  }
  y[0] = kiln_vf_add(y[0], kiln_vf_load(points + n));
  y[sums.rows - 1] = kiln_vf_add(y[sums.rows - 1], kiln_vf_load(points + LAST * point_stride + n));
  kiln_sums_finish(sums, output, 0, n);
}

KILN_INLINE void output_rows(const float *points, size_t point_stride, size_t taps, size_t live,
                             size_t columns, kiln_output output) {
  kiln_vf y[LAST];
  const size_t rows = KILN_LINE_POINTS + 1 - taps;
  size_t n = 0;
  for (; n + KILN_LANES <= columns; n += KILN_LANES)
    output_vector(points, point_stride, (kiln_sums){y, rows, 1, live, KILN_LANES}, &output, n);
  if (n < columns)
    output_vector(points, point_stride, (kiln_sums){y, rows, 1, live, columns - n}, &output, n);
}

bool KILN_ISA(kiln_line_output)(const float *points, size_t point_stride, size_t taps, size_t live,
                                size_t columns, const kiln_output *output) {
  if (!are_moderate(points, point_stride, columns)) return false;
  KILN_UNROLLED
  for (size_t r = 2; r <= KILN_LINE_MAX_TAPS; r++)
    if (taps == r) output_rows(points, point_stride, r, live, columns, *output);
  return true;
}
