/* CumSum and CumProd. */
#include "ops/batch.h"
#include "ops/math/arithmetic.h"
#include "ops/math/lines.h"
#include "ops/math/types.h"

static kiln_status *cumulative_infer(const kiln_infer *infer) {
  const kiln_fact *x = infer->in[0];
  KILN_TRY(kiln_expect_types(infer, 0, KILN_NUMBERS));
  KILN_TRY(kiln_expect_types(infer, 1, KILN_INTEGERS));
  KILN_TRY(kiln_expect_one_element(infer, 1));
  int64_t given;
  int axis;
  if (kiln_fact_ints(infer->in[1], &given, 1) == 1)
    KILN_TRY(kiln_resolve_axis(given, x->shape.rank, &axis));
  infer->out[0] = (kiln_fact){x->type, x->shape};
  return NULL;
}

static kiln_status *cumulative_reference(const kiln_call *call) {
  const kiln_operation operation = *(const kiln_operation *)call->node->op->variant;
  const kiln_view *x = &call->in[0], *y = &call->out[0];
  const bool exclusive = kiln_attr_int(call->node, "exclusive", 0),
             reverse = kiln_attr_int(call->node, "reverse", 0);
  int axis;
  KILN_TRY(
      kiln_resolve_axis(kiln_load_integer(call->in[1].type, call->in[1].data, 0), x->rank, &axis));

  const kiln_lines lines = kiln_lines_along(x, axis);
  const bool exact = kiln_type_is_integer(x->type);
  for (size_t line = 0; line < kiln_lines_count(lines); line++) {
    const size_t first = kiln_line_element(lines, line, 0);
    int64_t whole = operation == KILN_MUL;
    double real = (double)whole;
    for (size_t i = 0; i < lines.length; i++) {
      const size_t at = first + (reverse ? lines.length - 1 - i : i) * lines.inner;
      if (exact) {
        const int64_t next = kiln_operate_integer(operation, x->type, whole,
                                                  kiln_load_integer(x->type, x->data, at));
        kiln_store_integer(y->type, y->data, at, exclusive ? whole : next);
        whole = next;
      } else {
        const double next =
            kiln_operate_real(operation, real, kiln_load_real(x->type, x->data, at));
        kiln_store_real(y->type, y->data, at, exclusive ? real : next);
        real = next;
      }
    }
  }
  return NULL;
}

static bool cumulative_batch(const kiln_batching *b) {
  int64_t axis;
  return kiln_fact_ints(b->in[1], &axis, 1) == 1 && kiln_batch_beside(b, axis);
}

#define CUMULATIVE(onnx_name, operation)                                           \
  {                                                                                \
    .name = (onnx_name), .min_inputs = 2, .max_inputs = 2,                         \
    .attrs = KILN_ATTRS({"exclusive", KILN_ATTR_INT}, {"reverse", KILN_ATTR_INT}), \
    .variant = &(const kiln_operation){operation}, .infer = cumulative_infer,      \
    .reference = cumulative_reference, .batch = cumulative_batch                   \
  }

const kiln_op kiln_op_cum_sum = CUMULATIVE("CumSum", KILN_ADD);
const kiln_op kiln_op_cum_prod = CUMULATIVE("CumProd", KILN_MUL);
