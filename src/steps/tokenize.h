/* Cutting text into tokens, as the operators Tokens and TokenCounts do: see steps/list.h. */
#ifndef KILN_STEPS_TOKENIZE_H
#define KILN_STEPS_TOKENIZE_H

#include "steps/regex.h"

enum { KILN_TEXT_INPUT, KILN_PATTERNS_INPUT };

#define KILN_TOKENIZER_ATTRS \
  {"separates", KILN_ATTR_INT}, { "min_characters", KILN_ATTR_INT }

/* For one thread. */
typedef struct kiln_tokenizer {
  const kiln_regexes *patterns; /* in KILN_REGEX_LONGEST */
  size_t pattern_count, min_characters;
  bool separates;
  kiln_matcher *matcher;
  /* Gets each token, which is a view of the text. */
  void (*emit)(void *user, kiln_string token);
  void *user;
} kiln_tokenizer;

/* The checks of a shape rule on the text and the patterns. */
kiln_status *kiln_tokenizer_check(const kiln_infer *infer);
/* Sets all but `emit` and `user`. The caller destroys `matcher`. */
kiln_status *kiln_tokenizer_start(const kiln_node *node, const kiln_regexes *patterns,
                                  kiln_tokenizer *tokenizer);
kiln_status *kiln_tokenize(const kiln_tokenizer *tokenizer, kiln_string text);

#endif
