/* The operators that combine the elements of broadcast tensors. */
#include <string.h>

#include "ops/activation.h"
#include "ops/batch.h"
#include "ops/math/arithmetic.h"
#include "ops/math/broadcast.h"
#include "ops/math/elementwise.h"
#include "ops/math/types.h"

typedef struct binary {
  kiln_operation operation;
  kiln_types types;
  kiln_typed_kind loop;
  kiln_binary_kind kernel; /* for float32 */
} binary;

static kiln_operation operation_of(const kiln_node *node) {
  const kiln_operation operation = ((const binary *)node->op->variant)->operation;
  if (operation == KILN_MOD && kiln_attr_int(node, "fmod", 0)) return KILN_FMOD;
  if (strcmp(kiln_attr_string(node, "direction", ""), "RIGHT") == 0) return KILN_SHIFT_RIGHT;
  return operation;
}

/* ---- The rule ---- */

static bool binary_contents(const kiln_infer *infer, const kiln_dim *in, kiln_dim *out) {
  const kiln_operation operation = operation_of(infer->node);
  *out = in[0];
  for (int i = 1; i < infer->node->input_count; i++)
    if (!kiln_operate_symbolic(operation, infer->symbols, *out, in[i], out)) return false;
  return true;
}

static kiln_status *check_inputs(const kiln_infer *infer, kiln_operation operation) {
  const kiln_node *node = infer->node;
  const kiln_types types = ((const binary *)node->op->variant)->types;
  if (operation == KILN_POW) {
    KILN_TRY(kiln_expect_types(infer, 0, types));
    return kiln_expect_types(infer, 1, types);
  }
  const char *direction = kiln_attr_string(node, "direction", "");
  if (operation == KILN_SHIFT_LEFT && strcmp(direction, "LEFT") != 0)
    return kiln_invalid("direction is '%s'; expected 'LEFT' or 'RIGHT'", direction);
  if (operation == KILN_PRELU) KILN_TRY(kiln_expect_broadcast_to_first(infer, 1));
  return kiln_expect_common_type(infer, 0, kiln_fused_activation(node).kind ? KILN_FLOATS : types);
}

static kiln_status *binary_infer(const kiln_infer *infer) {
  const kiln_operation operation = operation_of(infer->node);
  KILN_TRY(check_inputs(infer, operation));
  KILN_TRY(kiln_infer_broadcast(infer, operation >= KILN_EQUAL ? KILN_BOOL : infer->in[0]->type));
  kiln_carry_contents(infer, binary_contents);
  return NULL;
}

/* ---- The reference ---- */

