/* kiln bench: its options, and a model file's latency at one request at a time. */
#include "cli/bench.h"

#include "base/clock.h"
#include "tools/table.h"

enum { MOST_RUNS = 1 << 24 };

typedef struct timings {
  uint64_t *sorted;
  size_t count;
  uint64_t sum;
} timings;

/* Runs at least once. */
static kiln_status *time_runs(const kiln_trial *trial, double seconds, timings *out) {
  *out = (timings){0};
  const kiln_request request = kiln_trial_request(trial);
  do {
    kiln_run *run;
    const uint64_t start = kiln_now_ns();
    KILN_TRY(kiln_model_run(trial->model, &request, &run));
    kiln_run_release(run);
    const uint64_t duration = kiln_now_ns() - start;
    KILN_APPEND(trial->arena, out->sorted, out->count, duration);
    out->sum += duration;
  } while ((double)out->sum < seconds * 1e9 && out->count < MOST_RUNS);
  kiln_sort_durations(out->sorted, out->count);
  return NULL;
}

typedef struct figure {
  const char *key, *title; /* in JSON, and in text */
  uint64_t value;
  bool is_bytes; /* or else nanoseconds */
} figure;

static void print_figures(const kiln_trial *trial, const figure *figures, size_t count) {
  kiln_table table = {trial->arena, "<>"};
  for (const figure *row = figures; row < figures + count; row++) {
    kiln_label (*label)(double) = row->is_bytes ? kiln_bytes_label : kiln_duration_label;
    kiln_table_cell(&table, "%s", row->title);
    kiln_table_cell(&table, "%s", label((double)row->value).text);
  }
  kiln_table_print(&table, stdout);
}

static kiln_status *report(const kiln_trial *trial, uint64_t first_run_ns, const timings *runs,
                           bool as_json) {
  kiln_memory memory = {.struct_size = sizeof memory};
  kiln_model_memory(trial->model, &memory);
  const figure figures[] = {
      {"median_ms", "Median", kiln_percentile(runs->sorted, runs->count, 50)},
      {"p99_ms", "99th percentile", kiln_percentile(runs->sorted, runs->count, 99)},
      {"min_ms", "Fastest", runs->sorted[0]},
      {"mean_ms", "Mean", runs->sum / runs->count},
      {"load_ms", "Loading", trial->load_ns},
      {"first_run_ms", "First run", first_run_ns},
      {"weight_bytes", "Weights", memory.weight_bytes, true},
      {"packed_bytes", "Packed weights", memory.packed_bytes, true},
      {"cached_bytes", "Of those, cached", memory.cached_bytes, true},
      {"activation_bytes", "Activations", memory.activation_bytes, true},
  };
  if (!as_json) {
    kiln_trial_print(trial, stdout);
    printf("\n%zu run%s in %s\n", runs->count, runs->count > 1 ? "s" : "",
           kiln_duration_label((double)runs->sum).text);
    print_figures(trial, figures, KILN_COUNT(figures));
    return NULL;
  }
  kiln_json_writer json = {.text = kiln_arena_text(trial->arena)};
  kiln_json_begin_object(&json, NULL);
  kiln_trial_write_json(trial, &json);
  kiln_json_uint(&json, "runs", runs->count);
  for (const figure *row = figures; row < figures + KILN_COUNT(figures); row++) {
    if (row->is_bytes)
      kiln_json_uint(&json, row->key, row->value);
    else
      kiln_json_double(&json, row->key, (double)row->value / 1e6);
  }
  kiln_json_end_object(&json);
  return kiln_print_text(json.text, stdout);
}

static kiln_status *bench_file(const kiln_invocation *invocation) {
  const kiln_trial_settings *settings = invocation->settings;
  kiln_trial trial;
  KILN_TRY(kiln_cli_open_full_trial(invocation, &trial));
  timings first, warm_up, runs;
  KILN_TRY(kiln_inputs_blame(&trial.inputs, time_runs(&trial, 0, &first)));
  KILN_TRY(time_runs(&trial, KILN_MIN(settings->seconds / 10, 1), &warm_up));
  KILN_TRY(time_runs(&trial, settings->seconds, &runs));
  return report(&trial, first.sum, &runs, settings->json);
}

static kiln_status *bench(kiln_invocation *invocation) {
  const kiln_bench_settings *s = invocation->settings;
  if (s->sweep && s->url)
    return kiln_invalid("--sweep serves a model file itself, so it takes no --url");
  if (s->sweep != (s->p99_ms > 0))
    return kiln_invalid("--sweep and --p99 go together, as in: --sweep --p99 50");
  if (s->url) return kiln_bench_url(invocation);
  if (s->protocol || s->against || s->against_protocol || s->concurrency || s->rate || s->csv ||
      s->ranges.count || s->version >= 0 || s->timeout >= 0 || s->tolerance >= 0)
    return kiln_invalid("options for load and comparison need a running server: add --url URL");
  return s->sweep ? kiln_bench_sweep(invocation) : bench_file(invocation);
}

