#include "kernels/isa/weigh_scores.h"

#include <math.h>

#include "kernels/isa/finish.h"
#include "kernels/simd/functions.h"

KILN_INLINE kiln_vf masked(const float *scores, kiln_vf scale, const float *mask, size_t at,
                           size_t lanes) {
  const kiln_vf score = kiln_load_lanes(scores + at, lanes);
  return mask ? kiln_vf_fma(score, scale, kiln_load_lanes(mask + at, lanes))
              : kiln_vf_mul(score, scale);
}

float KILN_ISA(kiln_weigh_scores)(float *scores, size_t count, float scale, const float *mask) {
  const size_t rest = count % KILN_LANES, whole = count - rest;
  const kiln_vf factor = kiln_vf_splat(scale), nothing = kiln_vf_splat(-INFINITY);

  kiln_vf tail = nothing;
  if (rest)
    tail = kiln_vf_select(kiln_vf_first_lanes(rest), masked(scores, factor, mask, whole, rest),
                          nothing);
  kiln_vf largest = tail;
  for (size_t i = 0; i < whole; i += KILN_LANES) {
    const kiln_vf score = masked(scores, factor, mask, i, KILN_LANES);
    kiln_vf_store(scores + i, score);
    largest = kiln_vf_max(largest, score);
  }
  largest = kiln_vf_splat(kiln_vf_largest(largest));

  kiln_vf sum = kiln_vf_zero();
  if (rest) {
    sum = kiln_vf_exp_bounded(kiln_vf_sub(tail, largest));
    kiln_vf_store_n(scores + whole, sum, rest);
  }
  for (size_t i = 0; i < whole; i += KILN_LANES) {
    const kiln_vf weight = kiln_vf_exp_bounded(kiln_vf_sub(kiln_vf_load(scores + i), largest));
    kiln_vf_store(scores + i, weight);
    sum = kiln_vf_add(sum, weight);
  }
  return kiln_vf_sum(sum);
}

void KILN_ISA(kiln_scale_rows)(float *x, size_t pitch, size_t rows, size_t columns,
                               const float *factors) {
  for (size_t r = 0; r < rows; r++, x += pitch) {
    const kiln_vf factor = kiln_vf_splat(factors[r]);
    for (size_t i = 0; i < columns; i += KILN_LANES) {
      const size_t lanes = KILN_MIN(columns - i, KILN_LANES);
      kiln_store_lanes(x + i, kiln_vf_mul(kiln_load_lanes(x + i, lanes), factor), lanes);
    }
  }
}
