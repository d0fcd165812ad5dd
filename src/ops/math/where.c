#include <string.h>

#include "ops/math/broadcast.h"
#include "ops/math/elementwise.h"
#include "ops/math/types.h"

static bool where_contents(const kiln_infer *infer, const kiln_dim *in, kiln_dim *out) {
  (void)infer;
  *out = in[kiln_dim_is(in[0], 0) ? 2 : 1];
  return kiln_dim_known(in[0]);
}

static kiln_status *where_infer(const kiln_infer *infer) {
  KILN_TRY(kiln_expect_types(infer, 0, KILN_BOOLS));
  KILN_TRY(kiln_expect_common_type(infer, 1, KILN_ANY_TYPE | KILN_COMPLEXES));
  KILN_TRY(kiln_infer_broadcast(infer, infer->in[1]->type));
  kiln_carry_contents(infer, where_contents);
  return NULL;
}

static kiln_status *where_reference(const kiln_call *call) {
  const kiln_view *y = &call->out[0];
  const size_t size = kiln_type_size(y->type);
  for (size_t i = 0, count = kiln_view_count(y); i < count; i++) {
    const kiln_view *x = &call->in[kiln_broadcast_integer(&call->in[0], y, i) ? 1 : 2];
    memcpy((char *)y->data + i * size, (const char *)x->data + kiln_broadcast_index(x, y, i) * size,
           size);
  }
  return NULL;
}

static kiln_status *where_plan(const kiln_planning *planning, kiln_step *step) {
  kiln_plan_typed(planning, KILN_TYPED_WHERE, step);
  return NULL;
}

const kiln_op kiln_op_where = {
    .name = "Where",
    .min_inputs = 3,
    .max_inputs = 3,
    .flags = KILN_OP_ELEMENTWISE,
    .infer = where_infer,
    .reference = where_reference,
    .plan = where_plan,
};
