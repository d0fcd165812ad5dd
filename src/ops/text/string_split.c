/* The parts are views of the input's characters. Their number is padded to the most in the batch,
 * so the rows of a batch do not stay apart. */
#include <string.h>

#include "ops/items.h"
#include "ops/math/types.h"
#include "ops/tensor/rule.h"

typedef struct splitter {
  kiln_string delimiter; /* empty for runs of blanks */
  size_t most_splits;
} splitter;

static splitter splitter_of(const kiln_node *node) {
  const char *delimiter = kiln_attr_string(node, "delimiter", "");
  const int64_t most = kiln_attr_int(node, "maxsplit", -1);
  return (splitter){{delimiter, strlen(delimiter)}, most < 0 ? SIZE_MAX : (size_t)most};
}

static bool is_blank(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

/* The first delimiter in [at, end), or an empty one at `end`. */
static kiln_string next_delimiter(const splitter *s, const char *at, const char *end) {
  const size_t size = s->delimiter.size;
  if (size) {
    const char *found = memmem(at, (size_t)(end - at), s->delimiter.data, size);
    return found ? (kiln_string){found, size} : (kiln_string){end, 0};
  }
  while (at < end && !is_blank(*at)) at++;
  const char *after = at;
  while (after < end && is_blank(*after)) after++;
  return (kiln_string){at, (size_t)(after - at)};
}

/* Returns the number of parts. `parts` may be NULL. */
static size_t split(const splitter *s, kiln_string text, kiln_string *parts) {
  if (!text.size) return 0;
  const char *at = text.data, *end = at + text.size;
  while (!s->delimiter.size && at < end && is_blank(*at)) at++;
  while (!s->delimiter.size && at < end && is_blank(end[-1])) end--;
  if (at == end) return 0;
  for (size_t count = 0;; count++) {
    const kiln_string gap =
        count < s->most_splits ? next_delimiter(s, at, end) : (kiln_string){end, 0};
    if (parts) parts[count] = (kiln_string){at, (size_t)(gap.data - at)};
    if (!gap.size) return count + 1;
    at = gap.data + gap.size;
  }
}

static kiln_dim most_parts(const kiln_infer *infer) {
  if (!infer->in[0]->data) return kiln_dim_unknown(infer->symbols);
  const kiln_view x = kiln_view_of(infer->in[0]);
  const splitter s = splitter_of(infer->node);
  size_t most = 0;
  for (size_t i = 0, count = kiln_view_count(&x); i < count; i++) {
    const size_t parts = split(&s, ((const kiln_string *)x.data)[i], NULL);
    most = KILN_MAX(most, parts);
  }
  return kiln_dim_of((int64_t)most);
}

static kiln_status *split_infer(const kiln_infer *infer) {
  KILN_TRY(kiln_expect_types(infer, 0, KILN_STRINGS));
  kiln_shape shape = infer->in[0]->shape;
  KILN_TRY(kiln_check_output_rank(shape.rank + 1));
  if (infer->node->output_count > 1) infer->out[1] = (kiln_fact){KILN_INT64, shape};
  shape.dims[shape.rank++] = most_parts(infer);
  infer->out[0] = (kiln_fact){KILN_STRING, shape};
  return NULL;
}

static kiln_status *split_items(const kiln_call *call, const void *params, kiln_range items) {
  (void)params;
  const splitter s = splitter_of(call->node);
  const size_t width = kiln_view_columns(call->out);
  for (size_t i = items.begin; i < items.end; i++) {
    kiln_string *parts = (kiln_string *)call->out->data + i * width;
    const size_t count = split(&s, ((const kiln_string *)call->in->data)[i], parts);
    for (size_t k = count; k < width; k++) parts[k] = (kiln_string){"", 0};
    if (call->node->output_count > 1) ((int64_t *)call->out[1].data)[i] = (int64_t)count;
  }
  return NULL;
}

static kiln_status *split_reference(const kiln_call *call) {
  return split_items(call, NULL, (kiln_range){0, kiln_view_count(call->in)});
}

static kiln_status *split_plan(const kiln_planning *planning, kiln_step *step) {
  const kiln_call *call = &planning->call;
  kiln_plan_items(planning, step, "string_split", split_items, NULL, kiln_view_count(call->in),
                  10.0 * (double)kiln_view_columns(call->out));
  return NULL;
}

const kiln_op kiln_op_string_split = {
    .name = "StringSplit",
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = 2,
    .attrs = KILN_ATTRS({"delimiter", KILN_ATTR_STRING}, {"maxsplit", KILN_ATTR_INT}),
    .infer = split_infer,
    .reference = split_reference,
    .plan = split_plan,
};
