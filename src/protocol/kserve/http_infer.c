#include "protocol/kserve/http_infer.h"

/* It lives in the exchange's arena. */
typedef struct http_call {
  kiln_kserve_call call;
  kiln_exchange *exchange;
  const char *name, *version;
} http_call;

static kiln_status *write_reply(void *argument) {
  const http_call *c = argument;
  KILN_TRY(kiln_kserve_collect(&c->call));
  return kiln_kserve_write_http(&c->call, c->exchange);
}

static void answer(void *user, kiln_exchange *exchange) {
  kiln_status *status = kiln_arena_guard(exchange->arena, write_reply, user);
  if (status)
    kiln_http_fail(exchange, 0, status);
  else
    kiln_http_reply(exchange, 200);
}

static void on_done(void *user) {
  http_call *c = user;
  kiln_http_continue(c->exchange, kiln_kserve_reply_work(&c->call), answer, c);
}

static kiln_status *read_request(void *argument) {
  http_call *c = argument;
  KILN_TRY(kiln_kserve_begin(&c->call, c->call.server, c->exchange->arena, c->name, c->version));
  c->call.inference->wire = &c->exchange->times;
  return kiln_kserve_read_http(&c->call, c->exchange);
}

static kiln_status *start(http_call *c) {
  KILN_TRY(kiln_arena_guard(c->exchange->arena, read_request, c));
  kiln_http_on_abandon(c->exchange, kiln_kserve_cancel, c->call.inference);
  return kiln_inference_submit(c->call.inference, on_done, c);
}

void kiln_kserve_infer(kiln_server *server, const char *name, const char *version,
                       kiln_exchange *exchange) {
  http_call *c = kiln_arena_try_alloc(exchange->arena, 1, sizeof *c);
  if (c) *c = (http_call){{server}, exchange, name, version};
  kiln_status *status = c ? start(c) : kiln_out_of_memory();
  if (status) kiln_http_fail(exchange, 0, status);
}
