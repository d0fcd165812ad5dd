#include "linear_cases.h"

static void known_product(void **state) {
  (void)state;
  test_rng rng = {1};
  test_node *t = test_node_create(&kiln_op_matmul, 1, &rng);
  test_add_values(t, TEST_VARIABLE, KILN_FLOAT32, TEST_SHAPE(2, 2), TEST_REALS(1, 2, 3, 4));
  test_add_values(t, TEST_CONSTANT, KILN_FLOAT32, TEST_SHAPE(2, 2), TEST_REALS(5, 6, 7, -8));
  test_add_values(t, TEST_CONSTANT, KILN_FLOAT32, TEST_SHAPE(2), TEST_REALS(1, 12));
  kiln_set_fused_activation(t->node, (kiln_activation){KILN_ACTIVATION_CLAMP, 0, INFINITY});
  test_check(t, "gemm", TEST_EXACT);
  test_expect_output(t, 0, TEST_SHAPE(2, 2), TEST_EXACT, TEST_REALS(20, 2, 44, 0));
  test_node_destroy(t);
}

static void check_product(test_rng *rng, int64_t rows, int64_t columns, int64_t depth) {
  test_node *t = test_node_create(&kiln_op_matmul, 1, rng);
  const bool transposed = test_random_bool(rng);
  kiln_attr_set_int(t->node, "transB", transposed);
  test_add_random(t, TEST_VARIABLE, KILN_FLOAT32, TEST_SHAPE(rows, depth), -1, 1);
  add_weights(t, random_role(rng),
              transposed ? TEST_SHAPE(columns, depth) : TEST_SHAPE(depth, columns), depth);
  add_random_epilogue(t, columns, TEST_SHAPE(rows, columns));
  test_check(t, depth ? "gemm*" : TEST_REFERENCE, PRODUCT_TOLERANCE);
  test_node_destroy(t);
}

static void every_register_tile(void **state) {
  (void)state;
  test_rng rng = {2};
  for (int64_t rows = 0; rows <= 7; rows++)
    for (int64_t columns = 0; columns <= 68; columns += test_random_int(&rng, 1, 4))
      check_product(&rng, rows, columns, test_random_int(&rng, 0, 11));
}

static void several_blocks(void **state) {
  (void)state;
  test_rng rng = {3};
  check_product(&rng, 301, 70, 33);
  check_product(&rng, 13, 35, 1100);
  check_product(&rng, 1, 1000, 520);
  check_product(&rng, 140, 67, 530);
}

static void broadcast_batches_and_vectors(void **state) {
  (void)state;
  const test_shape cases[][2] = {
      {TEST_SHAPE(2, 3, 5, 7), TEST_SHAPE(2, 3, 7, 9)},
      {TEST_SHAPE(2, 1, 5, 7), TEST_SHAPE(3, 7, 20)},
      {TEST_SHAPE(5, 7), TEST_SHAPE(4, 7, 3)},
      {TEST_SHAPE(4, 5, 7), TEST_SHAPE(1, 1, 7, 3)},
      {TEST_SHAPE(7), TEST_SHAPE(2, 7, 18)},
      {TEST_SHAPE(3, 5, 7), TEST_SHAPE(7)},
      {TEST_SHAPE(7), TEST_SHAPE(7)},
      {TEST_SHAPE(0, 5, 7), TEST_SHAPE(7, 2)},
      {TEST_SHAPE(40, 9, 16), TEST_SHAPE(40, 16, 33)},
  };
  test_rng rng = {4};
  for (size_t i = 0; i < 2 * KILN_COUNT(cases); i++) {
    test_node *t = test_node_create(&kiln_op_matmul, 1, &rng);
    test_add_random(t, TEST_VARIABLE, KILN_FLOAT32, cases[i / 2][0], -1, 1);
    add_weights(t, i % 2 ? TEST_CONSTANT : TEST_VARIABLE, cases[i / 2][1], 7);
    test_check(t, "gemm", PRODUCT_TOLERANCE);
    test_node_destroy(t);
  }
}

static void non_finite_values_stay_in_their_rows(void **state) {
  (void)state;
  test_rng rng = {5};
  test_node *t = test_node_create(&kiln_op_matmul, 1, &rng);
  float *a = test_add_random(t, TEST_VARIABLE, KILN_FLOAT32, TEST_SHAPE(9, 5), -1, 1);
  a[3] = NAN;
  a[21] = INFINITY;
  add_weights(t, TEST_CONSTANT, TEST_SHAPE(5, 19), 5);
  kiln_set_fused_activation(t->node, (kiln_activation){KILN_ACTIVATION_CLAMP, 0, INFINITY});
  test_check(t, "gemm", PRODUCT_TOLERANCE);
  test_node_destroy(t);
}

static void int64_is_exact(void **state) {
  (void)state;
  test_rng rng = {6};
  test_node *t = test_node_create(&kiln_op_matmul, 1, &rng);
  test_add_ints(t, TEST_INTS(INT64_C(1) << 60, 3));
  test_add_ints(t, TEST_INTS(2, 1));
  test_check(t, TEST_REFERENCE, TEST_EXACT);
  assert_true(*(const int64_t *)t->out[0].data == (INT64_C(1) << 61) + 3);
  test_node_destroy(t);
}

static void shapes_and_refusals(void **state) {
  (void)state;
  test_rng rng = {7};
  test_node *t = test_node_create(&kiln_op_matmul, 1, &rng);
  test_add_symbolic(t, KILN_FLOAT32, "batch,n,8");
  test_add_symbolic(t, KILN_FLOAT32, "8,5");
  test_expect_shape(t, 0, "batch,n,5");
  test_node_destroy(t);

  t = test_node_create(&kiln_op_matmul, 1, &rng);
  test_add_random(t, TEST_VARIABLE, KILN_FLOAT32, TEST_SHAPE(2, 3), -1, 1);
  test_add_random(t, TEST_VARIABLE, KILN_FLOAT32, TEST_SHAPE(4, 5), -1, 1);
  test_expect_error(t, "cannot multiply [2,3] by [4,5]");
  test_node_destroy(t);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(known_product),
      cmocka_unit_test(every_register_tile),
      cmocka_unit_test(several_blocks),
      cmocka_unit_test(broadcast_batches_and_vectors),
      cmocka_unit_test(non_finite_values_stay_in_their_rows),
      cmocka_unit_test(int64_is_exact),
      cmocka_unit_test(shapes_and_refusals),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
