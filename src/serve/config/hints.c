#include "serve/config/hints.h"

#include "serve/datatype.h"

typedef struct hints {
  kiln_arena *arena;
  bool batched;
  kiln_tensor_info *inputs;
  const char **optional_inputs, **outputs;
  size_t input_count, optional_input_count, output_count;
} hints;

/* A shape that will not do is left out here, and refused when the interface is built. */
static void add_input(hints *h, const char *name, kiln_type type, const int64_t *dims, size_t rank,
                      bool has_shape) {
  kiln_tensor_info hint = {name, type, .rank = -1};
  if (has_shape && rank + h->batched <= KILN_MAX_RANK) {
    hint.rank = (int)rank + h->batched;
    hint.shape[0] = -1;
    hint.dim_names[0] = h->batched ? "batch" : NULL;
    for (size_t i = 0; i < rank; i++) hint.shape[i + h->batched] = dims[i];
  }
  KILN_APPEND(h->arena, h->inputs, h->input_count, hint);
}

static kiln_type control_type(const Kiln__SequenceBatching__Control *control) {
  if (control->n_int32_false_true) return KILN_INT32;
  if (control->n_fp32_false_true) return KILN_FLOAT32;
  return control->n_bool_false_true ? KILN_BOOL : kiln_datatype_from_config(control->data_type);
}

static void add_sequence_tensors(hints *h, const Kiln__SequenceBatching *batching) {
  for (size_t i = 0; i < batching->n_control_input; i++) {
    const Kiln__SequenceBatching__ControlInput *input = batching->control_input[i];
    const kiln_type type = input->n_control ? control_type(input->control[0]) : KILN_UNDEFINED;
    add_input(h, input->name, type, &(int64_t){1}, 1, true);
  }
  for (size_t i = 0; i < batching->n_state; i++) {
    const Kiln__SequenceBatching__State *state = batching->state[i];
    add_input(h, state->input_name, kiln_datatype_from_config(state->data_type), state->dims,
              state->n_dims, state->n_dims > 0);
    KILN_APPEND(h->arena, h->outputs, h->output_count, state->output_name);
  }
}

void kiln_config_give_hints(kiln_config *config) {
  const Kiln__ModelConfig *written = config->written;
  hints h = {config->arena, written->max_batch_size > 0};
  for (size_t i = 0; i < written->n_input; i++) {
    const Kiln__Input *input = written->input[i];
    const kiln_type type = kiln_datatype_from_config(input->data_type);
    if (input->reshape)
      add_input(&h, input->name, type, input->reshape->shape, input->reshape->n_shape, true);
    else
      add_input(&h, input->name, type, input->dims, input->n_dims, input->n_dims > 0);
    if (input->optional)
      KILN_APPEND(h.arena, h.optional_inputs, h.optional_input_count, input->name);
  }
  for (size_t i = 0; i < written->n_output; i++)
    KILN_APPEND(h.arena, h.outputs, h.output_count, written->output[i]->name);
  if (written->scheduler_case == KILN__MODEL_CONFIG__SCHEDULER_SEQUENCE_BATCHING)
    add_sequence_tensors(&h, written->sequence_batching);

  kiln_model_options *options = &config->options;
  options->optional_inputs = h.optional_inputs;
  options->optional_input_count = h.optional_input_count;
  /* Those of the command line stand unless the config has its own. */
  if (h.input_count) {
    options->inputs = h.inputs;
    options->input_count = h.input_count;
  }
  if (h.output_count) {
    options->outputs = h.outputs;
    options->output_count = h.output_count;
  }
}
