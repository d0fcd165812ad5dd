/* The shape rules of the tensor operators, on symbolic shapes and on bad ones. */
#include "support/node.h"

#define END "9223372036854775807"

/* Each input is the shape of a float tensor; or "=" and the contents of an int64 list; or "?" and
 * the shape of an int64 tensor. The expected text is a shape; "=" and contents; or "!" and a part
 * of the error. */
typedef struct rule_case {
  const kiln_op *op;
  const char *inputs[5];
  const char *expected;
  const char *attr;
  int64_t attr_value;
  int outputs; /* the last is checked */
} rule_case;

static void check_cases(const rule_case *cases, size_t count) {
  for (const rule_case *c = cases; c < cases + count; c++) {
    const int outputs = KILN_MAX(c->outputs, 1);
    test_node *t = test_node_create(c->op, outputs, &(test_rng){1});
    if (c->attr) kiln_attr_set_int(t->node, c->attr, c->attr_value);
    for (size_t i = 0; i < KILN_COUNT(c->inputs) && c->inputs[i]; i++) {
      const char *input = c->inputs[i];
      if (*input == '=') {
        test_add_symbolic_list(t, input + 1);
      } else {
        test_add_symbolic(t, *input == '?' ? KILN_INT64 : KILN_FLOAT32, input + (*input == '?'));
      }
    }
    if (*c->expected == '!') {
      test_expect_error(t, c->expected + 1);
    } else if (*c->expected == '=') {
      test_expect_contents(t, outputs - 1, c->expected + 1);
    } else {
      test_expect_shape(t, outputs - 1, c->expected);
    }
    test_node_destroy(t);
  }
}

static void symbolic_shapes(void **state) {
  (void)state;
  const rule_case cases[] = {
      {&kiln_op_reshape, {"b,s,384", "=b,s,-1,32"}, "b,s,12,32"},
      {&kiln_op_reshape, {"b,s,12,32", "=0,0,-1"}, "b,s,384"},
      {&kiln_op_reshape, {"b,s,384", "=-1,384"}, "b*s,384"},
      {&kiln_op_reshape, {"b*s,384", "=b,-1,384"}, "b,s,384"},
      {&kiln_op_reshape, {"0,3,4", "=0,-1"}, "0,12"},
      {&kiln_op_reshape, {"3,0", "=0,7"}, "0,7", "allowzero", 1},
      {&kiln_op_reshape, {"b,s", "?3"}, "?,?,?"},
      {&kiln_op_flatten, {"b,512,h,w"}, "b,512*h*w"},
      {&kiln_op_flatten, {"b,3"}, "3*b,1", "axis", 2},
      {&kiln_op_squeeze, {"b,n,4", "=1"}, "b,4"},
      {&kiln_op_squeeze, {"b,n,4", "?1"}, "?,?"},
      {&kiln_op_unsqueeze, {"b,s", "=-1,1"}, "b,1,s,1"},
      {&kiln_op_transpose, {"b,s,4"}, "4,s,b"},
      {&kiln_op_concat, {"b,s,4", "2,s,4"}, "2,2*s,4", "axis", 1},
      {&kiln_op_split, {"b,3*n"}, "b,n", "axis", -1, 3},
      {&kiln_op_split, {"b,7"}, "b,1", "axis", 1, 3},
      {&kiln_op_slice, {"b,s", "=0", ("=" END), "=1"}, "b,s"},
      {&kiln_op_slice, {"b,s", "=0,0", "=b,s"}, "b,s"},
      {&kiln_op_slice, {"b,2*s", "=0", "=s", "=1"}, "b,s"},
      {&kiln_op_slice, {"b,2*s", "=s", ("=" END), "=1"}, "b,s"},
      {&kiln_op_slice, {"b,2*s", "=0", ("=" END), "=1", "=2"}, "b,s"},
      {&kiln_op_slice, {"b,s", "=-1", ("=-" END), "=1", "=-1"}, "b,s"},
      {&kiln_op_slice, {"1,512", "=0", "=s", "=1"}, "1,*"},
      {&kiln_op_slice, {"b,s", "?1", "?1", "=1"}, "b,?"},
      {&kiln_op_gather, {"30522,384", "?b,s"}, "b,s,384"},
      {&kiln_op_gather_nd, {"b,s,8", "?b,n,1"}, "b,n,8", "batch_dims", 1},
      {&kiln_op_gather_elements, {"b,s", "?b,n"}, "b,n", "axis", 1},
      {&kiln_op_expand, {"b,1,1,s", "=1,1,s,s"}, "b,1,s,s"},
      {&kiln_op_expand, {"3", "?2"}, "?,?"},
      {&kiln_op_tile, {"1,s", "=b,2"}, "b,2*s"},
      {&kiln_op_pad, {"b,s", "=0,s,0,0"}, "b,2*s"},
      {&kiln_op_depth_to_space, {"b,12,h,w"}, "b,3,2*h,2*w", "blocksize", 2},
      {&kiln_op_space_to_depth, {"b,3,2*h,8"}, "b,12,h,4", "blocksize", 2},
      {&kiln_op_constant_of_shape, {"=b,s"}, "b,s"},
      {&kiln_op_range, {"=0", "=s", "=1"}, "s"},
      {&kiln_op_range, {"=s", "=0", "=-1"}, "s"},
      {&kiln_op_range, {"=10", "=3", "=-3"}, "3"},
      {&kiln_op_one_hot, {"?b", "=n", "2"}, "b,n"},
      {&kiln_op_top_k, {"b,1000", "=k"}, "b,k", .outputs = 2},
      {&kiln_op_non_zero, {"b,s"}, "2,?"},
  };
  check_cases(cases, KILN_COUNT(cases));
}

