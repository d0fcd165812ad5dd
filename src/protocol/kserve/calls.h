/* The protocol's management calls: all but inference. Each is written once, from its request
 * message to its response message, and both gRPC and HTTP serve it. Thread-safe. */
#ifndef KILN_PROTOCOL_KSERVE_CALLS_H
#define KILN_PROTOCOL_KSERVE_CALLS_H

#include <protobuf-c/protobuf-c.h>

#include "serve/server.h"

/* Starts the name of a load's parameter that holds a file. */
#define KILN_UPLOAD_PREFIX "file:"

/* One call under way. Its arena is under a guard, and its response starts out empty. */
typedef struct kiln_management_call {
  kiln_server *server;
  kiln_arena *arena;
  const void *request;
  void *response;
} kiln_management_call;

typedef struct kiln_management_method {
  const char *name; /* within inference.GRPCInferenceService, such as "ServerLive" */
  const ProtobufCMessageDescriptor *request, *response;
  kiln_status *(*answer)(const kiln_management_call *call);
  bool blocks; /* it may take long, so it must not be called on an event loop */
} kiln_management_method;

/* Ends with a zeroed row. */
extern const kiln_management_method kiln_management_methods[];

/* NULL if there is none. */
const kiln_management_method *kiln_management_find(const kiln_management_method *methods,
                                                   const char *name);

/* The response lasts as long as `arena`, which needs no guard. */
kiln_status *kiln_management_answer(const kiln_management_method *method, kiln_server *server,
                                    kiln_arena *arena, const ProtobufCMessage *request,
                                    ProtobufCMessage **response);

#endif
