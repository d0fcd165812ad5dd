#include "protocol/kserve/grpc.h"

#include "base/log.h"
#include "protocol/grpc/health.pb-c.h"
#include "protocol/grpc/message.h"
#include "protocol/grpc/reflection.h"
#include "protocol/kserve/calls.h"
#include "protocol/kserve/grpc_infer.h"

#define SERVICE "/inference.GRPCInferenceService/"

static void log_call(const kiln_server *server, const kiln_grpc_message *message) {
  if (kiln_server_log_is_verbose(server->log))
    kiln_log(&server->log->sink, KILN_LOG_DEBUG, "gRPC request: %s", message->method->path);
}

typedef struct binding {
  kiln_server *server;
  const kiln_management_method *method;
} binding;

static kiln_status *manage(kiln_grpc_message *message, void *user, ProtobufCMessage **reply) {
  const binding *bound = user;
  log_call(bound->server, message);
  void *request;
  KILN_TRY(kiln_grpc_unpack(message, bound->method->request, &request));
  return kiln_management_answer(bound->method, bound->server, message->arena, request, reply);
}

/* Whatever service is named, the answer is the server's. */
static kiln_status *check_health(kiln_grpc_message *message, void *server,
                                 ProtobufCMessage **reply) {
  Grpc__Health__V1__HealthCheckResponse *response =
      kiln_grpc_new(message->arena, &grpc__health__v1__health_check_response__descriptor);
  response->status = kiln_server_is_ready(server)
                         ? GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__SERVING_STATUS__SERVING
                         : GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__SERVING_STATUS__NOT_SERVING;
  *reply = &response->base;
  return NULL;
}

static void handle_inference(kiln_grpc_message *message) {
  log_call(message->method->user, message);
  kiln_kserve_grpc_infer(message);
}

static void handle_management(kiln_grpc_message *message) {
  kiln_grpc_answer(message, manage, message->method->user);
}

static void handle_health(kiln_grpc_message *message) {
  kiln_grpc_answer(message, check_health, message->method->user);
}

void kiln_kserve_add_methods(kiln_grpc_methods *methods, kiln_server *server) {
  const kiln_grpc_method own[] = {
      {SERVICE "ModelInfer", handle_inference, server},
      {SERVICE "ModelStreamInfer", handle_inference, server, .streaming = true},
      {"/grpc.health.v1.Health/Check", handle_health, server},
      {"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", kiln_grpc_reflect,
       .streaming = true},
      {"/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", kiln_grpc_reflect,
       .streaming = true},
  };
  for (size_t i = 0; i < KILN_COUNT(own); i++) kiln_grpc_add_method(methods, own[i]);
  kiln_kserve_add_calls(methods, server, kiln_management_methods);
}

void kiln_kserve_add_calls(kiln_grpc_methods *methods, kiln_server *server,
                           const kiln_management_method *calls) {
  for (const kiln_management_method *m = calls; m->name; m++) {
    const kiln_grpc_method method = {
        kiln_arena_printf(methods->arena, SERVICE "%s", m->name), handle_management,
        kiln_arena_copy(methods->arena, &(binding){server, m}, sizeof(binding)),
        .blocks = m->blocks};
    kiln_grpc_add_method(methods, method);
  }
}
