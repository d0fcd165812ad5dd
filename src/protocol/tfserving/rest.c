/* The routes of the REST API. */
#include "protocol/tfserving/rest.h"

#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "protocol/tfserving/monitor.h"

enum { HTTP_OK = 200, HTTP_GATEWAY_TIMEOUT = 504, TEXT_BYTES_PER_BYTE = 4 };

typedef struct route {
  const char *method, *suffix;
  kiln_tfs_rest_writer *write;
  kiln_status *(*read)(kiln_tfs_rest *rest, const kiln_json *body); /* NULL if nothing is run */
  kiln_tfs_api api;
} route;

static const route routes[] = {
    {"POST", ":predict", kiln_tfs_rest_write_predict, kiln_tfs_rest_read_predict, KILN_TFS_PREDICT},
    {"POST", ":classify", kiln_tfs_rest_write_examples, kiln_tfs_rest_read_examples,
     KILN_TFS_CLASSIFY},
    {"POST", ":regress", kiln_tfs_rest_write_examples, kiln_tfs_rest_read_examples,
     KILN_TFS_REGRESS},
    {"GET", "", kiln_tfs_rest_write_status},
    {"GET", "/", kiln_tfs_rest_write_status},
    {"GET", "/metadata", kiln_tfs_rest_write_metadata},
};

typedef struct request {
  kiln_tfs_rest rest;
  const route *route;
} request;

/* If `*path` starts with `prefix` and a segment, takes both, and returns the segment. */
static char *take_segment(kiln_arena *arena, const char **path, const char *prefix) {
  const size_t skipped = strlen(prefix);
  const size_t size = strncmp(*path, prefix, skipped) ? 0 : strcspn(*path + skipped, "/:");
  if (!size) return NULL;
  *path += skipped + size;
  return kiln_arena_printf(arena, "%.*s", (int)size, *path - size);
}

static kiln_status *read_path(request *r) {
  const kiln_exchange *exchange = r->rest.exchange;
  kiln_arena *arena = exchange->arena;
  const char *path = exchange->path, *version;
  Tensorflow__Serving__ModelSpec *spec = r->rest.spec = kiln_proto_new(arena, TFS_TYPE(model_spec));
  bool fits = (spec->name = take_segment(arena, &path, "/v1/models/"));
  if ((version = take_segment(arena, &path, "/versions/"))) {
    spec->version_choice_case = TENSORFLOW__SERVING__MODEL_SPEC__VERSION_CHOICE_VERSION;
    spec->version = kiln_proto_new(arena, TFS_TYPE(int64_value));
    fits &= kiln_version_parse(version, &spec->version->value);
  } else if ((spec->version_label = take_segment(arena, &path, "/labels/"))) {
    spec->version_choice_case = TENSORFLOW__SERVING__MODEL_SPEC__VERSION_CHOICE_VERSION_LABEL;
  }
  const char *method = strcmp(exchange->method, "HEAD") ? exchange->method : "GET";
  for (size_t i = 0; fits && i < KILN_COUNT(routes); i++) {
    if (strcmp(path, routes[i].suffix) != 0 || strcmp(method, routes[i].method) != 0) continue;
    r->route = &routes[i];
    return NULL;
  }
  return kiln_invalid(
      "Malformed request: %.20s %.200s; /v1/models/NAME[/versions/N|/labels/L] takes GET, GET of "
      "/metadata, and POST of :predict, :classify or :regress",
      exchange->method, exchange->path);
}

static kiln_status *read_request(void *argument) {
  request *r = argument;
  kiln_tfs_rest *rest = &r->rest;
  KILN_TRY(read_path(r));
  if (!r->route->read) return NULL;
  rest->call.api = r->route->api;
  const kiln_tfs_call *call = &rest->call;
  KILN_TRY(kiln_tfs_find(call->service->server, call->arena, rest->spec, &rest->call.model));
  const kiln_json *body;
  KILN_TRY_IN(kiln_json_parse(call->arena, &rest->exchange->body, &body), "JSON Parse error");
  if (body->kind != KILN_JSON_OBJECT) return kiln_invalid("the request must be a JSON object");
  const kiln_json *signature = kiln_json_member(body, "signature_name");
  if (signature && signature->kind != KILN_JSON_STRING)
    return kiln_invalid("'signature_name' key must be a string value.");
  if (signature) rest->spec->signature_name = (char *)signature->text.data;
  KILN_TRY(kiln_tfs_add_task(&rest->call, call->api, rest->spec, &(kiln_inference *){0}));
  return r->route->read(rest, body);
}

static kiln_status *write_reply(void *argument) {
  request *r = argument;
  KILN_TRY(kiln_tfs_collect(&r->rest.call));
  kiln_json_writer json = {&r->rest.exchange->reply};
  kiln_json_begin_object(&json, NULL);
  KILN_TRY(r->route->write(&r->rest, &json));
  kiln_json_end_object(&json);
  return json.text->failed ? kiln_out_of_memory() : NULL;
}

static void answer(void *user, kiln_exchange *exchange) {
  const request *r = user;
  kiln_status *status = kiln_arena_guard(exchange->arena, write_reply, user);
  if (r->route && r->route->read) kiln_tfs_monitor_count(&r->rest.call, status);
  if (status)
    kiln_http_fail(exchange,
                   kiln_status_code(status) == KILN_DEADLINE_EXCEEDED ? HTTP_GATEWAY_TIMEOUT : 0,
                   status);
  else
    kiln_http_reply(exchange, HTTP_OK);
}

static void on_done(kiln_tfs_call *call) {
  kiln_http_continue(((request *)call)->rest.exchange,
                     TEXT_BYTES_PER_BYTE * kiln_tfs_output_bytes(call), answer, call);
}

bool kiln_tfserving_handle(kiln_tfserving *service, kiln_exchange *exchange) {
  if (kiln_tfs_monitor_handle(service, exchange)) return true;
  if (strncmp(exchange->path, "/v1/", strlen("/v1/")) != 0) return false;
  kiln_server_log *log = service->server->log;
  if (kiln_server_log_is_verbose(log))
    kiln_log(&log->sink, KILN_LOG_DEBUG, "HTTP request: %.20s %.200s", exchange->method,
             exchange->path);
  request *r = kiln_arena_try_alloc(exchange->arena, 1, sizeof *r);
  if (!r) {
    kiln_http_fail(exchange, 0, kiln_out_of_memory());
    return true;
  }
  const uint64_t now_ns = kiln_now_ns(), timeout_ns = service->rest_timeout_ns;
  r->rest = (kiln_tfs_rest){
      {service, exchange->arena, .is_rest = true, .start_ns = now_ns,
       .deadline_ns = timeout_ns ? now_ns + timeout_ns : 0, .wire = &exchange->times,
       .spare_bytes = kiln_tfs_spare_bytes(exchange->body.size)},
      exchange};
  kiln_status *status = kiln_arena_guard(exchange->arena, read_request, r);
  if (!status) kiln_http_on_abandon(exchange, kiln_tfs_cancel, &r->rest.call);
  kiln_tfs_run(&r->rest.call, status, on_done);
  return true;
}
