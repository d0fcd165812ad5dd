#include "cli/trial_options.h"

kiln_status *kiln_cli_open_trial(const kiln_invocation *invocation, kiln_trial *out) {
  const kiln_trial_settings *settings = invocation->settings;
  kiln_arena *arena = invocation->arena;
  const size_t files = settings->inputs.count, count = files + settings->shapes.count;
  if (!invocation->model && count) return kiln_invalid("--shape needs a MODEL");
  kiln_input_argument *arguments = KILN_NEW(arena, kiln_input_argument, count);
  kiln_tensor_info *hints = KILN_NEW(arena, kiln_tensor_info, count);
  for (size_t i = 0; i < count; i++) {
    KILN_TRY(i < files
                 ? kiln_input_read_file(arena, settings->inputs.items[i], &arguments[i])
                 : kiln_input_read_shape(arena, settings->shapes.items[i - files], &arguments[i]));
    hints[i] = kiln_input_as_hint(&arguments[i]);
  }
  kiln_model_options options = invocation->model_options;
  options.inputs = hints;
  options.input_count = count;
  options.outputs = settings->outputs.items;
  options.output_count = settings->outputs.count;
  options.signature = settings->signature;
  options.tags = settings->tags;
  KILN_TRY(kiln_trial_open(arena, invocation->model, &invocation->context_options, &options, out));
  for (size_t i = 0; i < count; i++) KILN_TRY(kiln_inputs_add(&out->inputs, &arguments[i]));
  return NULL;
}

kiln_status *kiln_cli_open_full_trial(const kiln_invocation *invocation, kiln_trial *out) {
  KILN_TRY(kiln_cli_open_trial(invocation, out));
  KILN_TRY(kiln_inputs_add_default_shapes(&out->inputs));
  return kiln_inputs_generate(&out->inputs);
}
