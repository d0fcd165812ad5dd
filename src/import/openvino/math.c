/* Elementwise operators and reductions. */
#include <math.h>

#include "import/openvino/layer.h"

static bool is_float(const kiln_value *value) {
  return value->fact.type == KILN_UNDEFINED || kiln_type_is_float(value->fact.type);
}

/* ---- One operand ---- */

static void lower_unary(kiln_lowering *op) { OUT(0) = BUILD(op, kiln_ov_target(op), IN(0)); }

static void lower_rounding(kiln_lowering *op) {
  OUT(0) = is_float(IN(0)) ? BUILD(op, kiln_ov_target(op), IN(0)) : IN(0);
}

static void lower_round(kiln_lowering *op) {
  kiln_value *x = IN(0);
  lower_rounding(op);
  if (!CHOICE("mode", "half_to_even", "half_away_from_zero") || !is_float(x)) return;
  kiln_value *half = LIKE(x, 0.5), *error = BUILD(op, "Abs", BUILD(op, "Sub", x, OUT(0)));
  kiln_value *away = BUILD(op, "Add", x, BUILD(op, "Mul", BUILD(op, "Sign", x), half));
  OUT(0) = BUILD(op, "Where", BUILD(op, "Equal", error, half), away, OUT(0));
}

static void lower_clamp(kiln_lowering *op) {
  double low = kiln_ov_real(op, "min", -INFINITY), high = kiln_ov_real(op, "max", INFINITY);
  if (!is_float(IN(0))) low = ceil(low), high = floor(high);
  OUT(0) = BUILD(op, "Clip", IN(0), LIKE(IN(0), low), LIKE(IN(0), high));
}

static void lower_elu(kiln_lowering *op) {
  OUT(0) =
      BUILD_WITH(op, "Elu", ATTRS(AS_FLOAT("alpha", (float)kiln_ov_real(op, "alpha", 1))), IN(0));
}

static void lower_gelu(kiln_lowering *op) {
  const char *form = CHOICE("approximation_mode", "erf", "tanh") ? "tanh" : "none";
  OUT(0) = BUILD_WITH(op, "Gelu", ATTRS(AS_STRING("approximate", form)), IN(0));
}

static float coefficient(kiln_lowering *op, int input, const char *role, float fallback) {
  return IN(input) ? (float)kiln_ov_known_real(op, IN(input), role) : fallback;
}

static void lower_hard_sigmoid(kiln_lowering *op) {
  const float alpha = coefficient(op, 1, "alpha", 1.0f / 6),
              beta = coefficient(op, 2, "beta", 0.5f);
  OUT(0) =
      BUILD_WITH(op, "HardSigmoid", ATTRS(AS_FLOAT("alpha", alpha), AS_FLOAT("beta", beta)), IN(0));
}

static void lower_selu(kiln_lowering *op) {
  const float alpha = coefficient(op, 1, "alpha", 0), gamma = coefficient(op, 2, "lambda", 0);
  OUT(0) = BUILD_WITH(op, "Selu", ATTRS(AS_FLOAT("alpha", alpha), AS_FLOAT("gamma", gamma)), IN(0));
}

static void lower_swish(kiln_lowering *op) {
  OUT(0) = BUILD_WITH(op, "Swish", ATTRS(AS_FLOAT("alpha", coefficient(op, 1, "beta", 1))), IN(0));
}

/* A list of slopes runs along the channels, if it has their number. */
static void lower_prelu(kiln_lowering *op) {
  kiln_value *x = IN(0), *slope = IN(1);
  double only;
  if (kiln_fact_scalar(&slope->fact, &only) && is_float(x)) {
    OUT(0) = BUILD_WITH(op, "LeakyRelu", ATTRS(AS_FLOAT("alpha", (float)only)), x);
    return;
  }
  const kiln_shape *shape = &x->fact.shape;
  if (slope->fact.shape.rank == 1 && kiln_has_rank(op, x, "the input", 0, KILN_MAX_RANK) &&
      shape->rank > 2 && !kiln_dim_conflict(shape->dims[1], slope->fact.shape.dims[0]))
    for (int axis = 2; axis < shape->rank; axis++)
      slope = BUILD(op, "Unsqueeze", slope, INTS(op, -1));
  OUT(0) = BUILD(op, "PRelu", x, slope);
}

