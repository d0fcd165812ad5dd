#include "protocol/kserve/calls.h"

#include <string.h>

#include "formats/proto_field.h"
#include "protocol/kserve/calls/answers.h"

const kiln_management_method kiln_management_methods[] = {
    {"ServerLive", KILN_MESSAGES(server_live), kiln_answer_server_live},
    {"ServerReady", KILN_MESSAGES(server_ready), kiln_answer_server_ready},
    {"ServerMetadata", KILN_MESSAGES(server_metadata), kiln_answer_server_metadata},
    {"ModelReady", KILN_MESSAGES(model_ready), kiln_answer_model_ready},
    {"ModelMetadata", KILN_MESSAGES(model_metadata), kiln_answer_model_metadata},
    {"ModelConfig", KILN_MESSAGES(model_config), kiln_answer_model_config},
    {"ModelStatistics", KILN_MESSAGES(model_statistics), kiln_answer_statistics},
    {"RepositoryIndex", KILN_MESSAGES(repository_index), kiln_answer_index, .blocks = true},
    {"RepositoryModelLoad", KILN_MESSAGES(repository_model_load), kiln_answer_load, .blocks = true},
    {"RepositoryModelUnload", KILN_MESSAGES(repository_model_unload), kiln_answer_unload,
     .blocks = true},
    {"SystemSharedMemoryStatus", KILN_MESSAGES(system_shared_memory_status),
     kiln_answer_region_status},
    {"SystemSharedMemoryRegister", KILN_MESSAGES(system_shared_memory_register),
     kiln_answer_region_register},
    {"SystemSharedMemoryUnregister", KILN_MESSAGES(system_shared_memory_unregister),
     kiln_answer_region_unregister},
    {"CudaSharedMemoryStatus", KILN_MESSAGES(cuda_shared_memory_status), kiln_answer_cuda_status},
    {"CudaSharedMemoryRegister", KILN_MESSAGES(cuda_shared_memory_register),
     kiln_answer_cuda_register},
    {"CudaSharedMemoryUnregister", KILN_MESSAGES(cuda_shared_memory_unregister),
     kiln_answer_cuda_unregister},
    {"TraceSetting", KILN_MESSAGES(trace_setting), kiln_answer_trace_settings},
    {"LogSettings", KILN_MESSAGES(log_settings), kiln_answer_log_settings},
    {0},
};

const kiln_management_method *kiln_management_find(const kiln_management_method *methods,
                                                   const char *name) {
  for (const kiln_management_method *method = methods; method->name; method++)
    if (!strcmp(method->name, name)) return method;
  return NULL;
}

typedef struct guarded_call {
  const kiln_management_method *method;
  kiln_management_call call;
} guarded_call;

static kiln_status *answer(void *argument) {
  guarded_call *g = argument;
  g->call.response = kiln_proto_new(g->call.arena, g->method->response);
  return g->method->answer(&g->call);
}

kiln_status *kiln_management_answer(const kiln_management_method *method, kiln_server *server,
                                    kiln_arena *arena, const ProtobufCMessage *request,
                                    ProtobufCMessage **response) {
  guarded_call g = {method, {server, arena, request}};
  kiln_status *status = kiln_arena_guard(arena, answer, &g);
  *response = status ? NULL : g.call.response;
  return status;
}

void *kiln_answer_add(const kiln_management_call *call, void *parent, const char *field) {
  ProtobufCMessage *message = parent;
  const kiln_proto_field *found =
      protobuf_c_message_descriptor_get_field_by_name(message->descriptor, field);
  return kiln_proto_add_message(call->arena, message, found);
}

void *kiln_answer_put(const kiln_management_call *call, void *parent, const char *field,
                      const char *key) {
  ProtobufCMessage *entry = kiln_answer_add(call, parent, field);
  *(const char **)kiln_proto_member(entry, &entry->descriptor->fields[0]) = key;
  return kiln_answer_add(call, entry, "value");
}

kiln_status *kiln_answer_find(const kiln_management_call *call, const char *name,
                              const char *version, const kiln_served **out) {
  return kiln_repository_find(call->server->repository, call->arena, name,
                              *version ? version : NULL, out);
}
