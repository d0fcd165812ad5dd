/* StringLength, Substring and Strip. The last two give views of the input's characters. */
#include "ops/features/spelling.h"
#include "ops/math/broadcast.h"
#include "ops/math/types.h"
#include "ops/origin.h"
#include "ops/registry.h"
#include "ops/tensor/rule.h"

enum { X, START, LENGTH };

static bool continues_character(char c) { return (c & 0xc0) == 0x80; }

static int64_t length_of(kiln_string text, bool in_characters) {
  size_t length = text.size;
  for (size_t i = 0; in_characters && i < text.size; i++)
    length -= continues_character(text.data[i]);
  return (int64_t)length;
}

/* The offset that lies `count` on from `at`, or the end. */
static size_t advance(kiln_string text, size_t at, uint64_t count, bool in_characters) {
  if (!in_characters) return at + KILN_MIN(count, text.size - at);
  for (; count && at < text.size; count--) {
    do at++;
    while (at < text.size && continues_character(text.data[at]));
  }
  return at;
}

static kiln_status *infer_length(const kiln_infer *infer) {
  infer->out[0] = (kiln_fact){KILN_INT64, infer->in[X]->shape};
  return kiln_expect_types(infer, X, KILN_STRINGS);
}

static kiln_status *length_reference(const kiln_call *call) {
  const bool in_characters = kiln_attr_int(call->node, "characters", 0);
  const kiln_string *x = call->in[X].data;
  for (size_t i = 0; i < kiln_view_count(call->out); i++)
    ((int64_t *)call->out->data)[i] = length_of(x[i], in_characters);
  return NULL;
}

static kiln_status *infer_strings(const kiln_infer *infer) {
  KILN_TRY(kiln_expect_types(infer, X, KILN_STRINGS));
  for (int i = START; i < infer->node->input_count; i++)
    KILN_TRY(kiln_check_index_type(infer->in[i], i == START ? "start" : "length"));
  return kiln_infer_broadcast(infer, KILN_STRING);
}

static int64_t integer_at(const kiln_call *call, int input, size_t index) {
  const kiln_view *view = &call->in[input];
  return kiln_load_integer(view->type, view->data, kiln_broadcast_index(view, call->out, index));
}

static kiln_status *substring_reference(const kiln_call *call) {
  const bool in_characters = kiln_attr_int(call->node, "characters", 0);
  const kiln_string *x = call->in[X].data;
  kiln_string *y = call->out->data;
  for (size_t i = 0; i < kiln_view_count(call->out); i++) {
    const kiln_string text = x[kiln_broadcast_index(&call->in[X], call->out, i)];
    const int64_t start = integer_at(call, START, i), size = length_of(text, in_characters);
    if (start < -size || start > size)
      return kiln_blame_origin(
          kiln_invalid("position %" PRId64 " is out of range for string %zu, of length %" PRId64,
                       start, i, size),
          call->node, X, KILN_ANY_COLUMN);
    const size_t begin =
        advance(text, 0, (uint64_t)(start < 0 ? start + size : start), in_characters);
    const size_t end = advance(text, begin, (uint64_t)integer_at(call, LENGTH, i), in_characters);
    y[i] = (kiln_string){text.size ? text.data + begin : "", end - begin};
  }
  return NULL;
}

static kiln_status *strip_reference(const kiln_call *call) {
  for (size_t i = 0; i < kiln_view_count(call->out); i++) {
    kiln_string text = ((const kiln_string *)call->in[X].data)[i];
    for (; text.size && kiln_is_blank(*text.data); text.size--) text.data++;
    while (text.size && kiln_is_blank(text.data[text.size - 1])) text.size--;
    ((kiln_string *)call->out->data)[i] = text;
  }
  return NULL;
}

#define STRING_OP(op_name, inputs, rule, body)                                               \
  {                                                                                          \
    .name = (op_name), .min_inputs = (inputs), .max_inputs = (inputs),                       \
    .flags = KILN_OP_ELEMENTWISE | KILN_OP_INTERNAL,                                         \
    .attrs = KILN_ATTRS({"characters", KILN_ATTR_INT}), .infer = (rule), .reference = (body) \
  }

const kiln_op kiln_op_string_length = STRING_OP("StringLength", 1, infer_length, length_reference);
const kiln_op kiln_op_substring = STRING_OP("Substring", 3, infer_strings, substring_reference);
const kiln_op kiln_op_strip = STRING_OP("Strip", 1, infer_strings, strip_reference);
