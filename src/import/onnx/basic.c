/* Operators that vanish, or are a few others. */
#include <math.h>

#include "import/onnx/lower.h"

static void lower_identity(kiln_onnx_op *op) { op->node.outputs[0] = op->node.inputs[0]; }

static void lower_constant(kiln_onnx_op *op) {
  if (op->node.attr_count != 1) {
    kiln_onnx_failed(op, kiln_invalid("has %zu values; expected one", op->node.attr_count));
    return;
  }
  const kiln_attr *attr = op->node.attrs;
  kiln_value **out = op->node.outputs;
  switch (attr->kind) {
    case KILN_ATTR_FLOAT:
      *out = kiln_graph_add_scalar(op->graph, KILN_FLOAT32, attr->real);
      break;
    case KILN_ATTR_FLOATS:
      *out = kiln_onnx_floats(op, attr->floats, attr->count);
      break;
    case KILN_ATTR_INT:
      *out = kiln_onnx_reshape(op, INTS(op, attr->integer), NULL, 0);
      break;
    case KILN_ATTR_INTS:
      *out = kiln_graph_add_ints(op->graph, attr->ints, attr->count);
      break;
    default:
      *out = kiln_onnx_attribute_value(attr);
  }
}

static bool is_zero(const kiln_value *value) {
  double number;
  return value && kiln_fact_scalar(&value->fact, &number) && number == 0;
}

static void lower_dropout(kiln_onnx_op *op) {
  kiln_value *x = op->node.inputs[0], *training = kiln_node_input(&op->node, 2);
  if (training && !is_zero(training) && !is_zero(op->node.inputs[1]))
    kiln_onnx_failed(
        op,
        kiln_unsupported("training mode is not supported; export the model after calling eval()"));
  op->node.outputs[0] = x;
  if (!kiln_onnx_wants(op, 1)) return;
  kiln_value *kept = op->scope->opset < 10 ? kiln_onnx_scalar_like(op, x, 1)
                                           : kiln_graph_add_scalar(op->graph, KILN_BOOL, 1);
  op->node.outputs[1] = BUILD(op, "Expand", kept, BUILD(op, "Shape", x));
}

static void lower_cast_like(kiln_onnx_op *op) {
  const kiln_type type = op->node.inputs[1]->fact.type;
  if (type == KILN_UNDEFINED)
    kiln_onnx_failed(op, kiln_unsupported("the target's type must be known when the model loads"));
  op->node.outputs[0] = kiln_onnx_cast(op, op->node.inputs[0], type);
}

static void lower_sum(kiln_onnx_op *op) {
  kiln_value *sum = op->node.inputs[0];
  for (int i = 1; i < op->node.input_count; i++) sum = BUILD(op, "Add", sum, op->node.inputs[i]);
  op->node.outputs[0] = sum;
}

static void lower_mean(kiln_onnx_op *op) {
  lower_sum(op);
  kiln_value **out = op->node.outputs;
  *out = BUILD(op, "Div", *out, kiln_onnx_scalar_like(op, *out, op->node.input_count));
}

static kiln_value *scaled(kiln_onnx_op *op, kiln_value *x, float factor) {
  if (kiln_type_is_integer(x->fact.type) && factor != truncf(factor))
    kiln_onnx_failed(op, kiln_unsupported("integers cannot be scaled by %g", factor));
  return factor == 1 ? x : BUILD(op, "Mul", x, kiln_onnx_scalar_like(op, x, factor));
}

/* Whether `c` is [N] or [1, N]. */
static bool is_row(const kiln_shape *c, const kiln_shape *b, bool trans_b) {
  return b->rank == 2 && (c->rank == 1 || (c->rank == 2 && kiln_dim_is(c->dims[0], 1))) &&
         kiln_dim_equal(c->dims[c->rank - 1], b->dims[!trans_b]);
}

static kiln_value *swap_last_axes(kiln_onnx_op *op, kiln_value *x) {
  const int rank = KILN_MAX(x->fact.shape.rank, 2);
  int64_t order[KILN_MAX_RANK];
  for (int i = 0; i < rank; i++) order[i] = i < rank - 2 ? i : 2 * rank - 3 - i;
  return kiln_onnx_transpose(op, x, order, rank);
}

