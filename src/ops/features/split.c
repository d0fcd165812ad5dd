/* SplitStrings. The parts are views of the input's characters. */
#include "ops/features/spelling.h"
#include "ops/math/types.h"
#include "ops/registry.h"
#include "ops/tensor/rule.h"

enum { X, DELIMITER };
enum { AT_TEXT, AT_BYTES };
static const char *const places[] = {"text", "bytes", NULL};

typedef struct splitter {
  kiln_string delimiter;
  bool at_bytes, skips_empty;
  size_t most;
  kiln_string *parts; /* NULL to count them */
  size_t count, room;
} splitter;

static splitter splitter_of(const kiln_node *node, const kiln_string *delimiter) {
  const int64_t most = kiln_attr_int(node, "most", -1);
  return (splitter){*delimiter, kiln_accepted_choice(node, "at", places) == AT_BYTES,
                    kiln_attr_int(node, "skip_empty", 0), most < 0 ? SIZE_MAX : (size_t)most};
}

static void emit(splitter *s, const char *begin, const char *end) {
  if (begin == end && s->skips_empty) return;
  if (s->count < s->room) s->parts[s->count] = (kiln_string){begin, (size_t)(end - begin)};
  s->count++;
}

static void split_at_blanks(splitter *s, const char *at, const char *end) {
  for (size_t cuts = 0; cuts < s->most; cuts++) {
    while (at < end && kiln_is_blank(*at)) at++;
    if (at == end) return;
    const char *word = at;
    while (at < end && !kiln_is_blank(*at)) at++;
    emit(s, word, at);
    while (at < end && kiln_is_blank(*at)) at++;
  }
  emit(s, at, end);
}

static void split_at_text(splitter *s, const char *at, const char *end) {
  for (size_t cuts = 0; cuts < s->most; cuts++) {
    const char *found = memmem(at, (size_t)(end - at), s->delimiter.data, s->delimiter.size);
    if (!found) break;
    emit(s, at, found);
    at = found + s->delimiter.size;
  }
  emit(s, at, end);
}

static void split_at_bytes(splitter *s, const char *start, const char *end) {
  if (start == end) return;
  for (const char *at = start; at < end; at++) {
    if (!s->delimiter.size) {
      emit(s, at, at + 1);
    } else if (memchr(s->delimiter.data, *at, s->delimiter.size)) {
      emit(s, start, at);
      start = at + 1;
    }
  }
  if (s->delimiter.size) emit(s, start, end);
}

static void split(splitter *s, kiln_string text) {
  const char *start = text.size ? text.data : "";
  (s->at_bytes         ? split_at_bytes
   : s->delimiter.size ? split_at_text
                       : split_at_blanks)(s, start, start + text.size);
}

static kiln_status *infer_split(const kiln_infer *infer) {
  const kiln_fact *x = infer->in[X];
  int at;
  KILN_TRY(kiln_read_choice(infer->node, "at", places, &at));
  KILN_TRY(kiln_expect_common_type(infer, X, KILN_STRINGS));
  KILN_TRY(kiln_expect_one_element(infer, DELIMITER));
  if (x->shape.rank != 1 || infer->node->output_count != 2)
    return kiln_invalid("the strings have shape %s; expected a list",
                        kiln_shape_label(&x->shape).text);
  kiln_dim count;
  if (x->data && infer->in[DELIMITER]->data) {
    splitter s = splitter_of(infer->node, infer->in[DELIMITER]->data);
    for (int64_t i = 0; i < x->shape.dims[0].value; i++)
      split(&s, ((const kiln_string *)x->data)[i]);
    count = kiln_dim_of((int64_t)s.count);
  } else {
    count = kiln_dim_unknown(infer->symbols);
  }
  infer->out[0] = (kiln_fact){
      KILN_INT64, {1, {kiln_dim_add(infer->symbols, x->shape.dims[0], kiln_dim_of(1))}}};
  infer->out[1] = (kiln_fact){KILN_STRING, {1, {count}}};
  return NULL;
}

static kiln_status *reference(const kiln_call *call) {
  splitter s = splitter_of(call->node, call->in[DELIMITER].data);
  s.parts = call->out[1].data;
  s.room = kiln_view_count(&call->out[1]);
  int64_t *splits = call->out[0].data;
  splits[0] = 0;
  for (size_t i = 0; i < kiln_view_count(&call->in[X]); i++) {
    split(&s, ((const kiln_string *)call->in[X].data)[i]);
    splits[i + 1] = (int64_t)s.count;
  }
  return NULL;
}

const kiln_op kiln_op_split_strings = {
    .name = "SplitStrings",
    .min_inputs = 2,
    .max_inputs = 2,
    .max_outputs = 2,
    .flags = KILN_OP_INTERNAL,
    .attrs = KILN_ATTRS({"at", KILN_ATTR_STRING}, {"skip_empty", KILN_ATTR_INT},
                        {"most", KILN_ATTR_INT}),
    .infer = infer_split,
    .reference = reference,
};
