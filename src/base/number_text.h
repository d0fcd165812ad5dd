/* Numbers as text, whatever locale the program that embeds Kiln has set. Thread-safe. */
#ifndef KILN_BASE_NUMBER_TEXT_H
#define KILN_BASE_NUMBER_TEXT_H

#include "base/status.h"

/* As snprintf. */
int kiln_print_plain(char *out, size_t size, const char *format, ...) KILN_PRINTF(3, 4);
/* As strtod. */
double kiln_parse_real(const char *text, char **end);

#endif
