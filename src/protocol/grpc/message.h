/* Protobuf messages in gRPC calls, for any service. */
#ifndef KILN_PROTOCOL_GRPC_MESSAGE_H
#define KILN_PROTOCOL_GRPC_MESSAGE_H

#include <protobuf-c/protobuf-c.h>

#include "net/grpc.h"

/* Unpacks the request into the message's arena, which needs a guard. */
kiln_status *kiln_grpc_unpack(const kiln_grpc_message *message,
                              const ProtobufCMessageDescriptor *type, void **out);

/* Answers the message with what `make` leaves in `*reply`, or with its failure. `make` is called
 * under a guard on the message's arena, and the reply must last as long as that arena. */
void kiln_grpc_answer(kiln_grpc_message *message,
                      kiln_status *(*make)(kiln_grpc_message *message, void *user,
                                           ProtobufCMessage **reply),
                      void *user);

/* An empty message in `arena`, which needs a guard. */
void *kiln_grpc_new(kiln_arena *arena, const ProtobufCMessageDescriptor *type);

#endif
