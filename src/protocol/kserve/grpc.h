/* The KServe v2 inference protocol over gRPC, with Triton's extensions, health and reflection. */
#ifndef KILN_PROTOCOL_KSERVE_GRPC_H
#define KILN_PROTOCOL_KSERVE_GRPC_H

#include "net/grpc.h"
#include "protocol/kserve/calls.h"

/* With this metadata key, an error ends a stream: the gRPC server's marker. */
#define KILN_KSERVE_ERROR_MARKER "triton_grpc_error"

void kiln_kserve_add_methods(kiln_grpc_methods *methods, kiln_server *server);
/* Adds a table of further calls of the same service. */
void kiln_kserve_add_calls(kiln_grpc_methods *methods, kiln_server *server,
                           const kiln_management_method *calls);

#endif
