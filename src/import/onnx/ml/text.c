/* From documents to counts of their words. */
#include <inttypes.h>

#include "import/onnx/ml/ml.h"
#include "ops/text/ngrams.h"
#include "steps/letter_case.h"
#include "steps/list.h"
#include "steps/utf8.h"

static void lower_full_match(kiln_lowering *op) {
  op->node.outputs[0] = BUILD(op, "FullMatch", op->node.inputs[0],
                              kiln_build_string(op, kiln_attr_string(&op->node, "pattern", "")));
}

/* ---- StringNormalizer ---- */

static kiln_list in_lower_case(kiln_lowering *op, kiln_list words) {
  const kiln_string *given = words.data;
  kiln_string *lower = KILN_NEW(op->import->scratch, kiln_string, words.count);
  for (size_t i = 0; i < words.count && !kiln_failed(op, kiln_check_utf8(given[i])); i++) {
    char *text = KILN_NEW(op->graph->arena, char, kiln_change_case(given[i], false, NULL));
    lower[i] = (kiln_string){text, kiln_change_case(given[i], false, text)};
  }
  words.data = lower;
  return words;
}

/* If nothing is left, one empty string is. */
static kiln_value *drop_words(kiln_lowering *op, kiln_value *x, kiln_list words) {
  if (!kiln_has_rank(op, x, "the input", 1, 2)) return x;
  const bool is_row = x->fact.shape.rank == 2;
  if (is_row) x = BUILD(op, "Squeeze", x, INTS(op, 0));
  kiln_value *compared = x;
  if (!kiln_attr_int(&op->node, "is_case_sensitive", 0)) {
    compared = BUILD(op, "ChangeCase", x);
    words = in_lower_case(op, words);
  }
  kiln_value *places = BUILD(op, "Lookup", compared, kiln_build_list(op, words));
  x = BUILD(op, "Compress", x, BUILD(op, "Less", places, INTS(op, 0)));
  kiln_value *is_empty = BUILD(op, "Equal", BUILD(op, "Shape", x), INTS(op, 0));
  x = BUILD(op, "Pad", x, CONCAT(op, 0, INTS(op, 0), kiln_build_cast(op, is_empty, KILN_INT64)));
  return is_row ? BUILD(op, "Unsqueeze", x, INTS(op, 0)) : x;
}

static void lower_normalizer(kiln_lowering *op) {
  enum { NONE, LOWER, UPPER };
  static const char *const actions[] = {"NONE", "LOWER", "UPPER", NULL};
  const int action = kiln_ml_choice(op, "case_change_action", actions);
  const char *locale = kiln_attr_string(&op->node, "locale", "");
  if (!strncmp(locale, "tr", 2) || !strncmp(locale, "az", 2))
    kiln_failed(op, kiln_unsupported("locale '%s' is not supported: it has its own rules for the "
                                     "letter I",
                                     locale));
  const kiln_list words = LIST(op, "stopwords");
  kiln_value *x = op->node.inputs[0];
  if (words.count && kiln_list_holds(op, words, true)) x = drop_words(op, x, words);
  op->node.outputs[0] =
      action == NONE ? x : BUILD_WITH(op, "ChangeCase", INT_ATTR("upper", action == UPPER), x);
}

/* ---- Tokenizer ---- */

static void lower_tokenizer(kiln_lowering *op) {
  const kiln_node *node = &op->node;
  kiln_list separators = LIST(op, "separators");
  const char *expression = kiln_attr_string(node, "tokenexp", "");
  const int64_t least = kiln_attr_int(node, "mincharnum", 1);
  if (!kiln_list_holds(op, separators, true)) return;
  const bool separates = separators.count > 0;
  const bool by_character =
      separates ? separators.count == 1 && !((const kiln_string *)separators.data)->size
                : kiln_is(expression, ".");
  if (!separates && !*expression)
    kiln_failed(op, kiln_invalid("has neither 'separators' nor 'tokenexp'; expected one"));
  if (least < 1 || (by_character && least > 1))
    kiln_failed(op, kiln_invalid("'mincharnum' is %" PRId64 "; expected %s", least,
                                 by_character ? "1, to cut into characters" : "at least 1"));
  if (by_character) separators = (kiln_list){"", KILN_STRING};
  node->outputs[0] =
      BUILD_WITH(op, "Tokens",
                 ATTRS(AS_INT("separates", separates), AS_INT("min_characters", least),
                       AS_INT("mark", kiln_attr_int(node, "mark", 0)),
                       AS_STRING("pad", kiln_attr_string(node, "pad_value", ""))),
                 node->inputs[0],
                 separates || by_character ? kiln_build_list(op, separators)
                                           : kiln_build_string(op, expression));
}

