/* Plans: what shares storage, what is computed when, and that none of it changes a result. */
#include <string.h>

#include "support/guarded.h"
#include "support/net.h"

typedef struct fixture {
  kiln_context *context;
  kiln_arena *arena;
  test_rng rng;
} fixture;

static int set_up(void **state) {
  static fixture f;
  f = (fixture){.context = test_context(3), .rng = {11}};
  test_expect_ok(kiln_arena_create(&kiln_system_allocator, &f.arena));
  *state = &f;
  return 0;
}

static int tear_down(void **state) {
  fixture *f = *state;
  kiln_arena_destroy(f->arena);
  kiln_context_destroy(f->context);
  return 0;
}

static kiln_memory memory_of(kiln_model *model) {
  kiln_memory memory = {sizeof memory};
  kiln_model_memory(model, &memory);
  return memory;
}

/* Runs a model of one input, checks it, and expects these layers, such as "Relu Concat:view". */
static void expect_layers(fixture *f, kiln_model *model, test_shape shape, const char *layers) {
  const kiln_tensor x = test_tensor(f->arena, &f->rng, NULL, shape);
  kiln_request request = test_request(&x, 1);
  request.profile = true;
  kiln_run *run;
  test_expect_ok(kiln_model_run(model, &request, &run));
  test_expect_outputs(model->graph, &x, run);
  kiln_text text = {0};
  const kiln_layer *layer;
  for (size_t i = 0; (layer = kiln_run_layer(run, i)); i++)
    kiln_text_printf(&text, "%s%s%s%s", i ? " " : "", layer->op,
                     strcmp(layer->kernel, "view") == 0 ? ":view" : "",
                     strcmp(layer->kernel, "kept") == 0 ? ":kept" : "");
  assert_string_equal(kiln_text_string(&text), layers);
  kiln_text_free(&text);
  kiln_run_release(run);
}

static kiln_model *finish(fixture *f, kiln_graph *graph, kiln_value *y) {
  kiln_graph_add_output(graph, "y", y, NULL);
  return test_model(f->context, graph);
}

static int64_t columns_of(const kiln_value *value) { return value->fact.shape.dims[1].value; }

static kiln_value *project(fixture *f, kiln_graph *graph, kiln_value *x, int64_t columns) {
  kiln_value *weights = test_weights(graph, &f->rng, TEST_SHAPE(columns_of(x), columns));
  return test_apply(graph, &kiln_op_matmul, TEST_VALUES(x, weights));
}

static void nested_concats_are_one_buffer(void **state) {
  fixture *f = *state;
  kiln_graph *graph = test_graph();
  kiln_value *all = project(f, graph, test_input(graph, "x", KILN_FLOAT32, TEST_SHAPE(-1, 4)), 16);
  for (int i = 0; i < 3; i++) {
    kiln_value *next = project(f, graph, all, 16);
    all = test_apply_on_axis(graph, &kiln_op_concat, 1, TEST_VALUES(all, next));
  }
  kiln_model *model = finish(f, graph, project(f, graph, all, 1));
  expect_layers(f, model, TEST_SHAPE(100, 4),
                "MatMul MatMul Concat:view MatMul Concat:view MatMul Concat:view MatMul");
  assert_int_equal(memory_of(model).activation_bytes, 100 * (64 + 1) * sizeof(float));
  kiln_model_release(model);
}

static void elementwise_chains_need_no_block(void **state) {
  fixture *f = *state;
  kiln_graph *graph = test_graph();
  kiln_value *y = test_input(graph, "x", KILN_FLOAT32, TEST_SHAPE(-1, 8));
  y = test_apply(graph, &kiln_op_tanh, TEST_VALUES(y));
  y = test_apply(graph, &kiln_op_flatten, TEST_VALUES(y));
  y = test_apply(graph, &kiln_op_mul, TEST_VALUES(y, y));
  kiln_model *model = finish(f, graph, y);
  expect_layers(f, model, TEST_SHAPE(100, 8), "Tanh Flatten:view Mul");
  assert_int_equal(memory_of(model).activation_bytes, 100 * 8 * sizeof(float));
  kiln_model_release(model);
}

static void a_deep_chain_takes_turns_in_two_places(void **state) {
  fixture *f = *state;
  kiln_graph *graph = test_graph();
  kiln_value *y = test_input(graph, "x", KILN_FLOAT32, TEST_SHAPE(-1, 4));
  for (int i = 0; i < 5; i++) y = project(f, graph, y, 4);
  kiln_model *model = finish(f, graph, y);
  expect_layers(f, model, TEST_SHAPE(64, 4), "MatMul MatMul MatMul MatMul MatMul");
  assert_int_equal(memory_of(model).activation_bytes, (2 + 1) * 64 * 4 * sizeof(float));
  kiln_model_release(model);
}