static void lower_is_inf(kiln_lowering *op) {
  OUT(0) = BUILD_WITH(op, "IsInf",
                      ATTRS(AS_INT("detect_negative", kiln_ov_flag(op, "detect_negative", true)),
                            AS_INT("detect_positive", kiln_ov_flag(op, "detect_positive", true))),
                      IN(0));
}

static void lower_is_finite(kiln_lowering *op) {
  OUT(0) = BUILD(op, "Less", BUILD(op, "Abs", IN(0)), LIKE(IN(0), INFINITY));
}

/* ---- Types ---- */

static void lower_convert(kiln_lowering *op) {
  kiln_type type = kiln_ov_type(op, "destination_type", KILN_UNDEFINED);
  /* OpenVINO scales NormalFloat levels without first rounding them, whatever the file says. */
  const kiln_xml *data =
      kiln_xml_child(kiln_ov_layer_of(op)->inputs[0].source->layer->element, "data");
  const char *stored = kiln_xml_attribute(data, "element_type");
  if (stored && kiln_is(stored, "nf4") && type == KILN_FLOAT16) type = KILN_FLOAT32;
  /* Converters count in float32 and convert back, which only loses what is known of the count. */
  const kiln_node *cast = IN(0)->producer;
  const bool counted = cast && cast->op == &kiln_op_cast && cast->inputs[0]->producer &&
                       cast->inputs[0]->producer->op == &kiln_op_range &&
                       cast->inputs[0]->fact.type == KILN_INT64 &&
                       (IN(0)->fact.type == KILN_FLOAT32 || IN(0)->fact.type == KILN_INT32);
  OUT(0) = kiln_build_cast(op, counted ? cast->inputs[0] : IN(0), type);
}

static void lower_convert_like(kiln_lowering *op) { OUT(0) = BUILD(op, "CastLike", IN(0), IN(1)); }

static int kind_of(kiln_type type) { return kiln_type_is_float(type) ? 2 : type != KILN_BOOL; }

/* The file keeps these only where an input's type is open, and so says nothing of the result. */
static void lower_promote(kiln_lowering *op) {
  const kiln_type a = IN(0)->fact.type, b = IN(1)->fact.type;
  kiln_ov_refuse(op, !kiln_type_size(a) || !kiln_type_size(b), "an input of unknown type");
  if (op->status) return;
  const bool scalar[] = {IN(0)->fact.shape.rank == 0, IN(1)->fact.shape.rank == 0};
  kiln_type type = kiln_type_size(a) >= kiln_type_size(b) ? a : b;
  if (kind_of(a) != kind_of(b)) {
    type = kind_of(a) > kind_of(b) ? a : b;
  } else if (kiln_ov_flag(op, "pytorch_scalar_promotion", false) && scalar[0] != scalar[1]) {
    type = scalar[0] ? b : a;
  } else if (a != b) {
    const bool holds_both = kiln_type_size(a) != kiln_type_size(b) &&
                            (kiln_type_is_signed_integer(type) ||
                             !(kiln_type_is_signed_integer(a) || kiln_type_is_signed_integer(b)));
    kiln_ov_refuse(op, !holds_both, "promotion to a third type");
  }
  for (int i = 0; i < 2; i++) OUT(i) = kiln_build_cast(op, IN(i), type);
}

/* ---- Several operands ---- */

static kiln_value *combine(kiln_lowering *op, const char *type, const kiln_attr *attrs) {
  CHOICE("auto_broadcast", "numpy", "none", "explicit");
  return kiln_build(op, type, attrs, op->node.inputs, op->node.input_count);
}

static void lower_binary(kiln_lowering *op) { OUT(0) = combine(op, kiln_ov_target(op), NULL); }

