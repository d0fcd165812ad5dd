/* The operators that map each element of one tensor. */
#include <math.h>
#include <string.h>

#include "ops/activation.h"
#include "ops/math/broadcast.h"
#include "ops/math/elementwise.h"
#include "ops/math/types.h"
#include "ops/registry.h"

/* An operator's first two attributes, in the order that its descriptor lists them. */
typedef struct parameters {
  double alpha, beta;
} parameters;

typedef struct unary {
  kiln_types types;
  /* The definition: one of these two, or else the operator is an activation. */
  double (*plain)(double x);
  double (*with)(double x, parameters p);
  int64_t (*integer)(kiln_type type, int64_t x); /* where a double would lose digits */
  bool gives_bool;
  parameters defaults;
  kiln_unary_kind kernel; /* for float32 */
  kiln_typed_kind loop;
} unary;

static double negate(double x) { return -x; }
static double reciprocal(double x) { return 1 / x; }
static double sign(double x) { return x > 0 ? 1 : x < 0 ? -1 : x; }
static double softplus(double x) { return (x > 0 ? x : 0) + log1p(exp(-fabs(x))); }
static double softsign(double x) { return x / (1 + fabs(x)); }
static double mish(double x) { return x * tanh(softplus(x)); }
static double is_nan(double x) { return isnan(x) != 0; }
static double is_zero(double x) { return x == 0; }

static double is_inf(double x, parameters p) { return isinf(x) && (x < 0 ? p.alpha : p.beta) != 0; }
static double selu(double x, parameters p) { return p.beta * (x < 0 ? p.alpha * expm1(x) : x); }
static double celu(double x, parameters p) { return x < 0 ? p.alpha * expm1(x / p.alpha) : x; }
static double threshold(double x, parameters p) { return x > p.alpha ? x : 0; }
static double shrink(double x, parameters p) {
  return x < -p.beta ? x + p.alpha : x > p.beta ? x - p.alpha : 0;
}

static int64_t negate_integer(kiln_type type, int64_t x) {
  (void)type;
  return kiln_integer_sub(0, x);
}
static int64_t invert_bits(kiln_type type, int64_t x) {
  (void)type;
  return ~x;
}
static int64_t rectify(kiln_type type, int64_t x) { return kiln_integer_less(type, x, 0) ? 0 : x; }

static parameters parameters_of(const kiln_node *node) {
  parameters p = ((const unary *)node->op->variant)->defaults;
  double *const slots[] = {&p.alpha, &p.beta};
  const kiln_attr_spec *specs = node->op->attrs;
  for (size_t i = 0; specs && i < KILN_COUNT(slots) && specs[i].name; i++) {
    const kiln_attr *attr = kiln_attr_find(node, specs[i].name);
    if (attr && attr->kind == KILN_ATTR_INT) *slots[i] = (double)attr->integer;
    if (attr && attr->kind == KILN_ATTR_FLOAT) *slots[i] = attr->real;
  }
  return p;
}

static bool unary_contents(const kiln_infer *infer, const kiln_dim *in, kiln_dim *out) {
  const kiln_op *op = infer->node->op;
  if (op == &kiln_op_not) {
    *out = kiln_dim_sub(infer->symbols, kiln_dim_of(1), in[0]);
    return true;
  }
  const kiln_dim negated = kiln_dim_sub(infer->symbols, kiln_dim_of(0), in[0]);
  *out = op == &kiln_op_neg ? negated : kiln_dim_max(infer->symbols, in[0], negated);
  return true;
}

static kiln_status *unary_infer(const kiln_infer *infer) {
  const kiln_op *op = infer->node->op;
  const unary *u = op->variant;
  KILN_TRY(kiln_expect_types(infer, 0, u->types));
  const char *approximate = kiln_attr_string(infer->node, "approximate", "none");
  if (strcmp(approximate, "none") != 0 && strcmp(approximate, "tanh") != 0)
    return kiln_invalid("approximate is '%s'; expected 'none' or 'tanh'", approximate);

  infer->out[0] = (kiln_fact){u->gives_bool ? KILN_BOOL : infer->in[0]->type, infer->in[0]->shape};
  if (op == &kiln_op_neg || op == &kiln_op_abs || op == &kiln_op_not)
    kiln_carry_contents(infer, unary_contents);
  return NULL;
}

static kiln_status *unary_reference(const kiln_call *call) {
  const unary *u = call->node->op->variant;
  const kiln_view *x = &call->in[0], *y = &call->out[0];
  const parameters p = parameters_of(call->node);
  const kiln_activation activation = kiln_attribute_activation(call->node);
  const bool exact = u->integer && kiln_type_is_integer(x->type);
  for (size_t i = 0, count = kiln_view_count(x); i < count; i++) {
    if (exact) {
      kiln_store_integer(y->type, y->data, i,
                         u->integer(x->type, kiln_load_integer(x->type, x->data, i)));
      continue;
    }
    const double v = kiln_load_real(x->type, x->data, i);
    kiln_store_real(y->type, y->data, i,
                    u->plain  ? u->plain(v)
                    : u->with ? u->with(v, p)
                              : kiln_activation_reference(activation, v));
  }
  return NULL;
}

