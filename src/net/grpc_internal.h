/* What the gRPC server's files share. grpc_server.c listens and stops, grpc_connection.c moves a
 * socket's bytes through nghttp2, grpc_stream.c leads one call from its headers to its end,
 * grpc_receive.c takes its messages in, and grpc_send.c sends their replies.
 *
 * Events only change state and touch the stream. Touched streams advance together before the loop
 * next waits, so no handler runs inside nghttp2, and a turn's replies leave in one write. */
#ifndef KILN_NET_GRPC_INTERNAL_H
#define KILN_NET_GRPC_INTERNAL_H

#include <nghttp2/nghttp2.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "net/compress.h"
#include "net/grpc.h"

enum { KILN_GRPC_PREFIX = 5 }; /* before each message: whether it is compressed, and its length */

typedef struct kiln_grpc_stream kiln_grpc_stream;
typedef struct kiln_grpc_connection kiln_grpc_connection;

/* A message, with what its handler does not see. */
typedef struct kiln_grpc_job {
  kiln_grpc_message message; /* first, so that each converts to the other */
  kiln_grpc_server *server;
  kiln_grpc_stream *stream;
  kiln_coding reply_coding;

  kiln_text body; /* padding, and then the request */
  size_t missing; /* bytes of it that are still to arrive */
  bool packed;
  size_t inflated; /* bytes that inflating has counted against the server's limit */

  kiln_hop hop;
  void (*cancel)(void *);
  void *cancel_user;

  kiln_status *failure;
  uint8_t prefix[KILN_GRPC_PREFIX];
  kiln_text packed_reply;
  kiln_string packed_part;
  kiln_string piece; /* what is left to send of the prefix or of a part */
  const kiln_string *parts;
  size_t part_count, reply_bytes, unsent;

  /* For the loop's thread alone. */
  size_t held;
  bool dispatched, handled, answered;
  STAILQ_ENTRY(kiln_grpc_job) link;
} kiln_grpc_job;

/* One call. It outlives its connection until its messages are answered. For the loop's thread. */
struct kiln_grpc_stream {
  kiln_grpc_server *server;
  kiln_grpc_connection *connection; /* NULL once the stream has closed */
  int32_t id;

  const kiln_grpc_method *method;
  kiln_coding request_coding, reply_coding;
  bool is_grpc, marked;
  uint64_t deadline_ns;
  uv_timer_t *deadline_timer;

  uint8_t prefix[KILN_GRPC_PREFIX];
  size_t prefix_size;
  kiln_grpc_job *receiving;
  kiln_text backlog; /* what arrived while the stream was full; the client gets no credit for it */
  size_t backlog_read;

  STAILQ_HEAD(, kiln_grpc_job) jobs; /* whole requests, until their replies are sent */
  kiln_grpc_job *waiting;            /* the first that is not dispatched */
  size_t job_count, held, last_reply_bytes;

  kiln_status *outcome; /* not NULL: no more is read, and this follows the last reply */
  bool had_message, input_ended;
  bool handling; /* a handler is running */
  bool aborted;  /* no more replies are sent */
  bool responded, mid_reply, finished, touched;
  LIST_ENTRY(kiln_grpc_stream) link;
  STAILQ_ENTRY(kiln_grpc_stream) touched_link;
};

/* For the loop's thread. */
struct kiln_grpc_connection {
  kiln_grpc_server *server;
  uv_tcp_t socket;
  uv_timer_t timer, await_timer;
  size_t due; /* bytes still missing from the message that the last data was for */
  int low_mark;
  uv_write_t write;
  int open_handles;
  nghttp2_session *session; /* NULL before the client's first bytes, and after hanging up */
  kiln_text out;
  LIST_HEAD(, kiln_grpc_stream) streams;
  size_t held;
  bool heard, pinged; /* since the timer was set */
  bool blocked;       /* `out` is being written in the background */
  bool deaf, hung_up, touched;
  enum { KILN_GRPC_OPEN, KILN_GRPC_WARNED, KILN_GRPC_DRAINING } phase;
  LIST_ENTRY(kiln_grpc_connection) link, touched_link;
};

struct kiln_grpc_server {
  kiln_loop *loop;
  kiln_grpc_options options;
  size_t most_held; /* bytes of all requests and replies */
  atomic_size_t held;

  /* For the loop's thread alone. */
  nghttp2_session_callbacks *callbacks;
  nghttp2_option *session_options;
  uv_tcp_t listener;
  uv_idle_t advance;
  uv_timer_t grace_timer;
  LIST_HEAD(, kiln_grpc_connection) connections, touched_connections;
  STAILQ_HEAD(, kiln_grpc_stream) touched_streams;
  size_t stream_count, connection_count, most_connections;
  bool stopping;
  char input[128 * 1024];
};

/* ---- grpc_server.c ---- */

void kiln_grpc_wake(kiln_grpc_server *server);
void kiln_grpc_touch_connection(kiln_grpc_connection *connection);
void kiln_grpc_touch(kiln_grpc_stream *stream);

/* ---- grpc_connection.c ---- */

void kiln_grpc_accept(kiln_grpc_server *server);
void kiln_grpc_set_connection_callbacks(nghttp2_session_callbacks *callbacks);
/* Writes what the session has to send. */
void kiln_grpc_flush(kiln_grpc_connection *connection);
/* Adds to what is being flushed. */
void kiln_grpc_write(kiln_grpc_connection *connection, kiln_string bytes);
void kiln_grpc_send_away(kiln_grpc_connection *connection);
void kiln_grpc_close(kiln_grpc_connection *connection);

/* ---- grpc_stream.c ---- */

void kiln_grpc_set_stream_callbacks(nghttp2_session_callbacks *callbacks);
/* Once the headers are whole. */
void kiln_grpc_open(kiln_grpc_stream *stream);
/* Both consume `status`. The first lets the messages in flight be answered; the second does not. */
void kiln_grpc_refuse(kiln_grpc_stream *stream, kiln_status *status);
void kiln_grpc_abort(kiln_grpc_stream *stream, kiln_status *status);
void kiln_grpc_detach(kiln_grpc_stream *stream);
/* Does all that can be done now, which may be to free the stream. */
void kiln_grpc_advance(kiln_grpc_stream *stream);

/* ---- grpc_receive.c ---- */

void kiln_grpc_receive(kiln_grpc_stream *stream, const uint8_t *data, size_t bytes);
/* Reads on in the backlog, and hands whole messages to their handler. */
void kiln_grpc_dispatch(kiln_grpc_stream *stream);
/* Whether no further message will join `jobs`. */
bool kiln_grpc_input_is_over(const kiln_grpc_stream *stream);
void kiln_grpc_drop_input(kiln_grpc_stream *stream);
void kiln_grpc_hold(kiln_grpc_job *job, size_t bytes);
void kiln_grpc_drop_first_job(kiln_grpc_stream *stream);

/* ---- grpc_send.c ---- */

void kiln_grpc_set_send_callbacks(nghttp2_session_callbacks *callbacks);
/* Gives the session whatever the stream has ready. */
void kiln_grpc_respond(kiln_grpc_stream *stream);

static inline kiln_grpc_job *kiln_grpc_job_of(kiln_grpc_message *message) {
  return (kiln_grpc_job *)message;
}

/* Whether the job is the loop's alone again. */
static inline bool kiln_grpc_is_done(const kiln_grpc_job *job) {
  return job && job->handled && job->answered;
}

#endif
