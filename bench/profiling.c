/* Usage: profiling MODEL ENGINE THREADS SECONDS
 * Runs one model with and without a profile in turn, and prints the milliseconds of each pair. */
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/sample_inputs.h"

static void check(kiln_status *status) {
  if (!status) return;
  fprintf(stderr, "%s\n", kiln_status_message(status));
  exit(1);
}

static kiln_status *make_inputs(void *inputs) {
  KILN_TRY(kiln_inputs_add_default_shapes(inputs));
  return kiln_inputs_generate(inputs);
}

static double time_run(kiln_model *model, const kiln_inputs *inputs, bool profile) {
  const kiln_request request = {sizeof request, .inputs = inputs->tensors,
                                .input_count = inputs->count, .profile = profile};
  const uint64_t start = kiln_now_ns();
  kiln_run *run;
  check(kiln_model_run(model, &request, &run));
  if (profile && !kiln_run_layer(run, 0)) check(kiln_invalid("the run has no profile"));
  kiln_run_release(run);
  return (double)(kiln_now_ns() - start) / 1e6;
}

int main(int argc, char **argv) {
  if (argc != 5) check(kiln_invalid("usage: profiling MODEL ENGINE THREADS SECONDS"));
  const kiln_context_options threads = {sizeof threads, (int)strtol(argv[3], NULL, 10)};
  const kiln_model_options engine = {sizeof engine, argv[2]};
  kiln_context *context;
  kiln_model *model;
  check(kiln_context_create(&threads, &context));
  check(kiln_model_load(context, argv[1], &engine, &model));
  kiln_inputs inputs = {.signature = kiln_model_signature(model, 0)};
  check(kiln_arena_create(&kiln_system_allocator, &inputs.arena));
  check(kiln_arena_guard(inputs.arena, make_inputs, &inputs));

  time_run(model, &inputs, false);
  time_run(model, &inputs, true);
  const uint64_t end = kiln_now_ns() + (uint64_t)(1e9 * strtod(argv[4], NULL));
  while (kiln_now_ns() < end) {
    const double off = time_run(model, &inputs, false);
    printf("%g %g\n", off, time_run(model, &inputs, true));
  }
  kiln_arena_destroy(inputs.arena);
  kiln_model_release(model);
  kiln_context_destroy(context);
  return 0;
}
