#include "kernels/isa/math.h"
#include "kernels/simd/functions.h"

/* It may pass over a NaN, which then spoils the row through the sum. */
KILN_INLINE float row_peak(const float *x, size_t n) {
  const kiln_vf lowest = kiln_vf_splat(-INFINITY);
  kiln_vf peaks[KILN_GROUP];
  KILN_FOR_GROUP(i) peaks[i] = lowest;
  for (; n >= KILN_GROUP_FLOATS; n -= KILN_GROUP_FLOATS, x += KILN_GROUP_FLOATS) {
    KILN_FOR_GROUP(i) peaks[i] = kiln_vf_max(peaks[i], kiln_vf_load(x + i * KILN_LANES));
  }
  for (size_t i = 0; i < n; i += KILN_LANES)
    peaks[0] = kiln_vf_max(peaks[0], kiln_load_filled(x + i, n - i, lowest));
  return kiln_vf_largest(
      kiln_vf_max(kiln_vf_max(peaks[0], peaks[1]), kiln_vf_max(peaks[2], peaks[3])));
}

/* A peak's own term is 1, beside which the others may be lost, though its logarithm is made of
 * them. So those terms are counted in `peaks`, and what remains of them is returned. */
KILN_INLINE kiln_vf set_peaks_aside(kiln_vf term, kiln_vf *peaks) {
  const kiln_vf whole = kiln_vf_floor(term);
  *peaks = kiln_vf_add(*peaks, whole);
  return kiln_vf_sub(term, whole);
}

/* ln(1 + x), which makes up for the rounding of that sum. */
KILN_INLINE kiln_vf log_one_plus(kiln_vf x) {
  const kiln_vf one = kiln_vf_splat(1), sum = kiln_vf_add(one, x);
  return kiln_vf_add(kiln_vf_log(sum), kiln_vf_div(kiln_vf_sub(x, kiln_vf_sub(sum, one)), sum));
}

/* The sum of e^(x - peak), whose terms go to y if `keep`. If not, it leaves out the peaks' own, and
 * adds their number to `*peak_count`. */
KILN_INLINE float sum_exponentials(bool keep, const float *x, size_t n, kiln_vf peak, float *y,
                                   double *peak_count) {
  kiln_vf peaks = kiln_vf_zero();
  kiln_vf sums[KILN_GROUP], terms[KILN_GROUP];
  KILN_FOR_GROUP(i) sums[i] = kiln_vf_zero();
  for (; n >= KILN_GROUP_FLOATS;
       n -= KILN_GROUP_FLOATS, x += KILN_GROUP_FLOATS, y += KILN_GROUP_FLOATS) {
    KILN_FOR_GROUP(i)
    terms[i] = kiln_vf_exp_bounded(kiln_vf_sub(kiln_vf_load(x + i * KILN_LANES), peak));
    KILN_FOR_GROUP(i) {
      sums[i] = kiln_vf_add(sums[i], keep ? terms[i] : set_peaks_aside(terms[i], &peaks));
      if (keep) kiln_vf_store(y + i * KILN_LANES, terms[i]);
    }
  }
  for (size_t i = 0; i < n; i += KILN_LANES) {
    const kiln_vf v = kiln_load_filled(x + i, n - i, kiln_vf_splat(-INFINITY));
    const kiln_vf term = kiln_vf_exp_bounded(kiln_vf_sub(v, peak));
    sums[0] = kiln_vf_add(sums[0], keep ? term : set_peaks_aside(term, &peaks));
    if (keep) kiln_vf_store_n(y + i, term, KILN_MIN(n - i, KILN_LANES));
  }
  if (!keep) *peak_count += kiln_vf_sum(peaks);
  return kiln_group_sum(sums);
}

