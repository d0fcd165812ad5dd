#include "cli/trial_options.h"

kiln_status *kiln_cli_open_trial(const kiln_invocation *invocation, kiln_trial *out) {
  const kiln_trial_settings *settings = invocation->settings;
  KILN_TRY(kiln_trial_open(invocation->arena, invocation->model, &invocation->context_options,
                           &invocation->model_options, out));
  if (!out->model) return settings->shapes.count ? kiln_invalid("--shape needs a MODEL") : NULL;
  for (size_t i = 0; i < settings->inputs.count; i++)
    KILN_TRY(kiln_inputs_add_file(&out->inputs, settings->inputs.items[i]));
  for (size_t i = 0; i < settings->shapes.count; i++)
    KILN_TRY(kiln_inputs_add_shape(&out->inputs, settings->shapes.items[i]));
  return NULL;
}

kiln_status *kiln_cli_open_full_trial(const kiln_invocation *invocation, kiln_trial *out) {
  KILN_TRY(kiln_cli_open_trial(invocation, out));
  KILN_TRY(kiln_inputs_add_default_shapes(&out->inputs));
  return kiln_inputs_generate(&out->inputs);
}
