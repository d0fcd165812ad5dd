/* RegexReplace. */
#include "ops/batch.h"
#include "ops/features/spelling.h"
#include "ops/items.h"
#include "ops/math/types.h"
#include "steps/list.h"
#include "steps/regex.h"
#include "steps/utf8.h"

enum { X, PATTERN };

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

static kiln_status *infer_replace(const kiln_infer *infer) {
  KILN_TRY(kiln_expect_types(infer, X, KILN_STRINGS));
  KILN_TRY(kiln_expect_one_element(infer, PATTERN));
  const char *rewrite = kiln_attr_string(infer->node, "rewrite", "");
  for (const char *at = strchr(rewrite, '\\'); at; at = strchr(at + 2, '\\'))
    if (at[1] != '\\' && !is_digit(at[1]))
      return kiln_invalid("in the rewrite '%s', expected a digit or '\\' after each '\\'", rewrite);
  infer->out[0] = (kiln_fact){KILN_STRING, infer->in[X]->shape};
  return kiln_regexes_check(infer, PATTERN);
}

typedef struct replacer {
  const kiln_regexes *regex;
  const char *rewrite;
  bool only_first;
  kiln_matcher *matcher;
  kiln_spelling spelling;
} replacer;

static void spell_rewrite(replacer *r, kiln_string text) {
  for (const char *at = r->rewrite; *at; at++) {
    const bool is_group = *at == '\\' && is_digit(*++at);
    kiln_spell(&r->spelling,
               is_group ? kiln_matcher_group(r->matcher, text, *at - '0') : (kiln_string){at, 1});
  }
}

/* As in RE2, an empty match does not count where the last one ended. */
static kiln_status *replace(replacer *r, kiln_string text, kiln_string *out) {
  KILN_TRY(kiln_check_utf8(text));
  if (!text.size) text.data = "";
  size_t copied = 0;
  bool found = false;
  for (size_t from = 0; from <= text.size && !(found && r->only_first);) {
    kiln_string match;
    KILN_TRY(kiln_regex_search(r->regex, 0, r->matcher, text, from, &match));
    if (!match.data) break;
    const size_t start = (size_t)(match.data - text.data);
    if (match.size || !found || start > copied) {
      kiln_spell(&r->spelling, (kiln_string){text.data + copied, start - copied});
      spell_rewrite(r, text);
      copied = start + match.size;
      found = true;
    }
    from = match.size ? copied : kiln_utf8_next(text, start);
  }
  if (found) kiln_spell(&r->spelling, (kiln_string){text.data + copied, text.size - copied});
  *out = found ? kiln_spelling_keep(&r->spelling) : text;
  return NULL;
}

static kiln_status *replace_items(const kiln_call *call, const void *regex, kiln_range items) {
  replacer r = {regex, kiln_attr_string(call->node, "rewrite", ""),
                kiln_attr_int(call->node, "only_first", 0), NULL, kiln_spelling_of(call)};
  KILN_TRY(kiln_matcher_create(&r.matcher));
  kiln_status *status = NULL;
  for (size_t i = items.begin; i < items.end && !status; i++)
    status =
        replace(&r, ((const kiln_string *)call->in[X].data)[i], (kiln_string *)call->out->data + i);
  kiln_matcher_destroy(r.matcher);
  kiln_status *spelled = kiln_spelling_end(&r.spelling);
  if (!status) return spelled;
  kiln_status_free(spelled);
  return status;
}

static kiln_status *reference(const kiln_call *call) {
  kiln_regexes *regex;
  KILN_TRY(kiln_regexes_create(&call->in[PATTERN], KILN_REGEX_FIRST, &regex));
  kiln_status *status = replace_items(call, regex, kiln_all_elements(call));
  kiln_regexes_destroy(regex);
  return status;
}

static kiln_status *plan(const kiln_planning *planning, kiln_step *step) {
  const kiln_regexes *regex;
  KILN_TRY(kiln_regexes_pack(planning, PATTERN, KILN_REGEX_FIRST, &regex));
  kiln_plan_items(planning, step, "regex", replace_items, regex,
                  kiln_view_count(planning->call.out), 150);
  return NULL;
}

const kiln_op kiln_op_regex_replace = {
    .name = "RegexReplace",
    .min_inputs = 2,
    .max_inputs = 2,
    .flags = KILN_OP_INTERNAL,
    .attrs = KILN_ATTRS({"rewrite", KILN_ATTR_STRING}, {"only_first", KILN_ATTR_INT}),
    .infer = infer_replace,
    .reference = reference,
    .plan = plan,
    .batch = kiln_batch_kept,
};
