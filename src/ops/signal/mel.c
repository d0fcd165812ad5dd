/* MelWeightMatrix: triangles whose corners are whole bins of the spectrum. */
#include <math.h>

#include "ops/math/types.h"
#include "ops/registry.h"
#include "ops/tensor/rule.h"

enum { BANDS, LENGTH, RATE, LOWEST, HIGHEST, INPUTS };

static kiln_status *mel_infer(const kiln_infer *infer) {
  for (int i = 0; i < INPUTS; i++) {
    KILN_TRY(kiln_expect_types(infer, i, i < LOWEST ? KILN_INTEGERS : KILN_FLOATS));
    KILN_TRY(kiln_expect_one_element(infer, i));
  }
  kiln_dim sizes[2];
  for (int i = BANDS; i <= LENGTH; i++)
    if (kiln_fact_dims(infer->in[i], &sizes[i], 1) != 1)
      sizes[i] = kiln_dim_unknown(infer->symbols);
  const kiln_dim half = kiln_dim_div(infer->symbols, sizes[LENGTH], kiln_dim_of(2));
  infer->out[0] = (kiln_fact){
      KILN_FLOAT64, {2, {kiln_dim_add(infer->symbols, half, kiln_dim_of(1)), sizes[BANDS]}}};
  return NULL;
}

static double mel_of(double hertz) { return 2595 * log10(1 + hertz / 700); }

/* The bin of corner `index`. The specification spaces them as if there were one more. */
static double corner(const double *in, size_t index) {
  const double step = (mel_of(in[HIGHEST]) - mel_of(in[LOWEST])) / (in[BANDS] + 2);
  const double hertz = 700 * (pow(10, (mel_of(in[LOWEST]) + (double)index * step) / 2595) - 1);
  return floor((in[LENGTH] + 1) * hertz / in[RATE]);
}

static kiln_status *mel_reference(const kiln_call *call) {
  double in[INPUTS], *y = call->out[0].data;
  for (int i = 0; i < INPUTS; i++) in[i] = kiln_load_real(call->in[i].type, call->in[i].data, 0);
  if (!(in[RATE] > 0 && in[LOWEST] >= 0 && in[LOWEST] <= in[HIGHEST] &&
        in[HIGHEST] <= in[RATE] / 2))
    return kiln_invalid("the edges are %g and %g Hz; expected them in order, from 0 to half of %g",
                        in[LOWEST], in[HIGHEST], in[RATE]);
  const size_t bands = kiln_view_columns(call->out);
  for (size_t band = 0; band < bands; band++) {
    const double left = corner(in, band), top = corner(in, band + 1), right = corner(in, band + 2);
    for (size_t row = 0; row < kiln_view_rows(call->out); row++) {
      const double bin = (double)row, foot = bin < top ? left : right;
      y[row * bands + band] = bin == top                  ? 1
                              : bin > left && bin < right ? (bin - foot) / (top - foot)
                                                          : 0;
    }
  }
  return NULL;
}

const kiln_op kiln_op_mel_weights = {
    .name = "MelWeights",
    .min_inputs = INPUTS,
    .max_inputs = INPUTS,
    .flags = KILN_OP_INTERNAL,
    .infer = mel_infer,
    .reference = mel_reference,
};
