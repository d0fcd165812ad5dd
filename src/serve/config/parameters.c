/* A config's `parameters`: Kiln's own, and those of Triton's backends. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "serve/config/settings.h"

enum { MOST_STREAMS = 1024 };

typedef struct parameter {
  kiln_config *config;
  const kiln_log_sink *warnings;
  const void *entry;
  const char *key, *value;
} parameter;

static kiln_status *no_effect(const parameter *p, const char *why) {
  kiln_report_no_effect(p->config, p->warnings, p->entry, "parameter", p->key, why);
  return NULL;
}

static bool read_int(const parameter *p, long least, long most, int *out) {
  char *end;
  const long value = strtol(p->value, &end, 10);
  if (end == p->value || end[strspn(end, " ")] || value < least || value > most) return false;
  *out = (int)value;
  return true;
}

/* The engine looks at the options before the model, so none is needed to learn if they will do. */
static kiln_status *set_option(const parameter *p, const char **option) {
  *option = p->value;
  kiln_model *none;
  kiln_status *refusal =
      kiln_model_load_memory(p->config->context, NULL, 0, &p->config->options, &none);
  kiln_status *status = NULL;
  if (kiln_status_code(refusal) == KILN_UNIMPLEMENTED)
    status = kiln_config_error(p->config, p->entry, "%s", kiln_status_message(refusal));
  kiln_status_free(refusal);
  return status;
}

static kiln_status *set_engine(const parameter *p) {
  return set_option(p, &p->config->options.engine);
}

static kiln_status *set_precision(const parameter *p) {
  return set_option(p, &p->config->options.precision);
}

static kiln_status *set_device(const parameter *p) {
  return set_option(p, &p->config->options.device);
}

static kiln_status *set_signature(const parameter *p) {
  p->config->options.signature = *p->value ? p->value : NULL;
  return NULL;
}

static kiln_status *set_tags(const parameter *p) {
  p->config->options.tags = *p->value ? p->value : NULL;
  return NULL;
}

static kiln_status *set_priority(const parameter *p) {
  if (read_int(p, INT_MIN, INT_MAX, &p->config->priority)) return NULL;
  return kiln_config_error(p->config, p->entry, "kiln.priority is a whole number, not \"%s\"",
                           p->value);
}

static kiln_status *set_threads(const parameter *p) {
  if (read_int(p, 0, INT_MAX, &p->config->options.max_threads)) return NULL;
  return no_effect(p, "it is no count of threads");
}

static kiln_status *set_streams(const parameter *p) {
  int streams = 0;
  if (!strcmp(p->value, "NUMA")) streams = 1;
  if (!streams && strcmp(p->value, "AUTO") != 0 && !read_int(p, 0, MOST_STREAMS, &streams))
    return no_effect(p, "it is no count of streams");
  if (streams) p->config->instances = streams;
  return NULL;
}

/* With no limit on instances, a lone request spreads over the cores and many take one each. */
static kiln_status *set_hint(const parameter *p) {
  if (!strcasecmp(p->value, "LATENCY")) {
    if (!p->config->instances) p->config->instances = 1;
    return NULL;
  }
  return strcasecmp(p->value, "THROUGHPUT") ? no_effect(p, "it is not LATENCY or THROUGHPUT")
                                            : NULL;
}

static kiln_status *check_target(const parameter *p) {
  return strcasecmp(p->value, "CPU") ? no_effect(p, "the model runs on the CPU") : NULL;
}

static kiln_status *skip_inter_op(const parameter *p) {
  return no_effect(p, "operators run one after another, each on all of a request's threads");
}

static kiln_status *skip_bf16(const parameter *p) {
  return no_effect(p, "the model computes in float32");
}

static const struct {
  const char *key;
  kiln_status *(*apply)(const parameter *p);
} meanings[] = {
    {"kiln.engine", set_engine},
    {"kiln.precision", set_precision},
    {"kiln.device", set_device},
    {"kiln.priority", set_priority},
    {"TF_SIGNATURE_DEF", set_signature},
    {"TF_GRAPH_TAG", set_tags},
    {"intra_op_thread_count", set_threads},
    {"INTRA_OP_THREAD_COUNT", set_threads},
    {"TF_NUM_INTRA_THREADS", set_threads},
    {"INFERENCE_NUM_THREADS", set_threads},
    {"NUM_STREAMS", set_streams},
    {"PERFORMANCE_HINT", set_hint},
    {"TARGET_DEVICE", check_target},
    {"inter_op_thread_count", skip_inter_op},
    {"INTER_OP_THREAD_COUNT", skip_inter_op},
    {"TF_NUM_INTER_THREADS", skip_inter_op},
    {"HINT_BF16", skip_bf16},
};

static kiln_status *apply(const parameter *p) {
  const bool is_kilns = !strncmp(p->key, "kiln.", strlen("kiln."));
  if (kiln_config_ensemble(p->config->written)) return no_effect(p, "an ensemble computes nothing");
  for (size_t i = 0; i < KILN_COUNT(meanings); i++)
    if (!strcmp(p->key, meanings[i].key)) return meanings[i].apply(p);
  if (!is_kilns) return no_effect(p, NULL);
  return kiln_config_error(p->config, p->entry,
                           "parameter '%s' is not supported; Kiln's are kiln.engine, "
                           "kiln.precision, kiln.device and kiln.priority",
                           p->key);
}

kiln_status *kiln_parameters_apply(kiln_config *config, const kiln_log_sink *warnings) {
  for (size_t i = 0; i < config->written->n_parameters; i++) {
    const Kiln__ModelConfig__ParametersEntry *entry = config->written->parameters[i];
    KILN_TRY(apply(&(parameter){config, warnings, entry, entry->key,
                                entry->value ? entry->value->string_value : ""}));
  }
  return NULL;
}
