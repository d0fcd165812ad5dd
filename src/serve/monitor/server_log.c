#include "serve/monitor/server_log.h"

#include <errno.h>
#include <string.h>
#include <strings.h>
#include <time.h>
#include <unistd.h>

#include "base/text.h"

static const char *const format_names[] = {"plain", "default", "ISO8601"};

const char *kiln_log_format_name(kiln_log_format format) { return format_names[format]; }

kiln_status *kiln_log_format_parse(const char *name, kiln_log_format *out) {
  for (*out = 0; *out < KILN_COUNT(format_names); ++*out)
    if (!strcasecmp(name, format_names[*out])) return NULL;
  return kiln_invalid("the log formats are default, ISO8601 and plain, not '%.40s'", name);
}

static bool is_wanted(const kiln_server_log *log, kiln_log_level level) {
  if (level == KILN_LOG_DEBUG) return kiln_server_log_is_verbose(log);
  return level == KILN_LOG_INFO ? log->info : level == KILN_LOG_WARNING ? log->warning : log->error;
}

static kiln_label line_prefix(kiln_log_format format, kiln_log_level level) {
  static const char *const plain[] = {"", "", "kiln: warning: ", "kiln: "};
  const char letter = "IIWE"[level];
  struct timespec now;
  struct tm utc;
  char date[32];
  timespec_get(&now, TIME_UTC);
  gmtime_r(&now.tv_sec, &utc);
  kiln_label prefix;
  if (format == KILN_LOG_FORMAT_GLOG) {
    strftime(date, sizeof date, "%m%d %T", &utc);
    snprintf(prefix.text, sizeof prefix.text, "%c%s.%06ld %d kiln] ", letter, date,
             now.tv_nsec / 1000, getpid());
  } else if (format == KILN_LOG_FORMAT_ISO8601) {
    strftime(date, sizeof date, "%FT%TZ", &utc);
    snprintf(prefix.text, sizeof prefix.text, "%s %c %d kiln] ", date, letter, getpid());
  } else {
    snprintf(prefix.text, sizeof prefix.text, "%s", plain[level]);
  }
  return prefix;
}

static void write_line(void *user, kiln_log_level level, const char *line) {
  const kiln_server_log *log = user;
  if (!is_wanted(log, level)) return;
  FILE *stream = log->file ? log->file : level >= KILN_LOG_WARNING ? stderr : stdout;
  fprintf(stream, "%s%s\n", line_prefix(log->format, level).text, line);
  fflush(stream);
  clearerr(stream); /* a reader that left is no reason to stop serving */
}

static void close_file(void *file) { fclose(file); }

kiln_status *kiln_server_log_create(kiln_arena *arena, const char *path, kiln_server_log **out) {
  kiln_server_log *log = *out = KILN_NEW(arena, kiln_server_log, 1);
  *log = (kiln_server_log){{write_line, log}, path, .info = true, .warning = true, .error = true};
  if (!*path) return NULL;
  log->file = fopen(path, "ae");
  if (!log->file) return kiln_invalid("cannot write the log to '%s': %s", path, strerror(errno));
  kiln_arena_defer(arena, close_file, log->file);
  return NULL;
}