static void shape_chains_are_computed_when_planning(void **state) {
  fixture *f = *state;
  kiln_graph *graph = test_graph();
  kiln_value *x = test_input(graph, "x", KILN_FLOAT32, TEST_SHAPE(-1, 8));
  kiln_value *only_its_shape = test_apply(graph, &kiln_op_exp, TEST_VALUES(x));
  kiln_value *shape = test_apply(graph, &kiln_op_shape, TEST_VALUES(only_its_shape));
  kiln_value *zero = kiln_graph_add_scalar(graph, KILN_INT64, 0);
  kiln_value *one = kiln_graph_add_scalar(graph, KILN_INT64, 1);
  kiln_value *rows = test_apply(graph, &kiln_op_gather, TEST_VALUES(shape, zero));
  kiln_value *positions = test_apply(graph, &kiln_op_range, TEST_VALUES(zero, rows, one));
  kiln_value *table = test_weights(graph, &f->rng, TEST_SHAPE(300, 8));
  kiln_value *embedded = test_apply(graph, &kiln_op_gather, TEST_VALUES(table, positions));
  kiln_model *model = finish(f, graph, test_apply(graph, &kiln_op_add, TEST_VALUES(x, embedded)));
  expect_layers(f, model, TEST_SHAPE(5, 8), "Add");
  expect_layers(f, model, TEST_SHAPE(300, 8), "Gather Add");
  const size_t plan_bytes = memory_of(model).plan_bytes;
  expect_layers(f, model, TEST_SHAPE(300, 8), "Gather Add");
  assert_int_equal(memory_of(model).plan_bytes, plan_bytes + sizeof(float[300][8]));
  for (int i = 0; i < 2; i++) expect_layers(f, model, TEST_SHAPE(300, 8), "Gather:kept Add");
  expect_layers(f, model, TEST_SHAPE(0, 8), "");
  kiln_model_release(model);
}

/* Ones, in the shape of x. */
static kiln_value *ones_like(kiln_graph *graph, kiln_value *x) {
  kiln_value *shape = test_apply(graph, &kiln_op_shape, TEST_VALUES(x));
  return test_apply(graph, &kiln_op_expand,
                    TEST_VALUES(kiln_graph_add_scalar(graph, KILN_FLOAT32, 1), shape));
}

static void results_past_the_budget_are_not_kept(void **state) {
  fixture *f = *state;
  kiln_graph *graph = test_graph();
  kiln_value *x = test_input(graph, "x", KILN_FLOAT32, TEST_SHAPE(-1, 1024));
  kiln_value *y = test_apply(graph, &kiln_op_add, TEST_VALUES(x, ones_like(graph, x)));
  kiln_model *model =
      finish(f, graph, test_apply(graph, &kiln_op_mul, TEST_VALUES(y, ones_like(graph, x))));
  for (int i = 0; i < 3; i++)
    expect_layers(f, model, TEST_SHAPE(2100, 1024), "Expand Add Expand Mul");
  assert_true(memory_of(model).plan_bytes < 1 << 20);
  kiln_model_release(model);
}

/* The rows of x where `probe` starts with a positive number: how many, only running tells. */
static kiln_value *keep_some_rows(kiln_graph *graph, kiln_value *x, kiln_value *probe) {
  kiln_value *column = test_slice(graph, probe, 1, 0, 1);
  kiln_value *flat = test_apply(graph, &kiln_op_reshape,
                                TEST_VALUES(column, kiln_graph_add_ints(graph, TEST_INTS(-1))));
  kiln_value *keep = test_apply(graph, &kiln_op_greater,
                                TEST_VALUES(flat, kiln_graph_add_scalar(graph, KILN_FLOAT32, 0)));
  return test_apply_on_axis(graph, &kiln_op_compress, 0, TEST_VALUES(x, keep));
}

static void sizes_that_depend_on_data_are_planned_when_reached(void **state) {
  fixture *f = *state;
  kiln_graph *graph = test_graph();
  kiln_value *x = test_input(graph, "x", KILN_FLOAT32, TEST_SHAPE(-1, 8));
  kiln_value *early = project(f, graph, x, 3);
  kiln_graph_add_output(graph, "early", early, NULL);
  kiln_value *fewer = keep_some_rows(graph, x, x);
  fewer = keep_some_rows(graph, fewer, test_slice(graph, fewer, 1, 1, 2));
  kiln_value *late = project(f, graph, fewer, 3);
  kiln_model *model =
      finish(f, graph, test_apply_on_axis(graph, &kiln_op_concat, 0, TEST_VALUES(early, late)));
  for (int i = 0; i < 3; i++)
    expect_layers(f, model, TEST_SHAPE(200, 8),
                  "MatMul Slice Reshape:view Greater "
                  "Compress Slice:view Slice Reshape:view Greater "
                  "Compress MatMul Concat");
  kiln_model_release(model);
}

