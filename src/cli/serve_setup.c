/* From flags to a server. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/cpu.h"
#include "base/log.h"
#include "base/memory.h"
#include "cli/serve.h"
#include "serve/topology.h"

/* ---- Values ---- */

/* The value of a flag such as --trace-config: [GROUP,]KEY=VALUE. */
typedef struct setting {
  const char *flag, *group, *key, *value;
} setting;

static kiln_status *split_setting(kiln_arena *arena, const char *flag, const char *text,
                                  setting *out) {
  char *copy = kiln_arena_printf(arena, "%s", text), *equals = strchr(copy, '=');
  if (!equals) return kiln_invalid("%s takes [GROUP,]KEY=VALUE, not '%s'", flag, text);
  *equals = '\0';
  char *comma = strchr(copy, ',');
  if (comma) *comma = '\0';
  *out = (setting){flag, comma ? copy : "", comma ? comma + 1 : copy, equals + 1};
  return NULL;
}

static bool is(const setting *s, const char *group, const char *key) {
  return !strcmp(s->group, group) && !strcmp(s->key, key);
}

/* The value stays out of the log, since it may be a password. */
static void warn_unused(const kiln_serving *serving, const setting *s) {
  kiln_log(&serving->server.log->sink, KILN_LOG_WARNING, "%s %s%s%s has no effect in Kiln", s->flag,
           s->group, *s->group ? "," : "", s->key);
}

static kiln_status *whole_number(const setting *s, int64_t most, int64_t *out) {
  char *end;
  errno = 0;
  *out = strtoll(s->value, &end, 10);
  if (end != s->value && !*end && !errno && *out >= 0 && *out <= most) return NULL;
  return kiln_invalid("%s: %s takes a whole number, not '%s'", s->flag, s->key, s->value);
}

static kiln_status *boolean(const setting *s, bool *out) {
  if (kiln_cli_parse_bool(s->value, out)) return NULL;
  return kiln_invalid("%s: %s takes true or false, not '%s'", s->flag, s->key, s->value);
}

/* `words` ends with NULL. */
static bool find_word(const char *text, const char *const *words, size_t *index) {
  for (*index = 0; words[*index]; ++*index)
    if (!strcasecmp(text, words[*index])) return true;
  return false;
}

/* ---- Flags that are refused ---- */

static kiln_status *check(const kiln_serving *s) {
  const kiln_serve_flags *flags = s->flags;
  const char *protective = flags->protective.count ? flags->protective.items[0]
                           : flags->use_ssl        ? "grpc-use-ssl"
                           : flags->use_ssl_mutual ? "grpc-use-ssl-mutual"
                                                   : NULL;
  if (protective)
    return kiln_unsupported(
        "--%s is a security setting that Kiln does not have, so it will not serve without it; let "
        "a proxy do TLS and access control, and drop the flag",
        protective);
  if (!s->invocation->model && !flags->repositories.count && !flags->model_paths.count &&
      flags->personality != KILN_AS_TFSERVING)
    return kiln_invalid("nothing to serve; give a MODEL, or --model-repository DIR");
  if (!flags->services[KILN_SERVICE_HTTP].allowed && !flags->services[KILN_SERVICE_GRPC].allowed)
    return kiln_invalid("--allow-http and --allow-grpc are both false, so no client could call");
  if (!find_word(flags->grpc_compression, (const char *[]){"none", "low", "medium", "high", NULL},
                 &(size_t){0}))
    return kiln_invalid(
        "--grpc-infer-response-compression-level takes none, low, medium or high, not '%s'",
        flags->grpc_compression);
  return NULL;
}

/* ---- The log, traces and metrics ---- */

static kiln_status *set_up_log(kiln_serving *s) {
  const kiln_serve_flags *flags = s->flags;
  kiln_log_format format;
  KILN_TRY_IN(kiln_log_format_parse(flags->log_format, &format), "--log-format");
  bool verbose = false;
  int64_t level = 0;
  if (!kiln_cli_parse_bool(flags->log_verbose, &verbose))
    KILN_TRY(
        whole_number(&(setting){"--log-verbose", "", "it", flags->log_verbose}, INT32_MAX, &level));
  KILN_TRY(kiln_server_log_create(s->invocation->arena, flags->log_file, &s->server.log));
  kiln_server_log *log = s->server.log;
  log->format = format;
  log->info = flags->log_info;
  log->warning = flags->log_warning;
  log->error = flags->log_error;
  log->verbose_level = verbose ? 1 : (unsigned)level;
  return NULL;
}

