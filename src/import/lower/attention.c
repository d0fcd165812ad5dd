/* The standard Attention and RotaryEmbedding, spelled out as exporters spell them for older
 * opsets, so that the same fusions serve both. */
#include <inttypes.h>
#include <math.h>

#include "import/lower/composite.h"

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, KEY_COUNTS };
enum { PRODUCTS, CAPPED, MASKED, PROBABILITIES, STAGES };

static kiln_value *split_heads(kiln_lowering *op, kiln_value *x, const char *attribute) {
  const int64_t count = kiln_attr_int(&op->node, attribute, 0);
  if (count < 1)
    kiln_failed(op, kiln_invalid("%s is %" PRId64 "; expected at least 1 for inputs of rank 3",
                                 attribute, count));
  return kiln_build_split_heads(op, x, count);
}

/* Repeats each head of `x` for the heads of `query` that share it. */
static kiln_value *share_heads(kiln_lowering *op, kiln_value *x, kiln_value *query) {
  if (op->status || kiln_dim_equal(x->fact.shape.dims[1], query->fact.shape.dims[1])) return x;
  kiln_value *heads = kiln_build_size(op, query, 1), *one = INTS(op, 1);
  kiln_value *repeats = BUILD(op, "Div", heads, kiln_build_size(op, x, 1));
  kiln_value *copies =
      BUILD(op, "Expand", BUILD(op, "Unsqueeze", x, INTS(op, 2)), CONCAT(op, 0, repeats, one, one));
  return RESHAPE(op, copies, kiln_build_size(op, x, 0), heads, kiln_build_size(op, x, 2),
                 kiln_build_size(op, x, 3));
}

/* ---- Masks ---- */

/* 0, 1, ... for each token of `x`. */
static kiln_value *positions(kiln_lowering *op, kiln_value *x) {
  return kiln_build_count_up(op, kiln_build_size(op, x, 2));
}

static kiln_value *combine(kiln_lowering *op, const char *type, kiln_value *a, kiln_value *b) {
  return a && b ? BUILD(op, type, a, b) : a ? a : b;
}

/* Which keys each query may see, by their positions alone; NULL for all. */
static kiln_value *visible_keys(kiln_lowering *op, kiln_value *query, kiln_value *key) {
  const kiln_node *node = &op->node;
  const int64_t left = kiln_attr_int(node, "left_window_size", -1);
  const int64_t right =
      kiln_attr_int(node, "is_causal", 0) ? 0 : kiln_attr_int(node, "right_window_size", -1);
  kiln_value *counts = kiln_node_input(node, KEY_COUNTS), *past = kiln_node_input(node, PAST_KEY);
  if (left < 0 && right < 0 && !counts) return NULL;

  kiln_value *keys = positions(op, key), *visible = NULL;
  kiln_value *queries = BUILD(op, "Unsqueeze", positions(op, query), INTS(op, 1));
  if (counts) {
    counts = BUILD(op, "Unsqueeze", counts, INTS(op, 1, 2, 3));
    visible = BUILD(op, "Less", keys, counts);
    queries = BUILD(op, "Add", queries, BUILD(op, "Sub", counts, kiln_build_size(op, query, 2)));
  } else if (past) {
    queries = BUILD(op, "Add", queries, kiln_build_size(op, past, 2));
  }
  kiln_value *ahead = BUILD(op, "Sub", keys, queries);
  if (right >= 0)
    visible = combine(op, "And", visible, BUILD(op, "LessOrEqual", ahead, INTS(op, right)));
  if (left >= 0)
    visible = combine(op, "And", visible, BUILD(op, "GreaterOrEqual", ahead, INTS(op, -left)));
  return visible;
}

static kiln_value *as_bias(kiln_lowering *op, kiln_value *mask, const kiln_value *like) {
  if (!mask || mask->fact.type != KILN_BOOL) return mask;
  return BUILD(op, "Where", mask, kiln_build_scalar_like(op, like, 0),
               kiln_build_scalar_like(op, like, -INFINITY));
}

