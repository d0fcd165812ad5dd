/* Operators that work along axes: reductions, searches, softmax and normalizations. */
#include <string.h>

#include "support/floats.h"

static test_shape filled_shape(test_rng *rng, int least_rank, int most_rank) {
  test_shape shape = test_awkward_shape(rng, least_rank, most_rank);
  for (int axis = 0; axis < shape.rank; axis++) shape.dims[axis] = KILN_MAX(shape.dims[axis], 1);
  return shape;
}

static int64_t set_random_axis(test_node *t, test_shape shape) {
  const int64_t axis = test_random_int(t->rng, -shape.rank, shape.rank - 1);
  kiln_attr_set_int(t->node, "axis", axis);
  return axis < 0 ? axis + shape.rank : axis;
}

static void reductions_match_on_any_axes(void **state) {
  (void)state;
  static const char *const names[] = {"ReduceSum", "ReduceMean", "ReduceMin",       "ReduceMax",
                                      "ReduceL1",  "ReduceL2",   "ReduceSumSquare", "ReduceLogSum"};
  test_rng rng = {1};
  for (size_t i = 0; i < 320; i++) {
    const test_shape shape = filled_shape(&rng, 0, 5);
    test_node *t = test_node_create(kiln_op_find(names[i % KILN_COUNT(names)]), 1, &rng);
    kiln_attr_set_int(t->node, "keepdims", test_random_bool(&rng));
    kiln_attr_set_int(t->node, "noop_with_empty_axes", test_random_bool(&rng));
    /* Sums of one sign, so that each result can be held to a relative error. */
    float *x = test_add_floats(t, shape, 4, i % 3 == 0);
    for (size_t at = 0; at < kiln_view_count(&t->in[0]); at++)
      x[at] += t->node->op == &kiln_op_reduce_log_sum ? 6.0f : i % 8 < 2 ? -5.0f : 0.0f;
    int64_t axes[KILN_MAX_RANK] = {0};
    test_random_order(&rng, axes, (size_t)shape.rank);
    axes[0] -= i % 2 ? shape.rank : 0;
    test_add_ints(t, axes, (size_t)test_random_int(&rng, 0, shape.rank));
    test_check(t, "reduce", (test_tolerance){.relative = 6e-7});
    test_node_destroy(t);
  }
}

static void add_random_axes(test_node *t) {
  int64_t axes[KILN_MAX_RANK] = {0};
  test_random_order(t->rng, axes, (size_t)t->in[0].rank);
  test_add_ints(t, axes, (size_t)test_random_int(t->rng, 1, t->in[0].rank));
}

static void products_and_sums_of_exponentials_match(void **state) {
  (void)state;
  test_rng rng = {12};
  for (int i = 0; i < 80; i++) {
    const test_shape shape = i < 4 ? TEST_SHAPE(70, 1100) : filled_shape(&rng, 1, 4);
    test_node *t =
        test_node_create(i % 2 ? &kiln_op_reduce_prod : &kiln_op_reduce_log_sum_exp, 1, &rng);
    float *x = test_add_floats(t, shape, i % 4 ? 4 : 400, i % 3 == 2);
    /* Products of signs and a few twos are exact in any order. */
    for (size_t at = 0; i % 2 && at < kiln_view_count(&t->in[0]); at++)
      if (isnormal(x[at])) x[at] = copysignf(at < 20 ? 2 : 1, x[at]);
    add_random_axes(t);
    test_check(t, "reduce",
               i % 2 ? TEST_EXACT : (test_tolerance){.absolute = 6e-7, .relative = 6e-7});
    test_node_destroy(t);
  }
}

static void reductions_of_other_types_match(void **state) {
  (void)state;
  static const char *const names[] = {"ReduceMin", "ReduceMax", "ReduceSum", "ReduceProd"};
  static const kiln_type types[] = {KILN_INT32, KILN_INT64, KILN_BOOL};
  test_rng rng = {13};
  for (int i = 0; i < 120; i++) {
    const kiln_type type = types[i % 3];
    const test_shape shape = i < 12 ? TEST_SHAPE(3, 2500) : filled_shape(&rng, 1, 4);
    test_node *t = test_node_create(kiln_op_find(names[i % (type == KILN_BOOL ? 2 : 4)]), 1, &rng);
    void *x = test_add_random(t, TEST_VARIABLE, type, shape, 0, type == KILN_BOOL ? 1 : 2e9);
    /* Odd factors keep a product that wraps from 0, and few bools decide a result. */
    for (size_t at = 0; at < kiln_view_count(&t->in[0]); at++)
      kiln_store_integer(type, x, at,
                         type == KILN_BOOL ? (test_random_int(&rng, 0, 99) == 0) == i % 2
                                           : (kiln_load_integer(type, x, at) - 1000000000) | 1);
    add_random_axes(t);
    test_check(t, "reduce", TEST_EXACT);
    test_node_destroy(t);
  }
}

