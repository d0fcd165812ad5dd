/* kiln.h as an embedder uses it. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernels/gemm.h"
#include "support/net.h"

/* y = x W + z and t = tanh(x), where x is [n,4] and z is [n,8]. */
static kiln_graph *two_by_two(test_rng *rng) {
  kiln_graph *graph = test_graph();
  kiln_value *x = test_input(graph, "x", KILN_FLOAT32, TEST_SHAPE(-1, 4));
  kiln_value *z = test_input(graph, "z", KILN_FLOAT32, TEST_SHAPE(-1, 8));
  kiln_value *w = test_weights(graph, rng, TEST_SHAPE(4, 8));
  kiln_value *product = test_apply(graph, &kiln_op_matmul, TEST_VALUES(x, w));
  kiln_graph_add_output(graph, "y", test_apply(graph, &kiln_op_add, TEST_VALUES(product, z)), NULL);
  kiln_graph_add_output(graph, "t", test_apply(graph, &kiln_op_tanh, TEST_VALUES(x)), NULL);
  return graph;
}

typedef struct fixture {
  kiln_context *context;
  kiln_model *model;
  kiln_arena *arena;
  test_rng rng;
  kiln_tensor in[2];
  kiln_request request;
} fixture;

static void make_inputs(fixture *f, int64_t rows, kiln_tensor *in) {
  in[0] = test_tensor(f->arena, &f->rng, "x", TEST_SHAPE(rows, 4));
  in[1] = test_tensor(f->arena, &f->rng, "z", TEST_SHAPE(rows, 8));
}

static int set_up(void **state) {
  static fixture f;
  f = (fixture){.context = test_context(2), .rng = {5}};
  f.model = test_model(f.context, two_by_two(&f.rng));
  test_expect_ok(kiln_arena_create(&kiln_system_allocator, &f.arena));
  make_inputs(&f, 3, f.in);
  f.request = test_request(f.in, 2);
  *state = &f;
  return 0;
}

static int tear_down(void **state) {
  fixture *f = *state;
  kiln_model_release(f->model);
  kiln_context_destroy(f->context);
  kiln_arena_destroy(f->arena);
  return 0;
}

static void expect_refusal(kiln_model *model, kiln_request request, const char *message) {
  kiln_run *run;
  test_expect_message(kiln_model_run(model, &request, &run), message);
  assert_null(run);
}

static void expect_success(const fixture *f, kiln_request request) {
  kiln_run *run;
  test_expect_ok(kiln_model_run(f->model, &request, &run));
  test_expect_outputs(f->model->graph, f->in, run);
  kiln_run_release(run);
}

static void the_signature_describes_the_tensors(void **state) {
  const fixture *f = *state;
  const kiln_signature *signature = kiln_model_signature(f->model, 0);
  assert_null(kiln_model_signature(f->model, 1));
  assert_string_equal(signature->name, "serving_default");
  assert_true(signature->input_count == 2 && signature->output_count == 2);
  const kiln_tensor_info *y = &signature->outputs[0];
  assert_string_equal(y->name, "y");
  assert_string_equal(kiln_dims_label(y->shape, y->rank).text, "[-1,8]");
  assert_string_equal(y->dim_names[0], "n");
  assert_null(y->dim_names[1]);
}

static void inputs_match_by_name_or_position(void **state) {
  const fixture *f = *state;
  kiln_tensor in[] = {f->in[1], f->in[0]};
  expect_success(f, test_request(in, 2));
  in[0] = f->in[0];
  in[1] = f->in[1];
  in[0].name = in[1].name = NULL;
  expect_success(f, test_request(in, 2));
}

