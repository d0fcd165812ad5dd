/* Arithmetic, comparisons and activations. */
#include <math.h>

#include "import/pytorch/aten/aten.h"

static kiln_value *as_real(aten_call *c) { return aten_as(c, 0, aten_real_type(c->x->fact.type)); }

static kiln_value *unary(aten_call *c) { return BUILD(c->op, c->entry->runs_as, c->x); }
static kiln_value *real_unary(aten_call *c) { return BUILD(c->op, c->entry->runs_as, as_real(c)); }

static kiln_value *rounding(aten_call *c) {
  return kiln_type_is_float(c->x->fact.type) ? unary(c) : c->x;
}

static kiln_value *truncated(kiln_lowering *op, kiln_value *x) {
  if (!kiln_type_is_float(x->fact.type)) return x;
  return BUILD(op, "Where", aten_with(op, "Less", x, 0), BUILD(op, "Ceil", x),
               BUILD(op, "Floor", x));
}

static kiln_value *lower_trunc(aten_call *c) { return truncated(c->op, c->x); }
static kiln_value *frac(aten_call *c) { return BUILD(c->op, "Sub", c->x, lower_trunc(c)); }
static kiln_value *square(aten_call *c) { return BUILD(c->op, "Mul", c->x, c->x); }

static kiln_value *rsqrt(aten_call *c) {
  return BUILD(c->op, "Reciprocal", BUILD(c->op, "Sqrt", as_real(c)));
}

static kiln_value *log_to_base(aten_call *c) {
  return aten_with(c->op, "Div", BUILD(c->op, "Log", as_real(c)), log(c->entry->variant));
}

static kiln_value *lower_exp2(aten_call *c) {
  return BUILD(c->op, "Pow", kiln_build_scalar_like(c->op, as_real(c), 2), as_real(c));
}

static kiln_value *is_finite(aten_call *c) {
  return aten_with(c->op, "Less", BUILD(c->op, "Abs", as_real(c)), INFINITY);
}

static kiln_value *logical_not(aten_call *c) {
  return BUILD(c->op, "Not", aten_as(c, 0, KILN_BOOL));
}

static kiln_value *bitwise_not(aten_call *c) {
  return c->x->fact.type == KILN_BOOL ? logical_not(c) : unary(c);
}

static kiln_value *nan_to_num(aten_call *c) {
  kiln_lowering *op = c->op;
  if (!kiln_type_is_float(c->x->fact.type)) return c->x;
  const double largest = kiln_type_largest(c->x->fact.type);
  kiln_value *const tests[] = {BUILD(op, "IsNaN", c->x), aten_with(op, "Equal", c->x, INFINITY),
                               aten_with(op, "Equal", c->x, -INFINITY)};
  const double defaults[] = {0, largest, -largest};
  kiln_value *y = c->x;
  for (int i = 0; i < 3; i++)
    y = BUILD(op, "Where", tests[i],
              kiln_build_scalar_like(op, c->x, kiln_aten_real(c, 1 + i, defaults[i])), y);
  return y;
}

/* ---- Two operands ---- */

static kiln_type common_type(aten_call *c) { return kiln_aten_promote(c, c->args, 2); }

static kiln_value *in_type(aten_call *c, const char *name, kiln_type type) {
  return BUILD(c->op, name, aten_as(c, 0, type), aten_as(c, 1, type));
}

static kiln_value *binary(aten_call *c) {
  static const char *const on_bools[][2] = {
      {"Add", "Or"},         {"Mul", "And"},      {"Max", "Or"},        {"Min", "And"},
      {"BitwiseAnd", "And"}, {"BitwiseOr", "Or"}, {"BitwiseXor", "Xor"}};
  const kiln_type type = common_type(c);
  for (size_t i = 0; type == KILN_BOOL && i < KILN_COUNT(on_bools); i++)
    if (kiln_is(on_bools[i][0], c->entry->runs_as)) return in_type(c, on_bools[i][1], type);
  return in_type(c, c->entry->runs_as, type);
}

static kiln_value *real_binary(aten_call *c) {
  return in_type(c, c->entry->runs_as, aten_real_type(common_type(c)));
}

