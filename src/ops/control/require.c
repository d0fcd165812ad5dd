#include <string.h>

#include "ops/batch.h"
#include "ops/registry.h"

static kiln_status *infer_require(const kiln_infer *infer) {
  if (infer->in[1]->type != KILN_BOOL)
    return kiln_invalid("the condition is %s; expected bool", kiln_type_name(infer->in[1]->type));
  infer->out[0] = (kiln_fact){infer->in[0]->type, infer->in[0]->shape};
  return NULL;
}

static kiln_status *require_reference(const kiln_call *call) {
  const kiln_view *condition = &call->in[1];
  if (kiln_view_count(condition) && memchr(condition->data, false, kiln_view_bytes(condition)))
    return kiln_invalid("%s", kiln_attr_string(call->node, "message", ""));
  memcpy(call->out[0].data, call->in[0].data, kiln_view_bytes(&call->out[0]));
  return NULL;
}

/* A condition changes no row, and the requests of a batch that fails run again alone. */
static bool require_batch(const kiln_batching *b) {
  b->vouched[1] = true;
  return kiln_batch_along(b, 0, b->axis);
}

const kiln_op kiln_op_require = {
    .name = "Require",
    .min_inputs = 2,
    .max_inputs = 2,
    .flags = KILN_OP_INTERNAL,
    .attrs = KILN_ATTRS({"message", KILN_ATTR_STRING}),
    .infer = infer_require,
    .reference = require_reference,
    .batch = require_batch,
};
