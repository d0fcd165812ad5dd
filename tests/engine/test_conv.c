#include "linear_cases.h"

/* The transforms amplify rounding. */
#define WINOGRAD_TOLERANCE ((test_tolerance){.absolute = 1e-5})

typedef struct conv_case {
  int axes;
  int64_t batch, groups, channels, filters; /* the last two per group */
  int64_t size[3], kernel[3], stride[3], dilation[3], pads[6];
} conv_case;

static conv_case random_geometry(test_rng *rng) {
  conv_case c = {.axes = (int)TEST_PICK(rng, 1, 2, 2, 2, 3)};
  c.batch = TEST_PICK(rng, 0, 1, 1, 1, 1, 2, 2);
  for (int i = 0; i < c.axes; i++) {
    const bool widest = i == c.axes - 1;
    c.kernel[i] = widest ? TEST_PICK(rng, 1, 2, 3, 3, 5, 7) : TEST_PICK(rng, 1, 2, 4);
    c.stride[i] = TEST_PICK(rng, 1, 1, 1, 2, 2, 3);
    c.dilation[i] = TEST_PICK(rng, 1, 1, 1, 2);
    c.pads[i] = test_random_int(rng, 0, c.kernel[i]);
    c.pads[c.axes + i] = test_random_int(rng, 0, c.kernel[i]);
    const int64_t least = (c.kernel[i] - 1) * c.dilation[i] + 1 - c.pads[i] - c.pads[c.axes + i];
    c.size[i] = KILN_MAX(least, 1) + test_random_int(rng, 0, widest ? 60 / c.axes : 3);
  }
  return c;
}

static conv_case square(int64_t batch, int64_t height, int64_t width, int64_t channels,
                        int64_t filters, int64_t kernel, int64_t pad) {
  return (conv_case){.axes = 2,
                     .batch = batch,
                     .groups = 1,
                     .channels = channels,
                     .filters = filters,
                     .size = {height, width},
                     .kernel = {kernel, kernel},
                     .stride = {1, 1},
                     .dilation = {1, 1},
                     .pads = {pad, pad, pad, pad}};
}

static test_shape image_shape(const conv_case *c, const int64_t *sizes, int64_t channels) {
  test_shape shape = {c->axes + 2, {c->batch}};
  for (int i = 0; i < c->axes; i++) shape.dims[1 + i] = sizes[i];
  shape.dims[1 + c->axes] = channels;
  return shape;
}

static test_shape output_shape(const conv_case *c) {
  int64_t sizes[3];
  for (int i = 0; i < c->axes; i++) {
    const int64_t padded = c->size[i] + c->pads[i] + c->pads[c->axes + i];
    sizes[i] = (padded - (c->kernel[i] - 1) * c->dilation[i] - 1) / c->stride[i] + 1;
  }
  return image_shape(c, sizes, c->groups * c->filters);
}

/* A node with its attributes, image and weights. */
typedef struct operands {
  test_node *t;
  float *image, *weights;
} operands;

static operands start(const kiln_op *op, const conv_case *c, test_role role, test_rng *rng) {
  test_node *t = test_node_create(op, 1, rng);
  kiln_attr_set_int(t->node, "channels_last", 1);
  kiln_attr_set_int(t->node, "group", c->groups);
  kiln_attr_set_ints(t->node, "strides", c->stride, (size_t)c->axes);
  kiln_attr_set_ints(t->node, "dilations", c->dilation, (size_t)c->axes);
  kiln_attr_set_ints(t->node, "pads", c->pads, 2 * (size_t)c->axes);
  const bool forward = op == &kiln_op_conv;
  test_shape weights = {
      c->axes + 2,
      {c->groups * (forward ? c->filters : c->channels), forward ? c->channels : c->filters}};
  int64_t terms = c->channels;
  for (int i = 0; i < c->axes; i++) terms *= weights.dims[2 + i] = c->kernel[i];
  const test_shape image = image_shape(c, c->size, c->groups * c->channels);
  float *pixels = test_add_random(t, TEST_VARIABLE, KILN_FLOAT32, image, -1, 1);
  return (operands){t, pixels, add_weights(t, role, weights, terms)};
}

