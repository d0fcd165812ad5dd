/* Operators that need a library. Importers' builders find them by name, as they do the engine's
 * own; nodes carry their descriptors, so the engine never refers to this list. Thread-safe.
 *
 * ChangeCase(x)
 *   To lower case, or to upper if `upper` is 1.
 * FullMatch(x, pattern)
 *   Whether each string matches the constant regular expression from end to end.
 * Tokens(x, patterns)
 *   Each string's tokens on a new last axis, padded with `pad`, and between "\2" and "\3" if `mark`
 *   is 1. Tokens are the matches of the one pattern; or, if `separates` is 1, what lies between the
 *   matches of any; or, if there is none, characters. They have at least `min_characters`.
 * TokenCounts(x, patterns, words, edges, columns)
 *   Tokens, a Lookup in `words` and NgramCounts in one, with no size that depends on the text. */
#ifndef KILN_STEPS_LIST_H
#define KILN_STEPS_LIST_H

#include "ops/op.h"

// clang-format off
#define KILN_STEP_OPS(X) \
  X(change_case) X(full_match) X(token_counts) X(tokens) \
  /* end */
// clang-format on

#define KILN_DECLARE_OP(id) extern const kiln_op kiln_op_##id;
KILN_STEP_OPS(KILN_DECLARE_OP)
#undef KILN_DECLARE_OP

/* Ends with NULL. */
extern const kiln_op *const kiln_step_ops[];

#endif
