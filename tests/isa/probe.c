#include "probe.h"

#include "kernels/simd/functions.h"

static kiln_vf apply(test_lanewise which, kiln_vf a, kiln_vf b, kiln_vf c) {
#define CASE(name, vector, ...) \
  case TEST_LANEWISE_##name:    \
    return vector;
  switch (which) {
    TEST_PRIMITIVES(CASE)
    TEST_FUNCTIONS(CASE)
    default:
      return a;
  }
}

static void lanewise(test_lanewise which, size_t count, const float *a, const float *b,
                     const float *c, float *y) {
  for (size_t i = 0; i < count; i += KILN_LANES)
    kiln_vf_store(y + i,
                  apply(which, kiln_vf_load(a + i), kiln_vf_load(b + i), kiln_vf_load(c + i)));
}

static void load_n(const float *from, size_t n, float *whole) {
  kiln_vf_store(whole, kiln_vf_load_n(from, n));
}
static void store_n(const float *whole, size_t n, float *to) {
  kiln_vf_store_n(to, kiln_vf_load(whole), n);
}
static void keep_first_lanes(size_t n, float *whole) {
  kiln_vf_store(whole, kiln_vf_select(kiln_vf_first_lanes(n), kiln_vf_load(whole), kiln_vf_zero()));
}
static float sum(const float *whole) { return kiln_vf_sum(kiln_vf_load(whole)); }
static float largest(const float *whole) { return kiln_vf_largest(kiln_vf_load(whole)); }

static void transpose(float *square) {
  kiln_vf rows[KILN_LANES];
  for (size_t i = 0; i < KILN_LANES; i++) rows[i] = kiln_vf_load(square + i * KILN_LANES);
  kiln_vf_transpose(rows);
  for (size_t i = 0; i < KILN_LANES; i++) kiln_vf_store(square + i * KILN_LANES, rows[i]);
}

static void shuffle(float *whole, const int32_t *places) {
  kiln_vf_store(whole, kiln_vf_shuffle(kiln_vf_load(whole), places));
}

const test_probe KILN_ISA(test_probe) = {lanewise, load_n,  store_n,   keep_first_lanes,
                                         sum,      largest, transpose, shuffle};
