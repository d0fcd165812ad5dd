/* The vector primitives against scalar arithmetic, and the vector functions against libm. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "base/cpu.h"
#include "base/memory.h"
#include "isa/probe.h"
#include "kernels/kernels.h"
#include "support/expect.h"
#include "support/guarded.h"
#include "support/random.h"

extern const test_probe test_probe_avx512, test_probe_avx2, test_probe_sve, test_probe_neon,
    test_probe_portable;

/* In the order of kiln_kernel_sets. */
static const test_probe *const probes[] = {
#if defined(__x86_64__)
    &test_probe_avx512,
    &test_probe_avx2,
#elif defined(__aarch64__)
    &test_probe_sve,
    &test_probe_neon,
#endif
    &test_probe_portable,
};

#define FOR_EACH_SET(set)                                   \
  for (size_t set = 0; (set) < KILN_COUNT(probes); (set)++) \
    if (!(kiln_kernel_sets[set]->needs & ~kiln_cpu_info()->features))

enum { MOST_LANES = 16 };

static uint32_t bits(double x) {
  const float narrow = (float)x;
  uint32_t result;
  memcpy(&result, &narrow, sizeof result);
  return result;
}

static float from_bits(uint32_t pattern) {
  float result;
  memcpy(&result, &pattern, sizeof result);
  return result;
}

static double meaning(test_lanewise which, double a, double b, double c) {
#define CASE(name, vector, scalar, ...) \
  case TEST_LANEWISE_##name:            \
    return scalar;
  switch (which) {
    TEST_PRIMITIVES(CASE)
    TEST_FUNCTIONS(CASE)
    default:
      return NAN;
  }
}

static void check_lanewise(test_lanewise which, size_t count, const float *a, const float *b,
                           const float *c, float *y) {
#define BOUND(name, vector, scalar, of_result, of_one) {#name, of_result, of_one},
  static const struct {
    const char *name;
    double of_result, of_one;
  } bounds[] = {TEST_PRIMITIVES(BOUND) TEST_FUNCTIONS(BOUND)};
  const double flushed = bounds[which].of_result ? 2e-38 : 0;

  FOR_EACH_SET(set) {
    probes[set]->lanewise(which, count, a, b, c, y);
    for (size_t i = 0; i < count; i++) {
      const double want = meaning(which, a[i], b[i], c[i]);
      const double allowed =
          FLT_EPSILON * (bounds[which].of_result * fabs(want) + bounds[which].of_one) + flushed;
      if (isnan(want) ? isnan(y[i])
                      : y[i] == (float)want || (isfinite(want) && fabs(y[i] - want) <= allowed))
        continue;
      test_fail("%s(%.9g, %g, %g) on %s: got %.9g, expected %.9g within %.3g", bounds[which].name,
                a[i], b[i], c[i], kiln_kernel_sets[set]->name, y[i], want, allowed);
    }
  }
}

/* Their products are exact, so it does not matter whether fma rounds once or twice. */
static void primitives_match_scalar_arithmetic(void **state) {
  (void)state;
  static const float values[] = {0,        -0.0f,    1,         -1, 0.5f,     -0.5f,
                                 1.5f,     2.5f,     -2.75f,    3,  1000.25f, 0x1p24f,
                                 -0x1p40f, INFINITY, -INFINITY, NAN};
  enum { N = KILN_COUNT(values), COUNT = N * N * N };
  static float a[COUNT], b[COUNT], c[COUNT], y[COUNT];
  for (size_t i = 0; i < COUNT; i++) {
    a[i] = values[i % N];
    b[i] = values[(i + i / N) % N];
    c[i] = values[i / N / N];
  }
  for (test_lanewise which = 0; which < TEST_LANEWISE_exp; which++)
    check_lanewise(which, COUNT, a, b, c, y);
  for (uint32_t i = 0; i < COUNT; i++) a[i] = from_bits(0x4b400000 + i);
  check_lanewise(TEST_LANEWISE_shift_to_exponent, COUNT, a, b, c, y);
}

static void functions_are_accurate_over_all_floats(void **state) {
  (void)state;
  static const float edges[] = {0,        -0.0f,   1,        -1,      INFINITY,     -INFINITY,
                                NAN,      FLT_MAX, -FLT_MAX, FLT_MIN, FLT_TRUE_MIN, 88.7228f,
                                88.7229f, -86.98f, -87.4f,   99999};
  enum { COUNT = 1 << 16 };
  static float x[COUNT], y[COUNT];
  test_rng rng = {1};
  static const double spans[] = {0, 1.5, 9, 100, 1e5}; /* 0 stands for any bits */
  for (size_t span = 0; span < KILN_COUNT(spans); span++) {
    for (size_t i = 0; i < COUNT; i++) {
      x[i] = spans[span] ? (float)test_random_real(&rng, -spans[span], spans[span])
                         : from_bits((uint32_t)test_random_bits(&rng));
      if (isnan(x[i])) x[i] = NAN;
    }
    memcpy(x, edges, sizeof edges);
    for (test_lanewise which = TEST_LANEWISE_exp; which < TEST_LANEWISE_COUNT; which++)
      check_lanewise(which, COUNT, x, x, x, y);
  }
}