/* For an operator whose low 32 bits depend on no others. */
static void lower_arithmetic(kiln_lowering *op) {
  /* The scale of NormalFloat levels. */
  if (IN(0)->fact.type == KILN_FLOAT32 && IN(1)->fact.type == KILN_FLOAT16)
    IN(1) = kiln_build_cast(op, IN(1), KILN_FLOAT32);
  kiln_value *a = kiln_ov_widened(op, IN(0)), *b = a ? kiln_ov_widened(op, IN(1)) : NULL;
  if (b) IN(0) = a, IN(1) = b;
  lower_binary(op);
  if (b) OUT(0) = kiln_build_cast(op, OUT(0), KILN_INT32);
}

static void lower_logical(kiln_lowering *op) {
  for (int i = 0; i < op->node.input_count; i++) IN(i) = kiln_build_cast(op, IN(i), KILN_BOOL);
  lower_binary(op);
}

static void lower_bitwise(kiln_lowering *op) {
  const size_t prefix = IN(0)->fact.type == KILN_BOOL ? strlen("Bitwise") : 0;
  OUT(0) = combine(op, kiln_ov_target(op) + prefix, NULL);
}

static void lower_left_shift(kiln_lowering *op) {
  OUT(0) = combine(op, "BitShift", ATTRS(AS_STRING("direction", "LEFT")));
}

static void lower_right_shift(kiln_lowering *op) {
  OUT(0) = combine(op, "BitShift", ATTRS(AS_STRING("direction", "RIGHT")));
}

static void lower_not_equal(kiln_lowering *op) {
  OUT(0) = BUILD(op, "Not", combine(op, "Equal", NULL));
}

static void lower_divide(kiln_lowering *op) {
  const bool floors = !is_float(IN(0)) && kiln_ov_flag(op, "m_pythondiv", true);
  OUT(0) = combine(op, floors ? "FloorDiv" : "Div", NULL);
}

static void lower_mod(kiln_lowering *op) { OUT(0) = combine(op, "Mod", INT_ATTR("fmod", 1)); }

static void lower_floor_mod(kiln_lowering *op) { OUT(0) = combine(op, "FloorMod", NULL); }

static void lower_squared_difference(kiln_lowering *op) {
  kiln_value *difference = combine(op, "Sub", NULL);
  OUT(0) = BUILD(op, "Mul", difference, difference);
}

/* ---- FakeQuantize ---- */

static const kiln_fact *before_widening(const kiln_value *value) {
  const kiln_node *cast = value->producer;
  const bool widens = cast && cast->op == &kiln_op_cast && value->fact.type == KILN_FLOAT32;
  return widens ? &cast->inputs[0]->fact : &value->fact;
}

static bool certainly_ordered(const kiln_fact *low, const kiln_fact *high) {
  if (!low->data || !high->data) return false;
  const kiln_view lows = kiln_view_of(low), highs = kiln_view_of(high);
  const size_t step = kiln_view_count(&lows) != 1;
  if (step && !kiln_shape_equal(&low->shape, &high->shape)) return false;
  for (size_t i = 0; i < kiln_view_count(&highs); i++)
    if (!(kiln_load_real(low->type, low->data, i * step) <
          kiln_load_real(high->type, high->data, i)))
      return false;
  return true;
}

