/* Operators that need a library. Importers' builders find them by name, as they do the engine's
 * own; nodes carry their descriptors, so the engine never refers to this list. Thread-safe.
 *
 * ChangeCase(x)
 *   To lower case, or to upper if `upper` is 1. With `ascii`, other bytes stay as they are.
 *   With `full`, a letter may become several, and a sigma that ends a word takes its final form.
 * DecodeUtf8(x), EncodeUtf8(x)
 *   From strings to the splits, int32 code points and byte offsets of their characters; and from
 *   each code point to a string. `errors` is replace, by `replacement`, ignore or strict.
 * FullMatch(x, pattern)
 *   Whether each string matches the constant regular expression from end to end.
 * ParseExample(examples, names, defaults...)
 *   The features with these names and `types`, from a list of serialized tf.train.Example. The
 * first ones have fixed `sizes` and a default each, which is empty if they are required; each gives
 * a matrix. Each of the others gives the splits and values of a ragged tensor. RegexReplace(x,
 * pattern) Puts `rewrite`, in which \0 to \9 stand for groups, in place of each match or
 * `only_first`. Tokens(x, patterns) Each string's tokens on a new last axis, padded with `pad`, and
 * between "\2" and "\3" if `mark` is 1. Tokens are the matches of the one pattern; or, if
 * `separates` is 1, what lies between the matches of any; or, if there is none, characters. They
 * have at least `min_characters`. TokenCounts(x, patterns, words, edges, columns) Tokens, a Lookup
 * in `words` and NgramCounts in one, with no size that depends on the text. */
#ifndef KILN_STEPS_LIST_H
#define KILN_STEPS_LIST_H

#include "ops/op.h"

// clang-format off
#define KILN_STEP_OPS(X) \
  X(change_case) X(full_match) X(token_counts) X(tokens) \
  X(decode_utf8) X(encode_utf8) X(parse_example) X(regex_replace) \
  /* end */
// clang-format on

#define KILN_DECLARE_OP(id) extern const kiln_op kiln_op_##id;
KILN_STEP_OPS(KILN_DECLARE_OP)
#undef KILN_DECLARE_OP

/* Ends with NULL. */
extern const kiln_op *const kiln_step_ops[];

#endif
