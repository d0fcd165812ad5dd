#include "ops/activation.h"

#include <math.h>
#include <string.h>

#include "ops/registry.h"

static const char *const names[] = {
    [KILN_ACTIVATION_NONE] = "none",
    [KILN_ACTIVATION_CLAMP] = "clamp",
    [KILN_ACTIVATION_LEAKY_RELU] = "leaky_relu",
    [KILN_ACTIVATION_SIGMOID] = "sigmoid",
    [KILN_ACTIVATION_TANH] = "tanh",
    [KILN_ACTIVATION_SWISH] = "swish",
    [KILN_ACTIVATION_HARD_SIGMOID] = "hard_sigmoid",
    [KILN_ACTIVATION_HARD_SWISH] = "hard_swish",
    [KILN_ACTIVATION_GELU] = "gelu",
    [KILN_ACTIVATION_GELU_TANH] = "gelu_tanh",
};

const char *kiln_activation_name(kiln_activation_kind kind) { return names[kind]; }

kiln_activation kiln_attribute_activation(const kiln_node *node) {
  const kiln_op *op = node->op;
  if (op == &kiln_op_relu) return (kiln_activation){KILN_ACTIVATION_CLAMP, 0, INFINITY};
  if (op == &kiln_op_sigmoid) return (kiln_activation){KILN_ACTIVATION_SIGMOID};
  if (op == &kiln_op_tanh) return (kiln_activation){KILN_ACTIVATION_TANH};
  if (op == &kiln_op_hard_swish) return (kiln_activation){KILN_ACTIVATION_HARD_SWISH};
  if (op == &kiln_op_leaky_relu)
    return (kiln_activation){KILN_ACTIVATION_LEAKY_RELU, kiln_attr_float(node, "alpha", 0.01f)};
  if (op == &kiln_op_swish)
    return (kiln_activation){KILN_ACTIVATION_SWISH, kiln_attr_float(node, "alpha", 1)};
  if (op == &kiln_op_hard_sigmoid)
    return (kiln_activation){KILN_ACTIVATION_HARD_SIGMOID, kiln_attr_float(node, "alpha", 0.2f),
                             kiln_attr_float(node, "beta", 0.5f)};
  if (op == &kiln_op_gelu) {
    const bool by_tanh = strcmp(kiln_attr_string(node, "approximate", "none"), "tanh") == 0;
    return (kiln_activation){by_tanh ? KILN_ACTIVATION_GELU_TANH : KILN_ACTIVATION_GELU};
  }
  return (kiln_activation){KILN_ACTIVATION_NONE};
}

/* Leaves `out` alone if the input is left out. */
static bool read_parameter(const kiln_node *node, int index, float *out) {
  const kiln_value *value = kiln_node_input(node, index);
  if (!value) return true;
  double number;
  if (!kiln_value_is_constant(value) || !kiln_fact_scalar(&value->fact, &number) || isnan(number))
    return false;
  *out = (float)number;
  return true;
}

bool kiln_node_is_activation(const kiln_node *node, kiln_activation *out) {
  const kiln_value *x = kiln_node_input(node, 0);
  if (!x || x->fact.type != KILN_FLOAT32) return false;
  if (node->op == &kiln_op_clip) {
    *out = (kiln_activation){KILN_ACTIVATION_CLAMP, -INFINITY, INFINITY};
    return read_parameter(node, 1, &out->alpha) && read_parameter(node, 2, &out->beta);
  }
  if (node->op == &kiln_op_prelu) {
    *out = (kiln_activation){KILN_ACTIVATION_LEAKY_RELU};
    return read_parameter(node, 1, &out->alpha);
  }
  *out = kiln_attribute_activation(node);
  return out->kind != KILN_ACTIVATION_NONE;
}

kiln_activation kiln_fused_activation(const kiln_node *node) {
  const char *name = kiln_attr_string(node, "activation", NULL);
  for (size_t kind = 0; name && kind < KILN_COUNT(names); kind++)
    if (strcmp(name, names[kind]) == 0)
      return (kiln_activation){(kiln_activation_kind)kind,
                               kiln_attr_float(node, "activation_alpha", 0),
                               kiln_attr_float(node, "activation_beta", 0)};
  return (kiln_activation){KILN_ACTIVATION_NONE};
}

void kiln_set_fused_activation(kiln_node *node, kiln_activation activation) {
  kiln_attr_remove(node, "activation");
  kiln_attr_remove(node, "activation_alpha");
  kiln_attr_remove(node, "activation_beta");
  if (activation.kind == KILN_ACTIVATION_NONE) return;
  kiln_attr_set_string(node, "activation", names[activation.kind]);
  if (activation.alpha != 0) kiln_attr_set_float(node, "activation_alpha", activation.alpha);
  if (activation.beta != 0) kiln_attr_set_float(node, "activation_beta", activation.beta);
}

static double clamp(double x, double low, double high) {
  const double raised = x < low ? low : x;
  return raised > high ? high : raised;
}

/* GELU tends to 0 at minus infinity, where the plain product is NaN. */
static double gated(double x, double gate) { return gate == 0 ? 0 : x * gate; }

double kiln_activation_reference(kiln_activation activation, double x) {
  const double alpha = activation.alpha, beta = activation.beta;
  switch (activation.kind) {
    case KILN_ACTIVATION_NONE:
      break;
    case KILN_ACTIVATION_CLAMP:
      return clamp(x, alpha, beta);
    case KILN_ACTIVATION_LEAKY_RELU:
      return x < 0 ? alpha * x : x;
    case KILN_ACTIVATION_SIGMOID:
      return 1 / (1 + exp(-x));
    case KILN_ACTIVATION_TANH:
      return tanh(x);
    case KILN_ACTIVATION_SWISH:
      return x / (1 + exp(-alpha * x));
    case KILN_ACTIVATION_HARD_SIGMOID:
      return clamp(alpha * x + beta, 0, 1);
    case KILN_ACTIVATION_HARD_SWISH:
      return x * clamp(x / 6 + 0.5, 0, 1);
    case KILN_ACTIVATION_GELU:
      return gated(x, erfc(-x * M_SQRT1_2) / 2);
    case KILN_ACTIVATION_GELU_TANH:
      return gated(x, (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2);
  }
  return x;
}
