#include <float.h>

#include "linear_cases.h"

typedef struct attention_case {
  int64_t batch, heads, queries, keys, key_depth, value_depth;
} attention_case;

static test_node *start(attention_case c, test_rng *rng) {
  test_node *t = test_node_create(&kiln_op_attention, 1, rng);
  kiln_attr_set_int(t->node, "heads", c.heads);
  kiln_attr_set_float(t->node, "scale", 4 / sqrtf((float)c.key_depth));
  const test_shape shapes[] = {TEST_SHAPE(c.batch, c.queries, c.heads * c.key_depth),
                               TEST_SHAPE(c.batch, c.keys, c.heads * c.key_depth),
                               TEST_SHAPE(c.batch, c.keys, c.heads * c.value_depth)};
  for (size_t i = 0; i < KILN_COUNT(shapes); i++)
    test_add_random(t, TEST_VARIABLE, KILN_FLOAT32, shapes[i], -1, 1);
  return t;
}

static void equal_scores_average_the_values(void **state) {
  (void)state;
  test_rng rng = {1};
  test_node *t = test_node_create(&kiln_op_attention, 1, &rng);
  test_add_values(t, TEST_VARIABLE, KILN_FLOAT32, TEST_SHAPE(1, 1, 1), TEST_REALS(3));
  test_add_values(t, TEST_VARIABLE, KILN_FLOAT32, TEST_SHAPE(1, 3, 1), TEST_REALS(2, 2, 2));
  test_add_values(t, TEST_VARIABLE, KILN_FLOAT32, TEST_SHAPE(1, 3, 1), TEST_REALS(1, 100, 5));
  test_add_values(t, TEST_VARIABLE, KILN_FLOAT32, TEST_SHAPE(3), TEST_REALS(0, -INFINITY, 0));
  test_check(t, "attention", PRODUCT_TOLERANCE);
  test_expect_output(t, 0, TEST_SHAPE(1, 1, 1), TEST_EXACT, TEST_REALS(3));
  test_node_destroy(t);
}

static void random_shapes_and_masks(void **state) {
  (void)state;
  test_rng rng = {2};
  for (int i = 0; i < 60; i++) {
    attention_case c;
    c.batch = test_random_int(&rng, 1, 2);
    c.heads = test_random_int(&rng, 1, 3);
    c.queries = test_random_int(&rng, 0, 30);
    c.keys = test_random_int(&rng, 1, 70);
    c.key_depth = TEST_PICK(&rng, 1, 7, 16);
    c.value_depth = TEST_PICK(&rng, 1, 8, 19);
    test_node *t = start(c, &rng);
    const int64_t scores[] = {c.batch, c.heads, c.queries, c.keys};
    test_shape mask = {(int)test_random_int(&rng, 0, 4)};
    for (int axis = 0; axis < mask.rank; axis++)
      mask.dims[axis] = test_random_int(&rng, 0, 2) ? scores[4 - mask.rank + axis] : 1;
    add_sometimes(t, TEST_VARIABLE, mask);
    test_check(t, "attention", PRODUCT_TOLERANCE);
    test_node_destroy(t);
  }
}

static void a_mask_repeats_over_the_batch(void **state) {
  (void)state;
  test_rng rng = {6};
  test_node *t = test_node_create(&kiln_op_attention, 1, &rng);
  test_add_random(t, TEST_VARIABLE, KILN_FLOAT32, TEST_SHAPE(4, 1, 1), -1, 1);
  test_add_random(t, TEST_VARIABLE, KILN_FLOAT32, TEST_SHAPE(4, 2, 1), -1, 1);
  test_add_values(t, TEST_VARIABLE, KILN_FLOAT32, TEST_SHAPE(4, 2, 1),
                  TEST_REALS(1, 2, 3, 4, 5, 6, 7, 8));
  test_add_values(t, TEST_CONSTANT, KILN_FLOAT32, TEST_SHAPE(2, 1, 1, 2),
                  TEST_REALS(0, -INFINITY, -INFINITY, 0));
  test_check(t, "attention", TEST_EXACT);
  test_expect_output(t, 0, TEST_SHAPE(4, 1, 1), TEST_EXACT, TEST_REALS(1, 4, 5, 8));
  test_node_destroy(t);
}

static void long_sequences(void **state) {
  (void)state;
  test_rng rng = {3};
  test_node *t = start((attention_case){1, 1, 75, 600, 9, 10}, &rng);
  test_check(t, "attention", PRODUCT_TOLERANCE);
  assert_true(t->most_tiles > 1);
  test_node_destroy(t);
}

static void rows_that_are_masked_whole(void **state) {
  (void)state;
  test_rng rng = {4};
  for (int nan_to_zero = 0; nan_to_zero < 2; nan_to_zero++) {
    test_node *t = start((attention_case){1, 2, 3, 21, 8, 8}, &rng);
    kiln_attr_set_int(t->node, "nan_to_zero", nan_to_zero);
    float *mask = test_add_random(t, TEST_VARIABLE, KILN_FLOAT32, TEST_SHAPE(3, 21), 0, 0);
    for (int key = 0; key < 21; key++) {
      mask[key] = -INFINITY;
      mask[21 + key] = -FLT_MAX;
    }
    test_check(t, "attention", PRODUCT_TOLERANCE);
    const float first = *(const float *)t->out[0].data;
    assert_true(nan_to_zero ? first == 0 : isnan(first));
    test_node_destroy(t);
  }
}

static void a_mask_of_the_wrong_length_is_refused(void **state) {
  (void)state;
  test_rng rng = {5};
  test_node *t = start((attention_case){1, 2, 3, 4, 8, 8}, &rng);
  test_add_random(t, TEST_VARIABLE, KILN_FLOAT32, TEST_SHAPE(1, 1, 1, 5), 0, 0);
  test_expect_error(t, "the mask is [1,1,1,5], expected one that broadcasts to [1,2,3,4]");
  test_node_destroy(t);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(equal_scores_average_the_values),
      cmocka_unit_test(random_shapes_and_masks),
      cmocka_unit_test(a_mask_repeats_over_the_batch),
      cmocka_unit_test(long_sequences),
      cmocka_unit_test(rows_that_are_masked_whole),
      cmocka_unit_test(a_mask_of_the_wrong_length_is_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
