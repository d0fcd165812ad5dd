/* The flags of `kiln serve` and of `tritonserver`: one table, and two sets of defaults. */
#include "cli/serve.h"

#define FIELD(name) offsetof(kiln_serve_flags, name)
#define OF(service, name) FIELD(services[KILN_SERVICE_##service].name)
#define UNUSED(name) \
  { name, "VALUE", NULL, KILN_OPTION_NOTED, FIELD(unused) }
#define PROTECTIVE(name) \
  { name, "VALUE", NULL, KILN_OPTION_NOTED, FIELD(protective) }

static const kiln_option options[] = {
    /* Models */
    {"model-repository", "DIR",
     "Serve every DIR/NAME/VERSION/, with DIR/NAME/config.pbtxt if there is one. May be repeated.",
     KILN_OPTION_LIST, FIELD(repositories)},
    {"input", "NAME",
     "For a frozen TensorFlow graph as MODEL, a tensor to feed; likewise --output. May be "
     "repeated.",
     KILN_OPTION_LIST, FIELD(inputs)},
    {"output", "NAME", NULL, KILN_OPTION_LIST, FIELD(outputs)},
    {"model-control-mode", "MODE",
     "none (default) loads every model once; poll follows changes to the folders; explicit lets "
     "clients load and unload.",
     KILN_OPTION_TEXT, FIELD(control_mode)},
    {"load-model", "NAME",
     "In explicit mode, a model to start with, or * for all. May be repeated.", KILN_OPTION_LIST,
     FIELD(startup_models)},
    {"repository-poll-secs", "N", "Time between looks in poll mode. Default: 15.",
     KILN_OPTION_NUMBER, FIELD(poll_secs), 0, INT32_MAX},
    {"repository-load-existing", NULL, "In explicit mode, the same as --load-model=*.",
     KILN_OPTION_SWITCH, FIELD(load_existing)},
    {"repository-monitoring", NULL,
     "Load every model, and follow changes to the folders each second. In explicit mode, clients "
     "may still load and unload.",
     KILN_OPTION_SWITCH, FIELD(monitoring)},
    {"model-config-name", "X", "Prefer NAME/configs/X.pbtxt to config.pbtxt.", KILN_OPTION_TEXT,
     FIELD(config_name)},
    {"disable-auto-complete-config", NULL, "Refuse a model whose config is missing or partial.",
     KILN_OPTION_SWITCH, FIELD(disable_completion)},
    {"backend-config", "KEY=VALUE", "default-max-batch-size=N, for configs that set none.",
     KILN_OPTION_LIST, FIELD(backend_config)},
    {"cache-config", "local,size=BYTES", "Keep a response cache, for configs that ask for one.",
     KILN_OPTION_LIST, FIELD(cache_config)},
    {"ignore-numa", NULL,
     "Let each request use all NUMA nodes, with one copy of the packed weights. By default each "
     "node has its own workers and its own copy.",
     KILN_OPTION_SWITCH, FIELD(ignore_numa)},

    /* The network */
    {"host", "ADDRESS",
     "Where every service listens; 0.0.0.0 lets other machines in, with no authentication. "
     "--http-address, --grpc-address and --metrics-address each set one. Default: $KILN_HOST, or "
     "127.0.0.1 (tritonserver: 0.0.0.0).",
     KILN_OPTION_TEXT, FIELD(host)},
    {"http-address", "ADDRESS", NULL, KILN_OPTION_TEXT, OF(HTTP, address)},
    {"grpc-address", "ADDRESS", NULL, KILN_OPTION_TEXT, OF(GRPC, address)},
    {"metrics-address", "ADDRESS", NULL, KILN_OPTION_TEXT, OF(METRICS, address)},
    {"http-port", "PORT", "Default: 8000. For all three, 0 takes any free port.", KILN_OPTION_INT,
     OF(HTTP, port), 0, 65535},
    {"grpc-port", "PORT", "Default: 8001.", KILN_OPTION_INT, OF(GRPC, port), 0, 65535},
    {"metrics-port", "PORT", "Default: 8002.", KILN_OPTION_INT, OF(METRICS, port), 0, 65535},
    {"allow-http", "BOOL", "Default: true; likewise --allow-grpc and --allow-metrics.",
     KILN_OPTION_BOOL, OF(HTTP, allowed)},
    {"allow-grpc", "BOOL", NULL, KILN_OPTION_BOOL, OF(GRPC, allowed)},
    {"allow-metrics", "BOOL", NULL, KILN_OPTION_BOOL, OF(METRICS, allowed)},
    {"http-max-input-size", "BYTES",
     "The largest request body. Default: 67108864, which is 64 MiB.", KILN_OPTION_SIZE,
     FIELD(max_input_bytes), 1, 0x1p40},
    {"grpc-max-message-size", "BYTES", "The largest gRPC request. Default: 2 GiB.",
     KILN_OPTION_SIZE, FIELD(max_message_bytes), 1, INT32_MAX},
    {"grpc-infer-response-compression-level", "LEVEL",
     "none (default); or low, medium or high, which all compress replies alike.", KILN_OPTION_TEXT,
     FIELD(grpc_compression)},
    {"grpc-keepalive-time", "MS",
     "Ping a connection that is silent for this long. Default: 300000.", KILN_OPTION_INT,
     FIELD(keepalive_ms), 1, INT32_MAX},
    {"grpc-keepalive-timeout", "MS",
     "Close it if the ping is not answered in this time. Default: 20000.", KILN_OPTION_INT,
     FIELD(keepalive_timeout_ms), 1, INT32_MAX},

    /* What clients may do */
    {"allow-client-shm", "BOOL", "Let clients attach system shared memory. Default: false.",
     KILN_OPTION_BOOL, FIELD(allow_client_shm)},
    {"allow-client-settings", "BOOL",
     "Let clients change trace and log settings. Default: false (tritonserver: true).",
     KILN_OPTION_BOOL, FIELD(allow_client_settings)},
    {KILN_DASHBOARD_OPTION},
    {KILN_PROFILING_OPTION},
    {"allow-model-path", "DIR",
     "In explicit mode, let clients have models loaded from below DIR too. May be repeated.",
     KILN_OPTION_LIST, FIELD(model_paths)},

    /* Starting and stopping */
    {"exit-on-error", "BOOL",
     "Exit if a model fails to load at the start. Default: false (tritonserver: true).",
     KILN_OPTION_BOOL, FIELD(exit_on_error)},
    {"strict-readiness", "BOOL",
     "Be unready while a model has failed to load. Default: false (tritonserver: true).",
     KILN_OPTION_BOOL, FIELD(strict_readiness)},
    {"exit-timeout-secs", "N", "The time that requests in flight get after a signal. Default: 30.",
     KILN_OPTION_INT, FIELD(exit_timeout_secs), 0, INT32_MAX},
    {"id", "NAME", "The name that clients are told. Default: kiln (tritonserver: triton).",
     KILN_OPTION_TEXT, FIELD(id)},

    /* Monitoring */
    {"log-verbose", "N", "Above 0, log each call. Default: 0.", KILN_OPTION_TEXT,
     FIELD(log_verbose)},
    {"log-info", "BOOL", "Default: true; likewise --log-warning and --log-error.", KILN_OPTION_BOOL,
     FIELD(log_info)},
    {"log-warning", "BOOL", NULL, KILN_OPTION_BOOL, FIELD(log_warning)},
    {"log-error", "BOOL", NULL, KILN_OPTION_BOOL, FIELD(log_error)},
    {"log-format", "NAME",
     "plain, ISO8601, or Triton's default. Default: plain (tritonserver: default).",
     KILN_OPTION_TEXT, FIELD(log_format)},
    {"log-file", "FILE", "Append the log to FILE, in place of the console.", KILN_OPTION_TEXT,
     FIELD(log_file)},
    {"trace", "FILE",
     "Write a timeline of one request in 100, from socket to socket, for Perfetto or Chrome.",
     KILN_OPTION_TEXT, FIELD(timeline)},
    {"trace-config", "KEY=VALUE",
     "triton,file=FILE and level=TIMESTAMPS turn tracing on; also rate=N (default: 1000), count=N, "
     "mode=triton|chrome "
     "and triton,log-frequency=N. May be repeated.",
     KILN_OPTION_LIST, FIELD(trace_config)},
    {"metrics-config", "KEY=VALUE",
     "summary_latencies=true, summary_quantiles=Q:ERROR,... or counter_latencies=false. May be "
     "repeated.",
     KILN_OPTION_LIST, FIELD(metrics_config)},
    {"allow-cpu-metrics", "BOOL", "Report the host's CPU and memory. Default: true.",
     KILN_OPTION_BOOL, FIELD(allow_cpu_metrics)},

    /* Triton's older spellings */
    {"model-store", "DIR", NULL, KILN_OPTION_LIST, FIELD(repositories)},
    {"strict-model-config", "BOOL", NULL, KILN_OPTION_BOOL, FIELD(disable_completion)},
    {"response-cache-byte-size", "BYTES", NULL, KILN_OPTION_SIZE, FIELD(cache_bytes), 0, 0x1p50},
    {"trace-file", "FILE", NULL, KILN_OPTION_TEXT, FIELD(trace_file)},
    {"trace-level", "LEVEL", NULL, KILN_OPTION_LIST, FIELD(trace_levels)},
    {"trace-rate", "N", NULL, KILN_OPTION_TEXT, FIELD(trace_rate)},
    {"trace-count", "N", NULL, KILN_OPTION_TEXT, FIELD(trace_count)},
    {"trace-log-frequency", "N", NULL, KILN_OPTION_TEXT, FIELD(trace_frequency)},

    /* AMD's older spelling, and its choice of a way to watch, of which Kiln has one */
    {"enable-repository-watcher", NULL, NULL, KILN_OPTION_SWITCH, FIELD(monitoring)},
    {"use-polling-watcher", NULL, NULL, KILN_OPTION_SWITCH, FIELD(polling_watcher)},

    /* Triton's flags that stop the server, since to ignore them would leave it open */
    {"grpc-use-ssl", "BOOL", NULL, KILN_OPTION_BOOL, FIELD(use_ssl)},
    {"grpc-use-ssl-mutual", "BOOL", NULL, KILN_OPTION_BOOL, FIELD(use_ssl_mutual)},
    PROTECTIVE("grpc-server-cert"),
    PROTECTIVE("grpc-server-key"),
    PROTECTIVE("grpc-root-cert"),
    PROTECTIVE("grpc-restricted-protocol"),
    PROTECTIVE("http-restricted-api"),

    /* Triton's flags that only draw a warning */
    UNUSED("backend-directory"),
    UNUSED("repoagent-directory"),
    UNUSED("cache-directory"),
    UNUSED("buffer-manager-thread-count"),
    UNUSED("model-load-thread-count"),
    UNUSED("model-load-retry-count"),
    UNUSED("model-load-gpu-limit"),
    UNUSED("model-namespacing"),
    UNUSED("host-policy"),
    UNUSED("rate-limit"),
    UNUSED("rate-limit-resource"),
    UNUSED("pinned-memory-pool-byte-size"),
    UNUSED("cuda-memory-pool-byte-size"),
    UNUSED("cuda-virtual-address-size"),
    UNUSED("min-supported-compute-capability"),
    UNUSED("enable-peer-access"),
    UNUSED("allow-gpu-metrics"),
    UNUSED("metrics-interval-ms"),
    UNUSED("http-thread-count"),
    UNUSED("http-header-forward-pattern"),
    UNUSED("reuse-http-port"),
    UNUSED("reuse-grpc-port"),
    UNUSED("grpc-header-forward-pattern"),
    UNUSED("grpc-infer-thread-count"),
    UNUSED("grpc-infer-allocation-pool-size"),
    UNUSED("grpc-max-response-pool-size"),
    UNUSED("grpc-keepalive-permit-without-calls"),
    UNUSED("grpc-http2-max-pings-without-data"),
    UNUSED("grpc-http2-min-recv-ping-interval-without-data"),
    UNUSED("grpc-http2-max-ping-strikes"),
    UNUSED("grpc-max-connection-age"),
    UNUSED("grpc-max-connection-age-grace"),
    UNUSED("allow-sagemaker"),
    UNUSED("sagemaker-port"),
    UNUSED("sagemaker-safe-port-range"),
    UNUSED("sagemaker-thread-count"),
    UNUSED("allow-vertex-ai"),
    UNUSED("vertex-ai-port"),
    UNUSED("vertex-ai-thread-count"),
    UNUSED("vertex-ai-default-model"),
    {0},
};