static void bad_inputs_are_named_with_what_was_expected(void **state) {
  const fixture *f = *state;
  void *data = f->in[1].data;
  const struct {
    kiln_tensor z;
    const char *message;
  } cases[] = {
      {{"Z"}, "unknown input 'Z': the model's inputs are 'x', 'z'"},
      {{"x"}, "input 'x' is given twice"},
      {{"z", KILN_INT32}, "input 'z' has type int32, but the model expects float32"},
      {{"z", (kiln_type)99}, "but the model expects float32"},
      {{"z", KILN_FLOAT32, 9}, "input 'z' has rank 9"},
      {{"z", KILN_FLOAT32, 1, {24}}, "input 'z' has shape [24], but the model expects [n,8]"},
      {{"z", KILN_FLOAT32, 2, {3, 7}}, "input 'z' has shape [3,7], but the model expects [n,8]"},
      {{"z", KILN_FLOAT32, 2, {-3, 8}}, "negative"},
      {{"z", KILN_FLOAT32, 2, {INT64_MAX, 8}}, "input 'z'"},
      {{"z", KILN_FLOAT32, 2, {3, 8}, data, 24}, "24 bytes of data, but float32 [3,8] takes 96"},
      {{"z", KILN_FLOAT32, 2, {3, 8}, NULL, 96}, "the data of input 'z' is NULL"},
      {{"z", KILN_FLOAT32, 2, {2, 8}, (char *)data + 1, 64}, "not aligned"},
      {{"z", KILN_FLOAT32, 2, {2, 8}, data, 64},
       "dimension 'n' is 3 in input 'x' [3,4], but 2 in input 'z' [2,8]"},
  };
  for (size_t i = 0; i < KILN_COUNT(cases); i++)
    expect_refusal(f->model, test_request((kiln_tensor[]){f->in[0], cases[i].z}, 2),
                   cases[i].message);
  expect_refusal(f->model, test_request(f->in, 1), "input 'z' is missing: the model's inputs are");
  expect_refusal(f->model, test_request((kiln_tensor[]){f->in[0], f->in[1], {0}}, 3),
                 "no input number 3");
  expect_refusal(f->model, (kiln_request){0}, "set it to sizeof(kiln_request)");
  expect_refusal(f->model, (kiln_request){sizeof(kiln_request), "other"}, "'serving_default'");
  expect_success(f, f->request);
}

static void bad_outputs_are_named_with_what_was_expected(void **state) {
  const fixture *f = *state;
  float buffer[40];
  const struct {
    kiln_tensor outputs[2];
    const char *message;
  } cases[] = {
      {{{"t"}, {"x"}}, "unknown output 'x': the model's outputs are 'y', 't'"},
      {{{"t"}, {"t"}}, "output 't' is asked for twice"},
      {{{"t"}, {"y", .data = buffer, .bytes = 95}}, "95 bytes, but float32 [3,8] takes 96"},
      {{{"t"}, {"y", .data = f->in[1].data, .bytes = 96}}, "overlaps an input"},
      {{{"t", .data = buffer, .bytes = 48}, {"y", .data = buffer + 11, .bytes = 96}},
       "overlaps another output's"},
  };
  kiln_request request = f->request;
  request.output_count = 2;
  for (size_t i = 0; i < KILN_COUNT(cases); i++) {
    request.outputs = cases[i].outputs;
    expect_refusal(f->model, request, cases[i].message);
  }
}

static void an_optional_input_falls_back_to_its_constant(void **state) {
  fixture *f = *state;
  kiln_graph *graph = two_by_two(&f->rng);
  graph->inputs[1].fallback = test_weights(graph, &f->rng, TEST_SHAPE(3, 8));
  kiln_model_release(f->model);
  f->model = test_model(f->context, graph);
  assert_true(kiln_model_signature(f->model, 0)->inputs[1].optional);
  expect_success(f, f->request);
  f->in[1].data = (void *)graph->inputs[1].fallback->fact.data;
  expect_success(f, test_request(f->in, 1));
}

static void outputs_may_be_inputs_constants_or_each_other(void **state) {
  fixture *f = *state;
  kiln_graph *graph = two_by_two(&f->rng);
  kiln_graph_add_output(graph, "x again", graph->inputs[0].value, NULL);
  kiln_graph_add_output(graph, "y again", graph->outputs[0].value, NULL);
  kiln_graph_add_output(graph, "constant", test_weights(graph, &f->rng, TEST_SHAPE(2)), NULL);
  kiln_model_release(f->model);
  f->model = test_model(f->context, graph);
  expect_success(f, f->request);
  kiln_run *run;
  test_expect_ok(kiln_model_run(f->model, &f->request, &run));
  const kiln_tensor *outputs = kiln_run_outputs(run, NULL);
  assert_ptr_not_equal(outputs[2].data, f->in[0].data);
  assert_ptr_not_equal(outputs[3].data, outputs[0].data);
  kiln_run_release(run);
}

