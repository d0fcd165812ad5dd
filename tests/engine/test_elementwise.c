/* Elementwise operators: tuned steps against references, and references against known values. */
#include <string.h>

#include "ops/activation.h"
#include "support/floats.h"

static const test_tolerance CLOSE = {.absolute = 4e-7, .relative = 6e-7};

/* `shape` without some of its leading axes, and with 1 for some others. */
static test_shape broadcast_part(test_rng *rng, test_shape shape) {
  if (test_random_int(rng, 0, 2) == 0) return shape;
  test_shape part = {(int)test_random_int(rng, 0, shape.rank)};
  for (int axis = 0; axis < part.rank; axis++)
    part.dims[axis] = test_random_int(rng, 0, 2) ? shape.dims[shape.rank - part.rank + axis] : 1;
  return part;
}

static void unary_steps_match(void **state) {
  (void)state;
  static const char *const names[] = {
      "Abs",        "Neg",     "Sign", "Ceil",     "Floor",       "Round",     "Sqrt",
      "Reciprocal", "Exp",     "Log",  "Erf",      "Sin",         "Cos",       "Relu",
      "LeakyRelu",  "Sigmoid", "Tanh", "Swish",    "HardSigmoid", "HardSwish", "Gelu",
      "Elu",        "Selu",    "Celu", "Softplus", "Softsign",    "Mish",      "ThresholdedRelu",
      "Shrink",     "IsNaN",   "IsInf"};
  test_rng rng = {1};
  for (size_t i = 0; i < 10 * KILN_COUNT(names); i++) {
    const kiln_op *op = kiln_op_find(names[i / 10]);
    test_node *t = test_node_create(op, 1, &rng);
    for (const kiln_attr_spec *spec = op->attrs; spec && spec->name && i % 2; spec++) {
      if (spec->kind == KILN_ATTR_FLOAT)
        kiln_attr_set_float(t->node, spec->name, (float)test_random_real(&rng, 0.1, 2));
      if (op == &kiln_op_gelu) kiln_attr_set_string(t->node, spec->name, "tanh");
    }
    test_add_floats(t, test_awkward_shape(&rng, 0, 3), i % 3 ? 5 : 50, true);
    test_check(t, op == &kiln_op_is_nan || op == &kiln_op_is_inf ? "typed_loop" : "[au]*", CLOSE);
    test_node_destroy(t);
  }
}

/* Magnitudes from 2^-100 to 2^127, from around 1, and from where e^x overflows. */
static void add_any_magnitudes(test_node *t, int64_t count) {
  float *x = test_add_floats(t, TEST_SHAPE(count), 1, true);
  for (int64_t i = 0; i < count; i++) {
    if (i % 4 == 0) x[i] = ldexpf(x[i], (int)test_random_int(t->rng, -80, 127));
    if (i % 4 == 1)
      x[i] = copysignf(1, x[i]) +
             ldexpf(x[i], (int)test_random_int(t->rng, -24, 3)) * (i % 8 == 1 ? 1.0f : -1.0f);
    if (i % 16 == 2) x[i] *= 92;
  }
}

static void angles_and_areas_are_accurate_at_any_magnitude(void **state) {
  (void)state;
  static const char *const names[] = {"Tan",  "Asin",  "Acos",  "Atan", "Sinh",
                                      "Cosh", "Asinh", "Acosh", "Atanh"};
  test_rng rng = {13};
  for (size_t i = 0; i < KILN_COUNT(names); i++) {
    test_node *t = test_node_create(kiln_op_find(names[i]), 1, &rng);
    add_any_magnitudes(t, 8003);
    test_check(t, "unary", (test_tolerance){.relative = 6e-7});
    test_node_destroy(t);
  }
}

/* Each of `edges` against each, then random pairs, which the loops take a chunk at a time. */
static void check_pairs(const kiln_op *op, int fmod, double low, double span, const char *kernel,
                        double relative) {
  static const float edges[] = {0,    -0.0f,  1,     -1,       2,         -3,
                                0.5f, 1e-30f, 3e38f, INFINITY, -INFINITY, NAN};
  enum { EDGES = KILN_COUNT(edges), COUNT = 8192 };
  test_rng rng = {14};
  test_node *t = test_node_create(op, 1, &rng);
  if (fmod) kiln_attr_set_int(t->node, "fmod", 1);
  float *a = test_add_random(t, TEST_VARIABLE, KILN_FLOAT32, TEST_SHAPE(COUNT), low, 4);
  float *b = test_add_random(t, TEST_VARIABLE, KILN_FLOAT32, TEST_SHAPE(COUNT), -span, span);
  for (size_t i = 0; i < COUNT; i += 3) a[i] = ldexpf(a[i], (int)test_random_int(&rng, -12, 12));
  for (size_t i = 0; i < EDGES * EDGES; i++) {
    a[32 * i] = edges[i / EDGES];
    b[32 * i] = edges[i % EDGES];
  }
  test_check(t, kernel, (test_tolerance){.absolute = relative ? 1e-37 : 0, .relative = relative});
  test_node_destroy(t);
}

