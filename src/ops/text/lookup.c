#include <string.h>

#include "ops/batch.h"
#include "ops/tensor/rule.h"
#include "ops/text/key_index.h"

enum { X, KEYS, VALUES, DEFAULT };
enum { BLOCK = 256 };

static kiln_status *lookup_infer(const kiln_infer *infer) {
  const kiln_fact *keys = infer->in[KEYS], *values = kiln_infer_input(infer, VALUES);
  const kiln_fact *fallback = kiln_infer_input(infer, DEFAULT);
  KILN_TRY(kiln_check_same_type(infer->in[X], "input", keys->type));
  const kiln_dim count = kiln_shape_product(infer->symbols, &keys->shape, 0, keys->shape.rank);
  if (kiln_dim_known(count) && count.value > KILN_MAX_KEYS)
    return kiln_unsupported("has %" PRId64 " keys; the limit is %d", count.value, KILN_MAX_KEYS);
  if (values && kiln_dim_known(count))
    KILN_TRY(kiln_check_count(infer, values, "values", (int)count.value));
  if (values && !fallback) return kiln_invalid("has values, but no default");
  const kiln_type type = values ? values->type : KILN_INT64;
  if (fallback) {
    KILN_TRY(kiln_check_same_type(fallback, "default", type));
    KILN_TRY(kiln_check_count(infer, fallback, "default", 1));
  }
  infer->out[0] = (kiln_fact){type, infer->in[X]->shape};
  return NULL;
}

KILN_INLINE void pick(char *out, const char *values, const char *fallback, const int32_t *places,
                      size_t count, size_t size) {
  for (size_t i = 0; i < count; i++)
    memcpy(out + i * size, places[i] < 0 ? fallback : values + (size_t)places[i] * size, size);
}

static void look_up(const kiln_call *call, const kiln_key_index *index, kiln_range range) {
  const kiln_view *x = &call->in[X], *values = kiln_call_input(call, VALUES);
  const kiln_view *given = kiln_call_input(call, DEFAULT);
  const int64_t absent = -1;
  const void *fallback = given ? given->data : &absent;
  const size_t size = kiln_type_size(call->out->type);
  for (size_t first = range.begin; first < range.end; first += BLOCK) {
    const size_t count = KILN_MIN(range.end - first, BLOCK);
    int32_t places[BLOCK];
    kiln_key_index_find(index, (const char *)x->data + first * kiln_type_size(x->type), count,
                        places);
    void *out = (char *)call->out->data + first * size;
    if (!values)
      for (size_t i = 0; i < count; i++)
        ((int64_t *)out)[i] = places[i] < 0 ? *(const int64_t *)fallback : places[i];
    else if (size == sizeof(int64_t))
      pick(out, values->data, fallback, places, count, sizeof(int64_t));
    else
      pick(out, values->data, fallback, places, count, size);
  }
}

static kiln_status *lookup_reference(const kiln_call *call) {
  const size_t bytes = kiln_key_index_bytes(&call->in[KEYS]);
  void *memory = kiln_alloc(call->allocator, bytes);
  if (!memory) return kiln_out_of_memory();
  look_up(call, kiln_key_index_build(&call->in[KEYS], memory),
          (kiln_range){0, kiln_view_count(call->out)});
  kiln_free(call->allocator, memory, bytes);
  return NULL;
}

static kiln_status *lookup_tile(const kiln_tile *tile) {
  look_up(tile->call, tile->params, kiln_tile_range(tile, kiln_view_count(tile->call->out)));
  return NULL;
}

static kiln_status *lookup_plan(const kiln_planning *planning, kiln_step *step) {
  const kiln_call *call = &planning->call;
  if (!kiln_value_is_constant(call->node->inputs[KEYS])) {
    step->reason = "the keys are not constant, so each run hashes them";
    return NULL;
  }
  const kiln_key_index *index;
  KILN_TRY(kiln_key_index_pack(planning, KEYS, &index));
  const size_t count = kiln_view_count(call->out);
  const double each_ns = call->in[X].type == KILN_STRING ? 25 : 8;
  step->kernel = "lookup";
  step->params = index;
  step->phases[0] =
      (kiln_phase){lookup_tile, kiln_tile_count(planning, count, (double)count * each_ns)};
  return NULL;
}

static bool lookup_batch(const kiln_batching *b) { return kiln_batch_along(b, X, b->axis); }

const kiln_op kiln_op_lookup = {
    .name = "Lookup",
    .min_inputs = 2,
    .max_inputs = 4,
    .flags = KILN_OP_INTERNAL,
    .infer = lookup_infer,
    .reference = lookup_reference,
    .plan = lookup_plan,
    .batch = lookup_batch,
};
