/* A sweep's results, for a terminal or a program. */
#include <math.h>

#include "tools/sweep/sweep.h"
#include "tools/table.h"

/* With fewer requests, the p99 is just the slowest. */
enum { ENOUGH_REQUESTS = 100 };

static const char *plural(size_t count) { return count == 1 ? "" : "s"; }

static const char *server_flags(const kiln_sweep *sweep) {
  return kiln_arena_printf(sweep->trial->arena, "--threads %d",
                           kiln_context_threads(sweep->trial->context));
}

void kiln_sweep_print_plan(const kiln_sweep *sweep, FILE *stream) {
  kiln_trial_print(sweep->trial, stream);
  const int nodes = kiln_context_cpu_sets(sweep->trial->context);
  if (nodes > 1) fprintf(stream, "The threads are on %d NUMA nodes; a run keeps to one\n", nodes);
  if (sweep->unbatched)
    fprintf(stream, "\nBatching is not tried: %s\n",
            kiln_printable(sweep->trial->arena, sweep->unbatched));
  const double trial_s = sweep->seconds + KILN_MIN(sweep->seconds / 10, 1);
  fprintf(stream,
          "\nUp to %zu trials of %g s in %zu setting%s: at most %.0f s, besides loading and each "
          "trial's last replies\n",
          sweep->most_trials, sweep->seconds, sweep->setting_count, plural(sweep->setting_count),
          ceil((double)sweep->most_trials * trial_s));
  fflush(stream);
}

static void print_table(const kiln_sweep *sweep, const kiln_sweep_setting *best, FILE *stream) {
  kiln_table table = {sweep->trial->arena, ">>>>>>>><"};
  kiln_table_titles(&table, "Threads|Instances|Batch|Clients|Mean batch|Requests/s|Median|p99|");
  for (const kiln_sweep_setting *s = sweep->settings; s < sweep->settings + sweep->setting_count;
       s++) {
    if (!s->trial_count) continue;
    const kiln_sweep_figures *figures = kiln_sweep_best_trial(sweep, s);
    kiln_table_cell(&table, "%d", s->threads);
    kiln_table_cell(&table, "%d", s->instances);
    kiln_table_cell(&table, "%d", s->batch);
    kiln_table_cell(&table, "%zu", figures->concurrency);
    kiln_table_cell(&table, "%.1f", figures->requests_per_run);
    kiln_table_cell(&table, "%.1f", figures->requests_per_s);
    kiln_table_cell(&table, "%s", kiln_duration_label((double)figures->median_ns).text);
    kiln_table_cell(&table, "%s", kiln_duration_label((double)figures->p99_ns).text);
    kiln_table_cell(&table, "%s",
                    !kiln_sweep_meets_bound(sweep, figures) ? "too slow"
                    : s == best                             ? "best"
                                                            : "");
  }
  kiln_table_print(&table, stream);
}

void kiln_sweep_print_results(const kiln_sweep *sweep, FILE *stream) {
  const kiln_sweep_setting *best = kiln_sweep_best_setting(sweep);
  const kiln_sweep_figures *figures = kiln_sweep_best_trial(sweep, best);
  fputc('\n', stream);
  print_table(sweep, best, stream);
  if (!kiln_sweep_meets_bound(sweep, figures)) return;
  fprintf(stream, "\nBest within %g ms: %.1f requests/s from %zu client%s, with a p99 of %s\n",
          sweep->p99_ms, figures->requests_per_s, figures->concurrency,
          plural(figures->concurrency), kiln_duration_label((double)figures->p99_ns).text);
  if (figures->requests < ENOUGH_REQUESTS)
    fprintf(stream, "That p99 is the slowest of only %zu request%s; raise --seconds to trust it\n",
            figures->requests, plural(figures->requests));
  fprintf(stream, "\n# config.pbtxt, for kiln serve %s\n", server_flags(sweep));
  if (sweep->rows && best->batch == 1)
    fputs("# Requests run alone. If some have more rows, raise max_batch_size.\n", stream);
  fputs(best->config, stream);
}

static void write_setting(kiln_json_writer *json, const kiln_sweep_setting *setting) {
  kiln_json_int(json, "threads_per_run", setting->threads);
  kiln_json_int(json, "instances", setting->instances);
  kiln_json_int(json, "batch", setting->batch);
  kiln_json_string(json, "config", setting->config);
}

static void write_figures(kiln_json_writer *json, const kiln_sweep_figures *figures) {
  kiln_json_uint(json, "concurrency", figures->concurrency);
  kiln_json_uint(json, "requests", figures->requests);
  kiln_json_double(json, "requests_per_s", figures->requests_per_s);
  kiln_json_double(json, "mean_batch", figures->requests_per_run);
  kiln_json_double(json, "median_ms", (double)figures->median_ns / 1e6);
  kiln_json_double(json, "p99_ms", (double)figures->p99_ns / 1e6);
}

static void write_best(kiln_json_writer *json, const kiln_sweep *sweep) {
  const kiln_sweep_setting *best = kiln_sweep_best_setting(sweep);
  const kiln_sweep_figures *figures = kiln_sweep_best_trial(sweep, best);
  if (!kiln_sweep_meets_bound(sweep, figures)) {
    kiln_json_string(json, "best", NULL);
    return;
  }
  kiln_json_begin_object(json, "best");
  write_setting(json, best);
  kiln_json_string(json, "flags", server_flags(sweep));
  write_figures(json, figures);
  kiln_json_end_object(json);
}

void kiln_sweep_write_json(const kiln_sweep *sweep, kiln_text *out) {
  kiln_json_writer json = {.text = out};
  kiln_json_begin_object(&json, NULL);
  kiln_trial_write_json(sweep->trial, &json);
  kiln_json_int(&json, "numa_nodes", kiln_context_cpu_sets(sweep->trial->context));
  kiln_json_double(&json, "bound_ms", sweep->p99_ms);
  kiln_json_string(&json, "unbatched", sweep->unbatched);
  write_best(&json, sweep);
  kiln_json_begin_array(&json, "settings");
  for (const kiln_sweep_setting *s = sweep->settings; s < sweep->settings + sweep->setting_count;
       s++) {
    kiln_json_begin_object(&json, NULL);
    write_setting(&json, s);
    kiln_json_begin_array(&json, "trials");
    for (size_t i = 0; i < s->trial_count; i++) {
      kiln_json_begin_object(&json, NULL);
      write_figures(&json, &s->trials[i]);
      kiln_json_end_object(&json);
    }
    kiln_json_end_array(&json);
    kiln_json_end_object(&json);
  }
  kiln_json_end_array(&json);
  kiln_json_end_object(&json);
}

kiln_status *kiln_sweep_verdict(const kiln_sweep *sweep) {
  const kiln_sweep_setting *best = kiln_sweep_best_setting(sweep);
  const kiln_sweep_figures *figures = kiln_sweep_best_trial(sweep, best);
  if (kiln_sweep_meets_bound(sweep, figures)) return NULL;
  return kiln_errorf(KILN_FAILED_PRECONDITION,
                     "no setting keeps the p99 within %g ms; the lowest was %s, from %zu client%s "
                     "with %d thread%s for each run",
                     sweep->p99_ms, kiln_duration_label((double)figures->p99_ns).text,
                     figures->concurrency, plural(figures->concurrency), best->threads,
                     plural((size_t)best->threads));
}
