#include "graph/label.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void kiln_label_printf(kiln_label *label, const char *format, ...) {
  const size_t used = strlen(label->text);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(label->text + used, sizeof label->text - used, format, arguments);
  va_end(arguments);
}