static void check(const conv_case *c, test_role role, bool prologue, const char *kernel,
                  test_rng *rng) {
  test_node *t = start(&kiln_op_conv, c, role, rng).t;
  add_random_epilogue(t, c->groups * c->filters, output_shape(c));
  if (prologue) {
    kiln_attr_set_int(t->node, "input_relu", test_random_bool(rng));
    for (int i = 0; i < 2; i++)
      test_add_random(t, TEST_CONSTANT, KILN_FLOAT32, TEST_SHAPE(c->groups * c->channels), -1, 1);
  }
  test_check(t, kernel, kernel[0] == 'w' ? WINOGRAD_TOLERANCE : PRODUCT_TOLERANCE);
  test_node_destroy(t);
}

static void known_convolution(void **state) {
  (void)state;
  test_rng rng = {1};
  test_node *t = test_node_create(&kiln_op_conv, 1, &rng);
  kiln_attr_set_string(t->node, "auto_pad", "SAME_LOWER");
  test_add_values(t, TEST_VARIABLE, KILN_FLOAT32, TEST_SHAPE(1, 1, 3), TEST_REALS(1, 2, 3));
  test_add_values(t, TEST_CONSTANT, KILN_FLOAT32, TEST_SHAPE(1, 1, 2), TEST_REALS(10, 1));
  test_check(t, TEST_REFERENCE, TEST_EXACT);
  test_expect_output(t, 0, TEST_SHAPE(1, 1, 3), TEST_EXACT, TEST_REALS(1, 12, 23));
  test_node_destroy(t);
}

static void direct_and_grouped(void **state) {
  (void)state;
  test_rng rng = {2};
  for (int i = 0; i < 80; i++) {
    conv_case c = random_geometry(&rng);
    c.groups = TEST_PICK(&rng, 1, 1, 2, 3);
    c.channels = TEST_PICK(&rng, 1, 3, 4, 9, 17);
    c.filters = TEST_PICK(&rng, 2, 5, 8, 19);
    check(&c, random_role(&rng), i % 4 == 0, c.groups > 1 ? "conv_grouped" : "conv_[dp][io]*",
          &rng);
  }
}

static void patches_in_several_blocks(void **state) {
  (void)state;
  test_rng rng = {3};
  conv_case c = square(1, 9, 8, 67, 18, 3, 1);
  c.stride[0] = c.stride[1] = 2;
  check(&c, TEST_CONSTANT, false, "conv_direct", &rng);
  check(&c, TEST_CONSTANT, true, "conv_direct", &rng);
  c = square(1, 30, 29, 3, 9, 7, 3);
  check(&c, TEST_CONSTANT, false, "conv_direct", &rng);
  c = square(2, 5, 3, 600, 21, 1, 0);
  check(&c, TEST_CONSTANT, false, "conv_pointwise", &rng);
  check(&c, TEST_CONSTANT, true, "conv_pointwise", &rng);
  /* Wide enough for paired products, where the CPU has them. */
  c = square(1, 5, 6, 67, 70, 3, 1);
  c.stride[0] = c.stride[1] = 2;
  check(&c, TEST_CONSTANT, true, "conv_direct*", &rng);
  c = square(1, 3, 3, 600, 70, 1, 0);
  check(&c, TEST_CONSTANT, true, "conv_pointwise*", &rng);
}

static void taps_that_are_all_padding(void **state) {
  (void)state;
  test_rng rng = {10};
  for (int64_t dilation = 2; dilation < 30; dilation += 5) {
    conv_case c = square(1 + dilation % 2, 14, 9, 190, 5, 3, dilation);
    c.dilation[0] = c.dilation[1] = dilation;
    check(&c, TEST_CONSTANT, false, "conv_direct", &rng);
  }
}

