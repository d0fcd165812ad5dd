/* JoinStrings and JoinNgrams. */
#include "ops/batch.h"
#include "ops/features/spelling.h"
#include "ops/math/types.h"
#include "ops/registry.h"
#include "ops/sparse/rule.h"

enum { X, SPLITS };

static kiln_status *check_strings(const kiln_infer *infer) {
  const kiln_shape *x = &infer->in[X]->shape;
  if (x->rank == 0 || (x->rank > 1 && kiln_infer_input(infer, SPLITS)))
    return kiln_invalid("the strings have shape %s; expected a list", kiln_shape_label(x).text);
  return kiln_expect_types(infer, X, KILN_STRINGS);
}

/* ---- JoinStrings ---- */

static kiln_status *infer_join(const kiln_infer *infer) {
  KILN_TRY(check_strings(infer));
  infer->out[0] = (kiln_fact){KILN_STRING, infer->in[X]->shape};
  if (kiln_infer_input(infer, SPLITS))
    return kiln_read_row_count(infer, SPLITS, infer->out[0].shape.dims);
  infer->out[0].shape.rank--;
  return NULL;
}

static kiln_status *join_reference(const kiln_call *call) {
  const kiln_string *x = call->in[X].data, separator = kiln_attr_text(call->node, "separator");
  const int64_t *splits = kiln_call_input(call, SPLITS) ? call->in[SPLITS].data : NULL;
  const size_t rows = kiln_view_count(call->out), count = kiln_view_count(&call->in[X]);
  const bool skips_leading = kiln_attr_int(call->node, "skips_leading", 0);
  if (splits) KILN_TRY(kiln_check_splits(splits, rows, count));
  kiln_spelling spelling = kiln_spelling_of(call);
  for (size_t row = 0; row < rows; row++) {
    const kiln_range items = kiln_row_items(splits, rows, count, row);
    for (size_t i = items.begin; i < items.end; i++) {
      if (skips_leading ? spelling.text.size > 0 : i > items.begin)
        kiln_spell(&spelling, separator);
      kiln_spell(&spelling, x[i]);
    }
    ((kiln_string *)call->out->data)[row] = kiln_spelling_keep(&spelling);
  }
  return kiln_spelling_end(&spelling);
}

static bool join_batch(const kiln_batching *b) {
  return b->node->input_count == 1 && kiln_batch_along(b, X, b->axis);
}

const kiln_op kiln_op_join_strings = {
    .name = "JoinStrings",
    .min_inputs = 1,
    .max_inputs = 2,
    .flags = KILN_OP_INTERNAL,
    .attrs = KILN_ATTRS({"separator", KILN_ATTR_STRING}, {"skips_leading", KILN_ATTR_INT}),
    .infer = infer_join,
    .reference = join_reference,
    .batch = join_batch,
};

/* ---- JoinNgrams ---- */

enum { MOST_WIDTHS = 64, WIDEST = 1024 };

typedef struct grammar {
  const int64_t *widths;
  size_t width_count;
  int64_t padding;
  bool keeps_short;
  kiln_string separator, left, right;
} grammar;

static grammar grammar_of(const kiln_node *node) {
  grammar g = {.padding = kiln_attr_int(node, "padding", 0),
               .keeps_short = kiln_attr_int(node, "keeps_short", 0),
               .separator = kiln_attr_text(node, "separator"),
               .left = kiln_attr_text(node, "left"),
               .right = kiln_attr_text(node, "right")};
  g.widths = kiln_attr_ints(node, "widths", &g.width_count);
  return g;
}

/* The n-grams of one width in one row. The first starts `padding` before the row. */
typedef struct runs {
  int64_t width, padding, count;
} runs;

