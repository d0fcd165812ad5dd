/* PCRE2 has two matchers. The quick one backtracks, which can take exponential time, so it gets a
 * limit; past that the other takes over, which follows all alternatives at once as RE2 does. */
#include "steps/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdlib.h>
#include <string.h>

enum { BACKTRACKING_LIMIT = 100000, HEAP_LIMIT_KIB = 16 * 1024, WORKSPACE_INTS = 8192 };

enum { GROUPS = 10 }; /* the whole match, and nine more */

typedef struct regex {
  pcre2_code *code;
  bool backtracks; /* that gives the match which the mode asks for */
  bool is_compiled_to_machine_code;
} regex;

struct kiln_regexes {
  kiln_regex_mode mode;
  size_t count;
  regex items[];
};

struct kiln_matcher {
  pcre2_match_data *data;
  pcre2_match_context *limits;
  int groups_set; /* by the last match */
  int workspace[WORKSPACE_INTS];
};

/* With no choice but one greedy repetition, the first match is the longest. */
static bool first_is_longest(kiln_string pattern) {
  int repetitions = 0;
  for (size_t i = 0; i < pattern.size; i++) {
    const char c = pattern.data[i];
    if (c == '|') return false;
    repetitions += c == '*' || c == '+' || c == '?' || c == '{';
    i += c == '\\';
  }
  return repetitions <= 1;
}

static kiln_status *describe(kiln_code code, int error) {
  PCRE2_UCHAR message[128];
  pcre2_get_error_message(error, message, sizeof message);
  return kiln_errorf(code, "%s", (const char *)message);
}

static kiln_status *compile(kiln_string pattern, kiln_regex_mode mode, regex *out) {
  const uint32_t anchors = mode == KILN_REGEX_WHOLE ? PCRE2_ANCHORED | PCRE2_ENDANCHORED : 0;
  const char *text = pattern.size ? pattern.data : "";
  int error;
  size_t offset;
  out->code = pcre2_compile((PCRE2_SPTR)text, pattern.size,
                            PCRE2_UTF | PCRE2_DOLLAR_ENDONLY | PCRE2_NEVER_BACKSLASH_C | anchors,
                            &error, &offset, NULL);
  if (!out->code)
    return kiln_status_wrap(describe(KILN_INVALID_ARGUMENT, error),
                            "the regular expression '%.*s', at offset %zu",
                            (int)KILN_MIN(pattern.size, 200), text, offset);
  out->backtracks = mode != KILN_REGEX_LONGEST || first_is_longest(pattern);
  return NULL;
}

static kiln_status *create(const kiln_view *patterns, kiln_regex_mode mode, kiln_regexes **out) {
  const size_t count = kiln_view_count(patterns);
  kiln_regexes *all = *out = calloc(1, sizeof *all + count * sizeof(regex));
  if (!all) return kiln_out_of_memory();
  *all = (kiln_regexes){mode, count};
  kiln_status *status = NULL;
  for (size_t i = 0; i < count && !status; i++)
    status = compile(((const kiln_string *)patterns->data)[i], mode, &all->items[i]);
  if (!status) return NULL;
  kiln_regexes_destroy(all);
  *out = NULL;
  return status;
}

kiln_status *kiln_regexes_create(const kiln_view *patterns, kiln_regex_mode mode,
                                 kiln_regexes **out) {
  KILN_TRY(create(patterns, mode, out));
  for (regex *r = (*out)->items; r < (*out)->items + (*out)->count; r++) {
    size_t bytes = 0;
    if (r->backtracks && pcre2_jit_compile(r->code, PCRE2_JIT_COMPLETE) == 0)
      pcre2_pattern_info(r->code, PCRE2_INFO_JITSIZE, &bytes);
    r->is_compiled_to_machine_code = bytes > 0;
  }
  return NULL;
}

void kiln_regexes_destroy(kiln_regexes *regexes) {
  for (size_t i = 0; regexes && i < regexes->count; i++) pcre2_code_free(regexes->items[i].code);
  free(regexes);
}

