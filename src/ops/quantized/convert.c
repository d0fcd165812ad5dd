/* Between real numbers and quantized ones. */
#include <math.h>

#include "kernels/quantized.h"
#include "ops/math/broadcast.h"
#include "ops/math/elementwise.h"
#include "ops/math/types.h"
#include "ops/registry.h"
#include "ops/tensor/rule.h"

enum { X, SCALE, ZERO };

static kiln_type precision_of(const kiln_node *node) {
  const int64_t code = kiln_attr_int(node, "precision", KILN_FLOAT32);
  return code > 0 && code < KILN_TYPE_COUNT ? (kiln_type)code : KILN_UNDEFINED;
}

static kiln_status *check_operands(const kiln_infer *infer) {
  for (int i = X; i <= ZERO; i++) KILN_TRY(kiln_expect_types(infer, i, KILN_NUMBERS));
  return kiln_type_bits(infer->in[ZERO]->type) <= 32
             ? NULL
             : kiln_invalid("the quantized type is %s; expected at most 32 bits",
                            kiln_type_name(infer->in[ZERO]->type));
}

static double rounded_to(kiln_type type, double value) {
  if (type == KILN_FLOAT32) return (float)value;
  if (type == KILN_FLOAT64) return value;
  uint16_t element;
  kiln_store_real(type, &element, 0, value);
  return kiln_load_real(type, &element, 0);
}

static double operand(const kiln_call *call, int input, size_t index) {
  const kiln_view *view = &call->in[input];
  return kiln_load_real(view->type, view->data, kiln_broadcast_index(view, call->out, index));
}

/* Stores `scaled`, which is in steps of the scale, as element `index`. */
static void store_quantized(const kiln_call *call, size_t index, double scaled, bool saturate) {
  const kiln_type type = call->out[0].type;
  const double zero = operand(call, ZERO, index);
  if (kiln_type_is_integer(type))
    scaled = isnan(scaled) ? -INFINITY : nearbyint(scaled) + zero;
  else if (kiln_type_bits(type) < 8 || zero != 0) /* -0 stays in 8 bits */
    scaled += zero;
  kiln_store_real(type, call->out[0].data, index, saturate ? kiln_saturate(type, scaled) : scaled);
}

static kiln_status *plan(const kiln_planning *planning, kiln_conversion kind, bool in_float32,
                         kiln_step *step) {
  static const char *const names[] = {"quantize", "dequantize", "requantize"};
  const kiln_view *in = planning->call.in;
  if (in_float32 && in[SCALE].type == KILN_FLOAT32)
    kiln_plan_loop(planning, names[kind],
                   planning->kernels->quantized->find_conversion(kind, in[ZERO].type), step);
  else
    step->reason = KILN_ONLY_FLOAT32;
  return NULL;
}

/* ---- Quantize ---- */

static kiln_status *quantize_infer(const kiln_infer *infer) {
  KILN_TRY(check_operands(infer));
  if (!kiln_type_is_float(precision_of(infer->node)))
    return kiln_invalid("'precision' is %s; expected a float type",
                        kiln_type_name(precision_of(infer->node)));
  return kiln_infer_broadcast(infer, infer->in[ZERO]->type);
}

static kiln_status *quantize_reference(const kiln_call *call) {
  const kiln_type precision = precision_of(call->node);
  const bool saturate = kiln_attr_int(call->node, "saturate", 1) != 0;
  for (size_t i = 0, count = kiln_view_count(call->out); i < count; i++) {
    const double quotient =
        rounded_to(precision, operand(call, X, i)) / rounded_to(precision, operand(call, SCALE, i));
    store_quantized(call, i, rounded_to(precision, quotient), saturate);
  }
  return NULL;
}

static kiln_status *quantize_plan(const kiln_planning *planning, kiln_step *step) {
  const kiln_call *call = &planning->call;
  return plan(planning, KILN_QUANTIZE,
              call->in[X].type == KILN_FLOAT32 && precision_of(call->node) == KILN_FLOAT32, step);
}

