/* Matrix products. */
#include "import/tensorflow/idioms.h"

static kiln_value *multiply(kiln_lowering *op, const char *swap_a, const char *swap_b) {
  kiln_value *a = op->node.inputs[0];
  if (kiln_tf_bool(op, swap_a, false)) {
    if (!kiln_is(swap_a, "transpose_a")) kiln_has_rank(op, a, "input 0", 2, KILN_MAX_RANK);
    a = kiln_build_swap_last_axes(op, a);
  }
  kiln_value *b = op->node.inputs[1];
  if (!kiln_tf_bool(op, swap_b, false)) return BUILD(op, "MatMul", a, b);
  return BUILD_WITH(op, "MatMul", INT_ATTR("transB", 1), a, b);
}

static void lower_matmul(kiln_lowering *op) {
  kiln_tf_settle_rank(op, op->node.inputs[0], 2);
  op->node.outputs[0] = kiln_tf_apply_fused(op, multiply(op, "transpose_a", "transpose_b"));
}

static void lower_batch_matmul(kiln_lowering *op) {
  const kiln_type type = kiln_tf_type(op, "Tout", kiln_tf_type(op, "T", KILN_FLOAT32));
  for (int i = 0; i < 2; i++)
    if (kiln_tf_attr(op, "Tout"))
      op->node.inputs[i] = kiln_build_cast(op, op->node.inputs[i], type);
  op->node.outputs[0] = kiln_tf_apply_fused(op, multiply(op, "adj_x", "adj_y"));
}

static void lower_einsum(kiln_lowering *op) {
  const char *equation = kiln_tf_string(op, "equation", "");
  op->node.outputs[0] = kiln_build(op, "Einsum", ATTRS(AS_STRING("equation", equation)),
                                   op->node.inputs, op->node.input_count);
}

#define BATCH_ATTRS "adj_x adj_y grad_x grad_y"

const kiln_tf_operator kiln_tf_product_operators[] = {
    {"BatchMatMul", 2, 2, lower_batch_matmul, "MatMul", BATCH_ATTRS},
    {"BatchMatMulV2", 2, 2, lower_batch_matmul, "MatMul", BATCH_ATTRS},
    {"BatchMatMulV3", 2, 2, lower_batch_matmul, "MatMul", BATCH_ATTRS},
    {"Einsum", 1, KILN_VARIADIC, lower_einsum, "MatMul ReduceSum", "equation"},
    {"MatMul", 2, 2, lower_matmul, "MatMul", "transpose_a transpose_b grad_a grad_b"},
    {"_FusedMatMul", 2, KILN_VARIADIC, lower_matmul, "MatMul",
     "transpose_a transpose_b num_args fused_ops epsilon leakyrelu_alpha"},
    {"_MklFusedBatchMatMulV2", 2, KILN_VARIADIC, lower_batch_matmul, "MatMul",
     BATCH_ATTRS " num_args fused_ops"},
    {0},
};