static void depthwise(void **state) {
  (void)state;
  test_rng rng = {4};
  for (int i = 0; i < 120; i++) {
    conv_case c = random_geometry(&rng);
    c.groups = TEST_PICK(&rng, 2, 8, 16, 21, 70);
    c.channels = c.filters = 1;
    check(&c, random_role(&rng), false, "conv_depthwise", &rng);
  }
  for (int64_t i = 0; i < 12; i++) {
    const int64_t kernel = 3 + i % 3 * 2;
    conv_case c = square(1 + i % 2, 11, 9 + i, 1, 1, kernel, test_random_int(&rng, 0, kernel));
    c.groups = TEST_PICK(&rng, 16, 21, 70);
    c.stride[0] = c.stride[1] = 1 + i / 6;
    check(&c, TEST_CONSTANT, false, "conv_depthwise", &rng);
  }
}

static void narrow_groups(void **state) {
  (void)state;
  test_rng rng = {9};
  for (int i = 0; i < 60; i++) {
    conv_case c = random_geometry(&rng);
    c.groups = TEST_PICK(&rng, 2, 5, 17);
    c.channels = c.filters = TEST_PICK(&rng, 2, 4, 4, 8, 16);
    /* The wider groups fit only in the wider sets' vectors. */
    check(&c, TEST_CONSTANT, false, c.channels <= 4 ? "conv_narrow_groups" : "conv_*group*", &rng);
  }
  for (int64_t i = 0; i < 8; i++) {
    conv_case c = square(1, 5, 4 + i / 2 * 8 + i % 2 * 3, 4, 4, 3, 1);
    c.groups = 5;
    c.stride[1] = 1 + i / 4;
    check(&c, TEST_CONSTANT, false, "conv_narrow_groups", &rng);
  }
}

static void winograd(void **state) {
  (void)state;
  test_rng rng = {5};
  const struct {
    conv_case shape;
    const char *kernel;
  } cases[] = {
      {square(1, 7, 7, 65, 81, 3, 1), "winograd_f2"},
      {square(1, 15, 16, 35, 33, 3, 1), "winograd_f4"},
      {square(2, 11, 22, 33, 35, 3, 0), "winograd_f*"},
      {square(1, 9, 10, 48, 40, 3, 2), "winograd_f*"},
      {square(1, 29, 30, 30, 33, 3, 1), "winograd_f4"},
  };
  for (size_t i = 0; i < KILN_COUNT(cases); i++)
    check(&cases[i].shape, TEST_CONSTANT, false, cases[i].kernel, &rng);
  for (int64_t groups = 2; groups <= 3; groups++) {
    conv_case c = square(1, 8 * groups, 12, 11 * groups, 65 - 16 * groups, 3, 1);
    c.groups = groups;
    check(&c, TEST_CONSTANT, false, "winograd_f*", &rng);
  }
}

static void winograd_does_not_spread_non_finite_values(void **state) {
  (void)state;
  test_rng rng = {6};
  conv_case c = square(1, 15, 14, 33, 35, 3, 1);
  for (size_t round = 0; round < 3; round++) {
    c.groups = round < 2 ? 1 : 2;
    const operands o = start(&kiln_op_conv, &c, TEST_CONSTANT, &rng);
    const float special[] = {NAN, INFINITY, -INFINITY};
    for (size_t i = 0; i < KILN_COUNT(special); i++)
      o.image[test_random_int(&rng, 0, 15 * 14 * 33 - 1)] = special[i];
    add_random_epilogue(o.t, c.groups * c.filters, output_shape(&c));
    test_check(o.t, "winograd_f*", WINOGRAD_TOLERANCE);
    test_node_destroy(o.t);
  }

  const conv_case unpadded = square(1, 15, 14, 33, 35, 3, 0);
  const operands o = start(&kiln_op_conv, &unpadded, TEST_CONSTANT, &rng);
  o.weights[1000] = INFINITY;
  test_check(o.t, "conv_direct", PRODUCT_TOLERANCE);
  test_node_destroy(o.t);
}

