/* The tuned steps of pools, normalizations and resampling against their references. */
#include <math.h>

#include "ops/activation.h"
#include "support/node.h"

static const test_tolerance close = {.of_largest = 4e-6};

/* Counts that fill wide blocks, single vectors and tails on every instruction set. */
static int64_t random_channels(test_rng *rng) {
  return TEST_PICK(rng, 1, 2, 3, 7, 8, 15, 16, 21, 32, 37, 64, 83, 130);
}

static test_shape random_image(test_rng *rng, int axes, int64_t least, int64_t channels,
                               bool last) {
  test_shape shape = {axes + 2, {test_random_int(rng, 1, 3), channels}};
  for (int i = 0; i < axes; i++)
    shape.dims[(last ? 1 : 2) + i] = least + test_random_int(rng, 0, axes == 3 ? 2 : 9);
  if (last) shape.dims[axes + 1] = channels;
  return shape;
}

static test_node *image_node(const kiln_op *op, test_rng *rng, bool last) {
  test_node *t = test_node_create(op, 1, rng);
  kiln_attr_set_int(t->node, "channels_last", last);
  return t;
}

/* One image in four holds a NaN and an infinity. */
static void add_image(test_node *t, test_shape shape) {
  float *x = test_add_random(t, TEST_VARIABLE, KILN_FLOAT32, shape, -3, 2);
  const int64_t count = (int64_t)kiln_view_count(&t->in[0]);
  if (count == 0 || test_random_int(t->rng, 0, 3)) return;
  x[test_random_int(t->rng, 0, count - 1)] = NAN;
  x[test_random_int(t->rng, 0, count - 1)] = -INFINITY;
}

static void add_scale_and_shift(test_node *t, int64_t channels) {
  static const kiln_activation activations[] = {{KILN_ACTIVATION_NONE},
                                                {KILN_ACTIVATION_CLAMP, 0, INFINITY},
                                                {KILN_ACTIVATION_CLAMP, -1, 0.5f},
                                                {KILN_ACTIVATION_LEAKY_RELU, 0.1f}};
  test_add_random(t, TEST_CONSTANT, KILN_FLOAT32, TEST_SHAPE(channels), -2, 2);
  test_add_random(t, TEST_CONSTANT, KILN_FLOAT32, TEST_SHAPE(channels), -1, 1);
  const kiln_activation activation = activations[test_random_int(t->rng, 0, 3)];
  if (activation.kind) kiln_set_fused_activation(t->node, activation);
}

static void check_and_destroy(test_node *t, const char *kernel, test_tolerance tolerance) {
  test_check(t, kernel, tolerance);
  test_node_destroy(t);
}

static void pools(void **state) {
  (void)state;
  test_rng rng = {1};
  for (int round = 0; round < 120; round++) {
    const bool max = round % 2;
    const int axes = (int)TEST_PICK(&rng, 1, 2, 2, 3);
    int64_t kernel[3], strides[3], dilations[3], pads[6], reach = 1;
    for (int i = 0; i < axes; i++) {
      kernel[i] = test_random_int(&rng, 1, 3);
      strides[i] = test_random_int(&rng, 1, 3);
      dilations[i] = TEST_PICK(&rng, 1, 1, 2);
      pads[i] = test_random_int(&rng, 0, kernel[i] - 1);
      pads[axes + i] = test_random_int(&rng, 0, kernel[i] - 1);
      reach = KILN_MAX(reach, (kernel[i] - 1) * dilations[i] + 1);
    }
    test_node *t = image_node(max ? &kiln_op_max_pool : &kiln_op_average_pool, &rng, true);
    kiln_attr_set_ints(t->node, "kernel_shape", kernel, (size_t)axes);
    kiln_attr_set_ints(t->node, "strides", strides, (size_t)axes);
    kiln_attr_set_ints(t->node, "dilations", dilations, (size_t)axes);
    kiln_attr_set_ints(t->node, "pads", pads, 2 * (size_t)axes);
    kiln_attr_set_int(t->node, "ceil_mode", test_random_bool(&rng));
    if (!max) kiln_attr_set_int(t->node, "count_include_pad", test_random_bool(&rng));
    add_image(t, random_image(&rng, axes, reach, random_channels(&rng), true));
    check_and_destroy(t, max ? "max_pool" : "average_pool", max ? TEST_EXACT : close);
  }
}

