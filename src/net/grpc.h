/* A gRPC server on an event loop. It knows framing, codings and limits, but no message types.
 * Each request message gets one reply, and a stream's replies keep the order of its requests. */
#ifndef KILN_NET_GRPC_H
#define KILN_NET_GRPC_H

#include "base/arena.h"
#include "base/wire_times.h"
#include "net/listener.h"

typedef struct kiln_grpc_method kiln_grpc_method;

/* One request message and its reply. It passes from thread to thread, but has one user at a time,
 * and is gone once it has been answered. */
typedef struct kiln_grpc_message {
  kiln_arena *arena; /* lasts until the reply has been sent */
  const kiln_grpc_method *method;
  kiln_string request; /* inflated; its end, where a tensor's bytes go, is aligned for any scalar */
  uint64_t deadline_ns; /* on the clock of kiln_now_ns; 0 if there is none */
  bool marked;          /* the call has the metadata key that the options name */
  kiln_wire_times times;
} kiln_grpc_message;

struct kiln_grpc_method {
  const char *path; /* "/PACKAGE.SERVICE/METHOD" */
  /* Gets a call's messages one after another: on the loop, or on a helper thread if it is large. */
  void (*handle)(kiln_grpc_message *message);
  void *user;
  bool streaming; /* in both directions */
  bool blocks;    /* `handle` may take long, so it never runs on the loop */
};

/* The methods of one port, as its protocols list them. Adding needs a guard on `arena`. */
typedef struct kiln_grpc_methods {
  kiln_arena *arena;
  kiln_grpc_method *items;
  size_t count;
} kiln_grpc_methods;

static inline void kiln_grpc_add_method(kiln_grpc_methods *methods, kiln_grpc_method method) {
  KILN_APPEND(methods->arena, methods->items, methods->count, method);
}

/* Each message gets one of these two calls, from any thread. The reply is the parts in a row; they
 * and their array are borrowed. A failure ends the call, and consumes `status`. */
void kiln_grpc_reply(kiln_grpc_message *message, const kiln_string *parts, size_t count);
void kiln_grpc_fail(kiln_grpc_message *message, kiln_status *status);

/* As kiln_loop_continue, before the message is answered. */
void kiln_grpc_continue(kiln_grpc_message *message, size_t bytes, void (*step)(void *), void *user);

/* For `handle`. If the call is cancelled or runs out of time before the reply, the loop calls
 * `cancel` once, perhaps while another thread uses the message. It must still be answered. */
void kiln_grpc_on_abandon(kiln_grpc_message *message, void (*cancel)(void *user), void *user);

/* Zero is the default of each. */
typedef struct kiln_grpc_settings {
  size_t max_message_bytes;      /* before and after inflating; 2 GiB */
  uint64_t keepalive_ms;         /* of silence before a ping; 5 minutes */
  uint64_t keepalive_timeout_ms; /* of silence after it before hanging up; 20 seconds */
  bool compress_replies;         /* even to requests that are not compressed */
} kiln_grpc_settings;

typedef struct kiln_grpc_options {
  const kiln_grpc_method *methods; /* borrowed; searched in order */
  size_t method_count;
  const char *marker;
  kiln_grpc_settings settings;
} kiln_grpc_options;

typedef struct kiln_grpc_server kiln_grpc_server;

/* These two are for the loop's thread. The server takes over the listener's socket, even if this
 * fails. It lives in `arena`, which needs no guard and must outlast kiln_loop_run. */
kiln_status *kiln_grpc_start(kiln_arena *arena, kiln_loop *loop, const kiln_listener *listener,
                             const kiln_grpc_options *options, kiln_grpc_server **out);
/* Sends clients away, and lets go of the loop once the messages in flight are answered. Any that
 * is left after `grace_ms` is abandoned. A later call sets a new grace. */
void kiln_grpc_stop(kiln_grpc_server *server, uint64_t grace_ms);

#endif
