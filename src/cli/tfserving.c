/* `tensorflow_model_server`: its flags, and what they mean for a Kiln server. */
#include <stdlib.h>
#include <string.h>

#include "base/cpu.h"
#include "base/log.h"
#include "cli/serve.h"

#define FIELD(name) offsetof(kiln_serve_flags, name)
#define TF(name) FIELD(tf.name)
#define PORT(service) FIELD(services[KILN_SERVICE_##service].port), 0, 65535
#define UNUSED(name) \
  { name, NULL, NULL, KILN_OPTION_NOTED, FIELD(unused) }

enum { GRPC_PORT = 8500, MOST_THREADS = 1 << 20 };

static const kiln_option options[] = {
    /* Models */
    {"model_base_path", "[DIR]",
     "Serve the highest DIR/VERSION/, and each higher one that appears.", KILN_OPTION_TEXT,
     TF(base_path)},
    {"model_name", "NAME", "That model's name. Default: default.", KILN_OPTION_TEXT, TF(name)},
    {"model_config_file", "[FILE]", "Serve the models of a model_config_list instead.",
     KILN_OPTION_TEXT, TF(config_file)},
    {"model_config_file_poll_wait_seconds", "N", "Time between readings of it. Default: 0, never.",
     KILN_OPTION_INT, TF(config_poll_secs), INT32_MIN, INT32_MAX},
    {"file_system_poll_wait_seconds", "N",
     "Time between looks for new versions; 0 or less for never. Default: 1.", KILN_OPTION_NUMBER,
     FIELD(poll_secs), INT32_MIN, INT32_MAX},
    {"allow_version_labels_for_unavailable_models", "BOOL",
     "Let a new label name a version that is not loaded yet. Default: false.", KILN_OPTION_BOOL,
     TF(labels_ahead)},
    {"saved_model_tags", "[TAGS]", "The graph to load. Default: serve.", KILN_OPTION_TEXT,
     TF(tags)},
    {"enable_model_warmup", "BOOL", "Replay each version's warm-up records. Default: true.",
     KILN_OPTION_BOOL, TF(warms_up)},
    {"enable_signature_method_name_check", "BOOL",
     "Classify and regress only with signatures of those methods. Default: false.",
     KILN_OPTION_BOOL, TF(checks_methods)},

    /* Computing */
    {"enable_batching", "BOOL", "Join requests into batches. Default: false.", KILN_OPTION_BOOL,
     TF(batches)},
    {"batching_parameters_file", "[FILE]", "How to join them.", KILN_OPTION_TEXT,
     TF(batching_file)},
    {"tensorflow_intra_op_parallelism", "N",
     "The most threads for one request. Default: 0, all that are idle.", KILN_OPTION_INT,
     TF(intra_op), INT32_MIN, MOST_THREADS},
    {"tensorflow_inter_op_parallelism", "N",
     "If both are above 0, the server computes on at most their product of threads.",
     KILN_OPTION_INT, TF(inter_op), INT32_MIN, MOST_THREADS},
    {"tensorflow_session_parallelism", "N", "Both of those at once.", KILN_OPTION_INT, TF(both_ops),
     INT32_MIN, MOST_THREADS},
    {"xla_cpu_compilation_enabled", "BOOL", NULL, KILN_OPTION_BOOL, TF(xla)},

    /* The network */
    {"port", "PORT", "For gRPC; 0 takes any free one. Default: 8500.", KILN_OPTION_INT, PORT(GRPC)},
    {"rest_api_port", "PORT", "For HTTP. Default: 0, none.", KILN_OPTION_INT, TF(rest_port), 0,
     65535},
    {"rest_api_timeout_in_ms", "MS", "The time that a REST call gets. Default: 30000.",
     KILN_OPTION_INT, TF(rest_timeout_ms), 0, INT32_MAX},
    {"enable_serialization_as_tensor_content", "BOOL",
     "Answer Predict with tensor_content, not typed lists. Default: false.", KILN_OPTION_BOOL,
     TF(replies_as_content)},
    {"monitoring_config_file", "[FILE]", "Serve metrics on the HTTP port, as the file says.",
     KILN_OPTION_TEXT, TF(monitoring_file)},

    /* Kiln's own */
    {"host", "ADDRESS", "Where to listen. Default: $KILN_HOST, or 0.0.0.0.", KILN_OPTION_TEXT,
     FIELD(host)},
    {"allow-model-path", "DIR",
     "Let clients' reload requests name only base paths below DIR. May be repeated. Default: any.",
     KILN_OPTION_LIST, FIELD(model_paths)},
    {KILN_DASHBOARD_OPTION},
    {KILN_PROFILING_OPTION},
    {"http-port", "PORT", "As --rest_api_port, but 0 takes any free one.", KILN_OPTION_INT,
     PORT(HTTP)},
    {"metrics-port", "PORT", "Serve Kiln's metrics there.", KILN_OPTION_INT, PORT(METRICS)},
    {"http-max-input-size", "BYTES", "The largest request body. Default: 256 MiB.",
     KILN_OPTION_SIZE, FIELD(max_input_bytes), 1, 0x1p40},
    {"log-verbose", "N", "Above 0, log each call. Default: 0.", KILN_OPTION_TEXT,
     FIELD(log_verbose)},
    {"exit-on-error", "BOOL", "Exit if a model fails to load at the start. Default: true.",
     KILN_OPTION_BOOL, FIELD(exit_on_error)},
    {"allow-client-settings", "BOOL", "Let clients change trace and log settings. Default: false.",
     KILN_OPTION_BOOL, FIELD(allow_client_settings)},
    {"allow-client-shm", "BOOL", "Let clients register shared memory. Default: false.",
     KILN_OPTION_BOOL, FIELD(allow_client_shm)},
    {"grpc-port", "PORT", NULL, KILN_OPTION_INT, PORT(GRPC)},
    {"ignore-numa", NULL, NULL, KILN_OPTION_SWITCH, FIELD(ignore_numa)},

    /* Flags that stop the server, since to ignore them would leave it open */
    {"ssl_config_file", "[FILE]", NULL, KILN_OPTION_TEXT, TF(ssl_file)},
    {"grpc_socket_path", "[PATH]", NULL, KILN_OPTION_TEXT, TF(socket_path)},
    {"use_alts_credentials", "BOOL", NULL, KILN_OPTION_BOOL, TF(use_alts)},

    /* Flags that only draw a warning */
    UNUSED("rest_api_num_threads"),
    UNUSED("rest_api_enable_cors_support"),
    UNUSED("grpc_channel_arguments"),
    UNUSED("grpc_max_threads"),
    UNUSED("enable_grpc_healthcheck_service"),
    UNUSED("enable_per_model_batching_parameters"),
    UNUSED("num_load_threads"),
    UNUSED("num_unload_threads"),
    UNUSED("max_num_load_retries"),
    UNUSED("load_retry_interval_micros"),
    UNUSED("flush_filesystem_caches"),
    UNUSED("num_request_iterations_for_warmup"),
    UNUSED("tensorflow_session_config_file"),
    UNUSED("platform_config_file"),
    UNUSED("thread_pool_factory_config_file"),
    UNUSED("per_process_gpu_memory_fraction"),
    UNUSED("remove_unused_fields_from_bundle_metagraph"),
    UNUSED("prefer_tflite_model"),
    UNUSED("num_tflite_pools"),
    UNUSED("num_tflite_interpreters_per_pool"),
    UNUSED("xla_gpu_compilation_enabled"),
    UNUSED("enable_profiler"),
    UNUSED("mixed_precision"),
    UNUSED("skip_initialize_tpu"),
    {0},
};