static void lower_gemm(kiln_onnx_op *op) {
  const kiln_node *node = &op->node;
  const float alpha = kiln_attr_float(node, "alpha", 1), beta = kiln_attr_float(node, "beta", 1);
  const bool trans_b = kiln_attr_int(node, "transB", 0) != 0;
  kiln_value *a = node->inputs[0], *b = node->inputs[1],
             *c = beta == 0 ? NULL : kiln_node_input(node, 2);
  const int rank = a->fact.shape.rank;
  if (b->fact.shape.rank != KILN_UNKNOWN_RANK) kiln_onnx_has_rank(op, b, "B", 2, 2);
  if (c && c->fact.shape.rank != KILN_UNKNOWN_RANK && rank != KILN_UNKNOWN_RANK)
    kiln_onnx_has_rank(op, c, "C", 0, rank);

  if (kiln_attr_int(node, "transA", 0) && rank != 1) a = swap_last_axes(op, a);
  if (c) c = scaled(op, c, beta);
  const kiln_attr *attrs = trans_b ? INT_ATTR("transB", 1) : NULL;
  if (c && alpha == 1 && is_row(&c->fact.shape, &b->fact.shape, trans_b)) {
    if (c->fact.shape.rank == 2) c = BUILD(op, "Squeeze", c, INTS(op, 0));
    node->outputs[0] = BUILD_WITH(op, "MatMul", attrs, a, b, c);
  } else {
    kiln_value *product = scaled(op, BUILD_WITH(op, "MatMul", attrs, a, b), alpha);
    node->outputs[0] = c ? BUILD(op, "Add", product, c) : product;
  }
}

static void lower_mean_variance(kiln_onnx_op *op) {
  const kiln_attr *given = kiln_attr_find(&op->node, "axes");
  kiln_value *axes =
      given ? kiln_graph_add_ints(op->graph, given->ints, given->count) : INTS(op, 0, 2, 3);
  kiln_value *x = op->node.inputs[0];
  const kiln_type type = x->fact.type;
  const bool narrow = type == KILN_FLOAT16 || type == KILN_BFLOAT16;
  if (narrow) x = kiln_onnx_cast(op, x, KILN_FLOAT32);
  kiln_value *centred = BUILD(op, "Sub", x, BUILD(op, "ReduceMean", x, axes));
  kiln_value *variance = BUILD(op, "ReduceMean", BUILD(op, "Mul", centred, centred), axes);
  kiln_value *epsilon = kiln_onnx_scalar_like(op, x, kiln_attr_float(&op->node, "epsilon", 1e-9f));
  kiln_value *y = BUILD(op, "Div", centred, BUILD(op, "Add", BUILD(op, "Sqrt", variance), epsilon));
  op->node.outputs[0] = narrow ? kiln_onnx_cast(op, y, type) : y;
}

/* The gate's attributes are those of its activation. */
static void lower_gated(kiln_onnx_op *op) {
  kiln_node *node = &op->node;
  node->input_count = 1;
  kiln_onnx_build_as_is(op, node->op->variant);
  node->outputs[0] = BUILD(op, "Mul", node->outputs[0], node->inputs[1]);
}

const kiln_onnx_lowering kiln_onnx_basic_lowerings[] = {
    {{"CastLike", 2, 2,
      .attrs = KILN_ATTRS({"saturate", KILN_ATTR_INT}, {"round_mode", KILN_ATTR_STRING})},
     lower_cast_like},
    {{"Constant", 0, 0,
      .attrs = KILN_ATTRS({"value", KILN_ATTR_TENSOR}, {"sparse_value", KILN_ATTR_TENSOR},
                          {"value_float", KILN_ATTR_FLOAT}, {"value_floats", KILN_ATTR_FLOATS},
                          {"value_int", KILN_ATTR_INT}, {"value_ints", KILN_ATTR_INTS},
                          {"value_string", KILN_ATTR_TENSOR}, {"value_strings", KILN_ATTR_TENSOR})},
     lower_constant},
    {{"Dropout", 1, 3, 2, .attrs = KILN_ATTRS({"ratio", KILN_ATTR_FLOAT}, {"seed", KILN_ATTR_INT})},
     lower_dropout},
    {{"GeGLU", 2, 2, .attrs = KILN_ATTRS({"approximate", KILN_ATTR_STRING}), .variant = "Gelu"},
     lower_gated},
    {{"Gemm", 2, 3,
      .attrs = KILN_ATTRS({"alpha", KILN_ATTR_FLOAT}, {"beta", KILN_ATTR_FLOAT},
                          {"transA", KILN_ATTR_INT}, {"transB", KILN_ATTR_INT})},
     lower_gemm},
    {{"Identity", 1, 1}, lower_identity, .takes_sequences = true},
    {{"Mean", 1, KILN_VARIADIC}, lower_mean},
    {{"MeanVarianceNormalization", 1, 1,
      .attrs = KILN_ATTRS({"axes", KILN_ATTR_INTS}, {"epsilon", KILN_ATTR_FLOAT})},
     lower_mean_variance},
    {{"Sum", 1, KILN_VARIADIC}, lower_sum},
    {{"SwiGLU", 2, 2, .attrs = KILN_ATTRS({"alpha", KILN_ATTR_FLOAT}), .variant = "Swish"},
     lower_gated},
    {{0}},
};
