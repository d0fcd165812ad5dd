#include "protocol/kserve/http.h"

#include <string.h>

#include "protocol/amdinfer/amdinfer.h"
#include "protocol/kserve/service.pb-c.h"

enum { HTTP_OK = 200, HTTP_BAD_REQUEST = 400, HTTP_NOT_FOUND = 404, HTTP_UNAVAILABLE = 503 };

static unsigned write_endpoint(kiln_json_writer *json, const void *response) {
  kiln_text_puts(json->text, ((const Inference__WorkerLoadResponse *)response)->endpoint);
  return HTTP_OK;
}

static unsigned write_found(kiln_json_writer *json, const void *response) {
  return kiln_body_write_ready(json, response) == HTTP_OK ? HTTP_OK : HTTP_NOT_FOUND;
}

static unsigned write_ready(kiln_json_writer *json, const void *response) {
  return kiln_body_write_ready(json, response) == HTTP_OK ? HTTP_OK : HTTP_UNAVAILABLE;
}

static const kiln_kserve_route own_routes[] = {
    {"/models", "GET", "ModelList", kiln_body_write_message},
    {"/hardware", "POST", "HasHardware", write_found, kiln_proto_json_read},
    {"/workers/*/load", "POST", "WorkerLoad", write_endpoint, kiln_body_read_flat_parameters,
     "text/plain; charset=utf-8"},
    {"/workers/*/unload", "POST", "WorkerUnload"},
    {0},
};

static const kiln_kserve_route repository_routes[] = {
    {"/repository/models/*@/load", "POST", "ModelLoad", NULL, kiln_body_read_flat_parameters},
    {"/repository/models/*@/unload", "POST", "ModelUnload"},
    {0},
};

static const kiln_kserve_route readiness_routes[] = {
    {"/health/ready", "GET", "ServerReady", write_ready},
    {"/models/*@/ready", "GET", "ModelReady", write_ready},
    {0},
};

/* Triton loads and unloads at the same paths, but with no version, and with its parameters under
 * that key. AMD's client unloads with a body of null, and its server with any body. */
static bool is_amds_order(const kiln_server *server, const kiln_exchange *exchange) {
  if (!strstr(exchange->path, "/repository/")) return false;
  const char *body = kiln_text_string(&exchange->body);
  if (strstr(exchange->path, "/versions/") || !strncmp(body, "null", strlen("null"))) return true;
  if (server->personality != KILN_AS_AMDINFER) return false;
  return !strstr(body, "\"parameters\"") ||
         (!server->explicit_control && !strcmp(strrchr(exchange->path, '/'), "/unload"));
}

bool kiln_amdinfer_handle(kiln_server *server, kiln_exchange *exchange) {
  if (server->personality == KILN_AS_AMDINFER) {
    exchange->error_code = HTTP_BAD_REQUEST;
    if (kiln_kserve_try_routes(server, exchange, readiness_routes, kiln_management_methods))
      return true;
  }
  if (!strcmp(exchange->path, "/models/infer")) {
    kiln_http_fail(exchange, 0,
                   kiln_unsupported("WebSocket inference is not supported; post each request to "
                                    "/v2/models/NAME/infer, or use gRPC"));
    return true;
  }
  return kiln_kserve_try_routes(server, exchange,
                                is_amds_order(server, exchange) ? repository_routes : own_routes,
                                kiln_amdinfer_calls);
}
