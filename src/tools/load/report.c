#include "tools/load/report.h"

#include <math.h>
#include <string.h>

#include "tools/table.h"
#include "tools/trial.h"

/* ---- A row's figures, which are NaN where there is none ---- */

static double throughput(const kiln_measurement *m) {
  return (double)m->count * 1e9 / (double)KILN_MAX(m->elapsed_ns, 1);
}

static double percentile_ns(const kiln_measurement *m, size_t percent) {
  return m->count ? (double)kiln_percentile(m->latencies, m->count, percent) : NAN;
}

static double mean_ns(const kiln_measurement *m) {
  double sum = 0;
  for (size_t i = 0; i < m->count; i++) sum += (double)m->latencies[i];
  return m->count ? sum / (double)m->count : NAN;
}

static double client_busy(const kiln_measurement *m) {
  return (double)m->client_cpu_ns / (double)KILN_MAX(m->elapsed_ns, 1);
}

typedef struct field {
  const char *key;
  double number;
  const char *text;
  enum { REAL, WHOLE, TEXT } kind;
} field;

typedef struct fields {
  field items[19];
} fields;

/* What JSON and CSV say of a row. */
static fields fields_of(const kiln_load_row *row) {
  const kiln_measurement *m = &row->measured;
  return (fields){{
      {"model", 0, row->remote->options.model, TEXT},
      {"url", 0, row->remote->url.text, TEXT},
      {"protocol", 0, row->remote->protocol, TEXT},
      {"concurrency", m->level.concurrency ? (double)m->level.concurrency : NAN, NULL, WHOLE},
      {"rate", m->level.concurrency ? NAN : m->level.rate},
      {"requests", (double)m->count, NULL, WHOLE},
      {"seconds", (double)m->elapsed_ns / 1e9},
      {"requests_per_s", throughput(m)},
      {"min_ms", m->count ? (double)m->latencies[0] / 1e6 : NAN},
      {"mean_ms", mean_ns(m) / 1e6},
      {"median_ms", percentile_ns(m, 50) / 1e6},
      {"p90_ms", percentile_ns(m, 90) / 1e6},
      {"p95_ms", percentile_ns(m, 95) / 1e6},
      {"p99_ms", percentile_ns(m, 99) / 1e6},
      {"max_ms", percentile_ns(m, 100) / 1e6},
      {"client_busy", client_busy(m)},
      {"sent", (double)m->sent, NULL, WHOLE},
      {"failed", (double)m->failed, NULL, WHOLE},
      {"first_failure", 0, m->first_failure, TEXT},
  }};
}

/* ---- Text ---- */

static void print_inputs(const kiln_samples *samples, FILE *stream) {
  const kiln_inputs *inputs = &samples->inputs;
  kiln_table table = {inputs->arena, "<<<<"};
  for (size_t i = 0; i < inputs->count; i++) {
    const kiln_bounds *bounds = &samples->bounds[i];
    kiln_table_tensor(&table, &inputs->tensors[i]);
    if (bounds->origin)
      kiln_table_cell(&table, "generated from %.16g to %.16g", bounds->low, bounds->high);
    else
      kiln_table_cell(&table, "%s", i < inputs->file_count ? "from a file" : "constant");
  }
  kiln_table_print(&table, stream);
}

static const char *remark(kiln_arena *arena, const kiln_difference *row, size_t sample_count) {
  if (row->mismatch) return row->mismatch;
  if (row->shared_nans) return kiln_arena_printf(arena, "%zu are NaN in both", row->shared_nans);
  return row->varies || sample_count < 2 ? "" : "the same for all inputs, which proves little";
}

static void print_comparison(const kiln_load_report *report, FILE *stream) {
  const size_t samples = report->samples->count;
  kiln_table table = {report->samples->inputs.arena, "<>>><"};
  fprintf(stream, "\nBoth answered %zu set%s of inputs\n", samples, samples > 1 ? "s" : "");
  kiln_table_titles(&table, "Output|Elements|Largest difference|Largest value|");
  for (size_t i = 0; i < report->comparison.count; i++) {
    const kiln_difference *row = &report->comparison.outputs[i];
    kiln_table_cell(&table, "%s", row->name);
    kiln_table_cell(&table, "%zu", row->element_count);
    if (row->element_count) {
      kiln_table_cell(&table, "%.3g", row->largest);
      kiln_table_cell(&table, "%.3g", row->largest_value);
    } else {
      kiln_table_titles(&table, "-|-");
    }
    kiln_table_cell(&table, "%s", remark(table.arena, row, samples));
  }
  kiln_table_print(&table, stream);
}

void kiln_load_print_start(const kiln_load_report *report, FILE *stream) {
  for (size_t i = 0; i < report->target_count; i++) {
    const kiln_remote *remote = &report->targets[i].remote;
    fprintf(stream, "%s%s %s, as %s\n",
            i ? "" : kiln_printable(remote->arena, remote->options.model), i ? "against" : " at",
            kiln_printable(remote->arena, remote->url.text), remote->protocol);
  }
  print_inputs(report->samples, stream);
  if (report->target_count > 1) print_comparison(report, stream);
  fflush(stream);
}

