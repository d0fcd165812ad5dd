/* GET /metrics. */
#ifndef KILN_PROTOCOL_PROMETHEUS_HTTP_H
#define KILN_PROTOCOL_PROMETHEUS_HTTP_H

#include "net/http.h"

/* A kiln_http_step that answers any request from a kiln_metrics. */
void kiln_prometheus_handle(void *metrics, kiln_exchange *exchange);
/* Adds the metrics to the reply, and sends it, whatever was asked. For off the loop. */
void kiln_prometheus_scrape(void *metrics, kiln_exchange *exchange);

#endif
