#include <string.h>

#include "ops/registry.h"

static kiln_status *infer_expect(const kiln_infer *infer) {
  const kiln_fact *x = infer->in[0], *sizes = infer->in[1];
  if (sizes->shape.rank != 1 || !kiln_shape_known(&sizes->shape) ||
      sizes->shape.dims[0].value > KILN_MAX_RANK)
    return kiln_errorf(KILN_INTERNAL, "the sizes are not a list of known length");
  kiln_shape shape = {.rank = (int)sizes->shape.dims[0].value};
  if (x->type == KILN_UNDEFINED) {
    infer->out[0] = *x;
    return NULL;
  }
  const bool ranked = x->shape.rank != KILN_UNKNOWN_RANK;
  if (ranked && x->shape.rank != shape.rank)
    return kiln_invalid("the input has shape %s; expected a rank of %d",
                        kiln_shape_label(&x->shape).text, shape.rank);
  const bool told = kiln_fact_dims(sizes, shape.dims, KILN_MAX_RANK) == shape.rank;
  for (int axis = 0; axis < shape.rank; axis++) {
    kiln_dim *size = &shape.dims[axis];
    const bool is_free = !told || kiln_dim_is(*size, -1);
    if (ranked && !is_free && kiln_dim_conflict(*size, x->shape.dims[axis]))
      return kiln_invalid("the input has shape %s; expected size %s on axis %d",
                          kiln_shape_label(&x->shape).text, kiln_dim_label(*size).text, axis);
    if (ranked && (is_free || kiln_dim_evaluable(x->shape.dims[axis])))
      *size = x->shape.dims[axis];
    else if (is_free)
      *size = kiln_dim_unknown(infer->symbols);
  }
  infer->out[0] = (kiln_fact){x->type, shape};
  return NULL;
}

static kiln_status *expect_reference(const kiln_call *call) {
  memcpy(call->out[0].data, call->in[0].data, kiln_view_bytes(&call->out[0]));
  return NULL;
}

const kiln_op kiln_op_expect = {
    .name = "Expect",
    .min_inputs = 2,
    .max_inputs = 2,
    .flags = KILN_OP_RESHAPE | KILN_OP_ANY_RANK | KILN_OP_INTERNAL,
    .infer = infer_expect,
    .reference = expect_reference,
};
