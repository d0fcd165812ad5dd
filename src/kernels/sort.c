/* Neither method has a branch that depends on the order of the keys. */
#include "kernels/sort.h"

#include <string.h>

enum { FEW = 32, DIGITS = 256 };

/* An item goes behind all that have lower keys, and the earlier ones that have its own. */
static void sort_by_counting(const kiln_keyed *from, kiln_keyed *to, size_t count) {
  uint8_t equals[FEW] = {0};
  for (size_t i = 0; i < count; i++) {
    size_t lower = 0;
#pragma GCC unroll 4
    for (size_t j = 0; j < count; j++) lower += from[j].key < from[i].key;
    to[lower + equals[lower]++] = from[i];
  }
}

static void sort_by_digit(const kiln_keyed *from, kiln_keyed *to, size_t count, uint64_t least,
                          int shift) {
  size_t starts[DIGITS] = {0};
  for (size_t i = 0; i < count; i++) starts[((from[i].key - least) >> shift) % DIGITS]++;
#pragma GCC unroll 4
  for (size_t digit = 0, start = 0; digit < DIGITS; digit++) {
    const size_t size = starts[digit];
    starts[digit] = start;
    start += size;
  }
  for (size_t i = 0; i < count; i++)
    to[starts[((from[i].key - least) >> shift) % DIGITS]++] = from[i];
}

void kiln_sort(kiln_keyed *items, kiln_keyed *spare, size_t count) {
  if (count < 2) return;
  kiln_keyed *sorted = items;
  if (count <= FEW) {
    sort_by_counting(items, sorted = spare, count);
  } else {
    uint64_t least = UINT64_MAX, varying = 0;
    for (size_t i = 0; i < count; i++) least = KILN_MIN(least, items[i].key);
    for (size_t i = 0; i < count; i++) varying |= items[i].key - least;
    while (varying) {
      const int shift = __builtin_ctzll(varying);
      const kiln_keyed *from = sorted;
      sorted = sorted == items ? spare : items;
      sort_by_digit(from, sorted, count, least, shift);
      varying &= ~((uint64_t)(DIGITS - 1) << shift);
    }
  }
  if (sorted != items) memcpy(items, sorted, count * sizeof *items);
}
