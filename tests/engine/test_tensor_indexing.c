/* Operators that pick elements: their tuned steps, their edge cases and their errors. */
#include <math.h>

#include "support/shapes.h"

enum { CASES = 120 };

static size_t finish(test_node *t, const char *kernel) {
  test_check(t, kernel, TEST_EXACT);
  const size_t tiles = t->most_tiles;
  test_node_destroy(t);
  return tiles;
}

static void sweep(test_node *(*make)(test_rng *), const char *kernel) {
  test_rng rng = {11};
  size_t most_tiles = 0;
  for (int i = 0; i < CASES; i++) {
    const size_t tiles = finish(make(&rng), kernel);
    most_tiles = KILN_MAX(most_tiles, tiles);
  }
  assert_true(most_tiles > 1);
}

static test_shape filled_shape(test_rng *rng, int min_rank, int max_rank) {
  test_shape shape = test_random_shape(rng, min_rank, max_rank);
  for (int axis = 0; axis < shape.rank; axis++) shape.dims[axis] = KILN_MAX(shape.dims[axis], 1);
  return shape;
}

static void add_indices(test_node *t, test_shape shape, int64_t size) {
  test_add_random(t, TEST_VARIABLE, test_random_bool(t->rng) ? KILN_INT64 : KILN_INT32, shape,
                  test_random_bool(t->rng) ? (double)-size : 0, (double)(size - 1));
}

static test_node *random_gather(test_rng *rng) {
  test_node *t = test_node_create(&kiln_op_gather, 1, rng);
  const test_shape shape = filled_shape(rng, 1, 4);
  const int axis = test_random_axis(rng, shape.rank);
  const int64_t size = shape.dims[axis];
  const test_shape indices = {(int)test_random_int(rng, 0, 2), {test_random_int(rng, 0, size), 2}};
  kiln_attr_set_int(t->node, "axis", test_either_end(rng, axis, shape.rank));
  test_add_data(t, test_random_type(rng), shape);
  add_indices(t, indices, size);
  return t;
}

/* A scatter also gets its updates, of the shape `picked`. */
static test_node *with_updates(test_node *t, test_shape picked) {
  static const char *const reductions[] = {"none", "none", "add", "mul", "max", "min"};
  if (t->node->op->max_inputs == 2) return t;
  kiln_attr_set_string(t->node, "reduction", reductions[test_random_int(t->rng, 0, 5)]);
  test_add_data(t, t->in[0].type, picked);
  return t;
}

static test_node *random_elements(test_rng *rng, const kiln_op *op) {
  test_node *t = test_node_create(op, 1, rng);
  const test_shape shape = filled_shape(rng, 1, 4);
  const int along = test_random_axis(rng, shape.rank);
  test_shape indices = shape;
  for (int axis = 0; axis < shape.rank; axis++)
    indices.dims[axis] += axis == along ? test_random_int(rng, -1, 1) : -(shape.dims[axis] / 5);
  kiln_attr_set_int(t->node, "axis", test_either_end(rng, along, shape.rank));
  test_add_data(t, test_random_type(rng), shape);
  add_indices(t, indices, shape.dims[along]);
  return with_updates(t, indices);
}

static test_node *random_tuples(test_rng *rng, const kiln_op *op) {
  test_node *t = test_node_create(op, 1, rng);
  const test_shape shape = filled_shape(rng, 1, 4);
  const int batch = op == &kiln_op_gather_nd ? test_random_axis(rng, shape.rank) : 0;
  const int length = (int)test_random_int(rng, 0, shape.rank - batch);
  int64_t shortest = INT32_MAX, tuples = 1;
  for (int axis = batch; axis < batch + length; axis++) {
    shortest = KILN_MIN(shortest, shape.dims[axis]);
    tuples *= shape.dims[axis];
  }
  test_shape picked = shape;
  picked.dims[batch] = test_random_int(rng, 0, tuples + 1);
  picked.rank = batch + 1;
  test_shape indices = picked;
  indices.dims[indices.rank++] = length;
  for (int axis = batch + length; axis < shape.rank; axis++)
    picked.dims[picked.rank++] = shape.dims[axis];

  if (batch) kiln_attr_set_int(t->node, "batch_dims", batch);
  test_add_data(t, test_random_type(rng), shape);
  add_indices(t, indices, shortest);
  return with_updates(t, picked);
}

