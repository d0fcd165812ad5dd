/* Normalizations, with the sums ahead of them. */
#include "import/onnx/microsoft/microsoft.h"

static const kiln_attr *epsilon_of(kiln_lowering *op) {
  const kiln_attr attrs[] = {AS_FLOAT("epsilon", kiln_attr_float(&op->node, "epsilon", 1e-12f)),
                             {0}};
  return kiln_arena_copy(op->import->scratch, attrs, sizeof attrs);
}

static void lower_simplified(kiln_lowering *op) {
  kiln_ms_set_outputs(op, VALUES(kiln_build(op, "RMSNormalization", kiln_attrs_except(op, NULL),
                                            op->node.inputs, 2)));
}

/* The bias goes first, where the product that made the input can take it in. */
static void lower_skip(kiln_lowering *op) {
  enum { INPUT, SKIP, GAMMA, BETA };
  const char *type = op->node.op->variant;
  const bool centres = kiln_is(type, "LayerNormalization");
  kiln_value **in = op->node.inputs, *outputs[4] = {0};
  outputs[3] =
      BUILD(op, "Add", kiln_ms_plus(op, in[INPUT], kiln_ms_given(op, BETA + centres)), in[SKIP]);
  const bool statistics = centres && (kiln_onnx_wants(op, 1) || kiln_onnx_wants(op, 2));
  kiln_build_many(op, type, epsilon_of(op),
                  VALUES(outputs[3], in[GAMMA], centres ? kiln_ms_given(op, BETA) : NULL), outputs,
                  statistics ? 3 : 1);
  kiln_ms_set_outputs(op, outputs, 4);
}

/* ---- Embeddings ---- */

enum { IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, GAMMA, BETA, MASK, POSITION_IDS };
/* The quantized form has a scale for each of WORDS to BETA, and then a zero point for each. */
enum { SCALES = MASK + 1, ZEROS = SCALES + 5 };

/* Those rows of a table, or the whole of it. */
static kiln_value *read_table(kiln_lowering *op, int table, kiln_value *rows) {
  kiln_value *x = kiln_ms_given(op, table);
  if (rows) x = BUILD_WITH(op, "Gather", INT_ATTR("wraps", 0), x, rows);
  if (!op->node.op->variant) return x;
  return BUILD(op, "DequantizeLinear", x, kiln_ms_given(op, SCALES + table - WORDS),
               kiln_ms_given(op, ZEROS + table - WORDS));
}

static void lower_embedding(kiln_lowering *op) {
  kiln_value *ids = op->node.inputs[IDS], *mask = kiln_ms_given(op, MASK);
  kiln_value *positions = op->node.op->variant ? NULL : kiln_ms_given(op, POSITION_IDS);
  if (!kiln_has_rank(op, ids, "input_ids", 2, 2)) return;
  if (!positions) positions = kiln_build_count_up(op, kiln_build_size(op, ids, 1));
  kiln_value *sum = read_table(op, WORDS, ids);
  sum = BUILD(op, "Add", sum, read_table(op, POSITIONS, positions));
  if (kiln_ms_given(op, SEGMENT_IDS))
    sum = BUILD(op, "Add", sum, read_table(op, SEGMENTS, kiln_ms_given(op, SEGMENT_IDS)));
  kiln_value *y = BUILD_WITH(op, "LayerNormalization", epsilon_of(op), sum,
                             read_table(op, GAMMA, NULL), read_table(op, BETA, NULL));
  kiln_value *lengths;
  if (mask) {
    kiln_value *ones = kiln_build_cast(
        op, BUILD(op, "Equal", mask, kiln_build_scalar_like(op, mask, 1)), KILN_INT32);
    lengths = BUILD_WITH(op, "ReduceSum", INT_ATTR("keepdims", 0), ones, INTS(op, 1));
  } else {
    lengths = BUILD(op, "Expand", kiln_graph_add_scalar(op->graph, KILN_INT32, 0),
                    kiln_build_size(op, ids, 0));
  }
  kiln_ms_set_outputs(op, VALUES(y, lengths, sum));
}

#define EPSILON \
  { "epsilon", KILN_ATTR_FLOAT }

const kiln_composite kiln_microsoft_normalization[] = {
    {{"EmbedLayerNormalization", 1, 9, 3,
      .attrs = KILN_ATTRS(EPSILON, {"mask_index_type", KILN_ATTR_INT})},
     lower_embedding,
     "Gather LayerNormalization"},
    {{"QEmbedLayerNormalization", 1, 18, 2, .attrs = KILN_ATTRS(EPSILON), .variant = "quantized"},
     lower_embedding,
     "Gather Dequantize LayerNormalization"},
    {{"SkipLayerNormalization", 3, 5, 4, .attrs = KILN_ATTRS(EPSILON),
      .variant = "LayerNormalization"},
     lower_skip,
     "LayerNormalization"},
    {{"SkipSimplifiedLayerNormalization", 3, 4, 4, .attrs = KILN_ATTRS(EPSILON),
      .variant = "RMSNormalization"},
     lower_skip,
     "RMSNormalization"},
    {{0}},
};

const kiln_composite kiln_microsoft_in_standard[] = {
    {{"SimplifiedLayerNormalization", 2, 2, 2,
      .attrs = KILN_ATTRS(EPSILON, {"axis", KILN_ATTR_INT}, {"stash_type", KILN_ATTR_INT})},
     lower_simplified,
     "RMSNormalization"},
    {{0}},
};
