/* kiln check --engine NAME: runs the example model on an engine, and checks the answer. */
#include "cli/check_engine.h"

#include <string.h>

#include "tools/trial.h"

static const unsigned char onnx[] = {
#include "examples/digits.onnx.inc"
};
static const unsigned char graph[] = {
#include "examples/digits.pb.inc"
};
static const unsigned char script[] = {
#include "examples/digits.pt.inc"
};

static const struct example {
  const char *format;
  const unsigned char *data;
  size_t bytes;
} examples[] = {
    {"onnx", onnx, sizeof onnx},
    {"graphdef", graph, sizeof graph},
    {"torchscript", script, sizeof script},
};

enum { DIGIT = 7, SIDE = 8 };

static const char seven[SIDE][SIDE + 1] = {
    " #######", " #######", "      ##", "     ## ", "  ######", "   ##   ", "  ##    ", "  ##    ",
};

static void release_model(void *model) { kiln_model_release(model); }

typedef struct answer {
  kiln_model *model;
  const kiln_tensor *probabilities;
} answer;

static kiln_status *ask(const kiln_invocation *invocation, const kiln_trial *trial,
                        const char *engine, const struct example *example, answer *out) {
  float ink[SIDE * SIDE];
  for (size_t i = 0; i < KILN_COUNT(ink); i++) ink[i] = seven[i / SIDE][i % SIDE] == '#' ? 16 : 0;
  const kiln_tensor_info hint = {"", KILN_FLOAT32, 4, {1, 1, SIDE, SIDE}};
  kiln_model_options options = invocation->model_options;
  options.engine = engine;
  options.inputs = &hint;
  options.input_count = 1;
  KILN_TRY(
      kiln_model_load_memory(trial->context, example->data, example->bytes, &options, &out->model));
  kiln_arena_defer(invocation->arena, release_model, out->model);

  const kiln_tensor image = {NULL, KILN_FLOAT32, 4, {1, 1, SIDE, SIDE}, ink, sizeof ink};
  kiln_run *run;
  kiln_trial loaded = *trial;
  loaded.model = out->model;
  KILN_TRY(kiln_trial_run(&loaded, &(kiln_request){sizeof(kiln_request), NULL, &image, 1}, &run));
  out->probabilities = kiln_run_outputs(run, NULL);
  return out->probabilities ? NULL : kiln_errorf(KILN_INTERNAL, "the example gave no output");
}

static kiln_status *check_example(const kiln_invocation *invocation, const kiln_trial *trial,
                                  const struct example *example) {
  const char *engine = invocation->model_options.engine;
  answer got, want;
  KILN_TRY(ask(invocation, trial, engine, example, &got));
  KILN_TRY(ask(invocation, trial, "kiln", examples, &want));
  const double difference = kiln_tensor_difference(got.probabilities, want.probabilities);
  if (difference > KILN_AGREEMENT || !(((const float *)got.probabilities->data)[DIGIT] > 0.5f))
    return kiln_errorf(KILN_INTERNAL,
                       "the engine '%s' does not see a %d in the %s example as Kiln's own does: "
                       "their answers differ by %.2g",
                       engine, DIGIT, example->format, difference);
  printf("%s: sees a %d, within %.1g of Kiln's own answer (%s)\n", example->format, DIGIT,
         difference, kiln_model_providers(got.model));
  return NULL;
}

static bool reads(const char *const *formats, const char *format) {
  while (*formats && strcmp(*formats, format) != 0) formats++;
  return *formats;
}

kiln_status *kiln_check_engine(const kiln_invocation *invocation) {
  const char *engine = invocation->model_options.engine, *const *formats = NULL;
  if (strcmp(engine, "kiln") != 0 && strcmp(engine, "fastest") != 0)
    KILN_TRY(kiln_engine_formats(engine, &formats));
  kiln_trial trial;
  KILN_TRY(kiln_trial_open(invocation->arena, NULL, &invocation->context_options, NULL, &trial));
  size_t checked = 0;
  for (size_t i = 0; i < KILN_COUNT(examples); i++) {
    if (formats && !reads(formats, examples[i].format)) continue;
    KILN_TRY(check_example(invocation, &trial, &examples[i]));
    checked++;
  }
  if (!checked) return kiln_unsupported("the engine '%s' reads no format of the example", engine);
  printf("The engine '%s' works\n", engine);
  return NULL;
}
