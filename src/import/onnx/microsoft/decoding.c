/* The attention of newer decoders: shared key heads, rotary positions and a cache with room to
 * spare. */
#include <math.h>

#include "import/onnx/microsoft/microsoft.h"

/* `positions` is [batch or 1, tokens]. The tables' width tells how much of each head turns. */
static kiln_value *rotate(kiln_lowering *op, kiln_value *x, kiln_value *const tables[2],
                          kiln_value *positions, int64_t heads, bool interleaved) {
  if (!kiln_has_rank(op, tables[0], "cos_cache", 2, 2)) return x;
  const kiln_dim half = tables[0]->fact.shape.dims[1];
  const int64_t width = kiln_attr_int(&op->node, "rotary_embedding_dim", 0);
  const kiln_attr *attrs = ATTRS(
      AS_INT("num_heads", heads), AS_INT("interleaved", interleaved),
      AS_INT("rotary_embedding_dim", width || !kiln_dim_known(half) ? width : 2 * half.value));
  kiln_value *rows[2];
  for (int i = 0; i < 2; i++)
    rows[i] = BUILD_WITH(op, "Gather", INT_ATTR("wraps", 0), tables[i], positions);
  return BUILD_WITH(op, "RotaryEmbedding", attrs, x, rows[0], rows[1]);
}

/* [batch or 1, tokens], from where each row starts. */
static kiln_value *count_from(kiln_lowering *op, kiln_value *starts, kiln_value *tokens) {
  return BUILD(op, "Add", BUILD(op, "Reshape", starts, INTS(op, -1, 1)),
               kiln_build_count_up(op, tokens));
}

static void lower_rotary(kiln_lowering *op) {
  const kiln_node *node = &op->node;
  kiln_value *x = node->inputs[0], *positions = node->inputs[1], *const *tables = node->inputs + 2;
  kiln_ms_only_default(op, "is_packed_batching", 0);
  if (kiln_attr_float(node, "scale", 1) != 1)
    kiln_failed(op, kiln_unsupported("only a 'scale' of 1 is supported"));
  if (!kiln_has_rank(op, x, "the input", 3, 4) ||
      !kiln_has_rank(op, positions, "position_ids", 0, 2) ||
      !kiln_has_rank(op, tables[0], "cos_cache", 2, 2))
    return;
  if (positions->fact.shape.rank < 2)
    positions = count_from(op, positions, kiln_build_size(op, x, -2));
  int64_t heads = kiln_attr_int(node, "num_heads", 0);
  const kiln_dim width = x->fact.shape.dims[2], half = tables[0]->fact.shape.dims[1];
  if (!heads && kiln_dim_known(width) && kiln_dim_known(half) && half.value)
    heads = width.value / half.value / 2;
  node->outputs[0] =
      rotate(op, x, tables, positions, heads, kiln_attr_int(node, "interleaved", 0) != 0);
}

/* ---- GroupQueryAttention ---- */

enum {
  QUERY,
  KEY,
  VALUE,
  PAST_KEY,
  PAST_VALUE,
  LAST_KEYS,
  TOTAL,
  COSINES,
  SINES,
  POSITIONS,
  SCORE_BIAS,
  RARE
};

/* `room` tokens for each row: its past up to `starts`, which is [batch, 1], then `fresh`, then
 * zeros. */
static kiln_value *extend_cache(kiln_lowering *op, kiln_value *past, kiln_value *fresh,
                                kiln_value *starts, kiln_value *room) {
  kiln_value *held = kiln_build_size(op, past, 2), *places = kiln_build_count_up(op, room);
  kiln_value *all = CONCAT(op, 2, past, BUILD(op, "Pad", fresh, INTS(op, 0, 1), NULL, INTS(op, 2)));
  kiln_value *in_fresh =
      BUILD(op, "Min", BUILD(op, "Sub", places, starts), kiln_build_size(op, fresh, 2));
  kiln_value *sources = BUILD(op, "Where", BUILD(op, "Less", places, starts), places,
                              BUILD(op, "Add", in_fresh, held));
  kiln_value *one = INTS(op, 1);
  sources = BUILD(op, "Expand", BUILD(op, "Unsqueeze", sources, INTS(op, 1, 3)),
                  CONCAT(op, 0, kiln_build_size(op, fresh, 1), one, one));
  return BUILD_WITH(op, "GatherND", INT_ATTR("batch_dims", 2), all, sources);
}

static void split_inputs(kiln_lowering *op, kiln_value *x[3]) {
  const int64_t heads = kiln_ms_count_attr(op, "num_heads"),
                shared = kiln_ms_count_attr(op, "kv_num_heads");
  kiln_value *packed = kiln_ms_given(op, KEY)
                           ? NULL
                           : kiln_ms_split_heads(op, op->node.inputs[QUERY], heads + 2 * shared);
  for (int64_t i = QUERY, first = 0; i <= VALUE; i++) {
    const int64_t count = i == QUERY ? heads : shared;
    if (packed)
      x[i] = BUILD(op, "Slice", packed, INTS(op, first), INTS(op, first + count), INTS(op, 1));
    else
      x[i] = kiln_ms_split_heads(op, kiln_ms_needed(op, (int)i), count);
    first += count;
  }
}

