/* Random inputs for the tests of operators on floats. */
#ifndef KILN_TESTS_SUPPORT_FLOATS_H
#define KILN_TESTS_SUPPORT_FLOATS_H

#include <math.h>

#include "support/node.h"

/* Sizes around those of vectors and their groups, with now and then an empty one. */
static inline test_shape test_awkward_shape(test_rng *rng, int least_rank, int most_rank) {
  test_shape shape = {(int)test_random_int(rng, least_rank, most_rank)};
  for (int axis = 0; axis < shape.rank; axis++) shape.dims[axis] = TEST_PICK(rng, 1, 1, 2, 3, 5);
  if (!shape.rank) return shape;
  shape.dims[test_random_int(rng, 0, shape.rank - 1)] = TEST_PICK(rng, 1, 7, 70, 300);
  if (test_random_bool(rng)) shape.dims[shape.rank - 1] = TEST_PICK(rng, 3, 8, 15, 16, 17, 32, 67);
  if (test_random_int(rng, 0, 24) == 0) shape.dims[test_random_int(rng, 0, shape.rank - 1)] = 0;
  return shape;
}

/* Adds a float32 variable in [-span, span]. If `special`, a few elements are zeros, infinities or
 * NaN. */
static inline float *test_add_floats(test_node *t, test_shape shape, double span, bool special) {
  static const float specials[] = {0, -0.0f, INFINITY, -INFINITY, NAN};
  float *x = test_add_random(t, TEST_VARIABLE, KILN_FLOAT32, shape, -span, span);
  const int64_t count = (int64_t)kiln_view_count(&t->in[t->node->input_count - 1]);
  for (size_t i = 0; special && count && i < KILN_COUNT(specials); i++)
    x[test_random_int(t->rng, 0, count - 1)] = specials[i];
  return x;
}

#endif
