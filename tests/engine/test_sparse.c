/* The tuned kernels for recommenders, against their references. */
#include <math.h>

#include "ops/activation.h"
#include "support/node.h"

static const test_tolerance SUMS = {.of_largest = 1e-5};

static void embeddings(void **state) {
  (void)state;
  static const int64_t widths[][3] = {{1, 1, 1},    {4, 4, 4},    {8, 8, 8},   {16, 16, 16},
                                      {32, 32, 32}, {19, 19, 19}, {3, 200, 16}};
  test_rng rng = {1};
  for (size_t i = 0; i < 2 * KILN_COUNT(widths); i++) {
    test_node *t = test_node_create(&kiln_op_embeddings, 1, &rng);
    kiln_attr_set_ints(t->node, "fields", TEST_INTS(2, 1, 3));
    test_add_random(t, TEST_VARIABLE, KILN_INT64, TEST_SHAPE(i % 3 ? 700 : 1, 6), -9, 8);
    for (int64_t k = 0; k < 3; k++)
      test_add_random(t, TEST_CONSTANT, i % 2 ? KILN_FLOAT16 : KILN_FLOAT32,
                      TEST_SHAPE(9 + k, widths[i / 2][k]), -1, 1);
    test_check(t, "embeddings", TEST_EXACT);
    test_node_destroy(t);
  }
}

static void embeddings_refuse_bad_ids(void **state) {
  (void)state;
  static const double bad[] = {9, -1, 1e18, -1e18};
  test_rng rng = {2};
  for (size_t i = 0; i < KILN_COUNT(bad); i++) {
    test_node *t = test_node_create(&kiln_op_embeddings, 1, &rng);
    kiln_attr_set_ints(t->node, "fields", TEST_INTS(2));
    kiln_attr_set_int(t->node, "wraps", 0);
    test_add_values(t, TEST_VARIABLE, KILN_INT64, TEST_SHAPE(2, 2), TEST_REALS(0, 8, 1, bad[i]));
    test_add_random(t, TEST_CONSTANT, KILN_FLOAT32, TEST_SHAPE(9, 16), -1, 1);
    test_expect_error(t, "out of range for a table of 9 rows");
    test_node_destroy(t);
  }
}

static void pairs(void **state) {
  (void)state;
  static const int64_t widths[] = {1, 7, 16, 32, 45};
  test_rng rng = {3};
  for (size_t i = 0; i < 2 * KILN_COUNT(widths); i++) {
    const int64_t width = widths[i / 2];
    test_node *t = test_node_create(i % 2 ? &kiln_op_pair_dots : &kiln_op_pair_products, 1, &rng);
    kiln_attr_set_int(t->node, "width", width);
    int64_t chosen[2 * 37];
    for (size_t k = 0; k < KILN_COUNT(chosen); k++) chosen[k] = (int64_t)(k * k / 3 % 6);
    if (i % 2) kiln_attr_set_ints(t->node, "pairs", chosen, KILN_COUNT(chosen));
    test_add_random(t, TEST_VARIABLE, KILN_FLOAT32, TEST_SHAPE(303, 6 * width), -1, 1);
    test_check(t, i % 2 ? "pair_dots" : "pair_products", SUMS);
    test_node_destroy(t);
  }
}

static void add_segments(test_node *t, size_t by, int64_t items, int64_t count) {
  enum { SORTED, IDS, OFFSETS, ROWS };
  if (by == ROWS) {
    test_leave_out(t);
    test_leave_out(t);
    return;
  }
  const int64_t length = by == OFFSETS ? count : items, range = by == OFFSETS ? items : count;
  int64_t *list =
      test_add_random(t, TEST_VARIABLE, KILN_INT64, TEST_SHAPE(length), -1, (double)count - 1);
  for (int64_t i = 0; by != IDS && i < length; i++) list[i] = i * i * range / (length * length);
  if (by == OFFSETS)
    test_leave_out(t);
  else
    test_add_scalar(t, KILN_INT64, (double)count);
}

