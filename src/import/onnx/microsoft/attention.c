/* Attention with the masks of BERT and GPT-2. */
#include "import/onnx/microsoft/microsoft.h"

enum { QUERY, KEY, VALUE };

typedef struct attention {
  kiln_value *x[3];    /* [batch, heads, tokens, size]; K and V come to include the past */
  kiln_value *past[2]; /* the rest may be NULL */
  kiln_value *mask, *bias;
} attention;

/* A list holds where each row's keys end and, if it has twice as many items, then where they start.
 */
static kiln_value *within_lengths(kiln_lowering *op, kiln_value *list, kiln_value *key) {
  kiln_value *places = kiln_build_count_up(op, kiln_build_size(op, key, 2)),
             *axes = INTS(op, 1, 2, 3);
  const kiln_dim items = list->fact.shape.dims[0];
  list = kiln_build_cast(op, list, KILN_INT64);
  if (kiln_dim_equal(items, key->fact.shape.dims[0]))
    return BUILD(op, "Less", places, BUILD(op, "Unsqueeze", list, axes));

  kiln_value *batch = kiln_build_size(op, key, 0), *rows = kiln_build_count_up(op, batch);
  kiln_value *has_starts = kiln_build_cast(
      op, BUILD(op, "Equal", kiln_build_size(op, list, 0), BUILD(op, "Add", batch, batch)),
      KILN_INT64);
  kiln_value *ends = BUILD(op, "Gather", list, rows);
  kiln_value *starts =
      BUILD(op, "Gather", list, BUILD(op, "Add", rows, BUILD(op, "Mul", batch, has_starts)));
  starts = BUILD(op, "Mul", starts, has_starts);
  return BUILD(op, "And", BUILD(op, "Less", places, BUILD(op, "Unsqueeze", ends, axes)),
               BUILD(op, "GreaterOrEqual", places, BUILD(op, "Unsqueeze", starts, axes)));
}

/* As a term that broadcasts to [batch, heads, queries, keys]. */
static kiln_value *mask_term(kiln_lowering *op, const attention *a) {
  kiln_value *mask = a->mask, *key = a->x[KEY], *visible;
  if (!kiln_has_rank(op, mask, "the mask", 1, 4)) return mask;
  const int rank = mask->fact.shape.rank;
  if (rank == 1) {
    visible = within_lengths(op, mask, key);
  } else {
    if (rank == 4) { /* made once for the longest sequence */
      kiln_value *keys = kiln_build_size(op, key, 2);
      kiln_value *past = BUILD(op, "Sub", keys, kiln_build_size(op, a->x[QUERY], 2));
      mask =
          kiln_ms_columns(op, BUILD(op, "Slice", mask, past, keys, INTS(op, 2)), INTS(op, 0), keys);
    } else {
      mask = BUILD(op, "Unsqueeze", mask, rank == 2 ? INTS(op, 1, 2) : INTS(op, 1));
    }
    visible = BUILD(op, "Greater", mask, kiln_build_scalar_like(op, mask, 0));
  }
  const float fill = kiln_attr_float(&op->node, "mask_filter_value", -10000);
  return BUILD(op, "Where", visible, kiln_build_scalar_like(op, key, 0),
               kiln_build_scalar_like(op, key, fill));
}

/* Each query sees the past and the keys up to its own place; the last one sees all. */
static kiln_value *hide_future(kiln_lowering *op, const attention *a, kiln_value *term) {
  kiln_value *key = a->x[KEY], *queries = kiln_build_size(op, a->x[QUERY], 2),
             *keys = kiln_build_size(op, key, 2);
  kiln_value *past = a->past[0] ? kiln_build_size(op, a->past[0], 2) : INTS(op, 0);
  kiln_value *places = kiln_build_count_up(op, queries);
  kiln_value *last =
      BUILD(op, "Where", BUILD(op, "Equal", BUILD(op, "Add", places, INTS(op, 1)), queries), keys,
            BUILD(op, "Add", places, past));
  kiln_value *visible = BUILD(op, "LessOrEqual", kiln_build_count_up(op, keys),
                              BUILD(op, "Unsqueeze", last, INTS(op, 1)));
  return BUILD(op, "Where", visible, term ? term : kiln_build_scalar_like(op, key, 0),
               kiln_build_scalar_like(op, key, kiln_type_lowest(key->fact.type)));
}

