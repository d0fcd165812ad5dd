/* Operators that only ONNX files have, and that leave no arithmetic behind. */
#include "import/onnx/node.h"

static void lower_constant(kiln_lowering *op) {
  if (op->node.attr_count != 1) {
    kiln_failed(op, kiln_invalid("has %zu values; expected one", op->node.attr_count));
    return;
  }
  const kiln_attr *attr = op->node.attrs;
  kiln_value **out = op->node.outputs;
  switch (attr->kind) {
    case KILN_ATTR_FLOAT:
      *out = kiln_graph_add_scalar(op->graph, KILN_FLOAT32, attr->real);
      break;
    case KILN_ATTR_FLOATS:
      *out = kiln_build_floats(op, attr->floats, attr->count);
      break;
    case KILN_ATTR_INT:
      *out = kiln_build_reshape(op, INTS(op, attr->integer), NULL, 0);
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

static void lower_dropout(kiln_lowering *op) {
  kiln_value *x = op->node.inputs[0], *training = kiln_node_input(&op->node, 2);
  if (training && !is_zero(training) && !is_zero(op->node.inputs[1]))
    kiln_failed(op, kiln_unsupported(
                        "training mode is not supported; export the model after calling eval()"));
  op->node.outputs[0] = x;
  if (!kiln_onnx_wants(op, 1)) return;
  kiln_value *kept = kiln_onnx_scope_of(op)->opset < 10
                         ? kiln_build_scalar_like(op, x, 1)
                         : kiln_graph_add_scalar(op->graph, KILN_BOOL, 1);
  op->node.outputs[1] = BUILD(op, "Expand", kept, BUILD(op, "Shape", x));
}

const kiln_composite kiln_onnx_basic_lowerings[] = {
    {{"Constant", 0, 0,
      .attrs = KILN_ATTRS({"value", KILN_ATTR_TENSOR}, {"sparse_value", KILN_ATTR_TENSOR},
                          {"value_float", KILN_ATTR_FLOAT}, {"value_floats", KILN_ATTR_FLOATS},
                          {"value_int", KILN_ATTR_INT}, {"value_ints", KILN_ATTR_INTS},
                          {"value_string", KILN_ATTR_TENSOR}, {"value_strings", KILN_ATTR_TENSOR})},
     lower_constant,
     ""},
    {{"Dropout", 1, 3, 2, .attrs = KILN_ATTRS({"ratio", KILN_ATTR_FLOAT}, {"seed", KILN_ATTR_INT})},
     lower_dropout,
     ""},
    {{0}},
};
