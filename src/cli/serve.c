#include <signal.h>
#include <stdlib.h>

#include "base/log.h"
#include "cli/cli.h"
#include "protocol/kserve/http.h"
#include "serve/repository.h"

enum { GRACE_MS = 30000 };

typedef struct settings {
  kiln_arguments repositories;
  const char *host;
  int http_port;
  int max_input_size;
} settings;

typedef struct server {
  const kiln_invocation *invocation;
  kiln_log_sink log;
  kiln_repository *repository;
  kiln_loop loop;
  kiln_listener listener;
  kiln_http_server *http;
  uv_signal_t interrupt, terminate;
  bool stopping;
  kiln_status *failure;
} server;

/* What is served goes to standard output, at once even into a pipe; faults go where all go. */
static void write_line(void *user, kiln_log_level level, const char *line) {
  const kiln_log_sink *faults = user;
  if (level != KILN_LOG_INFO) {
    faults->write(faults->user, level, line);
    return;
  }
  printf("%s\n", line);
  if (fflush(stdout)) clearerr(stdout); /* a reader that left is no reason to stop serving */
}

static void on_signal(uv_signal_t *handle, int number) {
  (void)number;
  server *s = handle->data;
  if (!s->stopping)
    kiln_log(&s->log, KILN_LOG_INFO,
             "Stopping once the requests in flight are answered; a second signal cancels them");
  kiln_repository_stop_loading(s->repository);
  kiln_http_stop(s->http, s->stopping ? 0 : GRACE_MS);
  s->stopping = true;
}

static void watch_signal(server *s, uv_signal_t *handle, int number) {
  uv_signal_init(&s->loop.uv, handle);
  handle->data = s;
  uv_signal_start(handle, on_signal, number);
  uv_unref((uv_handle_t *)handle);
}

static void load_models(void *argument) { kiln_repository_start(((server *)argument)->repository); }

static void announce(void *argument) {
  server *s = argument;
  if (s->stopping) return;
  size_t serving, failed;
  kiln_repository_count(s->repository, &serving, &failed);
  if (!serving && !((const settings *)s->invocation->settings)->repositories.count) {
    s->failure = kiln_errorf(KILN_FAILED_PRECONDITION, "there is no model to serve");
    kiln_http_stop(s->http, 0);
    return;
  }
  char failures[48] = "";
  if (failed) snprintf(failures, sizeof failures, "; %zu failed to load", failed);
  kiln_log(&s->log, KILN_LOG_INFO, "Kiln is ready at http://%s with %zu model%s%s",
           s->listener.address.text, serving, serving == 1 ? "" : "s", failures);
}

static kiln_status *start(server *s, const kiln_context *context) {
  const settings *given = s->invocation->settings;
  const char *host = given->host ? given->host : getenv("KILN_HOST");
  kiln_status *status =
      kiln_listen(host && *host ? host : "127.0.0.1", given->http_port, &s->listener);
  if (kiln_status_code(status) == KILN_UNAVAILABLE) {
    kiln_status *taken = status;
    status = kiln_errorf(KILN_UNAVAILABLE, "%s; choose another with --http-port, or 0 for any",
                         kiln_status_message(taken));
    kiln_status_free(taken);
  }
  KILN_TRY(status);

  const size_t max_body = (size_t)given->max_input_size;
  const kiln_http_options options = {
      kiln_kserve_handle, s->repository, KILN_KSERVE_SPLIT_HEADER, max_body,
      .max_held_bytes = KILN_MAX(2 * max_body, KILN_MIN(16 * max_body, 1 << 30))};
  KILN_TRY(kiln_http_start(s->invocation->arena, &s->loop, &s->listener, &options, &s->http));
  watch_signal(s, &s->interrupt, SIGINT);
  watch_signal(s, &s->terminate, SIGTERM);
  const int threads = kiln_context_threads(context);
  kiln_log(&s->log, KILN_LOG_INFO, "Kiln %s with %s kernels on %d thread%s, listening on http://%s",
           kiln_version(), kiln_context_isa(context), threads, threads == 1 ? "" : "s",
           s->listener.address.text);
  kiln_loop_offload(&s->loop, load_models, announce, s);
  return NULL;
}

static void destroy_context(void *context) { kiln_context_destroy(context); }

static kiln_status *serve(kiln_invocation *invocation) {
  const settings *given = invocation->settings;
  if (!invocation->model && !given->repositories.count)
    return kiln_invalid("nothing to serve; give a MODEL, or --model-repository DIR");
  kiln_context *context;
  KILN_TRY(kiln_context_create(&invocation->context_options, &context));
  kiln_arena_defer(invocation->arena, destroy_context, context);

  server s = {invocation, {write_line, &invocation->context_options.log}};
  kiln_engine *engine = kiln_engine_create(invocation->arena, context, 0);
  const kiln_repository_options control = {invocation->model_options, s.log};
  KILN_TRY(kiln_repository_create(invocation->arena, engine, &control, &s.repository));
  if (invocation->model) KILN_TRY(kiln_repository_add_model(s.repository, invocation->model));
  for (size_t i = 0; i < given->repositories.count; i++)
    KILN_TRY_IN(kiln_repository_add_root(s.repository, given->repositories.items[i]),
                "--model-repository");

  signal(SIGPIPE, SIG_IGN);
  KILN_TRY(kiln_loop_init(&s.loop));
  kiln_status *status = start(&s, context);
  kiln_loop_run(&s.loop);
  return status ? status : s.failure;
}

static const kiln_option options[] = {
    {"model-repository", "DIR",
     "Serve every DIR/NAME/VERSION/model.onnx, with DIR/NAME/config.pbtxt if there is one. May be "
     "repeated.",
     KILN_OPTION_LIST, offsetof(settings, repositories)},
    {"http-port", "PORT", "The port to listen on, or 0 for any free one. Default: 8000.",
     KILN_OPTION_INT, offsetof(settings, http_port), 0, 65535},
    {"host", "ADDRESS",
     "The address to listen on; 0.0.0.0 lets other machines in, with no authentication. Default: "
     "$KILN_HOST, or 127.0.0.1.",
     KILN_OPTION_TEXT, offsetof(settings, host)},
    {"http-max-input-size", "BYTES",
     "The largest request body. Default: 67108864, which is 64 MiB.", KILN_OPTION_INT,
     offsetof(settings, max_input_size), 1, INT32_MAX},
    {0},
};

const kiln_command kiln_command_serve = {
    .name = "serve",
    .summary = "Serve models over HTTP, to Triton's and KServe's clients",
    .usage = "[MODEL] [--model-repository DIR]",
    .description =
        "Serves one model file or folder, or repositories laid out as for Triton, with the KServe "
        "v2 protocol. No config is needed. A file is served under its stem, or under its folder's "
        "name if it is model.onnx. Each model is warmed up before the server says that it is "
        "ready. Ctrl-C stops the server once the requests in flight are answered.",
    .examples =
        "kiln serve resnet50.onnx\n"
        "kiln serve --model-repository models --http-port 8080\n"
        "curl localhost:8000/v2/models/resnet50\n",
    .options = options,
    .defaults = &(const settings){.http_port = 8000, .max_input_size = 64 << 20},
    .settings_size = sizeof(settings),
    .run = serve,
};
