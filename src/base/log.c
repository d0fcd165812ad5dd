#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

bool kiln_verbose_is_set(void) {
  const char *value = getenv("KILN_VERBOSE");
  return value && *value && strcmp(value, "0") != 0;
}

static void write_to_stderr(void *user, kiln_log_level level, const char *line) {
  (void)user;
  if (level >= KILN_LOG_WARNING || kiln_verbose_is_set())
    fprintf(stderr, "kiln: %s%s\n", level == KILN_LOG_WARNING ? "warning: " : "", line);
}

const kiln_log_sink kiln_stderr_log = {write_to_stderr};
