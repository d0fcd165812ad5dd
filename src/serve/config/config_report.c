#include "serve/config/config_report.h"

#include "formats/plain_text.h"
#include "serve/config/backend.h"
#include "serve/datatype.h"

static int64_t *config_dims(kiln_arena *arena, const kiln_pattern *shape, bool batched,
                            size_t *count) {
  *count = (size_t)KILN_MAX(shape->rank - batched, 0);
  return kiln_arena_copy(arena, shape->dims + batched, *count * sizeof *shape->dims);
}

static Kiln__Reshape *config_reshape(kiln_arena *arena, const kiln_port *port, bool batched) {
  if (!port->reshape) return NULL;
  Kiln__Reshape *reshape = kiln_proto_new(arena, &kiln__reshape__descriptor);
  reshape->shape = config_dims(arena, &port->inner, batched, &reshape->n_shape);
  return reshape;
}

/* For an input or output message, whose types differ. */
#define DESCRIBE(message, arena, port, batched)                                        \
  do {                                                                                 \
    (message)->name = (char *)(port)->name;                                            \
    (message)->data_type = kiln_datatype_in_config((port)->type);                      \
    (message)->dims = config_dims(arena, &(port)->shape, batched, &(message)->n_dims); \
    (message)->reshape = config_reshape(arena, port, batched);                         \
  } while (0)

static Kiln__Input *describe_input(kiln_arena *arena, const kiln_port *port, bool batched,
                                   const Kiln__Input *written) {
  Kiln__Input *input = kiln_proto_new(arena, &kiln__input__descriptor);
  if (written) *input = *written;
  DESCRIBE(input, arena, port, batched);
  input->optional = port->optional;
  return input;
}

static Kiln__Output *describe_output(kiln_arena *arena, const kiln_port *port, bool batched,
                                     const Kiln__Output *written) {
  Kiln__Output *output = kiln_proto_new(arena, &kiln__output__descriptor);
  if (written) *output = *written;
  DESCRIBE(output, arena, port, batched);
  return output;
}

const char *kiln_port_text(kiln_arena *arena, const kiln_port *port, bool is_input, bool batched) {
  const ProtobufCMessage *message = is_input ? &describe_input(arena, port, batched, NULL)->base
                                             : &describe_output(arena, port, batched, NULL)->base;
  kiln_text *text = kiln_arena_text(arena);
  kiln_proto_text_print_block(text, is_input ? "input" : "output", message);
  return kiln_text_string(text);
}

static void complete_scheduler(kiln_arena *arena, Kiln__ModelConfig *report) {
  if (report->scheduler_case == KILN__MODEL_CONFIG__SCHEDULER_SEQUENCE_BATCHING) {
    Kiln__SequenceBatching *sequences = report->sequence_batching =
        kiln_arena_copy(arena, report->sequence_batching, sizeof *sequences);
    if (!sequences->max_sequence_idle_microseconds)
      sequences->max_sequence_idle_microseconds = KILN_SEQUENCE_IDLE_US;
  } else if (report->scheduler_case == KILN__MODEL_CONFIG__SCHEDULER_DYNAMIC_BATCHING) {
    Kiln__DynamicBatching *batching = report->dynamic_batching =
        kiln_arena_copy(arena, report->dynamic_batching, sizeof *batching);
    if (batching->n_preferred_batch_size || !report->max_batch_size) return;
    batching->n_preferred_batch_size = 1;
    batching->preferred_batch_size = &report->max_batch_size;
  }
}

static void add_batching(const kiln_config *config, Kiln__ModelConfig *report) {
  report->max_batch_size = kiln_default_batch_size(config);
  if (report->scheduler_case || report->max_batch_size == 1) return;
  report->scheduler_case = KILN__MODEL_CONFIG__SCHEDULER_DYNAMIC_BATCHING;
  report->dynamic_batching = kiln_proto_new(config->arena, &kiln__dynamic_batching__descriptor);
}