static kiln_status *unary_plan(const kiln_planning *planning, kiln_step *step) {
  const kiln_node *node = planning->call.node;
  const unary *u = node->op->variant;
  const kiln_activation activation = kiln_attribute_activation(node);
  const parameters p = parameters_of(node);
  const bool float32 = planning->call.in[0].type == KILN_FLOAT32;
  if (u->loop == KILN_TYPED_IS_INF && (p.alpha == 0 || p.beta == 0)) {
    step->reason = "the tuned kernel detects both infinities";
  } else if (u->loop && !(float32 && u->kernel)) {
    kiln_plan_typed(planning, u->loop, step);
  } else if (!u->kernel && !activation.kind) {
    step->reason = "this operator has no tuned kernel";
  } else if (!float32) {
    step->reason = KILN_ONLY_FLOAT32;
  } else if (activation.kind) {
    kiln_plan_activation(planning, activation, step);
  } else if (u->kernel == KILN_UNARY_CELU && !(p.alpha > 0)) {
    step->reason = "alpha is not positive";
  } else {
    kiln_plan_unary(planning, (kiln_unary){u->kernel, (float)p.alpha, (float)p.beta}, step);
  }
  return NULL;
}

#define UNARY(onnx_name, attributes, ...)                                                \
  {                                                                                      \
    .name = (onnx_name), .min_inputs = 1, .max_inputs = 1, .flags = KILN_OP_ELEMENTWISE, \
    .attrs = (attributes), .variant = &(const unary){__VA_ARGS__}, .infer = unary_infer, \
    .reference = unary_reference, .plan = unary_plan                                     \
  }

static const kiln_attr_spec alpha[] = {{"alpha", KILN_ATTR_FLOAT}, {0}};
#define TWO(kind, first, second) KILN_ATTRS({first, kind}, {second, kind})

const kiln_op kiln_op_abs = UNARY("Abs", NULL, KILN_NUMBERS, fabs, .integer = kiln_integer_abs,
                                  .kernel = KILN_UNARY_ABS, .loop = KILN_TYPED_ABS);
const kiln_op kiln_op_neg = UNARY("Neg", NULL, KILN_NUMBERS, negate, .integer = negate_integer,
                                  .kernel = KILN_UNARY_NEG, .loop = KILN_TYPED_NEG);
const kiln_op kiln_op_sign =
    UNARY("Sign", NULL, KILN_NUMBERS, sign, .kernel = KILN_UNARY_SIGN, .loop = KILN_TYPED_SIGN);
const kiln_op kiln_op_ceil = UNARY("Ceil", NULL, KILN_FLOATS, ceil, .kernel = KILN_UNARY_CEIL);
const kiln_op kiln_op_floor = UNARY("Floor", NULL, KILN_FLOATS, floor, .kernel = KILN_UNARY_FLOOR);
const kiln_op kiln_op_round = UNARY("Round", NULL, KILN_FLOATS, rint, .kernel = KILN_UNARY_ROUND);
const kiln_op kiln_op_sqrt = UNARY("Sqrt", NULL, KILN_FLOATS, sqrt, .kernel = KILN_UNARY_SQRT);
const kiln_op kiln_op_reciprocal =
    UNARY("Reciprocal", NULL, KILN_FLOATS, reciprocal, .kernel = KILN_UNARY_RECIPROCAL);
const kiln_op kiln_op_exp = UNARY("Exp", NULL, KILN_FLOATS, exp, .kernel = KILN_UNARY_EXP);
const kiln_op kiln_op_log = UNARY("Log", NULL, KILN_FLOATS, log, .kernel = KILN_UNARY_LOG);
const kiln_op kiln_op_expm1 = UNARY("Expm1", NULL, KILN_FLOATS, expm1, .kernel = KILN_UNARY_EXPM1);
const kiln_op kiln_op_log1p = UNARY("Log1p", NULL, KILN_FLOATS, log1p, .kernel = KILN_UNARY_LOG1P);
const kiln_op kiln_op_erf = UNARY("Erf", NULL, KILN_NUMBERS, erf, .kernel = KILN_UNARY_ERF);
const kiln_op kiln_op_erfc = UNARY("Erfc", NULL, KILN_FLOATS, erfc);

