/* Elementwise operators and reductions. */
#include "import/tensorflow/idioms.h"

/* The operator's `runs_as` is the one node that it becomes. */
static const char *counterpart(const kiln_lowering *op) { return kiln_tf_operator_of(op)->runs_as; }

static kiln_value *number(kiln_lowering *op, double value) {
  const kiln_value *x = op->node.inputs[0];
  return x->fact.type
             ? kiln_build_scalar_like(op, x, value)
             : kiln_graph_add_scalar(op->graph, kiln_tf_type(op, "T", KILN_FLOAT32), value);
}

static void lower_same(kiln_lowering *op) {
  op->node.outputs[0] =
      kiln_build(op, counterpart(op), NULL, op->node.inputs, op->node.input_count);
}

/* Becomes the composite that `variant` names. */
static void lower_composite(kiln_lowering *op) {
  op->node.outputs[0] =
      kiln_build(op, kiln_tf_operator_of(op)->variant, NULL, op->node.inputs, op->node.input_count);
}

/* Defines `lower_NAME` as one expression in the inputs x and y. */
#define FORMULA(name, expression)                                                       \
  static void lower_##name(kiln_lowering *op) {                                         \
    kiln_value *x = op->node.inputs[0], *y = op->node.inputs[op->node.input_count - 1]; \
    (void)y;                                                                            \
    op->node.outputs[0] = (expression);                                                 \
  }

static kiln_value *square(kiln_lowering *op, kiln_value *x) { return BUILD(op, "Mul", x, x); }

/* Zero wherever `guard` is, whatever `value` is there. */
static kiln_value *unless_zero(kiln_lowering *op, kiln_value *guard, kiln_value *value) {
  return BUILD(op, "Where", BUILD(op, "Equal", guard, number(op, 0)), number(op, 0), value);
}

/* clang-format off */
FORMULA(add, BUILD(op, x->fact.type == KILN_STRING ? "StringConcat" : "Add", x, y))
FORMULA(approximate_equal, BUILD(op, "Less", BUILD(op, "Abs", BUILD(op, "Sub", x, y)),
                                 number(op, kiln_tf_float(op, "tolerance", 1e-5f))))
FORMULA(bias_add, kiln_tf_add_bias(op, x, y))
FORMULA(clip, BUILD(op, "Max", BUILD(op, "Min", x, y), op->node.inputs[1]))
FORMULA(div_no_nan, unless_zero(op, y, BUILD(op, "Div", x, y)))
FORMULA(is_finite, BUILD(op, "Not", BUILD(op, "Or", BUILD(op, "IsNaN", x), BUILD(op, "IsInf", x))))
FORMULA(l2_loss, BUILD(op, "Mul", BUILD_WITH(op, "ReduceSumSquare", INT_ATTR("keepdims", 0), x),
                       number(op, 0.5)))
FORMULA(leaky_relu, BUILD_WITH(op, "LeakyRelu",
                               ATTRS(AS_FLOAT("alpha", kiln_tf_float(op, "alpha", 0.2f))), x))
FORMULA(mul_no_nan, unless_zero(op, y, BUILD(op, "Mul", x, y)))
FORMULA(not_equal, BUILD(op, "Not", BUILD(op, "Equal", x, y)))
FORMULA(relu6, BUILD(op, "Clip", x, number(op, 0), number(op, 6)))
FORMULA(rsqrt, BUILD(op, "Reciprocal", BUILD(op, "Sqrt", x)))
FORMULA(shift, BUILD_WITH(op, "BitShift",
                          ATTRS(AS_STRING("direction", kiln_tf_operator_of(op)->variant)), x, y))
FORMULA(square, square(op, x))
FORMULA(squared_difference, square(op, BUILD(op, "Sub", x, y)))
FORMULA(truncate_mod, BUILD_WITH(op, "Mod", INT_ATTR("fmod", 1), x, y))
FORMULA(xdivy, unless_zero(op, x, BUILD(op, "Div", x, y)))
FORMULA(xlog1py, unless_zero(op, x, BUILD(op, "Mul", x, BUILD(op, "Log1p", y))))
FORMULA(xlogy, unless_zero(op, x, BUILD(op, "Mul", x, BUILD(op, "Log", y))))
/* clang-format on */

static void lower_round(kiln_lowering *op) {
  kiln_value *x = op->node.inputs[0];
  op->node.outputs[0] = kiln_type_is_integer(x->fact.type) ? x : BUILD(op, "Round", x);
}

