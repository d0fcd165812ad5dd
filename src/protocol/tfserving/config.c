/* From TensorFlow Serving's list of models and batching parameters to declared models. */
#include <inttypes.h>
#include <string.h>

#include "base/file.h"
#include "base/log.h"
#include "formats/plain_text.h"
#include "protocol/tfserving/models.h"

#define POLICY(name) TENSORFLOW__SERVING__SERVABLE_VERSION_POLICY__POLICY_CHOICE_##name

enum { MOST_MODELS = 10000, MOST_LABELS = 1000, LONGEST_NAME = 255, MOST_THREADS = 1024 };

kiln_status *kiln_tfs_read_file(kiln_arena *arena, const char *path,
                                const ProtobufCMessageDescriptor *type, void *out) {
  const char *slash = strrchr(path, '/');
  const kiln_config place = {
      arena, .folder = slash ? kiln_arena_printf(arena, "%.*s", (int)(slash - path), path) : "."};
  kiln_string source;
  kiln_proto_text text;
  KILN_TRY(kiln_config_read_file(&place, slash ? slash + 1 : path, &source));
  KILN_TRY_IN(kiln_proto_text_parse(arena, source, type, &text), "%s", path);
  memcpy(out, &text.message, sizeof text.message);
  return NULL;
}

/* ---- Batching ---- */

static kiln_status *read_count(const char *name, const Tensorflow__Serving__Int64Value *given,
                               int64_t least, int64_t *out) {
  if (given) *out = given->value;
  if (!given || (*out >= least && *out <= INT32_MAX)) return NULL;
  return kiln_invalid("%s is %" PRId64 "; expected %" PRId64 " to %d", name, *out, least,
                      INT32_MAX);
}

static void report_padding(const kiln_log_sink *log,
                           const Tensorflow__Serving__BatchingParameters *given) {
  if (given->n_allowed_batch_sizes)
    kiln_log(log, KILN_LOG_WARNING,
             "allowed_batch_sizes has no effect, since a batch of any size runs without padding");
  if (given->pad_variable_length_inputs)
    kiln_log(log, KILN_LOG_WARNING,
             "pad_variable_length_inputs has no effect, since padding can change answers; requests "
             "of different lengths run in different batches");
}

kiln_status *kiln_tfserving_use_batching(kiln_tfserving *service, kiln_arena *arena,
                                         const char *path) {
  Tensorflow__Serving__BatchingParameters *given =
      kiln_proto_new(arena, TFS_TYPE(batching_parameters));
  if (path) KILN_TRY(kiln_tfs_read_file(arena, path, TFS_TYPE(batching_parameters), &given));
  int64_t rows = 1000, delay_us = 0, batches = 10, threads = 0;
  KILN_TRY(read_count("max_batch_size", given->max_batch_size, 1, &rows));
  if (given->enable_large_batch_splitting && given->enable_large_batch_splitting->value)
    KILN_TRY(read_count("max_execution_batch_size", given->max_execution_batch_size, 1, &rows));
  KILN_TRY(read_count("batch_timeout_micros", given->batch_timeout_micros, 0, &delay_us));
  KILN_TRY(read_count("max_enqueued_batches", given->max_enqueued_batches, 1, &batches));
  KILN_TRY(read_count("num_batch_threads", given->num_batch_threads, 1, &threads));
  report_padding(&service->server->log->sink, given);

  service->batch_size = (int)rows;
  service->batching =
      kiln_arena_printf(arena,
                        "dynamic_batching { max_queue_delay_microseconds: %" PRId64
                        " default_queue_policy { max_queue_size: %" PRId64 " } } %s",
                        delay_us, KILN_MIN(batches * rows, INT32_MAX),
                        threads ? kiln_arena_printf(arena, "instance_group { count: %d }",
                                                    (int)KILN_MIN(threads, MOST_THREADS))
                                : "");
  return NULL;
}

/* ---- Models ---- */

static void write_policy(kiln_text *text,
                         const Tensorflow__Serving__ServableVersionPolicy *policy) {
  if (!policy || !policy->policy_choice_case) return;
  kiln_text_puts(text, " version_policy { ");
  if (policy->policy_choice_case == POLICY(LATEST)) {
    kiln_text_printf(text, "latest { num_versions: %u", KILN_MAX(policy->latest->num_versions, 1));
  } else if (policy->policy_choice_case == POLICY(ALL)) {
    kiln_text_puts(text, "all {");
  } else {
    kiln_text_puts(text, "specific {");
    for (size_t i = 0; i < policy->specific->n_versions; i++)
      kiln_text_printf(text, " versions: %" PRId64, policy->specific->versions[i]);
  }
  kiln_text_puts(text, " } }");
}

