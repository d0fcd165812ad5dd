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

const kiln_composite kiln_onnx_basic_lowerings[] = {
    {{"Constant", 0, 0,
      .attrs = KILN_ATTRS({"value", KILN_ATTR_TENSOR}, {"sparse_value", KILN_ATTR_TENSOR},
                          {"value_float", KILN_ATTR_FLOAT}, {"value_floats", KILN_ATTR_FLOATS},
                          {"value_int", KILN_ATTR_INT}, {"value_ints", KILN_ATTR_INTS},
                          {"value_string", KILN_ATTR_TENSOR}, {"value_strings", KILN_ATTR_TENSOR})},
     lower_constant,
     ""},
    {{0}},
};
