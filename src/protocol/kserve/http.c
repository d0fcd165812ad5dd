#include "protocol/kserve/http.h"

#include <string.h>

#include "formats/proto_json.h"
#include "protocol/kserve/http_infer.h"
#include "serve/datatype.h"
#include "serve/repository.h"

enum { HTTP_OK = 200, HTTP_BAD_REQUEST = 400, HTTP_METHOD_NOT_ALLOWED = 405 };

typedef struct call {
  kiln_repository *repository;
  kiln_exchange *exchange;
  kiln_json_writer json;
  const kiln_served *model; /* on a model's routes */
} call;

static void answer_ok(call *c) { kiln_http_reply(c->exchange, HTTP_OK); }

static void server_ready(call *c) {
  kiln_http_reply(c->exchange,
                  kiln_repository_is_ready(c->repository) ? HTTP_OK : HTTP_BAD_REQUEST);
}

static void server_metadata(call *c) {
  static const char *const extensions[] = {"classification", "model_configuration",
                                           "binary_tensor_data"};
  kiln_json_begin_object(&c->json, NULL);
  kiln_json_string(&c->json, "name", "kiln");
  kiln_json_string(&c->json, "version", kiln_version());
  kiln_json_begin_array(&c->json, "extensions");
  for (size_t i = 0; i < KILN_COUNT(extensions); i++)
    kiln_json_string(&c->json, NULL, extensions[i]);
  kiln_json_end_array(&c->json);
  kiln_json_end_object(&c->json);
  answer_ok(c);
}

static void write_ports(kiln_json_writer *json, const char *key, kiln_ports ports) {
  kiln_json_begin_array(json, key);
  for (const kiln_port *port = ports.items; port < ports.items + ports.count; port++) {
    /* The protocol has no way to say "any rank". */
    const kiln_pattern shape = port->shape.rank < 0 ? (kiln_pattern){1, {-1}} : port->shape;
    kiln_json_begin_object(json, NULL);
    kiln_json_string(json, "name", port->name);
    kiln_json_string(json, "datatype", kiln_datatype_name(port->tensor->type));
    kiln_json_elements(json, "shape", KILN_INT64, shape.dims, (size_t)shape.rank);
    kiln_json_end_object(json);
  }
  kiln_json_end_array(json);
}

static void model_metadata(call *c) {
  const kiln_served *served = c->model;
  const Kiln__ModelConfig *config = served->report;
  kiln_json_begin_object(&c->json, NULL);
  kiln_json_string(&c->json, "name", served->name);
  kiln_json_begin_array(&c->json, "versions");
  const kiln_served **versions;
  size_t count;
  kiln_status_free(
      kiln_repository_list(c->repository, c->exchange->arena, served->name, &versions, &count));
  for (size_t i = 0; i < count; i++) kiln_json_string(&c->json, NULL, versions[i]->version);
  kiln_json_end_array(&c->json);
  kiln_json_string(&c->json, "platform", *config->platform ? config->platform : config->backend);
  write_ports(&c->json, "inputs", served->interface.inputs);
  write_ports(&c->json, "outputs", served->interface.outputs);
  kiln_json_end_object(&c->json);
  answer_ok(c);
}

static void model_config(call *c) {
  kiln_proto_json(&c->json, NULL, &c->model->report->base);
  answer_ok(c);
}

static void model_infer(call *c) {
  kiln_server *server = kiln_arena_try_alloc(c->exchange->arena, 1, sizeof *server);
  if (!server) {
    kiln_http_fail(c->exchange, 0, kiln_out_of_memory());
    return;
  }
  server->repository = c->repository;
  kiln_kserve_infer(server, c->model->name, c->model->version, c->exchange);
}

typedef struct route {
  const char *path; /* for a model, what follows /v2/models/NAME[/versions/N] */
  const char *method;
  void (*answer)(call *c);
  bool of_model;
} route;

static const route routes[] = {
    {"/infer", "POST", model_infer, true},  {"/ready", "GET", answer_ok, true},
    {"/config", "GET", model_config, true}, {"", "GET", model_metadata, true},
    {"/v2/health/live", "GET", answer_ok},  {"/v2/health/ready", "GET", server_ready},
    {"/v2", "GET", server_metadata},
};

/* If `*path` is PREFIX, a segment and a rest, moves on to the rest and returns a copy of the
 * segment; otherwise NULL. */
static const char *take_segment(kiln_arena *arena, const char **path, const char *prefix) {
  if (strncmp(*path, prefix, strlen(prefix)) != 0) return NULL;
  const char *start = *path + strlen(prefix);
  const size_t size = strcspn(start, "/");
  char *segment = size ? kiln_arena_try_alloc(arena, size + 1, 1) : NULL;
  if (!segment) return NULL;
  *path = start + size;
  return memcpy(segment, start, size);
}

static const route *find_route(const char *path, bool of_model) {
  for (const route *r = routes; r < routes + KILN_COUNT(routes); r++) {
    const size_t size = strlen(r->path);
    if (r->of_model == of_model && !strncmp(path, r->path, size) &&
        !path[size + (path[size] == '/')])
      return r;
  }
  return NULL;
}

void kiln_kserve_handle(void *repository, kiln_exchange *exchange) {
  const char *path = exchange->path;
  const char *name = take_segment(exchange->arena, &path, "/v2/models/");
  const char *version = name ? take_segment(exchange->arena, &path, "/versions/") : NULL;
  const route *r = find_route(path, name != NULL);
  const char *method = strcmp(exchange->method, "HEAD") ? exchange->method : "GET";
  call c = {repository, exchange, {&exchange->reply}};
  kiln_status *status = NULL;
  unsigned code = 0;
  if (!r) {
    status = kiln_errorf(KILN_NOT_FOUND,
                         "there is nothing at '%.200s'; the routes are /v2, /v2/health/live, "
                         "/v2/health/ready and /v2/models/NAME[/versions/N][/ready|/config|/infer]",
                         exchange->path);
  } else if (strcmp(method, r->method) != 0) {
    exchange->allow = r->method;
    code = HTTP_METHOD_NOT_ALLOWED;
    status = kiln_invalid("'%.200s' takes %s, not %.20s", exchange->path, r->method, method);
  } else if (name) {
    status = kiln_repository_find(repository, exchange->arena, name, version, &c.model);
    /* "Not ready" is 400 on every readiness route. */
    if (r->answer == answer_ok && kiln_status_code(status) == KILN_UNAVAILABLE)
      code = HTTP_BAD_REQUEST;
  }
  if (status)
    kiln_http_fail(exchange, code, status);
  else
    r->answer(&c);
}