static void lower_truncate_div(kiln_lowering *op) {
  kiln_value *y = BUILD(op, "Div", op->node.inputs[0], op->node.inputs[1]);
  if (kiln_type_is_float(kiln_tf_type(op, "T", KILN_FLOAT32)))
    y = BUILD(op, "Mul", BUILD(op, "Sign", y), BUILD(op, "Floor", BUILD(op, "Abs", y)));
  op->node.outputs[0] = y;
}

static void lower_cast(kiln_lowering *op) {
  const kiln_type to = kiln_tf_type(op, "DstT", KILN_UNDEFINED);
  if (kiln_tf_bool(op, "Truncate", false) && kiln_type_is_float(to))
    kiln_failed(op, kiln_unsupported("'Truncate' is not supported"));
  op->node.outputs[0] = kiln_build_cast(op, op->node.inputs[0], to);
}

static void lower_bitcast(kiln_lowering *op) {
  op->node.outputs[0] = BUILD_WITH(
      op, "BitCast", INT_ATTR("to", kiln_tf_type(op, "type", KILN_UNDEFINED)), op->node.inputs[0]);
}

static void lower_select_v2(kiln_lowering *op) {
  kiln_value *const *in = op->node.inputs;
  op->node.outputs[0] = BUILD(op, "Where", in[0], in[1], in[2]);
}

/* A list of conditions picks rows. */
static void lower_select(kiln_lowering *op) {
  kiln_value **in = op->node.inputs;
  if (kiln_has_rank(op, in[0], "the condition", 0, KILN_MAX_RANK) && in[0]->fact.shape.rank == 1) {
    const kiln_value *ranked = in[in[1]->fact.shape.rank == KILN_UNKNOWN_RANK ? 2 : 1];
    kiln_has_rank(op, ranked, "the choices", 1, KILN_MAX_RANK);
    in[0] = RESHAPE(op, in[0], kiln_build_size(op, in[0], 0),
                    kiln_tf_ones(op, ranked->fact.shape.rank - 1));
  }
  lower_select_v2(op);
}

/* Rounds to one of 2^bits levels between two bounds, which are first moved so that 0 is a level. */
static void lower_fake_quantize(kiln_lowering *op) {
  kiln_value *const *in = op->node.inputs, *half = number(op, 0.5);
  const bool given = op->node.input_count == 3;
  kiln_value *low = given ? in[1] : number(op, kiln_tf_float(op, "min", -6));
  kiln_value *high = given ? in[2] : number(op, kiln_tf_float(op, "max", 6));
  const int64_t bits = kiln_tf_int(op, "num_bits", 8);
  if (bits < 2 || bits > 16) {
    kiln_failed(op, kiln_invalid("'num_bits' is %lld; expected 2 to 16", (long long)bits));
    return;
  }
  kiln_value *first = number(op, kiln_tf_bool(op, "narrow_range", false));
  kiln_value *last = number(op, (1 << bits) - 1), *steps = BUILD(op, "Sub", last, first);
  kiln_value *width = BUILD(op, "Sub", high, low), *step = BUILD(op, "Div", width, steps);
  kiln_value *zero =
      BUILD(op, "Clip", BUILD(op, "Sub", first, BUILD(op, "Div", low, step)), first, last);
  zero = BUILD(op, "Floor", BUILD(op, "Add", zero, half));
  low = BUILD(op, "Mul", BUILD(op, "Sub", first, zero), step);
  high = BUILD(op, "Mul", BUILD(op, "Sub", last, zero), step);
  kiln_value *above = BUILD(op, "Sub", BUILD(op, "Max", BUILD(op, "Min", in[0], high), low), low);
  kiln_value *scaled = BUILD(op, "Mul", above, BUILD(op, "Div", steps, width));
  kiln_value *level = BUILD(op, "Floor", BUILD(op, "Add", scaled, half));
  kiln_value *y = BUILD(op, "Mul", BUILD(op, "Sub", level, BUILD(op, "Sub", zero, first)), step);
  op->node.outputs[0] = unless_zero(op, width, y);
}

/* ---- Reductions ---- */

/* An empty list of axes reduces none. */
static kiln_value *reduce(kiln_lowering *op, const char *type, kiln_value *x) {
  kiln_value *axes = kiln_build_index_list(op, op->node.inputs[1]);
  int64_t listed[KILN_MAX_RANK];
  const int count = kiln_fact_ints(&axes->fact, listed, KILN_MAX_RANK);
  if (count == 0) return x;
  const kiln_attr *attrs = ATTRS(AS_INT("keepdims", kiln_tf_bool(op, "keep_dims", false)),
                                 AS_INT("noop_with_empty_axes", 1));
  return BUILD_WITH(op, type, count > 0 ? ATTRS(attrs[0]) : attrs, x, axes);
}

