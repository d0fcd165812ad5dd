#include "protocol/kserve/http.h"

#include <string.h>

#include "base/log.h"
#include "protocol/kserve/http_infer.h"

enum { HTTP_OK = 200, HTTP_NOT_FOUND = 404, HTTP_METHOD_NOT_ALLOWED = 405 };

static const char get[] = "GET", post[] = "POST", get_or_post[] = "GET, POST";

typedef kiln_kserve_route route;

static const route own_routes[] = {
    {"/models/*@/infer", post},
    {"", get, "ServerMetadata", kiln_body_write_message},
    {"/health/live", get, "ServerLive", kiln_body_write_ready},
    {"/health/ready", get, "ServerReady", kiln_body_write_ready},
    {"/models/stats", get, "ModelStatistics", kiln_body_write_message},
    {"/models/*@", get, "ModelMetadata", kiln_body_write_message},
    {"/models/*@/ready", get, "ModelReady", kiln_body_write_ready},
    {"/models/*@/config", get, "ModelConfig", kiln_body_write_config},
    {"/models/*@/stats", get, "ModelStatistics", kiln_body_write_message},
    {"/repository/index", post, "RepositoryIndex", kiln_body_write_index, kiln_proto_json_read},
    {"/repository/models/*/load", post, "RepositoryModelLoad", NULL, kiln_body_read_parameters},
    {"/repository/models/*/unload", post, "RepositoryModelUnload", NULL, kiln_body_read_parameters},
    {"/systemsharedmemory#/status", get, "SystemSharedMemoryStatus", kiln_body_write_regions},
    {"/systemsharedmemory#/register", post, "SystemSharedMemoryRegister", NULL,
     kiln_proto_json_read},
    {"/systemsharedmemory#/unregister", post, "SystemSharedMemoryUnregister"},
    {"/cudasharedmemory#/status", get, "CudaSharedMemoryStatus", kiln_body_write_regions},
    {"/cudasharedmemory#/register", post, "CudaSharedMemoryRegister"},
    {"/cudasharedmemory#/unregister", post, "CudaSharedMemoryUnregister"},
    {"/trace/setting", get_or_post, "TraceSetting", kiln_body_write_trace, kiln_body_read_trace},
    {"/models/*/trace/setting", get_or_post, "TraceSetting", kiln_body_write_trace,
     kiln_body_read_trace},
    {"/logging", get_or_post, "LogSettings", kiln_body_write_log, kiln_body_read_log},
    {0},
};

/* ---- Matching ---- */

typedef struct match {
  const route *route;
  kiln_string name, version;
} match;

/* If `*path` starts with `prefix` and a segment, takes both. */
static bool take_segment(const char **path, const char *prefix, kiln_string *segment) {
  const size_t skipped = strlen(prefix);
  if (strncmp(*path, prefix, skipped) != 0) return false;
  const size_t size = strcspn(*path + skipped, "/");
  if (!size) return false;
  *segment = (kiln_string){*path + skipped, size};
  *path += skipped + size;
  return true;
}

static bool matches(const char *pattern, const char *path, match *m) {
  for (; *pattern; pattern++) {
    if (*pattern == '@')
      take_segment(&path, "/versions/", &m->version);
    else if (*pattern == '#')
      take_segment(&path, "/region/", &m->name);
    else if (*pattern == '*' ? !take_segment(&path, "", &m->name) : *path++ != *pattern)
      return false;
  }
  return !path[*path == '/'];
}

static match find_route(const route *routes, const char *path) {
  if (strncmp(path, "/v2", 3) != 0) return (match){0};
  for (const route *r = routes; r->path; r++) {
    match m = {r};
    if (matches(r->path, path + 3, &m)) return m;
  }
  return (match){0};
}

static bool takes_method(const route *r, const char *method) {
  if (!strcmp(method, post)) return strstr(r->methods, post);
  return strstr(r->methods, get) && (!strcmp(method, get) || !strcmp(method, "HEAD"));
}

/* ---- Answering ---- */

typedef struct call {
  kiln_server *server;
  kiln_exchange *exchange;
  const route *route;
  const char *name, *version; /* NULL where the path has none */
  const kiln_management_method *method;
  ProtobufCMessage *request;
} call;

