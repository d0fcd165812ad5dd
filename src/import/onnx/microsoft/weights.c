/* Weights of a few bits, with a scale for each block. */
#include "import/onnx/microsoft/microsoft.h"

static kiln_value *unpack(kiln_lowering *op, kiln_value *bytes, kiln_value *count, int64_t bits) {
  return BUILD_WITH(op, "Unpack", INT_ATTR("bits", bits), bytes,
                    kiln_build_reshape(op, count, NULL, 0));
}

static int64_t bits_of(kiln_lowering *op) {
  const int64_t bits = kiln_attr_int(&op->node, "bits", 4);
  if (bits != 2 && bits != 8) kiln_ms_only_default(op, "bits", 4);
  return op->status ? 4 : bits;
}

/* The zero point of packed weights that have none. */
static kiln_value *midpoint(kiln_lowering *op, int64_t bits) {
  return kiln_graph_add_scalar(op->graph, KILN_UINT8, 1 << (bits - 1));
}

static void lower_matmul(kiln_lowering *op) {
  enum { A, B, SCALES, ZEROS, GROUPS, BIAS };
  kiln_ms_only_default(op, "weight_prepacked", 0);
  const int64_t depth = kiln_ms_count_attr(op, "K"), columns = kiln_ms_count_attr(op, "N");
  const int64_t block = kiln_ms_count_attr(op, "block_size"), bits = bits_of(op);
  const int64_t blocks = (depth + block - 1) / block;
  kiln_value **in = op->node.inputs, *zeros = kiln_ms_given(op, ZEROS),
             *groups = kiln_ms_given(op, GROUPS);
  kiln_value *rows = INTS(op, columns, -1), *padded = INTS(op, blocks * block);
  kiln_value *b = unpack(op, BUILD(op, "Reshape", in[B], rows), padded, bits);
  kiln_value *scales = BUILD(op, "Reshape", in[SCALES], rows);
  if (zeros) zeros = BUILD(op, "Reshape", zeros, rows);
  if (zeros && zeros->fact.type == KILN_UINT8) zeros = unpack(op, zeros, INTS(op, blocks), bits);
  if (groups) {
    b = kiln_ms_columns(op, b, INTS(op, 0), kiln_build_size(op, groups, 0));
    scales = BUILD_WITH(op, "Gather", INT_ATTR("axis", 1), scales, groups);
    if (zeros) zeros = BUILD_WITH(op, "Gather", INT_ATTR("axis", 1), zeros, groups);
  }
  /* Zero points may be fractions. */
  if (zeros) b = kiln_build_cast(op, b, zeros->fact.type);
  b = BUILD_WITH(op, "DequantizeLinear", INT_ATTR("block_size", groups ? 1 : block), b, scales,
                 zeros ? zeros : midpoint(op, bits));
  if (depth % block) b = kiln_ms_columns(op, b, INTS(op, 0), INTS(op, depth));
  op->node.outputs[0] =
      BUILD_WITH(op, "MatMul", INT_ATTR("transB", 1), in[A], b, kiln_ms_given(op, BIAS));
}

/* Only the rows that are read are widened. */
static void lower_gather(kiln_lowering *op) {
  enum { DATA, INDICES, SCALES, ZEROS };
  const kiln_node *node = &op->node;
  const int rank = node->inputs[DATA]->fact.shape.rank;
  int gathered, blocked;
  if (!kiln_has_rank(op, node->inputs[DATA], "data", 2, KILN_MAX_RANK) ||
      kiln_failed(op, kiln_resolve_axis(kiln_attr_int(node, "gather_axis", 0), rank, &gathered)) ||
      kiln_failed(op, kiln_resolve_axis(kiln_attr_int(node, "quantize_axis", 1), rank, &blocked)))
    return;
  const bool packed = node->inputs[DATA]->fact.type == KILN_UINT8;
  if (gathered == blocked || (packed && blocked != rank - 1))
    kiln_failed(op, kiln_unsupported(
                        "quantize_axis must not be gather_axis, and for uint8 must be the last"));
  kiln_value *x[ZEROS + 1] = {0};
  for (int i = DATA; i <= ZEROS; i++)
    if (i != INDICES && kiln_ms_given(op, i))
      x[i] = BUILD_WITH(op, "Gather", INT_ATTR("axis", gathered), node->inputs[i],
                        node->inputs[INDICES]);
  if (packed) {
    const int64_t bits = bits_of(op);
    x[DATA] = unpack(op, x[DATA],
                     BUILD(op, "Mul", kiln_build_size(op, x[DATA], -1), INTS(op, 8 / bits)), bits);
    x[ZEROS] = x[ZEROS] ? unpack(op, x[ZEROS], kiln_build_size(op, x[SCALES], -1), bits)
                        : midpoint(op, bits);
  }
  const kiln_attr *attrs = ATTRS(AS_INT("axis", blocked < gathered ? blocked : blocked - rank),
                                 AS_INT("block_size", kiln_attr_int(node, "block_size", 128)));
  node->outputs[0] = BUILD_WITH(op, "DequantizeLinear", attrs, x[DATA], x[SCALES], x[ZEROS]);
}

#define BLOCKS \
  {"bits", KILN_ATTR_INT}, { "block_size", KILN_ATTR_INT }

const kiln_composite kiln_microsoft_weights[] = {
    {{"GatherBlockQuantized", 3, 4,
      .attrs =
          KILN_ATTRS(BLOCKS, {"gather_axis", KILN_ATTR_INT}, {"quantize_axis", KILN_ATTR_INT})},
     lower_gather,
     "Gather Dequantize"},
    /* accuracy_level is the least precision that will do. */
    {{"MatMulNBits", 3, 6,
      .attrs = KILN_ATTRS(BLOCKS, {"K", KILN_ATTR_INT}, {"N", KILN_ATTR_INT},
                          {"accuracy_level", KILN_ATTR_INT}, {"weight_prepacked", KILN_ATTR_INT})},
     lower_matmul,
     "MatMul"},
    {{0}},
};
