/* Long lists of float32, which is what most of a JSON request's time goes to.
 *
 * Clients print a float32 with a double's 17 digits, of which from_chars weighs every one. Here a
 * plain decimal is bounded from its first 16, and is left to from_chars unless both bounds round
 * alike. */
#include <string.h>

#include "formats/json_bridge.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

typedef uint8_t u8x16 __attribute__((vector_size(16)));
typedef int8_t i8x16 __attribute__((vector_size(16)));
typedef uint16_t u16x8 __attribute__((vector_size(16)));
typedef uint32_t u32x4 __attribute__((vector_size(16)));
typedef uint64_t u64x2 __attribute__((vector_size(16)));

KILN_INLINE u8x16 load(const void *bytes) {
  u8x16 v;
  memcpy(&v, bytes, sizeof v);
  return v;
}

/* A bit for each lane of a comparison. */
KILN_INLINE uint64_t bits_of(i8x16 lanes) {
#ifdef __SSE2__
  return (uint32_t)_mm_movemask_epi8((__m128i)lanes);
#else
  const u64x2 bits = ((u64x2)lanes & 0x8080808080808080) * 0x0002040810204081 >> 56;
  return bits[0] | bits[1] << 8;
#endif
}

KILN_INLINE bool is_digit(char c) { return c >= '0' && c <= '9'; }

/* The first true lane of the two in a row, or 32. */
KILN_INLINE size_t first_of(i8x16 low, i8x16 high) {
  return (size_t)__builtin_ctzll(bits_of(low) | bits_of(high) << 16 | UINT64_C(1) << 32);
}

/* The first 16 of a run of digits as a number, as if zeros followed them. */
KILN_INLINE int64_t read_decimals(const char *at, size_t *length) {
  static const uint64_t window[6] = {UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX};
  const u8x16 digits = load(at) - '0';
  *length = first_of(digits > 9, load(at + 16) - '0' > 9);
  const u8x16 ones = digits & load((const char *)window + 32 - *length);
  const u16x8 tens = (u16x8)ones * 0x0A01 >> 8;
  const u32x4 weighed = (u32x4)(tens * (u16x8){100, 1, 100, 1, 100, 1, 100, 1});
  const u64x2 fours = (u64x2)((weighed + (weighed << 16)) >> 16);
  const uint64_t to_eight = UINT64_C(10000) << 32 | 1;
  return (int64_t)((fours[0] * to_eight >> 32) * 100000000 + (fours[1] * to_eight >> 32));
}

/* Returns where the decimal's digits end, or NULL. */
KILN_INLINE const char *scan_decimal(const char *at, float *out) {
  const uint32_t negative = *at == '-';
  const char *const first = at += negative;
  if (!is_digit(*at)) return NULL;
  int32_t whole = *at++ - '0';
  for (; is_digit(*at) && at < first + 9; at++) whole = whole * 10 + (*at - '0');
  float low = (float)whole;
  if (*at == '.') {
    size_t length;
    const double value = whole + (double)read_decimals(++at, &length) * 1e-16;
    const double doubt = 2e-16 + value * 1e-15;
    low = (float)(value - doubt);
    if (low != (float)(value + doubt)) {
      if (whole || length != 1 || *at != '0') return NULL;
      low = 0; /* which has no bounds that round alike, but is common */
    }
    at += length;
  }
  uint32_t bits;
  memcpy(&bits, &low, sizeof bits);
  bits |= negative << 31;
  memcpy(out, &bits, sizeof bits);
  return at;
}

size_t kiln_scan_plain_floats(const char **text, size_t count, float *out) {
  const char *at = *text;
  size_t i = 0;
  for (; i < count; i++) {
    /* The next number is found apart from this one's conversion, so that the two overlap. */
    const size_t size = first_of(load(at) == ',', load(at + 16) == ',');
    const char *const next = at + size + 1;
    if (size == 32 || scan_decimal(at + (*at == ' '), out + i) != next - 1) break;
    at = next;
  }
  *text = at;
  return i;
}