const kiln_op kiln_op_sin = UNARY("Sin", NULL, KILN_FLOATS, sin, .kernel = KILN_UNARY_SIN);
const kiln_op kiln_op_cos = UNARY("Cos", NULL, KILN_FLOATS, cos, .kernel = KILN_UNARY_COS);
const kiln_op kiln_op_tan = UNARY("Tan", NULL, KILN_FLOATS, tan, .kernel = KILN_UNARY_TAN);
const kiln_op kiln_op_asin = UNARY("Asin", NULL, KILN_FLOATS, asin, .kernel = KILN_UNARY_ASIN);
const kiln_op kiln_op_acos = UNARY("Acos", NULL, KILN_FLOATS, acos, .kernel = KILN_UNARY_ACOS);
const kiln_op kiln_op_atan = UNARY("Atan", NULL, KILN_FLOATS, atan, .kernel = KILN_UNARY_ATAN);
const kiln_op kiln_op_sinh = UNARY("Sinh", NULL, KILN_FLOATS, sinh, .kernel = KILN_UNARY_SINH);
const kiln_op kiln_op_cosh = UNARY("Cosh", NULL, KILN_FLOATS, cosh, .kernel = KILN_UNARY_COSH);
const kiln_op kiln_op_asinh = UNARY("Asinh", NULL, KILN_FLOATS, asinh, .kernel = KILN_UNARY_ASINH);
const kiln_op kiln_op_acosh = UNARY("Acosh", NULL, KILN_FLOATS, acosh, .kernel = KILN_UNARY_ACOSH);
const kiln_op kiln_op_atanh = UNARY("Atanh", NULL, KILN_FLOATS, atanh, .kernel = KILN_UNARY_ATANH);

const kiln_op kiln_op_not = UNARY("Not", NULL, KILN_BOOLS, is_zero, .loop = KILN_TYPED_NOT);
const kiln_op kiln_op_bitwise_not =
    UNARY("BitwiseNot", NULL, KILN_INTEGERS, .integer = invert_bits, .loop = KILN_TYPED_NOT);
const kiln_op kiln_op_is_nan =
    UNARY("IsNaN", NULL, KILN_FLOATS, is_nan, .gives_bool = true, .loop = KILN_TYPED_IS_NAN);
const kiln_op kiln_op_is_inf =
    UNARY("IsInf", TWO(KILN_ATTR_INT, "detect_negative", "detect_positive"), KILN_FLOATS,
          .with = is_inf, .gives_bool = true, .defaults = {1, 1}, .loop = KILN_TYPED_IS_INF);

const kiln_op kiln_op_relu = UNARY("Relu", NULL, KILN_NUMBERS, .integer = rectify);
const kiln_op kiln_op_leaky_relu = UNARY("LeakyRelu", alpha, KILN_FLOATS);
const kiln_op kiln_op_sigmoid = UNARY("Sigmoid", NULL, KILN_FLOATS);
const kiln_op kiln_op_tanh = UNARY("Tanh", NULL, KILN_FLOATS);
const kiln_op kiln_op_swish = UNARY("Swish", alpha, KILN_FLOATS);
const kiln_op kiln_op_hard_sigmoid =
    UNARY("HardSigmoid", TWO(KILN_ATTR_FLOAT, "alpha", "beta"), KILN_FLOATS);
const kiln_op kiln_op_hard_swish = UNARY("HardSwish", NULL, KILN_FLOATS);
const kiln_op kiln_op_gelu =
    UNARY("Gelu", KILN_ATTRS({"approximate", KILN_ATTR_STRING}), KILN_FLOATS);

const kiln_op kiln_op_elu =
    UNARY("Elu", alpha, KILN_FLOATS, .with = selu, .defaults = {1, 1}, .kernel = KILN_UNARY_SELU);
const kiln_op kiln_op_selu =
    UNARY("Selu", TWO(KILN_ATTR_FLOAT, "alpha", "gamma"), KILN_FLOATS, .with = selu,
          .defaults = {1.67326319f, 1.05070102f}, .kernel = KILN_UNARY_SELU);
const kiln_op kiln_op_celu =
    UNARY("Celu", alpha, KILN_FLOATS, .with = celu, .defaults = {1}, .kernel = KILN_UNARY_CELU);
const kiln_op kiln_op_softplus =
    UNARY("Softplus", NULL, KILN_FLOATS, softplus, .kernel = KILN_UNARY_SOFTPLUS);
const kiln_op kiln_op_softsign =
    UNARY("Softsign", NULL, KILN_FLOATS, softsign, .kernel = KILN_UNARY_SOFTSIGN);
const kiln_op kiln_op_mish = UNARY("Mish", NULL, KILN_FLOATS, mish, .kernel = KILN_UNARY_MISH);
const kiln_op kiln_op_thresholded_relu =
    UNARY("ThresholdedRelu", alpha, KILN_FLOATS, .with = threshold, .defaults = {1},
          .kernel = KILN_UNARY_THRESHOLD);
const kiln_op kiln_op_shrink =
    UNARY("Shrink", TWO(KILN_ATTR_FLOAT, "bias", "lambd"), KILN_NUMBERS, .with = shrink,
          .defaults = {0, 0.5}, .kernel = KILN_UNARY_SHRINK);