/* The reference sums in float64. No tolerance here is absolute, so none depends on the scale. */
static void winograd_is_accurate_at_any_scale(void **state) {
  (void)state;
  test_rng rng = {11};
  /* Factors for all pixels and all weights, and further ones for every eighth channel of each. */
  static const float scales[]
                           [4] = {
                               {1e-30f, 1, 1, 1},    {1, 1e-30f, 1, 1},   {1e25f, 1e-25f, 1, 1},
                               {1, 1, 1e4f, 1},      {1, 1, 1e6f, 1e-6f}, {1, 1, 1, 1e4f},
                               {3e38f, 1e-6f, 1, 1}, /* the inputs' transform overflows */
                               {1e19f, 5e18f, 1, 1}, /* the products do */
                           };
  const conv_case shapes[] = {square(1, 7, 7, 65, 81, 3, 1), square(1, 15, 16, 35, 33, 3, 1)};
  for (size_t i = 0; i < KILN_COUNT(scales); i++) {
    const conv_case *c = &shapes[i % 3 != 0 || i > 5];
    const operands o = start(&kiln_op_conv, c, TEST_CONSTANT, &rng);
    for (int64_t at = 0; at < c->size[0] * c->size[1] * c->channels; at++)
      o.image[at] *= scales[i][0] * (at % c->channels % 8 ? 1 : scales[i][2]);
    for (int64_t at = 0; at < c->filters * c->channels * 9; at++)
      o.weights[at] *= scales[i][1] * (at / 9 % c->channels % 8 ? 1 : scales[i][3]);
    test_check(o.t, "winograd_f*", (test_tolerance){.of_largest = 4e-6});
    test_node_destroy(o.t);
  }
}

static const conv_case line_cases[] = {
    {1, 1, 1, 40, 35, {330}, {3}, {1}, {1}, {1, 1}},
    {1, 2, 1, 21, 19, {150}, {7}, {1}, {5}, {15, 15}},
    {1, 1, 2, 24, 33, {131}, {5}, {1}, {2}, {8, 0}},
    {1, 1, 1, 17, 35, {400}, {10}, {2}, {1}, {0, 3}},
    {1, 1, 1, 12, 36, {600}, {16}, {4}, {6}, {1, 2}},
    {1, 1, 2, 10, 17, {150}, {40}, {1}, {1}, {20, 20}},
    {1, 1, 1, 90, 40, {500}, {2}, {1}, {3}, {3, 0}},
    {2, 2, 1, 20, 33, {7, 24}, {3, 3}, {1, 1}, {2, 2}, {2, 2, 2, 2}},
    {2, 1, 1, 16, 25, {9, 24}, {5, 5}, {2, 1}, {1, 1}, {2, 2, 2, 2}},
    {3, 1, 1, 16, 30, {3, 5, 18}, {2, 3, 3}, {1, 1, 1}, {1, 1, 1}, {1, 1, 1, 0, 1, 1}},
};

static void winograd_along_lines(void **state) {
  (void)state;
  test_rng rng = {13};
  for (size_t i = 0; i < KILN_COUNT(line_cases); i++)
    check(&line_cases[i], TEST_CONSTANT, false, "winograd_line", &rng);
}

static void winograd_along_lines_on_extreme_values(void **state) {
  (void)state;
  test_rng rng = {14};
  const conv_case *c = &line_cases[2];
  const int64_t floats = c->size[0] * c->groups * c->channels;
  const float special[] = {NAN, INFINITY, -INFINITY};
  for (size_t i = 0; i <= KILN_COUNT(special); i++) {
    const operands o = start(&kiln_op_conv, c, TEST_CONSTANT, &rng);
    if (i < KILN_COUNT(special))
      o.image[test_random_int(&rng, 0, floats - 1)] = special[i];
    else
      o.weights[104] = INFINITY; /* a last tap, which meets no padding */
    add_random_epilogue(o.t, c->groups * c->filters, output_shape(c));
    test_check(o.t, "winograd_line", WINOGRAD_TOLERANCE);
    test_node_destroy(o.t);
  }
  /* Factors for all pixels and all weights, and a further one for every eighth channel. */
  static const float scales[][3] = {
      {1e-30f, 1, 1}, {1e25f, 1e-25f, 1}, {1, 1, 1e4f}, {3e38f, 1e-6f, 1}};
  for (size_t i = 0; i < KILN_COUNT(scales); i++) {
    const operands o = start(&kiln_op_conv, c, TEST_CONSTANT, &rng);
    for (int64_t at = 0; at < floats; at++)
      o.image[at] *= scales[i][0] * (at % 8 ? 1 : scales[i][2]);
    for (int64_t at = 0; at < c->groups * c->filters * c->channels * c->kernel[0]; at++)
      o.weights[at] *= scales[i][1];
    test_check(o.t, "winograd_line", (test_tolerance){.of_largest = 4e-6});
    test_node_destroy(o.t);
  }
}

