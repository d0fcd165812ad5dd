/* A growing, terminated string on the system heap, for one thread. Start from `{0}`.
 * If memory runs out, `failed` is set and later appends do nothing: check once, at the end. */
#ifndef KILN_BASE_TEXT_H
#define KILN_BASE_TEXT_H

#include <stdarg.h>

#include "base/common.h"

typedef struct kiln_text {
  char *data;
  size_t size, capacity;
  bool failed;
} kiln_text;

void kiln_text_append(kiln_text *text, const void *data, size_t bytes);
void kiln_text_puts(kiln_text *text, const char *string);
/* Writes control characters as \xNN, so that `string` can neither break a line nor drive a
 * terminal. */
void kiln_text_append_escaped(kiln_text *text, const char *string);
void kiln_text_printf(kiln_text *text, const char *format, ...) KILN_PRINTF(2, 3);
void kiln_text_vprintf(kiln_text *text, const char *format, va_list arguments) KILN_PRINTF(2, 0);
/* Room for `bytes` more, or NULL. Write there, then call kiln_text_commit with the bytes used. */
char *kiln_text_reserve(kiln_text *text, size_t bytes);
void kiln_text_commit(kiln_text *text, size_t bytes);
/* Never NULL; valid until the next append. */
const char *kiln_text_string(const kiln_text *text);
void kiln_text_free(kiln_text *text);

/* A short description returned by value, for use as `kiln_dims_label(...).text` in a message. */
typedef struct kiln_label {
  char text[192];
} kiln_label;

/* Such as "[1,3,224,224]". */
kiln_label kiln_dims_label(const int64_t *dims, int rank);

#endif
