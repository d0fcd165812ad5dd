/* Operators on quantized activations. All but the products go through float32. */
#include "import/lower/quantized.h"

#include "import/onnx/microsoft/microsoft.h"
#include "ops/window.h"

static void lower_standard(kiln_lowering *op) { kiln_build_as_is(op, op->node.op->name); }

/* ---- Products ---- */

static kiln_value *as_reals(kiln_lowering *op, kiln_value *sums, kiln_value *scale) {
  kiln_value *y = BUILD(op, "Dequantize", sums, scale, kiln_build_scalar_like(op, sums, 0));
  return kiln_build_cast(op, y, scale->fact.type);
}

kiln_value *kiln_ms_scaled_product(kiln_lowering *op, kiln_value *const inputs[7]) {
  enum { A, B, A_SCALE, B_SCALE, A_ZERO, B_ZERO, BIAS };
  kiln_value *sums =
      BUILD(op, "MatMulInteger", inputs[A], inputs[B], inputs[A_ZERO], inputs[B_ZERO]);
  kiln_value *scale = BUILD(op, "Mul", inputs[A_SCALE], inputs[B_SCALE]);
  return kiln_ms_plus(op, as_reals(op, sums, scale), inputs[BIAS]);
}

static void lower_integer_to_float(kiln_lowering *op) {
  kiln_value *inputs[7];
  for (int i = 0; i < 7; i++) inputs[i] = kiln_ms_given(op, i);
  op->node.outputs[0] = kiln_ms_scaled_product(op, inputs);
}

static void lower_dynamic_matmul(kiln_lowering *op) {
  enum { A, B, B_SCALE, B_ZERO, BIAS };
  kiln_value **in = op->node.inputs, *a[3];
  kiln_build_many(op, "DynamicQuantizeLinear", NULL, in, 1, a, 3);
  op->node.outputs[0] = kiln_ms_scaled_product(
      op, (kiln_value *const[]){a[0], in[B], a[1], in[B_SCALE], a[2], kiln_ms_given(op, B_ZERO),
                                kiln_ms_given(op, BIAS)});
}

static void lower_gemm(kiln_lowering *op) {
  enum { A, A_SCALE, A_ZERO, B, B_SCALE, B_ZERO, C, Y_SCALE, Y_ZERO };
  const kiln_node *node = &op->node;
  kiln_value **in = node->inputs;
  if (!kiln_has_rank(op, in[A], "A", 2, 2) || !kiln_has_rank(op, in[B], "B", 2, 2)) return;
  kiln_value *a = kiln_attr_int(node, "transA", 0) ? kiln_build_swap_last_axes(op, in[A]) : in[A];
  kiln_value *b = kiln_attr_int(node, "transB", 0) ? kiln_build_swap_last_axes(op, in[B]) : in[B];
  kiln_value *sums = kiln_ms_plus(op, BUILD(op, "MatMulInteger", a, b, in[A_ZERO], in[B_ZERO]),
                                  kiln_ms_given(op, C));
  kiln_value *scale =
      BUILD(op, "Mul", in[A_SCALE],
            kiln_build_scalar_like(op, in[A_SCALE], kiln_attr_float(node, "alpha", 1)));
  node->outputs[0] = kiln_ms_given(op, Y_SCALE)
                         ? BUILD(op, "Requantize", sums,
                                 kiln_build_multiplier(op, scale, in[B_SCALE], in[Y_SCALE]),
                                 kiln_ms_needed(op, Y_ZERO))
                         : as_reals(op, sums, BUILD(op, "Mul", scale, in[B_SCALE]));
}

/* ---- A float operator between DequantizeLinear and QuantizeLinear ---- */

/* The tensor, scale and zero point that start at input `first`. */
static kiln_value *dequantized(kiln_lowering *op, int first) {
  return BUILD(op, "DequantizeLinear", kiln_ms_given(op, first), kiln_ms_given(op, first + 1),
               kiln_ms_given(op, first + 2));
}

/* Sets the output to `y`, quantized to the type of input `like` by the two from `scale` on. */
static void quantize(kiln_lowering *op, kiln_value *y, int like, int scale) {
  const kiln_type type = kiln_ms_needed(op, like)->fact.type;
  op->node.outputs[0] = BUILD_WITH(op, "QuantizeLinear", INT_ATTR("output_dtype", type), y,
                                   kiln_ms_given(op, scale), kiln_ms_given(op, scale + 1));
}

