/* kiln bench --url: load on a running server, and a comparison with a second one. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/bench.h"
#include "tools/load/report.h"
#include "tools/table.h"

enum { MOST_LEVELS = 1000, MOST_RATE = 10000000, DEFAULT_TIMEOUT_S = 30 };

typedef struct load_test {
  const kiln_invocation *invocation;
  const kiln_bench_settings *settings;
  kiln_level *levels;
  size_t level_count;
  FILE *csv;
  kiln_samples samples;
  kiln_load_report report;
} load_test;

/* Reads FIRST[:LAST[:STEP]], and moves `*text` past it. */
static bool read_span(const char **text, bool is_rate, double span[3]) {
  int count = 0;
  do {
    char *end;
    const double value = span[count++] = strtod(*text, &end);
    if (is_rate ? !(value >= 0.01 && value <= MOST_RATE)
                : !(value >= 1 && value <= KILN_MOST_IN_FLIGHT) || value != floor(value))
      return false;
    *text = end;
  } while (count < 3 && **text == ':' && ++*text);
  if (count < 2) span[1] = span[0];
  if (count < 3) span[2] = 1;
  return span[0] <= span[1] && (!**text || **text == ',');
}

static kiln_status *read_levels(load_test *test) {
  const kiln_bench_settings *settings = test->settings;
  const bool is_rate = settings->rate;
  if (is_rate && settings->concurrency)
    return kiln_invalid("give --concurrency or --rate, not both");
  const char *given = is_rate                 ? settings->rate
                      : settings->concurrency ? settings->concurrency
                                              : "1";
  const char *next = given;
  do {
    double span[3];
    if (!read_span(&next, is_rate, span))
      return kiln_invalid(
          "%s to %d, as in 8 or 1,4,16 or 2:32:2 (first, last, step), not '%s'",
          is_rate ? "--rate takes numbers from 0.01" : "--concurrency takes whole numbers from 1",
          is_rate ? MOST_RATE : KILN_MOST_IN_FLIGHT, given);
    const size_t count = (size_t)((span[1] - span[0]) / span[2] + 1e-9) + 1;
    if (test->level_count + count > MOST_LEVELS)
      return kiln_invalid("'%s' has more than %d steps", given, MOST_LEVELS);
    for (size_t i = 0; i < count; i++) {
      const double value = span[0] + (double)i * span[2];
      const kiln_level level = {is_rate ? 0 : (size_t)value, is_rate ? value : 0};
      KILN_APPEND(test->invocation->arena, test->levels, test->level_count, level);
    }
  } while (*next++);
  return NULL;
}

static kiln_status *check_options(const load_test *test) {
  const kiln_bench_settings *settings = test->settings;
  const kiln_model_options *model = &test->invocation->model_options;
  if (test->invocation->context_options.threads || model->precision || model->engine ||
      model->device || settings->trial.tags)
    return kiln_invalid(
        "--threads, --precision, --engine, --device and --tags are for a model file; with --url, "
        "the server decides those");
  if (!settings->against && (settings->tolerance >= 0 || settings->against_protocol))
    return kiln_invalid("--tolerance and --against-protocol need --against URL");
  return NULL;
}

static void close_file(void *file) { fclose(file); }

static kiln_status *cannot_write(const char *path) {
  return kiln_errorf(KILN_UNAVAILABLE, "cannot write to '%s': %s", path, strerror(errno));
}

static kiln_status *open_targets(load_test *test, kiln_target *targets, size_t count) {
  const kiln_bench_settings *settings = test->settings;
  kiln_arena *arena = test->invocation->arena;
  const kiln_remote_options options = {
      test->invocation->model,
      settings->version < 0 ? NULL : kiln_arena_printf(arena, "%d", settings->version),
      settings->trial.signature, settings->trial.outputs.items, settings->trial.outputs.count};
  kiln_driver *driver;
  KILN_TRY(kiln_driver_open(arena, settings->timeout < 0 ? DEFAULT_TIMEOUT_S : settings->timeout,
                            &driver));
  bool takes_signature = false;
  for (size_t i = 0; i < count; i++) {
    kiln_remote *remote = &targets[i].remote;
    *remote = (kiln_remote){arena, driver, options};
    KILN_TRY(i ? kiln_remote_open(remote, settings->against, settings->against_protocol)
               : kiln_remote_open(remote, settings->url, settings->protocol));
    takes_signature |= kiln_remote_has_signatures(remote);
  }
  if (options.signature && !takes_signature)
    return kiln_invalid("KServe has no signatures to choose from; only --protocol tfserving has");
  return NULL;
}

