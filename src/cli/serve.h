/* What the files of `kiln serve` and `tritonserver` share: serve_flags.c lists the flags,
 * serve_setup.c makes a server of them, serve_services.c puts it on the network, and serve.c sees
 * it through from start to stop. */
#ifndef KILN_CLI_SERVE_H
#define KILN_CLI_SERVE_H

#include "cli/cli.h"
#include "net/grpc.h"
#include "net/http.h"
#include "protocol/tfserving/tfserving.h"
#include "serve/monitor/metrics.h"
#include "serve/server.h"
#include "tools/dashboard/dashboard.h"

typedef enum kiln_service {
  KILN_SERVICE_HTTP,
  KILN_SERVICE_GRPC,
  KILN_SERVICE_METRICS,
  KILN_SERVICE_COUNT,
} kiln_service;

typedef struct kiln_service_flags {
  bool allowed;
  int port; /* -1 unless it is given */
  const char *address;
} kiln_service_flags;

/* Those that only `tensorflow_model_server` has. */
typedef struct kiln_tfserving_flags {
  const char *name, *base_path, *config_file, *tags, *batching_file, *monitoring_file;
  const char *ssl_file, *socket_path;
  int config_poll_secs, intra_op, inter_op, both_ops, rest_port, rest_timeout_ms;
  bool labels_ahead, warms_up, checks_methods, batches, xla, replies_as_content, use_alts;
} kiln_tfserving_flags;

typedef struct kiln_serve_flags {
  kiln_personality personality;
  const char *id;
  bool exit_on_error, strict_readiness;
  int exit_timeout_secs;

  kiln_arguments inputs, outputs; /* of MODEL */
  kiln_arguments repositories, startup_models, backend_config, cache_config;
  const char *control_mode, *config_name;
  double poll_secs;
  bool load_existing, monitoring, polling_watcher; /* AMD's ways to set the mode */
  bool disable_completion, ignore_numa;
  size_t cache_bytes;

  const char *host;
  kiln_service_flags services[KILN_SERVICE_COUNT];
  size_t max_input_bytes, max_message_bytes;
  int keepalive_ms, keepalive_timeout_ms;
  const char *grpc_compression;
  bool allow_client_shm, allow_client_settings, allow_client_profiling, allow_dashboard;
  kiln_arguments model_paths;

  bool log_info, log_warning, log_error, allow_cpu_metrics;
  const char *log_verbose, *log_format, *log_file;
  kiln_arguments metrics_config, trace_config, trace_levels;
  const char *timeline, *trace_file, *trace_rate, *trace_count, *trace_frequency;

  kiln_arguments unused, protective; /* the names of flags that Kiln does not act on */
  bool use_ssl, use_ssl_mutual;

  kiln_tfserving_flags tf;
} kiln_serve_flags;

#define KILN_REPORTING_DEFAULTS                                                           \
  .grpc_compression = "none", .log_info = true, .log_warning = true, .log_error = true,   \
  .allow_cpu_metrics = true, .allow_dashboard = true, .log_verbose = "0", .log_file = "", \
  .trace_file = ""

/* Rows for each program's table of flags. */
#define KILN_DASHBOARD_OPTION                                                                \
  "allow-dashboard", "BOOL", "Serve the dashboard at /ui. Default: true.", KILN_OPTION_BOOL, \
      offsetof(kiln_serve_flags, allow_dashboard)
#define KILN_PROFILING_OPTION                                                              \
  "allow-client-profiling", "BOOL",                                                        \
      "Let the dashboard profile models, and so show their layers, beyond localhost too. " \
      "Default: false.",                                                                   \
      KILN_OPTION_BOOL, offsetof(kiln_serve_flags, allow_client_profiling)

/* A running server. It stays in place, and what it holds lives in the invocation's arena. */
typedef struct kiln_serving {
  const kiln_invocation *invocation;
  const kiln_serve_flags *flags;
  kiln_context *context;
  kiln_server server;
  kiln_metrics metrics;
  kiln_dashboard dashboard;
  kiln_tfserving tfserving;
  uv_timer_t config_timer;
  uint64_t config_failure; /* the hash of what was wrong with the config file; or 0 */

  kiln_loop loop;
  kiln_listener listeners[KILN_SERVICE_COUNT]; /* with an empty address where there is none */
  kiln_http_server *http, *metrics_http;
  kiln_grpc_methods methods;
  kiln_grpc_server *grpc;
} kiln_serving;

/* The command's `run`. */
kiln_status *kiln_serve(kiln_invocation *invocation);

/* Fills in the context, the server and the metrics, and finds the models, but loads none. */
kiln_status *kiln_serving_set_up(kiln_serving *serving);

/* The last step of that. */
kiln_status *kiln_serving_set_up_tfserving(kiln_serving *serving);
/* Once it is ready: logs what TensorFlow Serving would, and starts to follow the config file. */
void kiln_serving_begin_as_tfserving(kiln_serving *serving);

/* Where a service is to listen. */
const char *kiln_service_host(const kiln_serve_flags *flags, kiln_service service);
/* Starts each service on the loop, and logs where. Call kiln_serving_stop even if this fails. */
kiln_status *kiln_serving_listen(kiln_serving *serving);
/* As kiln_http_stop, for every service. */
void kiln_serving_stop(kiln_serving *serving, uint64_t grace_ms);

#endif
