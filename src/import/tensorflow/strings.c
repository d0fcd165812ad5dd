/* Operators on strings. */
#include "import/tensorflow/ragged.h"
#include "import/tensorflow/text.h"

/* An attribute that becomes one of the graph's, which end at a zero byte. */
static const char *text_attr(kiln_lowering *op, const char *name) {
  const tf_value *value = kiln_tf_attr_of_kind(op, name, KILN__TF__VALUE__KIND_S);
  const char *text = kiln_tf_string(op, name, "");
  if (value && strlen(text) != value->s.len)
    kiln_failed(op, kiln_unsupported("attribute '%s' has a zero byte", name));
  return text;
}

/* ---- Numbers and hashes ---- */

static void lower_as_string(kiln_lowering *op) {
  kiln_value *x = op->node.inputs[0];
  const kiln_type type = kiln_tf_type(op, "T", KILN_UNDEFINED);
  const int64_t width = kiln_tf_int(op, "width", -1), precision = kiln_tf_int(op, "precision", -1);
  const char *flag = text_attr(op, "fill");
  const char *conversion = kiln_tf_bool(op, "shortest", false)     ? "g"
                           : kiln_tf_bool(op, "scientific", false) ? "e"
                                                                   : "f";
  if (type == KILN_STRING && width > 0)
    kiln_failed(op, kiln_unsupported("padding strings to a width is not supported"));
  if (type == KILN_STRING)
    op->node.outputs[0] = x;
  else if (type == KILN_BOOL)
    op->node.outputs[0] = BUILD(op, "Where", x, kiln_tf_string_scalar(op, "true"),
                                kiln_tf_string_scalar(op, "false"));
  else if (!kiln_type_is_float(type) && width <= 0 && !*flag)
    op->node.outputs[0] = BUILD(op, "FormatNumbers", x);
  else
    op->node.outputs[0] =
        BUILD_WITH(op, "FormatNumbers",
                   ATTRS(AS_STRING("flag", flag), AS_STRING("conversion", conversion),
                         AS_INT("width", width), AS_INT("precision", precision)),
                   x);
}

static void lower_to_number(kiln_lowering *op) {
  op->node.outputs[0] =
      kiln_build_cast(op, op->node.inputs[0], kiln_tf_type(op, "out_type", KILN_FLOAT32));
}

/* HashBucket takes integers for their text, which then need not be made. */
static kiln_value *without_formatting(kiln_value *text) {
  const kiln_node *node = text->producer;
  if (!node || node->op != &kiln_op_format_numbers || node->attr_count) return text;
  const kiln_type type = node->inputs[0]->fact.type;
  return type == KILN_INT32 || type == KILN_INT64 ? node->inputs[0] : text;
}

static void lower_hash(kiln_lowering *op) {
  const tf_list *key = kiln_tf_list(op, "key");
  kiln_attr attrs[] = {
      AS_STRING("hash", kiln_tf_operator_of(op)->variant), AS_INTS("key", key->i, key->n_i), {0}};
  if (!key->n_i) attrs[1].name = NULL;
  kiln_value *buckets = BUILD(op, "Squeeze", INTS(op, kiln_tf_int(op, "num_buckets", 0)));
  op->node.outputs[0] =
      BUILD_WITH(op, "HashBucket", attrs, without_formatting(op->node.inputs[0]), buckets);
}

/* ---- Joining and splitting ---- */

static void lower_join(kiln_lowering *op) {
  const char *separator = text_attr(op, "separator");
  kiln_value *joined = op->node.inputs[0];
  for (int i = 1; i < op->node.input_count; i++) {
    if (*separator)
      joined = BUILD(op, "StringConcat", joined, kiln_tf_string_scalar(op, separator));
    joined = BUILD(op, "StringConcat", joined, op->node.inputs[i]);
  }
  op->node.outputs[0] = joined;
}

static kiln_value *join_rows(kiln_lowering *op, kiln_value *x, kiln_value *splits) {
  return BUILD_WITH(op, "JoinStrings",
                    ATTRS(AS_STRING("separator", text_attr(op, "separator")),
                          AS_INT("skips_leading", kiln_is(op->type, "UnsortedSegmentJoin"))),
                    x, splits);
}

