/* The tuned strided copy against the plain one, through every operator that is made of copies. */
#include "support/shapes.h"

enum { CASES = 150 };

/* Returns the most tiles that it ran in. */
static size_t finish(test_node *t) {
  test_check(t, "strided_copy", TEST_EXACT);
  const size_t tiles = t->most_tiles;
  test_node_destroy(t);
  return tiles;
}

/* Runs the random cases, of which some must have been cut into tiles. */
static void sweep(test_node *(*make)(test_rng *)) {
  test_rng rng = {7};
  size_t most_tiles = 0;
  for (int i = 0; i < CASES; i++) {
    const size_t tiles = finish(make(&rng));
    most_tiles = KILN_MAX(most_tiles, tiles);
  }
  assert_true(most_tiles > 1);
}

static test_node *transpose(test_rng *rng, kiln_type type, test_shape shape, const int64_t *perm,
                            size_t count) {
  test_node *t = test_node_create(&kiln_op_transpose, 1, rng);
  if (perm) kiln_attr_set_ints(t->node, "perm", perm, count);
  test_add_data(t, type, shape);
  return t;
}

static test_node *random_transpose(test_rng *rng) {
  const test_shape shape = test_random_shape(rng, 0, 6);
  int64_t perm[KILN_MAX_RANK];
  test_random_order(rng, perm, (size_t)shape.rank);
  return transpose(rng, test_random_type(rng), shape, shape.rank > 2 ? perm : NULL,
                   (size_t)shape.rank);
}

static void transposes(void **state) {
  (void)state;
  sweep(random_transpose);
}

static void transposes_of_every_block_shape(void **state) {
  (void)state;
  static const int64_t sizes[] = {2, 3, 4, 5, 8, 9, 16, 33, 131};
  test_rng rng = {1};
  static const kiln_type types[] = {KILN_INT8, KILN_INT16, KILN_INT32, KILN_INT64};
  for (size_t i = 0; i < KILN_COUNT(types); i++)
    for (size_t r = 0; r < KILN_COUNT(sizes); r++)
      for (size_t c = 0; c < KILN_COUNT(sizes); c++)
        finish(transpose(&rng, types[i], TEST_SHAPE(sizes[r], sizes[c]), NULL, 0));
}

static void transposes_of_images_and_heads(void **state) {
  (void)state;
  test_rng rng = {2};
  finish(transpose(&rng, KILN_FLOAT32, TEST_SHAPE(2, 3, 97, 101), TEST_INTS(0, 2, 3, 1)));
  finish(transpose(&rng, KILN_FLOAT32, TEST_SHAPE(2, 97, 101, 3), TEST_INTS(0, 3, 1, 2)));
  finish(transpose(&rng, KILN_UINT8, TEST_SHAPE(1, 197, 301, 3), TEST_INTS(0, 3, 1, 2)));
  finish(transpose(&rng, KILN_FLOAT32, TEST_SHAPE(1, 28, 28, 2, 58), TEST_INTS(0, 1, 2, 4, 3)));
  finish(transpose(&rng, KILN_FLOAT32, TEST_SHAPE(1, 77, 12, 64), TEST_INTS(0, 2, 1, 3)));
  finish(transpose(&rng, KILN_FLOAT32, TEST_SHAPE(1, 77, 12, 64), TEST_INTS(0, 2, 3, 1)));
}

static void blocks_of_every_length(void **state) {
  (void)state;
  test_rng rng = {3};
  for (int64_t bytes = 1; bytes < 1100; bytes += bytes < 140 ? 1 : 61)
    finish(transpose(&rng, KILN_UINT8, TEST_SHAPE(3, 2, bytes), TEST_INTS(1, 0, 2)));
}

