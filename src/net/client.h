/* Clients of HTTP/1.1 and of unary gRPC, which open as many connections as their calls need. They
 * know no message types. Everything here is for the loop's thread. */
#ifndef KILN_NET_CLIENT_H
#define KILN_NET_CLIENT_H

#include <sys/queue.h>
#include <uv.h>

#include "base/arena.h"
#include "base/text.h"

enum { KILN_CLIENT_MAX_REPLY = INT32_MAX };

typedef struct kiln_url {
  const char *text; /* without a slash at its end */
  bool is_grpc;
  const char *authority, *host, *port; /* for gRPC */
} kiln_url;

/* Takes http://HOST[:PORT][/PREFIX], the same with https, and grpc://HOST:PORT. The parts live in
 * `arena`, which needs a guard. */
kiln_status *kiln_url_parse(kiln_arena *arena, const char *text, kiln_url *out);
/* `text` as one segment of a path. */
const char *kiln_url_escape(kiln_arena *arena, const char *text);

/* It is only read, so many calls may share it. */
typedef struct kiln_client_request {
  const char *path;
  kiln_string body; /* a gRPC message has no prefix; HTTP without `data` is a GET */
  size_t split;     /* HTTP: the value of the split header; 0 for a body that is all JSON */
} kiln_client_request;

/* Its owner sets the first two fields, keeps it in place until `done` is called or the client is
 * closed, and frees `failure` and `reply`. It may be sent again from `done`. */
typedef struct kiln_client_call {
  const kiln_client_request *request;
  void (*done)(struct kiln_client_call *call);

  kiln_status *failure;
  bool answered;   /* a failure is the server's answer, and not a lost connection */
  kiln_text reply; /* the body or the message; after an HTTP error, its body */
  size_t split;    /* as in a request */

  /* The gRPC client's. */
  LIST_ENTRY(kiln_client_call) link;
  size_t sent;
  int attempts, http_code, grpc_code;
  char grpc_message[512];
} kiln_client_call;

typedef struct kiln_client {
  /* `done` may be called before this returns, for this call or for another. */
  void (*send)(struct kiln_client *client, kiln_client_call *call);
  /* Drops the calls in flight without touching them. Not from `done`. The loop must run once more
   * to free the client. */
  void (*close)(struct kiln_client *client);
} kiln_client;

/* These borrow their arguments, and connect only when there is a call. */
kiln_status *kiln_http_client_open(uv_loop_t *loop, const kiln_url *url, const char *split_header,
                                   kiln_client **out);
kiln_status *kiln_grpc_client_open(uv_loop_t *loop, const kiln_url *url, kiln_client **out);

#endif
