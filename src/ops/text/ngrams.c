#include "ops/text/ngrams.h"

#include <string.h>

#include "ops/batch.h"
#include "ops/items.h"
#include "ops/tensor/rule.h"

enum { TOKENS, EDGES, COLUMNS };

void kiln_ngram_feed(kiln_ngram_counter *counter, int32_t token) {
  const size_t tried = token < 0 ? 0 : KILN_MIN(counter->open + 1, KILN_LONGEST_NGRAM);
  int64_t edges[KILN_LONGEST_NGRAM];
  int32_t found[KILN_LONGEST_NGRAM];
  counter->open = 0;
  if (!tried) return;
  for (size_t i = 0; i < tried; i++)
    edges[i] = kiln_ngram_edge(i ? counter->open_edges[i - 1] : -1, token);
  kiln_key_index_find(counter->edges, edges, tried, found);
  for (size_t i = 0; i < tried; i++) {
    if (found[i] < 0) continue;
    counter->open_edges[counter->open++] = found[i];
    const size_t column = (size_t)counter->columns[found[i]];
    if (column < counter->width && (i || !counter->skips_single_tokens)) counter->row[column] += 1;
  }
}

kiln_status *kiln_ngram_check(const kiln_infer *infer, int edges, kiln_dim *width) {
  *width = kiln_dim_of(kiln_attr_int(infer->node, "width", 0));
  const kiln_fact *trie = infer->in[edges], *columns = infer->in[edges + 1];
  KILN_TRY(kiln_check_same_type(trie, "edges", KILN_INT64));
  KILN_TRY(kiln_check_same_type(columns, "columns", KILN_INT32));
  if (trie->data && trie->shape.rank == 1 && trie->shape.dims[0].value <= KILN_MAX_KEYS)
    return kiln_check_count(infer, columns, "columns", (int)trie->shape.dims[0].value);
  return kiln_invalid("'edges' is not a constant list");
}

static kiln_status *counts_infer(const kiln_infer *infer) {
  kiln_shape shape = infer->in[TOKENS]->shape;
  KILN_TRY(kiln_check_same_type(infer->in[TOKENS], "tokens", KILN_INT64));
  if (shape.rank == 0) shape.rank = 1;
  KILN_TRY(kiln_ngram_check(infer, EDGES, &shape.dims[shape.rank - 1]));
  infer->out[0] = (kiln_fact){KILN_FLOAT32, shape};
  return NULL;
}

static kiln_status *count_rows(const kiln_call *call, const void *edges, kiln_range rows) {
  const size_t length = kiln_view_columns(call->in), width = kiln_view_columns(call->out);
  const size_t most_skipped = (size_t)KILN_MAX(kiln_attr_int(call->node, "max_skip", 0), 0);
  for (size_t row = rows.begin; row < rows.end; row++) {
    const int64_t *tokens = (const int64_t *)call->in->data + row * length;
    kiln_ngram_counter counter = {edges, call->in[COLUMNS].data,
                                  (float *)call->out->data + row * width, width};
    memset(counter.row, 0, width * sizeof(float));
    for (size_t stride = 1; stride <= KILN_MIN(most_skipped + 1, length); stride++) {
      counter.skips_single_tokens = stride > 1;
      for (size_t first = 0; first < stride; first++, counter.open = 0)
        for (size_t at = first; at < length; at += stride)
          kiln_ngram_feed(&counter, (int32_t)tokens[at]);
    }
  }
  return NULL;
}

static kiln_status *counts_reference(const kiln_call *call) {
  kiln_key_index *edges;
  KILN_TRY(kiln_key_index_create(call->allocator, &call->in[EDGES], &edges));
  kiln_status *status = count_rows(call, edges, (kiln_range){0, kiln_view_rows(call->out)});
  kiln_key_index_destroy(call->allocator, edges);
  return status;
}

static kiln_status *counts_plan(const kiln_planning *planning, kiln_step *step) {
  const kiln_call *call = &planning->call;
  const kiln_key_index *edges;
  KILN_TRY(kiln_key_index_pack(planning, EDGES, &edges));
  kiln_plan_items(
      planning, step, "ngram_counts", count_rows, edges, kiln_view_rows(call->out),
      20.0 * (double)kiln_view_columns(call->in) + 0.2 * (double)kiln_view_columns(call->out));
  return NULL;
}

static bool counts_batch(const kiln_batching *b) { return kiln_batch_beside(b, -1); }

const kiln_op kiln_op_ngram_counts = {
    .name = "NgramCounts",
    .min_inputs = 3,
    .max_inputs = 3,
    .flags = KILN_OP_INTERNAL,
    .attrs = KILN_ATTRS({"width", KILN_ATTR_INT}, {"max_skip", KILN_ATTR_INT}),
    .infer = counts_infer,
    .reference = counts_reference,
    .plan = counts_plan,
    .batch = counts_batch,
};
