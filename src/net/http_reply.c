#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "formats/json.h"
#include "net/http_internal.h"

static size_t attached_bytes(const kiln_exchange *exchange) {
  size_t bytes = 0;
  for (size_t i = 0; i < exchange->reply_attachment_count; i++)
    bytes += exchange->reply_attachments[i].size;
  return bytes;
}

static void announce(void *user, kiln_exchange *exchange) {
  (void)user;
  exchange->times.answered = kiln_now_ns();
  kiln_http_answered(kiln_http_call_of(exchange));
}

static void compress_reply(void *user, kiln_exchange *exchange) {
  const kiln_http_call *call = user;
  const size_t count = 1 + exchange->reply_attachment_count;
  kiln_string *parts = kiln_arena_try_alloc(exchange->arena, count, sizeof *parts);
  kiln_text packed = {.failed = !parts || exchange->reply.failed};
  if (!packed.failed) {
    parts[0] = (kiln_string){exchange->reply.data, exchange->reply.size};
    for (size_t i = 1; i < count; i++) parts[i] = exchange->reply_attachments[i - 1];
    kiln_deflate(call->reply_coding, parts, count, &packed);
  }
  kiln_text_free(&exchange->reply);
  exchange->reply = packed;
  exchange->reply_attachment_count = 0;
  kiln_http_continue(exchange, 0, announce, NULL);
}

void kiln_http_reply(kiln_exchange *exchange, unsigned code) {
  kiln_http_call *call = kiln_http_call_of(exchange);
  const size_t attached = attached_bytes(exchange);
  call->code = code;
  call->json_bytes = attached ? exchange->reply.size : 0;
  if (attached <= KILN_LOOP_SMALL_BYTES) { /* one buffer goes out with the headers, in one call */
    for (size_t i = 0; i < exchange->reply_attachment_count; i++)
      kiln_text_append(&exchange->reply, exchange->reply_attachments[i].data,
                       exchange->reply_attachments[i].size);
    exchange->reply_attachment_count = 0;
  }
  if (!exchange->reply.size) call->reply_coding = KILN_CODING_IDENTITY;
  if (call->reply_coding)
    kiln_http_continue(exchange, KILN_DEFLATE_COST * (exchange->reply.size + attached),
                       compress_reply, call);
  else
    kiln_http_continue(exchange, 0, announce, NULL);
}

static unsigned http_code(const kiln_status *status) {
  switch (kiln_status_code(status)) {
    case KILN_INVALID_ARGUMENT:
    case KILN_FAILED_PRECONDITION:
      return MHD_HTTP_BAD_REQUEST;
    case KILN_PERMISSION_DENIED:
      return MHD_HTTP_FORBIDDEN;
    case KILN_NOT_FOUND:
      return MHD_HTTP_NOT_FOUND;
    case KILN_RESOURCE_EXHAUSTED:
      return status == kiln_out_of_memory() ? MHD_HTTP_SERVICE_UNAVAILABLE
                                            : MHD_HTTP_CONTENT_TOO_LARGE;
    case KILN_UNIMPLEMENTED:
      return MHD_HTTP_NOT_IMPLEMENTED;
    case KILN_CANCELLED:
    case KILN_DEADLINE_EXCEEDED:
    case KILN_UNAVAILABLE:
      return MHD_HTTP_SERVICE_UNAVAILABLE;
    default:
      return MHD_HTTP_INTERNAL_SERVER_ERROR;
  }
}

void kiln_http_fail(kiln_exchange *exchange, unsigned code, kiln_status *status) {
  kiln_text_free(&exchange->reply);
  exchange->reply_attachment_count = 0;
  kiln_json_writer json = {&exchange->reply};
  kiln_json_begin_object(&json, NULL);
  kiln_json_string(&json, "error", kiln_status_message(status));
  kiln_json_end_object(&json);
  if (!code) {
    code = http_code(status);
    if (exchange->error_code && code != MHD_HTTP_SERVICE_UNAVAILABLE) code = exchange->error_code;
  }
  kiln_status_free(status);
  kiln_http_reply(exchange, code);
}

/* The response borrows the exchange's memory, which lasts until it has been sent. */
static struct MHD_Response *create_response(kiln_exchange *exchange) {
  if (!exchange->reply_attachment_count)
    return MHD_create_response_from_buffer(exchange->reply.size, exchange->reply.data,
                                           MHD_RESPMEM_PERSISTENT);
  const size_t count = 1 + exchange->reply_attachment_count;
  struct MHD_IoVec *parts = kiln_arena_try_alloc(exchange->arena, count, sizeof *parts);
  if (!parts) return NULL;
  parts[0] = (struct MHD_IoVec){exchange->reply.data, exchange->reply.size};
  for (size_t i = 1; i < count; i++) {
    const kiln_string attachment = exchange->reply_attachments[i - 1];
    parts[i] = (struct MHD_IoVec){attachment.data, attachment.size};
  }
  return MHD_create_response_from_iovec(parts, (unsigned)count, NULL, NULL);
}

enum MHD_Result kiln_http_send(kiln_http_call *call) {
  kiln_exchange *exchange = &call->exchange;
  struct MHD_Response *response = exchange->reply.failed ? NULL : create_response(exchange);
  if (!response) return MHD_NO;
  char json_bytes[24] = "";
  if (call->json_bytes) snprintf(json_bytes, sizeof json_bytes, "%zu", call->json_bytes);
  const char *type = exchange->content_type ? exchange->content_type : "application/json";
  const char *const headers[][2] = {
      {MHD_HTTP_HEADER_CONTENT_TYPE, call->json_bytes ? "application/octet-stream" : type},
      {call->server->options.split_header, call->json_bytes ? json_bytes : NULL},
      {MHD_HTTP_HEADER_CONTENT_ENCODING,
       call->reply_coding ? kiln_coding_name(call->reply_coding) : NULL},
      {MHD_HTTP_HEADER_ALLOW, exchange->allow},
      {MHD_HTTP_HEADER_CONTENT_SECURITY_POLICY, exchange->security_policy},
      {MHD_HTTP_HEADER_CONNECTION, call->server->stopping ? "close" : NULL},
  };
  bool whole = true;
  for (size_t i = 0; i < KILN_COUNT(headers); i++)
    whole &= !headers[i][1] || MHD_add_response_header(response, headers[i][0], headers[i][1]);
  const enum MHD_Result result =
      whole ? MHD_queue_response(call->connection, call->code, response) : MHD_NO;
  MHD_destroy_response(response);
  return result;
}
