/* The KServe v2 inference protocol over HTTP, with Triton's extensions. */
#ifndef KILN_PROTOCOL_KSERVE_HTTP_H
#define KILN_PROTOCOL_KSERVE_HTTP_H

#include "net/http.h"
#include "protocol/kserve/calls.h"
#include "protocol/kserve/http_json.h"

/* The length of the JSON that binary tensors follow: the HTTP server's split header. */
#define KILN_KSERVE_SPLIT_HEADER "Inference-Header-Content-Length"

/* A kiln_http_step that answers any request from a kiln_server. */
void kiln_kserve_handle(void *server, kiln_exchange *exchange);

typedef struct kiln_kserve_route {
  /* After "/v2". `*` is a name; `@` is "/versions/N" or nothing; `#` is "/region/NAME" or nothing.
   */
  const char *path;
  const char *methods;      /* "GET", "POST" or "GET, POST" */
  const char *call;         /* a management method; NULL for inference */
  kiln_body_writer *write;  /* NULL if the reply is empty */
  kiln_body_reader *read;   /* NULL if the request's body means nothing */
  const char *content_type; /* of a reply that is not JSON */
} kiln_kserve_route;

/* Answers the exchange if one of `routes`, which end with a zeroed row, has its path. */
bool kiln_kserve_try_routes(kiln_server *server, kiln_exchange *exchange,
                            const kiln_kserve_route *routes, const kiln_management_method *calls);

#endif
