#include "serve/monitor/statistics.h"

#include <stdatomic.h>
#include <string.h>

#include "base/thread.h"

#define US(n) ((uint64_t)(n)*1000)
#define MS(n) ((uint64_t)(n)*1000000)

const uint64_t kiln_latency_bounds_ns[KILN_LATENCY_BOUNDS] = {
    US(25), US(50),  US(100), US(250), US(500),  MS(1),    US(2500), MS(5),     MS(10),    MS(25),
    MS(50), MS(100), MS(250), MS(500), MS(1000), MS(2500), MS(5000), MS(10000), MS(60000),
};

enum { SUM_COUNT = offsetof(kiln_counters, last_done_ns) / sizeof(uint64_t) };

struct kiln_statistics {
  kiln_mutex lock;
  _Atomic int64_t pending;
  kiln_counters counters;
  uint64_t inherited[SUM_COUNT];
  /* A stage's nth duration lies in row n modulo the length. */
  uint32_t recent_us[KILN_RECENT_REQUESTS][KILN_STAGE_COUNT];
};

kiln_timestamps kiln_timestamps_complete(const kiln_timestamps *times) {
  kiln_timestamps t = *times;
  if (!t.compute_start) t.compute_start = t.input_end;
  if (!t.compute_end) t.compute_end = t.output_start;
  if (!t.done) t.done = KILN_MAX(t.compute_end, KILN_MAX(t.queued, t.received));
  if (!t.compute_end) t.compute_end = t.done;
  if (!t.compute_start) t.compute_start = t.compute_end;
  if (!t.input_end) t.input_end = t.compute_start;
  if (!t.output_start) t.output_start = t.compute_end;
  if (!t.queued) t.queued = t.compute_start;
  if (!t.received) t.received = t.queued;
  return t;
}

kiln_outcome kiln_outcome_of(const kiln_status *status) {
  switch (kiln_status_code(status)) {
    case KILN_OK:
      return KILN_OUTCOME_COMPUTED;
    case KILN_UNAVAILABLE:
    case KILN_DEADLINE_EXCEEDED:
      return KILN_OUTCOME_REJECTED;
    case KILN_CANCELLED:
      return KILN_OUTCOME_CANCELLED;
    default:
      return KILN_OUTCOME_FAILED;
  }
}

static void destroy(void *statistics) {
  kiln_mutex_destroy(&((kiln_statistics *)statistics)->lock);
}

kiln_statistics *kiln_statistics_create(kiln_arena *arena) {
  kiln_statistics *statistics = KILN_NEW(arena, kiln_statistics, 1);
  kiln_mutex_init(&statistics->lock);
  kiln_arena_defer(arena, destroy, statistics);
  return statistics;
}

static uint64_t between(uint64_t from, uint64_t to) { return to > from ? to - from : 0; }

static uint64_t add(kiln_duration *duration, uint64_t from, uint64_t to) {
  const uint64_t ns = between(from, to);
  duration->count++;
  duration->ns += ns;
  return ns;
}

static void observe(kiln_histogram *histogram, uint64_t from, uint64_t to) {
  const uint64_t ns = add(&histogram->total, from, to);
  size_t bucket = 0;
  while (bucket < KILN_LATENCY_BOUNDS && ns > kiln_latency_bounds_ns[bucket]) bucket++;
  histogram->buckets[bucket]++;
}

static void add_compute(kiln_compute_durations *compute, const kiln_timestamps *t) {
  add(&compute->input, t->compute_start, t->input_end);
  add(&compute->infer, t->input_end, t->output_start);
  add(&compute->output, t->output_start, t->compute_end);
}

kiln_duration kiln_counters_stage(const kiln_counters *c, kiln_stage stage) {
  const kiln_duration *const stages[] = {&c->success.total, &c->queue.total, &c->compute.input,
                                         &c->compute.infer, &c->compute.output};
  return *stages[stage];
}

/* Keeps the durations of the stages before `end`, which have just been counted. */
static void remember(kiln_statistics *statistics, const kiln_timestamps *t, kiln_stage end) {
  const uint64_t ns[] = {between(t->received, t->done), between(t->queued, t->compute_start),
                         between(t->compute_start, t->input_end),
                         between(t->input_end, t->output_start),
                         between(t->output_start, t->compute_end)};
  for (kiln_stage stage = 0; stage < end; stage++) {
    const uint64_t index = kiln_counters_stage(&statistics->counters, stage).count - 1;
    statistics->recent_us[index % KILN_RECENT_REQUESTS][stage] =
        (uint32_t)KILN_MIN(ns[stage] / 1000, UINT32_MAX);
  }
}