static bool is_given(const char *text) { return text && *text; }

/* ---- From its flags to those of `kiln serve` ---- */

static void choose_threads(kiln_invocation *invocation, const kiln_tfserving_flags *tf) {
  const int intra = tf->both_ops > 0 ? tf->both_ops : tf->intra_op;
  const int inter = tf->both_ops > 0 ? tf->both_ops : tf->inter_op;
  invocation->model_options.max_threads = KILN_MAX(intra, 0);
  if (intra > 0 && inter > 0 && !invocation->context_options.threads)
    invocation->context_options.threads = (int)KILN_MIN((int64_t)intra * inter, kiln_cpu_count());
  const char *kdnn = getenv("TF_ENABLE_KDNN_OPTS");
  bool tuned = true;
  if (kdnn && kiln_cli_parse_bool(kdnn, &tuned) && !tuned)
    invocation->context_options.max_isa = "reference";
}

static kiln_status *run(kiln_invocation *invocation) {
  kiln_serve_flags *flags = invocation->settings;
  const kiln_tfserving_flags *tf = &flags->tf;
  if (invocation->model)
    return kiln_invalid("unexpected argument '%s'; give a model as --model_base_path=DIR",
                        invocation->model);
  if (!is_given(tf->base_path) && !is_given(tf->config_file))
    return kiln_invalid("nothing to serve; give --model_base_path or --model_config_file");
  if (is_given(tf->batching_file) && !tf->batches)
    return kiln_invalid("--batching_parameters_file needs --enable_batching");
  const char *protective = is_given(tf->ssl_file)      ? "ssl_config_file"
                           : is_given(tf->socket_path) ? "grpc_socket_path"
                           : tf->use_alts              ? "use_alts_credentials"
                                                       : NULL;
  if (protective)
    KILN_APPEND(invocation->arena, flags->protective.items, flags->protective.count, protective);

  if (tf->rest_port) flags->services[KILN_SERVICE_HTTP].port = tf->rest_port;
  for (kiln_service service = 0; service < KILN_SERVICE_COUNT; service++)
    flags->services[service].allowed = flags->services[service].port >= 0;
  flags->poll_secs = KILN_MAX(flags->poll_secs, 0);
  if (is_given(tf->tags)) invocation->model_options.tags = tf->tags;
  choose_threads(invocation, tf);
  return kiln_serve(invocation);
}

