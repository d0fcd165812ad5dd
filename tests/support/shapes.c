#include "support/shapes.h"

kiln_type test_random_type(test_rng *rng) {
  if (test_random_bool(rng)) return KILN_FLOAT32;
  return (kiln_type)TEST_PICK(rng, KILN_BOOL, KILN_UINT8, KILN_INT8, KILN_UINT16, KILN_INT16,
                              KILN_UINT32, KILN_INT32, KILN_UINT64, KILN_INT64, KILN_FLOAT16,
                              KILN_BFLOAT16, KILN_FLOAT64);
}

test_shape test_random_shape(test_rng *rng, int min_rank, int max_rank) {
  test_shape shape = {(int)test_random_int(rng, min_rank, max_rank)};
  const bool large = test_random_int(rng, 0, 7) == 0;
  int64_t room = large ? 60000 : 1500, order[KILN_MAX_RANK];
  test_random_order(rng, order, (size_t)shape.rank);
  for (int i = 0; i < shape.rank; i++) {
    int64_t size = TEST_PICK(rng, 1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 16, 17, 35, 67);
    if (large && i == shape.rank - 1) size = test_random_int(rng, room / 2, room);
    size = KILN_MAX(KILN_MIN(size, room), 1);
    room /= size;
    shape.dims[order[i]] = test_random_int(rng, 0, 49) == 0 ? 0 : size;
  }
  return shape;
}

int test_random_axis(test_rng *rng, int rank) { return (int)test_random_int(rng, 0, rank - 1); }

int64_t test_either_end(test_rng *rng, int64_t position, int64_t size) {
  return test_random_bool(rng) ? position : position - size;
}

void *test_add_data(test_node *t, kiln_type type, test_shape shape) {
  return type == KILN_BOOL ? test_add_random(t, TEST_VARIABLE, type, shape, 0, 1)
                           : test_add_random(t, TEST_VARIABLE, type, shape, -3e4, 3e4);
}
