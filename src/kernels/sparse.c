/* Products whose left side is stored dense, but is mostly zeros. */
#include "kernels/sparse.h"

#include <string.h>

enum { MOST_PICKS = 256, GROUP = 8 };

/* -0 counts as a number, which costs only time. */
static bool are_zeros(const float *group) {
  uint64_t words[GROUP / 2];
  memcpy(words, group, sizeof words);
  return !(words[0] | words[1] | words[2] | words[3]);
}

bool kiln_is_mostly_zeros(const float *a, size_t pitch, size_t rows, size_t depth, size_t columns) {
  /* In multiply-adds of the dense kernel, as measured on AVX2: looking at each element, finding
   * each nonzero, and adding each element of its row of B. */
  enum { LOOK = 24, FIND = 600, ADD = 5 };
  const size_t most = rows * depth * (columns - KILN_MIN(columns, LOOK)) / (FIND + ADD * columns);
  size_t found = 0;
  for (size_t r = 0; r < rows && found < most; r++) {
    const float *row = a + r * pitch;
    size_t k = 0;
    for (; k + GROUP <= depth; k += GROUP) {
      uint32_t count = 0;
      for (size_t i = 0; i < GROUP; i++) count += row[k + i] != 0;
      found += count;
    }
    found += depth - k;
  }
  return found < most;
}

void kiln_multiply_nonzeros(const kiln_kernels *kernels, const float *row, size_t depth,
                            const float *b, size_t columns, float *sums) {
  int64_t picks[MOST_PICKS + GROUP];
  float weights[MOST_PICKS + GROUP];
  for (size_t k = 0; k < depth;) {
    size_t count = 0;
    for (; k < depth && count < MOST_PICKS; k += GROUP) {
      if (k + GROUP <= depth && are_zeros(row + k)) continue;
      for (size_t i = k; i < KILN_MIN(k + GROUP, depth); i++) {
        picks[count] = (int64_t)i;
        weights[count] = row[i];
        count += row[i] != 0;
      }
    }
    kernels->sparse->add_bag(&(kiln_bag){b, columns, columns, picks, weights, count}, sums);
  }
}