static void powers_remainders_and_angles_of_two_floats(void **state) {
  (void)state;
  check_pairs(&kiln_op_pow, 0, 0, 3, "typed_loop", 1.2e-7);
  check_pairs(&kiln_op_pow, 0, 0, 50, "typed_loop", 1.2e-7);
  check_pairs(&kiln_op_mod, 0, -4, 3, "typed_loop", 0);
  check_pairs(&kiln_op_mod, 1, -4, 3, "typed_loop", 0);
  check_pairs(&kiln_op_atan2, 0, -4, 3, "binary", 4e-7);
}

static void clip_takes_any_bounds(void **state) {
  (void)state;
  static const double bounds[] = {-1, 0, 2, INFINITY, NAN};
  test_rng rng = {2};
  for (int i = 0; i < 40; i++) {
    test_node *t = test_node_create(&kiln_op_clip, 1, &rng);
    test_add_floats(t, test_awkward_shape(&rng, 0, 3), 4, true);
    for (int side = 0; side < 2; side++) {
      const size_t pick = (size_t)test_random_int(&rng, 0, KILN_COUNT(bounds));
      if (pick < KILN_COUNT(bounds)) {
        test_add_values(t, i % 2 ? TEST_VARIABLE : TEST_CONSTANT, KILN_FLOAT32, TEST_SCALAR,
                        &bounds[pick], 1);
      } else {
        test_leave_out(t);
      }
    }
    test_check(t, "activation", TEST_EXACT);
    test_node_destroy(t);
  }
}

static void binary_steps_match_on_any_broadcast(void **state) {
  (void)state;
  static const kiln_op *const ops[] = {&kiln_op_add, &kiln_op_sub, &kiln_op_mul,  &kiln_op_div,
                                       &kiln_op_min, &kiln_op_max, &kiln_op_prelu};
  test_rng rng = {3};
  for (size_t i = 0; i < 420; i++) {
    const kiln_op *op = ops[i % KILN_COUNT(ops)];
    const test_shape shape = test_awkward_shape(&rng, 0, 4);
    test_node *t = test_node_create(op, 1, &rng);
    test_add_floats(t, op == &kiln_op_prelu ? shape : broadcast_part(&rng, shape), 2, i % 2);
    test_add_floats(t, broadcast_part(&rng, shape), 2, i % 2);
    const bool fused = op->attrs && i % 3 == 0;
    const kiln_activation activation = {
        (kiln_activation_kind)test_random_int(&rng, 1, KILN_ACTIVATION_GELU_TANH), 0.25f, 1.5f};
    if (fused) kiln_set_fused_activation(t->node, activation);
    test_check(t, "binary", fused ? CLOSE : TEST_EXACT);
    test_node_destroy(t);
  }
}

static void large_broadcasts_are_shared_among_tiles(void **state) {
  (void)state;
  const test_shape shapes[][2] = {
      {TEST_SHAPE(150, 201, 3), TEST_SHAPE(3)},
      {TEST_SHAPE(5), TEST_SHAPE(20011, 5)},
      {TEST_SHAPE(2, 49, 1001), TEST_SHAPE(2, 1, 1001)},
      {TEST_SHAPE(20011, 5), TEST_SHAPE(20011, 1)},
      {TEST_SHAPE(1013, 4, 24), TEST_SHAPE(1013, 1, 24)},
      {TEST_SHAPE(331, 1), TEST_SHAPE(307)},
      {TEST_SHAPE(100003), TEST_SCALAR},
  };
  test_rng rng = {4};
  for (size_t i = 0; i < KILN_COUNT(shapes); i++) {
    test_node *t = test_node_create(&kiln_op_sub, 1, &rng);
    test_add_floats(t, shapes[i][0], 2, false);
    test_add_floats(t, shapes[i][1], 2, false);
    test_check(t, "binary", TEST_EXACT);
    assert_true(t->most_tiles > 1);
    test_node_destroy(t);
  }
}