/* Axes are joined in the order that they are listed. */
static void lower_reduce_join(kiln_lowering *op) {
  kiln_value *x = op->node.inputs[0];
  int64_t axes[KILN_MAX_RANK], order[KILN_MAX_RANK];
  const int count = kiln_tf_ints(op, op->node.inputs[1], "the axes", axes, KILN_MAX_RANK);
  if (!kiln_has_rank(op, x, "the strings", count, KILN_MAX_RANK)) return;
  const int rank = x->fact.shape.rank;
  unsigned joined = 0;
  for (int i = 0, axis; i < count; i++) {
    if (kiln_failed(op, kiln_resolve_axis(axes[i], rank, &axis))) return;
    joined |= 1u << axis;
    order[rank - 1 - i] = axis;
  }
  for (int axis = 0, kept = 0; axis < rank && kept < rank - count; axis++)
    if (!(joined >> axis & 1)) order[kept++] = axis;
  x = kiln_build_transpose(op, x, order, rank);
  for (int i = 0; i < count; i++) x = join_rows(op, x, NULL);
  if (count && kiln_tf_bool(op, "keep_dims", false))
    x = BUILD(op, "Unsqueeze", x, kiln_graph_add_ints(op->graph, axes, (size_t)count));
  op->node.outputs[0] = x;
}

static void lower_segment_join(kiln_lowering *op) {
  kiln_value *const *in = op->node.inputs;
  if (!kiln_has_rank(op, in[0], "the strings", 1, 1)) return;
  kiln_value *order =
      BUILD(op, "SparseOrder", BUILD(op, "Unsqueeze", kiln_tf_wide(op, in[1]), INTS(op, 1)));
  op->node.outputs[0] =
      join_rows(op, BUILD(op, "Gather", in[0], order), kiln_tf_row_splits(op, in[1], in[2]));
}

static void lower_split(kiln_lowering *op) {
  const bool at_bytes = kiln_is(op->type, "StringSplit");
  const tf_ragged parts =
      kiln_tf_build_ragged(op, "SplitStrings",
                           ATTRS(AS_STRING("at", at_bytes ? "bytes" : "text"),
                                 AS_INT("skip_empty", kiln_tf_bool(op, "skip_empty", at_bytes)),
                                 AS_INT("most", kiln_tf_int(op, "maxsplit", -1))),
                           op->node.inputs, 2);
  kiln_tf_give_sparse(op, kiln_tf_ragged_to_sparse(op, parts));
}

static void lower_ngrams(kiln_lowering *op) {
  kiln_value *const *in = op->node.inputs;
  const tf_list *widths = kiln_tf_list(op, "ngram_widths");
  const tf_ragged ngrams = kiln_tf_build_ragged(
      op, "JoinNgrams",
      ATTRS(AS_INTS("widths", widths->i, widths->n_i),
            AS_STRING("separator", text_attr(op, "separator")),
            AS_STRING("left", text_attr(op, "left_pad")),
            AS_STRING("right", text_attr(op, "right_pad")),
            AS_INT("padding", kiln_tf_int(op, "pad_width", 0)),
            AS_INT("keeps_short", kiln_tf_bool(op, "preserve_short_sequences", false))),
      VALUES(in[0], kiln_tf_wide(op, in[1])));
  op->node.outputs[0] = ngrams.values;
  op->node.outputs[1] = kiln_build_cast(op, ngrams.splits, kiln_tf_type(op, "Tsplits", KILN_INT64));
}

/* ---- Editing ---- */

static void lower_case(kiln_lowering *op) {
  kiln_tf_expect_default(op, "encoding", "utf-8");
  op->node.outputs[0] =
      BUILD_WITH(op, "ChangeCase",
                 ATTRS(AS_INT("upper", kiln_is(op->type, "StringUpper")), AS_INT("full", 1),
                       AS_INT("ascii", !*kiln_tf_string(op, "encoding", ""))),
                 op->node.inputs[0]);
}

static void lower_in_units(kiln_lowering *op) {
  const bool in_characters = kiln_is(kiln_tf_string(op, "unit", ""), "UTF8_CHAR");
  if (!in_characters) kiln_tf_expect_default(op, "unit", "BYTE");
  kiln_value **in = op->node.inputs;
  if (in_characters && op->node.input_count == 3) /* a negative length takes none of them */
    in[2] = BUILD(op, "Max", in[2], kiln_build_scalar_like(op, in[2], 0));
  kiln_value *y =
      kiln_build(op, kiln_tf_operator_of(op)->runs_as, INT_ATTR("characters", in_characters),
                 op->node.inputs, op->node.input_count);
  op->node.outputs[0] = kiln_is(op->type, "StringLength") ? kiln_build_cast(op, y, KILN_INT32) : y;
}

/* The static operators have it as an attribute, and the others as an input. */
static const char *argument(kiln_lowering *op, int index, const char *name) {
  if (op->node.input_count == 1) return text_attr(op, name);
  return kiln_tf_constant_text(op, op->node.inputs[index], name);
}

static void lower_full_match(kiln_lowering *op) {
  op->node.outputs[0] = BUILD(op, "FullMatch", op->node.inputs[0],
                              kiln_tf_string_scalar(op, argument(op, 1, "pattern")));
}