/* Returns how many kinds there are. */
static size_t runs_of(const grammar *g, int64_t length, runs out[MOST_WIDTHS]) {
  size_t kinds = 0;
  for (size_t i = 0; i < g->width_count; i++) {
    const int64_t width = g->widths[i];
    const int64_t padding = g->padding < 0 ? width - 1 : KILN_MIN(g->padding, width - 1);
    const int64_t count = length + 2 * padding - width + 1;
    if (count > 0) out[kinds++] = (runs){width, padding, count};
  }
  const int64_t padding = KILN_MAX(g->padding, 0);
  if (!kinds && length && g->keeps_short) out[kinds++] = (runs){length + 2 * padding, padding, 1};
  return kinds;
}

static kiln_status *infer_ngrams(const kiln_infer *infer) {
  const grammar g = grammar_of(infer->node);
  bool fits = g.width_count <= MOST_WIDTHS && g.padding <= WIDEST && infer->node->output_count == 2;
  for (size_t i = 0; i < g.width_count; i++) fits &= g.widths[i] > 0 && g.widths[i] <= WIDEST;
  if (!fits) return kiln_invalid("expected at most %d widths, of 1 to %d", MOST_WIDTHS, WIDEST);
  kiln_dim rows, count = kiln_dim_of(0);
  KILN_TRY(check_strings(infer));
  KILN_TRY(kiln_read_row_count(infer, SPLITS, &rows));
  const int64_t *splits = infer->in[SPLITS]->data;
  const kiln_dim tokens = infer->in[X]->shape.dims[0];
  if (splits && kiln_dim_known(tokens)) {
    KILN_TRY(kiln_check_splits(splits, (size_t)rows.value, (size_t)tokens.value));
    for (int64_t row = 0; tokens.value && row < rows.value; row++) {
      runs all[MOST_WIDTHS];
      for (size_t i = runs_of(&g, splits[row + 1] - splits[row], all); i-- > 0;)
        count.value += all[i].count;
    }
  } else {
    count = kiln_dim_unknown(infer->symbols);
  }
  infer->out[0] = (kiln_fact){KILN_INT64, infer->in[SPLITS]->shape};
  infer->out[1] = (kiln_fact){KILN_STRING, {1, {count}}};
  return NULL;
}

static kiln_string spell_run(const grammar *g, const kiln_string *row, int64_t length,
                             int64_t first, int64_t width, kiln_spelling *spelling) {
  for (int64_t at = first; at < first + width; at++) {
    if (at > first) kiln_spell(spelling, g->separator);
    kiln_spell(spelling, at < 0 ? g->left : at < length ? row[at] : g->right);
  }
  return kiln_spelling_keep(spelling);
}

static kiln_status *ngrams_reference(const kiln_call *call) {
  const grammar g = grammar_of(call->node);
  const kiln_string *x = call->in[X].data;
  const int64_t *splits = call->in[SPLITS].data, room = call->out[1].shape[0];
  kiln_string *out = call->out[1].data;
  kiln_spelling spelling = kiln_spelling_of(call);
  int64_t *ends = call->out[0].data, count = ends[0] = 0;
  for (size_t row = 0; row + 1 < kiln_view_count(call->out); ends[++row] = count) {
    const int64_t length = splits[row + 1] - splits[row];
    runs all[MOST_WIDTHS];
    for (const runs *r = all, *end = all + runs_of(&g, length, all); r < end; r++)
      for (int64_t i = 0; i < r->count && count < room; i++)
        out[count++] = spell_run(&g, x + splits[row], length, i - r->padding, r->width, &spelling);
  }
  return kiln_spelling_end(&spelling);
}

const kiln_op kiln_op_join_ngrams = {
    .name = "JoinNgrams",
    .min_inputs = 2,
    .max_inputs = 2,
    .max_outputs = 2,
    .flags = KILN_OP_INTERNAL,
    .attrs = KILN_ATTRS({"widths", KILN_ATTR_INTS}, {"separator", KILN_ATTR_STRING},
                        {"left", KILN_ATTR_STRING}, {"right", KILN_ATTR_STRING},
                        {"padding", KILN_ATTR_INT}, {"keeps_short", KILN_ATTR_INT}),
    .infer = infer_ngrams,
    .reference = ngrams_reference,
};
