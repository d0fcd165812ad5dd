/* Paired products against float64, on operands that would ruin them if they were not scaled. */
#include <stdlib.h>
#include <string.h>

#include "base/cpu.h"
#include "kernels/paired.h"
#include "linear_cases.h"

enum { ROWS = 19, DEPTH = 801, COLUMNS = 75 };

typedef struct product {
  test_rng rng;
  float a[ROWS][DEPTH], b[DEPTH][COLUMNS], y[ROWS][COLUMNS];
  size_t ordinary_heads;
} product;

/* NULL where this CPU can run none. The emulated AVX-512 build always has one. */
static const kiln_kernels *pairing_set(void) {
  for (const kiln_kernels *const *set = kiln_kernel_sets; *set; set++)
    if (!((*set)->needs & ~kiln_cpu_info()->features) && (*set)->paired->multiply) return *set;
  return NULL;
}

static float bell(test_rng *rng) {
  return (float)(test_random_real(rng, -1, 1) + test_random_real(rng, -1, 1) +
                 test_random_real(rng, -1, 1));
}

/* A is as after a ReLU. */
static product *random_product(uint64_t seed) {
  static product p;
  p.rng = (test_rng){seed};
  for (size_t k = 0; k < DEPTH; k++) {
    for (size_t m = 0; m < ROWS; m++) p.a[m][k] = fmaxf(bell(&p.rng), 0);
    for (size_t n = 0; n < COLUMNS; n++) p.b[k][n] = bell(&p.rng) / 32;
  }
  return &p;
}

static void scale_term(product *p, size_t k, float in_a, float in_b) {
  for (size_t m = 0; m < ROWS; m++) p->a[m][k] *= in_a;
  for (size_t n = 0; n < COLUMNS; n++) p->b[k][n] *= in_b;
}

/* Works on blocks of `height` rows. Returns false if B is unfit. */
static bool multiply(product *p, size_t height) {
  const kiln_kernels *kernels = pairing_set();
  const kiln_paired_source source = {{p->b[0], COLUMNS, 1}, 1, DEPTH, COLUMNS};
  float balance[DEPTH];
  if (!kiln_paired_balance(&source, balance)) return false;
  float *packed =
      aligned_alloc(KILN_CACHE_LINE, kiln_paired_packed_count(DEPTH, COLUMNS) * sizeof(float));
  p->ordinary_heads = 0;
  for (size_t n = 0; n < COLUMNS; n += KILN_PAIRED_PANEL) {
    kiln_paired_pack(kernels, &source, balance, n, packed);
    const kiln_paired_head *heads = (void *)(packed + kiln_paired_packed_count(DEPTH, n));
    p->ordinary_heads += (size_t)heads[0].ordinary + heads[1].ordinary;
  }
  static kiln_paired_row scratch[ROWS];
  const kiln_gemm gemm = {DEPTH, p->a[0], DEPTH, NULL, packed, {p->y[0], COLUMNS}, balance};
  for (size_t m = 0; m < ROWS; m += height)
    kiln_gemm_block(kernels, &gemm, (kiln_range){m, KILN_MIN(m + height, ROWS)},
                    (kiln_range){0, COLUMNS}, scratch->values);
  free(packed);
  return true;
}

/* Each element's error is measured against the size of its own terms. */
static void expect_accurate(product *p, double tolerance) {
  assert_true(multiply(p, ROWS));
  for (size_t m = 0; m < ROWS; m++)
    for (size_t n = 0; n < COLUMNS; n++) {
      double want = 0, squares = 0;
      for (size_t k = 0; k < DEPTH; k++) {
        const double term = (double)p->a[m][k] * p->b[k][n];
        want += term;
        squares += term * term;
      }
      const double got = p->y[m][n];
      if (isfinite(want) ? fabs(got - want) <= tolerance * sqrt(squares)
          : isnan(want)  ? isnan(got)
                         : got == want)
        continue;
      test_fail("element [%zu,%zu] is %.9g, expected %.9g", m, n, got, want);
    }
}

/* Ordinary products of this depth reach about 1.5e-6. */
#define TOLERANCE 5e-6

static void plain_operands(void **state) {
  (void)state;
  product *p = random_product(1);
  for (size_t k = 0; k < DEPTH; k++) p->a[3][k] = 7; /* the largest corrections */
  expect_accurate(p, TOLERANCE);
  assert_int_equal(p->ordinary_heads, 0);
}

static void outlier_channels_with_weights_to_match(void **state) {
  (void)state;
  product *p = random_product(2);
  for (size_t k = 0; k < DEPTH; k += 7) {
    const float factor = powf(10, (float)test_random_real(&p->rng, -6, 20));
    scale_term(p, k, factor, 1 / factor);
  }
  scale_term(p, 5, 1e30f, 0);
  expect_accurate(p, TOLERANCE);
  assert_int_equal(p->ordinary_heads, 0);
}

/* An outlier rules its row of the result, so the row is the measure here. */
static void outlier_channels_that_meet_in_a_pair(void **state) {
  (void)state;
  product *p = random_product(3);
  scale_term(p, 0, 1e4f, 1);
  scale_term(p, kiln_gemm_block_depth(DEPTH, true) / 3, 1e4f, 1);
  assert_true(multiply(p, ROWS));
  for (size_t m = 0; m < ROWS; m++) {
    double errors = 0, squares = 0;
    for (size_t n = 0; n < COLUMNS; n++) {
      double want = 0;
      for (size_t k = 0; k < DEPTH; k++) want += (double)p->a[m][k] * p->b[k][n];
      errors += (p->y[m][n] - want) * (p->y[m][n] - want);
      squares += want * want;
    }
    assert_true(sqrt(errors / squares) < TOLERANCE);
  }
}