/* In the order of operations of OpenVINO's CPU kernels, which decides the level of a near tie. */
static void lower_fake_quantize(kiln_lowering *op) {
  kiln_value *x = IN(0), *low = IN(1), *high = IN(2), *out_low = IN(3), *out_high = IN(4);
  const int64_t levels = kiln_ov_int(op, "levels", 0);
  CHOICE("auto_broadcast", "numpy", "none", "explicit");
  if (levels < 2) kiln_failed(op, kiln_invalid("expected at least 2 'levels'"));
  kiln_value *steps = LIKE(x, (double)levels - 1), *range = BUILD(op, "Sub", high, low);
  kiln_value *shift = BUILD(op, "Div", BUILD(op, "Mul", low, steps), range);
  kiln_value *level = BUILD(op, "Sub", BUILD(op, "Mul", x, BUILD(op, "Div", steps, range)), shift);
  level = BUILD(op, "Round", BUILD(op, "Clip", level, LIKE(x, 0), steps));
  kiln_value *step = BUILD(op, "Div", BUILD(op, "Sub", out_high, out_low), steps);
  OUT(0) = BUILD(op, "Add", BUILD(op, "Mul", level, step), out_low);
  if (op->status || certainly_ordered(before_widening(low), before_widening(high))) return;
  OUT(0) =
      BUILD(op, "Where", BUILD(op, "Greater", x, BUILD(op, "Max", low, high)), out_high, OUT(0));
  OUT(0) =
      BUILD(op, "Where", BUILD(op, "LessOrEqual", x, BUILD(op, "Min", low, high)), out_low, OUT(0));
}

/* ---- Reductions ---- */

static void lower_reduction(kiln_lowering *op) {
  OUT(0) = BUILD_WITH(op, kiln_ov_target(op),
                      ATTRS(AS_INT("keepdims", kiln_ov_flag(op, "keep_dims", false)),
                            AS_INT("noop_with_empty_axes", 1)),
                      IN(0), kiln_build_index_list(op, IN(1)));
}

static void lower_total(kiln_lowering *op) {
  kiln_value *wide = kiln_ov_widened(op, IN(0));
  if (wide) IN(0) = wide;
  lower_reduction(op);
  if (wide) OUT(0) = kiln_build_cast(op, OUT(0), KILN_INT32);
}

static void lower_cum_sum(kiln_lowering *op) {
  OUT(0) = BUILD_WITH(op, "CumSum",
                      ATTRS(AS_INT("exclusive", kiln_ov_flag(op, "exclusive", false)),
                            AS_INT("reverse", kiln_ov_flag(op, "reverse", false))),
                      IN(0), IN(1) ? kiln_build_index_list(op, IN(1)) : INTS(op, 0));
}

