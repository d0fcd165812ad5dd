/* LiveTokens reads the masks of one run, and finds the tokens that can reach an output. */
#include <math.h>

#include "kernels/attention.h"
#include "ops/linear/tokens.h"
#include "ops/registry.h"
#include "ops/step.h"

/* The packed length keeps this many leading bits. The lengths of many batches then share a plan,
 * and the filler is about 1% of the rows. */
enum { LENGTH_BITS = 6 };

static kiln_status *live_infer(const kiln_infer *infer) {
  kiln_dim sizes[2];
  KILN_TRY(kiln_read_padded_sizes(infer->in[0], sizes));
  const int64_t own_masks = kiln_attr_int(infer->node, "own_masks", 0);
  for (int i = 1; i < infer->node->input_count; i++) {
    const kiln_shape *shape = &infer->in[i]->shape;
    const bool is_weights = i > own_masks && shape->rank == 2;
    if (infer->in[i]->type != KILN_FLOAT32 || (shape->rank != 4 && !is_weights))
      return kiln_invalid("input %d is neither a mask nor weights", i);
    if (is_weights) continue;
    const kiln_dim queries = i <= own_masks ? sizes[1] : shape->dims[2];
    KILN_TRY(
        kiln_check_mask(shape, &(kiln_shape){4, {sizes[0], shape->dims[1], queries, sizes[1]}}));
  }
  const kiln_dim spans = kiln_dim_add(infer->symbols, sizes[0], kiln_dim_of(1));
  infer->out[0] = (kiln_fact){KILN_INT64, {2, {spans, kiln_dim_of(KILN_SPAN_FIELDS)}}};
  return NULL;
}

/* The search in one sequence. */
typedef struct search {
  const kiln_call *call;
  const kiln_kernels *kernels;
  size_t item, length;
  int own_masks;
  float gap;
  kiln_range live;
} search;

static void keep(search *s, size_t token) {
  if (s->live.begin == s->live.end) s->live = (kiln_range){token, token};
  s->live = (kiln_range){KILN_MIN(s->live.begin, token), KILN_MAX(s->live.end, token + 1)};
}

/* Weights of another shape make their reader broadcast the tokens, or fail. */
static void keep_weighted(search *s, const kiln_view *weights) {
  const size_t rows = kiln_view_rows(weights), columns = kiln_view_columns(weights);
  const bool fits = (rows == 1 || rows == kiln_span_sequences(&s->call->out[0])) &&
                    (columns == 1 || columns == s->length);
  const float *all = weights->data;
  for (size_t token = 0; token < s->length; token++)
    if (!fits || all[s->item % rows * columns + (columns == 1 ? 0 : token)] != 0) keep(s, token);
}

static kiln_matrix rows_of(const search *s, const kiln_view *mask, size_t head, size_t first) {
  const kiln_mask_place at = kiln_place_mask(mask, s->item, head);
  return (kiln_matrix){(const float *)mask->data + at.start + first * at.query_stride,
                       at.query_stride, at.key_stride};
}

static void keep_seen(search *s, const kiln_view *mask, kiln_range queries) {
  for (size_t head = 0; head < (size_t)mask->shape[1]; head++)
    s->live = s->kernels->math->attention->visible_keys(rows_of(s, mask, head, queries.begin),
                                                        queries.end - queries.begin, s->length,
                                                        s->gap, s->live);
}

/* Even a token that weighs nothing spreads a NaN, so such a sequence is computed as it stands. */
static bool gives_nan(const search *s, const kiln_view *mask) {
  const float *row = rows_of(s, mask, 0, 0).data;
  const size_t keys = kiln_view_columns(mask);
  for (size_t rows = kiln_view_span(mask, 1, 3); rows > 0; rows--, row += keys) {
    float peak;
    s->kernels->math->reduce_rows(KILN_REDUCE_MAX, 1, keys, row, keys, &peak);
    if (!isfinite(peak)) return true;
  }
  return false;
}