static void lower_reduction(kiln_lowering *op) {
  kiln_value *x = op->node.inputs[0];
  /* Only totals of int64 sizes are followed as expressions. */
  const bool widens = x->fact.symbolic && x->fact.type == KILN_INT32;
  kiln_value *y = reduce(op, counterpart(op), widens ? kiln_build_cast(op, x, KILN_INT64) : x);
  op->node.outputs[0] = widens ? kiln_build_cast(op, y, KILN_INT32) : y;
}

static void lower_arg_extreme(kiln_lowering *op) {
  const int64_t axis = kiln_tf_scalar(op, op->node.inputs[1], "the axis");
  kiln_value *x = op->node.inputs[0];
  kiln_value *places =
      BUILD_WITH(op, counterpart(op), ATTRS(AS_INT("axis", axis), AS_INT("keepdims", 0)),
                 x->fact.type == KILN_BOOL ? kiln_build_cast(op, x, KILN_UINT8) : x);
  op->node.outputs[0] = kiln_build_cast(op, places, kiln_tf_type(op, "output_type", KILN_INT64));
}

static void lower_cumulative(kiln_lowering *op) {
  op->node.outputs[0] = BUILD_WITH(op, counterpart(op),
                                   ATTRS(AS_INT("exclusive", kiln_tf_bool(op, "exclusive", false)),
                                         AS_INT("reverse", kiln_tf_bool(op, "reverse", false))),
                                   op->node.inputs[0], op->node.inputs[1]);
}

static void lower_top_k(kiln_lowering *op) {
  kiln_value **out = op->node.outputs;
  kiln_value *k = op->node.input_count > 1 ? kiln_build_index_list(op, op->node.inputs[1])
                                           : INTS(op, kiln_tf_int(op, "k", 1));
  kiln_build_many(op, "TopK", NULL, VALUES(op->node.inputs[0], k), out, 2);
  out[1] = kiln_build_cast(op, out[1], kiln_tf_type(op, "index_type", KILN_INT32));
}

/* clang-format off */
#define UNARY(name, runs_as) {name, 1, 1, lower_same, runs_as}
#define BINARY(name, runs_as) {name, 2, 2, lower_same, runs_as}
#define REDUCTION(name, runs_as) {name, 2, 2, lower_reduction, runs_as, "keep_dims"}