/* Adding 0.1 in order a million times is 1% out. */
static void long_sums_are_accurate_and_shared(void **state) {
  (void)state;
  const test_shape shapes[] = {TEST_SHAPE(1 << 20), TEST_SHAPE(300007), TEST_SHAPE(100000, 3),
                               TEST_SHAPE(70, 1100)};
  test_rng rng = {2};
  for (size_t i = 0; i < KILN_COUNT(shapes); i++) {
    test_node *t = test_node_create(&kiln_op_reduce_sum, 1, &rng);
    test_add_random(t, TEST_VARIABLE, KILN_FLOAT32, shapes[i], 0.1, 0.1);
    test_add_ints(t, TEST_INTS(0));
    test_check(t, "reduce", (test_tolerance){.relative = 6e-7});
    if (i == 0) assert_true(t->most_tiles > 1);
    test_node_destroy(t);
  }
}

static void empty_and_extreme_reductions(void **state) {
  (void)state;
  static const struct {
    const char *name;
    kiln_type type;
    size_t count;
    double values[3], want;
  } cases[] = {
      {"ReduceSum", KILN_FLOAT32, 0, {0}, 0},
      {"ReduceProd", KILN_INT64, 0, {0}, 1},
      {"ReduceMax", KILN_FLOAT32, 0, {0}, -INFINITY},
      {"ReduceMax", KILN_BOOL, 0, {0}, 0},
      {"ReduceMin", KILN_BOOL, 0, {0}, 1},
      {"ReduceMin", KILN_INT8, 0, {0}, 127},
      {"ReduceMean", KILN_INT32, 0, {0}, 0},
      {"ReduceLogSumExp", KILN_FLOAT32, 0, {0}, -INFINITY},
      {"ReduceMean", KILN_INT32, 2, {-3, -4}, -3},
      {"ReduceSum", KILN_INT64, 3, {0x1p60, 1, -0x1p60}, 1},
      {"ReduceMax", KILN_FLOAT32, 3, {1, NAN, 2}, NAN},
      {"ReduceLogSumExp", KILN_FLOAT32, 2, {1000, -INFINITY}, 1000},
      {"ReduceLogSumExp", KILN_FLOAT32, 2, {-INFINITY, -INFINITY}, -INFINITY},
      {"ReduceLogSumExp", KILN_FLOAT32, 2, {INFINITY, 1}, INFINITY},
      {"ArgMax", KILN_FLOAT32, 3, {1, NAN, 2}, 1},
      {"ArgMin", KILN_INT64, 3, {3, 2, 2}, 1},
  };
  test_rng rng = {3};
  for (size_t i = 0; i < KILN_COUNT(cases); i++) {
    test_node *t = test_node_create(kiln_op_find(cases[i].name), 1, &rng);
    test_add_values(t, TEST_VARIABLE, cases[i].type, TEST_SHAPE((int64_t)cases[i].count),
                    cases[i].values, cases[i].count);
    test_check(t, "*", TEST_EXACT);
    test_expect_output(t, 0, TEST_SHAPE(1), TEST_EXACT, &cases[i].want, 1);
    test_node_destroy(t);
  }
}

static void axes_may_be_symbolic_late_or_wrong(void **state) {
  (void)state;
  test_rng rng = {4};
  test_node *t = test_node_create(&kiln_op_reduce_mean, 1, &rng);
  test_add_symbolic(t, KILN_FLOAT32, "batch,n,8");
  test_add_ints(t, TEST_INTS(-2));
  test_expect_shape(t, 0, "batch,1,8");
  test_node_destroy(t);

  for (int axis = 1; axis <= 2; axis++) {
    t = test_node_create(&kiln_op_reduce_sum, 1, &rng);
    kiln_attr_set_int(t->node, "keepdims", 0);
    test_add_values(t, TEST_VARIABLE, KILN_FLOAT32, TEST_SHAPE(2, 2), TEST_REALS(1, 2, 3, 4));
    test_add_values(t, TEST_VARIABLE, KILN_INT64, TEST_SHAPE(1), TEST_REALS(axis));
    if (axis == 1) {
      test_check(t, TEST_REFERENCE, TEST_EXACT);
      test_expect_output(t, 0, TEST_SHAPE(2), TEST_EXACT, TEST_REALS(3, 7));
    } else {
      test_expect_error(t, "axis 2 is out of range");
    }
    test_node_destroy(t);
  }

  t = test_node_create(&kiln_op_cum_sum, 1, &rng);
  test_add_floats(t, TEST_SHAPE(3), 1, false);
  test_add_values(t, TEST_VARIABLE, KILN_INT32, TEST_SCALAR, TEST_REALS(1));
  test_expect_error(t, "axis 1 is out of range");
  test_node_destroy(t);

  t = test_node_create(&kiln_op_arg_max, 1, &rng);
  test_add_floats(t, TEST_SHAPE(0, 3), 1, false);
  test_expect_error(t, "is empty");
  test_node_destroy(t);
}