#define BENCH_OPTION(name, value, help, kind, field) \
  name, value, help, KILN_OPTION_##kind, offsetof(kiln_bench_settings, field)

static const kiln_option options[] = {
    {KILN_INPUT_OPTION},
    {KILN_SHAPE_OPTION},
    {KILN_BATCH_OPTION},
    {KILN_OUTPUT_OPTION},
    {KILN_SIGNATURE_OPTION},
    {KILN_TAGS_OPTION},
    {KILN_TRIAL_OPTION("seconds", "S", "how long to measure, after a warm-up (default: 3)",
                       KILN_OPTION_NUMBER, seconds),
     0, 86400},
    {KILN_JSON_OPTION},
    {BENCH_OPTION("sweep", NULL,
                  "try threads, instances and batching under rising load, for --seconds at each "
                  "load, and print the best config",
                  SWITCH, sweep)},
    {BENCH_OPTION("p99", "MS", "for --sweep: the latency that 99% of requests must keep within",
                  NUMBER, p99_ms),
     0.000001, 86400000},
    {BENCH_OPTION(
        "url", "URL",
        "of a running server, as in http://host:8000 or grpc://host:8001. MODEL is then a "
        "name, and the options below apply",
        TEXT, url)},
    {BENCH_OPTION(
        "protocol", "NAME",
        "kserve or tfserving; kserve-json over HTTP; kserve-typed or tfserving-typed over "
        "gRPC (default: ask the server)",
        TEXT, protocol)},
    {BENCH_OPTION("model-version", "N", "the version to call (default: the server's choice)", INT,
                  version),
     0, INT32_MAX},
    {BENCH_OPTION("concurrency", "N",
                  "requests in flight (default: 1). 1,4,16 or 2:32:2 measures each in turn", TEXT,
                  concurrency)},
    {BENCH_OPTION("rate", "N",
                  "in place of that, requests per second at random times, whatever the replies do. "
                  "It takes lists too",
                  TEXT, rate)},
    {BENCH_OPTION("range", "NAME=LOW,HIGH",
                  "of a generated input's values; without NAME=, of all integers and strings "
                  "(default: 0,99 or what the server accepts; 0,1 for floats)",
                  LIST, ranges)},
    {BENCH_OPTION("timeout", "S", "a request that takes longer ends the run (default: 30)", NUMBER,
                  timeout),
     0.001, 86400},
    {BENCH_OPTION("csv", "FILE", "also write the results there, a line for each", TEXT, csv)},
    {BENCH_OPTION("against", "URL",
                  "a second server, which gets the same inputs and load; the outputs are compared",
                  TEXT, against)},
    {BENCH_OPTION("against-protocol", "NAME", "as --protocol, for that server", TEXT,
                  against_protocol)},
    {BENCH_OPTION("tolerance", "X", "fail if the outputs differ by more than this", NUMBER,
                  tolerance),
     0, 1e30},
    {0},
};

const kiln_command kiln_command_bench = {
    .name = "bench",
    .summary = "Measure a model's latency and memory, tune it, or load a server",
    .usage = "MODEL [--sweep --p99 MS | --url URL] [OPTIONS]",
    .description =
        "Runs MODEL over and over, one request at a time, and prints its latency, load time and "
        "memory. Inputs that no file gives are generated. The first run also packs the weights, "
        "so it is shown apart. With --sweep it finds the config that serves the most requests per "
        "second within --p99. With --url it sends the requests to a running server, which need "
        "not be Kiln, and prints throughput and percentiles.",
    .examples =
        "kiln bench resnet50.onnx --threads 1\n"
        "\n"
        "# 8 sentences of 64 tokens; the attention mask follows\n"
        "kiln bench bert.onnx --shape input_ids=8,64\n"
        "\n"
        "kiln bench bert.onnx --seconds 10 --json | jq .median_ms\n"
        "\n"
        "# The best way to serve it on 8 threads, with a p99 of 50 ms\n"
        "kiln bench bert.onnx --sweep --p99 50 --threads 8\n"
        "\n"
        "kiln bench deepfm --url grpc://localhost:8500 --batch 128 --concurrency 1,28\n"
        "\n"
        "# Do the old server and the new one agree?\n"
        "kiln bench bert --url http://old:8501 --against grpc://new:8001\n",
    .needs_model = true,
    .options = options,
    .defaults =
        &(const kiln_bench_settings){{.seconds = 3}, .version = -1, .timeout = -1, .tolerance = -1},
    .settings_size = sizeof(kiln_bench_settings),
    .run = bench,
};