const kiln_command kiln_command_tensorflow_model_server = {
    .name = "tensorflow_model_server",
    .usage = "--model_name=NAME --model_base_path=DIR | --model_config_file=FILE",
    .description =
        "This is Kiln, with the flags and defaults of TensorFlow Serving. A flag that Kiln has no "
        "use for draws a warning, unless it is about security, in which case it stops the server.",
    .examples =
        "tensorflow_model_server --rest_api_port=8501 --model_name=m --model_base_path=/models/m\n"
        "curl localhost:8501/v1/models/m/metadata\n",
    .is_program = true,
    .like_getopt = true,
    .options = options,
    .defaults =
        &(const kiln_serve_flags){KILN_AS_TFSERVING, "kiln", .exit_on_error = true,
                                  .exit_timeout_secs = 30, .control_mode = "poll", .poll_secs = 1,
                                  .services = {{.port = -1}, {.port = GRPC_PORT}, {.port = -1}},
                                  .max_input_bytes = 256 << 20, KILN_REPORTING_DEFAULTS,
                                  .log_format = "ISO8601",
                                  .tf = {"default", .warms_up = true, .rest_timeout_ms = 30000}},
    .settings_size = sizeof(kiln_serve_flags),
    .run = run,
};

/* ---- The service, which every name has ---- */

kiln_status *kiln_serving_set_up_tfserving(kiln_serving *s) {
  const kiln_tfserving_flags *tf = &s->flags->tf;
  kiln_arena *arena = s->invocation->arena;
  const kiln_log_sink *log = &s->server.log->sink;
  const bool as_itself = s->flags->personality == KILN_AS_TFSERVING;
  kiln_tfserving *service = &s->tfserving;
  *service = (kiln_tfserving){&s->server, .labels_ahead = tf->labels_ahead,
                              .checks_methods = tf->checks_methods,
                              .replies_as_content = tf->replies_as_content,
                              .rest_timeout_ns = (uint64_t)tf->rest_timeout_ms * 1000000};
  if (tf->xla)
    kiln_log(log, KILN_LOG_INFO,
             "--xla_cpu_compilation_enabled is not needed: Kiln always fuses and plans a model");
  if (tf->batches)
    KILN_TRY_IN(kiln_tfserving_use_batching(service, arena,
                                            is_given(tf->batching_file) ? tf->batching_file : NULL),
                "--batching_parameters_file");
  if (is_given(tf->monitoring_file))
    KILN_TRY_IN(kiln_tfserving_use_monitoring(service, arena, tf->monitoring_file, &s->metrics),
                "--monitoring_config_file");
  if (service->monitor && !s->flags->services[KILN_SERVICE_HTTP].allowed)
    kiln_log(log, KILN_LOG_WARNING, "--monitoring_config_file needs --rest_api_port");
  if (is_given(tf->config_file)) return kiln_tfserving_serve_config_file(service, tf->config_file);
  return as_itself ? kiln_tfserving_serve_base_path(service, tf->name, tf->base_path) : NULL;
}

/* ---- Following the config file ---- */

static void read_config_file(void *argument) {
  kiln_serving *s = argument;
  kiln_status *status = kiln_tfserving_serve_config_file(&s->tfserving, s->flags->tf.config_file);
  const char *message = kiln_status_message(status);
  const uint64_t hash = status ? kiln_hash(message, strlen(message), 1) : 0;
  if (status && hash != s->config_failure)
    kiln_log(&s->server.log->sink, KILN_LOG_ERROR, "%s; the models stay as they are", message);
  s->config_failure = hash;
  kiln_status_free(status);
}

static void wait_for_next_reading(void *serving);

static void on_config_timer(uv_timer_t *timer) {
  kiln_serving *s = timer->data;
  if (!s->server.stopping)
    kiln_loop_offload_blocking(&s->loop, read_config_file, wait_for_next_reading, s);
}

static void wait_for_next_reading(void *serving) {
  kiln_serving *s = serving;
  uv_timer_start(&s->config_timer, on_config_timer, (uint64_t)s->flags->tf.config_poll_secs * 1000,
                 0);
}

void kiln_serving_begin_as_tfserving(kiln_serving *s) {
  /* Start-up scripts wait for these lines. */
  const kiln_log_sink *log = &s->server.log->sink;
  kiln_log(log, KILN_LOG_INFO, "Running gRPC ModelServer at %s ...",
           s->listeners[KILN_SERVICE_GRPC].address.text);
  if (s->http)
    kiln_log(log, KILN_LOG_INFO, "Exporting HTTP/REST API at:%s ...",
             s->listeners[KILN_SERVICE_HTTP].address.text);
  if (!is_given(s->flags->tf.config_file) || s->flags->tf.config_poll_secs <= 0) return;
  uv_timer_init(&s->loop.uv, &s->config_timer);
  uv_unref((uv_handle_t *)&s->config_timer);
  s->config_timer.data = s;
  wait_for_next_reading(s);
}
