/* RNN, GRU and LSTM: one product for the inputs of all steps, and then a Recurrence. They are
 * ONNX's, except that `activations` is one string, such as "Sigmoid,Tanh,Tanh". */
#include "import/lower/composite.h"

static void lower_recurrent(kiln_lowering *op) {
  kiln_node *node = &op->node;
  kiln_value *x = node->inputs[0], *w = node->inputs[1], *biases[2] = {0};
  if (!kiln_has_rank(op, w, "W", 3, 3)) return;
  if (kiln_node_input(node, 3) && kiln_has_rank(op, node->inputs[3], "B", 2, 2)) {
    kiln_build_many(op, "Split", ATTRS(AS_INT("axis", 1), AS_INT("num_outputs", 2)),
                    VALUES(node->inputs[3]), biases, 2);
    biases[0] = RESHAPE(op, biases[0], INTS(op, -1));
  }
  w = BUILD_WITH(op, "Flatten", INT_ATTR("axis", 2), w);
  kiln_value *inputs[7] = {BUILD_WITH(op, "MatMul", INT_ATTR("transB", 1), x, w, biases[0]),
                           node->inputs[2], biases[1]};
  for (int i = 4; i < node->input_count; i++) inputs[i - 1] = node->inputs[i];

  kiln_attr *attrs = KILN_NEW(op->import->scratch, kiln_attr, node->attr_count + 2);
  attrs[0] = (kiln_attr)AS_STRING("cell", node->op->name);
  for (size_t i = 0; i < node->attr_count; i++) attrs[i + 1] = node->attrs[i];
  kiln_build_many(op, "Recurrence", attrs, inputs, KILN_COUNT(inputs), node->outputs,
                  node->output_count);
  /* Exporters undo this at once, and the two transposes cancel. */
  if (!kiln_attr_int(node, "layout", 0))
    node->outputs[0] = kiln_build_transpose(op, node->outputs[0], (int64_t[]){0, 2, 1, 3}, 4);
}

const kiln_composite kiln_recurrent_composites[] = {
    {{"RNN", 3, 6, 2, .attrs = KILN_ATTRS(KILN_RECURRENT_ATTRS)},
     lower_recurrent,
     "MatMul Recurrence"},
    {{"GRU", 3, 6, 2,
      .attrs = KILN_ATTRS(KILN_RECURRENT_ATTRS, {"linear_before_reset", KILN_ATTR_INT})},
     lower_recurrent,
     "MatMul Recurrence"},
    {{"LSTM", 3, 8, 3, .attrs = KILN_ATTRS(KILN_RECURRENT_ATTRS, {"input_forget", KILN_ATTR_INT})},
     lower_recurrent,
     "MatMul Recurrence"},
    {{0}},
};