static void searches_match(void **state) {
  (void)state;
  test_rng rng = {5};
  for (int i = 0; i < 160; i++) {
    const test_shape shape =
        i < 24 ? TEST_SHAPE(300, TEST_PICK(&rng, 2, 3, 5, 21, 300)) : filled_shape(&rng, 1, 3);
    test_node *t = test_node_create(i % 5 == 0 ? &kiln_op_hardmax
                                    : i % 2    ? &kiln_op_arg_max
                                               : &kiln_op_arg_min,
                                    1, &rng);
    set_random_axis(t, shape);
    if (i % 5) kiln_attr_set_int(t->node, "select_last_index", test_random_bool(&rng));
    float *x = test_add_floats(t, shape, 6, i % 3 == 0);
    for (size_t at = 0; at < kiln_view_count(&t->in[0]); at++) x[at] = rintf(x[at]);
    test_check(t, "find_extreme", TEST_EXACT);
    test_node_destroy(t);
  }
}

static void softmax_matches_on_any_axis(void **state) {
  (void)state;
  test_rng rng = {6};
  for (int i = 0; i < 160; i++) {
    const test_shape shape = i < 4 ? TEST_SHAPE(2, 30522) : test_awkward_shape(&rng, 1, 3);
    test_node *t = test_node_create(i % 2 ? &kiln_op_softmax : &kiln_op_log_softmax, 1, &rng);
    if (i >= 2) set_random_axis(t, shape);
    float *x = test_add_floats(t, shape, 4, i % 3 == 2);
    for (size_t at = 0; at < kiln_view_count(&t->in[0]); at++)
      x[at] = i % 7 == 6 && test_random_bool(&rng) ? -INFINITY : x[at] + (i % 5 ? 0.0f : -1e4f);
    test_check(t, "softmax_*", (test_tolerance){.absolute = i % 2 ? 0 : 4e-7, .relative = 1e-6});
    test_node_destroy(t);
  }
}

static void tiny_log_probabilities_are_not_lost(void **state) {
  (void)state;
  const test_shape shapes[] = {TEST_SHAPE(1, 2), TEST_SHAPE(1, 300), TEST_SHAPE(1, 5, 40)};
  test_rng rng = {10};
  for (size_t i = 0; i < KILN_COUNT(shapes); i++) {
    test_node *t = test_node_create(&kiln_op_log_softmax, 1, &rng);
    kiln_attr_set_int(t->node, "axis", 1);
    float *x = test_add_random(t, TEST_VARIABLE, KILN_FLOAT32, shapes[i], -40, -40);
    const size_t lines = kiln_view_span(&t->in[0], 2, shapes[i].rank);
    memset(x, 0, lines * sizeof *x);
    test_check(t, "softmax_*", (test_tolerance){.relative = 1e-6});
    const double want = -(double)(shapes[i].dims[1] - 1) * exp(-40);
    assert_true(fabs(*(const float *)t->out[0].data / want - 1) < 1e-6);
    test_node_destroy(t);
  }
}