static void symbolic_contents(void **state) {
  (void)state;
  const rule_case cases[] = {
      {&kiln_op_shape, {"b,s,384"}, "=s,384", "start", -2},
      {&kiln_op_size, {"b,s,4"}, "=4*b*s"},
      {&kiln_op_gather, {"=b,s,384", "=-2,0"}, "=s,b"},
      {&kiln_op_slice, {"=b,s,384", "=-2", "=-9", "=0", "=-1"}, "=s,b"},
      {&kiln_op_concat, {"=b", "=", "=s,-1"}, "=b,s,-1", "axis", 0},
      {&kiln_op_split, {"=b,s,384", "=1,2"}, "=s,384", .outputs = 2},
      {&kiln_op_squeeze, {"=b"}, "=b"},
      {&kiln_op_unsqueeze, {"=b,s", "=0"}, "=b,s"},
      {&kiln_op_reshape, {"=b,s", "=-1,1"}, "=b,s"},
      {&kiln_op_expand, {"=b,s", "=2,1"}, "=b,s,b,s"},
      {&kiln_op_tile, {"=b,1", "=2"}, "=b,1,b,1"},
  };
  check_cases(cases, KILN_COUNT(cases));
}

static void errors_name_the_cause(void **state) {
  (void)state;
  const rule_case cases[] = {
      {&kiln_op_reshape, {"2,3", "=4,-1"}, "!cannot reshape [2,3] to [4,-1]: the number of"},
      {&kiln_op_reshape, {"2,3", "=-1,-1"}, "!only one size may be negative"},
      {&kiln_op_reshape, {"6", "=6,0"}, "!a 0 has no size to keep"},
      {&kiln_op_reshape, {"0,3", "=0,-1"}, "!ambiguous", "allowzero", 1},
      {&kiln_op_reshape, {"0", "=" END "," END}, "!overflow"},
      {&kiln_op_reshape, {"6", "2"}, "!'shape' is float32; expected int64"},
      {&kiln_op_reshape, {"6", "?9"}, "!'shape' has 9 items; expected at most 8"},
      {&kiln_op_squeeze, {"2,3", "=1"}, "!cannot remove axis 1 of [2,3]"},
      {&kiln_op_unsqueeze, {"2", "=0,-3"}, "!axis 0 is listed twice"},
      {&kiln_op_unsqueeze, {"1,1,1,1,1,1,1,1", "=0"}, "!rank 9"},
      {&kiln_op_concat, {"2,3", "2,4"}, "!input 1 is float32 [2,4]; expected", "axis", 0},
      {&kiln_op_concat, {"2,3", "?2,3"}, "!input 1 is int64", "axis", 0},
      {&kiln_op_split, {"5", "=2,2"}, "!adds up to 4", .outputs = 2},
      {&kiln_op_split, {"5", "=6,-1"}, "!a size of -1", .outputs = 2},
      {&kiln_op_slice, {"5", "=0", "=5", "=0", "=0"}, "!must not be 0"},
      {&kiln_op_slice, {"5,5", "=0", "=5,5"}, "!'ends' has 2 items; expected 1"},
      {&kiln_op_gather, {"=b,s", "=2"}, "!index 2 is out of range"},
      {&kiln_op_gather_elements, {"2,3", "?2,4"}, "!larger only along 'axis'"},
      {&kiln_op_gather_nd, {"2,3", "?4,3"}, "!at most one coordinate per axis"},
      {&kiln_op_scatter_nd, {"2,3", "?4,1", "4,2"}, "!'updates' has shape [4,2]; expected [4,3]"},
      {&kiln_op_expand, {"3", "=-1"}, "!'shape' has -1 at 0"},
      {&kiln_op_tile, {"2,3", "=2"}, "!expected 2 elements"},
      {&kiln_op_pad, {"2", "=-2,-1"}, "!the pads leave a size of -1"},
      {&kiln_op_pad, {"2", "=-" END "," END}, "!too long"},
      {&kiln_op_depth_to_space, {"1,6,2,2"}, "!a multiple of 4 on axis 1", "blocksize", 2},
      {&kiln_op_range, {"=0", "=5", "=0"}, "!'delta' must not be 0"},
      {&kiln_op_top_k, {"2,3", "=4"}, "!'K' is 4"},
      {&kiln_op_eye_like, {"2,2"}, "!'dtype' is 99", "dtype", 99},
  };
  check_cases(cases, KILN_COUNT(cases));
}