static void lower_unary(kiln_lowering *op) {
  quantize(op,
           BUILD_WITH(op, op->node.op->variant, kiln_attrs_except(op, NULL), dequantized(op, 0)), 0,
           3);
}

static void lower_binary(kiln_lowering *op) {
  kiln_value *a = dequantized(op, 0);
  quantize(op, BUILD(op, op->node.op->variant, a, dequantized(op, 3)), 0, 6);
}

static void lower_where(kiln_lowering *op) {
  kiln_value *a = dequantized(op, 1);
  quantize(op, BUILD(op, "Where", op->node.inputs[0], a, dequantized(op, 4)), 1, 7);
}

static void lower_concat(kiln_lowering *op) {
  const int count = op->node.input_count / 3;
  kiln_value **parts = KILN_NEW(op->import->scratch, kiln_value *, (size_t)count);
  for (int i = 0; i < count; i++) parts[i] = dequantized(op, 2 + 3 * i);
  quantize(op, kiln_build(op, "Concat", kiln_attrs_except(op, NULL), parts, count), 2, 0);
}

/* Before opset 13, Softmax took all axes from `axis` on as one. */
static void lower_softmax(kiln_lowering *op) {
  const kiln_attr *axis = INT_ATTR("axis", kiln_attr_int(&op->node, "axis", -1));
  kiln_value *x = dequantized(op, 0);
  kiln_value *y = kiln_attr_int(&op->node, "opset", 13) >= 13
                      ? BUILD_WITH(op, "Softmax", axis, x)
                      : RESHAPE(op, BUILD(op, "Softmax", BUILD_WITH(op, "Flatten", axis, x)),
                                BUILD(op, "Shape", x));
  quantize(op, y, 0, 3);
}

#define AXIS \
  { "axis", KILN_ATTR_INT }

const kiln_composite kiln_microsoft_quantized[] = {
    {{"DequantizeLinear", 2, 3, .attrs = KILN_ATTRS(AXIS)}, lower_standard, "Dequantize"},
    {{"DynamicQuantizeMatMul", 3, 5}, lower_dynamic_matmul, "Quantize MatMulInteger"},
    {{"MatMulIntegerToFloat", 4, 7}, lower_integer_to_float, "MatMulInteger"},
    {{"QGemm", 6, 9,
      .attrs = KILN_ATTRS({"alpha", KILN_ATTR_FLOAT}, {"transA", KILN_ATTR_INT},
                          {"transB", KILN_ATTR_INT})},
     lower_gemm,
     "MatMulInteger Requantize"},
    {{"QLinearAdd", 2, 8, .variant = "Add"}, lower_binary, "Add Quantize"},
    {{"QLinearAveragePool", 2, 5,
      .attrs = KILN_ATTRS(KILN_WINDOW_ATTRS, {"ceil_mode", KILN_ATTR_INT},
                          {"count_include_pad", KILN_ATTR_INT}),
      .variant = "AveragePool"},
     lower_unary,
     "AveragePool Quantize"},
    {{"QLinearConcat", 5, KILN_VARIADIC, .attrs = KILN_ATTRS(AXIS)},
     lower_concat,
     "Concat Quantize"},
    {{"QLinearConv", 8, 9, .attrs = KILN_ATTRS(KILN_WINDOW_ATTRS, {"group", KILN_ATTR_INT})},
     lower_standard,
     "ConvInteger Requantize"},
    {{"QLinearGlobalAveragePool", 2, 5, .attrs = KILN_ATTRS({"channels_last", KILN_ATTR_INT}),
      .variant = "GlobalAveragePool"},
     lower_unary,
     "GlobalAveragePool Quantize"},
    {{"QLinearLeakyRelu", 2, 5, .attrs = KILN_ATTRS({"alpha", KILN_ATTR_FLOAT}),
      .variant = "LeakyRelu"},
     lower_unary,
     "LeakyRelu Quantize"},
    {{"QLinearMul", 2, 8, .variant = "Mul"}, lower_binary, "Mul Quantize"},
    {{"QLinearSigmoid", 2, 5, .variant = "Sigmoid"}, lower_unary, "Sigmoid Quantize"},
    {{"QLinearSoftmax", 2, 5, .attrs = KILN_ATTRS(AXIS, {"opset", KILN_ATTR_INT})},
     lower_softmax,
     "Softmax Quantize"},
    {{"QLinearWhere", 9, 9}, lower_where, "Where Quantize"},
    {{"QuantizeLinear", 2, 3, .attrs = KILN_ATTRS(AXIS)}, lower_standard, "Quantize"},
    {{0}},
};