static void keep_what_is_read(search *s) {
  size_t count = 0;
  const int64_t *read = kiln_attr_ints(s->call->node, "read", &count), length = (int64_t)s->length;
  for (size_t i = 0; i < count; i++)
    keep(s, (size_t)(read[i] < 0 ? KILN_MAX(read[i] + length, 0) : KILN_MIN(read[i], length - 1)));
  for (int i = 1 + s->own_masks; i < s->call->node->input_count; i++) {
    const kiln_view *in = &s->call->in[i];
    if (in->rank == 2)
      keep_weighted(s, in);
    else
      keep_seen(s, in, (kiln_range){0, (size_t)in->shape[2]});
  }
}

static kiln_range find_live(search s) {
  keep_what_is_read(&s);
  /* What a live token sees is live too. */
  for (kiln_range asked = {s.live.begin, s.live.begin};
       asked.begin != s.live.begin || asked.end != s.live.end;) {
    const kiln_range live = s.live;
    for (int i = 1; i <= s.own_masks; i++) {
      keep_seen(&s, &s.call->in[i], (kiln_range){live.begin, asked.begin});
      keep_seen(&s, &s.call->in[i], (kiln_range){asked.end, live.end});
    }
    asked = live;
  }
  for (int i = 1; i <= s.own_masks && s.live.end - s.live.begin < s.length; i++)
    if (gives_nan(&s, &s.call->in[i])) return (kiln_range){0, s.length};
  return s.live;
}

static void find_spans(const kiln_call *call, const kiln_kernels *kernels) {
  const size_t batch = kiln_span_sequences(&call->out[0]);
  search s = {call, kernels,
              .length = (size_t)kiln_load_integer(call->in[0].type, call->in[0].data, 1),
              .own_masks = (int)kiln_attr_int(call->node, "own_masks", 0),
              .gap = kiln_attr_float(call->node, "mask_gap", KILN_WIDE_MASK_GAP)};
  kiln_span *spans = call->out[0].data;
  size_t rows = 0;
  for (; s.item < batch; s.item++) {
    const kiln_range live = s.length ? find_live(s) : (kiln_range){0};
    spans[s.item] =
        (kiln_span){(int64_t)live.begin, (int64_t)(live.end - live.begin), (int64_t)rows};
    rows += live.end - live.begin;
  }
  size_t unit = 1;
  while (rows / unit >> LENGTH_BITS) unit *= 2;
  const size_t filled = KILN_MIN(kiln_round_up(rows, unit), batch * s.length);
  spans[batch] = (kiln_span){0, (int64_t)(filled - rows), (int64_t)rows};
}

static kiln_status *live_reference(const kiln_call *call) {
  size_t portable;
  KILN_TRY(kiln_kernels_select(0, "portable", &portable));
  find_spans(call, kiln_kernel_sets[portable]);
  return NULL;
}

static kiln_status *live_tile(const kiln_tile *tile) {
  find_spans(tile->call, tile->kernels);
  return NULL;
}

static kiln_status *live_plan(const kiln_planning *planning, kiln_step *step) {
  (void)planning;
  step->kernel = "live_tokens";
  step->phases[0] = (kiln_phase){live_tile, 1};
  return NULL;
}

const kiln_op kiln_op_live_tokens = {
    .name = "LiveTokens",
    .min_inputs = 2,
    .max_inputs = KILN_VARIADIC,
    .flags = KILN_OP_INTERNAL,
    .attrs = KILN_ATTRS({"own_masks", KILN_ATTR_INT}, {"read", KILN_ATTR_INTS},
                        {"mask_gap", KILN_ATTR_FLOAT}),
    .infer = live_infer,
    .reference = live_reference,
    .plan = live_plan,
};

static kiln_status *wanted_infer(const kiln_infer *infer) {
  infer->out[0] = (kiln_fact){KILN_FLOAT32, {2, {kiln_dim_of(1), kiln_dim_of(1)}}};
  return NULL;
}

static kiln_status *wanted_reference(const kiln_call *call) {
  *(float *)call->out[0].data = 1;
  return NULL;
}

const kiln_op kiln_op_is_wanted = {
    .name = "IsWanted",
    .flags = KILN_OP_INTERNAL,
    .attrs = KILN_ATTRS({"port", KILN_ATTR_INT}),
    .infer = wanted_infer,
    .reference = wanted_reference,
};