static kiln_value *logical(aten_call *c) { return in_type(c, c->entry->runs_as, KILN_BOOL); }

/* `variant` negates. */
static kiln_value *compare(aten_call *c) {
  kiln_type type = common_type(c);
  const bool is_equal = kiln_is(c->entry->runs_as, "Equal");
  if (type == KILN_BOOL && !is_equal) type = KILN_UINT8;
  kiln_value *y = in_type(c, c->entry->runs_as, type);
  return c->entry->variant ? BUILD(c->op, "Not", y) : y;
}

static kiln_value *scaled(aten_call *c, kiln_value *x, int k) {
  const pt_value *factor = c->args[k];
  if (!aten_given(c, k) || (!factor->computed && factor->real == 1)) return x;
  return BUILD(c->op, "Mul", x, aten_as(c, k, x->fact.type));
}

/* `variant` is the operand that alpha leaves alone, and comes first. */
static kiln_value *add_or_sub(aten_call *c) {
  const kiln_type type = common_type(c);
  const int first = c->entry->variant;
  if (type == KILN_BOOL) return binary(c);
  return BUILD(c->op, c->entry->runs_as, aten_as(c, first, type),
               scaled(c, aten_as(c, !first, type), 2));
}

kiln_value *kiln_aten_remainder(kiln_lowering *op, kiln_value *a, kiln_value *b) {
  return BUILD(op, "FloorMod", a, b);
}

kiln_value *kiln_aten_floor_divide(kiln_lowering *op, kiln_value *a, kiln_value *b) {
  if (!kiln_type_is_float(a->fact.type)) return BUILD(op, "FloorDiv", a, b);
  /* Python's rule, by which 1 // 0.1 is 9. */
  kiln_value *multiple = BUILD(op, "Sub", a, kiln_aten_remainder(op, a, b));
  return BUILD(op, "Where", aten_with(op, "Equal", b, 0), BUILD(op, "Div", a, b),
               BUILD(op, "Round", BUILD(op, "Div", multiple, b)));
}

static kiln_value *floor_divide(aten_call *c) {
  const kiln_type type = common_type(c);
  return kiln_aten_floor_divide(c->op, aten_as(c, 0, type), aten_as(c, 1, type));
}

static kiln_value *divide(aten_call *c) {
  const char *mode = aten_string(c, 2, c->p->old_division ? "" : NULL);
  if (!mode) return real_binary(c);
  if (kiln_is(mode, "floor")) return floor_divide(c);
  return *mode ? truncated(c->op, binary(c)) : binary(c);
}

static kiln_value *lower_remainder(aten_call *c) {
  const kiln_type type = common_type(c);
  return kiln_aten_remainder(c->op, aten_as(c, 0, type), aten_as(c, 1, type));
}

static kiln_value *lower_fmod(aten_call *c) {
  const kiln_type type = common_type(c);
  return BUILD_WITH(c->op, "Mod", INT_ATTR("fmod", 1), aten_as(c, 0, type), aten_as(c, 1, type));
}

/* a + value * (b OP c) */
static kiln_value *add_combined(aten_call *c) {
  const kiln_type type = kiln_aten_promote(c, c->args, 3);
  kiln_value *term =
      BUILD(c->op, c->entry->variant ? "Div" : "Mul", aten_as(c, 1, type), aten_as(c, 2, type));
  return BUILD(c->op, "Add", aten_as(c, 0, type), scaled(c, term, 3));
}

static kiln_value *lerp(aten_call *c) {
  kiln_value *step = BUILD(c->op, "Sub", c->in[1], c->x);
  return BUILD(c->op, "Add", c->x, BUILD(c->op, "Mul", step, aten_as(c, 2, c->x->fact.type)));
}

static kiln_value *where(aten_call *c) {
  const kiln_type type = kiln_aten_promote(c, c->args + 1, 2);
  return BUILD(c->op, "Where", aten_as(c, 0, KILN_BOOL), aten_as(c, 1, type), aten_as(c, 2, type));
}

static kiln_value *masked_fill(aten_call *c) {
  return BUILD(c->op, "Where", aten_as(c, 1, KILN_BOOL), aten_as(c, 2, c->x->fact.type), c->x);
}

