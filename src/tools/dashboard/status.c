/* What the page asks for every second. It works the rates out itself. */
#include "tools/dashboard/dashboard.h"
#include "tools/trial.h"

static void write_percentiles(kiln_statistics *statistics, kiln_stage stage, const char *key,
                              kiln_json_writer *json) {
  uint32_t recent_us[KILN_RECENT_REQUESTS];
  const size_t count = kiln_statistics_recent(statistics, stage, recent_us);
  if (!count) return;
  uint64_t sorted[KILN_RECENT_REQUESTS];
  for (size_t i = 0; i < count; i++) sorted[i] = recent_us[i];
  kiln_sort_durations(sorted, count);
  kiln_json_begin_object(json, key);
  kiln_json_double(json, "p50", (double)kiln_percentile(sorted, count, 50) / 1e3);
  kiln_json_double(json, "p90", (double)kiln_percentile(sorted, count, 90) / 1e3);
  kiln_json_double(json, "p99", (double)kiln_percentile(sorted, count, 99) / 1e3);
  kiln_json_end_object(json);
}

static void write_memory(kiln_model *model, kiln_json_writer *json) {
  kiln_memory memory = {sizeof memory};
  kiln_model_memory(model, &memory);
  kiln_json_begin_object(json, "memory");
  kiln_json_uint(json, "weights", memory.weight_bytes);
  kiln_json_uint(json, "packed", memory.packed_bytes);
  kiln_json_uint(json, "plans", memory.plan_bytes);
  kiln_json_uint(json, "activations", memory.activation_bytes);
  kiln_json_end_object(json);
}

static void write_counts(const kiln_counters *counters, kiln_json_writer *json) {
  kiln_json_uint(json, "successes", counters->success.total.count);
  kiln_json_uint(json, "failures", counters->fail.count);
  kiln_json_begin_array(json, "batches");
  for (size_t i = 0; i < counters->batch_size_count; i++) {
    kiln_json_begin_object(json, NULL);
    kiln_json_uint(json, "rows", counters->batches[i].rows);
    kiln_json_uint(json, "runs", counters->batches[i].compute.infer.count);
    kiln_json_end_object(json);
  }
  kiln_json_end_array(json);
}

static void write_model(const kiln_dashboard *dashboard, const kiln_served *served,
                        kiln_json_writer *json) {
  kiln_counters counters;
  kiln_statistics_read(served->statistics, &counters);
  kiln_json_begin_object(json, NULL);
  kiln_json_string(json, "name", served->name);
  kiln_json_string(json, "version", served->version);
  kiln_json_double(json, "load_ms", (double)served->load_ns / 1e6);
  if (served->model) {
    kiln_json_string(json, "format", kiln_model_format(served->model));
    kiln_json_string(json, "engine", kiln_model_engine(served->model));
    kiln_json_string(json, "providers", kiln_model_providers(served->model));
  }
  write_counts(&counters, json);
  if (dashboard->shows_metrics) {
    kiln_json_int(json, "waiting", KILN_MAX(counters.pending, 0));
    write_percentiles(served->statistics, KILN_STAGE_REQUEST, "request_ms", json);
    write_percentiles(served->statistics, KILN_STAGE_QUEUE, "queue_ms", json);
    write_percentiles(served->statistics, KILN_STAGE_INFER, "compute_ms", json);
    if (served->model) write_memory(served->model, json);
  }
  kiln_json_end_object(json);
}

kiln_status *kiln_dashboard_status(const kiln_dashboard *dashboard, kiln_arena *arena,
                                   const kiln_json *body, kiln_json_writer *json) {
  (void)body;
  const kiln_served **served;
  size_t count, resident_bytes;
  KILN_TRY(kiln_repository_list(dashboard->server->repository, arena, NULL, &served, &count));
  kiln_json_begin_object(json, NULL);
  kiln_json_string(json, "version", kiln_version());
  kiln_json_bool(json, "ready", kiln_server_is_ready(dashboard->server));
  kiln_json_bool(json, "metrics", dashboard->shows_metrics);
  if (dashboard->shows_metrics && !uv_resident_set_memory(&resident_bytes))
    kiln_json_uint(json, "resident_bytes", resident_bytes);
  kiln_json_begin_array(json, "models");
  for (size_t i = 0; i < count; i++) write_model(dashboard, served[i], json);
  kiln_json_end_array(json);
  kiln_json_end_object(json);
  return NULL;
}
