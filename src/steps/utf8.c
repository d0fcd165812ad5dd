#include "steps/utf8.h"

#include <string.h>
#include <utf8proc.h>

bool kiln_is_ascii(kiln_string text) {
  uint64_t bits = 0, word;
  size_t at = 0;
  for (; text.size - at >= sizeof word; at += sizeof word) {
    memcpy(&word, text.data + at, sizeof word);
    bits |= word;
  }
  for (; at < text.size; at++) bits |= (unsigned char)text.data[at];
  return !(bits & 0x8080808080808080);
}

kiln_status *kiln_check_utf8(kiln_string text) {
  if (kiln_is_ascii(text)) return NULL;
  for (size_t at = 0; at < text.size;) {
    int32_t character;
    const ptrdiff_t size =
        utf8proc_iterate((const uint8_t *)text.data + at, (ptrdiff_t)(text.size - at), &character);
    if (size < 0)
      return kiln_invalid("a string has the byte 0x%02x at offset %zu; expected UTF-8",
                          (unsigned char)text.data[at], at);
    at += (size_t)size;
  }
  return NULL;
}