static void weights_are_packed_once_and_plans_are_bounded(void **state) {
  fixture *f = *state;
  kiln_graph *graph = test_graph();
  kiln_value *x = test_input(graph, "x", KILN_FLOAT32, TEST_SHAPE(-1, 2));
  kiln_model *model = finish(f, graph, project(f, graph, x, 32));
  assert_int_equal(memory_of(model).weight_bytes, 2 * 32 * sizeof(float));
  expect_layers(f, model, TEST_SHAPE(1, 2), "MatMul");
  const kiln_memory first = memory_of(model);
  assert_true(first.packed_bytes >= first.weight_bytes);
  for (int64_t rows = 2; rows < KILN_MAX_CACHED_PLANS + 20; rows++)
    expect_layers(f, model, TEST_SHAPE(rows, 2), "MatMul");
  assert_int_equal(memory_of(model).packed_bytes, first.packed_bytes);
  assert_int_equal(memory_of(model).plan_bytes, KILN_MAX_CACHED_PLANS * first.plan_bytes);
  kiln_model_release(model);
}

/* ---- Random graphs of [n, columns] tensors ---- */

enum { GRAPHS = 400, MOST_VALUES = 40 };

typedef struct grower {
  fixture *f;
  kiln_graph *graph;
  kiln_value *values[MOST_VALUES + 2];
  int count;
} grower;

/* Mostly a recent one, so that lifetimes end. */
static kiln_value *pick(grower *g) {
  const int64_t reach = TEST_PICK(&g->f->rng, 1, 1, 3, MOST_VALUES);
  return g->values[test_random_int(&g->f->rng, KILN_MAX(g->count - reach, 0), g->count - 1)];
}

static kiln_value *random_columns(grower *g, kiln_value *x, int64_t columns) {
  const int64_t begin = test_random_int(&g->f->rng, 0, columns_of(x) - columns);
  return test_slice(g->graph, x, 1, begin, begin + columns);
}

static kiln_value *pick_with_columns(grower *g, int64_t columns) {
  kiln_value *x = pick(g);
  if (columns_of(x) < columns) return test_weights(g->graph, &g->f->rng, TEST_SHAPE(columns));
  return columns_of(x) == columns ? x : random_columns(g, x, columns);
}

static kiln_value *split_in_two(grower *g, kiln_value *x) {
  const int64_t left = test_random_int(&g->f->rng, 1, columns_of(x) - 1);
  kiln_value *sizes = kiln_graph_add_ints(g->graph, TEST_INTS(left, columns_of(x) - left));
  kiln_node *node =
      kiln_graph_add_node(g->graph, NULL, &kiln_op_split, "Split", TEST_VALUES(x, sizes), 2);
  kiln_attr_set_int(node, "axis", 1);
  test_expect_ok(kiln_node_infer(node));
  g->values[g->count++] = node->outputs[0];
  return node->outputs[1];
}

/* Squashed, so that rounding errors do not grow with depth. */
static kiln_value *product_with_residual(grower *g, kiln_value *x) {
  kiln_value *residual = pick(g);
  kiln_value *weights =
      test_weights(g->graph, &g->f->rng, TEST_SHAPE(columns_of(x), columns_of(residual)));
  kiln_value *y = test_apply(g->graph, &kiln_op_matmul, TEST_VALUES(x, weights, NULL, residual));
  return test_apply(g->graph, &kiln_op_sigmoid, TEST_VALUES(y));
}

static kiln_value *grow(grower *g) {
  kiln_graph *graph = g->graph;
  kiln_value *x = pick(g), *parts[] = {x, pick(g), pick(g)};
  switch (columns_of(x) > 40 ? 0 : test_random_int(&g->f->rng, 0, 10)) {
    case 0:
      return random_columns(g, x, test_random_int(&g->f->rng, 1, columns_of(x)));
    case 1:
      return columns_of(x) > 1 ? split_in_two(g, x) : x;
    case 2:
    case 3:
      return test_apply_on_axis(graph, &kiln_op_concat, 1, parts,
                                (int)test_random_int(&g->f->rng, 1, 3));
    case 4:
      return test_apply(graph, &kiln_op_tanh, TEST_VALUES(x));
    case 5:
      return test_apply(graph, &kiln_op_sub, TEST_VALUES(x, pick_with_columns(g, columns_of(x))));
    case 6:
      return test_apply(graph, &kiln_op_max, TEST_VALUES(x, random_columns(g, parts[1], 1)));
    case 7:
      return test_apply(graph, &kiln_op_flatten, TEST_VALUES(x));
    case 8:
      return product_with_residual(g, x);
    case 9:
      return test_apply(graph, &kiln_op_softmax, TEST_VALUES(x));
    default:
      return test_apply(graph, &kiln_op_atan, TEST_VALUES(x)); /* by its reference */
  }
}

