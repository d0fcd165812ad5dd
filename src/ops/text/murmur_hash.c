/* Austin Appleby's MurmurHash3, in its 32-bit form. */
#include <string.h>

#include "base/type.h"
#include "ops/items.h"

static uint32_t rotate(uint32_t x, int bits) { return x << bits | x >> (32 - bits); }

static uint32_t scramble(const char *data, size_t bytes) {
  uint32_t word = 0;
  memcpy(&word, data, bytes);
  return rotate(word * 0xcc9e2d51, 15) * 0x1b873593;
}

static uint32_t murmur(kiln_string key, uint32_t hash) {
  size_t at = 0;
  for (; key.size - at >= 4; at += 4)
    hash = rotate(hash ^ scramble(key.data + at, 4), 13) * 5 + 0xe6546b64;
  if (at < key.size) hash ^= scramble(key.data + at, key.size - at);
  hash ^= (uint32_t)key.size;
  hash = (hash ^ hash >> 16) * 0x85ebca6b;
  hash = (hash ^ hash >> 13) * 0xc2b2ae35;
  return hash ^ hash >> 16;
}

static kiln_status *murmur_infer(const kiln_infer *infer) {
  const kiln_fact *x = infer->in[0];
  if (kiln_type_size(x->type) < sizeof(uint32_t))
    return kiln_invalid("the input is %s; expected strings, or numbers of 32 or 64 bits",
                        kiln_type_name(x->type));
  const bool positive = kiln_attr_int(infer->node, "positive", 1);
  infer->out[0] = (kiln_fact){positive ? KILN_UINT32 : KILN_INT32, x->shape};
  return NULL;
}

static kiln_status *hash_items(const kiln_call *call, const void *params, kiln_range items) {
  (void)params;
  const kiln_view *x = call->in;
  const size_t size = kiln_type_size(x->type);
  const uint32_t seed = (uint32_t)kiln_attr_int(call->node, "seed", 0);
  for (size_t i = items.begin; i < items.end; i++) {
    const kiln_string key = x->type == KILN_STRING
                                ? ((const kiln_string *)x->data)[i]
                                : (kiln_string){(const char *)x->data + i * size, size};
    ((uint32_t *)call->out->data)[i] = murmur(key, seed);
  }
  return NULL;
}

static kiln_status *murmur_reference(const kiln_call *call) {
  return hash_items(call, NULL, kiln_all_elements(call));
}

static kiln_status *murmur_plan(const kiln_planning *planning, kiln_step *step) {
  kiln_plan_items(planning, step, "murmur_hash", hash_items, NULL,
                  kiln_view_count(planning->call.out), 10);
  return NULL;
}

const kiln_op kiln_op_murmur_hash = {
    .name = "MurmurHash3",
    .min_inputs = 1,
    .max_inputs = 1,
    .flags = KILN_OP_ELEMENTWISE | KILN_OP_INTERNAL,
    .attrs = KILN_ATTRS({"positive", KILN_ATTR_INT}, {"seed", KILN_ATTR_INT}),
    .infer = murmur_infer,
    .reference = murmur_reference,
    .plan = murmur_plan,
};