static void window_wholly_in_the_padding(void **state) {
  (void)state;
  test_rng rng = {2};
  test_node *t = image_node(&kiln_op_average_pool, &rng, true);
  kiln_attr_set_ints(t->node, "kernel_shape", TEST_INTS(2));
  kiln_attr_set_ints(t->node, "pads", TEST_INTS(2, 0));
  test_add_values(t, TEST_VARIABLE, KILN_FLOAT32, TEST_SHAPE(1, 2, 1), TEST_REALS(3, 5));
  test_check(t, TEST_REFERENCE, TEST_EXACT);
  test_expect_output(t, 0, TEST_SHAPE(1, 3, 1), TEST_EXACT, TEST_REALS(0, 3, 4));
  test_node_destroy(t);
}

static void adaptive_pools(void **state) {
  (void)state;
  test_rng rng = {11};
  for (int round = 0; round < 40; round++) {
    const bool max = round % 2;
    const int axes = (int)TEST_PICK(&rng, 1, 2, 2, 3);
    int64_t sizes[3];
    for (int i = 0; i < axes; i++) sizes[i] = test_random_int(&rng, 1, 7);
    test_node *t =
        image_node(max ? &kiln_op_adaptive_max_pool : &kiln_op_adaptive_average_pool, &rng, true);
    kiln_attr_set_ints(t->node, "output_size", sizes, (size_t)axes);
    add_image(t, random_image(&rng, axes, 1, random_channels(&rng), true));
    check_and_destroy(t, max ? "max_pool" : "average_pool", close);
  }
  /* PyTorch's windows are [0, 2), [1, 4) and [3, 5). */
  test_node *t = image_node(&kiln_op_adaptive_average_pool, &rng, true);
  kiln_attr_set_ints(t->node, "output_size", TEST_INTS(3));
  test_add_values(t, TEST_VARIABLE, KILN_FLOAT32, TEST_SHAPE(1, 5, 1), TEST_REALS(1, 3, 4, 8, 16));
  test_check(t, "average_pool", close);
  test_expect_output(t, 0, TEST_SHAPE(1, 3, 1), close, TEST_REALS(2, 5, 12));
  test_node_destroy(t);
}

static void global_pools(void **state) {
  (void)state;
  test_rng rng = {3};
  for (int round = 0; round < 60; round++) {
    const bool max = round % 2, last = round % 3;
    test_node *t =
        image_node(max ? &kiln_op_global_max_pool : &kiln_op_global_average_pool, &rng, last);
    add_image(t,
              random_image(&rng, (int)test_random_int(&rng, 0, 3), 1, random_channels(&rng), last));
    check_and_destroy(t, "global_*", (test_tolerance){.absolute = max ? 0 : 1e-6});
  }
}

static void affines(void **state) {
  (void)state;
  test_rng rng = {4};
  for (int round = 0; round < 80; round++) {
    const bool last = round % 3;
    const int64_t channels = random_channels(&rng);
    test_node *t = image_node(&kiln_op_affine, &rng, last);
    add_image(t, random_image(&rng, (int)test_random_int(&rng, 0, 3), 0, channels, last));
    add_scale_and_shift(t, channels);
    check_and_destroy(t, "affine*", (test_tolerance){.absolute = 1e-6});
  }
}