const kiln_tf_operator kiln_tf_math_operators[] = {
    UNARY("Abs", "Abs"), UNARY("Acos", "Acos"), UNARY("Acosh", "Acosh"), UNARY("Asin", "Asin"),
    UNARY("Asinh", "Asinh"), UNARY("Atan", "Atan"), UNARY("Atanh", "Atanh"), UNARY("Ceil", "Ceil"),
    UNARY("Cos", "Cos"), UNARY("Cosh", "Cosh"), UNARY("Elu", "Elu"), UNARY("Erf", "Erf"),
    UNARY("Erfc", "Erfc"), UNARY("Exp", "Exp"), UNARY("Expm1", "Expm1"),
    UNARY("Floor", "Floor"),
    UNARY("Inv", "Reciprocal"), UNARY("Invert", "BitwiseNot"), UNARY("IsInf", "IsInf"),
    UNARY("IsNan", "IsNaN"), UNARY("Log", "Log"), UNARY("Log1p", "Log1p"),
    UNARY("LogicalNot", "Not"), UNARY("LogSoftmax", "LogSoftmax"), UNARY("Neg", "Neg"),
    UNARY("Reciprocal", "Reciprocal"), UNARY("Relu", "Relu"), UNARY("Rint", "Round"),
    UNARY("Selu", "Selu"), UNARY("Sigmoid", "Sigmoid"), UNARY("Sign", "Sign"), UNARY("Sin", "Sin"),
    UNARY("Sinh", "Sinh"), UNARY("Softmax", "Softmax"), UNARY("Softplus", "Softplus"),
    UNARY("Softsign", "Softsign"), UNARY("Sqrt", "Sqrt"), UNARY("Tan", "Tan"),
    UNARY("Tanh", "Tanh"), UNARY("_MklSwish", "Swish"), UNARY("_MklFusedMish", "Mish"),

    BINARY("Atan2", "Atan2"), BINARY("BiasAddV1", "Add"), BINARY("BitwiseAnd", "BitwiseAnd"),
    BINARY("BitwiseOr", "BitwiseOr"), BINARY("BitwiseXor", "BitwiseXor"), BINARY("Div", "Div"),
    BINARY("Greater", "Greater"), BINARY("GreaterEqual", "GreaterOrEqual"), BINARY("Less", "Less"),
    BINARY("LessEqual", "LessOrEqual"), BINARY("LogicalAnd", "And"), BINARY("LogicalOr", "Or"),
    BINARY("Maximum", "Max"), BINARY("Minimum", "Min"), BINARY("Mul", "Mul"), BINARY("Pow", "Pow"),
    BINARY("RealDiv", "Div"), BINARY("Sub", "Sub"),

    REDUCTION("All", "ReduceMin"), REDUCTION("Any", "ReduceMax"),
    REDUCTION("EuclideanNorm", "ReduceL2"), REDUCTION("Max", "ReduceMax"),
    REDUCTION("Mean", "ReduceMean"), REDUCTION("Min", "ReduceMin"), REDUCTION("Prod", "ReduceProd"),
    REDUCTION("Sum", "ReduceSum"),
    /* clang-format on */

    {"Add", 2, 2, lower_add, "Add"},
    {"AddN", 1, KILN_VARIADIC, lower_composite, "Add", .variant = "Sum"},
    {"AddV2", 2, 2, lower_add, "Add"},
    {"ApproximateEqual", 2, 2, lower_approximate_equal, "Sub Abs Less", "tolerance"},
    {"ArgMax", 2, 2, lower_arg_extreme, "ArgMax"},
    {"ArgMin", 2, 2, lower_arg_extreme, "ArgMin"},
    {"BiasAdd", 2, 2, lower_bias_add, "Add", "data_format"},
    {"Bitcast", 1, 1, lower_bitcast, "BitCast"},
    {"Cast", 1, 1, lower_cast, "Cast", "Truncate"},
    {"ClipByValue", 3, 3, lower_clip, "Max Min"},
    {"Cumprod", 2, 2, lower_cumulative, "CumProd", "exclusive reverse"},
    {"Cumsum", 2, 2, lower_cumulative, "CumSum", "exclusive reverse"},
    {"DivNoNan", 2, 2, lower_div_no_nan, "Div Where"},
    {"Equal", 2, 2, lower_same, "Equal", "incompatible_shape_error"},
    {"FakeQuantWithMinMaxArgs", 1, 1, lower_fake_quantize, "Floor Mul",
     "max min narrow_range num_bits"},
    {"FakeQuantWithMinMaxVars", 3, 3, lower_fake_quantize, "Floor Mul", "narrow_range num_bits"},
    {"FakeQuantWithMinMaxVarsPerChannel", 3, 3, lower_fake_quantize, "Floor Mul",
     "narrow_range num_bits"},
    {"FloorDiv", 2, 2, lower_composite, "Div Floor", .variant = "FloorDiv"},
    {"FloorMod", 2, 2, lower_composite, "Mod", .variant = "FloorMod"},
    {"IsFinite", 1, 1, lower_is_finite, "IsInf IsNaN"},
    {"L2Loss", 1, 1, lower_l2_loss, "ReduceSumSquare"},
    {"LeakyRelu", 1, 1, lower_leaky_relu, "LeakyRelu", "alpha"},
    {"LeftShift", 2, 2, lower_shift, "BitShift", .variant = "LEFT"},
    {"Mod", 2, 2, lower_truncate_mod, "Mod"},
    {"MulNoNan", 2, 2, lower_mul_no_nan, "Mul Where"},
    {"NotEqual", 2, 2, lower_not_equal, "Equal Not", "incompatible_shape_error"},
    {"Relu6", 1, 1, lower_relu6, "Clip"},
    {"RightShift", 2, 2, lower_shift, "BitShift", .variant = "RIGHT"},
    {"Round", 1, 1, lower_round, "Round"},
    {"Rsqrt", 1, 1, lower_rsqrt, "Sqrt Reciprocal"},
    {"Select", 3, 3, lower_select, "Where"},
    {"SelectV2", 3, 3, lower_select_v2, "Where"},
    {"Square", 1, 1, lower_square, "Mul"},
    {"SquaredDifference", 2, 2, lower_squared_difference, "Sub Mul"},
    {"TopK", 1, 1, lower_top_k, "TopK", "k sorted", "values indices"},
    {"TopKV2", 2, 2, lower_top_k, "TopK", "is_stable sorted", "values indices"},
    {"TruncateDiv", 2, 2, lower_truncate_div, "Div"},
    {"TruncateMod", 2, 2, lower_truncate_mod, "Mod"},
    {"Xdivy", 2, 2, lower_xdivy, "Div Where"},
    {"Xlog1py", 2, 2, lower_xlog1py, "Log1p Mul Where"},
    {"Xlogy", 2, 2, lower_xlogy, "Log Mul Where"},
    {0},
};
