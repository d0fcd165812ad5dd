/* A whole-model plugin that "runs" any ONNX file as y = 2 x. MOCK_NAME and MOCK_ABI may be set, and
 * MOCK_LAYERS has it report layers of its own. */
#include <stdio.h>
#include <stdlib.h>

#include "kiln/plugin.h"

#ifndef MOCK_NAME
#define MOCK_NAME "mock"
#endif
#ifndef MOCK_ABI
#define MOCK_ABI KILN_PLUGIN_ABI
#endif

static const kiln_tensor_info x = {"x", KILN_FLOAT32, 1, {-1}}, y = {"y", KILN_FLOAT32, 1, {-1}};
static const kiln_signature only = {"serving_default", &x, 1, &y, 1};

static bool load(const kiln_plugin_settings *settings, const kiln_plugin_source *source,
                 void **model, kiln_plugin_error *error) {
  (void)settings, (void)source, (void)error;
  *model = NULL;
  return true;
}

static const kiln_signature *signature(void *model, size_t index) {
  (void)model;
  return index ? NULL : &only;
}

static bool run(void *model, kiln_plugin_call *call, kiln_plugin_error *error) {
  (void)model;
  const float *from = call->inputs->data;
  float *to = call->inputs->bytes ? malloc(call->inputs->bytes) : NULL;
  if (!to) {
    error->code = KILN_INVALID_ARGUMENT;
    snprintf(error->message, sizeof error->message, "the input is empty");
    return false;
  }
  for (int64_t i = 0; i < call->inputs->shape[0]; i++) to[i] = 2 * from[i];
  *call->outputs = *call->inputs;
  call->holder = call->outputs->data = to;
#ifdef MOCK_LAYERS
  static const char *const nodes[] = {"first/part", "second"};
  static const kiln_layer layers[] = {{"reorder", .duration_ns = 1000},
                                      {"both", "Fused", nodes, 2, .duration_ns = 2000},
                                      {"third", .kernel = "jit", .duration_ns = 4000}};
  for (int i = 0; call->report && i < 3; i++) call->report(call->user, &layers[i]);
#endif
  return true;
}

static void release_outputs(void *model, void *holder) {
  (void)model;
  free(holder);
}

static void release(void *model) { (void)model; }

const kiln_plugin *kiln_plugin_entry(kiln_plugin_error *error) {
  (void)error;
  static const char *const formats[] = {"onnx", NULL};
  static const kiln_model_provider models = {formats,         load,   signature, run,
                                             release_outputs, release};
  static const kiln_plugin plugin = {MOCK_ABI, MOCK_NAME, "Mock 1.0", &models};
  return &plugin;
}
