#include "support/net.h"

#include <math.h>
#include <string.h>

#include "support/guarded.h"

kiln_graph *test_graph(void) {
  kiln_graph *graph;
  test_expect_ok(kiln_graph_create(&kiln_system_allocator, &graph));
  return graph;
}

kiln_value *test_input(kiln_graph *graph, const char *name, kiln_type type, test_shape shape) {
  kiln_fact fact = {type, kiln_shape_of(shape.dims, shape.rank)};
  for (int axis = 0; axis < shape.rank; axis++)
    if (shape.dims[axis] < 0) fact.shape.dims[axis] = kiln_dim_symbol(graph->symbols, "n");
  return kiln_graph_add_input(graph, name, &fact);
}

static size_t float_bytes(test_shape shape) {
  size_t bytes;
  test_expect_ok(kiln_tensor_bytes(KILN_FLOAT32, shape.dims, shape.rank, &bytes));
  return bytes;
}

static void fill(test_rng *rng, float *values, size_t bytes) {
  for (size_t i = 0; i < bytes / sizeof *values; i++)
    values[i] = (float)test_random_real(rng, -1, 1);
}

kiln_value *test_weights(kiln_graph *graph, test_rng *rng, test_shape shape) {
  const kiln_shape known = kiln_shape_of(shape.dims, shape.rank);
  kiln_value *value;
  void *data;
  test_expect_ok(kiln_graph_new_constant(graph, KILN_FLOAT32, &known, &value, &data));
  fill(rng, data, float_bytes(shape));
  return value;
}

static kiln_value *infer_output(kiln_node *node) {
  test_expect_ok(kiln_node_infer(node));
  return node->outputs[0];
}

kiln_value *test_apply(kiln_graph *graph, const kiln_op *op, kiln_value *const *inputs, int count) {
  return infer_output(kiln_graph_add_node(graph, NULL, op, op->name, inputs, count, 1));
}

kiln_value *test_apply_on_axis(kiln_graph *graph, const kiln_op *op, int axis,
                               kiln_value *const *inputs, int count) {
  kiln_node *node = kiln_graph_add_node(graph, NULL, op, op->name, inputs, count, 1);
  kiln_attr_set_int(node, "axis", axis);
  return infer_output(node);
}

kiln_value *test_slice(kiln_graph *graph, kiln_value *x, int axis, int64_t begin, int64_t end) {
  kiln_value *const inputs[] = {x, kiln_graph_add_ints(graph, &begin, 1),
                                kiln_graph_add_ints(graph, &end, 1),
                                kiln_graph_add_ints(graph, TEST_INTS(axis))};
  return test_apply(graph, &kiln_op_slice, inputs, KILN_COUNT(inputs));
}

kiln_context *test_context(int threads) {
  kiln_context *context;
  const kiln_context_options options = {sizeof options, threads};
  test_expect_ok(kiln_context_create(&options, &context));
  return context;
}

kiln_model *test_model(kiln_context *context, kiln_graph *graph) {
  kiln_model *model;
  test_expect_ok(kiln_model_from_graph(context, graph, "test", KILN_SKIP_PASSES, NULL, &model));
  return model;
}

kiln_tensor test_tensor(kiln_arena *arena, test_rng *rng, const char *name, test_shape shape) {
  kiln_tensor tensor = {name, KILN_FLOAT32, shape.rank, .bytes = float_bytes(shape)};
  memcpy(tensor.shape, shape.dims, sizeof tensor.shape);
  tensor.data = test_guarded(arena, tensor.bytes, sizeof(float), TEST_GUARD_END);
  fill(rng, tensor.data, tensor.bytes);
  return tensor;
}

kiln_request test_request(const kiln_tensor *inputs, size_t count) {
  return (kiln_request){sizeof(kiln_request), .inputs = inputs, .input_count = count};
}

/* `facts` has one per value, with its data once it is computed. */
static void evaluate(kiln_arena *arena, const kiln_node *node, kiln_fact *facts) {
  const size_t inputs = (size_t)node->input_count, outputs = (size_t)node->output_count;
  const kiln_fact **in = KILN_NEW(arena, const kiln_fact *, inputs);
  kiln_fact *out = KILN_NEW(arena, kiln_fact, outputs);
  kiln_view *views = KILN_NEW(arena, kiln_view, inputs + outputs);
  for (size_t i = 0; i < inputs; i++) {
    if (!node->inputs[i]) continue;
    in[i] = &facts[node->inputs[i]->id];
    views[i] = kiln_view_of(in[i]);
  }
  test_expect_ok(
      kiln_op_infer(&(kiln_infer){node, arena, kiln_symbols_create(arena), NULL, in, out}));
  size_t bytes = 0;
  for (size_t i = 0; i < outputs; i++) {
    kiln_view *view = &views[inputs + i];
    *view = kiln_view_of(&out[i]);
    view->data = kiln_arena_alloc(arena, kiln_view_bytes(view), 1);
    facts[node->outputs[i]->id] = kiln_fact_of(view);
    bytes += kiln_view_bytes(view);
  }
  const kiln_call call = {node, views, views + inputs, &kiln_system_allocator};
  if (bytes) test_expect_ok(node->op->reference(&call));
}

static void expect_close(const kiln_tensor *got, const kiln_fact *fact) {
  const kiln_view want = kiln_view_of(fact);
  assert_int_equal(got->type, want.type);
  assert_string_equal(kiln_dims_label(got->shape, got->rank).text,
                      kiln_shape_label(&fact->shape).text);
  assert_int_equal(got->bytes, kiln_view_bytes(&want));
  for (size_t i = 0, count = kiln_view_count(&want); i < count; i++) {
    const double a = kiln_load_real(want.type, got->data, i);
    const double b = kiln_load_real(want.type, want.data, i);
    if (!(fabs(a - b) <= 1e-3 * (1 + fabs(b))))
      test_fail("element %zu of '%s' is %g; expected %g", i, got->name, a, b);
  }
}

void test_expect_outputs(const kiln_graph *graph, const kiln_tensor *inputs, const kiln_run *run) {
  kiln_arena *arena;
  test_expect_ok(kiln_arena_create(&kiln_system_allocator, &arena));
  kiln_fact *facts = KILN_NEW(arena, kiln_fact, graph->value_count);
  for (size_t id = 0; id < graph->value_count; id++) facts[id] = graph->values[id]->fact;
  for (size_t i = 0; i < graph->input_count; i++)
    facts[graph->inputs[i].value->id] =
        (kiln_fact){inputs[i].type, kiln_shape_of(inputs[i].shape, inputs[i].rank), inputs[i].data};
  for (const kiln_node *node = graph->first; node; node = node->next) evaluate(arena, node, facts);

  size_t count;
  const kiln_tensor *outputs = kiln_run_outputs(run, &count);
  assert_true(count > 0);
  for (size_t i = 0; i < count; i++) {
    const kiln_port *port = graph->outputs;
    while (strcmp(port->name, outputs[i].name) != 0) port++;
    expect_close(&outputs[i], &facts[port->value->id]);
  }
  kiln_arena_destroy(arena);
}
