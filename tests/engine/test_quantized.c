#include <math.h>

#include "support/node.h"

static kiln_type byte_type(test_rng *rng) {
  return test_random_int(rng, 0, 1) ? KILN_INT8 : KILN_UINT8;
}

static void *add_any(test_node *t, test_role role, kiln_type type, test_shape shape) {
  return test_add_random(t, role, type, shape, kiln_type_lowest(type), kiln_type_largest(type));
}

static void conversions_are_exact(void **state) {
  (void)state;
  static const kiln_type types[] = {KILN_UINT8, KILN_INT8, KILN_UINT16, KILN_INT16,
                                    KILN_UINT4, KILN_INT4, KILN_INT32};
  static const float edges[] = {NAN, -NAN, INFINITY, -INFINITY, 3e9f, -3e9f, -1.3e7f, 1e38f};
  test_rng rng = {1};
  for (size_t i = 0; i < 3 * KILN_COUNT(types); i++) {
    const kiln_type type = types[i / 3];
    const test_shape shape = TEST_SHAPE(3, 5, 301);
    const test_shape each = i % 3 == 0   ? TEST_SCALAR
                            : i % 3 == 1 ? TEST_SHAPE(5, 1)
                                         : TEST_SHAPE(301);
    const kiln_op *const ops[] = {&kiln_op_dequantize, &kiln_op_quantize, &kiln_op_requantize};
    const char *const kernels[] = {"dequantize", "quantize", "requantize"};
    for (int op = 0; op < 1 + (kiln_type_bits(type) == 16) + 2 * (kiln_type_bits(type) == 8);
         op++) {
      test_node *t = test_node_create(ops[op], 1, &rng);
      float *x = op == 0 ? add_any(t, TEST_VARIABLE, type, shape)
                         : test_add_random(t, TEST_VARIABLE, op == 1 ? KILN_FLOAT32 : KILN_INT32,
                                           shape, -300, 300);
      for (size_t at = 0; op == 1 && at < 200; at++)
        x[at] = at < KILN_COUNT(edges) ? edges[at] : (float)at / 4 - 25;
      *(float *)test_add_random(t, TEST_VARIABLE, KILN_FLOAT32, each, 0.005, 2) = 0.5f;
      add_any(t, TEST_VARIABLE, type, each);
      test_check(t, kernels[op], TEST_EXACT);
      test_node_destroy(t);
    }
  }
}

static void products_never_saturate(void **state) {
  (void)state;
  test_rng rng = {2};
  test_node *t = test_node_create(&kiln_op_matmul_integer, 1, &rng);
  test_add_values(t, TEST_VARIABLE, KILN_UINT8, TEST_SHAPE(2), TEST_REALS(255, 255));
  test_add_values(t, TEST_CONSTANT, KILN_INT8, TEST_SHAPE(2, 1), TEST_REALS(127, 127));
  test_check(t, "gemm_integer", TEST_EXACT);
  test_expect_output(t, 0, TEST_SHAPE(1), TEST_EXACT, TEST_REALS(64770));
  test_node_destroy(t);
}

static void matrix_products_are_exact(void **state) {
  (void)state;
  test_rng rng = {3};
  for (int i = 0; i < 36; i++) {
    const int64_t m = test_random_int(&rng, 1, i % 5 ? 9 : 150), k = test_random_int(&rng, 1, 70),
                  n = test_random_int(&rng, 1, 50);
    const kiln_type a = byte_type(&rng), b = byte_type(&rng);
    const bool stacked = i % 2;
    test_node *t = test_node_create(&kiln_op_matmul_integer, 1, &rng);
    add_any(t, TEST_VARIABLE, a, TEST_SHAPE(2, 1, m, k));
    add_any(t, i % 4 < 2 ? TEST_CONSTANT : TEST_VARIABLE, b,
            stacked ? TEST_SHAPE(3, k, n) : TEST_SHAPE(k, n));
    if (i % 3) {
      add_any(t, TEST_VARIABLE, a,
              i % 3 == 1 ? TEST_SCALAR
              : i < 18   ? TEST_SHAPE(m)
                         : TEST_SHAPE(2, 1, m, 1));
      add_any(t, TEST_VARIABLE, b,
              i % 3 == 1 ? TEST_SCALAR
              : stacked  ? TEST_SHAPE(3, 1, n)
                         : TEST_SHAPE(n));
    }
    test_check(t, "gemm_integer", TEST_EXACT);
    test_node_destroy(t);
  }
}

static void convolutions_are_exact(void **state) {
  (void)state;
  test_rng rng = {4};
  for (int i = 0; i < 48; i++) {
    const bool depthwise = i % 4 == 0;
    const int64_t groups = test_random_int(&rng, 1, depthwise ? 45 : 3);
    const int64_t channels = depthwise ? 1 : test_random_int(&rng, 1, 11);
    const int64_t filters = groups * (depthwise ? 1 : test_random_int(&rng, 2, 20));
    const size_t axes = 1 + (size_t)i % 3;
    test_shape x = {(int)axes + 2, {2}}, w = {(int)axes + 2, {filters, channels}};
    int64_t strides[3], dilations[3], pads[6];
    for (size_t axis = 0; axis < axes; axis++) {
      x.dims[1 + axis] = test_random_int(&rng, 5, 7);
      w.dims[2 + axis] = test_random_int(&rng, 1, 3);
      strides[axis] = test_random_int(&rng, 1, 2);
      dilations[axis] = test_random_int(&rng, 1, 2);
      pads[axis] = test_random_int(&rng, 0, 2);
      pads[axes + axis] = test_random_int(&rng, 0, 1);
    }
    x.dims[axes + 1] = groups * channels;
    const kiln_type a = byte_type(&rng), b = byte_type(&rng);
    test_node *t = test_node_create(&kiln_op_conv_integer, 1, &rng);
    kiln_attr_set_int(t->node, "channels_last", 1);
    kiln_attr_set_int(t->node, "group", groups);
    kiln_attr_set_ints(t->node, "strides", strides, axes);
    kiln_attr_set_ints(t->node, "dilations", dilations, axes);
    kiln_attr_set_ints(t->node, "pads", pads, 2 * axes);
    add_any(t, TEST_VARIABLE, a, x);
    add_any(t, i % 5 ? TEST_CONSTANT : TEST_VARIABLE, b, w);
    add_any(t, TEST_VARIABLE, a, TEST_SCALAR);
    if (i % 7) add_any(t, TEST_VARIABLE, b, i % 7 < 3 ? TEST_SCALAR : TEST_SHAPE(filters));
    test_check(t, depthwise ? "conv_integer_depthwise" : "conv_integer", TEST_EXACT);
    test_node_destroy(t);
  }
}

static void zero_points_must_fit(void **state) {
  (void)state;
  test_rng rng = {5};
  test_node *t = test_node_create(&kiln_op_matmul_integer, 1, &rng);
  add_any(t, TEST_VARIABLE, KILN_UINT8, TEST_SHAPE(2, 3));
  add_any(t, TEST_VARIABLE, KILN_UINT8, TEST_SHAPE(3, 4));
  test_leave_out(t);
  add_any(t, TEST_VARIABLE, KILN_UINT8, TEST_SHAPE(3, 1));
  test_expect_error(t, "one for each column");
  test_node_destroy(t);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(conversions_are_exact),     cmocka_unit_test(products_never_saturate),
      cmocka_unit_test(matrix_products_are_exact), cmocka_unit_test(convolutions_are_exact),
      cmocka_unit_test(zero_points_must_fit),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