static void small_powers_are_tuned(void **state) {
  (void)state;
  static const double exponents[] = {1, 2, 3, 4, -1, 0.5, -0.5, 1.7};
  test_rng rng = {5};
  for (size_t i = 0; i < 4 * KILN_COUNT(exponents); i++) {
    test_node *t = test_node_create(&kiln_op_pow, 1, &rng);
    test_add_floats(t, test_awkward_shape(&rng, 0, 2), 9, true);
    const double *exponent = &exponents[i / 4];
    const kiln_type type = i % 2 && *exponent == floor(*exponent) ? KILN_INT64 : KILN_FLOAT32;
    test_add_values(t, TEST_CONSTANT, type, i % 4 ? TEST_SCALAR : TEST_SHAPE(1, 1, 1), exponent, 1);
    test_check(t, *exponent == 1.7 ? "typed_loop" : "unary", (test_tolerance){.relative = 3e-7});
    test_node_destroy(t);
  }
}

/* Few distinct values, so that many are equal; or else values that overflow narrower types. */
static void add_typed(test_node *t, kiln_type type, test_shape shape, bool huge) {
  if (kiln_type_is_float(type)) {
    const size_t index = (size_t)t->node->input_count;
    static const double specials[] = {-0.0, INFINITY, -INFINITY, NAN};
    const double span = !huge ? 3 : test_random_bool(t->rng) ? 5e9 : 2e19;
    void *x = test_add_random(t, TEST_VARIABLE, type, shape, -span, span);
    for (size_t i = 0; i < kiln_view_count(&t->in[index]); i++)
      kiln_store_real(type, x, i,
                      test_random_int(t->rng, 0, 60) ? rint(2 * kiln_load_real(type, x, i)) / 2
                                                     : specials[i % KILN_COUNT(specials)]);
  } else if (type == KILN_BOOL) {
    test_add_random(t, TEST_VARIABLE, type, shape, 0, 1);
  } else {
    const double span = huge ? ldexp(0.9, KILN_MIN(kiln_type_bits(type), 63) - 1)
                        : t->node->op == &kiln_op_bit_shift ? 40
                        : t->node->input_count              ? 2
                                                            : 9;
    const bool is_positive =
        !kiln_type_is_signed_integer(type) || (!huge && test_random_bool(t->rng));
    test_add_random(t, TEST_VARIABLE, type, shape, is_positive ? 1 : -span,
                    is_positive ? 2 * span : span);
  }
}

static void check_typed(test_rng *rng, const char *name, kiln_type type, kiln_type cast_to) {
  const kiln_op *op = kiln_op_find(name);
  const int rounds = cast_to ? 3 : 6;
  for (int round = 0; round < rounds; round++) {
    const test_shape shape = round > 1 ? test_awkward_shape(rng, 0, 3) : TEST_SHAPE(3, 301);
    test_node *t = test_node_create(op, 1, rng);
    if (cast_to) kiln_attr_set_int(t->node, "to", cast_to);
    if (op == &kiln_op_mod) kiln_attr_set_int(t->node, "fmod", test_random_bool(rng));
    if (op == &kiln_op_bit_shift)
      kiln_attr_set_string(t->node, "direction", round % 4 < 2 ? "LEFT" : "RIGHT");
    for (int i = 0; i < KILN_MIN(op->max_inputs, op == &kiln_op_where ? 3 : 2); i++)
      add_typed(t, op == &kiln_op_where && i == 0 ? KILN_BOOL : type,
                op->max_inputs == 1 || !round ? shape : broadcast_part(rng, shape), round % 2);
    test_check(t, "typed_loop", TEST_EXACT);
    test_node_destroy(t);
  }
}

