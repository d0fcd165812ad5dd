/* kiln explain: what ran where, and for how long. */
#include "cli/trial_options.h"
#include "tools/compare.h"
#include "tools/dashboard/page.h"
#include "tools/profile.h"
#include "tools/timeline.h"

typedef struct explain_settings {
  kiln_trial_settings trial; /* first, so that its options apply */
  const char *trace;
  bool compare;
} explain_settings;

static kiln_status *open_on(void *user, kiln_arena *arena, const char *engine, kiln_trial *out) {
  kiln_invocation invocation = *(const kiln_invocation *)user;
  invocation.arena = arena;
  invocation.model_options.engine = engine;
  return kiln_cli_open_full_trial(&invocation, out);
}

static kiln_status *compare(kiln_invocation *invocation) {
  const explain_settings *settings = invocation->settings;
  if (settings->trace || settings->trial.html || invocation->model_options.engine)
    return kiln_invalid("--compare runs every engine, so it takes no --engine, --trace or --html");
  kiln_comparison comparison;
  KILN_TRY(kiln_compare_engines(invocation->arena, open_on, invocation, settings->trial.seconds,
                                &comparison));
  if (!settings->trial.json) {
    kiln_comparison_print(&comparison, stdout);
    return NULL;
  }
  kiln_json_writer json = {.text = kiln_arena_text(invocation->arena)};
  kiln_comparison_write_json(&comparison, &json);
  return kiln_print_text(json.text, stdout);
}

static kiln_status *explain(kiln_invocation *invocation) {
  const explain_settings *own = invocation->settings;
  const kiln_trial_settings *settings = &own->trial;
  if (own->compare) return compare(invocation);
  kiln_trial trial;
  kiln_profile profile;
  KILN_TRY(kiln_cli_open_full_trial(invocation, &trial));
  KILN_TRY(kiln_profile_measure(&trial, settings->seconds, &profile));
  if (own->trace) KILN_TRY(kiln_timeline_save(&trial, own->trace));
  if (settings->html) KILN_TRY(kiln_page_save_report(&profile, settings->html));
  if (!settings->json) {
    kiln_profile_print(&profile, stdout);
    return NULL;
  }
  kiln_json_writer json = {.text = kiln_arena_text(invocation->arena)};
  kiln_profile_write_json(&profile, &json);
  return kiln_print_text(json.text, stdout);
}

static const kiln_option options[] = {
    {KILN_INPUT_OPTION},
    {KILN_SHAPE_OPTION},
    {KILN_BATCH_OPTION},
    {KILN_OUTPUT_OPTION},
    {KILN_SIGNATURE_OPTION},
    {KILN_TAGS_OPTION},
    {KILN_TRIAL_OPTION("seconds", "S", "the longest to measure, after a warm-up (default: 1)",
                       KILN_OPTION_NUMBER, seconds),
     0, 86400},
    {KILN_JSON_OPTION},
    {KILN_TRIAL_OPTION("html", "FILE", "also save the graph, coloured by time, as one web page",
                       KILN_OPTION_TEXT, html)},
    {"trace", "FILE", "also save what each thread computes in one run, for Perfetto or Chrome",
     KILN_OPTION_TEXT, offsetof(explain_settings, trace)},
    {"compare", NULL, "put the engines that are installed side by side", KILN_OPTION_SWITCH,
     offsetof(explain_settings, compare)},
    {0},
};

const kiln_command kiln_command_explain = {
    .name = "explain",
    .summary = "Show each layer's kernel, time and floor",
    .usage = "MODEL [--input NAME=FILE.npy | --shape NAME=1,128] ...",
    .description =
        "Runs MODEL and lists the layers that remain after fusion: the provider, kernel and "
        "instruction set "
        "of each, its time beside the least that this CPU's arithmetic or memory would allow, and "
        "why no faster kernel was used. Totals per kernel follow. "
        "Shapes are as laid out in memory, so images have their channels last. Inputs that no "
        "file gives are generated.",
    .examples =
        "kiln explain resnet50.onnx --batch 16\n"
        "\n"
        "# Kernels are chosen per shape\n"
        "kiln explain bert.onnx --shape input_ids=1,16\n"
        "\n"
        "# Is another engine faster, and where?\n"
        "kiln explain resnet50.onnx --compare\n"
        "\n"
        "# The layers that could be faster\n"
        "kiln explain bert.onnx --json | jq '.layers[] | select(.reason)'\n",
    .needs_model = true,
    .options = options,
    .defaults = &(const explain_settings){.trial.seconds = 1},
    .settings_size = sizeof(explain_settings),
    .run = explain,
};
