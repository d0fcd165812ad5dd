/* The metrics of the machine and of this process. One that /proc does not give is left out. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "serve/monitor/metrics.h"

/* Reads the numbers that follow `key` at the start of a line. */
static bool read_numbers(const char *path, const char *key, uint64_t *out, size_t count) {
  FILE *file = fopen(path, "re");
  if (!file) return false;
  char line[256], *at = NULL;
  while (!at && fgets(line, sizeof line, file))
    if (!strncmp(line, key, strlen(key))) at = line + strlen(key);
  fclose(file);
  for (size_t i = 0; at && i < count; i++) out[i] = strtoull(at, &at, 10);
  return at;
}

static void write_value(kiln_text *out, const char *name, const char *type, const char *help,
                        double value) {
  kiln_metrics_family(out, name, type, help);
  kiln_text_printf(out, "%s %.15g\n", name, value);
}

static void write_utilization(kiln_metrics *metrics, kiln_text *out) {
  enum { IDLE = 3, WAITING, STATES = 8 };
  uint64_t ticks[STATES], all = 0;
  if (!read_numbers("/proc/stat", "cpu ", ticks, STATES)) return;
  for (size_t i = 0; i < STATES; i++) all += ticks[i];
  const uint64_t busy = all - ticks[IDLE] - ticks[WAITING];
  const double busy_since = (double)(int64_t)(busy - atomic_exchange(&metrics->busy_ticks, busy));
  const double all_since = (double)(int64_t)(all - atomic_exchange(&metrics->all_ticks, all));
  write_value(out, "nv_cpu_utilization", "gauge",
              "The share of the host's CPU time that was used since the last scrape, from 0 to 1",
              all_since > 0 && busy_since > 0 ? KILN_MIN(busy_since / all_since, 1) : 0);
}

void kiln_metrics_write_host(kiln_metrics *metrics, kiln_text *out) {
  uint64_t total_kib, available_kib, resident_kib;
  if (metrics->host) write_utilization(metrics, out);
  if (metrics->host && read_numbers("/proc/meminfo", "MemTotal:", &total_kib, 1) &&
      read_numbers("/proc/meminfo", "MemAvailable:", &available_kib, 1)) {
    write_value(out, "nv_cpu_memory_total_bytes", "gauge", "The host's memory",
                1024 * (double)total_kib);
    write_value(out, "nv_cpu_memory_used_bytes", "gauge", "The host's memory that is in use",
                1024 * (double)(total_kib - available_kib));
  }
  if (read_numbers("/proc/self/status", "VmRSS:", &resident_kib, 1))
    write_value(out, "process_resident_memory_bytes", "gauge", "The server's resident memory",
                1024 * (double)resident_kib);
  write_value(out, "process_cpu_seconds_total", "counter", "The server's CPU time",
              (double)clock() / CLOCKS_PER_SEC);
}