static kiln_graph *random_graph(fixture *f) {
  grower g = {f, test_graph()};
  kiln_value *a = test_input(g.graph, "a", KILN_FLOAT32, TEST_SHAPE(-1, 5));
  g.values[g.count++] = a;
  g.values[g.count++] = test_input(g.graph, "b", KILN_FLOAT32, TEST_SHAPE(-1, 16));
  if (test_random_bool(&f->rng)) g.values[g.count++] = ones_like(g.graph, a);
  for (const int64_t size = test_random_int(&f->rng, 3, MOST_VALUES); g.count < size;) {
    kiln_value *next = grow(&g);
    g.values[g.count++] = next;
  }
  kiln_graph_add_output(g.graph, "y0", g.values[g.count - 1], NULL);
  kiln_graph_add_output(g.graph, "y1", pick(&g), NULL);
  kiln_value *some = pick(&g);
  if (test_random_bool(&f->rng)) {
    some = test_apply(g.graph, &kiln_op_tanh, TEST_VALUES(keep_some_rows(g.graph, some, a)));
  }
  kiln_graph_add_output(g.graph, "y2", some, NULL);
  return g.graph;
}

static void run_random_request(fixture *f, kiln_model *model, int64_t rows) {
  kiln_arena *arena;
  test_expect_ok(kiln_arena_create(&kiln_system_allocator, &arena));
  test_rng replay = f->rng;
  const kiln_tensor inputs[] = {test_tensor(arena, &f->rng, "a", TEST_SHAPE(rows, 5)),
                                test_tensor(arena, &f->rng, "b", TEST_SHAPE(rows, 16))};
  kiln_request request = test_request(inputs, 2);
  kiln_tensor outputs[3] = {0};
  int64_t order[3];
  test_random_order(&f->rng, order, 3);
  request.outputs = outputs;
  request.output_count = (size_t)test_random_int(&f->rng, 0, 3);
  for (size_t i = 0; i < request.output_count; i++) {
    const kiln_port *port = &model->graph->outputs[order[i]];
    outputs[i].name = port->name;
    if (test_random_bool(&f->rng)) continue;
    outputs[i].bytes = (size_t)(rows * columns_of(port->value)) * sizeof(float);
    outputs[i].data = test_guarded(arena, outputs[i].bytes, sizeof(float), TEST_GUARD_END);
  }
  kiln_run *run;
  test_expect_ok(kiln_model_run(model, &request, &run));
  for (size_t i = 0; i < 2; i++) {
    const test_shape shape = TEST_SHAPE(rows, inputs[i].shape[1]);
    const kiln_tensor original = test_tensor(arena, &replay, NULL, shape);
    assert_memory_equal(inputs[i].data, original.data, original.bytes);
  }
  test_expect_outputs(model->graph, inputs, run);
  for (size_t i = 0; i < request.output_count; i++) {
    assert_string_equal(kiln_run_outputs(run, NULL)[i].name, outputs[i].name);
    if (outputs[i].data) assert_ptr_equal(kiln_run_outputs(run, NULL)[i].data, outputs[i].data);
  }
  kiln_run_release(run);
  kiln_arena_destroy(arena);
}

static void random_graphs_agree_with_their_references(void **state) {
  fixture *f = *state;
  for (int i = 0; i < GRAPHS; i++) {
    kiln_model *model = test_model(f->context, random_graph(f));
    run_random_request(f, model, TEST_PICK(&f->rng, 0, 1, 1));
    run_random_request(f, model, test_random_int(&f->rng, 2, 13));
    /* Enough rows for many tiles, and enough runs to use what a plan keeps. */
    for (int k = 0; i % 20 == 0 && k < 5; k++) run_random_request(f, model, 1500);
    kiln_model_release(model);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(nested_concats_are_one_buffer),
      cmocka_unit_test(elementwise_chains_need_no_block),
      cmocka_unit_test(a_deep_chain_takes_turns_in_two_places),
      cmocka_unit_test(shape_chains_are_computed_when_planning),
      cmocka_unit_test(results_past_the_budget_are_not_kept),
      cmocka_unit_test(sizes_that_depend_on_data_are_planned_when_reached),
      cmocka_unit_test(weights_are_packed_once_and_plans_are_bounded),
      cmocka_unit_test(random_graphs_agree_with_their_references),
  };
  return cmocka_run_group_tests(tests, set_up, tear_down);
}
