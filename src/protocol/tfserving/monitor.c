#include "protocol/tfserving/monitor.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/thread.h"
#include "protocol/prometheus/http.h"
#include "protocol/tfserving/models.h"

#define PREFIX ":tensorflow:serving:"

/* TensorFlow Serving's buckets, in microseconds. */
enum { BOUNDS = 33 };
static const double FIRST_BOUND = 10, GROWTH = 1.8;

typedef struct histogram {
  uint64_t count, sum_us, buckets[BOUNDS];
} histogram;

typedef struct tally {
  const char *name, *label;
  uint64_t calls[KILN_TFS_CODE_COUNT];
  histogram request[KILN_TFS_API_COUNT][2]; /* over gRPC, and over REST */
  histogram runtime[KILN_TFS_API_COUNT];
} tally;

typedef struct kiln_tfs_monitor {
  const char *path;
  kiln_metrics *metrics;
  double bounds[BOUNDS];
  kiln_mutex lock; /* guards the rest */
  kiln_arena *arena;
  kiln_map by_name;
  tally **tallies;
  size_t count;
} monitor;

static void destroy(void *argument) {
  monitor *m = argument;
  kiln_arena_destroy(m->arena);
  kiln_mutex_destroy(&m->lock);
}

kiln_status *kiln_tfserving_use_monitoring(kiln_tfserving *service, kiln_arena *arena,
                                           const char *path, kiln_metrics *metrics) {
  Tensorflow__Serving__MonitoringConfig *config;
  KILN_TRY(kiln_tfs_read_file(arena, path, TFS_TYPE(monitoring_config), &config));
  if (!config->prometheus_config || !config->prometheus_config->enable) return NULL;
  const char *route = config->prometheus_config->path;
  monitor *m = KILN_NEW(arena, monitor, 1);
  m->path = *route ? kiln_arena_printf(arena, "/%s", route + (*route == '/'))
                   : "/monitoring/prometheus/metrics";
  m->metrics = metrics;
  for (int i = 0; i < BOUNDS; i++) m->bounds[i] = FIRST_BOUND * pow(GROWTH, i);
  KILN_TRY(kiln_arena_create(&kiln_system_allocator, &m->arena));
  m->by_name.arena = m->arena;
  kiln_mutex_init(&m->lock);
  kiln_arena_defer(arena, destroy, m);
  service->monitor = m;
  return NULL;
}

/* ---- Counting ---- */

static void observe(const monitor *m, histogram *h, uint64_t ns) {
  int bucket = 0;
  while (bucket < BOUNDS && (double)ns / 1000 > m->bounds[bucket]) bucket++;
  if (bucket < BOUNDS) h->buckets[bucket]++;
  h->count++;
  h->sum_us += ns / 1000;
}

typedef struct ending {
  const kiln_tfs_call *call;
  kiln_code code;
} ending;

static kiln_status *count_call(void *argument) {
  const ending *e = argument;
  const kiln_tfs_call *call = e->call;
  monitor *m = call->service->monitor;
  /* Names that clients make up share one row, or the rows would have no end. */
  const char *name = call->model ? call->model->name : "";
  tally *t = kiln_map_get(&m->by_name, name, strlen(name));
  if (!t) {
    t = KILN_NEW(m->arena, tally, 1);
    t->name = kiln_arena_printf(m->arena, "%s", name);
    t->label = kiln_metrics_escape(m->arena, name);
    KILN_APPEND(m->arena, m->tallies, m->count, t);
    kiln_map_put(&m->by_name, t->name, strlen(name), t);
  }
  t->calls[e->code]++;
  if (e->code) return NULL;
  observe(m, &t->request[call->api][call->is_rest], kiln_now_ns() - call->start_ns);
  for (const kiln_tfs_task *task = call->tasks; task < call->tasks + call->task_count; task++) {
    const kiln_timestamps times = kiln_timestamps_complete(&task->inference->ticket.times);
    observe(m, &t->runtime[task->api], times.compute_end - times.queued);
  }
  return NULL;
}

