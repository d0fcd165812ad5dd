/* Inference over gRPC: from a message to an inference, and back. */
#ifndef KILN_PROTOCOL_KSERVE_GRPC_INFER_H
#define KILN_PROTOCOL_KSERVE_GRPC_INFER_H

#include "net/grpc.h"
#include "protocol/kserve/infer.h"
#include "protocol/kserve/service.pb-c.h"

/* The handler of ModelInfer and ModelStreamInfer, whose `user` is the kiln_server. */
void kiln_kserve_grpc_infer(kiln_grpc_message *message);

/* Gives a call that has begun its parameters, inputs and outputs, which may borrow from `request`.
 * Needs a guard on the call's arena. */
kiln_status *kiln_kserve_read_grpc(kiln_kserve_call *call,
                                   const Inference__ModelInferRequest *request);

#endif