static void segments(void **state) {
  (void)state;
  static const char *const groupings[] = {"sorted", "ids", "offsets", "rows"};
  static const char *const reductions[] = {"sum", "mean", "sqrtn"};
  static const int64_t widths[] = {1, 16, 27, 64, 251};
  enum { COUNT = 90, EACH = 3, ITEMS = COUNT * EACH };
  test_rng rng = {4};
  for (size_t i = 0; i < 40; i++) {
    const size_t by = i % KILN_COUNT(groupings);
    const bool picks = by == 3 || i / 4 % 2;
    const test_shape items = by == 3 ? TEST_SHAPE(COUNT, EACH) : TEST_SHAPE(ITEMS);
    test_node *t = test_node_create(&kiln_op_segment_reduce, 1, &rng);
    kiln_attr_set_string(t->node, "by", groupings[by]);
    kiln_attr_set_string(t->node, "reduction", reductions[i % KILN_COUNT(reductions)]);
    kiln_attr_set_int(t->node, "wraps", 1);
    test_add_random(t, TEST_VARIABLE, KILN_FLOAT32,
                    TEST_SHAPE(picks ? 20 : ITEMS, widths[i % KILN_COUNT(widths)]), -1, 1);
    add_segments(t, by, ITEMS, COUNT);
    if (picks)
      test_add_random(t, TEST_VARIABLE, KILN_INT64, items, -2, 19);
    else
      test_leave_out(t);
    if (i % 7 < 4) test_add_random(t, TEST_VARIABLE, KILN_FLOAT32, items, -1, 1);
    test_check(t, "segment_sum", SUMS);
    test_node_destroy(t);
  }
}

static void ragged_segments_drop_negative_ids(void **state) {
  (void)state;
  test_rng rng = {7};
  for (int i = 0; i < 4; i++) {
    test_node *t = test_node_create(&kiln_op_segment_reduce, 1, &rng);
    kiln_attr_set_string(t->node, "by", "splits");
    kiln_attr_set_string(t->node, "reduction", "mean");
    test_add_random(t, TEST_VARIABLE, KILN_FLOAT32, TEST_SHAPE(9, i % 2 ? 1 : 21), -1, 1);
    test_add_values(t, TEST_VARIABLE, KILN_INT64, TEST_SHAPE(5), TEST_REALS(i == 2, 2, 2, 3, 6));
    test_leave_out(t);
    test_add_values(t, TEST_VARIABLE, KILN_INT64, TEST_SHAPE(6),
                    TEST_REALS(0, i == 3 ? 9 : 8, -1, 4, -50, 5));
    if (i < 2)
      test_check(t, "segment_sum", SUMS);
    else
      test_expect_error(t, i == 2 ? "splits run from 1 to 6" : "index 9 is out of range");
    test_node_destroy(t);
  }
}

static void segments_refuse_disorder(void **state) {
  (void)state;
  test_rng rng = {5};
  for (int offsets = 0; offsets < 2; offsets++) {
    test_node *t = test_node_create(&kiln_op_segment_reduce, 1, &rng);
    kiln_attr_set_string(t->node, "by", offsets ? "offsets" : "sorted");
    test_add_random(t, TEST_VARIABLE, KILN_FLOAT32, TEST_SHAPE(3, 4), -1, 1);
    test_add_values(t, TEST_FIXED, KILN_INT64, TEST_SHAPE(3), TEST_REALS(0, 2, 1));
    test_expect_error(t, "expected ascending");
    test_node_destroy(t);
  }
}