static void typed_loops_match(void **state) {
  (void)state;
  static const kiln_type types[] = {KILN_INT32,   KILN_INT64, KILN_UINT8,  KILN_INT8,
                                    KILN_UINT16,  KILN_INT16, KILN_UINT32, KILN_FLOAT64,
                                    KILN_FLOAT32, KILN_BOOL};
  enum { INTEGERS = 7, WITH_FLOAT64, NUMBERS, ALL };
  static const struct {
    const char *names[12];
    size_t first_type, end_type;
  } groups[] = {
      {{"Mod", "Pow", "Abs", "Min", "Max", "Sign", "BitwiseNot", "BitwiseAnd", "BitwiseOr",
        "BitwiseXor", "BitShift"},
       0,
       INTEGERS},
      {{"Add", "Sub", "Mul", "Div", "Neg"}, 0, WITH_FLOAT64},
      {{"Less", "LessOrEqual", "Greater", "GreaterOrEqual"}, 0, NUMBERS},
      {{"Equal", "Where"}, 0, ALL},
      {{"Not", "And", "Or", "Xor"}, NUMBERS, ALL},
  };
  test_rng rng = {6};
  for (size_t i = 0; i < KILN_COUNT(groups); i++)
    for (const char *const *name = groups[i].names; *name; name++)
      for (size_t type = groups[i].first_type; type < groups[i].end_type; type++)
        check_typed(&rng, *name, types[type], KILN_UNDEFINED);
  for (size_t from = 0; from < ALL; from++) {
    for (size_t to = 0; to < ALL; to++)
      if (!kiln_type_is_float(types[from]) || to < 2 || to >= INTEGERS)
        check_typed(&rng, "Cast", types[from], types[to]);
    if (types[from] != KILN_FLOAT64) check_typed(&rng, "Cast", types[from], KILN_FLOAT16);
  }
}

static void integers_are_clipped(void **state) {
  (void)state;
  test_rng rng = {12};
  for (int i = 0; i < 40; i++) {
    const kiln_type type = i % 2 ? KILN_INT64 : KILN_INT32;
    test_node *t = test_node_create(&kiln_op_clip, 1, &rng);
    add_typed(t, type, test_awkward_shape(&rng, 0, 3), i % 4 < 2);
    for (int side = 0; side < (i % 5 ? 2 : 1); side++)
      add_typed(t, type, i % 3 ? TEST_SCALAR : TEST_SHAPE(1), i % 4 < 2);
    test_check(t, "typed_loop", TEST_EXACT);
    test_node_destroy(t);
  }
}

/* Every 16-bit float, and the float32 values at and beside each tie between two of them. */
static void casts_of_other_widths_round_exactly(void **state) {
  (void)state;
  static const kiln_type types[] = {KILN_FLOAT16, KILN_BFLOAT16, KILN_FLOAT64, KILN_UINT8,
                                    KILN_INT8};
  enum { COUNT = 1 << 16 };
  test_rng rng = {11};
  for (size_t i = 0; i < KILN_COUNT(types); i++) {
    test_node *widen = test_node_create(&kiln_op_cast, 1, &rng);
    kiln_attr_set_int(widen->node, "to", KILN_FLOAT32);
    void *narrow = test_add_random(widen, TEST_VARIABLE, types[i], TEST_SHAPE(COUNT), -128, 255);
    for (size_t at = 0; kiln_type_size(types[i]) == 2 && at < COUNT; at++)
      ((uint16_t *)narrow)[at] = (uint16_t)at;
    test_check(widen, "typed_loop", TEST_EXACT);

    test_node *t = test_node_create(&kiln_op_cast, 1, &rng);
    kiln_attr_set_int(t->node, "to", types[i]);
    float *x = test_add_floats(t, TEST_SHAPE(4, COUNT), 7e4, true);
    const float *values = widen->out[0].data;
    for (size_t at = 0; at + 1 < COUNT; at++) {
      x[3 * at] = values[at] / 2 + values[at + 1] / 2;
      x[3 * at + 1] = nextafterf(x[3 * at], 0);
      x[3 * at + 2] = nextafterf(x[3 * at], 2 * x[3 * at]);
    }
    test_check(t, types[i] == KILN_INT8 ? TEST_REFERENCE : "typed_loop", TEST_EXACT);
    test_node_destroy(t);
    test_node_destroy(widen);
  }
}

