#include "protocol/kserve/calls.h"

#include <string.h>

#include "formats/proto_field.h"

const kiln_management_method kiln_management_methods[] = {
    {0},
};

const kiln_management_method *kiln_management_find(const char *name) {
  for (const kiln_management_method *method = kiln_management_methods; method->name; method++)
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
