/* A plugin that adds the ONNX operator com.example.Snake: y = x + sin(alpha x)^2 / alpha.
 * docs/plugins.md says how to build and run it. */
#include <math.h>
#include <stdio.h>

#include "kiln/plugin.h"

enum { PART = 8192 }; /* elements that one thread takes at a time */

/* 0 if it is not a float. */
static float alpha_of(const kiln_plugin_node *node) {
  const kiln_plugin_attribute *alpha = kiln_plugin_find(node, "alpha");
  if (!alpha) return 1;
  return alpha->floats && alpha->count == 1 ? *alpha->floats : 0;
}

static bool refuse(kiln_plugin_error *error, const char *message) {
  error->code = KILN_INVALID_ARGUMENT;
  snprintf(error->message, sizeof error->message, "%s", message);
  return false;
}

static bool shape(const kiln_plugin_node *node, kiln_tensor *outputs, kiln_plugin_error *error) {
  if (node->input_count != 1 || node->output_count != 1 || node->inputs->type != KILN_FLOAT32)
    return refuse(error, "expected one float32 input and one output");
  if (alpha_of(node) == 0) return refuse(error, "'alpha' must be a float other than 0");
  *outputs = *node->inputs;
  return true;
}

static size_t count_of(const kiln_plugin_node *node) { return node->inputs->bytes / sizeof(float); }

static void run_part(void *user, size_t index) {
  const kiln_plugin_node *node = user;
  const float alpha = alpha_of(node), *x = node->inputs->data;
  float *y = node->outputs->data;
  for (size_t i = index * PART; i < (index + 1) * PART && i < count_of(node); i++) {
    const float sine = sinf(alpha * x[i]);
    y[i] = x[i] + sine * sine / alpha;
  }
}

static bool run(void *state, const kiln_plugin_work *work, kiln_plugin_error *error) {
  (void)state, (void)error;
  work->parallel(work, (count_of(work->node) + PART - 1) / PART, run_part, (void *)work->node);
  return true;
}

static bool prepare(const kiln_plugin_preparation *preparation, kiln_plugin_kernel *kernel,
                    kiln_plugin_error *error) {
  (void)error;
  *kernel = (kiln_plugin_kernel){.run = run,
                                 .name = "snake_sinf",
                                 .is_parallel = count_of(preparation->node) > PART,
                                 .overwritten_inputs = 1 << 0};
  return true;
}

const kiln_plugin *kiln_plugin_entry(kiln_plugin_error *error) {
  (void)error;
  static const kiln_custom_operator custom[] = {
      {"com.example", "Snake", shape, .row_inputs = 1 << 0},
      {0},
  };
  static const kiln_operator_provider operators = {custom, .prepare = prepare};
  static const kiln_plugin plugin = {KILN_PLUGIN_ABI, "snake", "libm", .operators = &operators};
  return &plugin;
}