/* Gives [batch, queries, heads * size]. */
static kiln_value *attend(kiln_lowering *op, attention *a) {
  for (int i = KEY; i <= VALUE; i++) {
    if (a->past[i - KEY]) a->x[i] = CONCAT(op, 2, a->past[i - KEY], a->x[i]);
    if (!kiln_has_rank(op, a->x[i], "the keys or values", 4, 4)) return a->x[i];
  }
  if (!kiln_type_is_float(a->x[KEY]->fact.type)) {
    kiln_failed(op, kiln_invalid("the keys are %s; expected a float type",
                                 kiln_type_name(a->x[KEY]->fact.type)));
    return a->x[KEY];
  }
  kiln_value *term = a->mask ? mask_term(op, a) : NULL;
  if (kiln_attr_int(&op->node, "unidirectional", 0)) term = hide_future(op, a, term);
  term = term ? kiln_ms_plus(op, term, a->bias) : a->bias;
  return kiln_ms_attention(op, a->x, term);
}

/* ---- Attention and QAttention, which project their input to Q, K and V ---- */

/* Where Q, K and V start and end. */
static void find_bounds(kiln_lowering *op, kiln_value *weights, kiln_value *bounds[4]) {
  const kiln_attr *sizes = kiln_attr_find(&op->node, "qkv_hidden_sizes");
  if (sizes && sizes->count != 3)
    kiln_failed(op, kiln_invalid("qkv_hidden_sizes has %zu items; expected 3", sizes->count));
  kiln_value *width = kiln_build_size(op, weights, 1),
             *third = BUILD(op, "Div", width, INTS(op, 3));
  bounds[0] = INTS(op, 0);
  for (int i = 1; i < 3; i++)
    bounds[i] = BUILD(op, "Add", bounds[i - 1],
                      sizes && !op->status ? INTS(op, sizes->ints[i - 1]) : third);
  bounds[3] = width;
}

/* `past` and the output `present` stack K and V. */
static void finish_projected(kiln_lowering *op, attention *a, kiln_value *past) {
  const int64_t heads = kiln_ms_count_attr(op, "num_heads");
  kiln_ms_only_default(op, "do_rotary", 0);
  kiln_ms_only_default(op, "past_present_share_buffer", 0);
  for (int i = QUERY; i <= VALUE; i++) a->x[i] = kiln_ms_split_heads(op, a->x[i], heads);
  for (int i = 0; past && i < 2; i++)
    a->past[i] = BUILD(op, "Gather", past, kiln_graph_add_scalar(op->graph, KILN_INT64, i));
  kiln_value *y = attend(op, a), *present = NULL;
  if (kiln_onnx_wants(op, 1))
    present = CONCAT(op, 0, BUILD(op, "Unsqueeze", a->x[KEY], INTS(op, 0)),
                     BUILD(op, "Unsqueeze", a->x[VALUE], INTS(op, 0)));
  kiln_ms_set_outputs(op, VALUES(y, present));
}

static void lower_attention(kiln_lowering *op) {
  enum { INPUT, WEIGHTS, BIAS, MASK, PAST, SCORE_BIAS, PAST_LENGTH };
  attention a = {.mask = kiln_ms_given(op, MASK), .bias = kiln_ms_given(op, SCORE_BIAS)};
  kiln_value **in = op->node.inputs, *bounds[4];
  kiln_ms_only_without(op, PAST_LENGTH, "past_sequence_length");
  find_bounds(op, in[WEIGHTS], bounds);
  kiln_value *all =
      kiln_ms_plus(op, BUILD(op, "MatMul", in[INPUT], in[WEIGHTS]), kiln_ms_given(op, BIAS));
  for (int i = QUERY; i <= VALUE; i++) a.x[i] = kiln_ms_columns(op, all, bounds[i], bounds[i + 1]);
  finish_projected(op, &a, kiln_ms_given(op, PAST));
}

