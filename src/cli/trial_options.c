#include "cli/trial_options.h"

typedef struct given_inputs {
  kiln_input_argument *items;
  size_t count;
} given_inputs;

static kiln_status *read_given(kiln_arena *arena, const kiln_trial_settings *settings,
                               given_inputs *out) {
  const size_t files = settings->inputs.count, count = files + settings->shapes.count;
  *out = (given_inputs){KILN_NEW(arena, kiln_input_argument, count), count};
  for (size_t i = 0; i < count; i++)
    KILN_TRY(i < files
                 ? kiln_input_read_file(arena, settings->inputs.items[i], &out->items[i])
                 : kiln_input_read_shape(arena, settings->shapes.items[i - files], &out->items[i]));
  return NULL;
}

static kiln_status *add_given(given_inputs given, kiln_inputs *inputs) {
  for (size_t i = 0; i < given.count; i++) KILN_TRY(kiln_inputs_add(inputs, &given.items[i]));
  return NULL;
}

static kiln_status *generate_rest(const kiln_trial_settings *settings, kiln_inputs *inputs) {
  inputs->batch = settings->batch;
  KILN_TRY(kiln_inputs_add_default_shapes(inputs));
  bool batched = !settings->batch;
  for (size_t i = 0; i < inputs->count; i++)
    batched |= inputs->tensors[i].rank && inputs->tensors[i].shape[0] == (int64_t)settings->batch;
  if (!batched)
    return kiln_invalid(
        "--batch %zu has no effect: the first axis of each input is fixed, or was set by --shape "
        "or --input",
        settings->batch);
  return kiln_inputs_generate(inputs);
}

kiln_status *kiln_cli_open_trial(const kiln_invocation *invocation, kiln_trial *out) {
  const kiln_trial_settings *settings = invocation->settings;
  kiln_arena *arena = invocation->arena;
  given_inputs given;
  KILN_TRY(read_given(arena, settings, &given));
  if (!invocation->model && given.count) return kiln_invalid("--shape needs a MODEL");
  kiln_tensor_info *hints = KILN_NEW(arena, kiln_tensor_info, given.count);
  for (size_t i = 0; i < given.count; i++) {
    hints[i] = kiln_input_as_hint(&given.items[i]);
    if (!settings->free_batch || !hints[i].rank) continue;
    hints[i].shape[0] = -1;
    hints[i].dim_names[0] = "batch";
  }
  kiln_model_options options = invocation->model_options;
  options.inputs = hints;
  options.input_count = given.count;
  options.outputs = settings->outputs.items;
  options.output_count = settings->outputs.count;
  options.signature = settings->signature;
  options.tags = settings->tags;
  KILN_TRY(kiln_trial_open(arena, invocation->model, &invocation->context_options, &options, out));
  return add_given(given, &out->inputs);
}

kiln_status *kiln_cli_open_full_trial(const kiln_invocation *invocation, kiln_trial *out) {
  KILN_TRY(kiln_cli_open_trial(invocation, out));
  return generate_rest(invocation->settings, &out->inputs);
}

kiln_status *kiln_cli_make_inputs(const kiln_trial_settings *settings, kiln_inputs *inputs) {
  given_inputs given;
  KILN_TRY(read_given(inputs->arena, settings, &given));
  KILN_TRY(add_given(given, inputs));
  return generate_rest(settings, inputs);
}