static void rows_and_columns_of_any_size(void **state) {
  (void)state;
  product *p = random_product(4);
  for (size_t k = 0; k < DEPTH; k++) {
    for (size_t m = 0; m < ROWS; m++) p->a[m][k] *= m == 9 ? 0 : powf(10, 3 * ((float)m - 8));
    for (size_t n = 0; n < COLUMNS; n++) p->b[k][n] *= n == 40 ? 0 : powf(10, (float)(n % 13) - 6);
  }
  expect_accurate(p, TOLERANCE);
  assert_int_equal(p->ordinary_heads, 0);
}

static void non_finite_values_reach_what_they_would(void **state) {
  (void)state;
  product *p = random_product(5);
  p->a[2][17] = NAN;
  p->a[3][400] = INFINITY;
  p->a[11][600] = -INFINITY;
  scale_term(p, 600, 1, 0);
  expect_accurate(p, TOLERANCE);
  p->b[9][1] = INFINITY;
  p->b[500][74] = NAN;
  expect_accurate(p, TOLERANCE);
  assert_int_equal(p->ordinary_heads, 2);
}

static void results_that_ignore_an_outlier(void **state) {
  (void)state;
  product *p = random_product(6);
  scale_term(p, 20, 1e9f, 1);
  for (size_t n = 0; n < COLUMNS; n++) p->b[20][n] = n % 2 ? 0 : p->b[20][n];
  expect_accurate(p, TOLERANCE);
  assert_int_equal(p->ordinary_heads, 3);

  p = random_product(7);
  for (size_t k = 0; k < DEPTH; k++) p->b[k][33] = k % 100 ? 0 : p->b[k][33];
  expect_accurate(p, TOLERANCE);
  assert_int_equal(p->ordinary_heads, 2);
}

/* Too few weights are zero to tell from B. */
static void a_few_results_that_ignore_outliers(void **state) {
  (void)state;
  for (size_t outliers = 1; outliers <= 11; outliers += 5) {
    product *p = random_product(20);
    for (size_t k = 20; k < 20 + outliers; k++) {
      scale_term(p, k, 1e9f, 1);
      p->b[k][3] = p->b[k][40] = 0;
    }
    expect_accurate(p, TOLERANCE);
    assert_int_equal(p->ordinary_heads, 0);
  }
}

static void sparse_and_whole_weights_are_unfit(void **state) {
  (void)state;
  product *p = random_product(8);
  for (size_t k = 0; k < DEPTH; k++)
    for (size_t n = 0; n < COLUMNS; n++) p->b[k][n] = roundf(p->b[k][n] * 1000);
  assert_false(multiply(p, ROWS));
  for (size_t k = 0; k < DEPTH; k++)
    for (size_t n = 0; n < COLUMNS; n++) p->b[k][n] = k / 8 <= n ? 0.1f : 0;
  assert_false(multiply(p, ROWS));
}

static void a_row_does_not_depend_on_its_neighbours(void **state) {
  (void)state;
  product *p = random_product(9);
  p->a[4][0] = 1e30f;
  static float alone[ROWS][COLUMNS];
  assert_true(multiply(p, 1));
  memcpy(alone, p->y, sizeof alone);
  for (size_t height = 2; height <= ROWS; height += 1 + height / 8) {
    assert_true(multiply(p, height));
    assert_memory_equal(p->y, alone, sizeof alone);
  }
}

/* Sets without paired products answer with their own kernels. */
static void steps_with_every_epilogue(void **state) {
  (void)state;
  test_rng rng = {10};
  for (int i = 0; i < 12; i++) {
    const int64_t rows = test_random_int(&rng, 4, 21), columns = test_random_int(&rng, 97, 130);
    const int64_t depth = TEST_PICK(&rng, 96, 113, 790);
    assert_true(kiln_paired_pays(pairing_set(), (size_t)depth, (size_t)columns));
    test_node *t = test_node_create(&kiln_op_matmul, 1, &rng);
    kiln_attr_set_int(t->node, "transB", i % 2);
    test_add_random(t, TEST_VARIABLE, KILN_FLOAT32, TEST_SHAPE(rows, depth), -1, 1);
    add_weights(t, TEST_CONSTANT, i % 2 ? TEST_SHAPE(columns, depth) : TEST_SHAPE(depth, columns),
                depth);
    add_random_epilogue(t, columns, TEST_SHAPE(rows, columns));
    test_check(t, "gemm*", PRODUCT_TOLERANCE);
    test_node_destroy(t);
  }
}

int main(void) {
  setenv("KILN_PAIRED_PRODUCTS", "on", 1);
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(plain_operands),
      cmocka_unit_test(outlier_channels_with_weights_to_match),
      cmocka_unit_test(outlier_channels_that_meet_in_a_pair),
      cmocka_unit_test(rows_and_columns_of_any_size),
      cmocka_unit_test(non_finite_values_reach_what_they_would),
      cmocka_unit_test(results_that_ignore_an_outlier),
      cmocka_unit_test(a_few_results_that_ignore_outliers),
      cmocka_unit_test(sparse_and_whole_weights_are_unfit),
      cmocka_unit_test(a_row_does_not_depend_on_its_neighbours),
      cmocka_unit_test(steps_with_every_epilogue),
  };
  return pairing_set() ? cmocka_run_group_tests(tests, NULL, NULL) : 0;
}
