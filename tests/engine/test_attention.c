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

/* Each query sees a band of keys, so blocks of queries skip keys at both ends, and blocks of keys
 * are hidden whole from some of their queries. */
static void keys_that_a_mask_hides(void **state) {
  (void)state;
  enum { TOKENS = 210 };
  test_rng rng = {7};
  const float fills[] = {-INFINITY, -FLT_MAX, -1e9f};
  for (size_t i = 0; i < KILN_COUNT(fills); i++) {
    test_node *t = start((attention_case){1, 1, TOKENS, TOKENS, 5, 67}, &rng);
    kiln_attr_set_int(t->node, "mask_fills", (int64_t)i % 2);
    float *mask =
        test_add_random(t, TEST_VARIABLE, KILN_FLOAT32, TEST_SHAPE(TOKENS, TOKENS), -9, 9);
    for (int query = 0; query < TOKENS; query++)
      for (int key = 0; key < TOKENS; key++)
        if (key < query - 3 || key > query + 110) mask[query * TOKENS + key] = fills[i];
    test_check(t, "attention", PRODUCT_TOLERANCE);
    test_node_destroy(t);
  }
}

/* The first queries see no later key, but 0 times a NaN is one all the same. */
static void a_hidden_nan_spreads_whichever_queries_share_a_block(void **state) {
  (void)state;
  enum { TOKENS = 130 };
  test_rng rng = {9};
  for (int spoilt = 1; spoilt <= 2; spoilt++) {
    test_node *t = start((attention_case){1, 1, TOKENS, TOKENS, 5, 5}, &rng);
    float *mask = test_add_random(t, TEST_VARIABLE, KILN_FLOAT32, TEST_SHAPE(TOKENS, TOKENS), 0, 0);
    for (int query = 0; query < TOKENS; query++)
      for (int key = query + 1; key < TOKENS; key++) mask[query * TOKENS + key] = -INFINITY;
    ((float *)t->in[spoilt].data)[TOKENS * 5 - 1] = NAN;
    test_check(t, "attention", PRODUCT_TOLERANCE);
    assert_true(isnan(((const float *)t->out[0].data)[4]));
    test_node_destroy(t);
  }
}

/* Three sequences padded to 30, of which one is empty or nearly so, and two rows of filler. */
static void packed_sequences(void **state) {
  (void)state;
  test_rng rng = {8};
  for (int packed_queries = 0; packed_queries < 2; packed_queries++) {
    test_node *t = test_node_create(&kiln_op_attention, 1, &rng);
    kiln_attr_set_int(t->node, "heads", 2);
    kiln_attr_set_int(t->node, "packed_queries", packed_queries);
    const test_shape packed = TEST_SHAPE(1, 31, 12);
    const int64_t queries = packed_queries ? 30 : 7;
    test_add_random(t, TEST_VARIABLE, KILN_FLOAT32,
                    packed_queries ? packed : TEST_SHAPE(3, queries, 12), -1, 1);
    for (int i = 0; i < 2; i++) test_add_random(t, TEST_VARIABLE, KILN_FLOAT32, packed, -1, 1);
    test_add_random(t, TEST_VARIABLE, KILN_FLOAT32, TEST_SHAPE(3, 1, queries, 30), -3, 3);
    const double middle = packed_queries ? 0 : 1; /* any query sees some key */
    test_add_values(t, TEST_CONSTANT, KILN_INT64, TEST_SHAPE(4, 3),
                    TEST_REALS(0, 6 - middle, 0, 4, middle, 6 - middle, 7, 23, 6, 0, 2, 29));
    test_check(t, "attention", PRODUCT_TOLERANCE);
    test_node_destroy(t);
  }
}

static void spans_are_found_packed_and_restored(void **state) {
  (void)state;
  test_rng rng = {9};
  test_node *t = test_node_create(&kiln_op_live_tokens, 1, &rng);
  kiln_attr_set_int(t->node, "own_masks", 1);
  kiln_attr_set_ints(t->node, "read", &(int64_t){-2}, 1);
  test_add_values(t, TEST_CONSTANT, KILN_INT64, TEST_SHAPE(2), TEST_REALS(2, 4));
  test_add_values(t, TEST_VARIABLE, KILN_FLOAT32, TEST_SHAPE(2, 1, 1, 4),
                  TEST_REALS(-1e9, 0, -1e9, -1e9, -1e9, -1e9, 5, -3));
  test_check(t, "live_tokens", TEST_EXACT);
  test_expect_output(t, 0, TEST_SHAPE(3, 3), TEST_EXACT, TEST_REALS(1, 2, 0, 2, 2, 2, 0, 0, 4));
  test_node_destroy(t);

  for (int unpacks = 0; unpacks < 2; unpacks++) {
    t = test_node_create(unpacks ? &kiln_op_unpack_tokens : &kiln_op_pack_tokens, 1, &rng);
    test_add_values(t, TEST_VARIABLE, KILN_FLOAT32, TEST_SHAPE(1, 4, 1), TEST_REALS(5, 6, 7, 8));
    test_add_values(t, TEST_CONSTANT, KILN_INT64, TEST_SHAPE(3, 3),
                    TEST_REALS(1, 2, 0, 3, 1, 2, 0, 1, 3));
    if (unpacks) test_add_values(t, TEST_CONSTANT, KILN_INT64, TEST_SHAPE(2), TEST_REALS(2, 4));
    test_check(t, "copy_tokens", TEST_EXACT);
    if (unpacks)
      test_expect_output(t, 0, TEST_SHAPE(2, 4, 1), TEST_EXACT, TEST_REALS(0, 5, 6, 0, 0, 0, 0, 7));
    else
      test_expect_output(t, 0, TEST_SHAPE(1, 4, 1), TEST_EXACT, TEST_REALS(6, 7, 8, 0));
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
      cmocka_unit_test(keys_that_a_mask_hides),
      cmocka_unit_test(a_hidden_nan_spreads_whichever_queries_share_a_block),
      cmocka_unit_test(packed_sequences),
      cmocka_unit_test(spans_are_found_packed_and_restored),
      cmocka_unit_test(a_mask_of_the_wrong_length_is_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
