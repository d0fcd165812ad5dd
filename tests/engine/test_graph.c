/* Editing a graph, checking its nodes, and access to elements. */
#include <math.h>

#include "ops/registry.h"
#include "support/expect.h"

static kiln_value *add_input(kiln_graph *graph, int64_t rows, int64_t columns) {
  const kiln_fact fact = {KILN_FLOAT32, kiln_shape_of((const int64_t[]){rows, columns}, 2)};
  return kiln_graph_add_input(graph, "x", &fact);
}

static kiln_node *add_sum(kiln_graph *graph, kiln_value *a, kiln_value *b) {
  return kiln_graph_add_node(graph, NULL, &kiln_op_add, "sum", (kiln_value *[]){a, b}, 2, 1);
}

static void test_replacing_and_pruning_free_what_is_unread(void **state) {
  kiln_graph *graph = *state;
  kiln_value *x = add_input(graph, 2, 2), *weight, *fallback;
  void *data;
  test_expect_ok(kiln_graph_new_constant(graph, KILN_FLOAT32, &x->fact.shape, &weight, &data));
  test_expect_ok(kiln_graph_new_constant(graph, KILN_FLOAT32, &x->fact.shape, &fallback, &data));
  graph->inputs[0].fallback = fallback;
  kiln_value *first = add_sum(graph, x, weight)->outputs[0];
  kiln_node *second = add_sum(graph, first, first);
  kiln_graph_add_output(graph, "a", first, NULL);
  kiln_graph_add_output(graph, "b", second->outputs[0], NULL);

  kiln_value_replace(graph, first, x);
  kiln_graph_prune(graph);
  test_expect_ok(kiln_graph_verify(graph));
  assert_int_equal(graph->node_count, 1);
  assert_ptr_equal(graph->outputs[0].value, x);
  assert_int_equal(x->use_count, 3);
  assert_null(weight->buffer);
  assert_non_null(fallback->buffer);
}

static void test_verification_finds_a_node_out_of_order(void **state) {
  kiln_graph *graph = *state;
  kiln_value *x = add_input(graph, 2, 2);
  kiln_node *first = add_sum(graph, x, x), *second = add_sum(graph, first->outputs[0], x);
  kiln_node_move(second, first);
  test_expect_message(kiln_graph_verify(graph), "before it is computed");
  kiln_node_move(second, NULL);
  test_expect_ok(kiln_graph_verify(graph));
}

static void test_sources_are_distinct_and_bounded(void **state) {
  kiln_graph *graph = *state;
  kiln_value *x = add_input(graph, 2, 2);
  kiln_node *heir = add_sum(graph, x, x);
  for (size_t i = 0; i < 4 * (size_t)KILN_MAX_SOURCES; i++) {
    kiln_node *part = add_sum(graph, x, x);
    kiln_node_add_source(part, kiln_arena_printf(graph->arena, "node %zu", i / 2));
    kiln_node_absorb(heir, part);
    assert_int_equal(heir->source_count, KILN_MIN(i / 2 + 1, KILN_MAX_SOURCES));
  }
}

static void test_inference_refuses_bad_nodes(void **state) {
  kiln_graph *graph = *state;
  const int64_t huge = INT64_C(1) << 40;
  kiln_node *node = add_sum(graph, add_input(graph, huge, 1), add_input(graph, 1, huge));
  test_expect_message(kiln_node_infer(node), "too large");
  kiln_attr_set_int(node, "broadcast", 1);
  test_expect_message(kiln_node_infer(node), "node 'sum' (Add): attribute 'broadcast'");
  kiln_node_set_input(node, 1, NULL);
  test_expect_message(kiln_node_infer(node), "input 1 is required");
}

static uint16_t narrowed(kiln_type type, double value) {
  uint16_t bits;
  kiln_store_real(type, &bits, 0, value);
  return bits;
}

static void test_short_floats_round_to_nearest_even(void **state) {
  (void)state;
  assert_int_equal(narrowed(KILN_FLOAT16, 1), 0x3c00);
  assert_int_equal(narrowed(KILN_FLOAT16, -0x1p-24), 0x8001);
  assert_int_equal(narrowed(KILN_FLOAT16, 65520), 0x7c00);
  assert_int_equal(narrowed(KILN_BFLOAT16, 1.5), 0x3fc0);
  const kiln_type types[] = {KILN_FLOAT16, KILN_BFLOAT16};
  for (size_t t = 0; t < KILN_COUNT(types); t++) {
    const kiln_type type = types[t];
    assert_true(isnan(kiln_load_real(type, &(uint16_t){narrowed(type, NAN)}, 0)));
    for (uint16_t bits = 0; bits + 1 < narrowed(type, INFINITY); bits++) {
      const uint16_t pair[] = {bits, bits + 1};
      const double low = kiln_load_real(type, pair, 0), high = kiln_load_real(type, pair, 1);
      const double middle = (low + high) / 2;
      assert_int_equal(narrowed(type, low), bits);
      assert_int_equal(narrowed(type, middle), bits + (bits & 1));
      assert_int_equal(narrowed(type, nextafter(middle, high)), bits + 1);
    }
  }
}

static void test_reals_saturate_into_integers(void **state) {
  (void)state;
  static const struct {
    kiln_type type;
    double real;
    int64_t want;
  } cases[] = {
      {KILN_INT8, -1.9, -1},
      {KILN_INT8, 200, 127},
      {KILN_UINT8, -3, 0},
      {KILN_INT32, NAN, 0},
      {KILN_INT64, -INFINITY, INT64_MIN},
      {KILN_UINT64, 1e30, -1},
      {KILN_BOOL, 0.5, 1},
  };
  for (size_t i = 0; i < KILN_COUNT(cases); i++) {
    void *element = test_malloc(sizeof(int64_t));
    kiln_store_real(cases[i].type, element, 0, cases[i].real);
    assert_int_equal(kiln_load_integer(cases[i].type, element, 0), cases[i].want);
    test_free(element);
  }
}

static int set_up(void **state) {
  kiln_graph *graph;
  test_expect_ok(kiln_graph_create(&kiln_system_allocator, &graph));
  *state = graph;
  return 0;
}

static int tear_down(void **state) {
  kiln_graph_destroy(*state);
  return 0;
}

#define WITH_GRAPH(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
  const struct CMUnitTest tests[] = {
      WITH_GRAPH(test_replacing_and_pruning_free_what_is_unread),
      WITH_GRAPH(test_verification_finds_a_node_out_of_order),
      WITH_GRAPH(test_sources_are_distinct_and_bounded),
      WITH_GRAPH(test_inference_refuses_bad_nodes),
      cmocka_unit_test(test_short_floats_round_to_nearest_even),
      cmocka_unit_test(test_reals_saturate_into_integers),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
