/* The engine on a caller's allocator: one that counts, and one that fails. */
#include <string.h>

#include "graph/body.h"
#include "graph/join.h"
#include "support/net.h"

typedef struct meter {
  atomic_size_t calls, bytes;
  size_t failing_call; /* from 1; 0 for none */
  bool keeps_failing;
} meter;

static void *allocate(void *user, size_t bytes, size_t alignment) {
  meter *m = user;
  const size_t call = ++m->calls;
  if (m->failing_call && (m->keeps_failing ? call >= m->failing_call : call == m->failing_call))
    return NULL;
  m->bytes += bytes;
  return kiln_system_allocator.allocate(NULL, bytes, alignment);
}

static void release(void *user, void *memory, size_t bytes) {
  ((meter *)user)->bytes -= bytes;
  kiln_system_allocator.release(NULL, memory, bytes);
}

enum { CHANNELS = 8, SIDE = 20, BATCH = 2 };

static kiln_status *add(kiln_graph *graph, const kiln_op *op, kiln_value *const *inputs, int count,
                        kiln_value **out) {
  kiln_node *node = kiln_graph_add_node(graph, NULL, op, op->name, inputs, count, 1);
  *out = node->outputs[0];
  return kiln_node_infer(node);
}

/* Joins what a loop appends: the negative of `x`, 30 times. */
static kiln_status *repeat(kiln_graph *graph, kiln_value *x, kiln_value **out) {
  kiln_value *yes = kiln_graph_add_scalar(graph, KILN_BOOL, 1), *empty, *item, *longer;
  KILN_TRY(add(graph, &kiln_op_sequence_construct, NULL, 0, &empty));
  const kiln_fact list = kiln_sequence_fact(&x->fact);
  kiln_value *const arguments[] = {kiln_graph_add_argument(graph, &(kiln_fact){KILN_INT64}),
                                   kiln_graph_add_argument(graph, &list)};
  KILN_TRY(add(graph, &kiln_op_neg, TEST_VALUES(x), &item));
  KILN_TRY(add(graph, &kiln_op_sequence_insert, TEST_VALUES(arguments[1], item), &longer));
  kiln_outline nodes = {graph, empty->producer, arguments, (kiln_value *const[]){yes, longer}, 2,
                        2};
  kiln_graph *body = kiln_graph_outline(graph->arena, &nodes);
  kiln_node *loop = kiln_graph_add_node(
      graph, NULL, &kiln_op_loop, "loop",
      TEST_VALUES(kiln_graph_add_scalar(graph, KILN_INT64, 30), yes, empty, x), 1);
  kiln_attr_set(loop, &(kiln_attr){"body", KILN_ATTR_GRAPH, .graph = body});
  KILN_TRY(kiln_node_infer(loop));
  return add(graph, &kiln_op_concat_from_sequence, TEST_VALUES(loop->outputs[0]), out);
}

/* Has passes to run, weights to pack, a shape to compute, and for "where" more stretches. */
static kiln_status *build(void *argument) {
  kiln_graph *graph = argument;
  kiln_value *y = test_input(graph, "x", KILN_FLOAT32, TEST_SHAPE(-1, CHANNELS, SIDE, SIDE));
  const kiln_shape filter = kiln_shape_of((const int64_t[]){CHANNELS, CHANNELS, 3, 3}, 4);
  kiln_value *weights, *shape, *where;
  void *data;
  KILN_TRY(kiln_graph_new_constant(graph, KILN_FLOAT32, &filter, &weights, &data));
  for (int i = 0; i < CHANNELS * CHANNELS * 9; i++) ((float *)data)[i] = (float)(i % 7 - 3);
  for (int layer = 0; layer < 3; layer++) {
    KILN_TRY(add(graph, &kiln_op_conv, TEST_VALUES(y, weights), &y));
    KILN_TRY(add(graph, &kiln_op_relu, TEST_VALUES(y), &y));
  }
  KILN_TRY(add(graph, &kiln_op_shape, TEST_VALUES(y), &shape));
  KILN_TRY(add(graph, &kiln_op_non_zero, TEST_VALUES(y), &where));
  KILN_TRY(repeat(graph, where, &where));
  kiln_graph_add_output(graph, "y", y, NULL);
  kiln_graph_add_output(graph, "shape", shape, NULL);
  kiln_graph_add_output(graph, "where", where, NULL);
  return NULL;
}

typedef struct engine {
  kiln_context *context;
  kiln_model *model;
} engine;