/* `variant` is the argument that holds the upper bound. */
static kiln_value *clamp(aten_call *c) {
  const kiln_type type = kiln_aten_promote(c, c->args, 3);
  const int upper = c->entry->variant;
  kiln_value *y = aten_as(c, 0, type), *high = aten_as(c, upper, type);
  kiln_value *low = upper == 2 ? aten_as(c, 1, type) : NULL;
  if (!c->in[1] && !c->in[2]) return BUILD(c->op, "Clip", y, low, high);
  if (low) y = BUILD(c->op, "Max", y, low);
  return high ? BUILD(c->op, "Min", y, high) : y;
}

/* ---- Activations ---- */

static kiln_value *number(aten_call *c, int k, double fallback) {
  return kiln_build_scalar_like(c->op, c->x, kiln_aten_real(c, k, fallback));
}

static kiln_value *hardtanh(aten_call *c) {
  const int relu6 = c->entry->variant;
  return BUILD(c->op, "Clip", c->x, number(c, 1, relu6 ? 0 : -1), number(c, 2, relu6 ? 6 : 1));
}

static kiln_value *with_alpha(aten_call *c, const char *type, kiln_value *x, double alpha) {
  return BUILD_WITH(c->op, type, ATTRS(AS_FLOAT("alpha", (float)alpha)), x);
}

static kiln_value *leaky_relu(aten_call *c) {
  return with_alpha(c, "LeakyRelu", c->x, kiln_aten_real(c, 1, 0.01));
}

static kiln_value *celu(aten_call *c) {
  return with_alpha(c, "Celu", c->x, kiln_aten_real(c, 1, 1));
}
static kiln_value *hardsigmoid(aten_call *c) { return with_alpha(c, "HardSigmoid", c->x, 1.0 / 6); }

static kiln_value *elu(aten_call *c) {
  kiln_value *y = with_alpha(c, "Elu", scaled(c, c->x, 3), kiln_aten_real(c, 1, 1));
  if (kiln_aten_real(c, 3, 1) != 1)
    y = BUILD(c->op, "Where", aten_with(c->op, "Greater", c->x, 0), c->x, y);
  return scaled(c, y, 2);
}

static kiln_value *gelu(aten_call *c) {
  return BUILD_WITH(c->op, "Gelu", ATTRS(AS_STRING("approximate", aten_string(c, 1, "none"))),
                    c->x);
}

static kiln_value *softplus(aten_call *c) {
  const double beta = kiln_aten_real(c, 1, 1), threshold = kiln_aten_real(c, 2, 20);
  kiln_value *x = scaled(c, c->x, 1), *y = BUILD(c->op, "Softplus", x);
  if (beta != 1) y = aten_with(c->op, "Div", y, beta);
  if (threshold >= 20) return y; /* past which the two are the same float32 */
  return BUILD(c->op, "Where", aten_with(c->op, "Greater", x, threshold), c->x, y);
}

static kiln_value *log_sigmoid(aten_call *c) {
  return BUILD(c->op, "Neg", BUILD(c->op, "Softplus", BUILD(c->op, "Neg", c->x)));
}

static kiln_value *logit(aten_call *c) {
  kiln_value *x = c->x;
  if (aten_given(c, 1))
    x = BUILD(c->op, "Clip", x, number(c, 1, 0),
              kiln_build_scalar_like(c->op, x, 1 - kiln_aten_real(c, 1, 0)));
  kiln_value *rest = BUILD(c->op, "Sub", kiln_build_scalar_like(c->op, x, 1), x);
  return BUILD(c->op, "Log", BUILD(c->op, "Div", x, rest));
}

static kiln_value *threshold(aten_call *c) {
  return BUILD(c->op, "Where", BUILD(c->op, "LessOrEqual", c->x, number(c, 1, 0)), number(c, 2, 0),
               c->x);
}

/* `variant` is 1 for the soft one. */
static kiln_value *shrink(aten_call *c) {
  const float lambda = (float)kiln_aten_real(c, 1, 0.5), bias = c->entry->variant ? lambda : 0;
  return BUILD_WITH(c->op, "Shrink", ATTRS(AS_FLOAT("lambd", lambda), AS_FLOAT("bias", bias)),
                    c->x);
}