static void integers_are_exact_and_never_trap(void **state) {
  (void)state;
  const int64_t odd = (INT64_C(1) << 53) + 1;
  const struct {
    const char *name, *option;
    kiln_type type;
    int64_t a, b, want;
  } cases[] = {
      {"Add", "", KILN_INT64, odd, 2, odd + 2},
      {"Add", "", KILN_INT64, INT64_MAX, 1, INT64_MIN},
      {"Mul", "", KILN_UINT8, 200, 2, 144},
      {"Div", "", KILN_INT64, -11, 3, -3},
      {"Div", "", KILN_INT64, 5, 0, 0},
      {"Div", "", KILN_INT64, INT64_MIN, -1, INT64_MIN},
      {"Div", "", KILN_INT32, INT32_MIN, -1, INT32_MIN},
      {"Div", "", KILN_UINT64, -1, 2, INT64_MAX},
      {"Mod", "", KILN_INT64, -7, 3, 2},
      {"Mod", "", KILN_INT64, 7, -3, -2},
      {"Mod", "", KILN_INT64, 7, 0, 0},
      {"Mod", "", KILN_INT64, INT64_MIN, -1, 0},
      {"Mod", "", KILN_UINT64, -1, 10, 5},
      {"Mod", "fmod", KILN_INT64, -7, 3, -1},
      {"Pow", "", KILN_INT64, 3, 39, 4052555153018976267},
      {"Pow", "", KILN_INT64, 2, -1, 0},
      {"Pow", "", KILN_INT64, -1, -3, -1},
      {"Max", "", KILN_UINT64, -1, 1, -1},
      {"Less", "", KILN_INT64, odd - 1, odd, 1},
      {"Less", "", KILN_UINT64, -1, 1, 0},
      {"BitShift", "LEFT", KILN_UINT8, 129, 1, 2},
      {"BitShift", "LEFT", KILN_INT64, 1, 64, 0},
      {"BitShift", "RIGHT", KILN_INT8, -8, 1, -4},
      {"BitShift", "RIGHT", KILN_INT8, -8, -1, -1},
      {"BitShift", "RIGHT", KILN_UINT64, -1, 63, 1},
      {"Abs", "", KILN_INT64, -odd, 0, odd},
      {"Abs", "", KILN_UINT64, -1, 0, -1},
      {"Neg", "", KILN_INT64, INT64_MIN, 0, INT64_MIN},
      {"Relu", "", KILN_INT64, odd, 0, odd},
      {"BitwiseNot", "", KILN_UINT16, 1, 0, 65534},
      {"Clip", "", KILN_INT64, odd - 1, odd, odd},
  };
  test_rng rng = {7};
  for (size_t i = 0; i < KILN_COUNT(cases); i++) {
    test_node *t = test_node_create(kiln_op_find(cases[i].name), 1, &rng);
    if (t->node->op == &kiln_op_bit_shift)
      kiln_attr_set_string(t->node, "direction", cases[i].option);
    if (strcmp(cases[i].option, "fmod") == 0) kiln_attr_set_int(t->node, "fmod", 1);
    for (int input = 0; input < KILN_MIN(t->node->op->max_inputs, 2); input++)
      kiln_store_integer(cases[i].type,
                         test_add_random(t, TEST_VARIABLE, cases[i].type, TEST_SCALAR, 0, 1), 0,
                         input ? cases[i].b : cases[i].a);
    test_check(t, "*", TEST_EXACT);
    const int64_t got = kiln_load_integer(t->out[0].type, t->out[0].data, 0);
    if (got != cases[i].want)
      test_fail("case %zu (%s) gives %lld", i, cases[i].name, (long long)got);
    test_node_destroy(t);
  }
}

static void rules_follow_contents(void **state) {
  (void)state;
  static const struct {
    const char *name, *a, *b, *want;
  } cases[] = {
      {"Mul", "batch,n,3", "4", "4*batch,4*n,12"},
      {"Add", "n,2", "n,-5", "2*n,-3"},
      {"Sub", "3*n", "n,3*n", "2*n,0"},
      {"Div", "12*n,-7,-6*n,6*n", "4,2,3,-2", "3*n,-3,-2*n,-3*n"},
      {"Mod", "4*n,-7", "2,3", "0,2"},
      {"Min", "n,5", "-1", "-1,-1"},
      {"Max", "n,-5", "0", "n,0"},
      {"Equal", "batch,-1,n", "-1,-1,n", "0,1,1"},
      {"Less", "n,-2", "0,n", "0,1"},
      {"GreaterOrEqual", "n,-2", "0", "1,0"},
      {"Neg", "n,-2", NULL, "-1*n,2"},
      {"ReduceProd", "batch,n,4", NULL, "4*batch*n"},
      {"Equal", "n", "1", NULL},
      {"Greater", "n", "0", NULL},
      {"Div", "n", "0", NULL},
  };
  test_rng rng = {8};
  for (size_t i = 0; i < KILN_COUNT(cases); i++) {
    test_node *t = test_node_create(kiln_op_find(cases[i].name), 1, &rng);
    test_add_symbolic_list(t, cases[i].a);
    if (cases[i].b) test_add_symbolic_list(t, cases[i].b);
    if (cases[i].want) {
      test_expect_contents(t, 0, cases[i].want);
    } else {
      test_expect_ok(kiln_node_infer(t->node));
      const kiln_dim *found = t->node->outputs[0]->fact.symbolic;
      if (found) test_fail("case %zu claims to be %s", i, kiln_dim_label(*found).text);
    }
    test_node_destroy(t);
  }

  test_node *t = test_node_create(&kiln_op_where, 1, &rng);
  test_add_values(t, TEST_CONSTANT, KILN_BOOL, TEST_SHAPE(3), TEST_REALS(0, 1, 0));
  test_add_symbolic_list(t, "1");
  test_add_symbolic_list(t, "batch,-1,n");
  test_expect_contents(t, 0, "batch,1,n");
  test_node_destroy(t);

  t = test_node_create(&kiln_op_cast, 1, &rng);
  kiln_attr_set_int(t->node, "to", KILN_INT32);
  test_add_symbolic_list(t, "n,4294967295");
  test_expect_contents(t, 0, "n,-1");
  test_node_destroy(t);
}

