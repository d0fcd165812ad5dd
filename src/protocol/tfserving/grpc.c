/* PredictionService and ModelService. */
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "protocol/grpc/message.h"
#include "protocol/tfserving/models.h"
#include "protocol/tfserving/monitor.h"

#define PREDICTION "/tensorflow.serving.PredictionService/"
#define MODEL "/tensorflow.serving.ModelService/"

typedef kiln_status *answerer(kiln_grpc_message *message, void *service, ProtobufCMessage **reply);

/* A method's `user`. */
typedef struct binding {
  kiln_tfserving *service;
  kiln_tfs_api api;
  answerer *answer; /* NULL for inference */
} binding;

/* ---- Inference ---- */

typedef struct grpc_call {
  kiln_tfs_call call;
  kiln_grpc_message *message;
} grpc_call;

static kiln_status *make_reply(kiln_grpc_message *message, void *call, ProtobufCMessage **reply) {
  (void)message;
  kiln_status *status = kiln_tfs_make_reply(call, reply);
  kiln_tfs_monitor_count(call, status);
  return status;
}

static void answer(void *call) { kiln_grpc_answer(((grpc_call *)call)->message, make_reply, call); }

static void on_done(kiln_tfs_call *call) {
  kiln_grpc_continue(((grpc_call *)call)->message, kiln_tfs_output_bytes(call), answer, call);
}

static kiln_status *read_request(void *argument) {
  grpc_call *c = argument;
  return kiln_tfs_read_message(&c->call, c->message->request);
}

static void infer(kiln_grpc_message *message, const binding *bound) {
  grpc_call *c = kiln_arena_try_alloc(message->arena, 1, sizeof *c);
  if (!c) {
    kiln_grpc_fail(message, kiln_out_of_memory());
    return;
  }
  *c = (grpc_call){{bound->service, message->arena, bound->api, .start_ns = kiln_now_ns(),
                    .deadline_ns = message->deadline_ns, .wire = &message->times,
                    .spare_bytes = kiln_tfs_spare_bytes(message->request.size)},
                   message};
  kiln_status *status = kiln_arena_guard(message->arena, read_request, c);
  if (!status) kiln_grpc_on_abandon(message, kiln_tfs_cancel, &c->call);
  kiln_tfs_run(&c->call, status, on_done);
}

/* ---- The other calls ---- */

static kiln_status *get_metadata(kiln_grpc_message *message, void *user, ProtobufCMessage **out) {
  const kiln_tfserving *service = user;
  kiln_arena *arena = message->arena;
  Tensorflow__Serving__GetModelMetadataRequest *request;
  KILN_TRY(kiln_grpc_unpack(message, TFS_TYPE(get_model_metadata_request), (void **)&request));
  if (!request->n_metadata_field)
    return kiln_invalid("GetModelMetadataRequest must specify at least one metadata_field");
  for (size_t i = 0; i < request->n_metadata_field; i++)
    if (strcmp(request->metadata_field[i], "signature_def") != 0)
      return kiln_invalid("Metadata field %.200s is not supported; expected signature_def",
                          request->metadata_field[i]);
  const kiln_served *served;
  KILN_TRY(kiln_tfs_find(service->server, arena, request->model_spec, &served));

  const ProtobufCMessage *signatures = &kiln_tfs_signatures(arena, served)->base;
  Tensorflow__Serving__Any *any = kiln_proto_new(arena, TFS_TYPE(any));
  any->type_url = "type.googleapis.com/tensorflow.serving.SignatureDefMap";
  any->value.data = KILN_NEW(arena, uint8_t, protobuf_c_message_get_packed_size(signatures));
  any->value.len = protobuf_c_message_pack(signatures, any->value.data);
  Tensorflow__Serving__GetModelMetadataResponse__MetadataEntry *entry =
      kiln_proto_new(arena, TFS_TYPE(get_model_metadata_response__metadata_entry));
  entry->key = "signature_def";
  entry->value = any;
  Tensorflow__Serving__GetModelMetadataResponse *reply =
      kiln_proto_new(arena, TFS_TYPE(get_model_metadata_response));
  reply->model_spec = kiln_tfs_spec(arena, served, false);
  KILN_APPEND(arena, reply->metadata, reply->n_metadata, entry);
  *out = &reply->base;
  return NULL;
}

static kiln_status *get_status(kiln_grpc_message *message, void *user, ProtobufCMessage **out) {
  const kiln_tfserving *service = user;
  Tensorflow__Serving__GetModelStatusRequest *request;
  Tensorflow__Serving__GetModelStatusResponse *reply;
  KILN_TRY(kiln_grpc_unpack(message, TFS_TYPE(get_model_status_request), (void **)&request));
  KILN_TRY(kiln_tfs_status(service->server, message->arena, request->model_spec, &reply));
  *out = &reply->base;
  return NULL;
}

static kiln_status *reload(kiln_grpc_message *message, void *service, ProtobufCMessage **out) {
  Tensorflow__Serving__ReloadConfigRequest *request;
  KILN_TRY(kiln_grpc_unpack(message, TFS_TYPE(reload_config_request), (void **)&request));
  KILN_TRY(kiln_tfs_reload(service, message->arena, request->config));
  Tensorflow__Serving__ReloadConfigResponse *reply =
      kiln_proto_new(message->arena, TFS_TYPE(reload_config_response));
  reply->status = kiln_proto_new(message->arena, TFS_TYPE(status_proto));
  *out = &reply->base;
  return NULL;
}

static void handle(kiln_grpc_message *message) {
  const binding *bound = message->method->user;
  kiln_server_log *log = bound->service->server->log;
  if (kiln_server_log_is_verbose(log))
    kiln_log(&log->sink, KILN_LOG_DEBUG, "gRPC request: %s", message->method->path);
  if (bound->answer)
    kiln_grpc_answer(message, bound->answer, bound->service);
  else
    infer(message, bound);
}

static void add(kiln_grpc_methods *methods, const char *path, binding bound) {
  kiln_grpc_add_method(
      methods,
      (kiln_grpc_method){path, handle, kiln_arena_copy(methods->arena, &bound, sizeof bound),
                         .blocks = bound.answer == reload});
}

void kiln_tfserving_add_methods(kiln_grpc_methods *methods, kiln_tfserving *service) {
  for (kiln_tfs_api api = 0; api < KILN_TFS_API_COUNT; api++)
    add(methods, kiln_arena_printf(methods->arena, PREDICTION "%s", kiln_tfs_api_name(api)),
        (binding){service, api});
  add(methods, PREDICTION "GetModelMetadata", (binding){service, .answer = get_metadata});
  add(methods, MODEL "GetModelStatus", (binding){service, .answer = get_status});
  add(methods, MODEL "HandleReloadConfigRequest", (binding){service, .answer = reload});
}
