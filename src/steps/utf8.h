/* Walking UTF-8 text. Thread-safe. */
#ifndef KILN_STEPS_UTF8_H
#define KILN_STEPS_UTF8_H

#include "base/status.h"

bool kiln_is_ascii(kiln_string text);
/* The error gives the offset of the first bad byte. */
kiln_status *kiln_check_utf8(kiln_string text);

/* Where the character after the one at `at` starts, in valid text. */
static inline size_t kiln_utf8_next(kiln_string text, size_t at) {
  do at++;
  while (at < text.size && (text.data[at] & 0xc0) == 0x80);
  return at;
}

#endif
