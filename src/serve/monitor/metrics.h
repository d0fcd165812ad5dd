/* The server's metrics, in Prometheus's text format. Nothing is gathered between scrapes. */
#ifndef KILN_SERVE_MONITOR_METRICS_H
#define KILN_SERVE_MONITOR_METRICS_H

#include <stdatomic.h>

#include "base/text.h"
#include "serve/control/repository.h"

enum { KILN_MAX_QUANTILES = 16 };

typedef struct kiln_metrics {
  kiln_repository *repository;
  bool host;      /* nv_cpu_* */
  bool counters;  /* nv_inference_*_duration_us */
  bool summaries; /* nv_inference_*_summary_us */
  double quantiles[KILN_MAX_QUANTILES];
  size_t quantile_count;
  /* The host's CPU time at the scrape before; 0 at first. */
  _Atomic uint64_t busy_ticks, all_ticks;
} kiln_metrics;

/* Appends to `out`. `arena` needs no guard. Thread-safe. */
kiln_status *kiln_metrics_write(kiln_metrics *metrics, kiln_arena *arena, kiln_text *out);

/* ---- For those that write families ---- */

/* The value of a label. Needs a guard. */
const char *kiln_metrics_escape(kiln_arena *arena, const char *value);
/* Writes the HELP and TYPE lines that start a family. */
void kiln_metrics_family(kiln_text *out, const char *name, const char *type, const char *help);
void kiln_metrics_write_host(kiln_metrics *metrics, kiln_text *out);

#endif
