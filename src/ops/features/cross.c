#include "ops/features/hashes.h"
#include "ops/features/spelling.h"
#include "ops/registry.h"
#include "ops/sparse/rule.h"

enum { MOST_FEATURES = 64 };

static kiln_status *count_crosses(const kiln_infer *infer, size_t rows, kiln_dim *out) {
  const int inputs = infer->node->input_count;
  for (int i = 0; i < inputs; i += 2) {
    if (infer->in[i]->data && kiln_shape_known(&infer->in[i + 1]->shape)) continue;
    *out = kiln_dim_unknown(infer->symbols);
    return NULL;
  }
  for (int i = 0; i < inputs; i += 2)
    KILN_TRY(
        kiln_check_splits(infer->in[i]->data, rows, (size_t)infer->in[i + 1]->shape.dims[0].value));
  *out = kiln_dim_of(0);
  for (size_t row = 0; row < rows; row++) {
    kiln_dim ways = kiln_dim_of(1);
    for (int i = 0; i < inputs; i += 2) {
      const int64_t *splits = infer->in[i]->data;
      ways = kiln_dim_mul(infer->symbols, ways, kiln_dim_of(splits[row + 1] - splits[row]));
    }
    *out = kiln_dim_add(infer->symbols, *out, ways);
  }
  return NULL;
}

static kiln_status *infer_cross(const kiln_infer *infer) {
  const kiln_node *node = infer->node;
  const kiln_type type = infer->in[1]->type == KILN_STRING ? KILN_STRING : KILN_INT64;
  if (node->input_count % 2 || node->input_count > 2 * MOST_FEATURES || node->output_count != 2)
    return kiln_invalid("expected the splits and values of at most %d features", MOST_FEATURES);
  if (kiln_attr_int(node, "buckets", 0) < 0) return kiln_invalid("'buckets' is negative");
  kiln_dim rows, other, count;
  KILN_TRY(kiln_read_row_count(infer, 0, &rows));
  for (int i = 0; i < node->input_count; i += 2) {
    KILN_TRY(kiln_read_row_count(infer, i, &other));
    KILN_TRY(kiln_check_same_type(infer->in[i + 1], "values", type));
    if (infer->in[i + 1]->shape.rank != 1) return kiln_invalid("expected a list of values");
    if (kiln_dim_conflict(rows, other))
      return kiln_invalid("one feature has %" PRId64 " rows and another %" PRId64
                          "; expected the same number",
                          rows.value, other.value);
  }
  KILN_TRY(count_crosses(infer, (size_t)rows.value, &count));
  infer->out[0] = (kiln_fact){KILN_INT64, infer->in[0]->shape};
  infer->out[1] = (kiln_fact){type, {1, {count}}};
  return NULL;
}

typedef struct crossing {
  const kiln_view *in;
  size_t features;
  int64_t at[MOST_FEATURES]; /* among each feature's values */
} crossing;

static const int64_t *splits_of(const crossing *c, size_t feature) {
  return c->in[2 * feature].data;
}

/* Each returns false if there is no such cross. */
static bool first_cross(crossing *c, size_t row) {
  for (size_t i = 0; i < c->features; i++) {
    c->at[i] = splits_of(c, i)[row];
    if (c->at[i] == splits_of(c, i)[row + 1]) return false;
  }
  return true;
}

static bool next_cross(crossing *c, size_t row) {
  for (size_t i = c->features; i-- > 0;) {
    if (++c->at[i] < splits_of(c, i)[row + 1]) return true;
    c->at[i] = splits_of(c, i)[row];
  }
  return false;
}

static uint64_t hash_cross(const crossing *c, const kiln_attr *key) {
  uint64_t hash = key ? (uint64_t)key->integer : 0;
  for (size_t i = 0; i < c->features; i++) {
    const uint64_t value = ((const uint64_t *)c->in[2 * i + 1].data)[c->at[i]];
    hash = i || key ? kiln_join_hashes(hash, value) : value;
  }
  return hash;
}

static kiln_string spell_cross(const crossing *c, kiln_string separator, kiln_spelling *spelling) {
  for (size_t i = 0; i < c->features; i++) {
    if (i) kiln_spell(spelling, separator);
    kiln_spell(spelling, ((const kiln_string *)c->in[2 * i + 1].data)[c->at[i]]);
  }
  return kiln_spelling_keep(spelling);
}

static kiln_status *reference(const kiln_call *call) {
  crossing c = {call->in, (size_t)call->node->input_count / 2};
  const kiln_view *out = &call->out[1];
  const kiln_attr *key = kiln_attr_find(call->node, "key");
  const int64_t given = kiln_attr_int(call->node, "buckets", 0),
                buckets = given ? given : INT64_MAX;
  const kiln_string separator = kiln_attr_text(call->node, "separator");
  kiln_spelling spelling = kiln_spelling_of(call);
  int64_t *splits = call->out[0].data, count = splits[0] = 0;
  for (size_t row = 0; row + 1 < kiln_view_count(call->out); splits[++row] = count) {
    for (bool more = first_cross(&c, row); more && count < out->shape[0]; count++) {
      if (out->type == KILN_STRING)
        ((kiln_string *)out->data)[count] = spell_cross(&c, separator, &spelling);
      else
        ((uint64_t *)out->data)[count] = hash_cross(&c, key) % (uint64_t)buckets;
      more = next_cross(&c, row);
    }
  }
  return kiln_spelling_end(&spelling);
}

const kiln_op kiln_op_cross = {
    .name = "Cross",
    .min_inputs = 2,
    .max_inputs = KILN_VARIADIC,
    .max_outputs = 2,
    .flags = KILN_OP_INTERNAL,
    .attrs = KILN_ATTRS({"separator", KILN_ATTR_STRING}, {"key", KILN_ATTR_INT},
                        {"buckets", KILN_ATTR_INT}),
    .infer = infer_cross,
    .reference = reference,
};
