/* Rows are padded to the most tokens in the batch, so they do not stay apart. */
#include <string.h>

#include "ops/items.h"
#include "ops/tensor/rule.h"
#include "steps/tokenize.h"

typedef struct row {
  kiln_string *tokens; /* NULL to count them only */
  size_t count;
} row;

static void append(void *user, kiln_string token) {
  row *r = user;
  if (r->tokens) r->tokens[r->count] = token;
  r->count++;
}

/* Fills in rows of `*width`, or without `out`, raises that to what they need. */
static kiln_status *tokenize_rows(const kiln_node *node, const kiln_regexes *patterns,
                                  const kiln_string *texts, kiln_range rows, kiln_string *out,
                                  size_t *width) {
  const bool marks = kiln_attr_int(node, "mark", 0);
  const char *pad = kiln_attr_string(node, "pad", "");
  const kiln_string padding = {pad, strlen(pad)};
  row r;
  kiln_tokenizer tokenizer = {.emit = append, .user = &r};
  kiln_status *status = kiln_tokenizer_start(node, patterns, &tokenizer);
  for (size_t i = rows.begin; i < rows.end && !status; i++) {
    r = (row){out ? out + i * *width : NULL};
    if (marks) append(&r, (kiln_string){"\2", 1});
    status = kiln_tokenize(&tokenizer, texts[i]);
    if (marks) append(&r, (kiln_string){"\3", 1});
    if (r.count > (marks ? 2 : 0)) *width = KILN_MAX(*width, r.count);
    while (out && r.count < *width) append(&r, padding);
  }
  kiln_matcher_destroy(tokenizer.matcher);
  return status;
}

static kiln_status *tokenize_all(const kiln_node *node, const kiln_view *texts,
                                 const kiln_view *patterns, kiln_string *out, size_t *width) {
  kiln_regexes *compiled;
  KILN_TRY(kiln_regexes_create(patterns, KILN_REGEX_LONGEST, &compiled));
  kiln_status *status = tokenize_rows(node, compiled, texts->data,
                                      (kiln_range){0, kiln_view_count(texts)}, out, width);
  kiln_regexes_destroy(compiled);
  return status;
}

static kiln_status *tokens_infer(const kiln_infer *infer) {
  const kiln_fact *x = infer->in[KILN_TEXT_INPUT];
  KILN_TRY(kiln_tokenizer_check(infer));
  KILN_TRY(kiln_check_output_rank(x->shape.rank + 1));
  size_t width = 0;
  if (x->data) {
    const kiln_view texts = kiln_view_of(x),
                    patterns = kiln_view_of(infer->in[KILN_PATTERNS_INPUT]);
    KILN_TRY(tokenize_all(infer->node, &texts, &patterns, NULL, &width));
  }
  kiln_shape shape = x->shape;
  shape.dims[shape.rank++] =
      x->data ? kiln_dim_of((int64_t)width) : kiln_dim_unknown(infer->symbols);
  infer->out[0] = (kiln_fact){KILN_STRING, shape};
  return NULL;
}

static kiln_status *tokens_reference(const kiln_call *call) {
  size_t width = kiln_view_columns(call->out);
  return tokenize_all(call->node, call->in, &call->in[KILN_PATTERNS_INPUT], call->out->data,
                      &width);
}

static kiln_status *write_rows(const kiln_call *call, const void *patterns, kiln_range rows) {
  size_t width = kiln_view_columns(call->out);
  return tokenize_rows(call->node, patterns, call->in->data, rows, call->out->data, &width);
}

static kiln_status *tokens_plan(const kiln_planning *planning, kiln_step *step) {
  const kiln_call *call = &planning->call;
  const kiln_regexes *patterns;
  KILN_TRY(kiln_regexes_pack(planning, KILN_PATTERNS_INPUT, KILN_REGEX_LONGEST, &patterns));
  kiln_plan_items(planning, step, "tokens", write_rows, patterns, kiln_view_count(call->in),
                  30.0 * (double)kiln_view_columns(call->out));
  return NULL;
}

const kiln_op kiln_op_tokens = {
    .name = "Tokens",
    .min_inputs = 2,
    .max_inputs = 2,
    .flags = KILN_OP_INTERNAL,
    .attrs = KILN_ATTRS(KILN_TOKENIZER_ATTRS, {"mark", KILN_ATTR_INT}, {"pad", KILN_ATTR_STRING}),
    .infer = tokens_infer,
    .reference = tokens_reference,
    .plan = tokens_plan,
};
