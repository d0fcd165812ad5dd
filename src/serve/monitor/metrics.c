#include "serve/monitor/metrics.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "formats/json.h"

typedef struct model {
  const kiln_served *served;
  const char *model_labels, *labels; /* without and with the version; neither has braces */
  kiln_counters counters;
} model;

typedef struct scrape {
  kiln_metrics *metrics;
  kiln_arena *arena;
  kiln_text *out;
  model *models, *end;
  const char *family; /* the name of the one being written */
} scrape;

/* ---- Labels ---- */

/* One byte that is not UTF-8 would make Prometheus drop the whole scrape, so it becomes \xNN. */
const char *kiln_metrics_escape(kiln_arena *arena, const char *value) {
  const size_t size = strlen(value);
  const bool is_utf8 = kiln_is_utf8(value, size);
  char *text = KILN_NEW(arena, char, 5 * size + 1), *at = text;
  for (; *value; value++) {
    const uint8_t c = (uint8_t)*value;
    if (c >= 0x80 && !is_utf8) {
      at += snprintf(at, 6, "\\\\x%02x", c);
      continue;
    }
    if (c == '\\' || c == '"' || c == '\n') *at++ = '\\';
    *at++ = (char)(c == '\n' ? 'n' : c);
  }
  return text;
}

/* Whether tag `index` makes a label: a legal one, which no later tag repeats. */
static bool is_label(const Kiln__ModelConfig *config, size_t index) {
  static const char legal[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
  const char *key = config->metric_tags[index]->key;
  for (size_t i = index + 1; i < config->n_metric_tags; i++)
    if (!strcmp(key, config->metric_tags[i]->key)) return false;
  return *key != '_' && !key[strspn(key, legal)];
}

static const char *model_labels(kiln_arena *arena, const kiln_served *served) {
  enum { MOST_TAGS = 64 };
  const Kiln__ModelConfig *config = served->report;
  const char *labels =
      kiln_arena_printf(arena, "model=\"%s\"", kiln_metrics_escape(arena, served->name));
  for (size_t i = 0; i < KILN_MIN(config->n_metric_tags, MOST_TAGS); i++)
    if (is_label(config, i))
      labels = kiln_arena_printf(arena, "_%s=\"%s\",%s", config->metric_tags[i]->key,
                                 kiln_metrics_escape(arena, config->metric_tags[i]->value), labels);
  return labels;
}

/* ---- Lines ---- */

void kiln_metrics_family(kiln_text *out, const char *name, const char *type, const char *help) {
  kiln_text_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void begin(scrape *s, const char *name, const char *type, const char *help) {
  s->family = name;
  kiln_metrics_family(s->out, name, type, help);
}

static void put(const scrape *s, const model *m, const char *suffix, uint64_t value) {
  kiln_text_printf(s->out, "%s%s{%s} %" PRIu64 "\n", s->family, suffix, m->labels, value);
}

static void put_labelled(const scrape *s, const model *m, const char *suffix, const char *label,
                         const char *label_value, uint64_t value) {
  kiln_text_printf(s->out, "%s%s{%s,%s=\"%s\"} %" PRIu64 "\n", s->family, suffix, m->labels, label,
                   label_value, value);
}

/* ---- Triton's families ---- */

static const struct {
  const char *name, *help;
  size_t offset;
  uint64_t unit;
} counts[] = {
    {"nv_inference_request_success", "Requests that succeeded",
     offsetof(kiln_counters, success.total.count), 1},
    {"nv_inference_count", "Batch items that were computed", offsetof(kiln_counters, rows), 1},
    {"nv_inference_exec_count", "Runs of the model", offsetof(kiln_counters, executions), 1},
    {"nv_cache_num_hits_per_model", "Requests answered from the response cache",
     offsetof(kiln_counters, cache_hit.count), 1},
    {"nv_cache_num_misses_per_model", "Requests that the response cache could not answer",
     offsetof(kiln_counters, cache_miss.count), 1},
    {"nv_cache_hit_duration_per_model", "Microseconds spent on hits in the response cache",
     offsetof(kiln_counters, cache_hit.ns), 1000},
    {"nv_cache_miss_duration_per_model", "Microseconds spent on misses in the response cache",
     offsetof(kiln_counters, cache_miss.ns), 1000},
};

/* With the labels in Triton's order, for scripts that match whole lines. */
static void put_failures(const scrape *s, const model *m, const char *reason, uint64_t count) {
  kiln_text_printf(s->out, "%s{%s,reason=\"%s\",version=\"%s\"} %" PRIu64 "\n", s->family,
                   m->model_labels, reason, m->served->version, count);
}

static void write_counts(scrape *s) {
  for (size_t i = 0; i < KILN_COUNT(counts); i++) {
    begin(s, counts[i].name, "counter", counts[i].help);
    for (const model *m = s->models; m < s->end; m++)
      put(s, m, "",
          *(const uint64_t *)((const char *)&m->counters + counts[i].offset) / counts[i].unit);
  }

  begin(s, "nv_inference_request_failure", "counter", "Requests that were taken on and failed");
  for (const model *m = s->models; m < s->end; m++) {
    put_failures(s, m, "REJECTED", m->counters.outcomes[KILN_OUTCOME_REJECTED]);
    put_failures(s, m, "CANCELED", m->counters.outcomes[KILN_OUTCOME_CANCELLED]);
    put_failures(s, m, "BACKEND", m->counters.outcomes[KILN_OUTCOME_FAILED]);
    put_failures(s, m, "OTHER", 0); /* the three above cover all, but queries name it */
  }

  begin(s, "nv_inference_pending_request_count", "gauge", "Requests that are waiting to run");
  for (const model *m = s->models; m < s->end; m++)
    put(s, m, "", (uint64_t)KILN_MAX(m->counters.pending, 0));
}

static const struct {
  const char *name, *help;
} stages[KILN_STAGE_COUNT] = {
    {"request", "Microseconds from the receipt of a request to its answer"},
    {"queue", "Microseconds that requests waited"},
    {"compute_input", "Microseconds spent on putting batches together"},
    {"compute_infer", "Microseconds spent in the model"},
    {"compute_output", "Microseconds spent on taking batches apart"},
};

static void write_duration(scrape *s, kiln_stage stage) {
  begin(s, kiln_arena_printf(s->arena, "nv_inference_%s_duration_us", stages[stage].name),
        "counter", stages[stage].help);
  for (const model *m = s->models; m < s->end; m++)
    put(s, m, "", kiln_counters_stage(&m->counters, stage).ns / 1000);
}

static int compare(const void *a, const void *b) {
  const uint32_t x = *(const uint32_t *)a, y = *(const uint32_t *)b;
  return (x > y) - (x < y);
}

static void write_summary(scrape *s, kiln_stage stage) {
  begin(s, kiln_arena_printf(s->arena, "nv_inference_%s_summary_us", stages[stage].name), "summary",
        stages[stage].help);
  for (const model *m = s->models; m < s->end; m++) {
    uint32_t recent[KILN_RECENT_REQUESTS];
    const size_t count = kiln_statistics_recent(m->served->statistics, stage, recent);
    qsort(recent, count, sizeof *recent, compare);
    for (size_t i = 0; i < s->metrics->quantile_count; i++) {
      const double quantile = s->metrics->quantiles[i];
      const size_t rank = (size_t)ceil(quantile * (double)count);
      kiln_text_printf(s->out, "%s{%s,quantile=\"%.15g\"} ", s->family, m->labels, quantile);
      if (count)
        kiln_text_printf(s->out, "%" PRIu32 "\n", recent[KILN_MAX(rank, 1) - 1]);
      else
        kiln_text_puts(s->out, "NaN\n");
    }
    const kiln_duration total = kiln_counters_stage(&m->counters, stage);
    put(s, m, "_sum", total.ns / 1000);
    put(s, m, "_count", total.count);
  }
}

/* ---- Kiln's own ---- */

static void write_histogram(scrape *s, const char *name, const char *help, size_t offset) {
  const char *bounds[KILN_LATENCY_BOUNDS + 1] = {[KILN_LATENCY_BOUNDS] = "+Inf"};
  for (size_t i = 0; i < KILN_LATENCY_BOUNDS; i++)
    bounds[i] = kiln_arena_printf(s->arena, "%g", (double)kiln_latency_bounds_ns[i] / 1e9);
  begin(s, name, "histogram", help);
  for (const model *m = s->models; m < s->end; m++) {
    const kiln_histogram *histogram = (const void *)((const char *)&m->counters + offset);
    uint64_t count = 0;
    for (size_t i = 0; i <= KILN_LATENCY_BOUNDS; i++)
      put_labelled(s, m, "_bucket", "le", bounds[i], count += histogram->buckets[i]);
    kiln_text_printf(s->out, "%s_sum{%s} %.9f\n", name, m->labels,
                     (double)histogram->total.ns / 1e9);
    put(s, m, "_count", count);
  }
}

static void write_memory(scrape *s) {
  begin(s, "kiln_model_memory_bytes", "gauge", "The memory that a model holds");
  for (const model *m = s->models; m < s->end; m++) {
    if (!m->served->model) continue;
    kiln_memory memory = {sizeof memory};
    kiln_model_memory(m->served->model, &memory);
    put_labelled(s, m, "", "kind", "weights", memory.weight_bytes);
    put_labelled(s, m, "", "kind", "packed", memory.packed_bytes);
    put_labelled(s, m, "", "kind", "plans", memory.plan_bytes);
    put_labelled(s, m, "", "kind", "activations", memory.activation_bytes);
  }
}

static kiln_status *write_models(void *argument) {
  scrape *s = argument;
  const kiln_served **served;
  size_t count;
  KILN_TRY(kiln_repository_list(s->metrics->repository, s->arena, NULL, &served, &count));
  s->models = KILN_NEW(s->arena, model, count);
  s->end = s->models + count;
  for (size_t i = 0; i < count; i++) {
    model *m = &s->models[i];
    m->served = served[i];
    m->model_labels = model_labels(s->arena, m->served);
    m->labels =
        kiln_arena_printf(s->arena, "%s,version=\"%s\"", m->model_labels, m->served->version);
    kiln_statistics_read_lifetime(m->served->statistics, &m->counters);
  }

  write_counts(s);
  for (kiln_stage stage = 0; stage < KILN_STAGE_COUNT; stage++) {
    if (s->metrics->counters) write_duration(s, stage);
    if (s->metrics->summaries) write_summary(s, stage);
  }
  write_histogram(s, "kiln_request_duration_seconds",
                  "Time from the receipt of a request to its answer",
                  offsetof(kiln_counters, success));
  write_histogram(s, "kiln_queue_duration_seconds", "Time that a request waited",
                  offsetof(kiln_counters, queue));
  write_histogram(s, "kiln_compute_duration_seconds", "Time that a request's batch took to compute",
                  offsetof(kiln_counters, run));
  begin(s, "kiln_invalid_requests_total", "counter", "Requests that did not fit the model");
  for (const model *m = s->models; m < s->end; m++)
    put(s, m, "", m->counters.outcomes[KILN_OUTCOME_INVALID]);
  write_memory(s);
  return NULL;
}

kiln_status *kiln_metrics_write(kiln_metrics *metrics, kiln_arena *arena, kiln_text *out) {
  KILN_TRY(kiln_arena_guard(arena, write_models, &(scrape){metrics, arena, out}));
  kiln_metrics_write_host(metrics, out);
  return out->failed ? kiln_out_of_memory() : NULL;
}
