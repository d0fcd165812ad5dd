/* POST .../infer: from an exchange to an inference, and back. */
#ifndef KILN_PROTOCOL_KSERVE_INFER_H
#define KILN_PROTOCOL_KSERVE_INFER_H

#include "net/http.h"
#include "serve/inference.h"

/* Answers the exchange, now or later. */
void kiln_kserve_infer(const kiln_served *served, kiln_exchange *exchange);

/* It lives in the exchange's arena. */
typedef struct kiln_kserve_call {
  const kiln_served *served;
  kiln_exchange *exchange;
  kiln_inference *inference;
  const kiln_string *id; /* NULL if the client sent none */
  bool *binary;          /* for each wanted output */
} kiln_kserve_call;

/* Each takes a kiln_kserve_call, and is the body of a guard on its arena. */
kiln_status *kiln_kserve_read_request(void *argument);
kiln_status *kiln_kserve_write_reply(void *argument);

#endif