/* The reference hashes each integer's text as printf spells it. */
static void hashes_of_integers(void **state) {
  (void)state;
  enum { COLUMNS = 5, ROWS = 1501 };
  test_rng rng = {6};
  for (int bits = 8; bits <= 64; bits += 8) {
    const kiln_type type = bits <= 32 ? KILN_INT32 : KILN_INT64;
    test_node *t = test_node_create(&kiln_op_hash_bucket, 1, &rng);
    void *x = test_add_random(t, TEST_VARIABLE, type, TEST_SHAPE(ROWS, COLUMNS), 0, 0);
    uint64_t word = 1;
    for (size_t i = 0; i < (size_t)ROWS * COLUMNS; i++) {
      word = word * 6364136223846793005 + 1442695040888963407;
      const int kept = i < ROWS ? bits : 1 + (int)(word >> 20 & 0xffff) % bits;
      kiln_store_integer(type, x, i, (int64_t)word >> (64 - kept));
    }
    int64_t power = 1;
    for (size_t i = 0; i < 18; i++, power *= 10)
      for (size_t k = 0; k < 4; k++)
        kiln_store_integer(type, x, ROWS + 4 * i + k, (power - (int64_t)k % 2) * (k < 2 ? 1 : -1));
    kiln_store_integer(type, x, 0, type == KILN_INT32 ? INT32_MIN : INT64_MIN);
    if (bits % 16 == 0) test_add_ints(t, TEST_INTS(1, 1000, 4096, 4294967311, INT64_MAX));
    test_check(t, "farm_hash", TEST_EXACT);
    test_node_destroy(t);
  }
}

static void products_with_one_column(void **state) {
  (void)state;
  static const int64_t depths[] = {1, 13, 64, 429};
  test_rng rng = {7};
  for (size_t i = 0; i < 2 * KILN_COUNT(depths); i++) {
    test_node *t = test_node_create(&kiln_op_matmul, 1, &rng);
    const kiln_activation relu = {KILN_ACTIVATION_CLAMP, 0, INFINITY};
    kiln_set_fused_activation(t->node, i % 3 ? relu : (kiln_activation){KILN_ACTIVATION_SIGMOID});
    test_add_random(t, TEST_VARIABLE, KILN_FLOAT32, TEST_SHAPE(3, 75, depths[i / 2]), -1, 1);
    test_add_random(t, TEST_VARIABLE, KILN_FLOAT32, TEST_SHAPE(i % 2 ? 3 : 1, depths[i / 2], 1), -1,
                    1);
    test_add_random(t, TEST_CONSTANT, KILN_FLOAT32, TEST_SHAPE(1), -1, 1);
    test_add_random(t, TEST_VARIABLE, KILN_FLOAT32, TEST_SHAPE(3, 75, 1), -1, 1);
    test_check(t, "gemm", SUMS);
    test_node_destroy(t);
  }
}

static void products_that_skip_zeros(void **state) {
  (void)state;
  static const size_t gaps[] = {1, 9, 100, 100000};
  enum { ROWS = 70, DEPTH = 2603, COLUMNS = 99 };
  test_rng rng = {8};
  for (size_t i = 0; i < KILN_COUNT(gaps); i++) {
    test_node *t = test_node_create(&kiln_op_matmul, 1, &rng);
    kiln_attr_set_int(t->node, "sparse", 1);
    kiln_set_fused_activation(t->node, (kiln_activation){KILN_ACTIVATION_CLAMP, 0, INFINITY});
    float *a = test_add_random(t, TEST_VARIABLE, KILN_FLOAT32, TEST_SHAPE(ROWS, DEPTH), -1, 1);
    for (size_t k = 0; k < (size_t)ROWS * DEPTH; k++)
      if (k % gaps[i]) a[k] = 0;
    test_add_random(t, TEST_CONSTANT, KILN_FLOAT32, TEST_SHAPE(DEPTH, COLUMNS), -1, 1);
    test_add_random(t, TEST_CONSTANT, KILN_FLOAT32, TEST_SHAPE(COLUMNS), -1, 1);
    test_add_random(t, TEST_VARIABLE, KILN_FLOAT32, TEST_SHAPE(ROWS, COLUMNS), -1, 1);
    test_check(t, "gemm_sparse", SUMS);
    test_node_destroy(t);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(embeddings),
      cmocka_unit_test(embeddings_refuse_bad_ids),
      cmocka_unit_test(pairs),
      cmocka_unit_test(segments),
      cmocka_unit_test(ragged_segments_drop_negative_ids),
      cmocka_unit_test(segments_refuse_disorder),
      cmocka_unit_test(hashes_of_integers),
      cmocka_unit_test(products_with_one_column),
      cmocka_unit_test(products_that_skip_zeros),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
