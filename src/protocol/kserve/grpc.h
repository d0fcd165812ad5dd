/* The KServe v2 inference protocol over gRPC, with Triton's extensions, health and reflection. */
#ifndef KILN_PROTOCOL_KSERVE_GRPC_H
#define KILN_PROTOCOL_KSERVE_GRPC_H

#include "net/grpc.h"
#include "serve/server.h"

/* As kiln_grpc_start; stop it with kiln_grpc_stop. */
kiln_status *kiln_kserve_grpc_start(kiln_arena *arena, kiln_loop *loop,
                                    const kiln_listener *listener, kiln_server *server,
                                    const kiln_grpc_settings *settings, kiln_grpc_server **out);

#endif