static kiln_status *open_engine(meter *m, engine *e) {
  const kiln_context_options options = {sizeof options, 2, NULL, {allocate, release, m}};
  KILN_TRY(kiln_context_create(&options, &e->context));
  kiln_graph *graph;
  KILN_TRY(kiln_graph_create(&e->context->allocator, &graph));
  kiln_status *status = kiln_arena_guard(graph->arena, build, graph);
  if (!status)
    return kiln_model_from_graph(e->context, graph, "", KILN_RUN_PASSES, NULL, &e->model);
  kiln_graph_destroy(graph);
  return status;
}

static void close_engine(const meter *m, const engine *e) {
  kiln_model_release(e->model);
  kiln_context_destroy(e->context);
  assert_int_equal(m->bytes, 0);
}

/* Gives a hash of the first `output_count` outputs. */
static kiln_status *infer(const engine *e, bool blocking, size_t output_count, uint64_t *hash) {
  static float pixels[BATCH * CHANNELS * SIDE * SIDE];
  for (size_t i = 0; i < KILN_COUNT(pixels); i++) pixels[i] = (float)(i % 5) - 2;
  const kiln_tensor x = {"x",    KILN_FLOAT32, 4, {BATCH, CHANNELS, SIDE, SIDE},
                         pixels, sizeof pixels};
  const kiln_tensor wanted[] = {{"y"}, {"shape"}, {"where"}};
  const kiln_request request = {sizeof request, NULL, &x, 1, wanted, output_count, .profile = true};
  kiln_run *run;
  KILN_TRY(blocking ? kiln_model_run(e->model, &request, &run)
                    : kiln_model_start(e->model, &request, NULL, NULL, &run));
  kiln_status *status = kiln_run_wait(run);
  const kiln_tensor *outputs = kiln_run_outputs(run, &output_count);
  *hash = 0;
  for (size_t i = 0; i < output_count; i++)
    *hash = kiln_hash(outputs[i].data, outputs[i].bytes, *hash);
  kiln_run_release(run);
  return status;
}

static void a_planned_run_allocates_nothing(void **state) {
  (void)state;
  meter m = {0};
  engine e = {0};
  uint64_t hash;
  test_expect_ok(open_engine(&m, &e));
  test_expect_ok(infer(&e, true, 2, &hash));
  const size_t calls = m.calls;
  for (int i = 0; i < 100; i++) test_expect_ok(infer(&e, i % 2, 2, &hash));
  assert_int_equal(m.calls, calls);
  close_engine(&m, &e);
}

/* Returns how many allocations were asked for. */
static size_t survive(size_t failing_call, bool keeps_failing, uint64_t want) {
  meter m = {.failing_call = failing_call, .keeps_failing = keeps_failing};
  engine e = {0};
  uint64_t hash = 0;
  kiln_status *status = open_engine(&m, &e);
  if (!status) status = infer(&e, failing_call % 2, 3, &hash);
  const size_t calls = m.calls;
  if (status) {
    assert_int_equal(kiln_status_code(status), KILN_RESOURCE_EXHAUSTED);
    test_expect_message(status, "out of memory");
    m.failing_call = 0;
    if (e.model) test_expect_ok(infer(&e, true, 3, &hash));
  }
  if (e.model) assert_int_equal(hash, want);
  close_engine(&m, &e);
  return calls;
}

static void any_allocation_may_fail(void **state) {
  (void)state;
  meter m = {0};
  engine e = {0};
  uint64_t want = 0;
  test_expect_ok(open_engine(&m, &e));
  test_expect_ok(infer(&e, true, 3, &want));
  close_engine(&m, &e);
  for (size_t call = 1; call <= m.calls; call++) {
    assert_true(survive(call, false, want) >= call);
    assert_true(survive(call, true, want) >= call);
  }
}

static void a_block_shrinks_after_one_big_request(void **state) {
  (void)state;
  kiln_block_source source = {&kiln_system_allocator};
  kiln_block block = {0};
  test_expect_ok(kiln_block_fit(&source, &block, 4 * KILN_HUGE_PAGE));
  test_expect_ok(kiln_block_fit(&source, &block, 1000));
  assert_int_equal(source.bytes, 4 * KILN_HUGE_PAGE);
  for (int i = 0; i < 100; i++) test_expect_ok(kiln_block_fit(&source, &block, 1000));
  assert_int_equal(source.bytes, 1000);
  kiln_block_free(&source, &block);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_planned_run_allocates_nothing),
      cmocka_unit_test(any_allocation_may_fail),
      cmocka_unit_test(a_block_shrinks_after_one_big_request),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
