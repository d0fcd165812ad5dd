/* The ports that a server listens on, and what answers at each. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/log.h"
#include "cli/serve.h"
#include "protocol/amdinfer/amdinfer.h"
#include "protocol/kserve/grpc.h"
#include "protocol/kserve/http.h"
#include "protocol/prometheus/http.h"

static const struct {
  const char *name, *flag, *tfserving_flag;
  int port;
} services[KILN_SERVICE_COUNT] = {
    {"HTTP", "--http-port", "--rest_api_port", 8000},
    {"gRPC", "--grpc-port", "--port", 8001},
    {"metrics", "--metrics-port", "--metrics-port", 8002},
};

const char *kiln_service_host(const kiln_serve_flags *flags, kiln_service service) {
  const char *host = flags->services[service].address;
  if (!host && service == KILN_SERVICE_METRICS) host = flags->services[KILN_SERVICE_HTTP].address;
  if (!host) host = flags->host ? flags->host : getenv("KILN_HOST");
  if (host && *host) return host;
  return flags->personality == KILN_AS_KILN ? "127.0.0.1" : "0.0.0.0";
}

/* Whether the service may move to a free port, since nobody asked for it at this one. */
static bool may_move(const kiln_serve_flags *flags, kiln_service service) {
  return flags->personality == KILN_AS_KILN && service != KILN_SERVICE_HTTP &&
         flags->services[service].port < 0;
}

static kiln_status *open_port(kiln_serving *s, kiln_service service) {
  const char *host = kiln_service_host(s->flags, service);
  const int given = s->flags->services[service].port;
  kiln_listener *listener = &s->listeners[service];
  kiln_status *taken = kiln_listen(host, given < 0 ? services[service].port : given, listener);
  if (kiln_status_code(taken) != KILN_UNAVAILABLE) return taken;

  kiln_status *status;
  if (may_move(s->flags, service)) {
    kiln_log(&s->server.log->sink, KILN_LOG_WARNING, "%s, so %s will take a free one; %s sets it",
             kiln_status_message(taken), services[service].name, services[service].flag);
    status = kiln_listen(host, 0, listener);
  } else if (s->flags->personality == KILN_AS_TFSERVING) {
    status = kiln_errorf(KILN_UNAVAILABLE, "%s; choose another with %s", kiln_status_message(taken),
                         services[service].tfserving_flag);
  } else {
    status = kiln_errorf(KILN_UNAVAILABLE, "%s; choose another with %s, or 0 for any",
                         kiln_status_message(taken), services[service].flag);
  }
  kiln_status_free(taken);
  return status;
}

/* One port carries every protocol. KServe's comes last, since it answers any path. */
static void route_http(void *user, kiln_exchange *exchange) {
  kiln_serving *s = user;
  if (kiln_tfserving_handle(&s->tfserving, exchange)) return;
  if (s->flags->allow_dashboard && kiln_dashboard_handle(&s->dashboard, exchange)) return;
  if (s->server.personality == KILN_AS_AMDINFER && !strcmp(exchange->path, "/metrics"))
    kiln_prometheus_handle(&s->metrics, exchange);
  else if (!kiln_amdinfer_handle(&s->server, exchange))
    kiln_kserve_handle(&s->server, exchange);
}

/* Of two methods with one path, the first is called. */
static kiln_status *list_methods(void *user) {
  kiln_serving *s = user;
  s->methods.arena = s->invocation->arena;
  kiln_tfserving_add_methods(&s->methods, &s->tfserving);
  kiln_kserve_add_methods(&s->methods, &s->server);
  kiln_kserve_add_calls(&s->methods, &s->server, kiln_amdinfer_calls);
  return NULL;
}

static bool has_metrics_beside_http(const kiln_serve_flags *flags) {
  if (flags->personality == KILN_AS_AMDINFER) return true;
  return flags->services[KILN_SERVICE_METRICS].allowed &&
         !strcmp(kiln_service_host(flags, KILN_SERVICE_METRICS),
                 kiln_service_host(flags, KILN_SERVICE_HTTP));
}