static test_node *random_gather_elements(test_rng *rng) {
  return random_elements(rng, &kiln_op_gather_elements);
}
static test_node *random_gather_nd(test_rng *rng) { return random_tuples(rng, &kiln_op_gather_nd); }
static test_node *random_scatter(test_rng *rng) {
  return test_random_bool(rng) ? random_elements(rng, &kiln_op_scatter_elements)
                               : random_tuples(rng, &kiln_op_scatter_nd);
}

static void gathers(void **state) {
  (void)state;
  sweep(random_gather, "gather");
  sweep(random_gather_elements, "gather");
  sweep(random_gather_nd, "gather");
}

static void gathers_of_words_along_rows(void **state) {
  (void)state;
  test_rng rng = {14};
  for (int i = 0; i < 6; i++) {
    test_node *t = test_node_create(i % 2 ? &kiln_op_gather : &kiln_op_gather_elements, 1, &rng);
    kiln_attr_set_int(t->node, "axis", -1);
    test_add_data(t, KILN_FLOAT32, TEST_SHAPE(3, 67, 50));
    int64_t *indices =
        test_add_random(t, TEST_VARIABLE, KILN_INT64,
                        i % 2 ? TEST_SHAPE(3, 31) : TEST_SHAPE(3, 67, 93), i < 2 ? 0 : -1, 49);
    if (i < 4) {
      assert_true(finish(t, "gather") > 1);
      continue;
    }
    indices[40] = 50;
    test_expect_error(t, "index 50 is out of range for axis 2");
    test_node_destroy(t);
  }
}

static void scatters(void **state) {
  (void)state;
  sweep(random_scatter, "scatter");
}

static test_node *random_top_k(test_rng *rng) {
  test_node *t = test_node_create(&kiln_op_top_k, (int)test_random_int(rng, 1, 2), rng);
  const test_shape shape = test_random_shape(rng, 1, 3);
  const int axis = test_random_axis(rng, shape.rank);
  const kiln_type type = test_random_type(rng);
  kiln_attr_set_int(t->node, "axis", test_either_end(rng, axis, shape.rank));
  kiln_attr_set_int(t->node, "largest", test_random_bool(rng));
  void *data = test_add_data(t, type, shape);
  static const double ties[] = {NAN, INFINITY, -INFINITY, 0.0, -0.0, 2.9e4};
  for (size_t i = 0; i < kiln_view_count(&t->in[0]); i += (size_t)test_random_int(rng, 1, 20))
    kiln_store_real(type, data, i, ties[test_random_int(rng, 0, KILN_COUNT(ties) - 1)]);
  const int64_t k = test_random_int(rng, 0, KILN_MIN(shape.dims[axis], 70));
  test_add_ints(t, &k, 1);
  return t;
}

static test_node *random_trilu(test_rng *rng) {
  test_node *t = test_node_create(&kiln_op_trilu, 1, rng);
  kiln_attr_set_int(t->node, "upper", test_random_bool(rng));
  test_add_data(t, test_random_type(rng), test_random_shape(rng, 2, 4));
  const int64_t k = TEST_PICK(rng, 0, 0, 1, -1, 4, -6, INT64_MAX, INT64_MIN);
  test_add_ints(t, &k, 1);
  return t;
}

