#include "serve/config.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/log.h"

enum { LARGEST_FILE = 64 << 20, LARGEST_CONFIG = 1 << 20 };

static const kiln_backend backends[] = {
    {"onnxruntime", "onnxruntime_onnx", "model.onnx"},
    {"openvino", "", "model.xml"},
    {"pytorch", "pytorch_libtorch", "model.pt"},
    {"pytorch", "libtorch", "model.pt"},
    {"tensorflow", "tensorflow_savedmodel", "model.savedmodel"},
    {"tensorflow", "tensorflow_graphdef", "model.graphdef"},
};

const kiln_backend *kiln_config_next_backend(const kiln_config *config, size_t *cursor) {
  const char *name = config->written->backend, *platform = config->written->platform;
  while (*cursor < KILN_COUNT(backends)) {
    const kiln_backend *backend = &backends[(*cursor)++];
    /* As in Triton, a backend that is named decides, whatever the platform says. */
    if (*name ? !strcmp(name, backend->name) : !*platform || !strcmp(platform, backend->platform))
      return backend;
  }
  return NULL;
}

kiln_status *kiln_config_error(const kiln_config *config, const void *part, const char *format,
                               ...) {
  kiln_text message = {0};
  va_list arguments;
  va_start(arguments, format);
  kiln_text_vprintf(&message, format, arguments);
  va_end(arguments);
  const int line = kiln_proto_text_line(&config->text, part);
  kiln_status *status = kiln_invalid("%s", kiln_text_string(&message));
  kiln_text_free(&message);
  if (line) status = kiln_status_wrap(status, "line %d", line);
  return kiln_status_wrap(status, "config.pbtxt");
}

static void release_buffer(void *buffer) { kiln_buffer_release(buffer); }

kiln_status *kiln_config_read_file(const kiln_config *config, const char *name, kiln_string *out) {
  kiln_buffer *buffer;
  const char *path = kiln_arena_printf(config->arena, "%s/%s", config->folder, name);
  KILN_TRY(kiln_file_read(&kiln_system_allocator, path, 0, KILN_TO_END, &buffer));
  kiln_arena_defer(config->arena, release_buffer, buffer);
  *out = (kiln_string){kiln_buffer_data(buffer), kiln_buffer_size(buffer)};
  return out->size > LARGEST_FILE ? kiln_invalid("'%s' is larger than 64 MiB", path) : NULL;
}

static void report_no_effect(const kiln_config *config, const void *part, const char *kind,
                             const char *name) {
  kiln_log(config->log, KILN_LOG_WARNING,
           "model '%s': config.pbtxt: line %d: %s '%s' has no effect", config->name,
           kiln_proto_text_line(&config->text, part), kind, name);
}

/* `list` has a space on both sides of each name. */
static bool is_listed(const char *list, const char *name) {
  const size_t size = strlen(name);
  for (const char *at = list; (at = strstr(at, name)); at += size)
    if (at[-1] == ' ' && at[size] == ' ') return true;
  return false;
}

/* Whatever is not known to be honoured is refused or reported, so no field can slip through. */
static kiln_status *review_fields(const kiln_config *config, const ProtobufCMessage *message) {
  static const char honoured[] =
      " name platform backend version_policy max_batch_size input output default_model_filename"
      " parameters data_type format dims reshape optional label_filename ";
  static const char refused[] =
      " sequence_batching ensemble_scheduling batch_input batch_output model_repository_agents ";
  for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
    const kiln_proto_field *field = &message->descriptor->fields[i];
    const void *member = kiln_proto_member(message, field);
    if (!kiln_proto_count(message, field) || is_listed(honoured, field->name)) continue;
    if (is_listed(refused, field->name))
      return kiln_config_error(config, member,
                               "'%s' is not supported, and the model would behave differently "
                               "without it",
                               field->name);
    report_no_effect(config, member, "setting", field->name);
  }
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
  if (**name != '/' && !strstr(kiln_arena_printf(config->arena, "/%s/", *name), "/../"))
    return NULL;
  return kiln_config_error(config, name, "\"%s\" leads out of the model's folder", *name);
}

static kiln_status *read_parameter(kiln_config *config,
                                   const Kiln__ModelConfig__ParametersEntry *entry) {
  const char *key = entry->key, *value = entry->value ? entry->value->string_value : "";
  if (!strcmp(key, "kiln.engine")) {
    config->options.engine = value;
  } else if (!strcmp(key, "kiln.precision")) {
    config->options.precision = value;
  } else if (!strcmp(key, "kiln.device")) {
    config->options.device = value;
  } else if (!strcmp(key, "kiln.priority")) {
    char *end;
    const long priority = strtol(value, &end, 10);
    config->priority = (int)priority;
    if (end == value || *end || config->priority != priority)
      return kiln_config_error(config, entry, "kiln.priority is a whole number, not \"%s\"", value);
  } else if (!strncmp(key, "kiln.", strlen("kiln."))) {
    return kiln_config_error(config, entry,
                             "parameter '%s' is not supported; Kiln's are kiln.engine, "
                             "kiln.precision, kiln.device and kiln.priority",
                             key);
  } else {
    report_no_effect(config, entry, "parameter", key);
  }
  return NULL;
}

static kiln_status *review(kiln_config *config) {
  const Kiln__ModelConfig *written = config->written;
  if (written->model_transaction_policy && written->model_transaction_policy->decoupled)
    return kiln_config_error(config, &written->model_transaction_policy->decoupled,
                             "decoupled models are not supported");
  KILN_TRY(review_fields(config, &written->base));
  if (!kiln_config_next_backend(config, &(size_t){0})) {
    char *const *named = *written->backend ? &written->backend : &written->platform;
    return kiln_config_error(config, named,
                             "\"%s\" models are not supported; export the model to ONNX, and "
                             "write: backend: \"onnxruntime\"",
                             *named);
  }
  KILN_TRY(check_name(config));
  if (written->max_batch_size < 0)
    return kiln_config_error(config, &written->max_batch_size,
                             "max_batch_size is negative; for no batching, write: "
                             "max_batch_size: 0");
  KILN_TRY(check_file_name(config, &written->default_model_filename));
  for (size_t i = 0; i < written->n_input; i++)
    KILN_TRY(review_fields(config, &written->input[i]->base));
  for (size_t i = 0; i < written->n_output; i++) {
    KILN_TRY(review_fields(config, &written->output[i]->base));
    KILN_TRY(check_file_name(config, &written->output[i]->label_filename));
  }
  for (size_t i = 0; i < written->n_parameters; i++)
    KILN_TRY(read_parameter(config, written->parameters[i]));
  return NULL;
}

kiln_status *kiln_config_read(kiln_config *config, bool has_file) {
  kiln_string source = {"", 0};
  if (has_file) KILN_TRY(kiln_config_read_file(config, "config.pbtxt", &source));
  if (source.size > LARGEST_CONFIG) return kiln_invalid("config.pbtxt is larger than 1 MiB");
  KILN_TRY_IN(
      kiln_proto_text_parse(config->arena, source, &kiln__model_config__descriptor, &config->text),
      "config.pbtxt");
  config->written = config->text.message;
  return review(config);
}
