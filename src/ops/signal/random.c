/* Random and Nonce. Each number is SplitMix64's at its own position, so none depends on another. */
#include <math.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/map.h"
#include "kernels/math.h"
#include "ops/registry.h"
#include "ops/step.h"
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

static uint64_t key_of(const kiln_call *call) {
  uint64_t key = bits_at((uint64_t)kiln_attr_int(call->node, "seed", 0), 0);
  for (int i = 1; i < call->node->input_count; i++)
    if (call->in[i].type != KILN_STRING)
      key = kiln_hash(call->in[i].data, kiln_view_bytes(&call->in[i]), key);
  return key;
}

/* Two uniform numbers from the same bits: in [0, 1), and in (0, 1]. As Box and Muller do, a normal
 * one takes its angle from the first and its radius from the second. */
static float first_of(uint64_t bits) { return (float)(int64_t)(bits >> 40) * 0x1p-24f; }
static float second_of(uint64_t bits) { return ((float)(uint32_t)bits + 0.5f) * 0x1p-32f; }

#define TURN 6.2831853f

static kiln_status *random_reference(const kiln_call *call) {
  const uint64_t key = key_of(call);
  const bool normal = kiln_attr_int(call->node, "normal", 0);
  float *y = call->out[0].data;
  for (size_t i = 0, count = kiln_view_count(call->out); i < count; i++) {
    const uint64_t bits = bits_at(key, i);
    y[i] =
        normal ? sqrtf(-2 * logf(second_of(bits))) * cosf(TURN * first_of(bits)) : first_of(bits);
  }
  return NULL;
}

static kiln_status *random_tile(const kiln_tile *tile) {
  enum { PIECE = 512 };
  const kiln_math_kernels *math = tile->kernels->math;
  const uint64_t key = key_of(tile->call);
  const bool normal = kiln_attr_int(tile->call->node, "normal", 0);
  const kiln_range share = kiln_tile_range(tile, kiln_view_count(tile->call->out));
  for (size_t first = share.begin; first < share.end; first += PIECE) {
    const size_t n = KILN_MIN(share.end - first, PIECE);
    float *y = (float *)tile->call->out[0].data + first, radii[PIECE];
    for (size_t i = 0; i < n; i++) {
      const uint64_t bits = bits_at(key, first + i);
      y[i] = (normal ? TURN : 1) * first_of(bits);
      radii[i] = second_of(bits);
    }
    if (!normal) continue;
    math->unary(&(kiln_unary){KILN_UNARY_COS}, 1, n, y, n, y, n);
    math->unary(&(kiln_unary){KILN_UNARY_LOG}, 1, n, radii, n, radii, n);
    math->binary(KILN_BINARY_MUL, 1, n, &(kiln_operand){radii},
                 &(kiln_operand){&(float){-2}, 0, true}, radii, n);
    math->unary(&(kiln_unary){KILN_UNARY_SQRT}, 1, n, radii, n, radii, n);
    math->binary(KILN_BINARY_MUL, 1, n, &(kiln_operand){radii}, &(kiln_operand){y}, y, n);
  }
  return NULL;
}

/* Each tile hashes the inputs, so large ones get a single tile. */
static kiln_status *random_plan(const kiln_planning *planning, kiln_step *step) {
  const kiln_call *call = &planning->call;
  size_t count = kiln_view_count(call->out);
  for (int i = 1; i < call->node->input_count; i++)
    if (kiln_view_bytes(&call->in[i]) > 4096) count = 1;
  step->kernel = "random";
  step->phases[0] = (kiln_phase){random_tile, kiln_tile_count(planning, count, 2 * (double)count)};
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
    .plan = random_plan,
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
