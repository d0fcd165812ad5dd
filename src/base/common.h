/* Small macros and size arithmetic used everywhere. */
#ifndef KILN_BASE_COMMON_H
#define KILN_BASE_COMMON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KILN_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define KILN_MIN(a, b) ((a) < (b) ? (a) : (b))
#define KILN_MAX(a, b) ((a) > (b) ? (a) : (b))

#define KILN_PRINTF(format_index, first_argument) \
  __attribute__((format(printf, format_index, first_argument)))
#define KILN_MUST_USE __attribute__((warn_unused_result))
/* For bodies that are specialised by the constant arguments of each caller. */
#define KILN_INLINE static inline __attribute__((always_inline))

enum { KILN_CACHE_LINE = 64 };

static inline size_t kiln_div_up(size_t n, size_t unit) { return n / unit + (n % unit != 0); }
static inline size_t kiln_round_up(size_t n, size_t unit) { return kiln_div_up(n, unit) * unit; }

/* These return false on overflow. */
static inline bool kiln_size_add(size_t a, size_t b, size_t *out) {
  return !__builtin_add_overflow(a, b, out);
}
static inline bool kiln_size_mul(size_t a, size_t b, size_t *out) {
  return !__builtin_mul_overflow(a, b, out);
}

typedef struct kiln_range {
  size_t begin, end;
} kiln_range;

/* Part `index` of [0, n) cut into `parts` pieces whose sizes differ by at most one. */
static inline kiln_range kiln_split(size_t n, size_t parts, size_t index) {
  const size_t size = n / parts, longer = n % parts;
  const size_t begin = index * size + KILN_MIN(index, longer);
  return (kiln_range){begin, begin + size + (index < longer)};
}

#endif
