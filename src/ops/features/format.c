#include <stdio.h>

#include "base/characters.h"
#include "base/number_text.h"
#include "ops/math/types.h"
#include "ops/registry.h"
#include "ops/tensor/rule.h"

enum { MOST_DIGITS = 500, LONGEST = 1024 };
static const char *const flags[] = {"", " ", "+", "-", "0", "#", NULL};
static const char *const conversions[] = {"f", "e", "g", NULL};

static kiln_status *infer_format(const kiln_infer *infer) {
  int choice;
  KILN_TRY(kiln_read_choice(infer->node, "flag", flags, &choice));
  KILN_TRY(kiln_read_choice(infer->node, "conversion", conversions, &choice));
  if (kiln_attr_int(infer->node, "width", 0) > MOST_DIGITS ||
      kiln_attr_int(infer->node, "precision", 0) > MOST_DIGITS)
    return kiln_unsupported("the width and the precision may be at most %d", MOST_DIGITS);
  infer->out[0] = (kiln_fact){KILN_STRING, infer->in[0]->shape};
  return kiln_expect_types(infer, 0, KILN_NUMBERS);
}

/* The format is put together from the choices that the rule accepts. */
#pragma GCC diagnostic ignored "-Wformat-nonliteral"

static kiln_status *reference(const kiln_call *call) {
  const kiln_node *node = call->node;
  const kiln_view *x = call->in;
  const bool is_float = kiln_type_is_float(x->type);
  const char *integer = x->type == KILN_UINT64 ? PRIu64 : PRId64;
  const int width = (int)KILN_MAX(kiln_attr_int(node, "width", 0), 0);
  const int precision = (int)KILN_MAX(kiln_attr_int(node, "precision", -1), -1);
  char format[16], text[LONGEST];
  snprintf(format, sizeof format, "%%%s*.*%s", kiln_attr_string(node, "flag", ""),
           is_float ? kiln_attr_string(node, "conversion", "f") : integer);
  for (size_t i = 0; i < kiln_view_count(x); i++) {
    const int size = is_float ? kiln_print_plain(text, sizeof text, format, width, precision,
                                                 kiln_load_real(x->type, x->data, i))
                              : snprintf(text, sizeof text, format, width, -1,
                                         kiln_load_integer(x->type, x->data, i));
    KILN_TRY(kiln_characters_copy(call->characters, text, (size_t)size,
                                  (kiln_string *)call->out->data + i));
  }
  return NULL;
}

const kiln_op kiln_op_format_numbers = {
    .name = "FormatNumbers",
    .min_inputs = 1,
    .max_inputs = 1,
    .flags = KILN_OP_ELEMENTWISE | KILN_OP_INTERNAL,
    .attrs = KILN_ATTRS({"flag", KILN_ATTR_STRING}, {"conversion", KILN_ATTR_STRING},
                        {"width", KILN_ATTR_INT}, {"precision", KILN_ATTR_INT}),
    .infer = infer_format,
    .reference = reference,
};
