/* Operators that vanish, or are a few others. */
#include <math.h>

#include "import/lower/composite.h"

static void lower_identity(kiln_lowering *op) { op->node.outputs[0] = op->node.inputs[0]; }

static void lower_cast_like(kiln_lowering *op) {
  const kiln_type type = op->node.inputs[1]->fact.type;
  if (type == KILN_UNDEFINED)
    kiln_failed(op, kiln_unsupported("the target's type must be known when the model loads"));
  const kiln_attr *attrs =
      ATTRS(AS_INT("to", type), AS_INT("saturate", kiln_attr_int(&op->node, "saturate", 1)),
            AS_STRING("round_mode", kiln_attr_string(&op->node, "round_mode", "up")));
  kiln_value *x = op->node.inputs[0];
  /* The attributes concern only the 8-bit floats. */
  op->node.outputs[0] = kiln_type_is_float(type) && kiln_type_bits(type) == 8
                            ? BUILD_WITH(op, "Cast", attrs, x)
                            : kiln_build_cast(op, x, type);
}

static void lower_sum(kiln_lowering *op) {
  kiln_value *sum = op->node.inputs[0];
  for (int i = 1; i < op->node.input_count; i++) sum = BUILD(op, "Add", sum, op->node.inputs[i]);
  op->node.outputs[0] = sum;
}

static void lower_mean(kiln_lowering *op) {
  lower_sum(op);
  kiln_value **out = op->node.outputs;
  *out = BUILD(op, "Div", *out, kiln_build_scalar_like(op, *out, op->node.input_count));
}

static kiln_value *scaled(kiln_lowering *op, kiln_value *x, float factor) {
  if (kiln_type_is_integer(x->fact.type) && factor != truncf(factor))
    kiln_failed(op, kiln_unsupported("integers cannot be scaled by %g", factor));
  return factor == 1 ? x : BUILD(op, "Mul", x, kiln_build_scalar_like(op, x, factor));
}

/* Whether `c` is [N] or [1, N]. */
static bool is_row(const kiln_shape *c, const kiln_shape *b, bool trans_b) {
  return b->rank == 2 && (c->rank == 1 || (c->rank == 2 && kiln_dim_is(c->dims[0], 1))) &&
         kiln_dim_equal(c->dims[c->rank - 1], b->dims[!trans_b]);
}

static void lower_gemm(kiln_lowering *op) {
  const kiln_node *node = &op->node;
  const float alpha = kiln_attr_float(node, "alpha", 1), beta = kiln_attr_float(node, "beta", 1);
  const bool trans_b = kiln_attr_int(node, "transB", 0) != 0;
  kiln_value *a = node->inputs[0], *b = node->inputs[1],
             *c = beta == 0 ? NULL : kiln_node_input(node, 2);
  const int rank = a->fact.shape.rank;
  if (b->fact.shape.rank != KILN_UNKNOWN_RANK) kiln_has_rank(op, b, "B", 2, 2);
  if (c && c->fact.shape.rank != KILN_UNKNOWN_RANK && rank != KILN_UNKNOWN_RANK)
    kiln_has_rank(op, c, "C", 0, rank);

  if (kiln_attr_int(node, "transA", 0) && rank != 1) a = kiln_build_swap_last_axes(op, a);
  if (c) c = scaled(op, c, beta);
  const kiln_attr *attrs = trans_b ? INT_ATTR("transB", 1) : NULL;
  if (c && alpha == 1 && is_row(&c->fact.shape, &b->fact.shape, trans_b)) {
    if (c->fact.shape.rank == 2) c = BUILD(op, "Squeeze", c, INTS(op, 0));
    node->outputs[0] = BUILD_WITH(op, "MatMul", attrs, a, b, c);
  } else {
    kiln_value *product = scaled(op, BUILD_WITH(op, "MatMul", attrs, a, b), alpha);
    node->outputs[0] = c ? BUILD(op, "Add", product, c) : product;
  }
}

static void lower_mean_variance(kiln_lowering *op) {
  const kiln_attr *given = kiln_attr_find(&op->node, "axes");
  kiln_value *axes =
      given ? kiln_graph_add_ints(op->graph, given->ints, given->count) : INTS(op, 0, 2, 3);
  kiln_value *x = op->node.inputs[0];
  const kiln_type type = x->fact.type;
  const bool narrow = type == KILN_FLOAT16 || type == KILN_BFLOAT16;
  if (narrow) x = kiln_build_cast(op, x, KILN_FLOAT32);
  kiln_value *centred = BUILD(op, "Sub", x, BUILD(op, "ReduceMean", x, axes));
  kiln_value *variance = BUILD(op, "ReduceMean", BUILD(op, "Mul", centred, centred), axes);
  kiln_value *epsilon = kiln_build_scalar_like(op, x, kiln_attr_float(&op->node, "epsilon", 1e-9f));
  kiln_value *y = BUILD(op, "Div", centred, BUILD(op, "Add", BUILD(op, "Sqrt", variance), epsilon));
  op->node.outputs[0] = narrow ? kiln_build_cast(op, y, type) : y;
}

/* The gate's attributes are those of its activation. */
static void lower_gated(kiln_lowering *op) {
  kiln_node *node = &op->node;
  node->input_count = 1;
  kiln_build_as_is(op, node->op->variant);
  node->outputs[0] = BUILD(op, "Mul", node->outputs[0], node->inputs[1]);
}

const kiln_composite kiln_basic_composites[] = {
    {{"CastLike", 2, 2,
      .attrs = KILN_ATTRS({"saturate", KILN_ATTR_INT}, {"round_mode", KILN_ATTR_STRING})},
     lower_cast_like,
     "Cast"},
    {{"GeGLU", 2, 2, .attrs = KILN_ATTRS({"approximate", KILN_ATTR_STRING}), .variant = "Gelu"},
     lower_gated,
     "Gelu Mul"},
    {{"Gemm", 2, 3,
      .attrs = KILN_ATTRS({"alpha", KILN_ATTR_FLOAT}, {"beta", KILN_ATTR_FLOAT},
                          {"transA", KILN_ATTR_INT}, {"transB", KILN_ATTR_INT})},
     lower_gemm,
     "MatMul"},
    {{"Identity", 1, 1}, lower_identity, "", .takes_sequences = true},
    {{"Mean", 1, KILN_VARIADIC}, lower_mean, "Add Div"},
    {{"MeanVarianceNormalization", 1, 1,
      .attrs = KILN_ATTRS({"axes", KILN_ATTR_INTS}, {"epsilon", KILN_ATTR_FLOAT})},
     lower_mean_variance,
     "ReduceMean"},
    {{"Sum", 1, KILN_VARIADIC}, lower_sum, "Add"},
    {{"SwiGLU", 2, 2, .attrs = KILN_ATTRS({"alpha", KILN_ATTR_FLOAT}), .variant = "Swish"},
     lower_gated,
     "Swish Mul"},
    {{0}},
};