static kiln_status *read_labels(kiln_arena *arena, const Tensorflow__Serving__ModelConfig *config,
                                kiln_declared_model *out) {
  static const char legal[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
  const size_t count = out->label_count = config->n_version_labels;
  if (count > MOST_LABELS) return kiln_invalid("it has more than %d labels", MOST_LABELS);
  kiln_version_label *labels = KILN_NEW(arena, kiln_version_label, count);
  out->labels = labels;
  for (size_t i = 0; i < count; i++) {
    /* Of two with one name the later counts, as in any map. */
    const Tensorflow__Serving__ModelConfig__VersionLabelsEntry *entry =
        config->version_labels[count - 1 - i];
    if (!*entry->key || entry->key[strspn(entry->key, legal)])
      return kiln_invalid("version label '%.200s' must be letters, digits and '_'", entry->key);
    labels[i] = (kiln_version_label){entry->key, entry->value};
  }
  return NULL;
}

static kiln_status *declare_model(const kiln_tfserving *service, kiln_arena *arena,
                                  const Tensorflow__Serving__ModelConfig *config,
                                  kiln_declared_model *out) {
  if (!*config->name || strlen(config->name) > LONGEST_NAME)
    return kiln_invalid("its name must have 1 to %d bytes", LONGEST_NAME);
  if (!*config->base_path) return kiln_invalid("it has no base_path");
  if (strstr(config->base_path, "://"))
    return kiln_unsupported("Kiln reads only local folders; copy '%.300s' to one, or mount it",
                            config->base_path);
  if (*config->model_platform && strcmp(config->model_platform, "tensorflow") != 0)
    return kiln_invalid("model_platform is '%.200s'; write: model_platform: 'tensorflow'",
                        config->model_platform);
  kiln_text *text = kiln_arena_text(arena);
  kiln_text_puts(text, service->batching ? service->batching : "");
  write_policy(text, config->model_version_policy);
  if (text->failed) return kiln_out_of_memory();
  if (config->logging_config && !kiln_repository_knows(service->server->repository, config->name))
    kiln_log(&service->server->log->sink, KILN_LOG_WARNING,
             "model '%s': logging_config has no effect, since Kiln logs no requests", config->name);
  *out = (kiln_declared_model){config->name, config->base_path, kiln_text_string(text),
                               service->batch_size};
  return read_labels(arena, config, out);
}

static kiln_status *declare(const kiln_tfserving *service, kiln_arena *arena,
                            const Tensorflow__Serving__ModelConfigList *list, bool for_client) {
  if (!list) return kiln_invalid("Invalid ModelServerConfig: expected model_config_list { ... }");
  if (list->n_config > MOST_MODELS) return kiln_invalid("it lists over %d models", MOST_MODELS);
  kiln_declared_model *models = KILN_NEW(arena, kiln_declared_model, list->n_config);
  for (size_t i = 0; i < list->n_config; i++) {
    const Tensorflow__Serving__ModelConfig *config = list->config[i];
    KILN_TRY_IN(declare_model(service, arena, config, &models[i]), "model '%.200s'", config->name);
    if (for_client)
      KILN_TRY(kiln_server_may_load(service->server, KILN_AS_TFSERVING, config->base_path));
  }
  return kiln_repository_declare(
      service->server->repository,
      &(kiln_declaration){models, list->n_config, service->labels_ahead, .insist = for_client});
}

kiln_status *kiln_tfs_reload(const kiln_tfserving *service, kiln_arena *arena,
                             const Tensorflow__Serving__ModelServerConfig *config) {
  KILN_TRY(kiln_server_may_control(service->server, KILN_AS_TFSERVING));
  if (!kiln_repository_is_ready(service->server->repository))
    return kiln_errorf(KILN_UNAVAILABLE, "the server is still loading its first models");
  return declare(service, arena, config ? config->model_config_list : NULL, true);
}

typedef struct source {
  const kiln_tfserving *service;
  const char *path;
  const char *name; /* of the model whose base path that is; NULL if it is a config file */
  kiln_arena *arena;
} source;

static kiln_status *declare_source(void *argument) {
  const source *s = argument;
  if (s->name) {
    Tensorflow__Serving__ModelConfig *model = kiln_proto_new(s->arena, TFS_TYPE(model_config));
    model->name = (char *)s->name;
    model->base_path = (char *)s->path;
    return declare(s->service, s->arena,
                   &(Tensorflow__Serving__ModelConfigList){.n_config = 1, .config = &model}, false);
  }
  Tensorflow__Serving__ModelServerConfig *config;
  KILN_TRY(kiln_tfs_read_file(s->arena, s->path, TFS_TYPE(model_server_config), &config));
  KILN_TRY_IN(declare(s->service, s->arena, config->model_config_list, false), "%s", s->path);
  return NULL;
}

static kiln_status *serve_source(source s) {
  KILN_TRY(kiln_arena_create(&kiln_system_allocator, &s.arena));
  kiln_status *status = kiln_arena_guard(s.arena, declare_source, &s);
  kiln_arena_destroy(s.arena);
  return status;
}

kiln_status *kiln_tfserving_serve_base_path(const kiln_tfserving *service, const char *name,
                                            const char *base_path) {
  return serve_source((source){service, base_path, name});
}

kiln_status *kiln_tfserving_serve_config_file(const kiln_tfserving *service, const char *path) {
  return serve_source((source){service, path});
}
