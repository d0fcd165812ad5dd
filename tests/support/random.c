#include "support/random.h"

/* SplitMix64. */
uint64_t test_random_bits(test_rng *rng) {
  uint64_t bits = rng->state += UINT64_C(0x9e3779b97f4a7c15);
  bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
  bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
  return bits ^ (bits >> 31);
}

int64_t test_random_int(test_rng *rng, int64_t low, int64_t high) {
  const uint64_t choices = (uint64_t)high - (uint64_t)low + 1;
  const uint64_t bits = test_random_bits(rng);
  return (int64_t)((uint64_t)low + (choices ? bits % choices : bits));
}

double test_random_real(test_rng *rng, double low, double high) {
  return low + (high - low) * (double)(test_random_bits(rng) >> 11) * 0x1p-53;
}

bool test_random_bool(test_rng *rng) { return test_random_bits(rng) & 1; }

void test_random_order(test_rng *rng, int64_t *out, size_t count) {
  for (size_t i = 0; i < count; i++) {
    const size_t other = (size_t)test_random_int(rng, 0, (int64_t)i);
    if (other != i) out[i] = out[other];
    out[other] = (int64_t)i;
  }
}