void kiln_statistics_request(kiln_statistics *statistics, kiln_outcome outcome, size_t rows,
                             const kiln_timestamps *times) {
  const kiln_timestamps t = kiln_timestamps_complete(times);
  kiln_counters *c = &statistics->counters;
  kiln_mutex_lock(&statistics->lock);
  c->outcomes[outcome]++;
  if (outcome != KILN_OUTCOME_INVALID) c->last_done_ns = KILN_MAX(c->last_done_ns, t.done);
  if (outcome <= KILN_OUTCOME_CACHED) {
    observe(&c->success, t.received, t.done);
    observe(&c->queue, t.queued, t.compute_start);
  } else if (outcome != KILN_OUTCOME_INVALID) {
    add(&c->fail, t.received, t.done);
  }
  if (outcome == KILN_OUTCOME_COMPUTED) {
    c->rows += rows;
    add_compute(&c->compute, &t);
    observe(&c->run, t.compute_start, t.compute_end);
  }
  if (outcome <= KILN_OUTCOME_CACHED)
    remember(statistics, &t, outcome == KILN_OUTCOME_CACHED ? KILN_STAGE_INPUT : KILN_STAGE_COUNT);
  kiln_mutex_unlock(&statistics->lock);
}

/* NULL if the size is new and there is no room for it. */
static kiln_batch_statistics *batch_of_size(kiln_counters *c, size_t rows) {
  kiln_batch_statistics *at = c->batches, *end = at + c->batch_size_count;
  while (at < end && at->rows < rows) at++;
  if (at < end && at->rows == rows) return at;
  if (c->batch_size_count == KILN_MAX_BATCH_SIZES) return NULL;
  memmove(at + 1, at, (size_t)(end - at) * sizeof *at);
  c->batch_size_count++;
  *at = (kiln_batch_statistics){rows};
  return at;
}

void kiln_statistics_batch(kiln_statistics *statistics, size_t rows, const kiln_timestamps *times) {
  const kiln_timestamps t = kiln_timestamps_complete(times);
  kiln_mutex_lock(&statistics->lock);
  statistics->counters.executions++;
  kiln_batch_statistics *batch = batch_of_size(&statistics->counters, rows);
  if (batch) add_compute(&batch->compute, &t);
  kiln_mutex_unlock(&statistics->lock);
}

void kiln_statistics_cache(kiln_statistics *statistics, bool hit, uint64_t ns) {
  kiln_mutex_lock(&statistics->lock);
  add(hit ? &statistics->counters.cache_hit : &statistics->counters.cache_miss, 0, ns);
  kiln_mutex_unlock(&statistics->lock);
}

void kiln_statistics_pending(kiln_statistics *statistics, int change) {
  atomic_fetch_add_explicit(&statistics->pending, change, memory_order_relaxed);
}

void kiln_statistics_read(kiln_statistics *statistics, kiln_counters *out) {
  kiln_mutex_lock(&statistics->lock);
  *out = statistics->counters;
  kiln_mutex_unlock(&statistics->lock);
  out->pending = atomic_load_explicit(&statistics->pending, memory_order_relaxed);
}

void kiln_statistics_read_lifetime(kiln_statistics *statistics, kiln_counters *out) {
  kiln_statistics_read(statistics, out);
  uint64_t sums[SUM_COUNT];
  memcpy(sums, out, sizeof sums);
  for (size_t i = 0; i < SUM_COUNT; i++) sums[i] += statistics->inherited[i];
  memcpy(out, sums, sizeof sums);
}

void kiln_statistics_inherit(kiln_statistics *fresh, kiln_statistics *replaced) {
  kiln_counters counters;
  kiln_statistics_read_lifetime(replaced, &counters);
  memcpy(fresh->inherited, &counters, sizeof fresh->inherited);
}

size_t kiln_statistics_recent(kiln_statistics *statistics, kiln_stage stage,
                              uint32_t out[KILN_RECENT_REQUESTS]) {
  kiln_mutex_lock(&statistics->lock);
  const uint64_t total = kiln_counters_stage(&statistics->counters, stage).count;
  const size_t count = KILN_MIN(total, KILN_RECENT_REQUESTS);
  for (size_t i = 0; i < count; i++) out[i] = statistics->recent_us[i][stage];
  kiln_mutex_unlock(&statistics->lock);
  return count;
}
