/* Unicode's simple case mappings, which turn one character into one. Thread-safe. */
#ifndef KILN_STEPS_LETTER_CASE_H
#define KILN_STEPS_LETTER_CASE_H

#include "base/status.h"

/* Returns the size of the result, and writes it unless `out` is NULL. `text` is valid UTF-8. */
size_t kiln_change_case(kiln_string text, bool upper, char *out);

#endif
