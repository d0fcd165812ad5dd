/* Products of matrices. */
#include "import/openvino/layer.h"

static void lower_matmul(kiln_lowering *op) {
  kiln_value *a = IN(0), *b = IN(1);
  if (kiln_ov_flag(op, "transpose_a", false) && kiln_has_rank(op, a, "A", 1, KILN_MAX_RANK) &&
      a->fact.shape.rank > 1)
    a = kiln_build_swap_last_axes(op, a);
  /* The passes look for a Transpose, and turn one of weights into MatMul's own attribute. */
  if (kiln_ov_flag(op, "transpose_b", false) && kiln_has_rank(op, b, "B", 1, KILN_MAX_RANK) &&
      b->fact.shape.rank > 1)
    b = kiln_build_swap_last_axes(op, b);
  OUT(0) = BUILD(op, "MatMul", a, b);
}

static void lower_einsum(kiln_lowering *op) {
  OUT(0) = kiln_build(op, "Einsum", ATTRS(AS_STRING("equation", kiln_ov_text(op, "equation", ""))),
                      op->node.inputs, op->node.input_count);
}

/* Attention wants heads, so a batch of matrices gets one each. */
static kiln_value *with_heads(kiln_lowering *op, kiln_value *x) {
  return x && x->fact.shape.rank == 3 ? BUILD(op, "Unsqueeze", x, INTS(op, 1)) : x;
}

static void lower_attention(kiln_lowering *op) {
  kiln_value *mask = IN(3), *scale = IN(4);
  const bool causal = kiln_ov_flag(op, "causal", false);
  kiln_ov_refuse(op, IN(5) != NULL, "a sink");
  if (!kiln_has_rank(op, IN(0), "the query", 3, 4)) return;
  /* A scalar holds the mask's place ahead of a scale. */
  if (causal || (mask && mask->fact.shape.rank == 0)) mask = NULL;
  const bool headless = IN(0)->fact.shape.rank == 3;
  for (int i = 0; i < 3; i++) {
    kiln_has_rank(op, IN(i), "the key and the value", 4 - headless, 4 - headless);
    IN(i) = with_heads(op, IN(i));
  }
  double factor = 1;
  if (scale && !kiln_fact_scalar(&scale->fact, &factor)) IN(0) = BUILD(op, "Mul", IN(0), scale);
  const kiln_attr attrs[] = {AS_INT("is_causal", causal),
                             AS_INT("mask_broadcasts", 1),
                             AS_FLOAT(scale ? "scale" : NULL, (float)factor),
                             {0}};
  OUT(0) = BUILD_WITH(op, "Attention", attrs, IN(0), IN(1), IN(2),
                      headless ? with_heads(op, mask) : mask);
  if (headless) OUT(0) = BUILD(op, "Squeeze", OUT(0), INTS(op, 1));
}

const kiln_ov_operator kiln_ov_product_operators[] = {
    {"Einsum", 1, KILN_VARIADIC, lower_einsum, "MatMul"},
    {"MatMul", 2, 2, lower_matmul, "MatMul"},
    {"ScaledDotProductAttention", 3, 6, lower_attention, "Attention"},
    {0},
};
