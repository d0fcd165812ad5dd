/* A small batch is split among threads once, and nobody can tell but by the clock. */
#include <string.h>

#include "support/net.h"

enum { WIDTH = 48, LAYERS = 6 };
static const float poison = 1000;

/* Relu, which notes the most rows that it has seen at once, and names the row that holds poison. */
static kiln_op spy;
static atomic_size_t most_rows;

static kiln_status *spy_on(const kiln_call *call) {
  const size_t rows = kiln_view_rows(call->in);
  for (size_t seen = most_rows; seen < rows;) atomic_compare_exchange_weak(&most_rows, &seen, rows);
  for (size_t row = 0; row < rows; row++)
    if (((const float *)call->in->data)[row * WIDTH] == poison)
      return kiln_invalid("poison in row %zu", row);
  return kiln_op_relu.reference(call);
}

static int make_spy(void **state) {
  (void)state;
  spy = kiln_op_relu;
  spy.plan = NULL;
  spy.reference = spy_on;
  return 0;
}

/* It has an input that all rows share, views, and outputs that are inputs or lie in another. */
static kiln_graph *tower(test_rng *rng, bool mixes_rows) {
  kiln_graph *graph = test_graph();
  kiln_value *input = test_input(graph, "x", KILN_FLOAT32, TEST_SHAPE(-1, WIDTH));
  kiln_value *shift = test_input(graph, "shift", KILN_FLOAT32, TEST_SHAPE(WIDTH));
  kiln_value *x = test_apply(graph, &spy, TEST_VALUES(input));
  for (int i = 0; i < LAYERS; i++) {
    kiln_value *weights = test_weights(graph, rng, TEST_SHAPE(WIDTH, WIDTH / 2));
    kiln_value *half = test_apply(graph, &kiln_op_matmul, TEST_VALUES(x, weights));
    half = test_apply(graph, &kiln_op_sigmoid, TEST_VALUES(half));
    x = test_apply_on_axis(graph, &kiln_op_concat, 1,
                           TEST_VALUES(half, test_slice(graph, x, 1, 0, WIDTH / 2)));
    x = test_apply(graph, &kiln_op_mul, TEST_VALUES(x, shift));
  }
  x = test_apply_on_axis(graph, &kiln_op_softmax, mixes_rows ? 0 : 1, TEST_VALUES(x));
  kiln_graph_add_output(graph, "y", x, NULL);
  kiln_graph_add_output(graph, "part", test_slice(graph, x, 1, 3, 4), NULL);
  kiln_graph_add_output(graph, "same", test_apply(graph, &kiln_op_identity, TEST_VALUES(x)), NULL);
  kiln_graph_add_output(graph, "echo", test_apply(graph, &kiln_op_identity, TEST_VALUES(input)),
                        NULL);
  return graph;
}

typedef struct trial {
  kiln_context *context;
  kiln_model *model;
  kiln_tensor inputs[2];
  kiln_request request;
} trial;

static void set_up(trial *t, int threads, int64_t rows, bool mixes_rows) {
  test_rng rng = {(uint64_t)rows};
  t->context = test_context(threads);
  t->model = test_model(t->context, tower(&rng, mixes_rows));
  kiln_arena *arena = t->model->graph->arena;
  t->inputs[0] = test_tensor(arena, &rng, "x", TEST_SHAPE(rows, WIDTH));
  t->inputs[1] = test_tensor(arena, &rng, "shift", TEST_SHAPE(WIDTH));
  t->request = test_request(t->inputs, 2);
}

static void tear_down(trial *t) {
  kiln_model_release(t->model);
  kiln_context_destroy(t->context);
}

/* Returns the most rows that a step had. */
static size_t run_and_check(trial *t, kiln_run **run) {
  most_rows = 0;
  test_expect_ok(kiln_model_run(t->model, &t->request, run));
  const size_t rows = most_rows;
  test_expect_outputs(t->model->graph, t->inputs, *run);
  return rows;
}

static void bands_give_the_batch_s_result_every_time(void **state) {
  (void)state;
  const int64_t batches[] = {240, 241, 311};
  for (int threads = 2; threads <= 4; threads++) {
    trial t;
    const int64_t rows = batches[threads - 2];
    set_up(&t, threads, rows, false);
    kiln_run *first, *again;
    assert_in_range(run_and_check(&t, &first), 1, kiln_div_up((size_t)rows, 2));
    for (int i = 0; i < 20; i++) {
      t.request.profile = i % 2;
      test_expect_ok(kiln_model_run(t.model, &t.request, &again));
      const kiln_tensor *a = kiln_run_outputs(first, NULL), *b = kiln_run_outputs(again, NULL);
      assert_memory_equal(a->data, b->data, a->bytes);
      kiln_run_release(again);
    }
    kiln_run_release(first);
    tear_down(&t);
  }
}

static void a_batch_whose_rows_meet_stays_whole(void **state) {
  (void)state;
  trial t;
  set_up(&t, 2, 240, true);
  kiln_run *run;
  assert_int_equal(run_and_check(&t, &run), 240);
  kiln_run_release(run);
  tear_down(&t);
}

static void errors_and_layers_speak_of_the_whole_batch(void **state) {
  (void)state;
  trial t;
  set_up(&t, 2, 241, false);
  kiln_run *run;
  float *cell = (float *)t.inputs[0].data + 200 * WIDTH;
  *cell = poison;
  test_expect_message(kiln_model_run(t.model, &t.request, &run), "poison in row 200");

  *cell = 0;
  t.request.profile = true;
  assert_in_range(run_and_check(&t, &run), 1, 121);
  uint64_t multiply_adds = 0, end_ns = 0;
  const kiln_layer *layer;
  for (size_t i = 0; (layer = kiln_run_layer(run, i)); i++) {
    assert_int_equal(layer->shape[0], 241);
    assert_int_equal(layer->calls, 1);
    assert_true(layer->start_ns >= end_ns);
    end_ns = layer->start_ns + layer->duration_ns;
    if (strcmp(layer->op, "MatMul") == 0) multiply_adds += layer->multiply_adds;
  }
  assert_int_equal(multiply_adds, LAYERS * 241 * WIDTH * WIDTH / 2);
  kiln_run_release(run);
  tear_down(&t);
}

static void every_band_has_its_slices(void **state) {
  (void)state;
  trial t;
  set_up(&t, 2, 241, false);
  t.request.trace = true;
  kiln_run *run;
  assert_in_range(run_and_check(&t, &run), 1, 121);
  uint64_t products = 0;
  const kiln_slice *slice;
  for (size_t i = 0; (slice = kiln_run_slice(run, i)); i++) {
    assert_int_equal(slice->first_layer, slice->last_layer);
    products += strcmp(kiln_run_layer(run, slice->last_layer)->op, "MatMul") == 0;
  }
  assert_int_equal(products % LAYERS, 0);
  assert_true(products >= 2 * LAYERS);
  kiln_run_release(run);

  t.request.trace = false;
  run_and_check(&t, &run);
  assert_null(kiln_run_slice(run, 0));
  kiln_run_release(run);
  tear_down(&t);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(bands_give_the_batch_s_result_every_time),
      cmocka_unit_test(a_batch_whose_rows_meet_stays_whole),
      cmocka_unit_test(errors_and_layers_speak_of_the_whole_batch),
      cmocka_unit_test(every_band_has_its_slices),
  };
  return cmocka_run_group_tests(tests, make_spy, NULL);
}