static void string_outputs_outlive_the_inputs(void **state) {
  const fixture *f = *state;
  kiln_graph *graph = test_graph();
  kiln_value *x = test_input(graph, "x", KILN_STRING, TEST_SHAPE(-1));
  kiln_graph_add_output(graph, "same", test_apply(graph, &kiln_op_identity, TEST_VALUES(x)), NULL);
  kiln_graph_add_output(graph, "twice",
                        test_apply_on_axis(graph, &kiln_op_concat, 0, TEST_VALUES(x, x)), NULL);
  kiln_model *model = test_model(f->context, graph);
  char word[] = "it’s\0ok";
  kiln_string words[] = {{NULL, 0}, {word, sizeof word}};
  const kiln_tensor in = {"x", KILN_STRING, 1, {2}, words, sizeof words};
  const kiln_request request = test_request(&in, 1);
  kiln_run *run;
  test_expect_ok(kiln_model_run(model, &request, &run));
  memset(word, 0, sizeof word);
  for (size_t i = 0; i < 2; i++) {
    const kiln_string *last_two = (const kiln_string *)kiln_run_outputs(run, NULL)[i].data + 2 * i;
    assert_true(last_two[0].size == 0 && last_two[1].size == sizeof word);
    assert_memory_equal(last_two[1].data, "it’s\0ok", sizeof word);
  }
  kiln_run_release(run);
  words[0].size = 1;
  expect_refusal(model, request, "the data of string 0 of input 'x' is NULL");
  kiln_model_release(model);
}

static kiln_status *load_with(fixture *f, kiln_model_options options, kiln_model **out) {
  options.struct_size = sizeof options;
  return kiln_model_from_graph(f->context, two_by_two(&f->rng), "", KILN_RUN_PASSES, &options, out);
}

static void options_that_do_not_exist_are_refused(void **state) {
  fixture *f = *state;
  kiln_model *model;
  test_expect_message(load_with(f, (kiln_model_options){.precision = "int8"}, &model), "'f32' or");
  test_expect_message(load_with(f, (kiln_model_options){.device = "gpu"}, &model), "'cpu'");
  test_expect_message(load_with(f, (kiln_model_options){.max_threads = -1}, &model), "at least 0");

  kiln_context *context;
  struct {
    kiln_context_options known;
    size_t later;
  } options = {{sizeof options, .threads = -1}};
  test_expect_message(kiln_context_create(&options.known, &context), "threads is -1");
  options.known = (kiln_context_options){sizeof options, 1, "sse"};
  test_expect_message(kiln_context_create(&options.known, &context), "avx2");
  options.known.max_isa = "portable";
  test_expect_ok(kiln_context_create(&options.known, &context));
  assert_string_equal(kiln_context_isa(context), "portable");
  kiln_context_destroy(context);
  options.later = 1;
  test_expect_message(kiln_context_create(&options.known, &context), "does not have");
}

static void a_run_past_the_memory_limit_is_refused_before_allocating(void **state) {
  fixture *f = *state;
  kiln_model *model;
  test_expect_ok(load_with(f, (kiln_model_options){.max_run_bytes = 40000}, &model));
  make_inputs(f, 1000, f->in);
  expect_refusal(model, f->request, "at least 48000 bytes of memory, but the limit");
  kiln_memory memory = {sizeof memory};
  kiln_model_memory(model, &memory);
  assert_int_equal(memory.activation_bytes, 0);
  kiln_model_release(model);
}

