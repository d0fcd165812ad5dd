#include "protocol/kserve/infer.h"

static void answer(void *user, kiln_exchange *exchange) {
  kiln_status *status = kiln_arena_guard(exchange->arena, kiln_kserve_write_reply, user);
  if (status)
    kiln_http_fail(exchange, 0, status);
  else
    kiln_http_reply(exchange, 200);
}

/* Roughly the bytes of text that would take as long to write as the reply. */
static size_t reply_work(const kiln_kserve_call *call) {
  size_t work = 0;
  for (size_t i = 0; i < call->inference->wanted_count; i++) {
    const kiln_wanted *wanted = &call->inference->wanted[i];
    const kiln_type type = wanted->port->tensor->type;
    const size_t bytes = kiln_inference_output_bytes(call->inference, i);
    if (wanted->class_count || !call->binary[i] || type == KILN_STRING)
      work += bytes / kiln_type_size(type) * 16;
  }
  return work;
}

static void on_done(void *user) {
  kiln_kserve_call *call = user;
  kiln_http_continue(call->exchange, reply_work(call), answer, call);
}

static void cancel(void *inference) { kiln_inference_cancel(inference); }

static kiln_status *start(const kiln_served *served, kiln_exchange *exchange) {
  kiln_kserve_call *call = kiln_arena_try_alloc(exchange->arena, 1, sizeof *call);
  if (!call) return kiln_out_of_memory();
  *call = (kiln_kserve_call){served, exchange};
  KILN_TRY(kiln_arena_guard(exchange->arena, kiln_kserve_read_request, call));
  kiln_http_on_abandon(exchange, cancel, call->inference);
  return kiln_inference_submit(call->inference, on_done, call);
}

void kiln_kserve_infer(const kiln_served *served, kiln_exchange *exchange) {
  kiln_status *status = start(served, exchange);
  if (status) kiln_http_fail(exchange, 0, status);
}
