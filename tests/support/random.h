/* Seeded random numbers that are the same on every platform: `test_rng rng = {SEED};`. */
#ifndef KILN_TESTS_SUPPORT_RANDOM_H
#define KILN_TESTS_SUPPORT_RANDOM_H

#include "base/common.h"

typedef struct test_rng {
  uint64_t state;
} test_rng;

uint64_t test_random_bits(test_rng *rng);
/* In [low, high]. */
int64_t test_random_int(test_rng *rng, int64_t low, int64_t high);
/* In [low, high). */
double test_random_real(test_rng *rng, double low, double high);
bool test_random_bool(test_rng *rng);
/* Fills `out` with 0 to count - 1, in a random order. */
void test_random_order(test_rng *rng, int64_t *out, size_t count);

/* One of the listed integers. */
#define TEST_PICK(rng, ...)                        \
  ((const int64_t[]){__VA_ARGS__}[test_random_int( \
      rng, 0, (int64_t)KILN_COUNT(((const int64_t[]){__VA_ARGS__})) - 1)])

#endif