void kiln_tfs_monitor_count(const kiln_tfs_call *call, const kiln_status *status) {
  monitor *m = call->service->monitor;
  if (!m) return;
  kiln_mutex_lock(&m->lock);
  kiln_status_free(
      kiln_arena_guard(m->arena, count_call, &(ending){call, kiln_status_code(status)}));
  kiln_mutex_unlock(&m->lock);
}

/* ---- Scraping ---- */

static void write_histogram(const monitor *m, kiln_text *out, const char *family, const tally *t,
                            kiln_tfs_api api, const char *last_label, const histogram *h) {
  if (!h->count) return;
  kiln_text text = {0};
  kiln_text_printf(&text, "model_name=\"%s\",API=\"%s\",%s", t->label, kiln_tfs_api_name(api),
                   last_label);
  const char *labels = kiln_text_string(&text);
  uint64_t count = 0;
  for (int i = 0; i < BOUNDS; i++)
    kiln_text_printf(out, "%s_bucket{%s,le=\"%g\"} %" PRIu64 "\n", family, labels, m->bounds[i],
                     count += h->buckets[i]);
  kiln_text_printf(out, "%s_bucket{%s,le=\"+Inf\"} %" PRIu64 "\n", family, labels, h->count);
  kiln_text_printf(out, "%s_sum{%s} %" PRIu64 "\n", family, labels, h->sum_us);
  kiln_text_printf(out, "%s_count{%s} %" PRIu64 "\n", family, labels, h->count);
  out->failed |= text.failed;
  kiln_text_free(&text);
}

static void write_families(const monitor *m, kiln_text *out) {
  static const char *const entries[] = {"entrypoint=\"GRPC\"", "entrypoint=\"REST\""};
  kiln_metrics_family(out, PREFIX "request_count", "counter", "Calls, by how they ended");
  for (size_t i = 0; i < m->count; i++)
    for (int code = 0; code < KILN_TFS_CODE_COUNT; code++)
      if (m->tallies[i]->calls[code])
        kiln_text_printf(out, PREFIX "request_count{model_name=\"%s\",status=\"%s\"} %" PRIu64 "\n",
                         m->tallies[i]->label, kiln_tfs_code_name(code),
                         m->tallies[i]->calls[code]);
  kiln_metrics_family(out, PREFIX "request_latency", "histogram",
                      "Microseconds from the receipt of a call to its answer");
  for (size_t i = 0; i < m->count; i++)
    for (kiln_tfs_api api = 0; api < KILN_TFS_API_COUNT; api++)
      for (int rest = 0; rest < 2; rest++)
        write_histogram(m, out, PREFIX "request_latency", m->tallies[i], api, entries[rest],
                        &m->tallies[i]->request[api][rest]);
  kiln_metrics_family(out, PREFIX "runtime_latency", "histogram",
                      "Microseconds in the queue and in the model");
  for (size_t i = 0; i < m->count; i++)
    for (kiln_tfs_api api = 0; api < KILN_TFS_API_COUNT; api++)
      write_histogram(m, out, PREFIX "runtime_latency", m->tallies[i], api, "runtime=\"TF1\"",
                      &m->tallies[i]->runtime[api]);
}

static void scrape(void *user, kiln_exchange *exchange) {
  monitor *m = user;
  kiln_mutex_lock(&m->lock);
  write_families(m, &exchange->reply);
  kiln_mutex_unlock(&m->lock);
  kiln_prometheus_scrape(m->metrics, exchange);
}

bool kiln_tfs_monitor_handle(const kiln_tfserving *service, kiln_exchange *exchange) {
  if (!service->monitor || strcmp(exchange->path, service->monitor->path) != 0) return false;
  kiln_http_continue(exchange, KILN_LOOP_SMALL_BYTES + 1, scrape, service->monitor);
  return true;
}
