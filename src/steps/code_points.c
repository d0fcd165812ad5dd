/* DecodeUtf8 and EncodeUtf8. */
#include <utf8proc.h>

#include "ops/features/spelling.h"
#include "ops/math/types.h"
#include "ops/origin.h"
#include "ops/sparse/rule.h"
#include "steps/list.h"

enum { REPLACE, IGNORE, STRICT };
static const char *const policies[] = {"replace", "ignore", "strict", NULL};

static kiln_status *check_attrs(const kiln_node *node) {
  int policy;
  const int64_t replacement = kiln_attr_int(node, "replacement", 0);
  if (replacement < 0 || replacement > 0x10ffff)
    return kiln_invalid("the replacement %" PRId64 " is no code point", replacement);
  return kiln_read_choice(node, "errors", policies, &policy);
}

/* ---- DecodeUtf8 ---- */

typedef struct decoder {
  int policy;
  int32_t replacement;
  bool replaces_controls;
  int32_t *points;
  int64_t *offsets;
  size_t count, room;
} decoder;

static decoder decoder_of(const kiln_node *node) {
  return (decoder){kiln_accepted_choice(node, "errors", policies),
                   (int32_t)kiln_attr_int(node, "replacement", 0),
                   kiln_attr_int(node, "replaces_controls", 0)};
}

/* One error covers the longest run of bytes that could have begun a character. */
static size_t bad_bytes(const uint8_t *at, size_t left) {
  for (size_t size = KILN_MIN(left, 3); size > 1; size--) {
    uint8_t completed[4] = {0x80, 0x80, 0x80, 0x80};
    int32_t point;
    memcpy(completed, at, size);
    if (utf8proc_iterate(completed, sizeof completed, &point) > (ptrdiff_t)size) return size;
  }
  return 1;
}

/* False at an error that the policy does not allow. */
static bool decode(decoder *d, kiln_string text) {
  const uint8_t *bytes = (const uint8_t *)text.data;
  for (size_t at = 0, size; at < text.size; at += size) {
    int32_t point;
    const ptrdiff_t read = utf8proc_iterate(bytes + at, (ptrdiff_t)(text.size - at), &point);
    size = read > 0 ? (size_t)read : bad_bytes(bytes + at, text.size - at);
    if (read <= 0 && d->policy == STRICT) return false;
    if (read <= 0 && d->policy == IGNORE) continue;
    if (read <= 0 || (d->replaces_controls && point < ' ')) point = d->replacement;
    if (d->count < d->room) {
      d->points[d->count] = point;
      d->offsets[d->count] = (int64_t)at;
    }
    d->count++;
  }
  return true;
}

static kiln_status *infer_decode(const kiln_infer *infer) {
  const kiln_fact *x = infer->in[0];
  KILN_TRY(check_attrs(infer->node));
  KILN_TRY(kiln_expect_types(infer, 0, KILN_STRINGS));
  if (infer->node->output_count != 3) return kiln_invalid("expected 3 outputs");
  const kiln_dim rows = kiln_shape_product(infer->symbols, &x->shape, 0, x->shape.rank);
  decoder d = decoder_of(infer->node);
  for (int64_t i = 0; x->data && i < rows.value; i++)
    if (!decode(&d, ((const kiln_string *)x->data)[i]))
      return kiln_blame_origin(kiln_invalid("string %" PRId64 " is not valid UTF-8", i),
                               infer->node, 0, KILN_ANY_COLUMN);
  const kiln_dim count = x->data ? kiln_dim_of((int64_t)d.count) : kiln_dim_unknown(infer->symbols);
  infer->out[0] =
      (kiln_fact){KILN_INT64, {1, {kiln_dim_add(infer->symbols, rows, kiln_dim_of(1))}}};
  infer->out[1] = (kiln_fact){KILN_INT32, {1, {count}}};
  infer->out[2] = (kiln_fact){KILN_INT64, {1, {count}}};
  return NULL;
}

static kiln_status *decode_reference(const kiln_call *call) {
  decoder d = decoder_of(call->node);
  d.points = call->out[1].data;
  d.offsets = call->out[2].data;
  d.room = kiln_view_count(&call->out[1]);
  int64_t *splits = call->out[0].data;
  splits[0] = 0;
  for (size_t i = 0; i < kiln_view_count(call->in); i++) {
    decode(&d, ((const kiln_string *)call->in->data)[i]);
    splits[i + 1] = (int64_t)d.count;
  }
  return NULL;
}

const kiln_op kiln_op_decode_utf8 = {
    .name = "DecodeUtf8",
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = 3,
    .flags = KILN_OP_INTERNAL,
    .attrs = KILN_ATTRS({"errors", KILN_ATTR_STRING}, {"replacement", KILN_ATTR_INT},
                        {"replaces_controls", KILN_ATTR_INT}),
    .infer = infer_decode,
    .reference = decode_reference,
};

/* ---- EncodeUtf8 ---- */

static kiln_status *infer_encode(const kiln_infer *infer) {
  KILN_TRY(check_attrs(infer->node));
  infer->out[0] = (kiln_fact){KILN_STRING, infer->in[0]->shape};
  return kiln_check_same_type(infer->in[0], "x", KILN_INT32);
}

static kiln_status *encode_reference(const kiln_call *call) {
  const decoder d = decoder_of(call->node);
  kiln_spelling spelling = kiln_spelling_of(call);
  for (size_t i = 0; i < kiln_view_count(call->out) && !spelling.status; i++) {
    const int32_t point = ((const int32_t *)call->in->data)[i];
    const bool valid = utf8proc_codepoint_valid(point);
    if (!valid && d.policy == STRICT)
      spelling.status = kiln_invalid("element %zu is %" PRId32 "; expected a code point", i, point);
    uint8_t bytes[4];
    const ptrdiff_t size = utf8proc_encode_char(valid ? point : d.replacement, bytes);
    if (valid || d.policy == REPLACE)
      kiln_spell(&spelling, (kiln_string){(const char *)bytes, (size_t)size});
    ((kiln_string *)call->out->data)[i] = kiln_spelling_keep(&spelling);
  }
  return kiln_spelling_end(&spelling);
}

const kiln_op kiln_op_encode_utf8 = {
    .name = "EncodeUtf8",
    .min_inputs = 1,
    .max_inputs = 1,
    .flags = KILN_OP_ELEMENTWISE | KILN_OP_INTERNAL,
    .attrs = KILN_ATTRS({"errors", KILN_ATTR_STRING}, {"replacement", KILN_ATTR_INT}),
    .infer = infer_encode,
    .reference = encode_reference,
};
