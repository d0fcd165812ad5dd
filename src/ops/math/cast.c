#include <inttypes.h>

#include "ops/math/arithmetic.h"
#include "ops/math/broadcast.h"
#include "ops/math/elementwise.h"
#include "ops/math/types.h"

static bool cast_contents(const kiln_infer *infer, const kiln_dim *in, kiln_dim *out) {
  *out = in[0];
  if (infer->out[0].type != KILN_BOOL) return true;
  if (!kiln_operate_symbolic(KILN_EQUAL, infer->symbols, in[0], kiln_dim_of(0), out)) return false;
  out->value = !out->value;
  return true;
}

static kiln_status *cast_infer(const kiln_infer *infer) {
  const kiln_fact *x = infer->in[0];
  const int64_t to = kiln_attr_int(infer->node, "to", KILN_UNDEFINED);
  if (to == KILN_UNDEFINED)
    return kiln_invalid("attribute 'to' is missing; expected an element type");
  if (to < 0 || to > KILN_BFLOAT16 || !kiln_type_size((kiln_type)to))
    return kiln_unsupported("casting to ONNX element type %" PRId64 " is not supported", to);
  if (to == KILN_STRING || x->type == KILN_STRING)
    return kiln_unsupported("casting to or from strings is not supported");
  infer->out[0] = (kiln_fact){(kiln_type)to, x->shape};
  kiln_carry_contents(infer, cast_contents);
  return NULL;
}

static kiln_status *cast_reference(const kiln_call *call) {
  const kiln_view *x = &call->in[0], *y = &call->out[0];
  const bool real =
      kiln_type_is_float(x->type) || (x->type == KILN_UINT64 && kiln_type_is_float(y->type));
  for (size_t i = 0, count = kiln_view_count(x); i < count; i++) {
    if (real) {
      kiln_store_real(y->type, y->data, i, kiln_load_real(x->type, x->data, i));
    } else {
      kiln_store_integer(y->type, y->data, i, kiln_load_integer(x->type, x->data, i));
    }
  }
  return NULL;
}

static kiln_status *cast_plan(const kiln_planning *planning, kiln_step *step) {
  static const kiln_typed_kind loops[KILN_BFLOAT16 + 1] = {
      [KILN_FLOAT32] = KILN_TYPED_TO_FLOAT32,   [KILN_FLOAT16] = KILN_TYPED_TO_FLOAT16,
      [KILN_BFLOAT16] = KILN_TYPED_TO_BFLOAT16, [KILN_FLOAT64] = KILN_TYPED_TO_FLOAT64,
      [KILN_UINT8] = KILN_TYPED_TO_UINT8,       [KILN_INT32] = KILN_TYPED_TO_INT32,
      [KILN_INT64] = KILN_TYPED_TO_INT64,       [KILN_BOOL] = KILN_TYPED_TO_BOOL,
  };
  kiln_plan_typed(planning, loops[planning->call.out[0].type], step);
  return NULL;
}

const kiln_op kiln_op_cast = {
    .name = "Cast",
    .min_inputs = 1,
    .max_inputs = 1,
    .flags = KILN_OP_ELEMENTWISE,
    /* The last two concern only 8-bit floats. */
    .attrs = KILN_ATTRS({"to", KILN_ATTR_INT}, {"saturate", KILN_ATTR_INT},
                        {"round_mode", KILN_ATTR_STRING}),
    .infer = cast_infer,
    .reference = cast_reference,
    .plan = cast_plan,
};
