#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "net/http_internal.h"

kiln_http_call *kiln_http_call_create(kiln_http_server *server, struct MHD_Connection *connection,
                                      const char *method, const char *path) {
  kiln_arena *arena;
  kiln_status_free(kiln_arena_create(&kiln_system_allocator, &arena));
  kiln_http_call *call = arena ? kiln_arena_try_alloc(arena, 1, sizeof *call) : NULL;
  if (call)
    *call = (kiln_http_call){{arena, method, path, .times.begun = kiln_now_ns()},
                             server,
                             connection,
                             .split_at = SIZE_MAX};
  else
    kiln_arena_destroy(arena);
  return call;
}

static void drop_body(kiln_http_call *call) {
  kiln_text_free(&call->packed);
  kiln_text_free(&call->exchange.body);
  kiln_text_free(&call->exchange.attachment);
  call->server->held_bytes -= call->held;
  call->held = 0;
}

void kiln_http_call_destroy(kiln_http_call *call) {
  drop_body(call);
  kiln_text_free(&call->exchange.reply);
  kiln_status_free(call->refusal);
  kiln_arena_destroy(call->exchange.arena);
}

static const char *header(const kiln_http_call *call, const char *name) {
  return MHD_lookup_connection_value(call->connection, MHD_HEADER_KIND, name);
}

const char *kiln_http_header(kiln_exchange *exchange, const char *name) {
  return header(kiln_http_call_of(exchange), name);
}

/* Leaves `*out` alone if there is no such header. */
static kiln_status *read_size(const kiln_http_call *call, const char *name, size_t *out) {
  const char *text = header(call, name);
  if (!text) return NULL;
  errno = 0;
  *out = strtoull(text, NULL, 10);
  if (*text && !text[strspn(text, "0123456789")] && !errno && *out < SIZE_MAX) return NULL;
  return kiln_invalid("%s is '%.40s', but must be a number of bytes", name, text);
}

/* Whether a body of `total` bytes, `more` of them new, is within the limits. */
static kiln_status *admit(const kiln_http_call *call, size_t total, size_t more) {
  const kiln_http_options *options = &call->server->options;
  if (total > options->max_body_bytes)
    return kiln_errorf(KILN_RESOURCE_EXHAUSTED,
                       "the request body is larger than the limit of %zu bytes, which "
                       "--http-max-input-size sets",
                       options->max_body_bytes);
  /* A small request, such as a health check, gets through however busy the server is. */
  if (total > KILN_LOOP_SMALL_BYTES && call->server->held_bytes + more > options->max_held_bytes)
    return kiln_errorf(KILN_UNAVAILABLE,
                       "the requests in flight have reached the limit of %zu bytes; try again",
                       options->max_held_bytes);
  return NULL;
}

kiln_status *kiln_http_read_headers(kiln_http_call *call) {
  size_t size = 0;
  KILN_TRY(read_size(call, MHD_HTTP_HEADER_CONTENT_LENGTH, &size));
  KILN_TRY(admit(call, size, size));
  if (size > KILN_LOOP_SMALL_BYTES && !header(call, MHD_HTTP_HEADER_TRANSFER_ENCODING))
    call->announced = size;
  KILN_TRY(read_size(call, call->server->options.split_header, &call->split_at));
  KILN_TRY(kiln_coding_parse(MHD_HTTP_HEADER_CONTENT_ENCODING,
                             header(call, MHD_HTTP_HEADER_CONTENT_ENCODING),
                             &call->request_coding));
  call->reply_coding = kiln_coding_accepted(header(call, MHD_HTTP_HEADER_ACCEPT_ENCODING));
  call->exchange.is_split = call->split_at != SIZE_MAX;
  if (!size || call->request_coding) return NULL;

  /* Room is made once, with enough over that a parser's padding moves nothing. */
  enum { SLACK = 128 };
  const size_t body_size = KILN_MIN(size, call->split_at);
  const bool made =
      kiln_text_reserve(&call->exchange.body, body_size + SLACK) &&
      (size == body_size || kiln_text_reserve(&call->exchange.attachment, size - body_size));
  return made ? NULL : kiln_out_of_memory();
}

