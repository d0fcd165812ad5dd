/* kiln bench --sweep: the config that serves the most requests within a bound on latency. */
#include "base/cpu.h"
#include "cli/bench.h"
#include "serve/topology.h"
#include "tools/sweep/sweep.h"
#include "tools/table.h"

/* With its threads placed as the server's would be. */
static kiln_status *open_trial(kiln_invocation *invocation, kiln_trial *out) {
  kiln_context_options *options = &invocation->context_options;
  cpu_set_t allowed;
  if (!sched_getaffinity(0, sizeof allowed, &allowed))
    kiln_place_threads(invocation->arena, &allowed,
                       options->threads ? options->threads : kiln_cpu_count(), options);
  KILN_TRY(kiln_cli_open_full_trial(invocation, out));
  kiln_trial_settings *settings = invocation->settings;
  if (!out->inputs.signature->batch_dependence || !kiln_sweep_declares_inputs(out->model) ||
      !(settings->inputs.count + settings->shapes.count))
    return NULL;

  /* The given sizes may be all that stands in the way of batches. */
  settings->free_batch = true;
  kiln_trial freed;
  kiln_status *refusal = kiln_cli_open_full_trial(invocation, &freed);
  if (!refusal) *out = freed;
  kiln_status_free(refusal);
  return NULL;
}

kiln_status *kiln_bench_sweep(kiln_invocation *invocation) {
  const kiln_bench_settings *settings = invocation->settings;
  kiln_trial trial;
  KILN_TRY(open_trial(invocation, &trial));
  kiln_model_options choices = invocation->model_options;
  choices.signature = settings->trial.signature;
  choices.tags = settings->trial.tags;
  kiln_sweep sweep = {&trial, &choices, settings->p99_ms, settings->trial.seconds};
  kiln_sweep_plan(&sweep);
  if (!settings->trial.json) kiln_sweep_print_plan(&sweep, stdout);
  KILN_TRY(kiln_sweep_run(&sweep));
  if (settings->trial.json) {
    kiln_text *json = kiln_arena_text(invocation->arena);
    kiln_sweep_write_json(&sweep, json);
    KILN_TRY(kiln_print_text(json, stdout));
  } else {
    kiln_sweep_print_results(&sweep, stdout);
  }
  fflush(stdout); /* before any error is printed */
  return kiln_sweep_verdict(&sweep);
}
