#include <string.h>

#include "ops/batch.h"
#include "ops/items.h"
#include "ops/tensor/rule.h"
#include "ops/text/ngrams.h"
#include "steps/tokenize.h"

enum { WORDS = KILN_PATTERNS_INPUT + 1, EDGES, COLUMNS };

typedef struct tables {
  const kiln_regexes *patterns;
  const kiln_key_index *words, *edges;
} tables;

typedef struct tally {
  const kiln_key_index *words;
  kiln_ngram_counter counter;
} tally;

static kiln_status *counts_infer(const kiln_infer *infer) {
  kiln_shape shape = infer->in[KILN_TEXT_INPUT]->shape;
  KILN_TRY(kiln_tokenizer_check(infer));
  KILN_TRY(kiln_check_same_type(infer->in[WORDS], "words", KILN_STRING));
  KILN_TRY(kiln_check_output_rank(shape.rank + 1));
  KILN_TRY(kiln_ngram_check(infer, EDGES, &shape.dims[shape.rank++]));
  infer->out[0] = (kiln_fact){KILN_FLOAT32, shape};
  return NULL;
}

static void count_token(void *user, kiln_string token) {
  tally *t = user;
  int32_t word;
  kiln_key_index_find(t->words, &token, 1, &word);
  kiln_ngram_feed(&t->counter, word);
}

static kiln_status *count_texts(const kiln_call *call, const void *params, kiln_range texts) {
  const tables *all = params;
  const size_t width = kiln_view_columns(call->out);
  tally t = {all->words, {all->edges, call->in[COLUMNS].data, .width = width}};
  kiln_tokenizer tokenizer = {.emit = count_token, .user = &t};
  kiln_status *status = kiln_tokenizer_start(call->node, all->patterns, &tokenizer);
  for (size_t i = texts.begin; i < texts.end && !status; i++) {
    t.counter.row = memset((float *)call->out->data + i * width, 0, width * sizeof(float));
    t.counter.open = 0;
    status = kiln_tokenize(&tokenizer, ((const kiln_string *)call->in->data)[i]);
  }
  kiln_matcher_destroy(tokenizer.matcher);
  return status;
}

static kiln_status *counts_reference(const kiln_call *call) {
  kiln_regexes *patterns;
  kiln_key_index *words = NULL, *edges = NULL;
  kiln_status *status =
      kiln_regexes_create(&call->in[KILN_PATTERNS_INPUT], KILN_REGEX_LONGEST, &patterns);
  if (!status) status = kiln_key_index_create(call->allocator, &call->in[WORDS], &words);
  if (!status) status = kiln_key_index_create(call->allocator, &call->in[EDGES], &edges);
  if (!status)
    status = count_texts(call, &(tables){patterns, words, edges},
                         (kiln_range){0, kiln_view_count(call->in)});
  kiln_key_index_destroy(call->allocator, edges);
  kiln_key_index_destroy(call->allocator, words);
  kiln_regexes_destroy(patterns);
  return status;
}

static kiln_status *counts_plan(const kiln_planning *planning, kiln_step *step) {
  const kiln_call *call = &planning->call;
  tables *all = KILN_NEW(planning->arena, tables, 1);
  KILN_TRY(kiln_regexes_pack(planning, KILN_PATTERNS_INPUT, KILN_REGEX_LONGEST, &all->patterns));
  KILN_TRY(kiln_key_index_pack(planning, WORDS, &all->words));
  KILN_TRY(kiln_key_index_pack(planning, EDGES, &all->edges));
  kiln_plan_items(planning, step, "token_counts", count_texts, all, kiln_view_count(call->in),
                  3000 + 0.2 * (double)kiln_view_columns(call->out));
  return NULL;
}

const kiln_op kiln_op_token_counts = {
    .name = "TokenCounts",
    .min_inputs = 5,
    .max_inputs = 5,
    .flags = KILN_OP_INTERNAL,
    .attrs = KILN_ATTRS(KILN_TOKENIZER_ATTRS, {"width", KILN_ATTR_INT}),
    .infer = counts_infer,
    .reference = counts_reference,
    .plan = counts_plan,
    .batch = kiln_batch_kept,
};