/* The keys past the end of a short mask are hidden, unless `mask_broadcasts` as before opset 24. */
static kiln_value *given_bias(kiln_lowering *op, kiln_value *key) {
  kiln_value *mask = kiln_node_input(&op->node, MASK);
  if (!mask || !kiln_has_rank(op, mask, "attn_mask", 0, 4)) return NULL;
  const kiln_shape *shape = &mask->fact.shape;
  kiln_value *bias = as_bias(op, mask, key);
  if (kiln_attr_int(&op->node, "mask_broadcasts", 0) || shape->rank == 0 ||
      kiln_dim_equal(shape->dims[shape->rank - 1], key->fact.shape.dims[2]))
    return bias;
  kiln_value *missing =
      BUILD(op, "Sub", kiln_build_size(op, key, 2), kiln_build_size(op, mask, -1));
  kiln_value *pads = CONCAT(op, 0, INTS(op, 0), BUILD(op, "Max", missing, INTS(op, 0)));
  return BUILD(op, "Pad", bias, pads, kiln_build_scalar_like(op, key, -INFINITY), INTS(op, -1));
}

/* ---- Attention ---- */

static kiln_value *scale_of(kiln_lowering *op, kiln_value *query) {
  const kiln_attr *given = kiln_attr_find(&op->node, "scale");
  if (given) return kiln_build_scalar_like(op, query, given->real);
  kiln_value *size = kiln_build_cast(
      op, kiln_build_reshape(op, kiln_build_size(op, query, 3), NULL, 0), KILN_FLOAT64);
  return kiln_build_cast(op, BUILD(op, "Reciprocal", BUILD(op, "Sqrt", size)), query->fact.type);
}

static void weigh_keys(kiln_lowering *op, kiln_value *query, kiln_value *key,
                       kiln_value *stages[STAGES]) {
  kiln_value *bias =
      combine(op, "Add", given_bias(op, key), as_bias(op, visible_keys(op, query, key), key));
  key = kiln_build_transpose(op, share_heads(op, key, query), (const int64_t[]){0, 1, 3, 2}, 4);
  /* Scaling first keeps float16 products in range. */
  kiln_value *x = stages[PRODUCTS] =
      BUILD(op, "MatMul", BUILD(op, "Mul", query, scale_of(op, query)), key);
  const float softcap = kiln_attr_float(&op->node, "softcap", 0);
  if (softcap > 0) {
    kiln_value *cap = kiln_build_scalar_like(op, query, softcap);
    x = BUILD(op, "Mul", BUILD(op, "Tanh", BUILD(op, "Div", x, cap)), cap);
  }
  stages[CAPPED] = x;
  x = stages[MASKED] = combine(op, "Add", x, bias);

  const kiln_type precision =
      (kiln_type)kiln_attr_int(&op->node, "softmax_precision", query->fact.type);
  x = kiln_build_cast(
      op, BUILD_WITH(op, "Softmax", INT_ATTR("axis", -1), kiln_build_cast(op, x, precision)),
      query->fact.type);
  /* A query that sees no key gives zeros. */
  if (kiln_node_input(&op->node, MASK) || kiln_node_input(&op->node, KEY_COUNTS) ||
      kiln_attr_int(&op->node, "left_window_size", -1) >= 0)
    x = BUILD(op, "Where", BUILD(op, "IsNaN", x), kiln_build_scalar_like(op, query, 0), x);
  stages[PROBABILITIES] = x;
}

static void lower_attention(kiln_lowering *op) {
  static const char *const roles[] = {"Q", "K", "V"};
  const kiln_node *node = &op->node;
  const int rank = node->inputs[QUERY]->fact.shape.rank;
  const int64_t stage = kiln_attr_int(node, "qk_matmul_output_mode", PRODUCTS);
  if (stage < 0 || stage >= STAGES)
    kiln_failed(op, kiln_invalid("qk_matmul_output_mode is %" PRId64 "; expected 0 to 3", stage));
  if (!kiln_has_rank(op, node->inputs[QUERY], "Q", 3, 4)) return;

  kiln_value *x[3], *stages[STAGES];
  for (int i = QUERY; i <= VALUE; i++) {
    x[i] = node->inputs[i];
    if (!kiln_has_rank(op, x[i], roles[i], rank, rank)) return;
    if (rank == 3)
      x[i] = kiln_build_swap_heads_and_tokens(
          op, split_heads(op, x[i], i == QUERY ? "q_num_heads" : "kv_num_heads"));
    kiln_value *past = i == QUERY ? NULL : kiln_node_input(node, PAST_KEY + i - KEY);
    if (past) x[i] = CONCAT(op, 2, past, x[i]);
    if (!kiln_has_rank(op, x[i], roles[i], 4, 4)) return;
  }
  weigh_keys(op, x[QUERY], x[KEY], stages);
  kiln_value *y = BUILD(op, "MatMul", stages[PROBABILITIES], share_heads(op, x[VALUE], x[QUERY]));
  kiln_value *const outputs[] = {
      rank == 3 ? kiln_build_join_heads(op, kiln_build_swap_heads_and_tokens(op, y)) : y, x[KEY],
      x[VALUE], stages[stage]};
  memcpy(node->outputs, outputs, (size_t)node->output_count * sizeof *outputs);
}

