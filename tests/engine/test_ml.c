/* The kernels of classical models against their references. */
#include <math.h>

#include "kernels/trees.h"
#include "support/node.h"

static int32_t *add_places(test_node *t, int64_t count, int64_t limit) {
  return test_add_random(t, TEST_CONSTANT, KILN_INT32, TEST_SHAPE(count), 0, (double)limit - 1);
}

/* Each child is any later split or any leaf, so trees share nodes and differ in depth. */
static test_node *random_forest(test_rng *rng, kiln_type type, int64_t rows, int64_t trees,
                                kiln_vote_rule rule) {
  enum { FEATURES = 7, TARGETS = 3, SPLITS = 40, LEAVES = 30, VOTES = 3 * LEAVES / 2 - 1 };
  test_node *t = test_node_create(&kiln_op_trees, 1, rng);
  kiln_attr_set_int(t->node, "features", FEATURES);
  kiln_attr_set_int(t->node, "targets", TARGETS);
  kiln_attr_set_int(t->node, "rule", rule);
  void *x = test_add_random(t, TEST_VARIABLE, type, TEST_SHAPE(rows, FEATURES + 1), -1, 1);
  for (size_t i = 0; i < (size_t)rows * (FEATURES + 1); i += 5) kiln_store_real(type, x, i, NAN);
  test_add_random(t, TEST_CONSTANT, KILN_FLOAT64, TEST_SHAPE(SPLITS), -1, 1);
  add_places(t, SPLITS, 2 * (int64_t)FEATURES);
  int32_t *children = add_places(t, 2 * (int64_t)SPLITS, SPLITS);
  for (int i = 0; i < 2 * SPLITS; i++)
    if (children[i] <= i / 2) children[i] = ~(i % LEAVES);
  add_places(t, trees, SPLITS);
  int32_t *starts = add_places(t, LEAVES + 1, 1);
  for (int leaf = 0; leaf < LEAVES; leaf++) starts[leaf + 1] = starts[leaf] + leaf % 3;
  add_places(t, VOTES, TARGETS);
  double *weights = test_add_random(t, TEST_CONSTANT, KILN_FLOAT64, TEST_SHAPE(VOTES), -1, 1);
  for (int i = 0; i < VOTES; i += 2) weights[i] = (float)weights[i];
  return t;
}

static void trees_agree_for_any_number_of_rows(void **state) {
  (void)state;
  static const int64_t rows[] = {1, 7, 8, 29, 1500}, trees[] = {1, 8, 19};
  test_rng rng = {1};
  for (size_t i = 0; i < 2 * KILN_COUNT(rows) * KILN_COUNT(trees); i++) {
    for (kiln_vote_rule rule = KILN_VOTE_SUM; rule <= KILN_VOTE_MAX; rule++) {
      test_node *t = random_forest(&rng, i % 2 ? KILN_FLOAT32 : KILN_FLOAT64,
                                   rows[i % KILN_COUNT(rows)], trees[i % KILN_COUNT(trees)], rule);
      test_check(t, "trees", TEST_EXACT);
      test_node_destroy(t);
    }
  }
}

static void distances_stay_exact_far_from_the_origin(void **state) {
  (void)state;
  static const int64_t shapes[][3] = {{1, 1, 1}, {3, 0, 5}, {4, 9, 32}, {5, 3, 21}, {70, 30, 529}};
  test_rng rng = {2};
  for (size_t i = 0; i < KILN_COUNT(shapes); i++) {
    const int64_t *s = shapes[i];
    test_node *t = test_node_create(&kiln_op_squared_distances, 1, &rng);
    test_add_random(t, TEST_VARIABLE, KILN_FLOAT32, TEST_SHAPE(s[0], s[1]), 1e4, 1e4 + 1);
    test_add_random(t, TEST_CONSTANT, KILN_FLOAT32, TEST_SHAPE(s[1], s[2]), 1e4, 1e4 + 1);
    test_check(t, "distances", (test_tolerance){.relative = 1e-6});
    test_node_destroy(t);
  }
}

static void a_lookup_finds_the_last_equal_key(void **state) {
  (void)state;
  test_rng rng = {3};
  test_node *t = test_node_create(&kiln_op_lookup, 1, &rng);
  test_add_values(t, TEST_VARIABLE, KILN_FLOAT32, TEST_SHAPE(4), TEST_REALS(NAN, -0.0, 2, 3));
  test_add_values(t, TEST_CONSTANT, KILN_FLOAT32, TEST_SHAPE(4), TEST_REALS(2, 0, -NAN, 2));
  test_check(t, "lookup", TEST_EXACT);
  test_expect_output(t, 0, TEST_SHAPE(4), TEST_EXACT, TEST_REALS(2, 1, 3, -1));
  test_node_destroy(t);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(trees_agree_for_any_number_of_rows),
      cmocka_unit_test(distances_stay_exact_far_from_the_origin),
      cmocka_unit_test(a_lookup_finds_the_last_equal_key),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