static void bad_nodes_are_refused(void **state) {
  (void)state;
  const struct {
    const char *name;
    kiln_type a, b;
    int64_t b_size;
    const char *message;
  } cases[] = {
      {"Add", KILN_FLOAT32, KILN_INT64, 3, "input 1 is int64; expected float32"},
      {"Add", KILN_FLOAT32, KILN_FLOAT32, 2, "[2]"},
      {"And", KILN_INT32, KILN_INT32, 3, "input 0 is int32; expected bool"},
      {"PRelu", KILN_FLOAT32, KILN_FLOAT32, 2, "expected one that broadcasts to [3]"},
      {"Clip", KILN_FLOAT32, KILN_FLOAT32, 3, "expected one element"},
      {"BitShift", KILN_UINT8, KILN_UINT8, 3, "expected 'LEFT' or 'RIGHT'"},
      {"Sqrt", KILN_INT64, KILN_UNDEFINED, 0, "expected a float type"},
      {"Cast", KILN_INT64, KILN_UNDEFINED, 0, "'to' is missing"},
  };
  test_rng rng = {9};
  for (size_t i = 0; i < KILN_COUNT(cases); i++) {
    test_node *t = test_node_create(kiln_op_find(cases[i].name), 1, &rng);
    test_add_random(t, TEST_VARIABLE, cases[i].a, TEST_SHAPE(3), 0, 1);
    if (cases[i].b)
      test_add_random(t, TEST_VARIABLE, cases[i].b, TEST_SHAPE(cases[i].b_size), 0, 1);
    test_expect_error(t, cases[i].message);
    test_node_destroy(t);
  }
}

static void activations_are_recognised_and_stored(void **state) {
  (void)state;
  test_rng rng = {10};
  for (test_role role = TEST_VARIABLE; role <= TEST_CONSTANT; role++) {
    test_node *t = test_node_create(&kiln_op_clip, 1, &rng);
    test_add_floats(t, TEST_SHAPE(3), 1, false);
    test_leave_out(t);
    test_add_values(t, role, KILN_FLOAT32, TEST_SCALAR, TEST_REALS(6));
    kiln_activation found;
    assert_int_equal(kiln_node_is_activation(t->node, &found), role == TEST_CONSTANT);
    if (role == TEST_CONSTANT) {
      kiln_set_fused_activation(t->node, found);
      const kiln_activation stored = kiln_fused_activation(t->node);
      assert_true(stored.kind == KILN_ACTIVATION_CLAMP && stored.alpha == -INFINITY &&
                  stored.beta == 6);
    }
    test_node_destroy(t);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(unary_steps_match),
      cmocka_unit_test(angles_and_areas_are_accurate_at_any_magnitude),
      cmocka_unit_test(powers_remainders_and_angles_of_two_floats),
      cmocka_unit_test(clip_takes_any_bounds),
      cmocka_unit_test(integers_are_clipped),
      cmocka_unit_test(binary_steps_match_on_any_broadcast),
      cmocka_unit_test(large_broadcasts_are_shared_among_tiles),
      cmocka_unit_test(small_powers_are_tuned),
      cmocka_unit_test(typed_loops_match),
      cmocka_unit_test(casts_of_other_widths_round_exactly),
      cmocka_unit_test(integers_are_exact_and_never_trap),
      cmocka_unit_test(rules_follow_contents),
      cmocka_unit_test(bad_nodes_are_refused),
      cmocka_unit_test(activations_are_recognised_and_stored),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