const kiln_ov_operator kiln_ov_math_operators[] = {
    {"Abs", 1, 1, lower_unary, "Abs"},
    {"Acos", 1, 1, lower_unary, "Acos"},
    {"Acosh", 1, 1, lower_unary, "Acosh"},
    {"Add", 2, 2, lower_arithmetic, "Add"},
    {"Asin", 1, 1, lower_unary, "Asin"},
    {"Asinh", 1, 1, lower_unary, "Asinh"},
    {"Atan", 1, 1, lower_unary, "Atan"},
    {"Atanh", 1, 1, lower_unary, "Atanh"},
    {"BitwiseAnd", 2, 2, lower_bitwise, "BitwiseAnd"},
    {"BitwiseLeftShift", 2, 2, lower_left_shift, "BitShift"},
    {"BitwiseNot", 1, 1, lower_bitwise, "BitwiseNot"},
    {"BitwiseOr", 2, 2, lower_bitwise, "BitwiseOr"},
    {"BitwiseRightShift", 2, 2, lower_right_shift, "BitShift"},
    {"BitwiseXor", 2, 2, lower_bitwise, "BitwiseXor"},
    {"Ceiling", 1, 1, lower_rounding, "Ceil"},
    {"Clamp", 1, 1, lower_clamp, "Clip"},
    {"Convert", 1, 1, lower_convert, "Cast"},
    {"ConvertLike", 2, 2, lower_convert_like, "Cast"},
    {"ConvertPromoteTypes", 2, 2, lower_promote, "Cast"},
    {"Cos", 1, 1, lower_unary, "Cos"},
    {"Cosh", 1, 1, lower_unary, "Cosh"},
    {"CumSum", 1, 2, lower_cum_sum, "CumSum"},
    {"Divide", 2, 2, lower_divide, "Div"},
    {"Elu", 1, 1, lower_elu, "Elu"},
    {"Equal", 2, 2, lower_binary, "Equal"},
    {"Erf", 1, 1, lower_unary, "Erf"},
    {"Exp", 1, 1, lower_unary, "Exp"},
    {"FakeQuantize", 5, 5, lower_fake_quantize, "Mul Clip Round Add"},
    {"Floor", 1, 1, lower_rounding, "Floor"},
    {"FloorMod", 2, 2, lower_floor_mod, "Mod"},
    {"Gelu", 1, 1, lower_gelu, "Gelu"},
    {"Greater", 2, 2, lower_binary, "Greater"},
    {"GreaterEqual", 2, 2, lower_binary, "GreaterOrEqual"},
    {"HSigmoid", 1, 1, lower_hard_sigmoid, "HardSigmoid"},
    {"HSwish", 1, 1, lower_unary, "HardSwish"},
    {"HardSigmoid", 3, 3, lower_hard_sigmoid, "HardSigmoid"},
    {"IsFinite", 1, 1, lower_is_finite, "Abs Less"},
    {"IsInf", 1, 1, lower_is_inf, "IsInf"},
    {"IsNaN", 1, 1, lower_unary, "IsNaN"},
    {"Less", 2, 2, lower_binary, "Less"},
    {"LessEqual", 2, 2, lower_binary, "LessOrEqual"},
    {"Log", 1, 1, lower_unary, "Log"},
    {"LogicalAnd", 2, 2, lower_logical, "And"},
    {"LogicalNot", 1, 1, lower_logical, "Not"},
    {"LogicalOr", 2, 2, lower_logical, "Or"},
    {"LogicalXor", 2, 2, lower_logical, "Xor"},
    {"Maximum", 2, 2, lower_binary, "Max"},
    {"Minimum", 2, 2, lower_binary, "Min"},
    {"Mish", 1, 1, lower_unary, "Mish"},
    {"Mod", 2, 2, lower_mod, "Mod"},
    {"Multiply", 2, 2, lower_arithmetic, "Mul"},
    {"Negative", 1, 1, lower_unary, "Neg"},
    {"NotEqual", 2, 2, lower_not_equal, "Equal Not"},
    {"PReLU", 2, 2, lower_prelu, "PRelu"},
    {"Power", 2, 2, lower_binary, "Pow"},
    {"ReLU", 1, 1, lower_unary, "Relu"},
    {"ReduceL1", 2, 2, lower_reduction, "ReduceL1"},
    {"ReduceL2", 2, 2, lower_reduction, "ReduceL2"},
    {"ReduceLogicalAnd", 2, 2, lower_reduction, "ReduceMin"},
    {"ReduceLogicalOr", 2, 2, lower_reduction, "ReduceMax"},
    {"ReduceMax", 2, 2, lower_reduction, "ReduceMax"},
    {"ReduceMean", 2, 2, lower_reduction, "ReduceMean"},
    {"ReduceMin", 2, 2, lower_reduction, "ReduceMin"},
    {"ReduceProd", 2, 2, lower_total, "ReduceProd"},
    {"ReduceSum", 2, 2, lower_total, "ReduceSum"},
    {"Round", 1, 1, lower_round, "Round"},
    {"Select", 3, 3, lower_binary, "Where"},
    {"Selu", 3, 3, lower_selu, "Selu"},
    {"Sigmoid", 1, 1, lower_unary, "Sigmoid"},
    {"Sign", 1, 1, lower_unary, "Sign"},
    {"Sin", 1, 1, lower_unary, "Sin"},
    {"Sinh", 1, 1, lower_unary, "Sinh"},
    {"SoftPlus", 1, 1, lower_unary, "Softplus"},
    {"SoftSign", 1, 1, lower_unary, "Softsign"},
    {"Sqrt", 1, 1, lower_unary, "Sqrt"},
    {"SquaredDifference", 2, 2, lower_squared_difference, "Sub Mul"},
    {"Subtract", 2, 2, lower_arithmetic, "Sub"},
    {"Swish", 1, 2, lower_swish, "Swish"},
    {"Tan", 1, 1, lower_unary, "Tan"},
    {"Tanh", 1, 1, lower_unary, "Tanh"},
    {"Xor", 2, 2, lower_logical, "Xor"},
    {0},
};
