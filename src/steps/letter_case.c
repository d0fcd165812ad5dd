#include "steps/letter_case.h"

#include <string.h>
#include <utf8proc.h>

#include "base/characters.h"
#include "ops/items.h"
#include "ops/math/types.h"
#include "steps/utf8.h"

enum { SHARP_S = 0xdf }; /* utf8proc gives it a capital, which Unicode does not */

static size_t change_ascii(kiln_string text, bool upper, char *out) {
  const char first = upper ? 'a' : 'A';
  for (size_t i = 0; out && i < text.size; i++)
    out[i] = (char)(text.data[i] ^ ((unsigned char)(text.data[i] - first) < 26) << 5);
  return text.size;
}

size_t kiln_change_case(kiln_string text, bool upper, char *out) {
  if (kiln_is_ascii(text)) return change_ascii(text, upper, out);
  size_t size = 0;
  for (size_t at = 0; at < text.size;) {
    int32_t c;
    at +=
        (size_t)utf8proc_iterate((const uint8_t *)text.data + at, (ptrdiff_t)(text.size - at), &c);
    if (c != SHARP_S) c = upper ? utf8proc_toupper(c) : utf8proc_tolower(c);
    uint8_t encoded[4];
    const size_t bytes = (size_t)utf8proc_encode_char(c, encoded);
    if (out) memcpy(out + size, encoded, bytes);
    size += bytes;
  }
  return size;
}

static kiln_status *case_infer(const kiln_infer *infer) {
  infer->out[0] = (kiln_fact){KILN_STRING, infer->in[0]->shape};
  return kiln_expect_types(infer, 0, KILN_STRINGS);
}

static kiln_status *change_items(const kiln_call *call, const void *params, kiln_range items) {
  (void)params;
  const bool upper = kiln_attr_int(call->node, "upper", 0);
  const bool ascii = kiln_attr_int(call->node, "ascii", 0);
  size_t (*const change)(kiln_string, bool, char *) = ascii ? change_ascii : kiln_change_case;
  const kiln_string *x = call->in->data;
  kiln_string *y = call->out->data;
  size_t bytes = 0;
  for (size_t i = items.begin; i < items.end; i++) {
    if (!ascii) KILN_TRY(kiln_check_utf8(x[i]));
    bytes += change(x[i], upper, NULL);
  }
  char *cursor;
  KILN_TRY(kiln_characters_take(call->characters, bytes, &cursor));
  for (size_t i = items.begin; i < items.end; cursor += y[i++].size)
    y[i] = (kiln_string){cursor, change(x[i], upper, cursor)};
  return NULL;
}

static kiln_status *case_reference(const kiln_call *call) {
  return change_items(call, NULL, kiln_all_elements(call));
}

static kiln_status *case_plan(const kiln_planning *planning, kiln_step *step) {
  kiln_plan_items(planning, step, "change_case", change_items, NULL,
                  kiln_view_count(planning->call.out), 100);
  return NULL;
}

const kiln_op kiln_op_change_case = {
    .name = "ChangeCase",
    .min_inputs = 1,
    .max_inputs = 1,
    .flags = KILN_OP_ELEMENTWISE | KILN_OP_INTERNAL,
    .attrs = KILN_ATTRS({"upper", KILN_ATTR_INT}, {"ascii", KILN_ATTR_INT}),
    .infer = case_infer,
    .reference = case_reference,
    .plan = case_plan,
};
