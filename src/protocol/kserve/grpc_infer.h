/* The parts of ModelInfer and ModelStreamInfer. */
#ifndef KILN_PROTOCOL_KSERVE_GRPC_INFER_H
#define KILN_PROTOCOL_KSERVE_GRPC_INFER_H

#include "protocol/kserve/infer.h"
#include "protocol/kserve/service.pb-c.h"

/* Gives a call that has begun its parameters, inputs and outputs, which may borrow from `request`.
 * Needs a guard on the call's arena. */
kiln_status *kiln_kserve_read_grpc(kiln_kserve_call *call,
                                   const Inference__ModelInferRequest *request);

#endif