/* ---- TfIdfVectorizer ---- */

/* A token is the last place of its word in the pool. */
typedef struct trie {
  kiln_map by_edge; /* points into `columns` */
  int64_t *edges;
  int32_t *columns;
  size_t count;
  int64_t width;
} trie;

static void add_ngram(trie *t, const int32_t *tokens, size_t length, int32_t column) {
  int32_t at = -1;
  for (size_t i = 0; i < length; i++) {
    int64_t *edge = &t->edges[t->count];
    *edge = kiln_ngram_edge(at, tokens[i]);
    int32_t *known = kiln_map_get(&t->by_edge, edge, sizeof *edge);
    if (!known) {
      known = &t->columns[t->count++];
      *known = -1;
      kiln_map_put(&t->by_edge, edge, sizeof *edge, known);
    }
    at = (int32_t)(known - t->columns);
  }
  t->columns[at] = column;
}

static kiln_status *fill_trie(const kiln_lowering *op, const int32_t *tokens, size_t count,
                              trie *t) {
  const kiln_list starts = LIST(op, "ngram_counts"), columns = LIST(op, "ngram_indexes");
  const int64_t least = kiln_attr_int(&op->node, "min_gram_length", 0);
  const int64_t most = kiln_attr_int(&op->node, "max_gram_length", 0);
  if (least < 1 || most < least || most > KILN_LONGEST_NGRAM)
    return kiln_invalid("counts n-grams of %" PRId64 " to %" PRId64
                        " tokens; expected a range within 1 to %d",
                        least, most, KILN_LONGEST_NGRAM);
  for (size_t i = 0; i < columns.count; i++) {
    const int64_t column = kiln_list_integer(columns, i);
    if (column < 0 || column >= INT32_MAX)
      return kiln_invalid("'ngram_indexes' holds %" PRId64 "; expected a column", column);
    t->width = KILN_MAX(t->width, column + 1);
  }
  for (size_t length = 1, ngram = 0; length <= starts.count; length++) {
    const size_t first = (size_t)kiln_list_integer(starts, length - 1);
    const size_t end = length < starts.count ? (size_t)kiln_list_integer(starts, length) : count;
    if (first > end || end > count || (end - first) % length ||
        (end - first) / length > columns.count - ngram)
      return kiln_invalid("'ngram_counts', 'ngram_indexes' and the pool disagree on the %zu-grams",
                          length);
    for (size_t at = first; at < end; at += length, ngram++)
      if (length >= (size_t)least && length <= (size_t)most)
        add_ngram(t, tokens + at, length, (int32_t)kiln_list_integer(columns, ngram));
  }
  return NULL;
}

/* The Tokens node that gives each row of `x` from one document, if its padding counts for nothing.
 * Converters put a Flatten between the two. */
static const kiln_node *sole_tokenizer(const kiln_value *x, const kiln_key_index *words) {
  const kiln_node *node = x->producer;
  const bool flattens = node && node->op == &kiln_op_flatten && kiln_attr_int(node, "axis", 1) == 1;
  if (flattens) node = node->inputs[0]->producer;
  if (!node || node->op != &kiln_op_tokens || kiln_attr_int(node, "mark", 0)) return NULL;
  const kiln_shape *documents = &node->inputs[0]->fact.shape;
  if (documents->rank != 1 &&
      !(flattens && documents->rank == 2 && kiln_dim_is(documents->dims[1], 1)))
    return NULL;
  const char *pad = kiln_attr_string(node, "pad", "");
  int32_t place;
  kiln_key_index_find(words, &(kiln_string){pad, strlen(pad)}, 1, &place);
  return place < 0 ? node : NULL;
}

