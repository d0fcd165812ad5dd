/* POST .../infer: from an exchange to an inference, and back. */
#ifndef KILN_PROTOCOL_KSERVE_HTTP_INFER_H
#define KILN_PROTOCOL_KSERVE_HTTP_INFER_H

#include "net/http.h"
#include "protocol/kserve/infer.h"

/* Answers the exchange, now or later. `version` may be NULL. */
void kiln_kserve_infer(kiln_server *server, const char *name, const char *version,
                       kiln_exchange *exchange);

/* These two need a guard on the exchange's arena. */
kiln_status *kiln_kserve_read_http(kiln_kserve_call *call, kiln_exchange *exchange);
kiln_status *kiln_kserve_write_http(const kiln_kserve_call *call, kiln_exchange *exchange);

#endif