/* Each pass takes a batch of short rows, whose chains of latency then overlap. */
KILN_INLINE void softmax_rows(bool logarithm, size_t rows, size_t columns, const float *x,
                              size_t x_pitch, float *y, size_t y_pitch) {
  enum { MOST_ROWS = 64, BATCH_FLOATS = 2048 };
  const size_t batch = KILN_MIN(BATCH_FLOATS / (columns + 1) + 1, MOST_ROWS);
  float peaks[MOST_ROWS], factors[MOST_ROWS];
  const kiln_operand peak = {peaks, 1, true}, factor = {factors, 1, true};

  for (size_t first = 0; first < rows; first += batch) {
    const size_t count = KILN_MIN(rows - first, batch);
    const kiln_operand in = {x + first * x_pitch, x_pitch};
    float *to = y + first * y_pitch;
    const kiln_operand out = {to, y_pitch};
    for (size_t row = 0; row < count; row++)
      peaks[row] = row_peak(in.data + row * x_pitch, columns);
    for (size_t row = 0; row < count; row++) {
      double sum = 0, peak_count = 0;
      for (size_t i = 0; i < columns; i += KILN_SUM_BLOCK)
        sum += sum_exponentials(!logarithm, in.data + row * x_pitch + i,
                                KILN_MIN(columns - i, KILN_SUM_BLOCK), kiln_vf_splat(peaks[row]),
                                to + row * y_pitch + i, &peak_count);
      factors[row] = logarithm ? log1pf((float)(peak_count - 1 + sum)) : 1 / (float)sum;
    }
    if (logarithm)
      KILN_ISA(kiln_math_binary)(KILN_BINARY_SUB, count, columns, &in, &peak, to, y_pitch);
    KILN_ISA(kiln_math_binary)
    (logarithm ? KILN_BINARY_SUB : KILN_BINARY_MUL, count, columns, &out, &factor, to, y_pitch);
  }
}

/* Up to KILN_LANES rows of at most KILN_GROUP_FLOATS columns, turned so that each row is a lane. */
static void softmax_across_lanes(bool logarithm, size_t rows, size_t columns, const float *x,
                                 size_t x_pitch, float *y, size_t y_pitch) {
  kiln_vf scores[KILN_GROUP_FLOATS], terms[KILN_GROUP_FLOATS];
  for (size_t at = 0; at < columns; at += KILN_LANES) {
    const size_t n = KILN_MIN(columns - at, KILN_LANES);
#pragma GCC unroll 16
    for (size_t row = 0; row < KILN_LANES; row++)
      scores[at + row] = row < rows ? kiln_vf_load_n(x + row * x_pitch + at, n) : kiln_vf_zero();
    kiln_vf_transpose(scores + at);
  }
  kiln_vf peak = kiln_vf_splat(-INFINITY), sum = kiln_vf_zero();
  kiln_vf other_peaks = kiln_vf_splat(-1);
  for (size_t i = 0; i < columns; i++) peak = kiln_vf_max(peak, scores[i]);
  for (size_t i = 0; i < columns; i++) {
    scores[i] = kiln_vf_sub(scores[i], peak);
    terms[i] = kiln_vf_exp_bounded(scores[i]);
    sum = kiln_vf_add(sum, logarithm ? set_peaks_aside(terms[i], &other_peaks) : terms[i]);
  }
  const kiln_vf factor =
      logarithm ? log_one_plus(kiln_vf_add(other_peaks, sum)) : kiln_vf_div(kiln_vf_splat(1), sum);
  for (size_t i = 0; i < columns; i++)
    scores[i] = logarithm ? kiln_vf_sub(scores[i], factor) : kiln_vf_mul(terms[i], factor);

  for (size_t at = 0; at < columns; at += KILN_LANES) {
    kiln_vf_transpose(scores + at);
    for (size_t row = 0; row < rows; row++)
      kiln_vf_store_n(y + row * y_pitch + at, scores[at + row], KILN_MIN(columns - at, KILN_LANES));
  }
}

void KILN_ISA(kiln_math_softmax)(bool logarithm, size_t rows, size_t columns, const float *x,
                                 size_t x_pitch, float *y, size_t y_pitch) {
  if (columns < KILN_GROUP_FLOATS) {
    for (size_t row = 0; row < rows; row += KILN_LANES)
      softmax_across_lanes(logarithm, KILN_MIN(rows - row, KILN_LANES), columns, x + row * x_pitch,
                           x_pitch, y + row * y_pitch, y_pitch);
  } else if (logarithm) {
    softmax_rows(true, rows, columns, x, x_pitch, y, y_pitch);
  } else {
    softmax_rows(false, rows, columns, x, x_pitch, y, y_pitch);
  }
}
