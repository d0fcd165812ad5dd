/* The files that traces go to. Each is whole JSON after every write. For one thread at a
 * time. */
#ifndef KILN_SERVE_MONITOR_TRACE_FILE_H
#define KILN_SERVE_MONITOR_TRACE_FILE_H

#include <stdio.h>

#include "serve/monitor/trace_forms.h"

/* Of all the files together. */
enum { KILN_TRACE_MAX_BYTES = 1 << 30, KILN_TRACE_MAX_FILES = 10000 };

/* Start from `{path, form}`. */
typedef struct kiln_trace_file {
  const char *path;
  const kiln_trace_form *form;
  FILE *plain, *numbered; /* PATH, and the PATH.N that is being filled */
  int64_t in_numbered, numbered_files;
  uint64_t traces, bytes;
} kiln_trace_file;

/* Writes to PATH if `per_file` is 0, and otherwise to PATH.0, PATH.1 and so on. */
kiln_status *kiln_trace_file_write(kiln_trace_file *file, const kiln_trace *trace,
                                   int64_t per_file);
void kiln_trace_file_close(kiln_trace_file *file);

#endif