static void running_sums_and_integer_searches_match(void **state) {
  (void)state;
  static const kiln_type types[] = {KILN_INT32, KILN_INT64, KILN_FLOAT32};
  test_rng rng = {11};
  for (int i = 0; i < 120; i++) {
    const test_shape shape = filled_shape(&rng, 1, 3);
    const bool sums = i % 2;
    test_node *t = test_node_create(sums    ? (i % 8 == 1 ? &kiln_op_cum_prod : &kiln_op_cum_sum)
                                    : i % 4 ? &kiln_op_arg_max
                                            : &kiln_op_arg_min,
                                    1, &rng);
    test_add_random(t, TEST_VARIABLE, types[i % 3], shape, -9, 9);
    if (sums) {
      test_add_scalar(t, KILN_INT64, (double)test_random_int(&rng, -shape.rank, shape.rank - 1));
      kiln_attr_set_int(t->node, "exclusive", test_random_bool(&rng));
      kiln_attr_set_int(t->node, "reverse", test_random_bool(&rng));
    } else {
      set_random_axis(t, shape);
      kiln_attr_set_int(t->node, "select_last_index", test_random_bool(&rng));
    }
    test_check(t, sums ? "running_sum" : "find_extreme", TEST_EXACT);
    test_node_destroy(t);
  }
}

static void layer_norms_match(void **state) {
  (void)state;
  test_rng rng = {7};
  for (int i = 0; i < 160; i++) {
    const bool centered = i % 4;
    const test_shape shape = i < 4 ? TEST_SHAPE(3, 20011) : filled_shape(&rng, 1, 3);
    test_node *t =
        test_node_create(centered ? &kiln_op_layer_normalization : &kiln_op_rms_normalization,
                         centered ? (int)TEST_PICK(&rng, 1, 1, 2, 3) : 1, &rng);
    const int64_t axis = set_random_axis(t, shape);
    test_shape row = {shape.rank - (int)axis};
    for (int a = 0; a < row.rank; a++) row.dims[a] = shape.dims[axis + a];

    const float mean = (float)TEST_PICK(&rng, 0, 0, 1, -30, 100000);
    float *x = test_add_floats(t, shape, i % 11 ? 2 : 0, i % 9 == 8 && t->node->output_count == 1);
    for (size_t at = 0; at < kiln_view_count(&t->in[0]); at++) x[at] += mean;
    test_add_floats(t, row, 2, false);
    if (centered && test_random_bool(&rng)) test_add_floats(t, row, 1, false);
    test_check(t, centered ? "layer_norm" : "rms_norm",
               (test_tolerance){.absolute = 1e-6, .relative = 1e-6});
    test_node_destroy(t);
  }
}

static void a_scale_that_varies_by_row_takes_the_reference(void **state) {
  (void)state;
  test_rng rng = {8};
  test_node *t = test_node_create(&kiln_op_layer_normalization, 1, &rng);
  kiln_attr_set_float(t->node, "epsilon", 0);
  test_add_values(t, TEST_VARIABLE, KILN_FLOAT32, TEST_SHAPE(2, 2), TEST_REALS(1, 3, 9, 5));
  test_add_values(t, TEST_CONSTANT, KILN_FLOAT32, TEST_SHAPE(2, 1), TEST_REALS(2, 3));
  test_check(t, TEST_REFERENCE, TEST_EXACT);
  test_expect_output(t, 0, TEST_SHAPE(2, 2), TEST_EXACT, TEST_REALS(-2, 2, 3, -3));
  test_node_destroy(t);
}

static void lp_norms_match(void **state) {
  (void)state;
  test_rng rng = {9};
  for (int i = 0; i < 60; i++) {
    const test_shape shape = i < 12 ? TEST_SHAPE(600, 1 + i) : test_awkward_shape(&rng, 1, 3);
    test_node *t = test_node_create(&kiln_op_lp_normalization, 1, &rng);
    set_random_axis(t, shape);
    kiln_attr_set_int(t->node, "p", 1 + i % 2);
    kiln_attr_set_float(t->node, "epsilon", (float)TEST_PICK(&rng, 0, 3));
    test_add_floats(t, shape, i % 5 ? 2 : 0, i % 3 == 0);
    test_check(t, "lp_norm", (test_tolerance){.relative = 6e-7});
    test_node_destroy(t);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(reductions_match_on_any_axes),
      cmocka_unit_test(products_and_sums_of_exponentials_match),
      cmocka_unit_test(reductions_of_other_types_match),
      cmocka_unit_test(long_sums_are_accurate_and_shared),
      cmocka_unit_test(empty_and_extreme_reductions),
      cmocka_unit_test(axes_may_be_symbolic_late_or_wrong),
      cmocka_unit_test(searches_match),
      cmocka_unit_test(softmax_matches_on_any_axis),
      cmocka_unit_test(tiny_log_probabilities_are_not_lost),
      cmocka_unit_test(running_sums_and_integer_searches_match),
      cmocka_unit_test(layer_norms_match),
      cmocka_unit_test(a_scale_that_varies_by_row_takes_the_reference),
      cmocka_unit_test(lp_norms_match),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
