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

static int32_t take_character(kiln_string text, size_t *at) {
  int32_t c;
  *at +=
      (size_t)utf8proc_iterate((const uint8_t *)text.data + *at, (ptrdiff_t)(text.size - *at), &c);
  return c;
}

static bool is_cased(int32_t c) {
  const utf8proc_category_t kind = utf8proc_category(c);
  return kind == UTF8PROC_CATEGORY_LU || kind == UTF8PROC_CATEGORY_LL ||
         kind == UTF8PROC_CATEGORY_LT;
}

/* Accents and the like, which neither start nor end a word. */
static bool is_ignorable(int32_t c) {
  enum { MIDDLE_DOT = 0xb7, APOSTROPHE = 0x2019 };
  const utf8proc_category_t kind = utf8proc_category(c);
  return kind == UTF8PROC_CATEGORY_MN || kind == UTF8PROC_CATEGORY_ME ||
         kind == UTF8PROC_CATEGORY_CF || kind == UTF8PROC_CATEGORY_LM ||
         kind == UTF8PROC_CATEGORY_SK || c == '\'' || c == '.' || c == ':' || c == MIDDLE_DOT ||
         c == APOSTROPHE;
}

static bool word_goes_on(kiln_string text, size_t at) {
  while (at < text.size) {
    const int32_t c = take_character(text, &at);
    if (!is_ignorable(c)) return is_cased(c);
  }
  return false;
}

enum { LONGEST_MAPPING = 3 };

/* The characters to change in place of `c`, by Unicode's full mappings. Returns how many. */
static size_t expand(int32_t c, bool upper, int32_t out[LONGEST_MAPPING]) {
  enum { CAPITAL_DOTTED_I = 0x130, CAPITAL_SHARP_S = 0x1e9e };
  const bool may_grow =
      upper ? c != CAPITAL_DOTTED_I && c != CAPITAL_SHARP_S : c == CAPITAL_DOTTED_I;
  const ptrdiff_t count =
      may_grow ? utf8proc_decompose_char(c, out, LONGEST_MAPPING, UTF8PROC_CASEFOLD, NULL) : 1;
  if (count > 1 && count <= LONGEST_MAPPING) return (size_t)count;
  out[0] = c;
  return 1;
}

static size_t change_unicode(kiln_string text, bool upper, bool full, char *out) {
  enum { CAPITAL_SIGMA = 0x3a3, FINAL_SIGMA = 0x3c2 };
  if (kiln_is_ascii(text)) return change_ascii(text, upper, out);
  size_t size = 0;
  bool in_word = false;
  for (size_t at = 0; at < text.size;) {
    int32_t c = take_character(text, &at), parts[LONGEST_MAPPING] = {c};
    if (full && !upper && c == CAPITAL_SIGMA && in_word && !word_goes_on(text, at)) c = FINAL_SIGMA;
    if (full && !is_ignorable(c)) in_word = is_cased(c);
    for (size_t i = 0, count = full ? expand(c, upper, parts) : 1; i < count; i++) {
      c = parts[i];
      if (c != SHARP_S) c = upper ? utf8proc_toupper(c) : utf8proc_tolower(c);
      uint8_t encoded[4];
      const size_t bytes = (size_t)utf8proc_encode_char(c, encoded);
      if (out) memcpy(out + size, encoded, bytes);
      size += bytes;
    }
  }
  return size;
}

size_t kiln_change_case(kiln_string text, bool upper, char *out) {
  return change_unicode(text, upper, false, out);
}

static size_t change_fully(kiln_string text, bool upper, char *out) {
  return change_unicode(text, upper, true, out);
}

static kiln_status *case_infer(const kiln_infer *infer) {
  infer->out[0] = (kiln_fact){KILN_STRING, infer->in[0]->shape};
  return kiln_expect_types(infer, 0, KILN_STRINGS);
}

static kiln_status *change_items(const kiln_call *call, const void *params, kiln_range items) {
  (void)params;
  const bool upper = kiln_attr_int(call->node, "upper", 0);
  const bool ascii = kiln_attr_int(call->node, "ascii", 0);
  size_t (*const change)(kiln_string, bool, char *) = ascii ? change_ascii
                                                      : kiln_attr_int(call->node, "full", 0)
                                                          ? change_fully
                                                          : kiln_change_case;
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
    .attrs =
        KILN_ATTRS({"upper", KILN_ATTR_INT}, {"ascii", KILN_ATTR_INT}, {"full", KILN_ATTR_INT}),
    .infer = case_infer,
    .reference = case_reference,
    .plan = case_plan,
};