static void check_transposed(test_node *t, const conv_case *c) {
  add_sometimes(t, TEST_CONSTANT, TEST_SHAPE(c->groups * c->filters));
  if (test_random_bool(t->rng))
    kiln_set_fused_activation(t->node, (kiln_activation){KILN_ACTIVATION_LEAKY_RELU, 0.25f});
  test_check(t, "conv_transpose", PRODUCT_TOLERANCE);
  test_node_destroy(t);
}

static void transposed(void **state) {
  (void)state;
  test_rng rng = {7};
  for (int i = 0; i < 50; i++) {
    conv_case c = random_geometry(&rng);
    for (int axis = 0; axis < 2 * c.axes; axis++)
      c.pads[axis] = KILN_MIN(c.pads[axis], (c.kernel[axis % c.axes] - 1) / 2);
    c.groups = TEST_PICK(&rng, 1, 1, 3);
    c.channels = TEST_PICK(&rng, 1, 5, 8);
    c.filters = TEST_PICK(&rng, 1, 3, 17);
    test_node *t = start(&kiln_op_conv_transpose, &c, random_role(&rng), &rng).t;
    check_transposed(t, &c);
  }
}

static void transposed_in_many_cells(void **state) {
  (void)state;
  test_rng rng = {15};
  const conv_case cases[] = {
      {1, 2, 1, 3, 40, {230}, {16}, {8}, {1}, {4, 4}},
      {1, 1, 2, 2, 3, {400}, {3}, {2}, {3}, {1, 0}},
      {2, 3, 1, 2, 5, {21, 13}, {4, 4}, {2, 2}, {1, 1}, {1, 1, 1, 1}},
      {2, 1, 1, 2, 3, {3, 200}, {3, 2}, {2, 3}, {1, 1}, {2, 0, 0, 0}},
      {3, 2, 1, 2, 2, {3, 7, 20}, {3, 2, 2}, {2, 3, 2}, {1, 2, 1}, {1, 2, 0, 2, 1, 1}},
  };
  for (const conv_case *c = cases; c < cases + KILN_COUNT(cases); c++)
    check_transposed(start(&kiln_op_conv_transpose, c, TEST_CONSTANT, &rng).t, c);
}

static void refusals(void **state) {
  (void)state;
  test_rng rng = {8};
  conv_case c = square(1, 2, 9, 3, 4, 3, 0);
  test_node *t = start(&kiln_op_conv, &c, TEST_CONSTANT, &rng).t;
  test_expect_error(t, "spatial axis 0 has size 2, expected at least 3");
  test_node_destroy(t);

  c = square(1, 9, 9, 3, 4, 3, 0);
  t = start(&kiln_op_conv, &c, TEST_CONSTANT, &rng).t;
  kiln_attr_set_int(t->node, "group", 2);
  test_expect_error(t, "the input has 3 channels, expected 6");
  test_node_destroy(t);

  c.stride[1] = 0;
  t = start(&kiln_op_conv, &c, TEST_CONSTANT, &rng).t;
  test_expect_error(t, "'strides' holds 0");
  test_node_destroy(t);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(known_convolution),
      cmocka_unit_test(direct_and_grouped),
      cmocka_unit_test(patches_in_several_blocks),
      cmocka_unit_test(taps_that_are_all_padding),
      cmocka_unit_test(depthwise),
      cmocka_unit_test(narrow_groups),
      cmocka_unit_test(winograd),
      cmocka_unit_test(winograd_does_not_spread_non_finite_values),
      cmocka_unit_test(winograd_is_accurate_at_any_scale),
      cmocka_unit_test(winograd_along_lines),
      cmocka_unit_test(winograd_along_lines_on_extreme_values),
      cmocka_unit_test(transposed),
      cmocka_unit_test(transposed_in_many_cells),
      cmocka_unit_test(refusals),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
