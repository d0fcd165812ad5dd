/* Log lines. Thread-safe. */
#ifndef KILN_BASE_LOG_H
#define KILN_BASE_LOG_H

#include "base/status.h"

/* Escapes control characters, so a name from a file or a request cannot forge a line.
 * Does nothing if `sink` or its function is NULL. */
void kiln_log(const kiln_log_sink *sink, kiln_log_level level, const char *format, ...)
    KILN_PRINTF(3, 4);

#endif
