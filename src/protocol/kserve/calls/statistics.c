/* The statistics extension. */
#include <time.h>

#include "base/clock.h"
#include "protocol/kserve/calls/answers.h"

static void add_duration(const kiln_management_call *call, void *parent, const char *field,
                         kiln_duration duration) {
  Inference__StatisticDuration *added = kiln_answer_add(call, parent, field);
  added->count = duration.count;
  added->ns = duration.ns;
}

static void add_compute(const kiln_management_call *call, void *parent,
                        const kiln_compute_durations *compute) {
  add_duration(call, parent, "compute_input", compute->input);
  add_duration(call, parent, "compute_infer", compute->infer);
  add_duration(call, parent, "compute_output", compute->output);
}

static uint64_t epoch_ms(uint64_t monotonic_ns) {
  struct timespec now;
  timespec_get(&now, TIME_UTC);
  const uint64_t ago_ns = kiln_now_ns() - monotonic_ns;
  return ((uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec - ago_ns) / 1000000;
}

static void add_model(const kiln_management_call *call, const kiln_served *served) {
  kiln_counters c;
  kiln_statistics_read(served->statistics, &c);
  Inference__ModelStatistics *model = kiln_answer_add(call, call->response, "model_stats");
  model->name = (char *)served->name;
  model->version = (char *)served->version;
  model->last_inference = c.last_done_ns ? epoch_ms(c.last_done_ns) : 0;
  model->inference_count = c.rows;
  model->execution_count = c.executions;

  void *requests = kiln_answer_add(call, model, "inference_stats");
  add_duration(call, requests, "success", c.success.total);
  add_duration(call, requests, "fail", c.fail);
  add_duration(call, requests, "queue", c.queue.total);
  add_compute(call, requests, &c.compute);
  add_duration(call, requests, "cache_hit", c.cache_hit);
  add_duration(call, requests, "cache_miss", c.cache_miss);

  for (size_t i = 0; i < c.batch_size_count; i++) {
    Inference__InferBatchStatistics *batch = kiln_answer_add(call, model, "batch_stats");
    batch->batch_size = c.batches[i].rows;
    add_compute(call, batch, &c.batches[i].compute);
  }

  if (!served->model) return;
  kiln_memory memory = {sizeof memory};
  kiln_model_memory(served->model, &memory);
  Inference__MemoryUsage *usage = kiln_answer_add(call, model, "memory_usage");
  usage->type = "CPU";
  usage->byte_size =
      memory.weight_bytes + memory.packed_bytes + memory.plan_bytes + memory.activation_bytes;
}

kiln_status *kiln_answer_statistics(const kiln_management_call *call) {
  const Inference__ModelStatisticsRequest *request = call->request;
  const kiln_served *named = NULL, **list = &named;
  size_t count = 1;
  if (*request->name) KILN_TRY(kiln_answer_find(call, request->name, request->version, &named));
  if (!named || !*request->version)
    KILN_TRY(kiln_repository_list(call->server->repository, call->arena, named ? named->name : NULL,
                                  &list, &count));
  for (size_t i = 0; i < count; i++) add_model(call, list[i]);
  return NULL;
}