static void the_profile_tells_what_ran(void **state) {
  fixture *f = *state;
  kiln_graph *graph = two_by_two(&f->rng);
  kiln_op untuned = kiln_op_atan;
  untuned.plan = NULL;
  kiln_value *slow = test_apply(graph, &untuned, TEST_VALUES(graph->outputs[0].value));
  kiln_graph_add_output(graph, "slow", slow, NULL);
  kiln_model *model = test_model(f->context, graph);
  f->request.outputs = &(kiln_tensor){"slow"};
  f->request.output_count = 1;
  f->request.profile = true;
  kiln_run *run;
  test_expect_ok(kiln_model_run(model, &f->request, &run));
  kiln_model_release(model); /* the run keeps it */
  const kiln_layer *product = kiln_run_layer(run, 0), *last = kiln_run_layer(run, 2);
  assert_null(kiln_run_layer(run, 3));
  assert_string_equal(product->op, "MatMul");
  assert_string_equal(product->isa, kiln_context_isa(f->context));
  assert_string_equal(product->precision, "f32");
  assert_int_equal(product->multiply_adds, 3 * 4 * 8);
  assert_int_equal(product->bytes, (3 * 4 + 4 * 8 + 3 * 8) * sizeof(float));
  assert_null(product->reason);
  assert_string_equal(last->kernel, "reference");
  assert_non_null(last->reason);
  assert_true(last->start_ns >= product->start_ns + product->duration_ns);
  kiln_run_release(run);
}

/* ---- Threads ---- */

enum { CALLERS = 6, SHAPES = 8 };

typedef struct crowd {
  kiln_model *model;
  kiln_tensor in[SHAPES][2];
  kiln_run *alone[SHAPES];
  atomic_int turn, wrong;
} crowd;

static void call_in_turn(void *argument) {
  crowd *c = argument;
  for (int turn; (turn = c->turn++) < 40 * SHAPES;) {
    const kiln_request request = test_request(c->in[turn % SHAPES], 2);
    kiln_run *run;
    kiln_status *status = turn % 3 ? kiln_model_run(c->model, &request, &run)
                                   : kiln_model_start(c->model, &request, NULL, NULL, &run);
    if (!status && turn % 15 != 0) {
      status = kiln_run_wait(run);
      const kiln_tensor *want = kiln_run_outputs(c->alone[turn % SHAPES], NULL);
      c->wrong += status || memcmp(kiln_run_outputs(run, NULL)->data, want->data, want->bytes) != 0;
    }
    c->wrong += status != NULL;
    kiln_run_release(run); /* some are still in flight */
  }
}

static void concurrent_runs_repeat_bit_for_bit(void **state) {
  fixture *f = *state;
  test_rng same_weights = {5};
  crowd c = {test_model(f->context, two_by_two(&same_weights))};
  for (int i = 0; i < SHAPES; i++) {
    make_inputs(f, 1 + 700 * i, c.in[i]);
    const kiln_request request = test_request(c.in[i], 2);
    test_expect_ok(kiln_model_run(f->model, &request, &c.alone[i]));
  }
  kiln_thread threads[CALLERS];
  for (int i = 0; i < CALLERS; i++)
    test_expect_ok(kiln_thread_start(&threads[i], "caller", call_in_turn, &c));
  for (int i = 0; i < CALLERS; i++) kiln_thread_join(&threads[i]);
  assert_int_equal(c.wrong, 0);
  for (int i = 0; i < SHAPES; i++) kiln_run_release(c.alone[i]);
  kiln_model_release(c.model);
}

typedef struct relay {
  fixture *f;
  int left;
  atomic_int good;
  atomic_bool over;
} relay;

static void release_and_start_another(void *user, kiln_run *run) {
  relay *r = user;
  size_t count = 0;
  r->good += !kiln_run_wait(run) && kiln_run_outputs(run, &count) && count == 2;
  kiln_run_release(run);
  if (--r->left == 0 ||
      kiln_model_start(r->f->model, &r->f->request, release_and_start_another, r, &run))
    r->over = true;
}

static void a_callback_may_release_its_run_and_start_another(void **state) {
  relay r = {*state, 50};
  kiln_run *run;
  test_expect_ok(kiln_model_start(r.f->model, &r.f->request, release_and_start_another, &r, &run));
  while (!r.over) usleep(100);
  assert_int_equal(r.good, 50);
}