#define SHARED_DEFAULTS                                                                       \
  .exit_timeout_secs = 30, .poll_secs = 15, .services = {{true, -1}, {true, -1}, {true, -1}}, \
  .max_input_bytes = 64 << 20, KILN_REPORTING_DEFAULTS

const kiln_command kiln_command_serve = {
    .name = "serve",
    .summary = "Serve models over HTTP and gRPC, to Triton's and KServe's clients",
    .usage = "[MODEL] [--model-repository DIR]",
    .description =
        "Serves one model file or folder, or repositories laid out as for Triton, with the KServe "
        "v2 protocol. No config is needed. A file is served under its stem, or under its folder's "
        "name if it is model.onnx. Each model is warmed up before the server says that it is "
        "ready. Ctrl-C stops the server once the requests in flight are answered.\n\n"
        "Triton's other flags are taken too. One that Kiln has no use for draws a warning, unless "
        "it is about security.",
    .examples =
        "kiln serve resnet50.onnx\n"
        "kiln serve --model-repository models --http-port 8080\n"
        "curl localhost:8000/v2/models/resnet50\n",
    .like_getopt = true,
    .options = options,
    .defaults =
        &(const kiln_serve_flags){KILN_AS_KILN, "kiln", SHARED_DEFAULTS, .log_format = "plain"},
    .settings_size = sizeof(kiln_serve_flags),
    .run = kiln_serve,
};

