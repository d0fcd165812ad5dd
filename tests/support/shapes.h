/* Random types and shapes for tests of operators that take any. */
#ifndef KILN_TESTS_SUPPORT_SHAPES_H
#define KILN_TESTS_SUPPORT_SHAPES_H

#include "support/node.h"

/* Any numeric or bool type; float32 about half of the time. */
kiln_type test_random_type(test_rng *rng);

/* Mostly small odd sizes, now and then empty, and now and then large enough for several tiles. */
test_shape test_random_shape(test_rng *rng, int min_rank, int max_rank);

/* An axis in [0, rank), and the same as ONNX may write it: counted from either end. */
int test_random_axis(test_rng *rng, int rank);
int64_t test_either_end(test_rng *rng, int64_t position, int64_t size);

/* Adds a variable input whose values are far enough apart to show a misplaced element. */
void *test_add_data(test_node *t, kiln_type type, test_shape shape);

#endif
