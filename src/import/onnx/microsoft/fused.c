/* Products and activations that were joined into one node, and old homes of standard operators. */
#include "import/onnx/microsoft/microsoft.h"
#include "ops/window.h"

static void lower_renamed(kiln_lowering *op) { kiln_build_as_is(op, op->node.op->variant); }

/* The variant is Gelu's `approximate`. */
static void lower_gelu(kiln_lowering *op) {
  op->node.outputs[0] =
      BUILD_WITH(op, "Gelu", ATTRS(AS_STRING("approximate", op->node.op->variant)),
                 kiln_ms_plus(op, op->node.inputs[0], kiln_ms_given(op, 1)));
}

static void lower_quick_gelu(kiln_lowering *op) {
  op->node.outputs[0] =
      BUILD_WITH(op, "Swish", ATTRS(AS_FLOAT("alpha", kiln_attr_float(&op->node, "alpha", 1.702f))),
                 op->node.inputs[0]);
}

/* With `rows_first`, the axis that a matrix's rows are on comes first in `x`. */
static kiln_value *operand(kiln_lowering *op, kiln_value *x, const char *swapped,
                           const char *rows_first) {
  const int rank = x->fact.shape.rank;
  if (kiln_attr_int(&op->node, rows_first, 0) &&
      kiln_has_rank(op, x, "an input", 3, KILN_MAX_RANK)) {
    int64_t order[KILN_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
      order[axis] = axis < rank - 2 ? axis + 1 : axis == rank - 2 ? 0 : axis;
    x = kiln_build_transpose(op, x, order, rank);
  }
  if (!kiln_attr_int(&op->node, swapped, 0) || !kiln_has_rank(op, x, "an input", 1, KILN_MAX_RANK))
    return x;
  return rank == 1 ? x : kiln_build_swap_last_axes(op, x);
}

static void lower_matmul(kiln_lowering *op) {
  kiln_value *a = operand(op, op->node.inputs[0], "transA", "transBatchA");
  kiln_value *y = BUILD(op, "MatMul", a, operand(op, op->node.inputs[1], "transB", "transBatchB"));
  const float alpha = kiln_attr_float(&op->node, "alpha", 1);
  op->node.outputs[0] = alpha == 1 ? y : BUILD(op, "Mul", y, kiln_build_scalar_like(op, y, alpha));
}

static const char *activation_of(kiln_lowering *op) {
  static const char *const known[] = {"Clip",      "Elu",      "HardSigmoid", "HardSwish",
                                      "LeakyRelu", "Relu",     "Selu",        "Sigmoid",
                                      "Softplus",  "Softsign", "Tanh",        "ThresholdedRelu"};
  const char *name = kiln_attr_string(&op->node, "activation", "");
  for (size_t i = 0; i < KILN_COUNT(known); i++)
    if (kiln_is(name, known[i])) return known[i];
  if (*name) kiln_failed(op, kiln_unsupported("activation '%.40s' is not supported", name));
  return "Identity";
}

static void lower_gemm(kiln_lowering *op) {
  static const char prefix[] = "activation_";
  const kiln_node *node = &op->node;
  kiln_attr *attrs = KILN_NEW(op->import->scratch, kiln_attr, node->attr_count + 1), *next = attrs;
  for (size_t i = 0; i < node->attr_count; i++) {
    if (strncmp(node->attrs[i].name, prefix, strlen(prefix)) != 0) continue;
    *next = node->attrs[i];
    next++->name += strlen(prefix);
  }
  kiln_value *y =
      kiln_build(op, "Gemm", kiln_attrs_except(op, "activation"), node->inputs, node->input_count);
  node->outputs[0] = BUILD_WITH(op, activation_of(op), attrs, y);
}

static void lower_conv(kiln_lowering *op) {
  const char *activation = activation_of(op);
  const kiln_attr *params = kiln_attr_find(&op->node, "activation_params");
  const bool clips = kiln_is(activation, "Clip"), leaks = kiln_is(activation, "LeakyRelu");
  const size_t wanted = clips || kiln_is(activation, "HardSigmoid") ? 2 : leaks;
  if (wanted != (params ? params->count : 0)) {
    kiln_failed(op, kiln_invalid("expected %zu activation_params for %s", wanted, activation));
    return;
  }
  kiln_value *y = kiln_build(op, "Conv", kiln_attrs_except(op, "activation"), op->node.inputs,
                             KILN_MIN(op->node.input_count, 3));
  y = kiln_ms_plus(op, y, kiln_ms_given(op, 3));
  kiln_attr attrs[3] = {0};
  kiln_value *inputs[3] = {y};
  for (size_t i = 0; i < wanted; i++) {
    if (clips)
      inputs[1 + i] = kiln_build_scalar_like(op, y, params->floats[i]);
    else
      attrs[i] = (kiln_attr)AS_FLOAT(i ? "beta" : "alpha", params->floats[i]);
  }
  op->node.outputs[0] = kiln_build(op, activation, attrs, inputs, 3);
}

#define PRODUCT_ATTRS \
  {"alpha", KILN_ATTR_FLOAT}, {"transA", KILN_ATTR_INT}, { "transB", KILN_ATTR_INT }

const kiln_composite kiln_microsoft_fused[] = {
    {{"BiasGelu", 2, 2, .variant = "none"}, lower_gelu, "Gelu"},
    {{"FastGelu", 1, 2, .variant = "tanh"}, lower_gelu, "Gelu"},
    {{"FusedConv", 2, 4,
      .attrs =
          KILN_ATTRS(KILN_WINDOW_ATTRS, {"group", KILN_ATTR_INT}, {"activation", KILN_ATTR_STRING},
                     {"activation_params", KILN_ATTR_FLOATS})},
     lower_conv,
     "Conv"},
    {{"FusedGemm", 2, 3,
      .attrs =
          KILN_ATTRS(PRODUCT_ATTRS, {"beta", KILN_ATTR_FLOAT}, {"activation", KILN_ATTR_STRING},
                     {"activation_alpha", KILN_ATTR_FLOAT}, {"activation_beta", KILN_ATTR_FLOAT},
                     {"activation_gamma", KILN_ATTR_FLOAT})},
     lower_gemm,
     "MatMul"},
    {{"FusedMatMul", 2, 2,
      .attrs = KILN_ATTRS(PRODUCT_ATTRS, {"transBatchA", KILN_ATTR_INT},
                          {"transBatchB", KILN_ATTR_INT})},
     lower_matmul,
     "MatMul"},
    {{"GatherND", 2, 2, .variant = "GatherND"}, lower_renamed, "GatherND"},
    {{"Gelu", 1, 1, .variant = "none"}, lower_gelu, "Gelu"},
    {{"QuickGelu", 1, 1, .attrs = KILN_ATTRS({"alpha", KILN_ATTR_FLOAT})},
     lower_quick_gelu,
     "Swish"},
    {{"TransposeMatMul", 2, 2, .attrs = KILN_ATTRS(PRODUCT_ATTRS)}, lower_matmul, "MatMul"},
    {{"Trilu", 1, 2, .attrs = KILN_ATTRS({"upper", KILN_ATTR_INT}), .variant = "Trilu"},
     lower_renamed,
     "Trilu"},
    {{0}},
};