kiln_status *kiln_regexes_check(const kiln_infer *infer, int input) {
  const kiln_fact *fact = infer->in[input];
  if (fact->type != KILN_STRING || !kiln_value_is_constant(infer->node->inputs[input]))
    return kiln_unsupported("the regular expression must be a constant string");
  if (infer->bindings) return NULL;
  const kiln_view patterns = kiln_view_of(fact);
  kiln_regexes *regexes;
  KILN_TRY(create(&patterns, KILN_REGEX_FIRST, &regexes));
  kiln_regexes_destroy(regexes);
  return NULL;
}

typedef struct source {
  const kiln_view *patterns;
  kiln_regex_mode mode;
} source;

/* The shape rule has compiled them before, so only memory can be lacking. */
static void fill(const void *argument, size_t part, void *packed) {
  (void)part;
  const source *s = argument;
  kiln_status_free(kiln_regexes_create(s->patterns, s->mode, packed));
}

static void release(void *packed) { kiln_regexes_destroy(*(kiln_regexes **)packed); }

kiln_status *kiln_regexes_pack(const kiln_planning *planning, int input, kiln_regex_mode mode,
                               const kiln_regexes **out) {
  const source s = {&planning->call.in[input], mode};
  const kiln_pack_request request = {input, "regexes", {mode}, sizeof(void *),
                                     1,     fill,      &s,     release};
  const void *packed;
  KILN_TRY(planning->pack(planning, &request, &packed));
  *out = *(kiln_regexes *const *)packed;
  return *out ? NULL : kiln_out_of_memory();
}

kiln_status *kiln_matcher_create(kiln_matcher **out) {
  kiln_matcher *matcher = *out = malloc(sizeof *matcher);
  if (!matcher) return kiln_out_of_memory();
  matcher->data = pcre2_match_data_create(GROUPS, NULL);
  matcher->limits = pcre2_match_context_create(NULL);
  if (!matcher->data || !matcher->limits) {
    kiln_matcher_destroy(matcher);
    *out = NULL;
    return kiln_out_of_memory();
  }
  pcre2_set_heap_limit(matcher->limits, HEAP_LIMIT_KIB);
  return NULL;
}

void kiln_matcher_destroy(kiln_matcher *matcher) {
  if (!matcher) return;
  pcre2_match_data_free(matcher->data);
  pcre2_match_context_free(matcher->limits);
  free(matcher);
}

kiln_status *kiln_regex_search(const kiln_regexes *regexes, size_t which, kiln_matcher *matcher,
                               kiln_string text, size_t from, kiln_string *match) {
  const regex *r = &regexes->items[which];
  const char *data = text.data ? text.data : ""; /* the match must point into the text */
  int result = PCRE2_ERROR_MATCHLIMIT;
  pcre2_set_match_limit(matcher->limits,
                        (uint32_t)KILN_MIN(BACKTRACKING_LIMIT + 16 * text.size, UINT32_MAX));
  if (r->backtracks)
    result = (r->is_compiled_to_machine_code ? pcre2_jit_match : pcre2_match)(
        r->code, (PCRE2_SPTR)data, text.size, from, PCRE2_NO_UTF_CHECK, matcher->data,
        matcher->limits);
  if (result < PCRE2_ERROR_NOMATCH && regexes->mode != KILN_REGEX_FIRST)
    result = pcre2_dfa_match(r->code, (PCRE2_SPTR)data, text.size, from, PCRE2_NO_UTF_CHECK,
                             matcher->data, matcher->limits, matcher->workspace, WORKSPACE_INTS);
  *match = (kiln_string){0};
  if (result == PCRE2_ERROR_NOMATCH) return NULL;
  if (result < 0)
    return kiln_status_wrap(describe(KILN_RESOURCE_EXHAUSTED, result),
                            "matching a regular expression to %zu bytes", text.size);
  matcher->groups_set = result ? result : GROUPS;
  *match = kiln_matcher_group(matcher, (kiln_string){data, text.size}, 0);
  return NULL;
}

kiln_string kiln_matcher_group(const kiln_matcher *matcher, kiln_string text, int group) {
  const size_t *span = pcre2_get_ovector_pointer(matcher->data) + 2 * (size_t)group;
  if (group >= matcher->groups_set || span[0] == PCRE2_UNSET) return (kiln_string){"", 0};
  return (kiln_string){text.data + span[0], span[1] - span[0]};
}
