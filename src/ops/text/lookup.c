#include <string.h>

#include "ops/batch.h"
#include "ops/tensor/rule.h"
#include "ops/text/convert.h"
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

static kiln_status *look_up(const kiln_call *call, const void *index, kiln_range range) {
  const kiln_view *x = &call->in[X], *values = kiln_call_input(call, VALUES);
  const kiln_view *given = kiln_call_input(call, DEFAULT);
  const bool strict = kiln_attr_int(call->node, "strict", 0);
  const int64_t absent = -1;
  const void *fallback = given ? given->data : &absent;
  const size_t size = kiln_type_size(call->out->type);
  for (size_t first = range.begin; first < range.end; first += BLOCK) {
    const size_t count = KILN_MIN(range.end - first, BLOCK);
    int32_t places[BLOCK];
    kiln_key_index_find(index, (const char *)x->data + first * kiln_type_size(x->type), count,
                        places);
    for (size_t i = 0; strict && i < count; i++)
      if (places[i] < 0)
        return kiln_invalid("%s is not one of the %zu values that the model knows",
                            kiln_element_label(x, first + i).text,
                            kiln_view_count(&call->in[KEYS]));
    void *out = (char *)call->out->data + first * size;
    if (!values)
      for (size_t i = 0; i < count; i++)
        ((int64_t *)out)[i] = places[i] < 0 ? *(const int64_t *)fallback : places[i];
    else if (size == sizeof(int64_t))
      pick(out, values->data, fallback, places, count, sizeof(int64_t));
    else
      pick(out, values->data, fallback, places, count, size);
  }
  return NULL;
}

static kiln_status *lookup_reference(const kiln_call *call) {
  kiln_key_index *index;
  KILN_TRY(kiln_key_index_create(call->allocator, &call->in[KEYS], &index));
  kiln_status *status = look_up(call, index, kiln_all_elements(call));
  kiln_key_index_destroy(call->allocator, index);
  return status;
}

static kiln_status *lookup_plan(const kiln_planning *planning, kiln_step *step) {
  const kiln_call *call = &planning->call;
  if (!kiln_value_is_constant(call->node->inputs[KEYS])) {
    step->reason = "the keys are not constant, so each run hashes them";
    return NULL;
  }
  const kiln_key_index *index;
  KILN_TRY(kiln_key_index_pack(planning, KEYS, &index));
  kiln_plan_items(planning, step, "lookup", look_up, index, kiln_view_count(call->out),
                  call->in[X].type == KILN_STRING ? 25 : 8);
  return NULL;
}

static bool lookup_batch(const kiln_batching *b) { return kiln_batch_along(b, X, b->axis); }

const kiln_op kiln_op_lookup = {
    .name = "Lookup",
    .min_inputs = 2,
    .max_inputs = 4,
    .flags = KILN_OP_INTERNAL,
    .attrs = KILN_ATTRS({"strict", KILN_ATTR_INT}),
    .infer = lookup_infer,
    .reference = lookup_reference,
    .plan = lookup_plan,
    .batch = lookup_batch,
};