const kiln_op kiln_op_quantize = {
    .name = "Quantize",
    .min_inputs = 3,
    .max_inputs = 3,
    .flags = KILN_OP_ELEMENTWISE | KILN_OP_INTERNAL,
    .attrs = KILN_ATTRS({"precision", KILN_ATTR_INT}, {"saturate", KILN_ATTR_INT}),
    .infer = quantize_infer,
    .reference = quantize_reference,
    .plan = quantize_plan,
};

/* ---- Dequantize ---- */

static kiln_status *dequantize_infer(const kiln_infer *infer) {
  KILN_TRY(check_operands(infer));
  KILN_TRY(kiln_check_same_type(infer->in[ZERO], "zero point", infer->in[X]->type));
  return kiln_infer_broadcast(infer, KILN_FLOAT32);
}

static kiln_status *dequantize_reference(const kiln_call *call) {
  const kiln_view *y = call->out;
  for (size_t i = 0, count = kiln_view_count(y); i < count; i++) {
    const double steps = (float)operand(call, X, i) - operand(call, ZERO, i);
    ((float *)y->data)[i] = (float)(steps * operand(call, SCALE, i));
  }
  return NULL;
}

static kiln_status *dequantize_plan(const kiln_planning *planning, kiln_step *step) {
  return plan(planning, KILN_DEQUANTIZE, true, step);
}

const kiln_op kiln_op_dequantize = {
    .name = "Dequantize",
    .min_inputs = 3,
    .max_inputs = 3,
    .flags = KILN_OP_ELEMENTWISE | KILN_OP_INTERNAL,
    .infer = dequantize_infer,
    .reference = dequantize_reference,
    .plan = dequantize_plan,
};

/* ---- Requantize ---- */

static kiln_status *requantize_infer(const kiln_infer *infer) {
  KILN_TRY(check_operands(infer));
  KILN_TRY(kiln_check_same_type(infer->in[X], "sums", KILN_INT32));
  return kiln_infer_broadcast(infer, infer->in[ZERO]->type);
}

static kiln_status *requantize_reference(const kiln_call *call) {
  for (size_t i = 0, count = kiln_view_count(call->out); i < count; i++)
    store_quantized(call, i, operand(call, X, i) * operand(call, SCALE, i), true);
  return NULL;
}

static kiln_status *requantize_plan(const kiln_planning *planning, kiln_step *step) {
  return plan(planning, KILN_REQUANTIZE, true, step);
}

const kiln_op kiln_op_requantize = {
    .name = "Requantize",
    .min_inputs = 3,
    .max_inputs = 3,
    .flags = KILN_OP_ELEMENTWISE | KILN_OP_INTERNAL,
    .infer = requantize_infer,
    .reference = requantize_reference,
    .plan = requantize_plan,
};

/* ---- QuantizationRange ---- */

static kiln_status *range_infer(const kiln_infer *infer) {
  for (int i = 0; i < 2; i++) {
    KILN_TRY(kiln_check_same_type(infer->in[i], "x", KILN_FLOAT32));
    KILN_TRY(kiln_expect_one_element(infer, i));
  }
  if (infer->node->output_count != 2) return kiln_invalid("expected two outputs");
  infer->out[0] = (kiln_fact){KILN_FLOAT32};
  infer->out[1] = (kiln_fact){KILN_UINT8};
  return NULL;
}

static kiln_status *range_reference(const kiln_call *call) {
  const float least = KILN_MIN(0, *(const float *)call->in[0].data);
  const float greatest = KILN_MAX(0, *(const float *)call->in[1].data);
  const float scale = least == greatest ? 1 : (greatest - least) / UINT8_MAX;
  *(float *)call->out[0].data = scale;
  kiln_store_real(KILN_UINT8, call->out[1].data, 0, nearbyintf(-least / scale));
  return NULL;
}

const kiln_op kiln_op_quantization_range = {
    .name = "QuantizationRange",
    .min_inputs = 2,
    .max_inputs = 2,
    .max_outputs = 2,
    .flags = KILN_OP_INTERNAL,
    .infer = range_infer,
    .reference = range_reference,
};