/* Consumes `status`. What Kiln cannot trace is no reason to stop. */
static kiln_status *only_warn_if_unsupported(const kiln_serving *s, kiln_status *status) {
  if (kiln_status_code(status) != KILN_UNIMPLEMENTED) return status;
  kiln_log(&s->server.log->sink, KILN_LOG_WARNING, "%s", kiln_status_message(status));
  kiln_status_free(status);
  return NULL;
}

static kiln_status *add_trace_setting(const kiln_serving *s, kiln_trace_change *change,
                                      const char *name, const char *value) {
  return value ? only_warn_if_unsupported(s, kiln_trace_change_add(change, name, &value, 1)) : NULL;
}

static kiln_status *read_trace_config(const kiln_serving *s, const char *text,
                                      kiln_trace_change *change, const char **file) {
  setting given;
  KILN_TRY(split_setting(s->invocation->arena, "--trace-config", text, &given));
  if (is(&given, "", "level") || is(&given, "", "rate") || is(&given, "", "count") ||
      is(&given, "", "mode"))
    return add_trace_setting(
        s, change, kiln_arena_printf(s->invocation->arena, "trace_%s", given.key), given.value);
  if (is(&given, "triton", "log-frequency"))
    return add_trace_setting(s, change, "log_frequency", given.value);
  if (is(&given, "triton", "file"))
    *file = given.value;
  else
    warn_unused(s, &given);
  return NULL;
}

static kiln_status *set_up_tracer(kiln_serving *s) {
  const kiln_serve_flags *flags = s->flags;
  kiln_trace_change change = {0};
  const char *file = flags->timeline ? flags->timeline : flags->trace_file;
  if (flags->timeline) {
    KILN_TRY(add_trace_setting(s, &change, "trace_mode", "chrome"));
    KILN_TRY(add_trace_setting(s, &change, "trace_level", "TIMESTAMPS"));
    KILN_TRY(add_trace_setting(s, &change, "trace_rate", "100"));
  }
  for (size_t i = 0; i < flags->trace_levels.count; i++)
    KILN_TRY(add_trace_setting(s, &change, "trace_level", flags->trace_levels.items[i]));
  KILN_TRY(add_trace_setting(s, &change, "trace_rate", flags->trace_rate));
  KILN_TRY(add_trace_setting(s, &change, "trace_count", flags->trace_count));
  KILN_TRY(add_trace_setting(s, &change, "log_frequency", flags->trace_frequency));
  for (size_t i = 0; i < flags->trace_config.count; i++)
    KILN_TRY(read_trace_config(s, flags->trace_config.items[i], &change, &file));
  s->server.tracer =
      kiln_tracer_create(s->invocation->arena, file, change.form ? change.form : &kiln_triton_form,
                         &s->server.log->sink);
  return only_warn_if_unsupported(
      s, kiln_tracer_update(s->server.tracer, "", &change, (int64_t[KILN_TRACE_SETTINGS]){0}));
}

/* Each is QUANTILE:ERROR. The errors are dropped, since the quantiles here are exact. */
static kiln_status *read_quantiles(const char *text, kiln_metrics *metrics) {
  metrics->quantile_count = 0;
  for (const char *at = text; *at; at += *at == ',') {
    char *end;
    const double quantile = strtod(at, &end);
    bool fits = end != at && *end == ':' && quantile >= 0 && quantile <= 1 &&
                metrics->quantile_count < KILN_MAX_QUANTILES;
    for (size_t i = 0; i < metrics->quantile_count; i++) fits &= metrics->quantiles[i] != quantile;
    if (!fits)
      return kiln_invalid(
          "--metrics-config: summary_quantiles takes up to %d different pairs, as in "
          "0.5:0.05,0.99:0.001, not '%s'",
          KILN_MAX_QUANTILES, text);
    metrics->quantiles[metrics->quantile_count++] = quantile;
    at = end + strcspn(end, ",");
  }
  return NULL;
}

