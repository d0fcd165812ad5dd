/* The losses of classifiers. */
#include "import/lower/composite.h"

static kiln_value *sum_of_all(kiln_lowering *op, kiln_value *x) {
  return BUILD_WITH(op, "ReduceSum", INT_ATTR("keepdims", 0), x);
}

static kiln_value *likelihood_loss(kiln_lowering *op, kiln_value *logs) {
  const kiln_node *node = &op->node;
  const char *reduction = kiln_attr_string(node, "reduction", "mean");
  kiln_value *labels = kiln_build_cast(op, node->inputs[1], KILN_INT64), *ignored = NULL;
  kiln_value *zero = kiln_build_scalar_like(op, logs, 0);
  if (kiln_attr_find(node, "ignore_index")) {
    kiln_value *index = INTS(op, kiln_attr_int(node, "ignore_index", 0));
    ignored = BUILD(op, "Equal", labels, index);
    labels = BUILD(op, "Where", ignored, INTS(op, 0), labels);
  }
  kiln_value *picked =
      BUILD_WITH(op, "GatherElements", ATTRS(AS_INT("axis", 1), AS_INT("wraps", 0)), logs,
                 BUILD(op, "Unsqueeze", labels, INTS(op, 1)));
  kiln_value *loss = BUILD(op, "Neg", BUILD(op, "Squeeze", picked, INTS(op, 1)));
  kiln_value *weights =
      kiln_node_input(node, 2)
          ? BUILD(op, "Gather", node->inputs[2], labels)
          : BUILD(op, "Expand", kiln_build_scalar_like(op, logs, 1), BUILD(op, "Shape", labels));
  loss = BUILD(op, "Mul", loss, weights);
  if (ignored) {
    loss = BUILD(op, "Where", ignored, zero, loss);
    weights = BUILD(op, "Where", ignored, zero, weights);
  }
  if (kiln_is(reduction, "none")) return loss;
  if (kiln_is(reduction, "sum")) return sum_of_all(op, loss);
  if (!kiln_is(reduction, "mean"))
    kiln_failed(op, kiln_invalid("'reduction' is '%s'; expected none, sum or mean", reduction));
  return BUILD(op, "Div", sum_of_all(op, loss), sum_of_all(op, weights));
}

static void lower_likelihood(kiln_lowering *op) {
  op->node.outputs[0] = likelihood_loss(op, op->node.inputs[0]);
}

static void lower_cross_entropy(kiln_lowering *op) {
  kiln_value *logs = BUILD_WITH(op, "LogSoftmax", INT_ATTR("axis", 1), op->node.inputs[0]);
  op->node.outputs[0] = likelihood_loss(op, logs);
  if (op->node.output_count > 1) op->node.outputs[1] = logs;
}

static const kiln_attr_spec LOSS_ATTRS[] = {
    {"reduction", KILN_ATTR_STRING}, {"ignore_index", KILN_ATTR_INT}, {0}};

const kiln_composite kiln_loss_composites[] = {
    {{"NegativeLogLikelihoodLoss", 2, 3, .attrs = LOSS_ATTRS},
     lower_likelihood,
     "GatherElements Mul"},
    {{"SoftmaxCrossEntropyLoss", 2, 3, 2, .attrs = LOSS_ATTRS},
     lower_cross_entropy,
     "LogSoftmax GatherElements"},
    {{0}},
};