static int64_t slice_size(const char *size, const char *start, const char *end, const char *step,
                          const int64_t *bindings) {
  test_node *t = test_node_create(&kiln_op_slice, 1, &(test_rng){1});
  kiln_dim_symbol(t->graph->symbols, "n");
  kiln_dim_symbol(t->graph->symbols, "m");
  test_add_symbolic(t, KILN_FLOAT32, size);
  test_add_symbolic_list(t, start);
  test_add_symbolic_list(t, end);
  test_leave_out(t);
  test_add_symbolic_list(t, step);
  test_expect_ok(kiln_node_infer(t->node));
  int64_t result = -1;
  assert_true(kiln_dim_evaluate(t->node->outputs[0]->fact.shape.dims[0], bindings, &result));
  test_node_destroy(t);
  return result;
}

/* The fold pass evaluates the sizes from load time, so they must be those that a plan finds. */
static void symbolic_slices_agree_with_known_ones(void **state) {
  (void)state;
  static const char *const digits[] = {"0", "1", "2", "3", "4", "5"};
  static const char *const negated[] = {"0", "-1", "-2", "-3", "-4", "-5"};
  static const char *const steps[] = {"1", "2", "-1", "-3"};
  test_rng rng = {5};
  for (int i = 0; i < 2000; i++) {
    const int64_t bindings[] = {test_random_int(&rng, 0, 5), test_random_int(&rng, 0, 5)};
    const char *const positions[][2] = {
        {"m", digits[bindings[1]]},
        {"-1*m", negated[bindings[1]]},
        {"n", digits[bindings[0]]},
        {"0", "0"},
        {"2", "2"},
        {"-1", "-1"},
        {"-3", "-3"},
        {END, END},
        {"-" END, "-" END},
    };
    const char *const *start = positions[test_random_int(&rng, 0, KILN_COUNT(positions) - 1)];
    const char *const *end = positions[test_random_int(&rng, 0, KILN_COUNT(positions) - 1)];
    const char *step = steps[test_random_int(&rng, 0, KILN_COUNT(steps) - 1)];
    assert_int_equal(slice_size("n", start[0], end[0], step, bindings),
                     slice_size(digits[bindings[0]], start[1], end[1], step, bindings));
  }
}

static void dims_are_evaluated_when_planning(void **state) {
  (void)state;
  test_node *t = test_node_create(&kiln_op_dims, 1, &(test_rng){1});
  kiln_symbols *symbols = t->graph->symbols;
  const kiln_dim dims[] = {kiln_dim_mul(symbols, kiln_dim_symbol(symbols, "b"), kiln_dim_of(12)),
                           kiln_dim_of(-1)};
  kiln_attr_set(t->node, &(kiln_attr){"dims", KILN_ATTR_DIMS, 2, .dims = dims});
  test_expect_contents(t, 0, "12*b,-1");

  kiln_fact out = {0};
  int64_t batch = 3, values[2];
  const kiln_infer planning = {t->node, t->graph->arena, symbols, &batch, NULL, &out};
  test_expect_ok(kiln_op_infer(&planning));
  assert_int_equal(kiln_fact_ints(&out, values, 2), 2);
  assert_int_equal(values[0], 36);
  batch = INT64_MAX;
  test_expect_message(kiln_op_infer(&planning), "12*b overflows");
  test_node_destroy(t);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(symbolic_shapes),
      cmocka_unit_test(symbolic_contents),
      cmocka_unit_test(errors_name_the_cause),
      cmocka_unit_test(symbolic_slices_agree_with_known_ones),
      cmocka_unit_test(dims_are_evaluated_when_planning),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