static kiln_status *crawl(const kiln_tile *tile) {
  (void)tile;
  usleep(100);
  return NULL;
}

static kiln_status *plan_days_of_work(const kiln_planning *planning, kiln_step *step) {
  (void)planning;
  *step = (kiln_step){"crawl", .phases = {{crawl, UINT32_MAX}}};
  return NULL;
}

static void count_call(void *calls, kiln_run *run) {
  (void)run;
  ++*(int *)calls;
}

static void runs_stop_at_their_deadline_or_when_cancelled(void **state) {
  fixture *f = *state;
  kiln_op endless = kiln_op_tanh;
  endless.plan = plan_days_of_work;
  kiln_graph *graph = two_by_two(&f->rng);
  kiln_value *never = test_apply(graph, &endless, TEST_VALUES(graph->inputs[0].value));
  kiln_graph_add_output(graph, "never", never, NULL);
  kiln_model *model = test_model(f->context, graph);

  kiln_request request = f->request;
  request.timeout_ns = 2000000;
  expect_refusal(model, request, "deadline");

  int calls = 0;
  kiln_run *run;
  request.timeout_ns = UINT64_MAX;
  request.priority = -1;
  test_expect_ok(kiln_model_start(model, &request, count_call, &calls, &run));
  expect_success(f, f->request);
  kiln_run_cancel(run);
  for (int i = 0; i < 2; i++) {
    kiln_status *status = kiln_run_wait(run);
    assert_int_equal(kiln_status_code(status), KILN_CANCELLED);
    kiln_status_free(status);
  }
  assert_null(kiln_run_outputs(run, NULL));
  kiln_run_release(run);

  test_expect_ok(kiln_model_start(model, &request, count_call, &calls, &run));
  kiln_run_release(run);
  assert_int_equal(calls, 2);
  kiln_model_release(model);
}

/* ---- Kernel sets ---- */

static void pack_zeros(kiln_matrix source, size_t rows, size_t columns, float *panel) {
  (void)source;
  memset(panel, 0, rows * columns * sizeof *panel);
}

static void keep_line(void *text, kiln_log_level level, const char *line) {
  if (level == KILN_LOG_ERROR) kiln_text_puts(text, line);
}

static void a_faulty_kernel_set_steps_down_loudly(void **state) {
  const fixture *f = *state;
  const kiln_kernels *sound = f->context->kernels;
  kiln_gemm_kernels gemm = *sound->gemm;
  gemm.pack = pack_zeros;
  kiln_kernels faulty = *sound;
  faulty.name = "faulty";
  faulty.gemm = &gemm;
  kiln_text log = {0};
  f->context->log = (kiln_log_sink){keep_line, &log};
  test_expect_message(
      kiln_context_choose_kernels(f->context, (const kiln_kernels *[]){&faulty, NULL}),
      "no kernel set");
  test_expect_ok(
      kiln_context_choose_kernels(f->context, (const kiln_kernels *[]){&faulty, sound, NULL}));
  assert_string_equal(kiln_context_isa(f->context), sound->name);
  assert_non_null(strstr(kiln_text_string(&log), "the faulty kernels gave a wrong result"));
  kiln_text_free(&log);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(the_signature_describes_the_tensors),
      TEST(inputs_match_by_name_or_position),
      TEST(bad_inputs_are_named_with_what_was_expected),
      TEST(bad_outputs_are_named_with_what_was_expected),
      TEST(an_optional_input_falls_back_to_its_constant),
      TEST(outputs_may_be_inputs_constants_or_each_other),
      TEST(string_outputs_outlive_the_inputs),
      TEST(options_that_do_not_exist_are_refused),
      TEST(a_run_past_the_memory_limit_is_refused_before_allocating),
      TEST(the_profile_tells_what_ran),
      TEST(concurrent_runs_repeat_bit_for_bit),
      TEST(a_callback_may_release_its_run_and_start_another),
      TEST(runs_stop_at_their_deadline_or_when_cancelled),
      TEST(a_faulty_kernel_set_steps_down_loudly),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