static bool set_string(ProtobufCMessage *message, const char *field, const char *value) {
  const kiln_proto_field *found =
      protobuf_c_message_descriptor_get_field_by_name(message->descriptor, field);
  if (found) *(const char **)kiln_proto_member(message, found) = value;
  return found;
}

static kiln_status *read_request(void *argument) {
  call *c = argument;
  kiln_exchange *exchange = c->exchange;
  c->request = kiln_proto_new(exchange->arena, c->method->request);
  if (c->route->read && exchange->body.size && !strcmp(exchange->method, post)) {
    const kiln_json *body;
    KILN_TRY(kiln_json_parse(exchange->arena, &exchange->body, &body));
    KILN_TRY(c->route->read(exchange->arena, body, c->request));
  }
  if (c->name && !set_string(c->request, "name", c->name))
    set_string(c->request, "model_name", c->name);
  if (c->version) set_string(c->request, "version", c->version);
  return NULL;
}

static void answer(void *argument, kiln_exchange *exchange) {
  call *c = argument;
  ProtobufCMessage *response;
  kiln_status *status = kiln_arena_guard(exchange->arena, read_request, c);
  if (!status)
    status = kiln_management_answer(c->method, c->server, exchange->arena, c->request, &response);
  if (status) {
    kiln_http_fail(exchange, 0, status);
    return;
  }
  kiln_body_writer *write = c->route->write;
  exchange->content_type = c->route->content_type;
  kiln_http_reply(exchange,
                  write ? write(&(kiln_json_writer){&exchange->reply}, response) : HTTP_OK);
}

static kiln_status *terminate(kiln_arena *arena, kiln_string segment, const char **out) {
  if (!segment.size) return NULL;
  char *copy = kiln_arena_try_alloc(arena, segment.size + 1, 1);
  if (!copy) return kiln_out_of_memory();
  *out = memcpy(copy, segment.data, segment.size);
  return NULL;
}

/* Unless this fails, the exchange is answered, now or later. */
static kiln_status *begin(kiln_server *server, kiln_exchange *exchange, const match *m,
                          const kiln_management_method *calls) {
  call *c = kiln_arena_try_alloc(exchange->arena, 1, sizeof *c);
  if (!c) return kiln_out_of_memory();
  *c = (call){server, exchange, m->route};
  KILN_TRY(terminate(exchange->arena, m->name, &c->name));
  KILN_TRY(terminate(exchange->arena, m->version, &c->version));
  if (!c->route->call) {
    kiln_kserve_infer(server, c->name, c->version, exchange);
    return NULL;
  }
  c->method = kiln_management_find(calls, c->route->call);
  if (c->method->blocks)
    kiln_http_continue(exchange, KILN_LOOP_BLOCKS, answer, c);
  else
    answer(c, exchange);
  return NULL;
}

static void log_request(const kiln_server *server, const kiln_exchange *exchange) {
  if (kiln_server_log_is_verbose(server->log))
    kiln_log(&server->log->sink, KILN_LOG_DEBUG, "HTTP request: %.20s %.200s", exchange->method,
             exchange->path);
}

bool kiln_kserve_try_routes(kiln_server *server, kiln_exchange *exchange, const route *routes,
                            const kiln_management_method *calls) {
  const match m = find_route(routes, exchange->path);
  if (!m.route) return false;
  log_request(server, exchange);
  if (takes_method(m.route, exchange->method)) {
    kiln_status *status = begin(server, exchange, &m, calls);
    if (status) kiln_http_fail(exchange, 0, status);
  } else {
    exchange->allow = m.route->methods;
    kiln_http_fail(exchange, HTTP_METHOD_NOT_ALLOWED,
                   kiln_invalid("'%.200s' takes %s, not %.20s", exchange->path, m.route->methods,
                                exchange->method));
  }
  return true;
}

void kiln_kserve_handle(void *server, kiln_exchange *exchange) {
  if (kiln_kserve_try_routes(server, exchange, own_routes, kiln_management_methods)) return;
  log_request(server, exchange);
  kiln_http_fail(exchange, HTTP_NOT_FOUND,
                 kiln_errorf(KILN_NOT_FOUND,
                             "there is nothing at '%.200s'; try /v2, /v2/health/live, "
                             "/v2/health/ready or "
                             "/v2/models/NAME[/versions/N][/ready|/config|/stats|/infer]",
                             exchange->path));
}
