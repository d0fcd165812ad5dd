#include "ops/text/convert.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/characters.h"
#include "base/number_text.h"
#include "base/type.h"

enum { LONGEST_PRINTED = 32, LONGEST_PARSED = 1024 };

/* With ONNX Runtime's eight digits, since models compare these strings with their own. */
static size_t print(const kiln_view *x, size_t i, char out[LONGEST_PRINTED]) {
  if (x->type == KILN_UINT64)
    return (size_t)snprintf(out, LONGEST_PRINTED, "%" PRIu64, ((const uint64_t *)x->data)[i]);
  if (!kiln_type_is_float(x->type))
    return (size_t)snprintf(out, LONGEST_PRINTED, "%" PRId64,
                            kiln_load_integer(x->type, x->data, i));
  const double real = kiln_load_real(x->type, x->data, i);
  if (isfinite(real)) return (size_t)kiln_print_plain(out, LONGEST_PRINTED, "%.8g", real);
  return (size_t)snprintf(out, LONGEST_PRINTED, "%s",
                          isnan(real) ? "NaN"
                          : real > 0  ? "INF"
                                      : "-INF");
}

kiln_label kiln_element_label(const kiln_view *view, size_t index) {
  enum { SHOWN = 40 };
  kiln_label label = {0};
  if (view->type != KILN_STRING) {
    print(view, index, label.text);
    return label;
  }
  const kiln_string text = ((const kiln_string *)view->data)[index];
  size_t shown = KILN_MIN(text.size, SHOWN);
  while (shown && shown < text.size && (text.data[shown] & 0xc0) == 0x80) shown--;
  snprintf(label.text, sizeof label.text, "'%.*s%s'", (int)shown, shown ? text.data : "",
           shown < text.size ? "..." : "");
  return label;
}

/* Whether a number starts at `text`, and only blanks lie between its `end` and the text's. */
static bool is_whole(const char *text, size_t size, const char *end) {
  return end != text && end + strspn(end, " \t\r\n") == text + size;
}

static bool parse(kiln_string from, const kiln_view *y, size_t i) {
  char text[LONGEST_PARSED + 1], *end;
  if (!from.size || from.size > LONGEST_PARSED) return false;
  memcpy(text, from.data, from.size);
  text[from.size] = 0;
  if (kiln_type_is_integer(y->type)) {
    errno = 0;
    const int64_t integer =
        y->type == KILN_UINT64 ? (int64_t)strtoull(text, &end, 10) : strtoll(text, &end, 10);
    if (is_whole(text, from.size, end)) {
      kiln_store_integer(y->type, y->data, i, integer);
      return errno == 0;
    }
  }
  kiln_store_real(y->type, y->data, i, kiln_parse_real(text, &end));
  return is_whole(text, from.size, end);
}

kiln_status *kiln_cast_strings(const kiln_call *call, const void *params, kiln_range items) {
  (void)params;
  const kiln_view *x = call->in, *y = call->out;
  const kiln_string *from = x->data;
  kiln_string *to = y->data;
  for (size_t i = items.begin; i < items.end; i++) {
    char text[LONGEST_PRINTED];
    if (x->type != KILN_STRING)
      KILN_TRY(kiln_characters_copy(call->characters, text, print(x, i, text), &to[i]));
    else if (y->type == KILN_STRING)
      to[i] = from[i];
    else if (!parse(from[i], y, i))
      return kiln_invalid("element %zu is %s; expected a number that fits %s", i,
                          kiln_element_label(x, i).text, kiln_type_name(y->type));
  }
  return NULL;
}