static test_node *random_one_hot(test_rng *rng) {
  test_node *t = test_node_create(&kiln_op_one_hot, 1, rng);
  const test_shape shape = test_random_shape(rng, 0, 3);
  kiln_attr_set_int(t->node, "axis", test_random_int(rng, -shape.rank - 1, shape.rank));
  add_indices(t, shape, 4);
  test_add_scalar(t, KILN_FLOAT32, 3);
  test_add_data(t, test_random_type(rng), TEST_SHAPE(2));
  return t;
}

static void selections(void **state) {
  (void)state;
  sweep(random_top_k, "top_k");
  sweep(random_trilu, "triangle");
  sweep(random_one_hot, "one_hot");
}

/* With few distinct values, or rising ones, the candidates outgrow their room. */
static void top_k_of_long_lines(void **state) {
  (void)state;
  static const kiln_type types[] = {KILN_FLOAT32, KILN_INT64, KILN_UINT64};
  test_rng rng = {12};
  for (int i = 0; i < 36; i++) {
    const kiln_type type = types[i % 3];
    const int64_t length = test_random_int(&rng, 3000, 5000), k = TEST_PICK(&rng, 1, 20, 300, 3000);
    test_node *t = test_node_create(&kiln_op_top_k, 2, &rng);
    kiln_attr_set_int(t->node, "largest", test_random_bool(&rng));
    void *x = test_add_random(t, TEST_VARIABLE, type, TEST_SHAPE(length), 0, 1e9);
    /* These integers all round to the same float. */
    for (int64_t at = 0; i % 4 < 2 && at < length; at++)
      kiln_store_integer(type, x, (size_t)at,
                         (type == KILN_FLOAT32 ? 0 : INT64_C(1) << 50) + (i % 4 ? at : at % 3));
    for (size_t at = 0; i % 12 == 6 && at < 3000; at += 7) kiln_store_real(type, x, at, NAN);
    test_add_ints(t, &k, 1);
    finish(t, "top_k");
  }
}

static void add_mask(test_node *t, kiln_type type, test_shape shape) {
  void *x = test_add_random(t, TEST_FIXED, type, shape, 0, 1);
  const int64_t rarity = TEST_PICK(t->rng, 0, 1, 200);
  for (size_t at = 0; at < kiln_view_count(&t->in[t->node->input_count - 1]); at++)
    kiln_store_integer(type, x, at,
                       test_random_int(t->rng, 0, rarity) ? 0
                       : type == KILN_UINT8               ? 128
                                                          : 256);
}

static void true_elements_are_listed(void **state) {
  (void)state;
  static const kiln_type types[] = {KILN_BOOL, KILN_UINT8, KILN_INT32, KILN_INT64, KILN_FLOAT32};
  test_rng rng = {13};
  for (size_t i = 0; i < 40; i++) {
    const test_shape shape = i < 10 ? TEST_SHAPE(2, 1, 1300) : filled_shape(&rng, 1, 4);
    test_node *t = test_node_create(&kiln_op_non_zero, 1, &rng);
    add_mask(t, types[i % KILN_COUNT(types)], shape);
    finish(t, "list_true");

    t = test_node_create(&kiln_op_compress, 1, &rng);
    const int axis = test_random_axis(&rng, shape.rank);
    if (i % 4) kiln_attr_set_int(t->node, "axis", axis);
    test_add_data(t, test_random_type(&rng), shape);
    add_mask(t, KILN_BOOL, TEST_SHAPE(shape.dims[axis] - (int64_t)(i % 2)));
    finish(t, "list_true");
  }
}

static void random_numbers_match(void **state) {
  (void)state;
  for (int normal = 0; normal < 2; normal++) {
    test_node *t = test_node_create(&kiln_op_random, 1, &(test_rng){1});
    kiln_attr_set_int(t->node, "normal", normal);
    test_add_ints(t, TEST_INTS(3, 4001));
    test_check(t, "random", normal ? (test_tolerance){.absolute = 2e-6} : TEST_EXACT);
    test_node_destroy(t);
  }
}