static void lower_quantized(kiln_lowering *op) {
  enum { INPUT, WEIGHTS, BIAS, INPUT_SCALE, WEIGHT_SCALE, MASK, INPUT_ZERO, WEIGHT_ZERO, PAST };
  attention a = {.mask = kiln_ms_given(op, MASK)};
  kiln_value **in = op->node.inputs, *bounds[4];
  find_bounds(op, in[WEIGHTS], bounds);
  kiln_value *all = kiln_ms_scaled_product(
      op, (kiln_value *const[]){in[INPUT], in[WEIGHTS], in[INPUT_SCALE], in[WEIGHT_SCALE],
                                kiln_ms_given(op, INPUT_ZERO), kiln_ms_given(op, WEIGHT_ZERO),
                                in[BIAS]});
  for (int i = QUERY; i <= VALUE; i++) a.x[i] = kiln_ms_columns(op, all, bounds[i], bounds[i + 1]);
  finish_projected(op, &a, kiln_ms_given(op, PAST));
}

/* ---- MultiHeadAttention ---- */

/* Part `index` of [batch, tokens, heads, parts, size]. */
static kiln_value *unpack(kiln_lowering *op, kiln_value *packed, int index) {
  kiln_has_rank(op, packed, "a packed input", 5, 5);
  kiln_value *part = BUILD_WITH(op, "Gather", INT_ATTR("axis", 3), packed,
                                kiln_graph_add_scalar(op->graph, KILN_INT64, index));
  return BUILD(op, "Reshape", part, INTS(op, 0, 0, -1));
}

static void lower_multi_head(kiln_lowering *op) {
  enum { BIAS = 3, MASK, SCORE_BIAS, PAST_KEY, PAST_VALUE, PAST_LENGTH, INDIRECTION };
  attention a = {.past = {kiln_ms_given(op, PAST_KEY), kiln_ms_given(op, PAST_VALUE)},
                 .mask = kiln_ms_given(op, MASK),
                 .bias = kiln_ms_given(op, SCORE_BIAS)};
  const int64_t heads = kiln_ms_count_attr(op, "num_heads");
  kiln_ms_only_without(op, PAST_LENGTH, "past_sequence_length");
  kiln_ms_only_without(op, INDIRECTION, "cache_indirection");
  const int packed = !kiln_ms_given(op, KEY) ? QUERY : !kiln_ms_given(op, VALUE) ? KEY : VALUE + 1;
  kiln_value *bias = kiln_ms_given(op, BIAS), *begin = INTS(op, 0);
  for (int i = QUERY; i <= VALUE; i++) {
    a.x[i] = i < packed ? op->node.inputs[i] : unpack(op, op->node.inputs[packed], i - packed);
    if (!kiln_has_rank(op, a.x[i], "the query, key or value", 3, i == QUERY ? 3 : 4)) return;
    /* Keys and values that come split into heads are from a cache, and have their bias. */
    if (a.x[i]->fact.shape.rank == 4) continue;
    kiln_value *end = BUILD(op, "Add", begin, kiln_build_size(op, a.x[i], 2));
    if (bias) a.x[i] = BUILD(op, "Add", a.x[i], kiln_ms_columns(op, bias, begin, end));
    a.x[i] = kiln_ms_split_heads(op, a.x[i], heads);
    begin = end;
  }
  kiln_value *y = attend(op, &a);
  kiln_ms_set_outputs(op, VALUES(y, a.x[KEY], a.x[VALUE]));
}

#define COMMON                                                                                   \
  {"num_heads", KILN_ATTR_INT}, {"unidirectional", KILN_ATTR_INT}, {"scale", KILN_ATTR_FLOAT}, { \
    "mask_filter_value", KILN_ATTR_FLOAT                                                         \
  }
#define PROJECTED \
  COMMON, {"do_rotary", KILN_ATTR_INT}, { "past_present_share_buffer", KILN_ATTR_INT }

const kiln_composite kiln_microsoft_attention[] = {
    {{"Attention", 2, 7, 2,
      .attrs = KILN_ATTRS(PROJECTED, {"qkv_hidden_sizes", KILN_ATTR_INTS},
                          {"rotary_embedding_dim", KILN_ATTR_INT})},
     lower_attention,
     "MatMul Softmax"},
    {{"MultiHeadAttention", 1, 10, 4, .attrs = KILN_ATTRS(COMMON)},
     lower_multi_head,
     "MatMul Softmax"},
    {{"QAttention", 5, 9, 2, .attrs = KILN_ATTRS(PROJECTED)},
     lower_quantized,
     "MatMulInteger MatMul Softmax"},
    {{0}},
};