static kiln_value *prelu(aten_call *c) {
  kiln_value *slope = c->in[1];
  if (aten_rank(slope) == 1 && c->rank == 0) slope = aten_squeeze(c->op, slope, 0);
  for (int axis = 2; aten_rank(c->in[1]) == 1 && axis < c->rank; axis++)
    slope = aten_unsqueeze(c->op, slope, -1);
  return BUILD(c->op, "PRelu", c->x, slope);
}

static kiln_value *glu(aten_call *c) {
  kiln_value *halves[2];
  kiln_build_many(c->op, "Split",
                  ATTRS(AS_INT("axis", aten_axis(c, 1, -1)), AS_INT("num_outputs", 2)),
                  VALUES(c->x), halves, 2);
  return BUILD(c->op, "Mul", halves[0], BUILD(c->op, "Sigmoid", halves[1]));
}

static kiln_value *dropout(aten_call *c) {
  if (aten_flag(c, 2) && kiln_aten_real(c, 1, 0) != 0)
    return kiln_aten_fail(c, kiln_unsupported("it drops elements at random, as in training; call "
                                              "eval() on the model before saving it"));
  return c->entry->variant ? TUPLE(c, c->x, NULL) : kiln_aten_same(c);
}

#define ONE "self:T"
/* The second form takes a number first. */
#define TWO(names, more, ...) \
  {names, "self:T other:X" more, __VA_ARGS__}, { names, "self:n other:T" more, __VA_ARGS__ }

