/* What AMD Inference Server adds to the KServe protocol. Thread-safe. */
#ifndef KILN_PROTOCOL_AMDINFER_AMDINFER_H
#define KILN_PROTOCOL_AMDINFER_AMDINFER_H

#include "net/http.h"
#include "protocol/kserve/calls.h"

/* Its own calls of KServe's gRPC service. Ends with a zeroed row. */
extern const kiln_management_method kiln_amdinfer_calls[];

/* Answers the exchange if it is for one of its routes. Under that server's name, it also gives
 * every exchange that server's error code. */
bool kiln_amdinfer_handle(kiln_server *server, kiln_exchange *exchange);

#endif
