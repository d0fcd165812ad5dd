#include <stdio.h>

#include "ops/features/hashes.h"
#include "ops/items.h"
#include "ops/math/broadcast.h"
#include "ops/registry.h"
#include "ops/tensor/rule.h"

enum { X, BUCKETS };
enum { FARM, MURMUR, SIP };
static const char *const hashes[] = {"farm", "murmur", "sip", NULL};

static kiln_status *infer_hash(const kiln_infer *infer) {
  const kiln_fact *buckets = kiln_infer_input(infer, BUCKETS);
  int hash;
  size_t words;
  KILN_TRY(kiln_read_choice(infer->node, "hash", hashes, &hash));
  kiln_attr_ints(infer->node, "key", &words);
  if (words != (hash == SIP ? 2 : 0)) return kiln_invalid("'key' has %zu words", words);
  if (infer->in[X]->type != KILN_STRING) KILN_TRY(kiln_check_index_type(infer->in[X], "x"));
  infer->out[0] = (kiln_fact){KILN_INT64, infer->in[X]->shape};
  if (!buckets) return NULL;
  KILN_TRY(kiln_check_same_type(buckets, "buckets", KILN_INT64));
  if (!kiln_value_is_constant(infer->node->inputs[BUCKETS]))
    return kiln_unsupported("the number of buckets must be constant");
  const kiln_view view = kiln_view_of(buckets);
  for (size_t i = 0; i < kiln_view_count(&view); i++)
    if (((const int64_t *)view.data)[i] < 1)
      return kiln_invalid("has %" PRId64 " buckets; expected at least 1",
                          ((const int64_t *)view.data)[i]);
  return kiln_infer_broadcast(infer, KILN_INT64);
}

static kiln_status *reference(const kiln_call *call) {
  const kiln_view *x = &call->in[X], *buckets = kiln_call_input(call, BUCKETS);
  const int kind = kiln_accepted_choice(call->node, "hash", hashes);
  size_t words;
  const int64_t *key = kiln_attr_ints(call->node, "key", &words);
  for (size_t i = 0; i < kiln_view_count(call->out); i++) {
    const size_t at = kiln_broadcast_index(x, call->out, i);
    char digits[24];
    kiln_string text = {digits};
    if (x->type == KILN_STRING)
      text = ((const kiln_string *)x->data)[at];
    else
      text.size = (size_t)snprintf(digits, sizeof digits, "%" PRId64,
                                   kiln_load_integer(x->type, x->data, at));
    uint64_t hash = kind == FARM     ? kiln_farm_hash(text)
                    : kind == MURMUR ? kiln_murmur_hash64(text)
                                     : kiln_sip_hash(text, key);
    if (buckets)
      hash %= ((const uint64_t *)buckets->data)[kiln_broadcast_index(buckets, call->out, i)];
    ((uint64_t *)call->out->data)[i] = hash;
  }
  return NULL;
}

/* Divides by multiplying. */
typedef struct divisor {
  uint64_t value, reciprocal;
} divisor;

typedef struct hash_params {
  divisor *divisors; /* per column */
  size_t columns;    /* 0 without buckets */
} hash_params;

static kiln_status *hash_items(const kiln_call *call, const void *params, kiln_range items) {
  const hash_params p = *(const hash_params *)params;
  const kiln_view x = call->in[X];
  uint64_t *out = call->out->data;
  if (x.type == KILN_STRING) {
    for (size_t i = items.begin; i < items.end; i++)
      out[i] = kiln_farm_hash(((const kiln_string *)x.data)[i]);
  } else {
    for (size_t i = items.begin; i < items.end; i++)
      out[i] = (uint64_t)(x.type == KILN_INT32 ? ((const int32_t *)x.data)[i]
                                               : ((const int64_t *)x.data)[i]);
    kiln_farm_hash_integers((int64_t *)out + items.begin, items.end - items.begin);
  }
  if (!p.columns) return NULL;
  for (size_t i = items.begin, column = i % p.columns; i < items.end; i++) {
    const divisor d = p.divisors[column];
    const uint64_t rest = out[i] - (uint64_t)((__uint128_t)out[i] * d.reciprocal >> 64) * d.value;
    out[i] = KILN_MIN(rest, rest - d.value); /* the quotient may be one too low */
    column = column + 1 == p.columns ? 0 : column + 1;
  }
  return NULL;
}

static kiln_status *plan(const kiln_planning *planning, kiln_step *step) {
  const kiln_call *call = &planning->call;
  const kiln_view *buckets = kiln_call_input(call, BUCKETS);
  const size_t count = kiln_view_count(call->out);
  if (kiln_accepted_choice(call->node, "hash", hashes) != FARM) {
    step->reason = "only FarmHash has a tuned kernel";
    return NULL;
  }
  if (count != kiln_view_count(&call->in[X]) || (buckets && kiln_view_rows(buckets) > 1))
    return NULL;
  hash_params *params = KILN_NEW(planning->arena, hash_params, 1);
  params->columns = buckets ? kiln_view_columns(buckets) : 0;
  params->divisors = KILN_NEW(planning->arena, divisor, params->columns);
  for (size_t i = 0; i < params->columns; i++) {
    const uint64_t value = ((const uint64_t *)buckets->data)[i];
    params->divisors[i] = (divisor){value, UINT64_MAX / value};
  }
  kiln_plan_items(planning, step, "farm_hash", hash_items, params, count, 6);
  return NULL;
}

const kiln_op kiln_op_hash_bucket = {
    .name = "HashBucket",
    .min_inputs = 1,
    .max_inputs = 2,
    .flags = KILN_OP_ELEMENTWISE | KILN_OP_INTERNAL,
    .attrs = KILN_ATTRS({"hash", KILN_ATTR_STRING}, {"key", KILN_ATTR_INTS}),
    .infer = infer_hash,
    .reference = reference,
    .plan = plan,
};
