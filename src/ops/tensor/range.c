#include <math.h>

#include "ops/batch.h"
#include "ops/registry.h"
#include "ops/tensor/rule.h"

enum { START, LIMIT, DELTA, INPUTS };

static kiln_status *zero_delta(void) { return kiln_invalid("'delta' must not be 0"); }

/* These two leave `out` alone if the inputs are not known. */

static kiln_status *integer_count(const kiln_infer *infer, kiln_dim *out) {
  kiln_symbols *symbols = infer->symbols;
  kiln_dim in[INPUTS];
  for (int i = 0; i < INPUTS; i++)
    if (kiln_fact_dims(infer->in[i], &in[i], 1) < 0) return NULL;
  if (kiln_dim_is(in[DELTA], 0)) return zero_delta();
  /* Rounding up is rounding the negative down, whatever the sign of `delta`. */
  const kiln_dim negative =
      kiln_dim_div(symbols, kiln_dim_sub(symbols, in[START], in[LIMIT]), in[DELTA]);
  const kiln_dim count =
      kiln_dim_lower_bound(in[DELTA]) > 0
          ? kiln_dim_div_up(symbols, kiln_dim_sub(symbols, in[LIMIT], in[START]), in[DELTA])
          : kiln_dim_sub(symbols, kiln_dim_of(0), negative);
  *out = kiln_dim_max(symbols, count, kiln_dim_of(0));
  return NULL;
}

static kiln_status *real_count(const kiln_infer *infer, kiln_dim *out) {
  double in[INPUTS];
  for (int i = 0; i < INPUTS; i++)
    if (!kiln_fact_scalar(infer->in[i], &in[i])) return NULL;
  if (in[DELTA] == 0) return zero_delta();
  const double count = ceil((in[LIMIT] - in[START]) / in[DELTA]);
  if (!(count < 0x1p62))
    return kiln_invalid("cannot count from %g to %g in steps of %g", in[START], in[LIMIT],
                        in[DELTA]);
  *out = kiln_dim_of(count > 0 ? (int64_t)count : 0);
  return NULL;
}

static kiln_status *infer_range(const kiln_infer *infer) {
  static const char *const names[] = {"start", "limit", "delta"};
  const kiln_type type = infer->in[START]->type;
  if (!kiln_type_is_float(type) && !kiln_type_is_signed_integer(type))
    return kiln_invalid("'start' is %s; expected a float or a signed integer",
                        kiln_type_name(type));
  for (int i = 0; i < INPUTS; i++) {
    KILN_TRY(kiln_check_same_type(infer->in[i], names[i], type));
    KILN_TRY(kiln_check_count(infer, infer->in[i], names[i], 1));
  }
  kiln_dim count = kiln_dim_of(-1);
  KILN_TRY((kiln_type_is_float(type) ? real_count : integer_count)(infer, &count));
  if (kiln_dim_is(count, -1)) count = kiln_dim_unknown(infer->symbols);
  infer->out[0] = (kiln_fact){type, {1, {count}}};
  return NULL;
}

/* Each element is computed afresh in float64, which is at least what any `stash_type` asks for. */
static kiln_status *range_reference(const kiln_call *call) {
  const kiln_type type = call->out[0].type;
  const size_t count = kiln_view_count(&call->out[0]);
  if (kiln_type_is_float(type)) {
    const double start = kiln_load_real(type, call->in[START].data, 0);
    const double delta = kiln_load_real(type, call->in[DELTA].data, 0);
    float *floats = call->out[0].data;
    for (int64_t i = 0; type == KILN_FLOAT32 && i < (int64_t)count; i++)
      floats[i] = (float)(start + (double)i * delta);
    for (size_t i = 0; type != KILN_FLOAT32 && i < count; i++)
      kiln_store_real(type, call->out[0].data, i, start + (double)i * delta);
  } else {
    const int64_t start = kiln_load_integer(type, call->in[START].data, 0);
    const int64_t delta = kiln_load_integer(type, call->in[DELTA].data, 0);
    int64_t *wide = call->out[0].data; /* positions, which models count on every run */
#pragma GCC unroll 4
    for (size_t i = 0; type == KILN_INT64 && i < count; i++) wide[i] = start + (int64_t)i * delta;
    for (size_t i = 0; type != KILN_INT64 && i < count; i++)
      kiln_store_integer(type, call->out[0].data, i, start + (int64_t)i * delta);
  }
  return NULL;
}

/* Counting through the batch gives each row a run of positions that starts at its own place. */
static bool range_batch(const kiln_batching *b) {
  kiln_dim in[INPUTS], step;
  for (int i = 0; i < INPUTS; i++)
    if (kiln_fact_dims(b->in[i], &in[i], 1) != 1) return false;
  if (b->out->type != KILN_INT64 || !kiln_dim_is(in[START], 0) ||
      kiln_dim_lower_bound(in[DELTA]) < 0 ||
      !kiln_dim_equal(kiln_dim_mul(b->symbols, b->out->shape.dims[0], in[DELTA]), in[LIMIT]) ||
      !kiln_batch_per_row(b, in[LIMIT], &step))
    return false;
  b->result->positions =
      (kiln_positions){step, .bounded = true, .most = kiln_dim_sub(b->symbols, step, in[DELTA])};
  return kiln_batch_sizes(b, LIMIT, 0);
}

const kiln_op kiln_op_range = {
    .name = "Range",
    .min_inputs = INPUTS,
    .max_inputs = INPUTS,
    .attrs = KILN_ATTRS({"stash_type", KILN_ATTR_INT}),
    .infer = infer_range,
    .reference = range_reference,
    .batch = range_batch,
};