static test_node *random_concat(test_rng *rng) {
  test_node *t = test_node_create(&kiln_op_concat, 1, rng);
  const kiln_type type = test_random_type(rng);
  test_shape shape = test_random_shape(rng, 1, 4);
  const int axis = test_random_axis(rng, shape.rank);
  const int64_t longest = shape.dims[axis];
  kiln_attr_set_int(t->node, "axis", test_either_end(rng, axis, shape.rank));
  for (int64_t parts = test_random_int(rng, 1, 4); parts > 0; parts--) {
    shape.dims[axis] = test_random_int(rng, 0, longest);
    test_add_data(t, type, shape);
  }
  return t;
}

static test_node *random_split(test_rng *rng) {
  const int parts = (int)test_random_int(rng, 1, 4);
  test_node *t = test_node_create(&kiln_op_split, parts, rng);
  const test_shape shape = test_random_shape(rng, 1, 4);
  const int axis = test_random_axis(rng, shape.rank);
  int64_t sizes[4], left = shape.dims[axis];
  for (int i = 0; i < parts; i++) {
    sizes[i] = i == parts - 1 ? left : test_random_int(rng, 0, left);
    left -= sizes[i];
  }
  kiln_attr_set_int(t->node, "axis", test_either_end(rng, axis, shape.rank));
  test_add_data(t, test_random_type(rng), shape);
  test_add_ints(t, sizes, (size_t)parts);
  return t;
}

static void concats_and_splits(void **state) {
  (void)state;
  sweep(random_concat);
  sweep(random_split);
}

static test_node *random_slice(test_rng *rng) {
  test_node *t = test_node_create(&kiln_op_slice, 1, rng);
  const test_shape shape = test_random_shape(rng, 1, 4);
  const size_t count = (size_t)test_random_int(rng, 1, shape.rank);
  int64_t starts[4], ends[4], axes[4], steps[4];
  test_random_order(rng, axes, (size_t)shape.rank);
  for (size_t i = 0; i < count; i++) {
    const int64_t size = shape.dims[axes[i]];
    const int64_t low = TEST_PICK(rng, INT64_MIN, 0, size / 4, size / 3 - size);
    const int64_t high = TEST_PICK(rng, INT64_MAX, size, size - size / 4, -1);
    steps[i] = TEST_PICK(rng, 1, 1, 1, 1, 1, 2, 3, -1, -1, -2, INT64_MAX, INT64_MIN);
    starts[i] = steps[i] > 0 ? low : high;
    ends[i] = steps[i] > 0 ? high : low;
    axes[i] = test_either_end(rng, axes[i], shape.rank);
  }
  test_add_data(t, test_random_type(rng), shape);
  test_add_ints(t, starts, count);
  test_add_ints(t, ends, count);
  test_add_ints(t, axes, count);
  test_add_ints(t, steps, count);
  return t;
}

static void slices(void **state) {
  (void)state;
  sweep(random_slice);
}

static test_node *random_pad(test_rng *rng) {
  static const char *const modes[] = {"constant", "reflect", "edge", "wrap"};
  test_node *t = test_node_create(&kiln_op_pad, 1, rng);
  const kiln_type type = test_random_type(rng);
  const test_shape shape = test_random_shape(rng, 1, 3);
  const size_t count = (size_t)test_random_int(rng, 1, shape.rank);
  int64_t pads[6], axes[3], mode = test_random_int(rng, 0, 3);
  test_random_order(rng, axes, (size_t)shape.rank);
  for (size_t i = 0; i < count; i++) {
    const int64_t size = shape.dims[axes[i]];
    if (size == 0) mode = 0;
    pads[i] = TEST_PICK(rng, 0, 1, 2, 5, -(size / 3));
    pads[count + i] = TEST_PICK(rng, 0, 1, 3, -(size / 3));
  }
  kiln_attr_set_string(t->node, "mode", modes[mode]);
  test_add_data(t, type, shape);
  test_add_ints(t, pads, 2 * count);
  if (test_random_bool(rng)) {
    test_add_data(t, type, TEST_SCALAR);
  } else {
    test_leave_out(t);
  }
  test_add_ints(t, axes, count);
  return t;
}

static void pads(void **state) {
  (void)state;
  sweep(random_pad);
}