static void normalizations(void **state) {
  (void)state;
  test_rng rng = {5};
  for (int round = 0; round < 40; round++) {
    const int64_t groups = TEST_PICK(&rng, 1, 3, 8, 33), size = TEST_PICK(&rng, 1, 1, 2, 5);
    test_node *t = image_node(
        size > 1 ? &kiln_op_group_normalization : &kiln_op_instance_normalization, &rng, true);
    if (size > 1) kiln_attr_set_int(t->node, "num_groups", groups);
    const test_shape shape = random_image(&rng, 2, TEST_PICK(&rng, 2, 14), groups * size, true);
    test_add_random(t, TEST_VARIABLE, KILN_FLOAT32, shape, -3, 2);
    add_scale_and_shift(t, groups * size);
    check_and_destroy(t, "group_norm", (test_tolerance){.absolute = 2e-5});
  }
}

/* A sum of squares in float32 would lose this variance altogether. */
static void normalization_of_a_large_mean(void **state) {
  (void)state;
  test_rng rng = {6};
  test_node *t = image_node(&kiln_op_instance_normalization, &rng, true);
  test_add_random(t, TEST_VARIABLE, KILN_FLOAT32, TEST_SHAPE(1, 50, 50, 9), 999, 1001);
  add_scale_and_shift(t, 9);
  check_and_destroy(t, "group_norm", (test_tolerance){.absolute = 5e-4});
}

static void local_response(void **state) {
  (void)state;
  test_rng rng = {7};
  for (int round = 0; round < 30; round++) {
    test_node *t = image_node(&kiln_op_lrn, &rng, true);
    kiln_attr_set_int(t->node, "size", TEST_PICK(&rng, 1, 2, 5, 40));
    kiln_attr_set_float(t->node, "alpha", 0.3f);
    kiln_attr_set_float(t->node, "beta", round % 2 ? 0.75f : 0.6f);
    add_image(t, random_image(&rng, 2, 1, random_channels(&rng), true));
    check_and_destroy(t, "lrn", close);
  }
}

static void resizes(void **state) {
  (void)state;
  static const char *const modes[] = {"nearest", "linear", "cubic"};
  test_rng rng = {8};
  for (int round = 0; round < 90; round++) {
    const bool last = round % 4;
    const int axes = (int)TEST_PICK(&rng, 1, 2, 2, 2);
    test_node *t = test_node_create(&kiln_op_resize, 1, &rng);
    kiln_attr_set_string(t->node, "mode", modes[round % 3]);
    kiln_attr_set_int(t->node, "antialias", round % 3 && test_random_bool(&rng));
    const test_shape shape = random_image(&rng, axes, 1, TEST_PICK(&rng, 1, 3, 8, 21, 70), last);
    test_shape sizes = shape;
    for (int i = 0; i < axes; i++)
      if (test_random_int(&rng, 0, 4))
        sizes.dims[(last ? 1 : 2) + i] = test_random_int(&rng, 0, 12);
    if (round % 6 == 3)
      test_add_random(t, TEST_VARIABLE, round % 12 == 3 ? KILN_UINT8 : KILN_INT64, shape, 0, 255);
    else
      add_image(t, shape);
    test_leave_out(t);
    test_leave_out(t);
    test_add_ints(t, sizes.dims, (size_t)sizes.rank);
    check_and_destroy(t, "resize_*", (test_tolerance){.absolute = round % 3 ? 4e-6 : 0});
  }
}

static void grid_samples(void **state) {
  (void)state;
  static const char *const modes[] = {"nearest", "linear", "cubic"};
  static const char *const paddings[] = {"zeros", "border", "reflection"};
  test_rng rng = {9};
  for (int round = 0; round < 54; round++) {
    const int axes = round < 36 ? (int)test_random_int(&rng, 1, 3) : 2;
    test_node *t = image_node(&kiln_op_grid_sample, &rng, true);
    kiln_attr_set_string(t->node, "mode", modes[round % 3]);
    kiln_attr_set_string(t->node, "padding_mode", paddings[round / 3 % 3]);
    kiln_attr_set_int(t->node, "align_corners", test_random_bool(&rng));
    const test_shape shape = random_image(&rng, axes, 1, random_channels(&rng), true);
    test_shape grid = random_image(&rng, axes, 2, axes, true);
    grid.dims[0] = shape.dims[0];
    test_add_random(t, TEST_VARIABLE, KILN_FLOAT32, shape, -1, 1);
    float *points = test_add_random(t, TEST_VARIABLE, KILN_FLOAT32, grid, -2, 2);
    points[0] = round % 2 ? NAN : 1e30f;
    check_and_destroy(t, "grid_sample", (test_tolerance){.absolute = 2e-6});
  }
}