static bool strings_equal(const kiln_call *call, size_t index) {
  const kiln_view *in = call->in;
  const kiln_string a =
      ((const kiln_string *)in[0].data)[kiln_broadcast_index(&in[0], call->out, index)];
  const kiln_string b =
      ((const kiln_string *)in[1].data)[kiln_broadcast_index(&in[1], call->out, index)];
  return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static kiln_status *binary_reference(const kiln_call *call) {
  const int inputs = call->node->input_count;
  const kiln_view *in = call->in, *y = &call->out[0];
  const kiln_operation operation = operation_of(call->node);
  const kiln_activation activation = kiln_fused_activation(call->node);
  const bool real = kiln_type_is_float(in[0].type) || kiln_type_is_float(in[inputs - 1].type);

  for (size_t at = 0, count = kiln_view_count(y); at < count; at++) {
    if (in[0].type == KILN_STRING) {
      kiln_store_integer(y->type, y->data, at, strings_equal(call, at));
    } else if (real) {
      double result = kiln_broadcast_real(&in[0], y, at);
      for (int i = 1; i < inputs; i++)
        result = kiln_operate_real(operation, result, kiln_broadcast_real(&in[i], y, at));
      kiln_store_real(y->type, y->data, at, kiln_activation_reference(activation, result));
    } else {
      int64_t result = kiln_broadcast_integer(&in[0], y, at);
      for (int i = 1; i < inputs; i++)
        result = kiln_operate_integer(operation, in[0].type, result,
                                      kiln_broadcast_integer(&in[i], y, at));
      kiln_store_integer(y->type, y->data, at, result);
    }
  }
  return NULL;
}

/* ---- The step ---- */

static void plan_power(const kiln_planning *planning, kiln_step *step) {
  static const struct {
    double exponent;
    kiln_unary_kind kernel;
  } powers[] = {
      {1, KILN_UNARY_NONE},
      {2, KILN_UNARY_SQUARE},
      {3, KILN_UNARY_CUBE},
      {4, KILN_UNARY_FOURTH_POWER},
      {-1, KILN_UNARY_RECIPROCAL},
      {0.5, KILN_UNARY_HALF_POWER},
      {-0.5, KILN_UNARY_MINUS_HALF_POWER},
  };
  const kiln_fact given = kiln_fact_of(&planning->call.in[1]);
  double exponent;
  if (kiln_fact_scalar(&given, &exponent)) {
    for (size_t i = 0; i < KILN_COUNT(powers); i++)
      if (powers[i].exponent == exponent)
        kiln_plan_unary(planning, (kiln_unary){powers[i].kernel}, step);
  }
}

static kiln_status *binary_plan(const kiln_planning *planning, kiln_step *step) {
  const kiln_node *node = planning->call.node;
  const kiln_view *in = planning->call.in;
  const binary *b = node->op->variant;
  const kiln_operation operation = operation_of(node);
  if (node->input_count != 2) {
    step->reason = "the tuned kernels take two inputs";
    return NULL;
  }
  if (in[0].type == KILN_FLOAT32 && b->kernel) kiln_plan_binary(planning, b->kernel, step);
  if (in[0].type == KILN_FLOAT32 && operation == KILN_POW) plan_power(planning, step);
  if (step->kernel) return NULL;
  if (in[0].type != in[1].type) {
    step->reason = "the base and the exponent differ in type";
  } else if (kiln_fused_activation(node).kind != KILN_ACTIVATION_NONE) {
    step->reason = KILN_ONLY_FLOAT32;
  } else {
    kiln_plan_typed(planning,
                    operation == KILN_FMOD          ? KILN_TYPED_FMOD
                    : operation == KILN_SHIFT_RIGHT ? KILN_TYPED_SHIFT_RIGHT
                                                    : b->loop,
                    step);
  }
  return NULL;
}

/* ---- Batches ---- */

/* A shared operand is followed only if it is one known number. */
static kiln_positions positions_of(const kiln_batching *b, int input) {
  kiln_positions at = b->from[input].positions;
  if (b->from[input].role == KILN_BATCH_SHARED)
    at.bounded =
        kiln_fact_dims(b->in[input], &at.most, 1) == 1 && kiln_dim_lower_bound(at.most) >= 0;
  return at;
}

/* Follows `row * length + position`, which is how exporters index a flattened batch. */
static bool binary_batch(const kiln_batching *b) {
  const kiln_operation operation = operation_of(b->node);
  if (b->out->type != KILN_INT64 || (operation != KILN_ADD && operation != KILN_MUL))
    return kiln_batch_elementwise(b);
  const kiln_positions at[] = {positions_of(b, 0), positions_of(b, 1)};
  kiln_positions *result = &b->result->positions;
  if (kiln_dim_is(at[0].step, 0) && kiln_dim_is(at[1].step, 0)) return kiln_batch_elementwise(b);
  if (at[0].first_column || at[1].first_column) return false;
  result->bounded = at[0].bounded && at[1].bounded;
  if (operation == KILN_ADD) {
    result->step = kiln_dim_add(b->symbols, at[0].step, at[1].step);
    result->most = kiln_dim_add(b->symbols, at[0].most, at[1].most);
  } else {
    const int factor = b->from[1].role == KILN_BATCH_SHARED;
    if (b->from[factor].role != KILN_BATCH_SHARED || !at[factor].bounded) return false;
    result->step = kiln_dim_mul(b->symbols, at[!factor].step, at[factor].most);
    result->most = kiln_dim_mul(b->symbols, at[0].most, at[1].most);
  }
  for (int i = 0; i < 2; i++) {
    const int axis = b->axis - b->out->shape.rank + kiln_batch_rank(b, i);
    if (!kiln_batch_positions(b, i, axis) && !kiln_batch_broadcast(b, i, axis)) return false;
  }
  return true;
}

#define COMBINING(onnx_name, least, most, own, attributes, ...)                                    \
  {                                                                                                \
    .name = (onnx_name), .min_inputs = (least), .max_inputs = (most),                              \
    .flags = KILN_OP_ELEMENTWISE | (own), .attrs = (attributes),                                   \
    .variant = &(const binary){__VA_ARGS__}, .infer = binary_infer, .reference = binary_reference, \
    .plan = binary_plan, .batch = binary_batch                                                     \
  }
#define BINARY(onnx_name, attributes, ...) COMBINING(onnx_name, 2, 2, 0, attributes, __VA_ARGS__)
#define VARIADIC(onnx_name, ...) COMBINING(onnx_name, 1, KILN_VARIADIC, 0, NULL, __VA_ARGS__)

static const kiln_attr_spec fusing[] = {KILN_ACTIVATION_ATTRS, {0}};

const kiln_op kiln_op_add =
    BINARY("Add", fusing, KILN_ADD, KILN_NUMBERS, KILN_TYPED_ADD, KILN_BINARY_ADD);
const kiln_op kiln_op_sub =
    BINARY("Sub", fusing, KILN_SUB, KILN_NUMBERS, KILN_TYPED_SUB, KILN_BINARY_SUB);
const kiln_op kiln_op_mul =
    BINARY("Mul", fusing, KILN_MUL, KILN_NUMBERS, KILN_TYPED_MUL, KILN_BINARY_MUL);
const kiln_op kiln_op_div =
    BINARY("Div", fusing, KILN_DIV, KILN_NUMBERS, KILN_TYPED_DIV, KILN_BINARY_DIV);
const kiln_op kiln_op_mod =
    BINARY("Mod", KILN_ATTRS({"fmod", KILN_ATTR_INT}), KILN_MOD, KILN_NUMBERS, KILN_TYPED_MOD);
const kiln_op kiln_op_pow = BINARY("Pow", NULL, KILN_POW, KILN_NUMBERS, KILN_TYPED_POW);
const kiln_op kiln_op_atan2 = COMBINING("Atan2", 2, 2, KILN_OP_INTERNAL, NULL, KILN_ATAN2,
                                        KILN_FLOATS, .kernel = KILN_BINARY_ATAN2);
const kiln_op kiln_op_prelu =
    BINARY("PRelu", NULL, KILN_PRELU, KILN_NUMBERS, .kernel = KILN_BINARY_PRELU);
const kiln_op kiln_op_min =
    VARIADIC("Min", KILN_MINIMUM, KILN_NUMBERS, KILN_TYPED_MIN, KILN_BINARY_MIN);
const kiln_op kiln_op_max =
    VARIADIC("Max", KILN_MAXIMUM, KILN_NUMBERS, KILN_TYPED_MAX, KILN_BINARY_MAX);

const kiln_op kiln_op_equal = BINARY("Equal", NULL, KILN_EQUAL, KILN_ANY_TYPE, KILN_TYPED_EQUAL);
const kiln_op kiln_op_less = BINARY("Less", NULL, KILN_LESS, KILN_NUMBERS, KILN_TYPED_LESS);
const kiln_op kiln_op_less_or_equal =
    BINARY("LessOrEqual", NULL, KILN_LESS_OR_EQUAL, KILN_NUMBERS, KILN_TYPED_LESS_OR_EQUAL);
const kiln_op kiln_op_greater =
    BINARY("Greater", NULL, KILN_GREATER, KILN_NUMBERS, KILN_TYPED_GREATER);
const kiln_op kiln_op_greater_or_equal = BINARY("GreaterOrEqual", NULL, KILN_GREATER_OR_EQUAL,
                                                KILN_NUMBERS, KILN_TYPED_GREATER_OR_EQUAL);

const kiln_op kiln_op_and = BINARY("And", NULL, KILN_AND, KILN_BOOLS, KILN_TYPED_AND);
const kiln_op kiln_op_or = BINARY("Or", NULL, KILN_OR, KILN_BOOLS, KILN_TYPED_OR);
const kiln_op kiln_op_xor = BINARY("Xor", NULL, KILN_XOR, KILN_BOOLS, KILN_TYPED_XOR);
const kiln_op kiln_op_bitwise_and =
    BINARY("BitwiseAnd", NULL, KILN_AND, KILN_INTEGERS, KILN_TYPED_AND);
const kiln_op kiln_op_bitwise_or = BINARY("BitwiseOr", NULL, KILN_OR, KILN_INTEGERS, KILN_TYPED_OR);
const kiln_op kiln_op_bitwise_xor =
    BINARY("BitwiseXor", NULL, KILN_XOR, KILN_INTEGERS, KILN_TYPED_XOR);
const kiln_op kiln_op_bit_shift = BINARY("BitShift", KILN_ATTRS({"direction", KILN_ATTR_STRING}),
                                         KILN_SHIFT_LEFT, KILN_INTEGERS, KILN_TYPED_SHIFT_LEFT);
