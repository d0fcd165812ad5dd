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

static void hash_integers(const kiln_kernels *kernels, const kiln_view *x, kiln_range items,
                          uint64_t *out) {
  enum { BLOCK = 128 };
  for (size_t first = items.begin; first < items.end; first += BLOCK) {
    const size_t count = KILN_MIN(items.end - first, BLOCK);
    int64_t widened[BLOCK];
    kiln_decimal numbers[BLOCK];
    const bool is_narrow = x->type == KILN_INT32;
    for (size_t i = 0; is_narrow && i < count; i++)
      widened[i] = ((const int32_t *)x->data)[first + i];
    kernels->sparse->spell(is_narrow ? widened : (const int64_t *)x->data + first, count, numbers);
    kiln_farm_hash_decimals(numbers, count, out + first);
  }
}

static kiln_status *hash_items(const kiln_call *call, const void *kernels, kiln_range items) {
  const kiln_view *x = &call->in[X];
  uint64_t *out = call->out->data;
  if (x->type == KILN_STRING)
    for (size_t i = items.begin; i < items.end; i++)
      out[i] = kiln_farm_hash(((const kiln_string *)x->data)[i]);
  else
    hash_integers(kernels, x, items, out);
  if (!kiln_call_input(call, BUCKETS)) return NULL;
  const uint64_t *buckets = call->in[BUCKETS].data;
  const size_t columns = kiln_view_columns(&call->in[BUCKETS]);
  for (size_t i = items.begin, column = i % columns; i < items.end; i++) {
    out[i] %= buckets[column];
    column = column + 1 == columns ? 0 : column + 1;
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
  kiln_plan_items(planning, step, "farm_hash", hash_items, planning->kernels, count, 8);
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