static test_node *scaled_resize(test_rng *rng, double height, double width) {
  test_node *t = test_node_create(&kiln_op_resize, 1, rng);
  test_add_symbolic(t, KILN_FLOAT32, "batch,3,h,w");
  test_leave_out(t);
  test_add_values(t, TEST_CONSTANT, KILN_FLOAT32, TEST_SHAPE(4), TEST_REALS(1, 1, height, width));
  return t;
}

static void resized_sizes_stay_symbolic(void **state) {
  (void)state;
  test_rng rng = {10};
  test_node *t = scaled_resize(&rng, 2, 0.5);
  test_expect_shape(t, 0, "batch,3,2*h,*");
  test_node_destroy(t);
  t = scaled_resize(&rng, 0.6, 1);
  test_expect_shape(t, 0, "batch,3,?,w");
  test_node_destroy(t);
}

static test_node *small_image(const kiln_op *op, test_rng *rng) {
  test_node *t = test_node_create(op, 1, rng);
  test_add_random(t, TEST_VARIABLE, KILN_FLOAT32, TEST_SHAPE(1, 6, 2, 2), 0, 1);
  return t;
}

static void refuse_and_destroy(test_node *t, const char *text) {
  test_expect_error(t, text);
  test_node_destroy(t);
}

static void bad_nodes_are_refused(void **state) {
  (void)state;
  test_rng rng = {11};
  test_node *t = small_image(&kiln_op_instance_normalization, &rng);
  add_scale_and_shift(t, 5);
  refuse_and_destroy(t, "expected a float type and [6]");

  t = small_image(&kiln_op_group_normalization, &rng);
  kiln_attr_set_int(t->node, "num_groups", 4);
  add_scale_and_shift(t, 6);
  refuse_and_destroy(t, "expected a divisor of the 6 channels");

  refuse_and_destroy(small_image(&kiln_op_lrn, &rng), "'size' is 0");
  refuse_and_destroy(small_image(&kiln_op_resize, &rng), "exactly one of 'scales' and 'sizes'");

  static const double bad_scales[] = {0, -1, NAN, INFINITY, 1e30};
  for (size_t i = 0; i < KILN_COUNT(bad_scales); i++) {
    t = small_image(&kiln_op_resize, &rng);
    test_leave_out(t);
    test_add_values(t, TEST_FIXED, KILN_FLOAT32, TEST_SHAPE(4), TEST_REALS(1, 1, 1, bad_scales[i]));
    refuse_and_destroy(t, bad_scales[i] > 0 ? "would have size" : "expected more than 0");
  }

  t = small_image(&kiln_op_grid_sample, &rng);
  test_add_random(t, TEST_VARIABLE, KILN_FLOAT32, TEST_SHAPE(1, 2, 2, 3), 0, 1);
  refuse_and_destroy(t, "the grid is");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(pools),
      cmocka_unit_test(window_wholly_in_the_padding),
      cmocka_unit_test(adaptive_pools),
      cmocka_unit_test(global_pools),
      cmocka_unit_test(affines),
      cmocka_unit_test(normalizations),
      cmocka_unit_test(normalization_of_a_large_mean),
      cmocka_unit_test(local_response),
      cmocka_unit_test(resizes),
      cmocka_unit_test(grid_samples),
      cmocka_unit_test(resized_sizes_stay_symbolic),
      cmocka_unit_test(bad_nodes_are_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
