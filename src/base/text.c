#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

char *kiln_text_reserve(kiln_text *text, size_t bytes) {
  if (text->failed) return NULL;
  if (bytes < text->capacity - text->size) return text->data + text->size;
  char *longer = NULL;
  const size_t capacity = KILN_MAX(text->size + bytes + 1, KILN_MAX(2 * text->capacity, 128));
  if (bytes < PTRDIFF_MAX - text->size) longer = realloc(text->data, capacity);
  if (!longer) {
    text->failed = true;
    return NULL;
  }
  longer[text->size] = '\0';
  text->data = longer;
  text->capacity = capacity;
  return longer + text->size;
}

void kiln_text_commit(kiln_text *text, size_t bytes) {
  if (text->failed) return;
  text->size += bytes;
  text->data[text->size] = '\0';
}

void kiln_text_append(kiln_text *text, const void *data, size_t bytes) {
  char *end = kiln_text_reserve(text, bytes);
  if (!end || !bytes) return;
  memcpy(end, data, bytes);
  kiln_text_commit(text, bytes);
}

void kiln_text_puts(kiln_text *text, const char *string) {
  kiln_text_append(text, string, strlen(string));
}

void kiln_text_append_escaped(kiln_text *text, const char *string) {
  for (const unsigned char *c = (const unsigned char *)string; *c; c++) {
    if (*c < ' ' || *c == 0x7f)
      kiln_text_printf(text, "\\x%02x", *c);
    else
      kiln_text_append(text, c, 1);
  }
}

void kiln_text_vprintf(kiln_text *text, const char *format, va_list arguments) {
  /* Tries the room that is left, and then the room that the first try asked for. */
  size_t needed = 0;
  for (char *end; (end = kiln_text_reserve(text, needed));) {
    const size_t room = text->capacity - text->size;
    va_list copy;
    va_copy(copy, arguments);
    const int length = vsnprintf(end, room, format, copy);
    va_end(copy);
    needed = length < 0 ? SIZE_MAX : (size_t)length;
    if (needed < room) {
      text->size += needed;
      return;
    }
    *end = '\0';
  }
}

void kiln_text_printf(kiln_text *text, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  kiln_text_vprintf(text, format, arguments);
  va_end(arguments);
}

const char *kiln_text_string(const kiln_text *text) { return text->data ? text->data : ""; }

void kiln_text_free(kiln_text *text) {
  free(text->data);
  *text = (kiln_text){0};
}

kiln_label kiln_dims_label(const int64_t *dims, int rank) {
  enum { LONGEST_DIM = sizeof ",-9223372036854775808" - 1, TAIL = sizeof ",...]" };
  kiln_label label = {"["};
  size_t at = 1;
  int i = 0;
  for (; i < rank && at + LONGEST_DIM + TAIL <= sizeof label.text; i++)
    at += (size_t)snprintf(label.text + at, LONGEST_DIM + 1, "%s%" PRId64, i ? "," : "", dims[i]);
  snprintf(label.text + at, TAIL, "%s]", i < rank ? ",..." : "");
  return label;
}
