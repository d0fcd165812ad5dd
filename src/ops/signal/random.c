/* Random and Nonce. Each number is SplitMix64's at its own position, so none depends on another. */
#include <math.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/map.h"
#include "ops/registry.h"
#include "ops/tensor/rule.h"

static kiln_status *random_infer(const kiln_infer *infer) {
  kiln_int_list sizes;
  KILN_TRY(kiln_read_list(infer, 0, "shape", KILN_MAX_RANK, &sizes));
  KILN_TRY(kiln_list_check_sizes(&sizes, "shape"));
  kiln_fact *y = &infer->out[0];
  *y = (kiln_fact){KILN_FLOAT32, kiln_unknown_shape(infer, sizes.known ? 0 : sizes.count)};
  for (int i = 0; sizes.known && i < sizes.count; i++)
    y->shape.dims[y->shape.rank++] = sizes.items[i];
  return NULL;
}

static uint64_t bits_at(uint64_t key, uint64_t position) {
  uint64_t z = key + (position + 1) * 0x9e3779b97f4a7c15;
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
  z = (z ^ z >> 27) * 0x94d049bb133111eb;
  return z ^ z >> 31;
}

static kiln_status *random_reference(const kiln_call *call) {
  uint64_t key = bits_at((uint64_t)kiln_attr_int(call->node, "seed", 0), 0);
  for (int i = 1; i < call->node->input_count; i++)
    if (call->in[i].type != KILN_STRING)
      key = kiln_hash(call->in[i].data, kiln_view_bytes(&call->in[i]), key);
  const bool normal = kiln_attr_int(call->node, "normal", 0);
  float *y = call->out[0].data;
  for (size_t i = 0, count = kiln_view_count(call->out); i < count; i++) {
    const uint64_t bits = bits_at(key, i);
    y[i] = (float)(bits >> 40) * 0x1p-24f;
    if (!normal) continue;
    const float radius = sqrtf(-2 * logf(((float)(uint32_t)bits + 0.5f) * 0x1p-32f));
    y[i] = radius * cosf(6.2831853f * y[i]); /* as Box and Muller do */
  }
  return NULL;
}

const kiln_op kiln_op_random = {
    .name = "Random",
    .min_inputs = 1,
    .max_inputs = KILN_VARIADIC,
    .flags = KILN_OP_INTERNAL,
    .attrs = KILN_ATTRS({"seed", KILN_ATTR_INT}, {"normal", KILN_ATTR_INT}),
    .infer = random_infer,
    .reference = random_reference,
};

static kiln_status *nonce_infer(const kiln_infer *infer) {
  infer->out[0] = (kiln_fact){KILN_INT64};
  return NULL;
}

/* The count tells apart the runs of one process, and the clock those of several. */
static kiln_status *nonce_reference(const kiln_call *call) {
  static atomic_uint_fast64_t count;
  *(uint64_t *)call->out[0].data = bits_at(kiln_now_ns(), atomic_fetch_add(&count, 1));
  return NULL;
}

const kiln_op kiln_op_nonce = {
    .name = "Nonce",
    .flags = KILN_OP_INTERNAL,
    .infer = nonce_infer,
    .reference = nonce_reference,
};
