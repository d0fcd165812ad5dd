/* ONNX's quantized operators, as the few in ops/quantized/list.h. */
#include "import/lower/quantized.h"

#include <inttypes.h>

#include "import/lower/composite.h"
#include "ops/window.h"

enum { X, SCALE, ZERO };
enum { A, A_SCALE, A_ZERO, B, B_SCALE, B_ZERO, Y_SCALE, Y_ZERO, BIAS };

static bool is_single(const kiln_value *value) {
  const kiln_shape *shape = &value->fact.shape;
  return shape->rank == 0 || (shape->rank == 1 && kiln_dim_is(shape->dims[0], 1));
}

static kiln_value *as_scalar(kiln_lowering *op, kiln_value *value) {
  return value->fact.shape.rank == 0 ? value : kiln_build_reshape(op, value, NULL, 0);
}

/* A list, made to broadcast along the axis that has `behind` more after it. */
static kiln_value *along_axis(kiln_lowering *op, kiln_value *list, int behind) {
  static const int64_t axes[KILN_MAX_RANK] = {1, 2, 3, 4, 5, 6, 7, 8};
  if (is_single(list)) return as_scalar(op, list);
  if (!kiln_has_rank(op, list, "a list of scales, zero points or biases", 1, 1) || behind < 1)
    return list;
  return BUILD(op, "Unsqueeze", list, kiln_graph_add_ints(op->graph, axes, (size_t)behind));
}

/* Gives each block an axis of its own where they are all whole, and otherwise repeats the scales.
 */
static void spread_blocks(kiln_lowering *op, kiln_value *operands[3], int axis, int64_t block) {
  kiln_value *x = operands[X], *size = kiln_build_size(op, x, axis);
  const int rank = x->fact.shape.rank;
  const kiln_dim length = x->fact.shape.dims[axis];
  if (!kiln_has_rank(op, operands[SCALE], "a blocked scale", rank, rank)) return;
  const kiln_dim blocks = operands[SCALE]->fact.shape.dims[axis];
  if (kiln_dim_known(length) &&
      kiln_dim_conflict(blocks,
                        kiln_dim_of((int64_t)kiln_div_up((size_t)length.value, (size_t)block))))
    kiln_failed(op, kiln_invalid("the scale has %s blocks; expected one for every %" PRId64
                                 " of %" PRId64 " elements",
                                 kiln_dim_label(blocks).text, block, length.value));
  const bool whole = kiln_dim_known(length) && length.value % block == 0 && rank < KILN_MAX_RANK;
  kiln_value *owners = NULL;
  if (whole)
    operands[X] =
        RESHAPE(op, x, kiln_build_sizes(op, x, 0, axis), INTS(op, length.value / block, block),
                kiln_build_sizes(op, x, axis + 1, rank));
  else
    owners = BUILD(op, "Div", kiln_build_count_up(op, size), INTS(op, block));
  for (int i = SCALE; i <= ZERO; i++) {
    if (operands[i]->fact.shape.rank == 0) continue;
    operands[i] = whole ? BUILD(op, "Unsqueeze", operands[i], INTS(op, axis + 1))
                        : BUILD_WITH(op, "Gather", INT_ATTR("axis", axis), operands[i], owners);
  }
}

/* Builds Quantize or Dequantize, with scales for the tensor, for an axis or for blocks of one. */
static void convert(kiln_lowering *op, const char *type, const kiln_attr *attrs, kiln_value *zero) {
  const kiln_node *node = &op->node;
  kiln_value *x = node->inputs[X], *operands[] = {x, node->inputs[SCALE], zero};
  const int64_t block = kiln_attr_int(node, "block_size", 0);
  const int rank = x->fact.shape.rank;
  int axis = 0;
  if (block < 0)
    kiln_failed(op, kiln_invalid("block_size is %" PRId64 "; expected 0 or more", block));
  if (op->status) return;
  if (is_single(operands[SCALE])) {
    for (int i = SCALE; i <= ZERO; i++) operands[i] = as_scalar(op, operands[i]);
  } else if (!kiln_has_rank(op, x, "x", 1, KILN_MAX_RANK) ||
             kiln_failed(op, kiln_resolve_axis(rank == 1 ? 0 : kiln_attr_int(node, "axis", 1), rank,
                                               &axis))) {
    return;
  } else if (block) {
    spread_blocks(op, operands, axis, block);
  } else {
    for (int i = SCALE; i <= ZERO; i++) operands[i] = along_axis(op, operands[i], rank - axis - 1);
  }
  kiln_value *y = kiln_build(op, type, attrs, operands, 3);
  /* This also refuses scales that would broadcast x. */
  const bool same =
      is_single(node->inputs[SCALE]) || kiln_shape_equal(&y->fact.shape, &x->fact.shape);
  node->outputs[0] = same ? y : RESHAPE(op, y, BUILD(op, "Shape", x));
}

/* The type that an attribute names, unless it is 0 or left out. */
static kiln_type type_or(kiln_lowering *op, const char *attribute, kiln_type fallback) {
  const int64_t code = kiln_attr_int(&op->node, attribute, 0);
  if (code > 0 && code < KILN_TYPE_COUNT && kiln_type_is_real((kiln_type)code))
    return (kiln_type)code;
  if (code)
    kiln_failed(op, kiln_invalid("'%s' is %" PRId64 "; expected a numeric type", attribute, code));
  return fallback;
}