/* ---- RotaryEmbedding ---- */

static kiln_value *columns(kiln_lowering *op, kiln_value *x, kiln_value *begin, kiln_value *end,
                           int64_t step) {
  return BUILD(op, "Slice", x, begin, end, INTS(op, -1), INTS(op, step));
}

static void lower_rotary_embedding(kiln_lowering *op) {
  const kiln_node *node = &op->node;
  kiln_value *x = node->inputs[0], *ids = kiln_node_input(node, 3), *table[2];
  if (!kiln_has_rank(op, x, "X", 3, 4)) return;
  const bool heads_joined = x->fact.shape.rank == 3,
             interleaved = kiln_attr_int(node, "interleaved", 0) != 0;
  if (heads_joined) x = split_heads(op, x, "num_heads");
  for (int i = 0; i < 2; i++) {
    kiln_value *rows = ids ? BUILD(op, "Gather", node->inputs[1 + i], ids) : node->inputs[1 + i];
    table[i] = BUILD(op, "Unsqueeze", rows, INTS(op, heads_joined ? 2 : 1));
  }
  const int64_t partial = kiln_attr_int(node, "rotary_embedding_dim", 0);
  kiln_value *zero = INTS(op, 0), *width = partial ? INTS(op, partial) : kiln_build_size(op, x, 3);
  kiln_value *second = interleaved ? INTS(op, 1) : BUILD(op, "Div", width, INTS(op, 2));
  kiln_value *a = columns(op, x, zero, interleaved ? width : second, 1 + interleaved);
  kiln_value *b = columns(op, x, second, width, 1 + interleaved);
  kiln_value *cosines = table[0], *sines = table[1];
  kiln_value *real = BUILD(op, "Sub", BUILD(op, "Mul", a, cosines), BUILD(op, "Mul", b, sines));
  kiln_value *imaginary =
      BUILD(op, "Add", BUILD(op, "Mul", a, sines), BUILD(op, "Mul", b, cosines));
  if (interleaved) {
    real = BUILD(op, "Unsqueeze", real, INTS(op, -1));
    imaginary = BUILD(op, "Unsqueeze", imaginary, INTS(op, -1));
  }
  kiln_value *y = CONCAT(op, -1, real, imaginary);
  if (interleaved) y = RESHAPE(op, y, BUILD_WITH(op, "Shape", INT_ATTR("end", 3), x), width);
  if (partial) y = CONCAT(op, -1, y, columns(op, x, width, INTS(op, INT64_MAX), 1));
  node->outputs[0] = heads_joined ? kiln_build_join_heads(op, y) : y;
}

const kiln_composite kiln_attention_composites[] = {
    {{"Attention", 3, 7, 4,
      .attrs =
          KILN_ATTRS({"is_causal", KILN_ATTR_INT}, {"q_num_heads", KILN_ATTR_INT},
                     {"kv_num_heads", KILN_ATTR_INT}, {"qk_matmul_output_mode", KILN_ATTR_INT},
                     {"scale", KILN_ATTR_FLOAT}, {"softcap", KILN_ATTR_FLOAT},
                     {"softmax_precision", KILN_ATTR_INT}, {"left_window_size", KILN_ATTR_INT},
                     {"right_window_size", KILN_ATTR_INT}, {"mask_broadcasts", KILN_ATTR_INT})},
     lower_attention,
     "MatMul Softmax"},
    {{"RotaryEmbedding", 3, 4,
      .attrs = KILN_ATTRS({"interleaved", KILN_ATTR_INT}, {"num_heads", KILN_ATTR_INT},
                          {"rotary_embedding_dim", KILN_ATTR_INT})},
     lower_rotary_embedding,
     "Mul Add"},
    {{0}},
};