static kiln_status *hold(kiln_http_call *call, size_t total, size_t more) {
  KILN_TRY(admit(call, total, more));
  call->held += more;
  call->server->held_bytes += more;
  return NULL;
}

static kiln_status *store_plain(void *user, const char *data, size_t bytes) {
  kiln_http_call *call = user;
  kiln_text *body = &call->exchange.body, *attachment = &call->exchange.attachment;
  KILN_TRY(hold(call, body->size + attachment->size + bytes, bytes));
  const size_t before_split = KILN_MIN(bytes, call->split_at - body->size);
  if (before_split) kiln_text_append(body, data, before_split);
  if (before_split < bytes) kiln_text_append(attachment, data + before_split, bytes - before_split);
  return body->failed || attachment->failed ? kiln_out_of_memory() : NULL;
}

static kiln_status *store_packed(kiln_http_call *call, const char *data, size_t bytes) {
  KILN_TRY(hold(call, call->packed.size + bytes, bytes));
  kiln_text_append(&call->packed, data, bytes);
  return call->packed.failed ? kiln_out_of_memory() : NULL;
}

bool kiln_http_read_body(kiln_http_call *call, const char *data, size_t bytes) {
  call->received += bytes;
  /* No reply can be sent in the middle of a body, so a refused one is read on, within reason. */
  if (call->refusal) return call->received <= call->server->options.max_held_bytes;
  call->refusal =
      call->request_coding ? store_packed(call, data, bytes) : store_plain(call, data, bytes);
  if (call->refusal) drop_body(call);
  return true;
}

static kiln_status *finish_body(kiln_http_call *call) {
  if (call->refusal) return kiln_status_clone(call->refusal);
  if (call->packed.size)
    KILN_TRY(kiln_inflate(MHD_HTTP_HEADER_CONTENT_ENCODING,
                          (kiln_string){call->packed.data, call->packed.size}, store_plain, call));
  kiln_text_free(&call->packed);
  if (!call->exchange.is_split || call->exchange.body.size == call->split_at) return NULL;
  return kiln_invalid("%s is %zu, but the whole body has %zu bytes",
                      call->server->options.split_header, call->split_at, call->exchange.body.size);
}

static void handle(void *user, kiln_exchange *exchange) {
  kiln_http_call *call = user;
  kiln_status *status = finish_body(call);
  if (status)
    kiln_http_fail(exchange, 0, status);
  else
    call->server->options.handle(call->server->options.user, exchange);
}

void kiln_http_dispatch(kiln_http_call *call) {
  call->exchange.times.whole = kiln_now_ns();
  /* An attachment is mostly used where it lies, so it counts for less. Deflate packs 1000 to 1. */
  const kiln_exchange *exchange = &call->exchange;
  const size_t bytes =
      exchange->body.size + exchange->attachment.size / 64 + call->packed.size * 1000;
  kiln_http_continue(&call->exchange, bytes, handle, call);
}

static void take_step(void *argument) {
  kiln_http_call *call = argument;
  call->step(call->step_user, &call->exchange);
}

void kiln_http_continue(kiln_exchange *exchange, size_t bytes, kiln_http_step *step, void *user) {
  kiln_http_call *call = kiln_http_call_of(exchange);
  call->step = step;
  call->step_user = user;
  kiln_loop_continue(call->server->loop, &call->hop, bytes, take_step, call);
}

void kiln_http_on_abandon(kiln_exchange *exchange, void (*cancel)(void *user), void *user) {
  kiln_http_call *call = kiln_http_call_of(exchange);
  call->cancel_user = user;
  call->cancel = cancel;
}