static kiln_value *count_ngrams(kiln_lowering *op, kiln_list pool) {
  kiln_arena *arena = op->import->scratch;
  const kiln_view words = {pool.type, 1, {(int64_t)pool.count}, pool.count, (void *)pool.data};
  const kiln_key_index *index =
      kiln_key_index_build(&words, kiln_arena_alloc(arena, kiln_key_index_bytes(&words), 1));
  int32_t *tokens = KILN_NEW(arena, int32_t, pool.count);
  kiln_key_index_find(index, pool.data, pool.count, tokens);
  trie t = {
      {.arena = arena}, KILN_NEW(arena, int64_t, pool.count), KILN_NEW(arena, int32_t, pool.count)};
  kiln_failed(op, fill_trie(op, tokens, pool.count, &t));
  kiln_value *x = op->node.inputs[0], *keys = kiln_build_list(op, pool);
  kiln_value *edges = kiln_graph_add_ints(op->graph, t.edges, t.count);
  kiln_value *columns = kiln_build_list(op, (kiln_list){"", KILN_INT32, t.count, t.columns});

  const int64_t skip = kiln_attr_int(&op->node, "max_skip_count", 0);
  const kiln_node *source = !skip && pool.type == KILN_STRING ? sole_tokenizer(x, index) : NULL;
  if (source)
    return BUILD_WITH(op, "TokenCounts",
                      ATTRS(AS_INT("width", t.width), *kiln_attr_find(source, "separates"),
                            *kiln_attr_find(source, "min_characters")),
                      BUILD(op, "Reshape", source->inputs[0], INTS(op, -1)), source->inputs[1],
                      keys, edges, columns);
  if (x->fact.type == KILN_INT32) x = kiln_build_cast(op, x, KILN_INT64);
  return BUILD_WITH(op, "NgramCounts", ATTRS(AS_INT("width", t.width), AS_INT("max_skip", skip)),
                    BUILD(op, "Lookup", x, keys), edges, columns);
}

/* The file lists weights in the order of the pool. */
static kiln_value *by_column(kiln_lowering *op, kiln_value *counts, kiln_list weights) {
  const kiln_list columns = LIST(op, "ngram_indexes");
  kiln_list_has(op, weights, columns.count);
  kiln_value *zeros = BUILD(op, "ConstantOfShape", kiln_build_size(op, counts, -1));
  return BUILD(op, "ScatterElements", zeros, kiln_build_list(op, columns),
               kiln_build_list(op, weights));
}

static void lower_tf_idf(kiln_lowering *op) {
  enum { TF, IDF };
  static const char *const modes[] = {"TF", "IDF", "TFIDF", NULL};
  const int mode = kiln_ml_choice(op, "mode", modes);
  const kiln_list pool = LIST(op, "pool_strings", "pool_int64s"), weights = LIST(op, "weights");
  if (!pool.count) kiln_failed(op, kiln_invalid("has no pool of n-grams; expected one"));
  if (op->status) return;
  kiln_value *y = count_ngrams(op, pool);
  if (mode == IDF) y = BUILD(op, "Sign", y);
  if (mode != TF && weights.count) y = BUILD(op, "Mul", y, by_column(op, y, weights));
  op->node.outputs[0] = y;
}

const kiln_composite kiln_onnx_text_lowerings[] = {
    {{"RegexFullMatch", 1, 1, .attrs = KILN_ATTRS(A_STRING("pattern"))},
     lower_full_match,
     "FullMatch"},
    {{"StringNormalizer", 1, 1,
      .attrs = KILN_ATTRS(A_STRING("case_change_action"), AN_INT("is_case_sensitive"),
                          A_STRING("locale"), SOME_STRINGS("stopwords"))},
     lower_normalizer,
     "ChangeCase"},
    {{"TfIdfVectorizer", 1, 1,
      .attrs = KILN_ATTRS(A_STRING("mode"), AN_INT("min_gram_length"), AN_INT("max_gram_length"),
                          AN_INT("max_skip_count"), SOME_INTS("ngram_counts"),
                          SOME_INTS("ngram_indexes"), SOME_INTS("pool_int64s"),
                          SOME_STRINGS("pool_strings"), SOME_FLOATS("weights"))},
     lower_tf_idf,
     "Lookup NgramCounts"},
    {{0}},
};

const kiln_composite kiln_onnx_microsoft_text_lowerings[] = {
    {{"Tokenizer", 1, 1,
      .attrs = KILN_ATTRS(AN_INT("mark"), AN_INT("mincharnum"), A_STRING("pad_value"),
                          SOME_STRINGS("separators"), A_STRING("tokenexp"))},
     lower_tokenizer,
     "Tokens"},
    {{0}},
};
