#include "serve/config/settings.h"

#include <ctype.h>
#include <string.h>

#include "base/log.h"
#include "serve/config/backend.h"
#include "serve/config/hints.h"

enum { MOST_INSTANCES = 1024 };

void kiln_report_no_effect(const kiln_config *config, const kiln_log_sink *warnings,
                           const void *part, const char *kind, const char *name, const char *why) {
  if (!warnings) return;
  kiln_status *report = kiln_config_error(config, part, "%s '%s' has no effect%s%s", kind, name,
                                          why ? ", since " : "", why ? why : "");
  kiln_log(warnings, KILN_LOG_WARNING, "model '%s': %s", config->name, kiln_status_message(report));
  kiln_status_free(report);
}

/* The fields that Kiln acts on, with a space on both sides of each. Any other field of these
 * messages is reported, so that none can slip through. Other messages are acted on whole. */
static const struct {
  const ProtobufCMessageDescriptor *message;
  const char *fields;
} honoured[] = {
    {&kiln__model_config__descriptor,
     " name platform backend version_policy max_batch_size input output default_model_filename"
     " parameters instance_group optimization dynamic_batching sequence_batching metric_tags"
     " ensemble_scheduling model_warmup response_cache model_transaction_policy "},
    {&kiln__input__descriptor, " name data_type format dims reshape optional "},
    {&kiln__output__descriptor, " name data_type dims reshape label_filename "},
    {&kiln__instance_group__descriptor, " name count kind passive "},
    {&kiln__optimization__descriptor, " priority "},
    {&kiln__sequence_batching__state__descriptor,
     " input_name output_name data_type dims initial_state "},
    {&kiln__ensemble__descriptor, " step "},
    {&kiln__ensemble__step__descriptor, " model_name model_version input_map output_map "},
};

static bool is_listed(const char *list, const char *name) {
  const size_t size = strlen(name);
  for (const char *at = list; (at = strstr(at, name)); at += size)
    if (at[-1] == ' ' && at[size] == ' ') return true;
  return false;
}

static bool is_honoured(const kiln_config *config, const ProtobufCMessage *message,
                        const char *field) {
  if (message == &config->written->base && kiln_config_ensemble(config->written) &&
      is_listed(" instance_group optimization model_warmup default_model_filename ", field))
    return false;
  for (size_t i = 0; i < KILN_COUNT(honoured); i++)
    if (honoured[i].message == message->descriptor) return is_listed(honoured[i].fields, field);
  return true;
}

static void report_fields(const kiln_config *config, const kiln_log_sink *warnings,
                          const ProtobufCMessage *message) {
  for (unsigned f = 0; f < message->descriptor->n_fields; f++) {
    const kiln_proto_field *field = &message->descriptor->fields[f];
    const size_t count = kiln_proto_count(message, field);
    if (count && !is_honoured(config, message, field->name)) {
      kiln_report_no_effect(config, warnings, kiln_proto_member(message, field), "setting",
                            field->name, NULL);
      continue;
    }
    for (size_t i = 0; field->type == PROTOBUF_C_TYPE_MESSAGE && i < count; i++)
      report_fields(config, warnings,
                    *(const ProtobufCMessage *const *)kiln_proto_value(message, field, i));
  }
}

/* A model would behave differently without these. */
static kiln_status *refuse_unsupported(const kiln_config *config) {
  const Kiln__ModelConfig *w = config->written;
  const struct {
    bool is_set;
    const void *part;
    const char *name, *way_forward;
  } settings[] = {
      {w->model_transaction_policy && w->model_transaction_policy->decoupled,
       &w->model_transaction_policy, "decoupled",
       "an ONNX model gives one answer to each request, so remove it"},
      {w->n_batch_input, &w->batch_input, "batch_input",
       "list that tensor as an input, and have the client send it"},
      {w->n_batch_output, &w->batch_output, "batch_output",
       "remove it, and write: max_batch_size: 0"},
      {w->model_repository_agents && w->model_repository_agents->n_agents,
       &w->model_repository_agents, "model_repository_agents",
       "decrypt or verify the files before they reach the repository, and remove it"},
  };
  for (size_t i = 0; i < KILN_COUNT(settings); i++)
    if (settings[i].is_set)
      return kiln_config_locate(
          config, settings[i].part,
          kiln_unsupported("'%s' is not supported; %s", settings[i].name, settings[i].way_forward));
  return NULL;
}

