/* A server's life: listening, loading, and stopping on a signal. */
#include "cli/serve.h"

#include <signal.h>

#include "base/log.h"
#include "net/file_limit.h"

typedef struct life {
  kiln_serving serving;
  uv_signal_t interrupt, terminate;
  bool all_loaded;
  kiln_status *failure;
} life;

static void stop(kiln_serving *s, uint64_t grace_ms) {
  s->server.stopping = true;
  kiln_repository_stop_loading(s->server.repository);
  kiln_serving_stop(s, grace_ms);
}

static void on_signal(uv_signal_t *handle, int number) {
  (void)number;
  kiln_serving *s = handle->data;
  if (!s->server.stopping)
    kiln_log(&s->server.log->sink, KILN_LOG_INFO,
             "Stopping once the requests in flight are answered; a second signal cancels them");
  stop(s, s->server.stopping ? 0 : (uint64_t)s->flags->exit_timeout_secs * 1000);
}

static void watch_signal(kiln_serving *s, uv_signal_t *handle, int number) {
  uv_signal_init(&s->loop.uv, handle);
  handle->data = s;
  uv_signal_start(handle, on_signal, number);
  uv_unref((uv_handle_t *)handle);
}

static void load_models(void *argument) {
  life *l = argument;
  l->all_loaded = kiln_repository_start(l->serving.server.repository);
}

/* Start-up scripts wait for these lines. */
static void announce_as_triton(const kiln_serving *s) {
  static const char *const names[] = {"HTTPService", "GRPCInferenceService", "Metrics Service"};
  for (int i = 0; i < KILN_SERVICE_COUNT; i++)
    if (*s->listeners[i].address.text)
      kiln_log(&s->server.log->sink, KILN_LOG_INFO, "Started %s at %s", names[i],
               s->listeners[i].address.text);
}

static void announce(const kiln_serving *s, size_t serving, size_t failed) {
  if (s->server.personality == KILN_AS_TRITON) announce_as_triton(s);
  char failures[48] = "";
  if (failed) snprintf(failures, sizeof failures, "; %zu failed to load", failed);
  kiln_log(&s->server.log->sink, KILN_LOG_INFO, "Kiln is %s at %s%s with %zu model%s%s",
           kiln_server_is_ready(&s->server) ? "ready" : "not ready, by --strict-readiness,",
           s->http ? "http://" : "",
           s->listeners[s->http ? KILN_SERVICE_HTTP : KILN_SERVICE_GRPC].address.text, serving,
           serving == 1 ? "" : "s", failures);
}

/* Probes of TensorFlow Serving take an open port to mean that the models are loaded. */
static bool listens_last(const kiln_serving *s) {
  return s->flags->personality == KILN_AS_TFSERVING;
}

static void after_loading(void *argument) {
  life *l = argument;
  kiln_serving *s = &l->serving;
  if (s->server.stopping) return;
  size_t serving, failed;
  kiln_repository_count(s->server.repository, &serving, &failed);
  if (!serving && failed && !s->flags->repositories.count)
    l->failure = kiln_errorf(KILN_FAILED_PRECONDITION, "there is no model to serve");
  else if (!l->all_loaded && s->flags->exit_on_error)
    l->failure = kiln_errorf(KILN_FAILED_PRECONDITION,
                             "failed to load all models; --exit-on-error=false serves the others");
  else if (listens_last(s) && !(l->failure = kiln_serving_listen(s)))
    kiln_serving_begin_as_tfserving(s);
  if (l->failure)
    stop(s, 0);
  else
    announce(s, serving, failed);
}

kiln_status *kiln_serve(kiln_invocation *invocation) {
  life *l = KILN_NEW(invocation->arena, life, 1);
  kiln_serving *s = &l->serving;
  s->invocation = invocation;
  s->flags = invocation->settings;
  signal(SIGPIPE, SIG_IGN);
  kiln_raise_file_limit();
  KILN_TRY(kiln_serving_set_up(s));

  KILN_TRY(kiln_loop_init(&s->loop));
  watch_signal(s, &l->interrupt, SIGINT);
  watch_signal(s, &l->terminate, SIGTERM);
  if (!listens_last(s)) l->failure = kiln_serving_listen(s);
  if (l->failure)
    stop(s, 0);
  else
    kiln_loop_offload_blocking(&s->loop, load_models, after_loading, l);
  kiln_loop_run(&s->loop);
  return l->failure;
}
