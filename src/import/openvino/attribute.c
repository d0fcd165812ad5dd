/* Attributes, which the file gives as text. */
#include <errno.h>
#include <locale.h>
#include <stdlib.h>
#include <strings.h>

#include "import/openvino/layer.h"

const char *kiln_ov_text(const kiln_lowering *op, const char *name, const char *fallback) {
  const char *text =
      kiln_xml_attribute(kiln_xml_child(kiln_ov_layer_of(op)->element, "data"), name);
  return text ? text : fallback;
}

static void reject(kiln_lowering *op, const char *name, const char *expected) {
  kiln_failed(op, kiln_invalid("attribute '%s' is '%.80s'; expected %s", name,
                               kiln_ov_text(op, name, ""), expected));
}

/* Moves `*text` past an item that ends at `end`, and past its comma. */
static bool pass_item(const char **text, const char *end) {
  if (end == *text) return false;
  end += strspn(end, " ");
  *text = end + (*end == ',');
  return *end == ',' || !*end;
}

static bool scan_int(const char **text, int64_t *out) {
  char *end;
  errno = 0;
  *out = strtoll(*text, &end, 10);
  return !errno && pass_item(text, end);
}

/* The program that embeds Kiln may have a locale with a decimal comma. */
static bool scan_real(const char **text, double *out) {
  const locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
  if (!plain) return false;
  char *end;
  *out = strtod_l(*text, &end, plain);
  freelocale(plain);
  return pass_item(text, end);
}

bool kiln_ov_parse_int(const char *text, int64_t *out) {
  return text && scan_int(&text, out) && !*text;
}

int64_t kiln_ov_int(kiln_lowering *op, const char *name, int64_t fallback) {
  const char *text = kiln_ov_text(op, name, NULL);
  int64_t number;
  if (kiln_ov_parse_int(text, &number)) return number;
  if (text) reject(op, name, "an integer");
  return fallback;
}

double kiln_ov_real(kiln_lowering *op, const char *name, double fallback) {
  const char *text = kiln_ov_text(op, name, NULL);
  double number;
  if (!text) return fallback;
  if (scan_real(&text, &number) && !*text) return number;
  reject(op, name, "a number");
  return fallback;
}

kiln_ov_ints kiln_ov_int_list(kiln_lowering *op, const char *name) {
  kiln_ov_ints list = {0};
  for (const char *text = kiln_ov_text(op, name, ""); *text; list.count++) {
    if (list.count < KILN_OV_MAX_LIST && scan_int(&text, &list.items[list.count])) continue;
    reject(op, name, "a short list of integers");
    return (kiln_ov_ints){0};
  }
  return list;
}

kiln_ov_floats kiln_ov_float_list(kiln_lowering *op, const char *name) {
  kiln_ov_floats list = {0};
  for (const char *text = kiln_ov_text(op, name, ""); *text;) {
    double number;
    if (list.count == KILN_OV_MAX_LIST || !scan_real(&text, &number)) {
      reject(op, name, "a short list of numbers");
      return (kiln_ov_floats){0};
    }
    list.items[list.count++] = (float)number;
  }
  return list;
}

int kiln_ov_choice(kiln_lowering *op, const char *name, const char *const *choices) {
  const char *text = kiln_ov_text(op, name, choices[0]), *expected = "";
  for (int i = 0; choices[i]; i++)
    if (strcasecmp(text, choices[i]) == 0) return i;
  for (int i = 0; choices[i]; i++)
    expected =
        kiln_arena_printf(op->import->scratch, "%s%s%s", expected, i ? ", " : "", choices[i]);
  kiln_failed(op, kiln_unsupported("%s '%.80s' is not supported; expected one of: %s", name, text,
                                   expected));
  return 0;
}

bool kiln_ov_flag(kiln_lowering *op, const char *name, bool fallback) {
  return kiln_ov_text(op, name, NULL) ? CHOICE(name, "false", "true", "0", "1") % 2 : fallback;
}

kiln_type kiln_ov_type(kiln_lowering *op, const char *name, kiln_type fallback) {
  const char *text = kiln_ov_text(op, name, NULL);
  const kiln_type type = text ? kiln_ov_type_named(text) : fallback;
  if (type != KILN_UNDEFINED) return type;
  kiln_failed(op, kiln_unsupported("%s '%.80s' is not supported", name, text ? text : ""));
  return KILN_FLOAT32;
}

void kiln_ov_refuse(kiln_lowering *op, bool used, const char *what) {
  if (used) kiln_failed(op, kiln_unsupported("%s is not supported", what));
}