static void top_k_puts_nan_first_and_keeps_ties_in_order(void **state) {
  (void)state;
  test_node *t = test_node_create(&kiln_op_top_k, 2, &(test_rng){1});
  test_add_values(t, TEST_VARIABLE, KILN_FLOAT32, TEST_SHAPE(7),
                  TEST_REALS(-0.0, 5, -1, NAN, 0.0, 5, INFINITY));
  test_add_ints(t, TEST_INTS(6));
  test_check(t, "top_k", TEST_EXACT);
  test_expect_output(t, 0, TEST_SHAPE(6), TEST_EXACT, TEST_REALS(NAN, INFINITY, 5, 5, 0, 0));
  test_expect_output(t, 1, TEST_SHAPE(6), TEST_EXACT, TEST_REALS(3, 6, 1, 5, 0, 4));
  test_node_destroy(t);
}

static void scatter_means_count_the_data_and_round_down(void **state) {
  (void)state;
  const kiln_type types[] = {KILN_INT8, KILN_FLOAT32};
  for (int real = 0; real < 2; real++) {
    test_node *t = test_node_create(&kiln_op_scatter_elements, 1, &(test_rng){1});
    kiln_attr_set_string(t->node, "reduction", "mean");
    test_add_values(t, TEST_VARIABLE, types[real], TEST_SHAPE(3), TEST_REALS(120, -1, 9));
    test_add_ints(t, TEST_INTS(0, 1, -3));
    test_add_values(t, TEST_VARIABLE, types[real], TEST_SHAPE(3), TEST_REALS(110, -2, 100));
    test_check(t, TEST_REFERENCE, TEST_EXACT);
    test_expect_output(t, 0, TEST_SHAPE(3), TEST_EXACT, TEST_REALS(110, real ? -1.5 : -2, 9));
    test_node_destroy(t);
  }
}

static void expect_bad_index(const kiln_op *op, test_shape data, double index, const char *text) {
  test_node *t = test_node_create(op, 1, &(test_rng){1});
  test_add_data(t, KILN_FLOAT32, data);
  test_add_values(t, TEST_VARIABLE, KILN_INT64, TEST_SHAPE(1, 1), &index, 1);
  if (op == &kiln_op_scatter_elements) test_add_data(t, KILN_FLOAT32, TEST_SHAPE(1, 1));
  if (op == &kiln_op_scatter_nd) test_add_data(t, KILN_FLOAT32, TEST_SHAPE(1, 4));
  test_expect_error(t, text);
  test_node_destroy(t);
}

static void indices_out_of_range_are_named(void **state) {
  (void)state;
  const kiln_op *const ops[] = {&kiln_op_gather, &kiln_op_gather_elements, &kiln_op_gather_nd,
                                &kiln_op_scatter_elements, &kiln_op_scatter_nd};
  for (size_t i = 0; i < KILN_COUNT(ops); i++) {
    const test_shape table = TEST_SHAPE(30, 4);
    expect_bad_index(ops[i], table, 30, "index 30 is out of range for axis 0; expected -30 to 29");
    expect_bad_index(ops[i], table, -31, "index -31 is out of range");
    expect_bad_index(ops[i], table, -0x1p63, "index -9223372036854775808 is out of range");
  }
  expect_bad_index(&kiln_op_gather, TEST_SHAPE(0, 4), 0, "axis 0 is empty");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(gathers),
      cmocka_unit_test(gathers_of_words_along_rows),
      cmocka_unit_test(scatters),
      cmocka_unit_test(selections),
      cmocka_unit_test(top_k_of_long_lines),
      cmocka_unit_test(true_elements_are_listed),
      cmocka_unit_test(random_numbers_match),
      cmocka_unit_test(top_k_puts_nan_first_and_keeps_ties_in_order),
      cmocka_unit_test(scatter_means_count_the_data_and_round_down),
      cmocka_unit_test(indices_out_of_range_are_named),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