const aten_operator kiln_aten_elementwise[] = {
    {"abs absolute", ONE, unary, "Abs"},
    {"neg negative", ONE, unary, "Neg"},
    {"sign sgn", ONE, unary, "Sign"},
    {"ceil", ONE, rounding, "Ceil"},
    {"floor", ONE, rounding, "Floor"},
    {"round", ONE, rounding, "Round"},
    {"trunc fix", ONE, lower_trunc, "Floor Ceil Where"},
    {"frac", ONE, frac, "Floor Ceil Where Sub"},
    {"square", ONE, square, "Mul"},
    {"acos arccos", ONE, real_unary, "Acos"},
    {"acosh arccosh", ONE, real_unary, "Acosh"},
    {"asin arcsin", ONE, real_unary, "Asin"},
    {"asinh arcsinh", ONE, real_unary, "Asinh"},
    {"atan arctan", ONE, real_unary, "Atan"},
    {"atanh arctanh", ONE, real_unary, "Atanh"},
    {"cos", ONE, real_unary, "Cos"},
    {"cosh", ONE, real_unary, "Cosh"},
    {"erf special_erf", ONE, real_unary, "Erf"},
    {"erfc special_erfc", ONE, real_unary, "Erfc"},
    {"exp", ONE, real_unary, "Exp"},
    {"exp2", ONE, lower_exp2, "Pow"},
    {"expm1", ONE, real_unary, "Expm1"},
    {"log", ONE, real_unary, "Log"},
    {"log1p", ONE, real_unary, "Log1p"},
    {"log2", ONE, log_to_base, "Log Div", 2},
    {"log10", ONE, log_to_base, "Log Div", 10},
    {"reciprocal", ONE, real_unary, "Reciprocal"},
    {"rsqrt", ONE, rsqrt, "Sqrt Reciprocal"},
    {"sin", ONE, real_unary, "Sin"},
    {"sinh", ONE, real_unary, "Sinh"},
    {"sqrt", ONE, real_unary, "Sqrt"},
    {"tan", ONE, real_unary, "Tan"},
    {"isinf", ONE, real_unary, "IsInf"},
    {"isnan", ONE, real_unary, "IsNaN"},
    {"isfinite", ONE, is_finite, "Abs Less"},
    {"logical_not", ONE, logical_not, "Not"},
    {"bitwise_not", ONE, bitwise_not, "BitwiseNot"},
    {"nan_to_num", "self:T nan:n? posinf:n? neginf:n?", nan_to_num, "Where"},

    TWO("add", " alpha:n?", add_or_sub, "Add"),
    TWO("sub subtract", " alpha:n?", add_or_sub, "Sub"),
    {"rsub", "self:T other:X alpha:n?", add_or_sub, "Sub", 1},
    TWO("mul multiply", "", binary, "Mul"),
    TWO("div divide", " rounding_mode:s?", divide, "Div"),
    {"true_divide", "self:T other:X", real_binary, "Div"},
    TWO("floor_divide", "", floor_divide, "Div"),
    TWO("remainder", "", lower_remainder, "Mod"),
    {"fmod", "self:T other:X", lower_fmod, "Mod"},
    {"pow", "self:T exponent:X", binary, "Pow"},
    {"pow", "self:n exponent:T", binary, "Pow"},
    {"atan2 arctan2", "self:T other:T", real_binary, "Atan2"},
    {"maximum max", "self:T other:T", binary, "Max"},
    {"minimum min", "self:T other:T", binary, "Min"},
    TWO("bitwise_and __and__", "", binary, "BitwiseAnd"),
    TWO("bitwise_or __or__", "", binary, "BitwiseOr"),
    TWO("bitwise_xor __xor__", "", binary, "BitwiseXor"),
    {"logical_and", "self:T other:T", logical, "And"},
    {"logical_or", "self:T other:T", logical, "Or"},
    {"logical_xor", "self:T other:T", logical, "Xor"},
    {"eq", "self:T other:X", compare, "Equal"},
    {"ne not_equal", "self:T other:X", compare, "Equal", 1},
    {"lt less", "self:T other:X", compare, "Less"},
    {"le less_equal", "self:T other:X", compare, "LessOrEqual"},
    {"gt greater", "self:T other:X", compare, "Greater"},
    {"ge greater_equal", "self:T other:X", compare, "GreaterOrEqual"},
    {"addcmul", "self:T tensor1:T tensor2:T value:n?", add_combined, "Mul Add"},
    {"addcdiv", "self:T tensor1:T tensor2:T value:n?", add_combined, "Div Add", 1},
    {"lerp", "self:T end:T weight:X", lerp, "Sub Mul Add"},
    {"where", "condition:T self:X other:X", where, "Where"},
    {"masked_fill", "self:T mask:T value:X", masked_fill, "Where"},
    {"clamp clip clamp_min", "self:T min:X? max:X?", clamp, "Clip", 2},
    {"clamp_max", "self:T max:X", clamp, "Clip", 1},

    {"relu", ONE, unary, "Relu"},
    {"relu6", ONE, hardtanh, "Clip", 1},
    {"hardtanh", "self:T min_val:n? max_val:n?", hardtanh, "Clip"},
    {"sigmoid special_expit", ONE, real_unary, "Sigmoid"},
    {"tanh", ONE, real_unary, "Tanh"},
    {"silu", ONE, unary, "Swish"},
    {"mish", ONE, unary, "Mish"},
    {"selu", ONE, unary, "Selu"},
    {"hardswish", ONE, unary, "HardSwish"},
    {"hardsigmoid", ONE, hardsigmoid, "HardSigmoid"},
    {"leaky_relu", "self:T negative_slope:n?", leaky_relu, "LeakyRelu"},
    {"celu", "self:T alpha:n?", celu, "Celu"},
    {"elu", "self:T alpha:n? scale:n? input_scale:n?", elu, "Elu"},
    {"gelu", "self:T approximate:s?", gelu, "Gelu"},
    {"softplus", "self:T beta:n? threshold:n?", softplus, "Softplus"},
    {"log_sigmoid", ONE, log_sigmoid, "Softplus Neg"},
    {"logit", "self:T eps:n?", logit, "Div Log"},
    {"threshold", "self:T threshold:n value:n", threshold, "Where"},
    {"hardshrink", "self:T lambd:n?", shrink, "Shrink"},
    {"softshrink", "self:T lambd:n?", shrink, "Shrink", 1},
    {"prelu _prelu_kernel", "self:T weight:T", prelu, "PRelu"},
    {"glu", "self:T dim:i?", glu, "Split Sigmoid Mul"},
    {"dropout feature_dropout alpha_dropout feature_alpha_dropout", "input:T p:n train:i", dropout,
     ""},
    {"native_dropout", "input:T p:n train:i?", dropout, "", 1},
    {0},
};
