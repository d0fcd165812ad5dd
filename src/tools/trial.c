#include "tools/trial.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/cpu.h"
#include "tools/table.h"

static void destroy_context(void *context) { kiln_context_destroy(context); }
static void release_model(void *model) { kiln_model_release(model); }
static void release_run(void *run) { kiln_run_release(run); }

kiln_status *kiln_trial_open(kiln_arena *arena, const char *path,
                             const kiln_context_options *context_options,
                             const kiln_model_options *model_options, kiln_trial *out) {
  *out = (kiln_trial){arena, path};
  KILN_TRY(kiln_context_create(context_options, &out->context));
  kiln_arena_defer(arena, destroy_context, out->context);
  if (!path) return NULL;
  const uint64_t start = kiln_now_ns();
  KILN_TRY(kiln_model_load(out->context, path, model_options, &out->model));
  out->load_ns = kiln_now_ns() - start;
  kiln_arena_defer(arena, release_model, out->model);
  out->inputs = (kiln_inputs){arena, kiln_model_signature(out->model, 0)};
  out->output_count = model_options->output_count;
  out->outputs = KILN_NEW(arena, kiln_tensor, out->output_count);
  for (size_t i = 0; i < out->output_count; i++) out->outputs[i].name = model_options->outputs[i];
  return NULL;
}

kiln_request kiln_trial_request(const kiln_trial *trial) {
  return (kiln_request){.struct_size = sizeof(kiln_request),
                        .inputs = trial->inputs.tensors,
                        .input_count = trial->inputs.count,
                        .outputs = trial->outputs,
                        .output_count = trial->output_count,
                        .priority = trial->priority,
                        .timeout_ns = trial->timeout_ns};
}

kiln_status *kiln_trial_run(const kiln_trial *trial, const kiln_request *request, kiln_run **out) {
  KILN_TRY(kiln_inputs_blame(&trial->inputs, kiln_model_run(trial->model, request, out)));
  kiln_arena_defer(trial->arena, release_run, *out);
  return NULL;
}

void kiln_trial_print(const kiln_trial *trial, FILE *stream) {
  const int threads = kiln_context_threads(trial->context);
  fprintf(stream, "%s on %s, %s, %d thread%s\n", kiln_printable(trial->arena, trial->path),
          kiln_cpu_info()->name, kiln_context_isa(trial->context), threads, threads > 1 ? "s" : "");
  fprintf(stream, "Engine: %s\n", kiln_printable(trial->arena, kiln_model_providers(trial->model)));
  fprintf(stream, "Weight cache: %s\n",
          kiln_printable(trial->arena, kiln_model_weight_cache(trial->model)));
  kiln_table table = {trial->arena, "<<<<"};
  for (size_t i = 0; i < trial->inputs.count; i++) {
    kiln_table_tensor(&table, &trial->inputs.tensors[i]);
    kiln_table_cell(&table, "%s", i < trial->inputs.file_count ? "from a file" : "generated");
  }
  kiln_table_print(&table, stream);
}

void kiln_trial_write_json(const kiln_trial *trial, kiln_json_writer *json) {
  kiln_json_string(json, "model", trial->path);
  kiln_json_string(json, "version", kiln_version());
  kiln_json_string(json, "cpu", kiln_cpu_info()->name);
  kiln_json_string(json, "isa", kiln_context_isa(trial->context));
  kiln_json_int(json, "threads", kiln_context_threads(trial->context));
  kiln_json_string(json, "engine", kiln_model_engine(trial->model));
  kiln_json_string(json, "weight_cache", kiln_model_weight_cache(trial->model));
  kiln_inputs_write_json(&trial->inputs, json);
}

static int compare_durations(const void *a, const void *b) {
  const uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
  return (left > right) - (left < right);
}

void kiln_sort_durations(uint64_t *durations, size_t count) {
  qsort(durations, count, sizeof *durations, compare_durations);
}

uint64_t kiln_percentile(const uint64_t *sorted, size_t count, size_t percent) {
  return sorted[kiln_div_up(count * percent, 100) - 1];
}