static test_node *random_expand(test_rng *rng) {
  test_node *t = test_node_create(&kiln_op_expand, 1, rng);
  test_shape target = test_random_shape(rng, 0, 5);
  test_shape shape = {(int)test_random_int(rng, 0, target.rank)};
  for (int axis = 0; axis < shape.rank; axis++) {
    int64_t *size = &target.dims[target.rank - shape.rank + axis];
    shape.dims[axis] = test_random_bool(rng) ? *size : 1;
    if (test_random_int(rng, 0, 4) == 0) *size = 1;
  }
  test_add_data(t, test_random_type(rng), shape);
  test_add_ints(t, target.dims, (size_t)target.rank);
  return t;
}

static test_node *random_tile(test_rng *rng) {
  test_node *t = test_node_create(&kiln_op_tile, 1, rng);
  test_shape shape = test_random_shape(rng, 0, KILN_MAX_RANK);
  int64_t repeats[KILN_MAX_RANK];
  for (int axis = 0; axis < shape.rank; axis++) {
    repeats[axis] = KILN_MAX(shape.dims[axis] / 2, 1);
    repeats[axis] = test_random_int(rng, 1, repeats[axis]);
    shape.dims[axis] /= repeats[axis];
  }
  test_add_data(t, test_random_type(rng), shape);
  test_add_ints(t, repeats, (size_t)shape.rank);
  return t;
}

static test_node *random_constant_of_shape(test_rng *rng) {
  test_node *t = test_node_create(&kiln_op_constant_of_shape, 1, rng);
  const test_shape shape = test_random_shape(rng, 0, 4);
  const kiln_value *value = kiln_graph_add_scalar(t->graph, test_random_type(rng), 77);
  kiln_attr_set(t->node, &(kiln_attr){"value", KILN_ATTR_TENSOR, .tensor = &value->fact});
  test_add_ints(t, shape.dims, (size_t)shape.rank);
  return t;
}

static void repeats(void **state) {
  (void)state;
  sweep(random_expand);
  sweep(random_tile);
  sweep(random_constant_of_shape);
}

static test_node *random_blocks(test_rng *rng) {
  const bool to_space = test_random_bool(rng);
  test_node *t =
      test_node_create(to_space ? &kiln_op_depth_to_space : &kiln_op_space_to_depth, 1, rng);
  const int64_t block = test_random_int(rng, 1, 4);
  test_shape shape = test_random_shape(rng, 4, 4);
  for (int axis = 1; axis < 4; axis++) {
    const int64_t unit = (axis == 1) != to_space ? 1 : to_space ? block * block : block;
    shape.dims[axis] = (shape.dims[axis] + unit - 1) / unit * unit;
  }
  kiln_attr_set_int(t->node, "blocksize", block);
  kiln_attr_set_string(t->node, "mode", test_random_bool(rng) ? "DCR" : "CRD");
  test_add_data(t, test_random_type(rng), shape);
  return t;
}

static void depth_and_space(void **state) {
  (void)state;
  sweep(random_blocks);
}

static test_node *random_flatten(test_rng *rng) {
  test_node *t = test_node_create(&kiln_op_flatten, 1, rng);
  const test_shape shape = test_random_shape(rng, 0, 4);
  kiln_attr_set_int(t->node, "axis", test_random_int(rng, -shape.rank, shape.rank));
  test_add_data(t, test_random_type(rng), shape);
  return t;
}

static void reshapes(void **state) {
  (void)state;
  sweep(random_flatten);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(transposes),
      cmocka_unit_test(transposes_of_every_block_shape),
      cmocka_unit_test(transposes_of_images_and_heads),
      cmocka_unit_test(blocks_of_every_length),
      cmocka_unit_test(concats_and_splits),
      cmocka_unit_test(slices),
      cmocka_unit_test(pads),
      cmocka_unit_test(repeats),
      cmocka_unit_test(depth_and_space),
      cmocka_unit_test(reshapes),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