static void refuse_rare_forms(kiln_lowering *op) {
  static const char *const inputs[] = {"head_sink",     "k_scale",       "v_scale",
                                       "q_norm_weight", "k_norm_weight", "query_seqlens"};
  for (size_t i = 0; i < KILN_COUNT(inputs); i++)
    kiln_ms_only_without(op, RARE + (int)i, inputs[i]);
  kiln_ms_only_default(op, "causal", 1);
  kiln_ms_only_default(op, "kv_cache_bit_width", 0);
  kiln_ms_only_default(op, "sliding_window_cache", 0);
  if (kiln_attr_int(&op->node, "smooth_softmax", 0) == 1)
    kiln_ms_only_default(op, "smooth_softmax", 0);
}

/* Which of `keys` each query sees, as [batch, 1, queries, keys]. */
static kiln_value *visible_keys(kiln_lowering *op, kiln_value *places, kiln_value *lengths,
                                kiln_value *keys) {
  keys = kiln_build_count_up(op, keys);
  kiln_value *behind = BUILD(op, "Sub", BUILD(op, "Unsqueeze", places, INTS(op, 1, 3)), keys);
  kiln_value *visible =
      BUILD(op, "And", BUILD(op, "GreaterOrEqual", behind, INTS(op, 0)),
            BUILD(op, "Less", keys, BUILD(op, "Unsqueeze", lengths, INTS(op, 2, 3))));
  const int64_t window = kiln_attr_int(&op->node, "local_window_size", -1);
  return window < 0 ? visible
                    : BUILD(op, "And", visible, BUILD(op, "Less", behind, INTS(op, window)));
}

static void lower_grouped(kiln_lowering *op) {
  kiln_value *x[3], *cache[2];
  refuse_rare_forms(op);
  split_inputs(op, x);
  kiln_value *tokens = kiln_build_size(op, x[QUERY], 2);
  kiln_value *total =
      RESHAPE(op, kiln_build_cast(op, kiln_ms_needed(op, TOTAL), KILN_INT64), INTS(op, 1));
  kiln_value *lengths =
      BUILD(op, "Add",
            BUILD(op, "Reshape", kiln_build_cast(op, kiln_ms_needed(op, LAST_KEYS), KILN_INT64),
                  INTS(op, -1, 1)),
            INTS(op, 1));
  /* Only a first prompt is shorter than its tokens, since it alone may be padded. */
  kiln_value *starts = BUILD(op, "Max", BUILD(op, "Sub", lengths, tokens), INTS(op, 0));
  kiln_value *places = count_from(op, starts, tokens);

  if (kiln_attr_int(&op->node, "do_rotary", 0)) {
    kiln_value *const tables[] = {kiln_ms_needed(op, COSINES), kiln_ms_needed(op, SINES)};
    kiln_value *positions = kiln_ms_given(op, POSITIONS) ? kiln_ms_given(op, POSITIONS) : places;
    for (int i = QUERY; i <= KEY; i++)
      x[i] = rotate(op, x[i], tables, positions, 0,
                    kiln_attr_int(&op->node, "rotary_interleaved", 0) != 0);
  }
  for (int i = 0; i < 2; i++) {
    kiln_value *past = kiln_ms_given(op, PAST_KEY + i);
    if (!past) past = BUILD(op, "Slice", x[KEY + i], INTS(op, 0), INTS(op, 0), INTS(op, 2));
    cache[i] = extend_cache(op, past, x[KEY + i], starts,
                            BUILD(op, "Max", total, kiln_build_size(op, past, 2)));
    x[KEY + i] = cache[i];
  }
  kiln_value *keys = kiln_build_size(op, cache[0], 2),
             *mask = visible_keys(op, places, lengths, keys);
  kiln_value *bias = kiln_ms_given(op, SCORE_BIAS);
  if (bias) {
    kiln_value *spare = BUILD(op, "Sub", keys, kiln_build_size(op, bias, -1));
    bias = BUILD(op, "Pad", bias, CONCAT(op, 0, INTS(op, 0), spare), NULL, INTS(op, -1));
    mask = BUILD(op, "Where", mask, bias, kiln_build_scalar_like(op, bias, -INFINITY));
  }
  kiln_ms_set_outputs(op, VALUES(kiln_ms_attention(op, x, mask), cache[0], cache[1]));
}

const kiln_composite kiln_microsoft_decoding[] = {
    {{"GroupQueryAttention", 1, 17, 4,
      .attrs = KILN_ATTRS(
          {"num_heads", KILN_ATTR_INT}, {"kv_num_heads", KILN_ATTR_INT}, {"scale", KILN_ATTR_FLOAT},
          {"softcap", KILN_ATTR_FLOAT}, {"local_window_size", KILN_ATTR_INT},
          {"do_rotary", KILN_ATTR_INT}, {"rotary_interleaved", KILN_ATTR_INT},
          {"causal", KILN_ATTR_INT}, {"smooth_softmax", KILN_ATTR_INT},
          {"sliding_window_cache", KILN_ATTR_INT}, {"kv_cache_bit_width", KILN_ATTR_INT},
          /* These concern only inputs and an output that are refused. */
          {"qk_output", KILN_ATTR_INT}, {"qk_norm_epsilon", KILN_ATTR_FLOAT},
          {"k_quant_type", KILN_ATTR_STRING}, {"v_quant_type", KILN_ATTR_STRING})},
     lower_grouped,
     "GatherND MatMul Softmax"},
    {{"RotaryEmbedding", 4, 4,
      .attrs = KILN_ATTRS({"num_heads", KILN_ATTR_INT}, {"interleaved", KILN_ATTR_INT},
                          {"rotary_embedding_dim", KILN_ATTR_INT},
                          {"is_packed_batching", KILN_ATTR_INT}, {"scale", KILN_ATTR_FLOAT})},
     lower_rotary,
     "Mul Add"},
    {{0}},
};
