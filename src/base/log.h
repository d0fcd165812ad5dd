/* Log lines. Thread-safe. */
#ifndef KILN_BASE_LOG_H
#define KILN_BASE_LOG_H

#include "base/status.h"

/* Escapes control characters, so a name from a file or a request cannot forge a line.
 * Does nothing if `sink` or its function is NULL. */
void kiln_log(const kiln_log_sink *sink, kiln_log_level level, const char *format, ...)
    KILN_PRINTF(3, 4);

/* Whether $KILN_VERBOSE is set, to anything but "" or "0". */
bool kiln_verbose_is_set(void);
/* Writes warnings and errors to stderr, and with $KILN_VERBOSE all else too. */
extern const kiln_log_sink kiln_stderr_log;

#endif
