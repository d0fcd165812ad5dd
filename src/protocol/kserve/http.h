/* The KServe v2 inference protocol over HTTP, with Triton's extensions. */
#ifndef KILN_PROTOCOL_KSERVE_HTTP_H
#define KILN_PROTOCOL_KSERVE_HTTP_H

#include "net/http.h"

/* The length of the JSON that binary tensors follow: the HTTP server's split header. */
#define KILN_KSERVE_SPLIT_HEADER "Inference-Header-Content-Length"

/* A kiln_http_step that answers any request from a kiln_server. */
void kiln_kserve_handle(void *user, kiln_exchange *exchange);

#endif