void kiln_load_print_rows(const kiln_load_report *report, FILE *stream) {
  static const size_t percents[] = {50, 90, 99, 100};
  if (!report->row_count) return;
  bool client_limits = false;
  const bool two = report->target_count > 1;
  kiln_table table = {report->samples->inputs.arena, "<>>>>>>>>>"};
  kiln_table_cell(&table, "%s", two ? "Server" : "");
  kiln_table_cell(&table, "%s", report->rows->measured.level.concurrency ? "Concurrency" : "Rate");
  kiln_table_titles(&table, "Requests|Per second|Median|p90|p99|Slowest|Failed|Client busy");
  for (const kiln_load_row *row = report->rows; row < report->rows + report->row_count; row++) {
    const kiln_measurement *m = &row->measured;
    kiln_table_cell(&table, "%s", two ? row->remote->url.text : "");
    kiln_table_cell(&table, "%.10g", (double)m->level.concurrency + m->level.rate);
    kiln_table_cell(&table, "%zu", m->count);
    kiln_table_cell(&table, "%.1f", throughput(m));
    for (size_t i = 0; i < KILN_COUNT(percents); i++)
      kiln_table_cell(&table, "%s",
                      m->count ? kiln_duration_label(percentile_ns(m, percents[i])).text : "-");
    kiln_table_cell(&table, "%zu", m->failed);
    kiln_table_cell(&table, "%.0f%%", 100 * client_busy(m));
    client_limits |= client_busy(m) > 0.9;
  }
  fputc('\n', stream);
  kiln_table_print(&table, stream);
  if (client_limits)
    fputs("Where the client was busy all the time, the server may be faster.\n", stream);
}

/* ---- JSON ---- */

static void write_row(const kiln_load_row *row, kiln_json_writer *json) {
  const fields all = fields_of(row);
  kiln_json_begin_object(json, NULL);
  for (const field *f = all.items; f < all.items + KILN_COUNT(all.items); f++) {
    if (f->kind == TEXT)
      kiln_json_string(json, f->key, f->text);
    else if (f->kind == WHOLE && !isnan(f->number))
      kiln_json_uint(json, f->key, (uint64_t)f->number);
    else
      kiln_json_double(json, f->key, f->number);
  }
  kiln_json_end_object(json);
}

static void write_difference(const kiln_difference *row, kiln_json_writer *json) {
  kiln_json_begin_object(json, NULL);
  kiln_json_string(json, "output", row->name);
  kiln_json_uint(json, "elements", row->element_count);
  kiln_json_double(json, "largest_difference", row->element_count ? row->largest : NAN);
  kiln_json_double(json, "largest_value", row->element_count ? row->largest_value : NAN);
  kiln_json_uint(json, "shared_nans", row->shared_nans);
  kiln_json_string(json, "mismatch", row->mismatch);
  kiln_json_bool(json, "varies", row->varies);
  kiln_json_end_object(json);
}

void kiln_load_write_json(const kiln_load_report *report, kiln_text *out) {
  kiln_json_writer json = {out};
  kiln_json_begin_object(&json, NULL);
  kiln_json_string(&json, "version", kiln_version());
  kiln_inputs_write_json(&report->samples->inputs, &json);
  kiln_json_uint(&json, "samples", report->samples->count);
  kiln_json_begin_array(&json, "results");
  for (size_t i = 0; i < report->row_count; i++) write_row(&report->rows[i], &json);
  kiln_json_end_array(&json);
  if (report->target_count > 1) {
    kiln_json_begin_array(&json, "differences");
    for (size_t i = 0; i < report->comparison.count; i++)
      write_difference(&report->comparison.outputs[i], &json);
    kiln_json_end_array(&json);
  }
  kiln_json_end_object(&json);
}

/* ---- CSV ---- */

/* A spreadsheet takes a cell that starts with a sign for a formula, unless an apostrophe leads. */
static void write_text_cell(kiln_arena *arena, const char *text, kiln_text *out) {
  text = kiln_printable(arena, text);
  kiln_text_puts(out, strspn(text + strspn(text, " "), "=+-@") ? "\"'" : "\"");
  for (; *text; text++) kiln_text_printf(out, *text == '"' ? "\"%c" : "%c", *text);
  kiln_text_puts(out, "\"");
}

void kiln_load_write_csv(const kiln_load_report *report, kiln_text *out) {
  for (size_t row = 0; row < report->row_count; row++) {
    const fields all = fields_of(&report->rows[row]);
    for (size_t i = 0; !row && i < KILN_COUNT(all.items); i++)
      kiln_text_printf(out, "%s%s", i ? "," : "", all.items[i].key);
    for (const field *f = all.items; f < all.items + KILN_COUNT(all.items); f++) {
      kiln_text_puts(out, f == all.items ? "\n" : ",");
      if (f->text) write_text_cell(report->samples->inputs.arena, f->text, out);
      if (f->kind != TEXT && !isnan(f->number)) kiln_text_printf(out, "%.9g", f->number);
    }
  }
}
