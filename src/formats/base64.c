#include "formats/base64.h"

#include <string.h>

enum { SKIPPED = 64, PADDING, INVALID };

static void fill_values(uint8_t values[256]) {
  static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  memset(values, INVALID, 256);
  for (uint8_t i = 0; i < 64; i++) values[(uint8_t)alphabet[i]] = i;
  values['-'] = values['+'];
  values['_'] = values['/'];
  values['\n'] = values['\r'] = SKIPPED;
  values['='] = PADDING;
}

kiln_status *kiln_base64_decode(kiln_arena *arena, kiln_string text, kiln_string *out) {
  uint8_t *bytes = kiln_arena_try_alloc(arena, text.size / 4 + 1, 3), values[256];
  if (!bytes) return kiln_out_of_memory();
  fill_values(values);
  size_t size = 0;
  uint32_t bits = 0, bit_count = 0;
  bool padded = false;
  for (size_t i = 0; i < text.size; i++) {
    const uint8_t value = values[(uint8_t)text.data[i]];
    if (value == INVALID || (padded && value < SKIPPED))
      return kiln_invalid("byte 0x%02x at offset %zu is not base64%s", (uint8_t)text.data[i], i,
                          padded ? ", which has ended" : "");
    padded |= value == PADDING;
    if (value >= SKIPPED) continue;
    bits = bits << 6 | value;
    bit_count += 6;
    if (bit_count < 8) continue;
    bit_count -= 8;
    bytes[size++] = (uint8_t)(bits >> bit_count);
  }
  if (bit_count == 6) return kiln_invalid("the base64 text is cut short");
  *out = (kiln_string){(const char *)bytes, size};
  return NULL;
}

void kiln_base64_encode(kiln_text *out, kiln_string bytes) {
  static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  const size_t size = (bytes.size + 2) / 3 * 4;
  char *at = kiln_text_reserve(out, size);
  if (!at) return;
  for (size_t i = 0; i < bytes.size; i += 3) {
    const size_t taken = KILN_MIN(bytes.size - i, 3);
    uint32_t group = 0;
    for (size_t j = 0; j < taken; j++)
      group |= (uint32_t)(uint8_t)bytes.data[i + j] << (16 - 8 * j);
    for (size_t j = 0; j < 4; j++)
      *at++ = (char)(j <= taken ? digits[group >> (18 - 6 * j) & 63] : '=');
  }
  kiln_text_commit(out, size);
}