static kiln_status *set_up_metrics(kiln_serving *s) {
  kiln_metrics *metrics = &s->metrics;
  *metrics = (kiln_metrics){.host = s->flags->allow_cpu_metrics,
                            .counters = true,
                            .quantiles = {0.5, 0.9, 0.95, 0.99, 0.999},
                            .quantile_count = 5};
  for (size_t i = 0; i < s->flags->metrics_config.count; i++) {
    setting given;
    KILN_TRY(split_setting(s->invocation->arena, "--metrics-config",
                           s->flags->metrics_config.items[i], &given));
    if (is(&given, "", "counter_latencies"))
      KILN_TRY(boolean(&given, &metrics->counters));
    else if (is(&given, "", "summary_latencies"))
      KILN_TRY(boolean(&given, &metrics->summaries));
    else if (is(&given, "", "summary_quantiles"))
      KILN_TRY(read_quantiles(given.value, metrics));
    else
      warn_unused(s, &given);
  }
  return NULL;
}

/* ---- Models ---- */

static kiln_status *read_cache_config(const kiln_serving *s, size_t *bytes) {
  *bytes = s->flags->cache_bytes;
  for (size_t i = 0; i < s->flags->cache_config.count; i++) {
    setting given;
    int64_t size;
    KILN_TRY(split_setting(s->invocation->arena, "--cache-config", s->flags->cache_config.items[i],
                           &given));
    if (!is(&given, "local", "size")) {
      warn_unused(s, &given);
      continue;
    }
    KILN_TRY(whole_number(&given, INT64_MAX, &size));
    *bytes = (size_t)size;
  }
  return NULL;
}

static kiln_status *read_backend_config(const kiln_serving *s, kiln_completion *completion) {
  for (size_t i = 0; i < s->flags->backend_config.count; i++) {
    setting given;
    int64_t size;
    KILN_TRY(split_setting(s->invocation->arena, "--backend-config",
                           s->flags->backend_config.items[i], &given));
    if (strcmp(given.key, "default-max-batch-size") != 0) {
      warn_unused(s, &given);
      continue;
    }
    KILN_TRY(whole_number(&given, INT32_MAX, &size));
    completion->has_batch_size = true;
    completion->batch_size = (int)size;
  }
  return NULL;
}

static kiln_status *name_tensors(const kiln_serving *s, kiln_model_options *options) {
  const kiln_arguments inputs = s->flags->inputs, outputs = s->flags->outputs;
  if ((inputs.count || outputs.count) && s->flags->repositories.count)
    return kiln_invalid(
        "--input and --output are for one MODEL; in a repository, config.pbtxt names the tensors");
  kiln_tensor_info *hints = KILN_NEW(s->invocation->arena, kiln_tensor_info, inputs.count);
  for (size_t i = 0; i < inputs.count; i++)
    hints[i] = (kiln_tensor_info){inputs.items[i], .rank = -1};
  options->inputs = hints;
  options->input_count = inputs.count;
  options->outputs = outputs.items;
  options->output_count = outputs.count;
  return NULL;
}

static void read_amds_flags(const kiln_serve_flags *flags, kiln_repository_options *options) {
  static const char *const all[] = {"*"};
  const bool is_explicit = options->mode == KILN_CONTROL_EXPLICIT;
  options->amd_first = flags->personality == KILN_AS_AMDINFER;
  if (flags->monitoring) {
    options->takes_orders = is_explicit;
    options->mode = KILN_CONTROL_POLL;
    options->poll_ns = KILN_MIN(options->poll_ns, 1000000000);
  } else if (flags->load_existing && is_explicit) {
    options->startup_models = all;
    options->startup_model_count = 1;
  }
}

/* AMD's server needs no repository, since its workers load from anywhere. */
static kiln_status *add_root(const kiln_serving *s, const char *root) {
  kiln_status *status = kiln_repository_add_root(s->server.repository, root);
  if (s->flags->personality != KILN_AS_AMDINFER || kiln_status_code(status) != KILN_NOT_FOUND)
    return status;
  kiln_log(&s->server.log->sink, KILN_LOG_WARNING, "--model-repository: %s",
           kiln_status_message(status));
  kiln_status_free(status);
  return NULL;
}

