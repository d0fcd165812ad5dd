/* The server's log, whose settings clients may change while it runs. Thread-safe. */
#ifndef KILN_SERVE_MONITOR_SERVER_LOG_H
#define KILN_SERVE_MONITOR_SERVER_LOG_H

#include <stdatomic.h>
#include <stdio.h>

#include "base/arena.h"

typedef enum kiln_log_format {
  KILN_LOG_FORMAT_PLAIN,   /* the message alone */
  KILN_LOG_FORMAT_GLOG,    /* Triton's "default": I0102 15:04:05.000000 PID kiln] message */
  KILN_LOG_FORMAT_ISO8601, /* 2006-01-02T15:04:05Z I PID kiln] message */
} kiln_log_format;

typedef struct kiln_server_log {
  kiln_log_sink sink; /* writes to this log */
  const char *path;   /* "" unless it goes to a file */
  FILE *file;
  /* These may be set at any time. */
  atomic_bool info, warning, error;
  atomic_uint verbose_level; /* above 0, KILN_LOG_DEBUG lines are written too */
  _Atomic kiln_log_format format;
} kiln_server_log;

/* Appends to `path`, which is borrowed. If that is "", warnings and errors go to standard error,
 * and the rest to standard output. The log lives in `arena`, which needs a guard. */
kiln_status *kiln_server_log_create(kiln_arena *arena, const char *path, kiln_server_log **out);

/* Whether a KILN_LOG_DEBUG line is worth putting together. */
static inline bool kiln_server_log_is_verbose(const kiln_server_log *log) {
  return atomic_load_explicit(&log->verbose_level, memory_order_relaxed);
}

/* "plain", "default" or "ISO8601". */
const char *kiln_log_format_name(kiln_log_format format);
kiln_status *kiln_log_format_parse(const char *name, kiln_log_format *out);

#endif