/* A space at either end is a slip that even Triton's own tutorial makes. */
static kiln_status *check_name(const kiln_config *config) {
  const char *name = config->written->name;
  while (isspace((uint8_t)*name)) name++;
  size_t size = strlen(name);
  while (size && isspace((uint8_t)name[size - 1])) size--;
  if (!size || !strcmp(config->written->name, config->name)) return NULL;
  if (size == strlen(config->name) && !memcmp(name, config->name, size)) return NULL;
  return kiln_config_error(config, &config->written->name,
                           "the name is \"%s\", but the folder is '%s'; rename the folder, or "
                           "write: name: \"%s\"",
                           config->written->name, config->name, config->name);
}

static kiln_status *check_file_name(const kiln_config *config, char *const *name) {
  if (kiln_path_stays_inside(*name)) return NULL;
  return kiln_config_error(config, name, "\"%s\" leads out of the model's folder", *name);
}

static kiln_status *count_instances(kiln_config *config, const kiln_log_sink *warnings) {
  const Kiln__ModelConfig *written = config->written;
  config->instances = 0;
  for (size_t i = 0; i < written->n_instance_group; i++) {
    const Kiln__InstanceGroup *group = written->instance_group[i];
    if (group->count < 0 || group->count > MOST_INSTANCES - config->instances)
      return kiln_config_error(config, &group->count,
                               "count is %d, but a model has 1 to %d instances; write: count: 1",
                               group->count, MOST_INSTANCES);
    if (group->kind == KILN__INSTANCE_GROUP__KIND__KIND_GPU)
      kiln_report_no_effect(config, warnings, &group->kind, "kind", "KIND_GPU",
                            "the model runs on the CPU");
    if (!group->passive)
      config->instances += group->count ? group->count : config->backend->instances;
  }
  return NULL;
}

static int priority_of(const Kiln__Optimization *optimization) {
  if (!optimization || !optimization->priority) return 0;
  return optimization->priority == KILN__OPTIMIZATION__PRIORITY__PRIORITY_MAX ? 1 : -1;
}

static kiln_status *check_complete(const kiln_config *config) {
  const Kiln__ModelConfig *written = config->written;
  if (!config->completion.disabled || config->standalone) return NULL;
  if (!config->origin)
    return kiln_errorf(KILN_NOT_FOUND,
                       "there is no config.pbtxt, and auto-complete is disabled; 'kiln info "
                       "MODEL' prints one");
  if (*written->backend || *written->platform) return NULL;
  return kiln_config_error(
      config, NULL, "auto-complete is disabled; add: %s",
      kiln_config_ensemble(written) ? "platform: \"ensemble\"" : "backend: \"onnxruntime\"");
}

kiln_status *kiln_settings_apply(kiln_config *config, const kiln_log_sink *warnings) {
  const Kiln__ModelConfig *written = config->written;
  KILN_TRY(kiln_backend_choose(config));
  KILN_TRY(refuse_unsupported(config));
  KILN_TRY(check_complete(config));
  KILN_TRY(check_name(config));
  if (written->max_batch_size < 0)
    return kiln_config_error(config, &written->max_batch_size,
                             "max_batch_size is negative; for no batching, write: "
                             "max_batch_size: 0");
  KILN_TRY(check_file_name(config, &written->default_model_filename));
  for (size_t i = 0; i < written->n_output; i++)
    KILN_TRY(check_file_name(config, &written->output[i]->label_filename));
  kiln_config_give_hints(config);
  config->priority = priority_of(written->optimization);
  KILN_TRY(count_instances(config, warnings));
  KILN_TRY(kiln_parameters_apply(config, warnings));
  if (warnings) report_fields(config, warnings, &written->base);
  return NULL;
}