static kiln_status *set_up_repository(kiln_serving *s) {
  const kiln_serve_flags *flags = s->flags;
  const kiln_invocation *invocation = s->invocation;
  size_t mode = flags->personality == KILN_AS_AMDINFER ? KILN_CONTROL_EXPLICIT : KILN_CONTROL_NONE;
  size_t cache_bytes;
  if (flags->control_mode &&
      !find_word(flags->control_mode, (const char *[]){"none", "poll", "explicit", NULL}, &mode))
    return kiln_invalid("--model-control-mode takes none, poll or explicit, not '%s'",
                        flags->control_mode);
  s->server.explicit_control = flags->control_mode && mode == KILN_CONTROL_EXPLICIT;
  kiln_repository_options options = {
      .model = invocation->model_options,
      .log = s->server.log->sink,
      .completion = {.disabled = flags->disable_completion,
                     .like_triton = flags->personality == KILN_AS_TRITON},
      .mode = (kiln_control_mode)mode,
      .poll_ns = (uint64_t)(flags->poll_secs * 1e9),
      .startup_models = flags->startup_models.items,
      .startup_model_count = flags->startup_models.count,
      .config_name = flags->config_name};
  read_amds_flags(flags, &options);
  if (flags->tf.warms_up || flags->personality == KILN_AS_KILN)
    options.after_load = kiln_tfserving_warm_up;
  KILN_TRY(name_tensors(s, &options.model));
  KILN_TRY(read_backend_config(s, &options.completion));
  KILN_TRY(read_cache_config(s, &cache_bytes));

  kiln_engine *engine = kiln_engine_create(invocation->arena, s->context, cache_bytes);
  engine->tracer = s->server.tracer;
  KILN_TRY(kiln_repository_create(invocation->arena, engine, &options, &s->server.repository));
  kiln_repository *repository = s->metrics.repository = s->server.repository;
  if (invocation->model) KILN_TRY(kiln_repository_add_model(repository, invocation->model));
  for (size_t i = 0; i < flags->repositories.count; i++)
    KILN_TRY_IN(add_root(s, flags->repositories.items[i]), "--model-repository");
  return NULL;
}

static void destroy_context(void *context) { kiln_context_destroy(context); }

static void describe_context(const kiln_serving *s) {
  const char *isa = kiln_context_isa(s->context);
  const int threads = kiln_context_threads(s->context), nodes = kiln_context_cpu_sets(s->context);
  kiln_log(
      &s->server.log->sink, KILN_LOG_INFO,
      "Computing in float32 with %s kernels, on %d thread%s%s%s", isa, threads,
      threads > 1 ? "s" : "",
      nodes > 1 ? kiln_arena_printf(s->invocation->arena, " of %d NUMA nodes", nodes) : "",
      !strcmp(isa, "reference")
          ? ": the tuned ones are turned off"
          : "; to rule them out as the cause of a rounding difference, set KILN_MAX_ISA=reference");
}

static kiln_status *set_up_context(kiln_serving *s) {
  kiln_arena *arena = s->invocation->arena;
  kiln_context_options options = s->invocation->context_options;
  options.log = s->server.log->sink;
  cpu_set_t allowed;
  if (!s->flags->ignore_numa && !sched_getaffinity(0, sizeof allowed, &allowed))
    kiln_place_threads(arena, &allowed, options.threads ? options.threads : kiln_cpu_count(),
                       &options);
  KILN_TRY(kiln_context_create(&options, &s->context));
  kiln_arena_defer(arena, destroy_context, s->context);
  describe_context(s);
  return NULL;
}

static void list_model_paths(kiln_serving *s) {
  const kiln_arguments lists[] = {s->flags->repositories, s->flags->model_paths};
  s->server.any_model_path = !s->flags->model_paths.count;
  const char **paths = NULL;
  for (size_t l = 0; l < KILN_COUNT(lists); l++)
    for (size_t i = 0; i < lists[l].count; i++)
      KILN_APPEND(s->invocation->arena, paths, s->server.model_path_count, lists[l].items[i]);
  s->server.model_paths = paths;
}

kiln_status *kiln_serving_set_up(kiln_serving *s) {
  const kiln_serve_flags *flags = s->flags;
  KILN_TRY(check(s));
  s->server = (kiln_server){
      .personality = flags->personality,
      .name = flags->id,
      .shared_memory = kiln_shared_memory_create(s->invocation->arena, kiln_machine_memory() / 4),
      .strict_readiness = flags->strict_readiness,
      .allow_client_shm = flags->allow_client_shm,
      .allow_client_settings = flags->allow_client_settings};
  list_model_paths(s);
  KILN_TRY(set_up_log(s));
  for (size_t i = 0; i < flags->unused.count; i++)
    kiln_log(&s->server.log->sink, KILN_LOG_WARNING, "--%s has no effect in Kiln",
             flags->unused.items[i]);
  KILN_TRY(set_up_tracer(s));
  KILN_TRY(set_up_metrics(s));

  KILN_TRY(set_up_context(s));
  KILN_TRY(set_up_repository(s));
  return kiln_serving_set_up_tfserving(s);
}