static kiln_status *start_http(kiln_serving *s, const kiln_listener *listener) {
  const size_t max_body = s->flags->max_input_bytes;
  s->dashboard = (kiln_dashboard){.server = &s->server,
                                  .shows_metrics = has_metrics_beside_http(s->flags),
                                  .is_local = kiln_is_loopback(listener->address.text),
                                  .allows_profiling = s->flags->allow_client_profiling,
                                  .max_input_bytes = max_body};
  const kiln_http_options options = {
      route_http, s, KILN_KSERVE_SPLIT_HEADER, max_body,
      .max_held_bytes = KILN_MAX(2 * max_body, KILN_MIN(16 * max_body, 1 << 30))};
  return kiln_http_start(s->invocation->arena, &s->loop, listener, &options, &s->http);
}

static kiln_status *start_grpc(kiln_serving *s, const kiln_listener *listener) {
  const kiln_serve_flags *flags = s->flags;
  const kiln_grpc_settings settings = {
      .max_message_bytes = flags->max_message_bytes,
      .keepalive_ms = (uint64_t)flags->keepalive_ms,
      .keepalive_timeout_ms = (uint64_t)flags->keepalive_timeout_ms,
      .compress_replies = strcasecmp(flags->grpc_compression, "none") != 0};
  const kiln_grpc_options options = {s->methods.items, s->methods.count, KILN_KSERVE_ERROR_MARKER,
                                     settings};
  return kiln_grpc_start(s->invocation->arena, &s->loop, listener, &options, &s->grpc);
}

static kiln_status *start_metrics(kiln_serving *s, const kiln_listener *listener) {
  const kiln_http_options options = {kiln_prometheus_handle, &s->metrics, KILN_KSERVE_SPLIT_HEADER,
                                     .max_body_bytes = 4096, .max_held_bytes = 1 << 20};
  return kiln_http_start(s->invocation->arena, &s->loop, listener, &options, &s->metrics_http);
}

static void log_addresses(const kiln_serving *s) {
  const kiln_log_sink *log = &s->server.log->sink;
  kiln_log(log, KILN_LOG_INFO, "Kiln %s%s%s", kiln_version(),
           s->http ? ", listening on http://" : "", s->listeners[KILN_SERVICE_HTTP].address.text);
  if (s->http && s->flags->allow_dashboard)
    kiln_log(log, KILN_LOG_INFO, "Dashboard on http://%s/ui",
             s->listeners[KILN_SERVICE_HTTP].address.text);
  if (s->grpc)
    kiln_log(log, KILN_LOG_INFO, "gRPC on %s", s->listeners[KILN_SERVICE_GRPC].address.text);
  if (s->metrics_http)
    kiln_log(log, KILN_LOG_INFO, "Metrics on http://%s/metrics",
             s->listeners[KILN_SERVICE_METRICS].address.text);
}

kiln_status *kiln_serving_listen(kiln_serving *s) {
  static kiln_status *(*const start[])(kiln_serving *, const kiln_listener *) = {
      start_http, start_grpc, start_metrics};
  KILN_TRY(kiln_arena_guard(s->invocation->arena, list_methods, s));
  /* Those that may move go last, so as not to take a port that another was given. */
  for (int movable = 0; movable < 2; movable++) {
    for (kiln_service service = 0; service < KILN_SERVICE_COUNT; service++) {
      if (!s->flags->services[service].allowed || may_move(s->flags, service) != movable) continue;
      KILN_TRY(open_port(s, service));
      KILN_TRY(start[service](s, &s->listeners[service]));
    }
  }
  log_addresses(s);
  return NULL;
}

void kiln_serving_stop(kiln_serving *s, uint64_t grace_ms) {
  if (s->http) kiln_http_stop(s->http, grace_ms);
  if (s->grpc) kiln_grpc_stop(s->grpc, grace_ms);
  if (s->metrics_http) kiln_http_stop(s->metrics_http, grace_ms);
}
