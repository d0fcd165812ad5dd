/* An operator plugin that takes each path through the runtime.
 *
 * It claims Mul by a constant, prepares only lists of even length, and answers x * c + n, where n
 * counts how often it has packed. local.Positive keeps the elements above 0 and fails on a NaN.
 * local.Fickle gives another rank on numbers than it did at load. */
#include <math.h>
#include <stdio.h>

#include "kiln/plugin.h"

static bool fail(kiln_plugin_error *error, kiln_code code, const char *message) {
  error->code = code;
  snprintf(error->message, sizeof error->message, "%s", message);
  return false;
}

static const char *claim(const kiln_plugin_node *node) {
  return strcmp(node->op, "Mul") == 0 && node->inputs[1].data ? NULL : "it only scales";
}

static bool fill(void *factor, void *packed) {
  static int packings;
  ((float *)packed)[0] = *(const float *)factor;
  ((float *)packed)[1] = (float)++packings;
  return true;
}

static bool scale(void *state, const kiln_plugin_work *work, kiln_plugin_error *error) {
  (void)error;
  const float *packed = state, *x = work->node->inputs->data;
  float *y = work->node->outputs->data;
  for (int64_t i = 0; i < work->node->inputs->shape[0]; i++) y[i] = x[i] * packed[0] + packed[1];
  return true;
}

static bool positive_shape(const kiln_plugin_node *node, kiln_tensor *y, kiln_plugin_error *error) {
  (void)error;
  const float *x = node->inputs->data;
  *y = (kiln_tensor){.type = KILN_FLOAT32, .rank = 1, .shape = {x ? 0 : -1}};
  for (int64_t i = 0; x && i < node->inputs->shape[0]; i++) y->shape[0] += x[i] > 0;
  return true;
}

static bool positive(void *state, const kiln_plugin_work *work, kiln_plugin_error *error) {
  (void)state;
  const float *x = work->node->inputs->data;
  float *y = work->node->outputs->data;
  for (int64_t i = 0; i < work->node->inputs->shape[0]; i++) {
    if (isnan(x[i])) return fail(error, KILN_INVALID_ARGUMENT, "that is not a number");
    if (x[i] > 0) *y++ = x[i];
  }
  return true;
}

static bool fickle_shape(const kiln_plugin_node *node, kiln_tensor *y, kiln_plugin_error *error) {
  (void)error;
  *y = *node->inputs;
  y->rank = y->shape[0] < 0;
  return true;
}

static bool prepare(const kiln_plugin_preparation *preparation, kiln_plugin_kernel *kernel,
                    kiln_plugin_error *error) {
  const kiln_plugin_node *node = preparation->node;
  *kernel = (kiln_plugin_kernel){positive};
  if (strcmp(node->op, "Mul") != 0) return true;
  if (node->inputs->shape[0] % 2) return fail(error, KILN_UNIMPLEMENTED, "the length is odd");
  const kiln_plugin_packing packing = {1, 0, 2 * sizeof(float), fill, node->inputs[1].data};
  *kernel = (kiln_plugin_kernel){scale, .state = (void *)preparation->pack(preparation, &packing),
                                 .name = "scale", .isa = "abacus", .precision = "beads"};
  return kernel->state;
}

const kiln_plugin *kiln_plugin_entry(kiln_plugin_error *error) {
  (void)error;
  static const kiln_custom_operator custom[] = {
      {"local", "Positive", positive_shape}, {"local", "Fickle", fickle_shape}, {0}};
  static const kiln_operator_provider operators = {custom, claim, prepare};
  static const kiln_plugin plugin = {KILN_PLUGIN_ABI, "picky", "Picky 1.0", NULL, &operators};
  return &plugin;
}