/* A copy, or the default if `written` is NULL or chooses nothing. */
static Kiln__VersionPolicy *copy_policy(kiln_arena *arena, const Kiln__VersionPolicy *written) {
  Kiln__VersionPolicy *policy = kiln_proto_new(arena, &kiln__version_policy__descriptor);
  policy->choice_case =
      written && written->choice_case ? written->choice_case : KILN__VERSION_POLICY__CHOICE_LATEST;
  if (policy->choice_case == KILN__VERSION_POLICY__CHOICE_ALL) {
    policy->all = kiln_proto_new(arena, &kiln__version_policy__all__descriptor);
  } else if (written && written->choice_case == KILN__VERSION_POLICY__CHOICE_SPECIFIC) {
    policy->specific = kiln_arena_copy(arena, written->specific, sizeof *written->specific);
    policy->specific->versions = kiln_arena_copy(arena, written->specific->versions,
                                                 written->specific->n_versions * sizeof(int64_t));
  } else {
    policy->latest = kiln_proto_new(arena, &kiln__version_policy__latest__descriptor);
    policy->latest->num_versions =
        written && written->choice_case ? written->latest->num_versions : 1;
  }
  return policy;
}

const Kiln__ModelConfig *kiln_config_with_policy(kiln_arena *arena, const Kiln__ModelConfig *report,
                                                 const Kiln__VersionPolicy *policy) {
  Kiln__ModelConfig *changed = kiln_arena_copy(arena, report, sizeof *report);
  changed->version_policy = copy_policy(arena, policy);
  return changed;
}

static void complete_instances(const kiln_config *config, Kiln__ModelConfig *report) {
  const size_t written = report->n_instance_group;
  report->n_instance_group = KILN_MAX(written, 1);
  report->instance_group = KILN_NEW(config->arena, Kiln__InstanceGroup *, report->n_instance_group);
  for (size_t i = 0; i < report->n_instance_group; i++) {
    Kiln__InstanceGroup *group = kiln_proto_new(config->arena, &kiln__instance_group__descriptor);
    if (written) *group = *config->written->instance_group[i];
    if (!*group->name)
      group->name = written ? kiln_arena_printf(config->arena, "%s_%zu", config->name, i)
                            : (char *)config->name;
    if (!group->count) group->count = config->backend->instances;
    group->kind = KILN__INSTANCE_GROUP__KIND__KIND_CPU;
    group->n_gpus = 0;
    report->instance_group[i] = group;
  }
}

const Kiln__ModelConfig *kiln_config_report(const kiln_config *config, const char *file,
                                            const kiln_interface *interface) {
  kiln_arena *arena = config->arena;
  const Kiln__ModelConfig *written = config->written;
  Kiln__ModelConfig *report = kiln_arena_copy(arena, written, sizeof *written);
  report->name = (char *)config->name;
  report->backend = (char *)config->backend->name;
  report->default_model_filename = (char *)file;
  if (!*report->platform) report->platform = (char *)config->backend->platform;
  report->version_policy = copy_policy(arena, written->version_policy);
  if (!kiln_config_ensemble(written)) complete_instances(config, report);
  if (interface->batched && !written->max_batch_size) add_batching(config, report);
  complete_scheduler(arena, report);

  report->n_input = interface->inputs.count;
  report->input = KILN_NEW(arena, Kiln__Input *, report->n_input);
  for (size_t i = 0; i < report->n_input; i++)
    report->input[i] = describe_input(arena, &interface->inputs.items[i], interface->batched,
                                      written->n_input ? written->input[i] : NULL);
  report->n_output = interface->outputs.count;
  report->output = KILN_NEW(arena, Kiln__Output *, report->n_output);
  for (size_t i = 0; i < report->n_output; i++)
    report->output[i] = describe_output(arena, &interface->outputs.items[i], interface->batched,
                                        written->n_output ? written->output[i] : NULL);
  return report;
}
