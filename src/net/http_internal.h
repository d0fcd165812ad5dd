/* What the HTTP server's files share: http_server.c drives libmicrohttpd, http_request.c takes a
 * request in, and http_reply.c sends the answer. */
#ifndef KILN_NET_HTTP_INTERNAL_H
#define KILN_NET_HTTP_INTERNAL_H

#include <microhttpd.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "net/compress.h"
#include "net/http.h"

typedef struct kiln_http_call {
  kiln_exchange exchange; /* first, so that each converts to the other */
  kiln_http_server *server;
  struct MHD_Connection *connection;

  kiln_coding request_coding;
  size_t split_at;
  kiln_text packed; /* the body before inflating */
  size_t announced; /* bytes that the client is sure to send */
  int low_mark;
  size_t received;      /* bytes from the client, dropped ones included */
  size_t held;          /* bytes counted against the server's limit */
  kiln_status *refusal; /* of a request whose body is still arriving */

  kiln_hop hop;
  kiln_http_step *step;
  void *step_user;
  void *cancel_user;
  void (*_Atomic cancel)(void *);

  unsigned code;
  kiln_coding reply_coding;
  size_t json_bytes; /* of a reply with attachments; otherwise 0 */

  /* For the loop's thread alone. */
  enum { KILN_HTTP_RECEIVING, KILN_HTTP_HANDLING, KILN_HTTP_SUSPENDED, KILN_HTTP_ANSWERED } state;
  LIST_ENTRY(kiln_http_call) link; /* while suspended */
} kiln_http_call;

struct kiln_http_server {
  kiln_loop *loop;
  kiln_http_options options;
  atomic_size_t held_bytes;

  /* For the loop's thread alone. */
  struct MHD_Daemon *daemon;
  uv_poll_t events;
  uv_prepare_t before_waiting;
  uv_timer_t daemon_timer, watch_timer, sweep_timer, grace_timer;
  LIST_HEAD(, kiln_http_peer) peers;
  LIST_HEAD(, kiln_http_call) suspended;
  size_t call_count;
  bool resumed, receiving, stopping, abandoning;
};

static inline kiln_http_call *kiln_http_call_of(kiln_exchange *exchange) {
  return (kiln_http_call *)exchange;
}

/* NULL if memory ran out. */
kiln_http_call *kiln_http_call_create(kiln_http_server *server, struct MHD_Connection *connection,
                                      const char *method, const char *path);
void kiln_http_call_destroy(kiln_http_call *call);
/* A failure here refuses the request before its body is read. */
kiln_status *kiln_http_read_headers(kiln_http_call *call);
/* Returns false if the connection is to be dropped. */
bool kiln_http_read_body(kiln_http_call *call, const char *data, size_t bytes);
/* Hands a whole request on. */
void kiln_http_dispatch(kiln_http_call *call);

/* On the loop: the reply is ready to be sent. */
void kiln_http_answered(kiln_http_call *call);
enum MHD_Result kiln_http_send(kiln_http_call *call);

#endif