static void lower_quantize(kiln_lowering *op) {
  const kiln_node *node = &op->node;
  kiln_value *zero = kiln_node_input(node, ZERO);
  const kiln_type type = type_or(op, "output_dtype", zero ? zero->fact.type : KILN_UINT8);
  if (zero && zero->fact.type != type)
    kiln_failed(op, kiln_invalid("the zero point is %s; expected %s, as output_dtype says",
                                 kiln_type_name(zero->fact.type), kiln_type_name(type)));
  /* As NumPy divides them in ONNX's reference. */
  const kiln_type x = node->inputs[X]->fact.type, scale = node->inputs[SCALE]->fact.type;
  const kiln_type common = x == KILN_INT32 || scale == KILN_INT32 ? KILN_FLOAT64
                           : x == scale                           ? x
                                                                  : KILN_FLOAT32;
  convert(op, "Quantize",
          ATTRS(AS_INT("precision", type_or(op, "precision", common)),
                AS_INT("saturate", kiln_attr_int(node, "saturate", 1))),
          zero ? zero : kiln_graph_add_scalar(op->graph, type, -0.0));
}

static void lower_dequantize(kiln_lowering *op) {
  const kiln_node *node = &op->node;
  kiln_value *zero = kiln_node_input(node, ZERO);
  const kiln_type type = type_or(op, "output_dtype", node->inputs[SCALE]->fact.type);
  node->inputs[SCALE] = kiln_build_cast(op, node->inputs[SCALE], KILN_FLOAT32);
  convert(op, "Dequantize", NULL, zero ? zero : kiln_build_scalar_like(op, node->inputs[X], 0));
  if (!op->status) node->outputs[0] = kiln_build_cast(op, node->outputs[0], type);
}

static void lower_dynamic_quantize(kiln_lowering *op) {
  kiln_value *x = op->node.inputs[0], *outputs[3];
  const kiln_attr *attrs = INT_ATTR("keepdims", 0);
  kiln_build_many(
      op, "QuantizationRange", NULL,
      VALUES(BUILD_WITH(op, "ReduceMin", attrs, x), BUILD_WITH(op, "ReduceMax", attrs, x)),
      &outputs[SCALE], 2);
  outputs[X] = BUILD(op, "Quantize", x, outputs[SCALE], outputs[ZERO]);
  memcpy(op->node.outputs, outputs, (size_t)op->node.output_count * sizeof *outputs);
}

kiln_value *kiln_build_multiplier(kiln_lowering *op, kiln_value *a, kiln_value *b, kiln_value *y) {
  const kiln_type type = a->fact.type;
  kiln_value *x = kiln_build_cast(op, a, KILN_FLOAT32);
  for (int step = 0; step < 2; step++) {
    x = BUILD(op, step ? "Div" : "Mul", x, kiln_build_cast(op, step ? y : b, KILN_FLOAT32));
    x = kiln_build_cast(op, kiln_build_cast(op, x, type), KILN_FLOAT32);
  }
  return x;
}

static void lower_matmul(kiln_lowering *op) {
  kiln_value **in = op->node.inputs;
  static const int per_row[] = {A_SCALE, Y_SCALE, Y_ZERO};
  for (size_t i = 0; i < KILN_COUNT(per_row); i++)
    if (in[per_row[i]]->fact.shape.rank == 1) in[per_row[i]] = along_axis(op, in[per_row[i]], 1);
  if (is_single(in[B_SCALE])) in[B_SCALE] = as_scalar(op, in[B_SCALE]);
  op->node.outputs[0] =
      BUILD(op, "Requantize", BUILD(op, "MatMulInteger", in[A], in[B], in[A_ZERO], in[B_ZERO]),
            kiln_build_multiplier(op, in[A_SCALE], in[B_SCALE], in[Y_SCALE]), in[Y_ZERO]);
}

static void lower_conv(kiln_lowering *op) {
  kiln_node *node = &op->node;
  kiln_value **in = node->inputs, *bias = kiln_node_input(node, BIAS);
  if (!kiln_has_rank(op, in[B], "w", 3, KILN_MAX_RANK)) return;
  const int behind = kiln_channels_last(node) ? 0 : in[B]->fact.shape.rank - 2;
  kiln_value *sums = BUILD_WITH(op, "ConvInteger", kiln_attrs_except(op, NULL), in[A], in[B],
                                in[A_ZERO], in[B_ZERO]);
  if (bias) sums = BUILD(op, "Add", sums, along_axis(op, bias, behind));
  kiln_value *multiplier =
      kiln_build_multiplier(op, as_scalar(op, in[A_SCALE]), along_axis(op, in[B_SCALE], behind),
                            as_scalar(op, in[Y_SCALE]));
  node->outputs[0] = BUILD(op, "Requantize", sums, multiplier, as_scalar(op, in[Y_ZERO]));
}

#define GRANULARITY \
  {"axis", KILN_ATTR_INT}, {"block_size", KILN_ATTR_INT}, { "output_dtype", KILN_ATTR_INT }

const kiln_composite kiln_quantized_composites[] = {
    {{"DequantizeLinear", 2, 3, .attrs = KILN_ATTRS(GRANULARITY)}, lower_dequantize, "Dequantize"},
    {{"DynamicQuantizeLinear", 1, 1, 3}, lower_dynamic_quantize, "Quantize"},
    {{"QLinearConv", 8, 9, .attrs = KILN_ATTRS(KILN_WINDOW_ATTRS, {"group", KILN_ATTR_INT})},
     lower_conv,
     "ConvInteger Requantize"},
    {{"QLinearMatMul", 8, 8}, lower_matmul, "MatMulInteger Requantize"},
    {{"QuantizeLinear", 2, 3,
      .attrs = KILN_ATTRS(GRANULARITY, {"precision", KILN_ATTR_INT}, {"saturate", KILN_ATTR_INT})},
     lower_quantize,
     "Quantize"},
    {{0}},
};
