/* A setting as the lines of a config.pbtxt. */
#include <inttypes.h>
#include <string.h>

#include "formats/plain_text.h"
#include "serve/config/config_report.h"
#include "tools/sweep/sweep.h"

static void add_parameter(kiln_text *out, const char *key, const char *value) {
  if (!value) return;
  Kiln__Parameter parameter = KILN__PARAMETER__INIT;
  parameter.string_value = (char *)value;
  Kiln__ModelConfig__ParametersEntry entry = KILN__MODEL_CONFIG__PARAMETERS_ENTRY__INIT;
  entry.key = (char *)key;
  entry.value = &parameter;
  kiln_proto_text_print_block(out, "parameters", &entry.base);
  kiln_text_puts(out, "\n");
}

static void add_tensor(kiln_text *out, const kiln_sweep *sweep, const kiln_tensor_info *tensor,
                       bool is_input) {
  const kiln_port port = kiln_port_of(tensor);
  const bool batched = sweep->rows && port.shape.rank > 0 && port.shape.dims[0] < 0;
  kiln_text_printf(out, "%s\n", kiln_port_text(sweep->trial->arena, &port, is_input, batched));
}

static bool is_asked_for(const kiln_trial *trial, const kiln_tensor_info *output) {
  for (size_t i = 0; i < trial->output_count; i++)
    if (kiln_tensor_answers_to(output, trial->outputs[i].name)) return true;
  return false;
}

bool kiln_sweep_declares_inputs(const kiln_model *model) {
  const char *format = kiln_model_format(model);
  return !strcmp(format, "torchscript") || !strcmp(format, "graphdef");
}

const char *kiln_sweep_config(const kiln_sweep *sweep, const kiln_sweep_setting *setting) {
  const kiln_trial *trial = sweep->trial;
  const kiln_model_options *choices = sweep->choices;
  const kiln_signature *signature = trial->inputs.signature;
  kiln_text *out = kiln_arena_text(trial->arena);
  /* Stated even for requests that run alone, or auto-complete might batch them. */
  kiln_text_printf(out, "max_batch_size: %" PRId64 "\n", sweep->rows * setting->batch);
  if (setting->batch > 1) kiln_text_puts(out, "dynamic_batching { }\n");
  kiln_text_printf(out, "instance_group { count: %d }\n", setting->instances);
  add_parameter(out, "intra_op_thread_count",
                kiln_arena_printf(trial->arena, "%d", setting->threads));
  /* `fastest` might choose anew for each setting, so the winner is named. */
  const bool raced = choices->engine && !strcmp(choices->engine, "fastest");
  add_parameter(out, "kiln.engine", raced ? kiln_model_engine(trial->model) : choices->engine);
  add_parameter(out, "kiln.precision", choices->precision);
  add_parameter(out, "kiln.device", choices->device);
  add_parameter(out, "TF_SIGNATURE_DEF", choices->signature);
  add_parameter(out, "TF_GRAPH_TAG", choices->tags);
  for (size_t i = 0; kiln_sweep_declares_inputs(trial->model) && i < signature->input_count; i++)
    add_tensor(out, sweep, &signature->inputs[i], true);
  for (size_t i = 0; i < signature->output_count; i++)
    if (is_asked_for(trial, &signature->outputs[i]))
      add_tensor(out, sweep, &signature->outputs[i], false);
  return kiln_text_string(out);
}
