#include "steps/tokenize.h"

#include "ops/math/types.h"
#include "steps/utf8.h"

enum { MAX_SEPARATORS = 256 }; /* each is a level of recursion */

static size_t pattern_count(const kiln_node *node) {
  const kiln_view patterns = kiln_view_of(&node->inputs[KILN_PATTERNS_INPUT]->fact);
  return kiln_view_count(&patterns);
}

kiln_status *kiln_tokenizer_check(const kiln_infer *infer) {
  KILN_TRY(kiln_expect_types(infer, KILN_TEXT_INPUT, KILN_STRINGS));
  KILN_TRY(kiln_regexes_check(infer, KILN_PATTERNS_INPUT));
  const size_t count = pattern_count(infer->node);
  const size_t most = kiln_attr_int(infer->node, "separates", 0) ? MAX_SEPARATORS : 1;
  return count <= most ? NULL : kiln_invalid("has %zu patterns; expected at most %zu", count, most);
}

kiln_status *kiln_tokenizer_start(const kiln_node *node, const kiln_regexes *patterns,
                                  kiln_tokenizer *tokenizer) {
  tokenizer->patterns = patterns;
  tokenizer->pattern_count = pattern_count(node);
  tokenizer->min_characters = (size_t)KILN_MAX(kiln_attr_int(node, "min_characters", 1), 1);
  tokenizer->separates = kiln_attr_int(node, "separates", 0);
  return kiln_matcher_create(&tokenizer->matcher);
}

static bool is_long_enough(const kiln_tokenizer *t, kiln_string token) {
  size_t at = 0;
  for (size_t i = 1; i < t->min_characters && at < token.size; i++) at = kiln_utf8_next(token, at);
  return at < token.size;
}

static kiln_status *emit_matches(const kiln_tokenizer *t, kiln_string text) {
  for (size_t at = 0; at < text.size;) {
    kiln_string match;
    KILN_TRY(kiln_regex_search(t->patterns, 0, t->matcher, text, at, &match));
    if (!match.data) break;
    const size_t start = (size_t)(match.data - text.data);
    const bool is_token = is_long_enough(t, match);
    if (is_token) t->emit(t->user, match);
    at = is_token ? start + match.size : kiln_utf8_next(text, start);
  }
  return NULL;
}

/* Cuts at one separator, and hands each piece to the next. */
static kiln_status *emit_pieces(const kiln_tokenizer *t, size_t separator, kiln_string text) {
  if (!is_long_enough(t, text)) return NULL;
  if (separator == t->pattern_count) {
    t->emit(t->user, text);
    return NULL;
  }
  for (size_t at = 0; at < text.size;) {
    kiln_string gap;
    KILN_TRY(kiln_regex_search(t->patterns, separator, t->matcher, text, at, &gap));
    const size_t end = gap.data ? (size_t)(gap.data - text.data) : text.size;
    KILN_TRY(emit_pieces(t, separator + 1, (kiln_string){text.data + at, end - at}));
    at = gap.size ? end + gap.size : kiln_utf8_next(text, end);
  }
  return NULL;
}

kiln_status *kiln_tokenize(const kiln_tokenizer *t, kiln_string text) {
  KILN_TRY(kiln_check_utf8(text));
  if (t->pattern_count) return t->separates ? emit_pieces(t, 0, text) : emit_matches(t, text);
  for (size_t at = 0, next; at < text.size; at = next) {
    next = kiln_utf8_next(text, at);
    t->emit(t->user, (kiln_string){text.data + at, next - at});
  }
  return NULL;
}
