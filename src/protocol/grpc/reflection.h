/* Server reflection over every .proto file under protocol/. */
#ifndef KILN_PROTOCOL_GRPC_REFLECTION_H
#define KILN_PROTOCOL_GRPC_REFLECTION_H

#include "net/grpc.h"

/* The handler of ServerReflectionInfo, in v1 and v1alpha. Thread-safe. */
void kiln_grpc_reflect(kiln_grpc_message *message);

#endif
