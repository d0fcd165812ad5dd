/* An HTTP/1.1 server on an event loop. It knows bodies, codings and limits, but no routes. */
#ifndef KILN_NET_HTTP_H
#define KILN_NET_HTTP_H

#include "base/arena.h"
#include "base/wire_times.h"
#include "net/listener.h"

/* One request and its reply. It passes from thread to thread, but has one user at a time, and is
 * gone once it has been answered. */
typedef struct kiln_exchange {
  kiln_arena *arena; /* lasts until the reply has been sent */
  const char *method;
  const char *path; /* unescaped, without the query */
  /* The body, inflated. If the request has the split header, `body` ends after as many bytes as
   * that says, and the rest is in `attachment`, whose start is aligned for any scalar. */
  bool is_split;
  kiln_text body, attachment;
  /* The reply is `reply`, which is JSON, and then any attachments, which are borrowed. With those,
   * it is sent with the split header. */
  kiln_text reply;
  kiln_string *reply_attachments;
  size_t reply_attachment_count;
  const char *allow;           /* for the header of that name */
  const char *content_type;    /* of a reply that is not JSON */
  const char *security_policy; /* of a page */
  unsigned error_code;         /* if set, stands for each code but 503 that a status would choose */
  kiln_wire_times times;
} kiln_exchange;

/* A header of the request, or NULL. */
const char *kiln_http_header(kiln_exchange *exchange, const char *name);

typedef void kiln_http_step(void *user, kiln_exchange *exchange);

/* Each exchange gets one of these two calls, from any thread. An error becomes {"error":"..."}. */
void kiln_http_reply(kiln_exchange *exchange, unsigned code);
/* Consumes `status`, and chooses the HTTP code from it if `code` is 0. */
void kiln_http_fail(kiln_exchange *exchange, unsigned code, kiln_status *status);

/* As kiln_loop_continue. */
void kiln_http_continue(kiln_exchange *exchange, size_t bytes, kiln_http_step *step, void *user);

/* If the client leaves before the reply, the loop calls `cancel`, perhaps more than once and while
 * another thread uses the exchange. The exchange must still be answered. */
void kiln_http_on_abandon(kiln_exchange *exchange, void (*cancel)(void *user), void *user);

typedef struct kiln_http_options {
  kiln_http_step *handle; /* gets each whole request, as if through kiln_http_continue */
  void *user;
  const char *split_header;
  size_t max_body_bytes; /* of one request, before and after inflating */
  size_t max_held_bytes; /* of all requests in flight */
} kiln_http_options;

typedef struct kiln_http_server kiln_http_server;

/* These two are for the loop's thread. The server takes over the listener's socket, even if this
 * fails. It lives in `arena`, which needs no guard and must outlast kiln_loop_run. */
kiln_status *kiln_http_start(kiln_arena *arena, kiln_loop *loop, const kiln_listener *listener,
                             const kiln_http_options *options, kiln_http_server **out);
/* Takes no new request, and lets go of the loop once those in flight are answered. Any that is
 * left after `grace_ms` is abandoned. A later call sets a new grace. */
void kiln_http_stop(kiln_http_server *server, uint64_t grace_ms);

#endif
