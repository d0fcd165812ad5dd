#include "serve/schedule/batching.h"

#include <inttypes.h>

#include "base/log.h"

/* A thread that gets through weights at this rate waits for memory, and a batch reads them once
 * for all its rows. A slower one is busy computing, and a batch only crowds its caches. */
enum { MEMORY_BOUND_BYTES_PER_NS = 5 };

static bool pays(const kiln_served *served, uint64_t run_ns) {
  kiln_memory memory = {sizeof memory};
  kiln_model_memory(served->model, &memory);
  const size_t threads = (size_t)kiln_context_threads(served->engine->context);
  return KILN_MAX(memory.weight_bytes, memory.packed_bytes) / threads / MEMORY_BOUND_BYTES_PER_NS >=
         run_ns;
}

const Kiln__DynamicBatching *kiln_batching_choose(const kiln_config *config,
                                                  const kiln_served *served, uint64_t run_ns) {
  const Kiln__ModelConfig *report = served->report;
  if (report->scheduler_case != KILN__MODEL_CONFIG__SCHEDULER_DYNAMIC_BATCHING) return NULL;
  if (config->written->scheduler_case) return config->written->dynamic_batching;
  return pays(served, run_ns) ? report->dynamic_batching : NULL;
}

static kiln_status *check_levels(const kiln_config *config, const Kiln__DynamicBatching *settings) {
  const uint64_t levels = settings->priority_levels, usual = settings->default_priority_level;
  if (levels && (!usual || usual > levels))
    return kiln_config_error(
        config, usual ? &settings->default_priority_level : &settings->priority_levels,
        "default_priority_level must be from 1 to priority_levels, which is %" PRIu64
        "; write: default_priority_level: %" PRIu64,
        levels, levels);
  for (size_t i = 0; i < settings->n_priority_queue_policy; i++) {
    const uint64_t level = settings->priority_queue_policy[i]->key;
    if (!level || level > levels)
      return kiln_config_error(config, settings->priority_queue_policy[i],
                               "priority_queue_policy has key %" PRIu64
                               ", but levels are from 1 to priority_levels, which is %" PRIu64,
                               level, levels);
  }
  return NULL;
}

static kiln_status *check_sizes(const kiln_config *config, const Kiln__DynamicBatching *settings,
                                int limit) {
  for (size_t i = 0; i < settings->n_preferred_batch_size; i++) {
    const int size = settings->preferred_batch_size[i];
    if (size < 1 || size > KILN_MAX(limit, 1))
      return kiln_config_error(config, &settings->preferred_batch_size,
                               "preferred_batch_size %d is not from 1 to max_batch_size, which is "
                               "%d; write: %s: %d",
                               size, limit, size < 1 ? "preferred_batch_size" : "max_batch_size",
                               KILN_MAX(size, 1));
  }
  return NULL;
}

kiln_status *kiln_batching_review(const kiln_config *config, const kiln_served *served,
                                  const Kiln__DynamicBatching *settings, int64_t *max_rows) {
  *max_rows = 0;
  if (!settings) return NULL;
  const int limit = served->report->max_batch_size;
  KILN_TRY(check_levels(config, settings));
  KILN_TRY(check_sizes(config, settings, limit));
  const char *dependence = served->signature->batch_dependence;
  if (limit > 1 && dependence)
    kiln_log(config->log, KILN_LOG_WARNING,
             "model '%s': each request runs unbatched, since one could change the answer to "
             "another: %s",
             config->name,
             kiln_model_signature(served->model, 1)
                 ? kiln_arena_printf(config->arena, "in signature '%s', %s",
                                     served->signature->name, dependence)
                 : dependence);
  else if (!limit && settings->max_queue_delay_microseconds)
    kiln_log(config->log, KILN_LOG_WARNING,
             "model '%s': each request runs unbatched, since max_batch_size is 0", config->name);
  else
    *max_rows = limit;
  return NULL;
}