/* Masks rely on these being exact. */
static void functions_reach_their_limits(void **state) {
  (void)state;
  static const struct {
    test_lanewise which;
    float x, y;
  } cases[] = {
      {TEST_LANEWISE_exp, 0, 1},
      {TEST_LANEWISE_exp, -INFINITY, 0},
      {TEST_LANEWISE_exp, -FLT_MAX, 0},
      {TEST_LANEWISE_exp, -88, 0},
      {TEST_LANEWISE_log, 1, 0},
      {TEST_LANEWISE_sigmoid, 0, 0.5f},
      {TEST_LANEWISE_sigmoid, -1e4f, 0},
      {TEST_LANEWISE_tanh, -20, -1},
      {TEST_LANEWISE_erf, 5, 1},
      {TEST_LANEWISE_gelu, 0, 0},
      {TEST_LANEWISE_gelu, 7, 7},
      {TEST_LANEWISE_gelu, -1e30f, 0},
      {TEST_LANEWISE_gelu_tanh, -1e30f, 0},
  };
  FOR_EACH_SET(set) {
    for (size_t i = 0; i < KILN_COUNT(cases); i++) {
      float x[MOST_LANES] = {cases[i].x}, y[MOST_LANES];
      probes[set]->lanewise(cases[i].which, MOST_LANES, x, x, x, y);
      if (y[0] != cases[i].y)
        test_fail("case %zu on %s: got %.9g", i, kiln_kernel_sets[set]->name, y[0]);
    }
  }
}

static void count_from_one(float *values, size_t count) {
  for (size_t i = 0; i < count; i++) values[i] = (float)(i + 1);
}

static void partial_vectors_touch_only_their_elements(void **state) {
  (void)state;
  kiln_arena *arena;
  test_expect_ok(kiln_arena_create(&kiln_system_allocator, &arena));
  FOR_EACH_SET(set) {
    const size_t lanes = kiln_kernel_sets[set]->lanes;
    for (size_t n = 0; n <= lanes; n++) {
      for (test_edge edge = TEST_GUARD_END; edge <= TEST_GUARD_START; edge++) {
        float whole[MOST_LANES], loaded[MOST_LANES], want[MOST_LANES] = {0};
        float *part = test_guarded(arena, n * sizeof(float), sizeof(float), edge);
        count_from_one(whole, lanes);
        count_from_one(want, n);
        probes[set]->store_n(whole, n, part);
        probes[set]->load_n(part, n, loaded);
        probes[set]->keep_first_lanes(n, whole);
        assert_memory_equal(part, want, n * sizeof(float));
        assert_memory_equal(loaded, want, lanes * sizeof(float));
        assert_memory_equal(whole, want, lanes * sizeof(float));
      }
    }
  }
  kiln_arena_destroy(arena);
}

static void lanes_are_summed_searched_and_moved(void **state) {
  (void)state;
  FOR_EACH_SET(set) {
    const size_t lanes = kiln_kernel_sets[set]->lanes;
    float values[MOST_LANES * MOST_LANES];
    for (size_t i = 0; i < lanes; i++) values[i] = -(float)(1 << i);
    assert_true(probes[set]->sum(values) == (float)(1 - (1 << lanes)));
    for (size_t i = 0; i < lanes; i++) {
      values[i] = (float)i;
      assert_true(probes[set]->largest(values) == (float)i);
    }
    int32_t places[MOST_LANES];
    for (size_t i = 0; i < lanes; i++) places[i] = (int32_t)((5 * i + 3) % lanes);
    probes[set]->shuffle(values, places);
    for (size_t i = 0; i < lanes; i++) assert_int_equal(values[i], places[i]);
    count_from_one(values, lanes * lanes);
    probes[set]->transpose(values);
    for (size_t i = 0; i < lanes * lanes; i++)
      assert_int_equal(values[i], i % lanes * lanes + i / lanes + 1);
  }
}

static const char *selected(uint64_t features, const char *cap) {
  size_t index;
  test_expect_ok(kiln_kernels_select(features, cap, &index));
  return kiln_kernel_sets[index]->name;
}

static void the_best_allowed_set_is_selected(void **state) {
  (void)state;
  assert_string_equal(selected(UINT64_MAX, NULL), kiln_kernel_sets[0]->name);
  assert_string_equal(selected(UINT64_MAX, "avx512"), kiln_kernel_sets[0]->name);
  assert_string_equal(selected(UINT64_MAX, "portable"), "portable");
  assert_string_equal(selected(0, NULL), "portable");
#if defined(__x86_64__)
  assert_string_equal(selected(UINT64_MAX, "avx2"), "avx2");
  assert_string_equal(selected(UINT64_MAX, "neon"), "portable");
#endif
  size_t index;
  test_expect_message(kiln_kernels_select(0, "sse9", &index), "'sse9': expected avx512");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(primitives_match_scalar_arithmetic),
      cmocka_unit_test(functions_are_accurate_over_all_floats),
      cmocka_unit_test(functions_reach_their_limits),
      cmocka_unit_test(partial_vectors_touch_only_their_elements),
      cmocka_unit_test(lanes_are_summed_searched_and_moved),
      cmocka_unit_test(the_best_allowed_set_is_selected),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
