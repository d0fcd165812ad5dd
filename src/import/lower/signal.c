/* Windows and spectrograms. Coefficients are computed in float64, and then cast. */
#include <math.h>

#include "import/lower/composite.h"

static kiln_value *real(kiln_lowering *op, double number) {
  return kiln_graph_add_scalar(op->graph, KILN_FLOAT64, number);
}

static kiln_value *as_size(kiln_lowering *op, kiln_value *scalar) {
  return RESHAPE(op, kiln_build_cast(op, scalar, KILN_INT64), INTS(op, 1));
}

static void give_as_asked(kiln_lowering *op, kiln_value *y) {
  const int64_t type = kiln_attr_int(&op->node, "output_datatype", KILN_FLOAT32);
  op->node.outputs[0] = BUILD_WITH(op, "Cast", INT_ATTR("to", type), y);
}

/* The variant holds the weights of 1, -cos(a) and cos(2a). */
static void lower_window(kiln_lowering *op) {
  const kiln_node *node = &op->node;
  double weights[3];
  memcpy(weights, node->op->variant, sizeof weights);
  if (kiln_attr_find(node, "alpha")) weights[0] = kiln_attr_float(node, "alpha", 0);
  if (kiln_attr_find(node, "beta")) weights[1] = kiln_attr_float(node, "beta", 0);
  kiln_value *size = as_size(op, node->inputs[0]);
  kiln_value *period = BUILD(op, "Sub", size, INTS(op, !kiln_attr_int(node, "periodic", 1)));
  kiln_value *turns =
      BUILD(op, "Div", kiln_build_cast(op, kiln_build_count_up(op, size), KILN_FLOAT64),
            kiln_build_cast(op, period, KILN_FLOAT64));
  kiln_value *sum = real(op, weights[0]);
  for (int k = 1; k < 3 && weights[k] != 0; k++) {
    kiln_value *wave = BUILD(op, "Cos", BUILD(op, "Mul", turns, real(op, 2 * k * acos(-1))));
    sum = BUILD(op, k % 2 ? "Sub" : "Add", sum, BUILD(op, "Mul", wave, real(op, weights[k])));
  }
  give_as_asked(op, BUILD(op, "Expand", sum, size));
}

static void lower_mel(kiln_lowering *op) {
  give_as_asked(op, kiln_build(op, "MelWeights", NULL, op->node.inputs, op->node.input_count));
}

static void lower_stft(kiln_lowering *op) {
  const kiln_node *node = &op->node;
  kiln_value *signal = node->inputs[0], *window = kiln_node_input(node, 2);
  if (!kiln_has_rank(op, signal, "signal", 2, 3)) return;
  /* PyTorch leaves out the last axis of a real signal, and ONNX Runtime accepts that. */
  if (signal->fact.shape.rank == 2) signal = BUILD(op, "Unsqueeze", signal, INTS(op, 2));
  kiln_value *total = kiln_build_size(op, signal, 1), *step = as_size(op, node->inputs[1]);
  kiln_value *length = kiln_node_input(node, 3) ? as_size(op, node->inputs[3])
                       : window                 ? kiln_build_size(op, window, 0)
                                                : total;
  kiln_value *last = BUILD(op, "Div", BUILD(op, "Sub", total, length), step);
  kiln_value *starts =
      BUILD(op, "Mul", kiln_build_count_up(op, BUILD(op, "Add", last, INTS(op, 1))), step);
  kiln_value *places = BUILD(op, "Add", BUILD(op, "Unsqueeze", starts, INTS(op, 1)),
                             kiln_build_count_up(op, length));
  kiln_value *frames =
      BUILD_WITH(op, "Gather", ATTRS(AS_INT("axis", 1), AS_INT("wraps", 0)), signal, places);
  if (window) frames = BUILD(op, "Mul", frames, RESHAPE(op, window, length, INTS(op, 1)));
  node->outputs[0] =
      BUILD_WITH(op, "DFT", INT_ATTR("onesided", kiln_attr_int(node, "onesided", 1)), frames);
}

#define WINDOW_ATTRS \
  {"periodic", KILN_ATTR_INT}, { "output_datatype", KILN_ATTR_INT }

const kiln_composite kiln_signal_composites[] = {
    {{"BlackmanWindow", 1, 1, .attrs = KILN_ATTRS(WINDOW_ATTRS),
      .variant = (const double[]){0.42, 0.5, 0.08}},
     lower_window,
     "Cos"},
    {{"HammingWindow", 1, 1,
      .attrs = KILN_ATTRS(WINDOW_ATTRS, {"alpha", KILN_ATTR_FLOAT}, {"beta", KILN_ATTR_FLOAT}),
      .variant = (const double[]){0.54, 0.46, 0}},
     lower_window,
     "Cos"},
    {{"HannWindow", 1, 1, .attrs = KILN_ATTRS(WINDOW_ATTRS),
      .variant = (const double[]){0.5, 0.5, 0}},
     lower_window,
     "Cos"},
    {{"MelWeightMatrix", 5, 5, .attrs = KILN_ATTRS({"output_datatype", KILN_ATTR_INT})},
     lower_mel,
     "MelWeights"},
    {{"STFT", 2, 4, .attrs = KILN_ATTRS({"onesided", KILN_ATTR_INT})}, lower_stft, "DFT"},
    {{0}},
};
