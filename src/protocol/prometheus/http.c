#include "protocol/prometheus/http.h"

#include <string.h>

#include "serve/monitor/metrics.h"

enum { HTTP_OK = 200, HTTP_METHOD_NOT_ALLOWED = 405 };

void kiln_prometheus_scrape(void *metrics, kiln_exchange *exchange) {
  kiln_status *status = kiln_metrics_write(metrics, exchange->arena, &exchange->reply);
  if (status) {
    kiln_http_fail(exchange, 0, status);
    return;
  }
  exchange->content_type = "text/plain; version=0.0.4; charset=utf-8";
  kiln_http_reply(exchange, HTTP_OK);
}

void kiln_prometheus_handle(void *metrics, kiln_exchange *exchange) {
  if (strcmp(exchange->path, "/metrics") != 0 && strcmp(exchange->path, "/metrics/") != 0) {
    kiln_http_fail(exchange, 0, kiln_errorf(KILN_NOT_FOUND, "this port serves only /metrics"));
  } else if (strcmp(exchange->method, "GET") != 0 && strcmp(exchange->method, "HEAD") != 0) {
    exchange->allow = "GET";
    kiln_http_fail(exchange, HTTP_METHOD_NOT_ALLOWED, kiln_invalid("/metrics takes GET"));
  } else { /* off the loop, since the text grows with the number of models */
    kiln_http_continue(exchange, KILN_LOOP_SMALL_BYTES + 1, kiln_prometheus_scrape, metrics);
  }
}