static void lower_replace(kiln_lowering *op) {
  op->node.outputs[0] =
      BUILD_WITH(op, "RegexReplace",
                 ATTRS(AS_STRING("rewrite", argument(op, 2, "rewrite")),
                       AS_INT("only_first", !kiln_tf_bool(op, "replace_global", true))),
                 op->node.inputs[0], kiln_tf_string_scalar(op, argument(op, 1, "pattern")));
}

/* ---- Unicode ---- */

#define ERROR_POLICY(op)                                        \
  AS_STRING("errors", kiln_tf_string(op, "errors", "replace")), \
      AS_INT("replacement", kiln_tf_int(op, "replacement_char", 0xfffd))

static void expect_utf8(kiln_lowering *op, const char *name) {
  const char *encoding = kiln_tf_string(op, name, "");
  if (strcasecmp(encoding, "utf-8") != 0 && strcasecmp(encoding, "utf8") != 0)
    kiln_failed(op,
                kiln_unsupported("the encoding '%s' is not supported: only UTF-8 is", encoding));
}

static void lower_decode(kiln_lowering *op) {
  kiln_value *results[3];
  expect_utf8(op, "input_encoding");
  const bool replaces = kiln_tf_bool(op, "replace_control_characters", false);
  kiln_build_many(op, "DecodeUtf8", ATTRS(ERROR_POLICY(op), AS_INT("replaces_controls", replaces)),
                  op->node.inputs, 1, results, 3);
  results[0] = kiln_build_cast(op, results[0], kiln_tf_type(op, "Tsplits", KILN_INT64));
  for (int i = 0; i < op->node.output_count; i++) op->node.outputs[i] = results[i];
}

static void lower_encode(kiln_lowering *op) {
  expect_utf8(op, "output_encoding");
  op->node.outputs[0] =
      join_rows(op, BUILD_WITH(op, "EncodeUtf8", ATTRS(ERROR_POLICY(op)), op->node.inputs[0]),
                kiln_tf_wide(op, op->node.inputs[1]));
}

#define DECODE_ATTRS "input_encoding errors replacement_char replace_control_characters"

const kiln_tf_operator kiln_tf_string_operators[] = {
    {"AsString", 1, 1, lower_as_string, "FormatNumbers",
     "precision scientific shortest width fill"},
    {"ReduceJoin", 2, 2, lower_reduce_join, "JoinStrings", "keep_dims separator"},
    {"RegexFullMatch", 2, 2, lower_full_match, "FullMatch"},
    {"RegexReplace", 3, 3, lower_replace, "RegexReplace", "replace_global"},
    {"StaticRegexFullMatch", 1, 1, lower_full_match, "FullMatch", "pattern"},
    {"StaticRegexReplace", 1, 1, lower_replace, "RegexReplace", "pattern rewrite replace_global"},
    {"StringJoin", 1, KILN_VARIADIC, lower_join, "StringConcat", "separator"},
    {"StringLength", 1, 1, lower_in_units, "StringLength", "unit"},
    {"StringLower", 1, 1, lower_case, "ChangeCase", "encoding"},
    {"StringNGrams", 2, 2, lower_ngrams, "JoinNgrams",
     "separator ngram_widths left_pad right_pad pad_width preserve_short_sequences",
     "ngrams ngrams_splits"},
    {"StringSplit", 2, 2, lower_split, "SplitStrings RaggedPositions", "skip_empty",
     "indices values shape"},
    {"StringSplitV2", 2, 2, lower_split, "SplitStrings RaggedPositions", "maxsplit",
     "indices values shape"},
    {"StringStrip", 1, 1, lower_in_units, "Strip"},
    {"StringToHashBucket", 1, 1, lower_hash, "HashBucket", "num_buckets", .variant = "murmur"},
    {"StringToHashBucketFast", 1, 1, lower_hash, "HashBucket", "num_buckets", .variant = "farm"},
    {"StringToHashBucketStrong", 1, 1, lower_hash, "HashBucket", "num_buckets key",
     .variant = "sip"},
    {"StringToNumber", 1, 1, lower_to_number, "Cast"},
    {"StringUpper", 1, 1, lower_case, "ChangeCase", "encoding"},
    {"Substr", 3, 3, lower_in_units, "Substring", "unit"},
    {"UnicodeDecode", 1, 1, lower_decode, "DecodeUtf8", DECODE_ATTRS, "row_splits char_values"},
    {"UnicodeDecodeWithOffsets", 1, 1, lower_decode, "DecodeUtf8", DECODE_ATTRS,
     "row_splits char_values char_to_byte_starts"},
    {"UnicodeEncode", 2, 2, lower_encode, "EncodeUtf8 JoinStrings",
     "errors output_encoding replacement_char"},
    {"UnsortedSegmentJoin", 3, 3, lower_segment_join, "JoinStrings", "separator"},
    {0},
};
