#include "ops/batch.h"
#include "ops/items.h"
#include "ops/math/types.h"
#include "steps/regex.h"
#include "steps/utf8.h"

enum { X, PATTERN };

static kiln_status *match_infer(const kiln_infer *infer) {
  KILN_TRY(kiln_expect_types(infer, X, KILN_STRINGS));
  KILN_TRY(kiln_expect_one_element(infer, PATTERN));
  infer->out[0] = (kiln_fact){KILN_BOOL, infer->in[X]->shape};
  return kiln_regexes_check(infer, PATTERN);
}

static kiln_status *match_items(const kiln_call *call, const void *regex, kiln_range items) {
  kiln_matcher *matcher;
  kiln_status *status = kiln_matcher_create(&matcher);
  for (size_t i = items.begin; i < items.end && !status; i++) {
    const kiln_string text = ((const kiln_string *)call->in[X].data)[i];
    kiln_string match = {0};
    status = kiln_check_utf8(text);
    if (!status) status = kiln_regex_search(regex, 0, matcher, text, 0, &match);
    ((bool *)call->out->data)[i] = match.data != NULL;
  }
  kiln_matcher_destroy(matcher);
  return status;
}

static kiln_status *match_reference(const kiln_call *call) {
  kiln_regexes *regex;
  KILN_TRY(kiln_regexes_create(&call->in[PATTERN], KILN_REGEX_WHOLE, &regex));
  kiln_status *status = match_items(call, regex, kiln_all_elements(call));
  kiln_regexes_destroy(regex);
  return status;
}

static kiln_status *match_plan(const kiln_planning *planning, kiln_step *step) {
  const kiln_regexes *regex;
  KILN_TRY(kiln_regexes_pack(planning, PATTERN, KILN_REGEX_WHOLE, &regex));
  kiln_plan_items(planning, step, "regex", match_items, regex, kiln_view_count(planning->call.out),
                  60);
  return NULL;
}

const kiln_op kiln_op_full_match = {
    .name = "FullMatch",
    .min_inputs = 2,
    .max_inputs = 2,
    .flags = KILN_OP_INTERNAL,
    .infer = match_infer,
    .reference = match_reference,
    .plan = match_plan,
    .batch = kiln_batch_kept,
};
