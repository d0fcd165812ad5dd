#include "base/log.h"

#include <stdarg.h>

#include "base/text.h"

void kiln_log(const kiln_log_sink *sink, kiln_log_level level, const char *format, ...) {
  if (!sink || !sink->write) return;
  kiln_text raw = {0}, line = {0};
  va_list arguments;
  va_start(arguments, format);
  kiln_text_vprintf(&raw, format, arguments);
  va_end(arguments);
  kiln_text_append_escaped(&line, kiln_text_string(&raw));
  sink->write(sink->user, level,
              raw.failed || line.failed ? "out of memory for a log line" : kiln_text_string(&line));
  kiln_text_free(&raw);
  kiln_text_free(&line);
}
