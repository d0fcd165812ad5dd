#include <string.h>

#include "base/characters.h"
#include "ops/items.h"
#include "ops/math/broadcast.h"
#include "ops/math/types.h"

static kiln_status *concat_infer(const kiln_infer *infer) {
  KILN_TRY(kiln_expect_common_type(infer, 0, KILN_STRINGS));
  return kiln_infer_broadcast(infer, KILN_STRING);
}

static kiln_string part_of(const kiln_call *call, int input, size_t index) {
  const kiln_view *x = &call->in[input];
  return ((const kiln_string *)x->data)[kiln_broadcast_index(x, call->out, index)];
}

static kiln_status *join(const kiln_call *call, const void *params, kiln_range items) {
  (void)params;
  size_t bytes = 0;
  for (size_t i = items.begin; i < items.end; i++)
    if (!kiln_size_add(bytes, part_of(call, 0, i).size + part_of(call, 1, i).size, &bytes))
      return kiln_out_of_memory();
  char *cursor;
  KILN_TRY(kiln_characters_take(call->characters, bytes, &cursor));
  kiln_string *y = call->out->data;
  for (size_t i = items.begin; i < items.end; cursor += y[i++].size) {
    const kiln_string left = part_of(call, 0, i), right = part_of(call, 1, i);
    if (left.size) memcpy(cursor, left.data, left.size);
    if (right.size) memcpy(cursor + left.size, right.data, right.size);
    y[i] = (kiln_string){cursor, left.size + right.size};
  }
  return NULL;
}

static kiln_status *concat_reference(const kiln_call *call) {
  return join(call, NULL, kiln_all_elements(call));
}

static kiln_status *concat_plan(const kiln_planning *planning, kiln_step *step) {
  kiln_plan_items(planning, step, "string_concat", join, NULL, kiln_view_count(planning->call.out),
                  40);
  return NULL;
}

const kiln_op kiln_op_string_concat = {
    .name = "StringConcat",
    .min_inputs = 2,
    .max_inputs = 2,
    .flags = KILN_OP_ELEMENTWISE,
    .infer = concat_infer,
    .reference = concat_reference,
    .plan = concat_plan,
};
