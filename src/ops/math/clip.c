#include <string.h>

#include "ops/batch.h"
#include "ops/math/elementwise.h"
#include "ops/math/types.h"

static kiln_status *clip_infer(const kiln_infer *infer) {
  KILN_TRY(kiln_expect_common_type(infer, 0, KILN_NUMBERS));
  for (int i = 1; i < infer->node->input_count; i++)
    if (infer->in[i]) KILN_TRY(kiln_expect_one_element(infer, i));
  infer->out[0] = (kiln_fact){infer->in[0]->type, infer->in[0]->shape};
  return NULL;
}

static kiln_status *clip_reference(const kiln_call *call) {
  const kiln_view *x = &call->in[0], *low = kiln_call_input(call, 1),
                  *high = kiln_call_input(call, 2);
  const kiln_type type = x->type;
  const size_t size = kiln_type_size(type);
  for (size_t i = 0, count = kiln_view_count(x); i < count; i++) {
    const void *chosen = (const char *)x->data + i * size;
    if (low && kiln_element_less(type, chosen, low->data)) chosen = low->data;
    if (high && kiln_element_less(type, high->data, chosen)) chosen = high->data;
    memcpy((char *)call->out[0].data + i * size, chosen, size);
  }
  return NULL;
}

static kiln_status *clip_plan(const kiln_planning *planning, kiln_step *step) {
  const kiln_call *call = &planning->call;
  if (call->in[0].type == KILN_FLOAT32) {
    kiln_plan_clip(planning, step);
  } else if (!kiln_call_input(call, 1) || !kiln_call_input(call, call->node->input_count - 1)) {
    step->reason = "for this type, the tuned kernel takes no bound that is left out";
  } else {
    kiln_plan_typed(planning, kiln_call_input(call, 2) ? KILN_TYPED_CLIP : KILN_TYPED_MAX, step);
  }
  return NULL;
}

const kiln_op kiln_op_clip = {
    .name = "Clip",
    .min_inputs = 1,
    .max_inputs = 3,
    .flags = KILN_OP_ELEMENTWISE,
    .infer = clip_infer,
    .reference = clip_reference,
    .plan = clip_plan,
    .batch = kiln_batch_kept,
};
