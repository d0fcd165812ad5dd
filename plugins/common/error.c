#include "common/error.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

static void join_lines(char *text) {
  char *to = text;
  for (const char *from = text; *from; from++) {
    if (!isspace((unsigned char)*from))
      *to++ = *from;
    else if (to > text && from[1] && !isspace((unsigned char)from[1]))
      *to++ = ' ';
  }
  *to = '\0';
}

bool plugin_fail(kiln_plugin_error *error, kiln_code code, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(error->message, sizeof error->message, format, arguments);
  va_end(arguments);
  join_lines(error->message);
  error->code = code;
  return false;
}

bool plugin_out_of_memory(kiln_plugin_error *error) {
  return plugin_fail(error, KILN_RESOURCE_EXHAUSTED, "out of memory");
}
