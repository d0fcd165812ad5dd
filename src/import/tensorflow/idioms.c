#include "import/tensorflow/idioms.h"

kiln_value *kiln_tf_column(kiln_lowering *op, kiln_value *matrix, int index) {
  return BUILD_WITH(op, "Gather", INT_ATTR("axis", 1), kiln_build_cast(op, matrix, KILN_INT64),
                    kiln_graph_add_scalar(op->graph, KILN_INT64, index));
}

kiln_value *kiln_tf_ones(kiln_lowering *op, int count) {
  static const int64_t ones[KILN_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};
  return kiln_graph_add_ints(op->graph, ones, (size_t)KILN_MIN(KILN_MAX(count, 0), KILN_MAX_RANK));
}

kiln_value *kiln_tf_zeros(kiln_lowering *op, kiln_type type, kiln_value *shape) {
  kiln_value *zero;
  void *data;
  if (type == KILN_UNDEFINED) type = kiln_tf_type(op, "T", KILN_UNDEFINED);
  if (kiln_failed(op, kiln_graph_new_constant(op->graph, type, &(kiln_shape){0}, &zero, &data)))
    return &op->placeholder;
  memset(data, 0, kiln_type_size(type));
  return BUILD(op, "Expand", zero, kiln_build_index_list(op, shape));
}

/* ---- Images ---- */

bool kiln_tf_is_channels_first(kiln_lowering *op) {
  const char *format = kiln_tf_string(op, "data_format", "NHWC");
  const bool first = kiln_is(format, "NCHW") || kiln_is(format, "NCDHW");
  if (!first && !kiln_is(format, "NHWC") && !kiln_is(format, "NDHWC"))
    kiln_failed(op, kiln_unsupported("'data_format' is '%s'; expected NHWC or NCHW", format));
  return first;
}

kiln_value *kiln_tf_enter_image(kiln_lowering *op, kiln_value *x, int rank) {
  int64_t order[KILN_MAX_RANK] = {0, rank - 1};
  for (int axis = 2; axis < rank; axis++) order[axis] = axis - 1;
  return kiln_tf_is_channels_first(op) ? x : kiln_build_transpose(op, x, order, rank);
}

kiln_value *kiln_tf_leave_image(kiln_lowering *op, kiln_value *y, int rank) {
  int64_t order[KILN_MAX_RANK] = {0};
  for (int axis = 1; axis < rank; axis++) order[axis] = axis < rank - 1 ? axis + 1 : 1;
  return kiln_tf_is_channels_first(op) ? y : kiln_build_transpose(op, y, order, rank);
}

void kiln_tf_settle_rank(kiln_lowering *op, kiln_value *x, int rank) {
  if (x->fact.shape.rank != KILN_UNKNOWN_RANK) return;
  for (kiln_port *port = op->graph->inputs;
       port && port < op->graph->inputs + op->graph->input_count; port++) {
    if (port->value != x) continue;
    x->fact.shape.rank = rank;
    for (int axis = 0; axis < rank; axis++)
      x->fact.shape.dims[axis] = kiln_dim_symbol(op->graph->symbols, NULL);
    port->declared.shape = x->fact.shape;
  }
}

kiln_value *kiln_tf_add_bias(kiln_lowering *op, kiln_value *x, kiln_value *bias) {
  if (kiln_tf_is_channels_first(op) && kiln_has_rank(op, x, "the input", 2, KILN_MAX_RANK))
    bias = RESHAPE(op, bias, INTS(op, -1), kiln_tf_ones(op, x->fact.shape.rank - 2));
  return BUILD(op, "Add", x, bias);
}

/* The statistics stay float32 in a model of 16-bit floats. */
kiln_value *kiln_tf_normalize(kiln_lowering *op, kiln_value *x, kiln_value *const *statistics,
                              float epsilon) {
  const bool deep = strlen(kiln_tf_string(op, "data_format", "")) == strlen("NDHWC");
  const int rank = x->fact.shape.rank == 5 || deep ? 5 : 4;
  const kiln_type type = kiln_tf_type(op, "T", KILN_FLOAT32);
  const kiln_type wide = statistics[0]->fact.type ? statistics[0]->fact.type : KILN_FLOAT32;
  kiln_value *y =
      BUILD_WITH(op, "BatchNormalization", ATTRS(AS_FLOAT("epsilon", epsilon)),
                 kiln_tf_enter_image(op, type == wide ? x : kiln_build_cast(op, x, wide), rank),
                 statistics[0], statistics[1], statistics[2], statistics[3]);
  y = kiln_tf_leave_image(op, y, rank);
  return type == wide ? y : kiln_build_cast(op, y, type);
}

/* ---- Fused nodes ---- */

static kiln_value *activate(kiln_lowering *op, const char *name, kiln_value *x) {
  static const char *const same[] = {"Elu", "Mish", "Relu", "Sigmoid", "Softplus", "Tanh"};
  for (size_t i = 0; i < KILN_COUNT(same); i++)
    if (kiln_is(name, same[i])) return BUILD(op, same[i], x);
  if (kiln_is(name, "Relu6"))
    return BUILD(op, "Clip", x, kiln_build_scalar_like(op, x, 0), kiln_build_scalar_like(op, x, 6));
  if (kiln_is(name, "LeakyRelu")) {
    const float slope = kiln_tf_float(op, "leakyrelu_alpha", 0.2f);
    return BUILD_WITH(op, name, ATTRS(AS_FLOAT("alpha", slope)), x);
  }
  if (kiln_is(name, "GeluExact")) return BUILD(op, "Gelu", x);
  if (kiln_is(name, "GeluApproximate"))
    return BUILD_WITH(op, "Gelu", ATTRS(AS_STRING("approximate", "tanh")), x);
  if (kiln_is(name, "_MklSwish")) return BUILD(op, "Swish", x);
  if (kiln_is(name, "_FusedHardSwish")) return BUILD(op, "HardSwish", x);
  kiln_failed(op, kiln_unsupported("fused operator '%s' is not supported", name));
  return x;
}

kiln_value *kiln_tf_apply_fused(kiln_lowering *op, kiln_value *x) {
  const tf_list *steps = kiln_tf_list(op, "fused_ops");
  kiln_value *const *next = op->node.inputs + 2, *const *end =
                                                     op->node.inputs + op->node.input_count;
  for (size_t i = 0; i < steps->n_s && !op->status; i++) {
    const char *name = kiln_tf_text(op, steps->s[i]);
    const bool binary = kiln_is(name, "Add") || kiln_is(name, "Mul");
    const int operands = kiln_is(name, "FusedBatchNorm") ? 4 : binary || kiln_is(name, "BiasAdd");
    if (operands > end - next)
      kiln_failed(op, kiln_invalid("has too few inputs for fused operator '%s'", name));
    else if (operands == 4)
      x = kiln_tf_normalize(op, x, next, kiln_tf_float(op, "epsilon", 1e-4f));
    else if (operands)
      x = binary ? BUILD(op, name, x, *next) : kiln_tf_add_bias(op, x, *next);
    else
      x = activate(op, name, x);
    if (!op->status) next += operands;
  }
  return x;
}
