/* Planning and packing give way to more urgent runs, and a model keeps to its share of threads. */
#include <unistd.h>

#include "support/net.h"

/* Packing takes minutes, until `finish_packing` is set. */
static atomic_size_t parts_packed;
static atomic_bool finish_packing;
enum { PARTS = 100 * 1000 };

static void pack_slowly(const void *argument, size_t part, void *packed) {
  (void)argument, (void)packed;
  if (part == parts_packed) parts_packed++;
  if (!finish_packing) usleep(2000);
}

static kiln_status *plan_with_slow_packing(const kiln_planning *planning, kiln_step *step) {
  const void *packed;
  const kiln_pack_request request = {1, "slow", .bytes = 1, .parts = PARTS, .fill = pack_slowly};
  KILN_TRY(planning->pack(planning, &request, &packed));
  return kiln_op_add.plan(planning, step);
}

static kiln_graph *adding_graph(const kiln_op *add, test_rng *rng) {
  kiln_graph *graph = test_graph();
  kiln_value *x = test_input(graph, "x", KILN_FLOAT32, TEST_SHAPE(-1, 4));
  x = test_apply(graph, &kiln_op_tanh, TEST_VALUES(x));
  x = test_apply(graph, add, TEST_VALUES(x, test_weights(graph, rng, TEST_SHAPE(4))));
  kiln_graph_add_output(graph, "y", x, NULL);
  return graph;
}

static kiln_run *start_packing(kiln_model *model, const kiln_request *request) {
  const size_t before = parts_packed;
  kiln_run *run;
  test_expect_ok(kiln_model_start(model, request, NULL, NULL, &run));
  while (parts_packed == before) usleep(100);
  return run;
}

static void expect_right_result(kiln_model *model, const kiln_tensor *x, kiln_run *run) {
  test_expect_ok(kiln_run_wait(run));
  test_expect_outputs(model->graph, x, run);
  kiln_run_release(run);
}

static void packing_gives_way_and_goes_on_later(void **state) {
  (void)state;
  test_rng rng = {1};
  kiln_op slow = kiln_op_add;
  slow.plan = plan_with_slow_packing;
  kiln_context *context = test_context(1);
  kiln_model *warming = test_model(context, adding_graph(&slow, &rng));
  kiln_model *served = test_model(context, adding_graph(&kiln_op_add, &rng));
  const kiln_tensor x = test_tensor(served->graph->arena, &rng, "x", TEST_SHAPE(3, 4));
  const kiln_request urgent = test_request(&x, 1);
  kiln_request idle = urgent;
  idle.priority = -1;

  kiln_run *packing = start_packing(warming, &idle), *run;
  kiln_run_cancel(packing);
  test_expect_message(kiln_run_wait(packing), "cancelled");
  kiln_run_release(packing);

  idle.timeout_ns = 5000000;
  test_expect_message(kiln_model_run(warming, &idle, &run), "deadline");
  idle.timeout_ns = 0;

  packing = start_packing(warming, &idle);
  test_expect_ok(kiln_model_run(served, &urgent, &run));
  expect_right_result(served, &x, run);
  test_expect_ok(kiln_model_start(served, &urgent, NULL, NULL, &run));
  expect_right_result(served, &x, run);
  assert_true(parts_packed < PARTS);

  finish_packing = true;
  expect_right_result(warming, &x, packing);
  assert_int_equal(parts_packed, PARTS);
  kiln_model_release(warming);
  kiln_model_release(served);
  kiln_context_destroy(context);
}

static atomic_int busy, overlaps;

static kiln_status *watch_for_overlap(const kiln_tile *tile) {
  (void)tile;
  overlaps += ++busy > 1;
  usleep(500);
  busy--;
  return NULL;
}

static kiln_status *plan_many_tiles(const kiln_planning *planning, kiln_step *step) {
  (void)planning;
  *step = (kiln_step){"watch", .phases = {{watch_for_overlap, 100}}};
  return NULL;
}

static void a_run_keeps_to_max_threads(void **state) {
  (void)state;
  test_rng rng = {2};
  kiln_op watched = kiln_op_add;
  watched.plan = plan_many_tiles;
  kiln_context *context = test_context(3);
  kiln_model *model;
  const kiln_model_options options = {sizeof options, .max_threads = 1};
  test_expect_ok(kiln_model_from_graph(context, adding_graph(&watched, &rng), "test",
                                       KILN_SKIP_PASSES, &options, &model));
  const kiln_tensor x = test_tensor(model->graph->arena, &rng, "x", TEST_SHAPE(3, 4));
  const kiln_request request = test_request(&x, 1);
  kiln_run *run;
  test_expect_ok(kiln_model_run(model, &request, &run));
  assert_int_equal(overlaps, 0);
  kiln_run_release(run);
  kiln_model_release(model);
  kiln_context_destroy(context);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(packing_gives_way_and_goes_on_later),
      cmocka_unit_test(a_run_keeps_to_max_threads),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