const kiln_command kiln_command_tritonserver = {
    .name = "tritonserver",
    .usage = "--model-repository DIR",
    .description =
        "This is Kiln, with the flags and defaults of Triton Inference Server. A flag that Kiln "
        "has "
        "no use for draws a warning, unless it is about security, in which case it stops the "
        "server.",
    .examples = "tritonserver --model-repository=/models\n",
    .is_program = true,
    .like_getopt = true,
    .options = options,
    .defaults = &(const kiln_serve_flags){KILN_AS_TRITON, "triton", SHARED_DEFAULTS,
                                          .exit_on_error = true, .strict_readiness = true,
                                          .allow_client_settings = true, .log_format = "default"},
    .settings_size = sizeof(kiln_serve_flags),
    .run = kiln_serve,
};

/* What AMD's server does for a flag that is not given. */
static kiln_status *serve_as_amd(kiln_invocation *invocation) {
  static const char *usual_repository[] = {"/mnt/models"};
  kiln_serve_flags *flags = invocation->settings;
  if (!flags->repositories.count && !invocation->model)
    flags->repositories = (kiln_arguments){usual_repository, 1};
  kiln_service_flags *services = flags->services;
  if (services[KILN_SERVICE_HTTP].port < 0) services[KILN_SERVICE_HTTP].port = 8998;
  if (services[KILN_SERVICE_GRPC].port < 0) services[KILN_SERVICE_GRPC].port = 50051;
  services[KILN_SERVICE_METRICS].allowed &= services[KILN_SERVICE_METRICS].port >= 0;
  return kiln_serve(invocation);
}

const kiln_command kiln_command_amdinfer = {
    .name = "amdinfer-server",
    .usage = "[--model-repository DIR] [--repository-load-existing | --repository-monitoring]",
    .description =
        "This is Kiln, with the flags and defaults of AMD Inference Server, which go before those "
        "below: it listens on 0.0.0.0, at port 8998 for HTTP and /metrics and at 50051 for gRPC; "
        "the repository is /mnt/models; and clients load and unload with AMD's calls. They may "
        "load any .pb or .pt "
        "file of this machine as a worker, unless --allow-model-path confines them. Other servers' "
        "calls, such as Triton's upload, need --model-control-mode=explicit.",
    .examples = "amdinfer-server --model-repository /models --repository-load-existing\n",
    .is_program = true,
    .like_getopt = true,
    .options = options,
    .defaults = &(const kiln_serve_flags){KILN_AS_AMDINFER, "amdinfer", SHARED_DEFAULTS,
                                          .log_format = "plain"},
    .settings_size = sizeof(kiln_serve_flags),
    .run = serve_as_amd,
};