static kiln_status *prepare(load_test *test) {
  const kiln_bench_settings *settings = test->settings;
  kiln_arena *arena = test->invocation->arena;
  const size_t count = settings->against ? 2 : 1;
  kiln_target *targets = KILN_NEW(arena, kiln_target, count);
  KILN_TRY(open_targets(test, targets, count));
  kiln_inputs inputs = {arena, &targets->remote.signature};
  KILN_TRY(kiln_cli_make_inputs(&settings->trial, &inputs));
  KILN_TRY(
      kiln_samples_init(&inputs, settings->ranges.items, settings->ranges.count, &test->samples));
  KILN_TRY(kiln_samples_draw(&test->samples, targets, count));
  test->report = (kiln_load_report){&test->samples, targets, count};
  if (settings->against)
    test->report.comparison =
        kiln_compare(arena, targets[0].outputs, targets[1].outputs, test->samples.count);
  if (!settings->csv) return NULL;
  /* Now, so that a bad path costs no measurement, and a bad server no earlier file. */
  if (!(test->csv = fopen(settings->csv, "we"))) return cannot_write(settings->csv);
  kiln_arena_defer(arena, close_file, test->csv);
  return NULL;
}

/* The servers take turns, since they may share a machine. */
static kiln_status *measure(load_test *test) {
  kiln_load_report *report = &test->report;
  for (size_t i = 0; i < test->level_count * report->target_count; i++) {
    const kiln_target *target = &report->targets[i % report->target_count];
    kiln_load_row row = {&target->remote};
    kiln_status *status = kiln_driver_measure(
        row.remote->driver, row.remote->client, target->requests, test->samples.count,
        test->levels[i / report->target_count], test->settings->trial.seconds, &row.measured);
    KILN_APPEND(test->invocation->arena, report->rows, report->row_count, row);
    KILN_TRY_IN(status, "%s", row.remote->url.text);
  }
  return NULL;
}

static kiln_status *write_results(const load_test *test) {
  if (test->settings->trial.json) {
    kiln_text *json = kiln_arena_text(test->invocation->arena);
    kiln_load_write_json(&test->report, json);
    KILN_TRY(kiln_print_text(json, stdout));
  } else {
    kiln_load_print_rows(&test->report, stdout);
  }
  fflush(stdout); /* before any error is printed */
  if (!test->csv) return NULL;
  kiln_text *csv = kiln_arena_text(test->invocation->arena);
  kiln_load_write_csv(&test->report, csv);
  KILN_TRY(kiln_print_text(csv, test->csv));
  return fflush(test->csv) || ferror(test->csv) ? cannot_write(test->settings->csv) : NULL;
}

static kiln_status *judge(const load_test *test) {
  const kiln_load_report *report = &test->report;
  if (test->settings->tolerance >= 0)
    KILN_TRY(kiln_comparison_check(report->comparison, test->settings->tolerance));
  size_t sent = 0, failed = 0;
  const kiln_load_row *first = NULL;
  for (const kiln_load_row *row = report->rows; row < report->rows + report->row_count; row++) {
    sent += row->measured.sent;
    failed += row->measured.failed;
    if (!first && failed) first = row;
  }
  if (!first) return NULL;
  return kiln_errorf(KILN_UNAVAILABLE, "%zu of %zu requests failed; the first, at %s: %s", failed,
                     sent, first->remote->url.text, first->measured.first_failure);
}

kiln_status *kiln_bench_url(const kiln_invocation *invocation) {
  load_test test = {invocation, invocation->settings};
  KILN_TRY(check_options(&test));
  KILN_TRY(read_levels(&test));
  KILN_TRY(prepare(&test));
  if (!test.settings->trial.json) kiln_load_print_start(&test.report, stdout);
  /* What was measured before an early end is still reported. */
  kiln_status *ended = measure(&test), *unwritten = write_results(&test);
  if (!ended) return unwritten ? unwritten : judge(&test);
  kiln_status_free(unwritten);
  return ended;
}
