#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "net/http_internal.h"

enum {
  CONNECTION_BYTES = 32 * 1024, /* a larger buffer reads tensors faster, but is wiped per request */
  MOST_RUNS = 16,
  SILENCE_SECONDS = 300,
  WATCH_MS = 20,
  SWEEP_MS = 250,
};

typedef struct kiln_http_peer {
  int socket;
  LIST_ENTRY(kiln_http_peer) link;
} kiln_http_peer;

static int socket_of(struct MHD_Connection *connection) {
  return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

static bool has_left(int socket) { return poll(&(struct pollfd){socket, POLLRDHUP}, 1, 0) > 0; }

static void on_connection(void *user, struct MHD_Connection *connection, void **context,
                          enum MHD_ConnectionNotificationCode event) {
  kiln_http_server *server = user;
  kiln_http_peer *peer = *context;
  if (event == MHD_CONNECTION_NOTIFY_STARTED && (peer = *context = malloc(sizeof *peer))) {
    peer->socket = socket_of(connection);
    LIST_INSERT_HEAD(&server->peers, peer, link);
  } else if (peer) {
    LIST_REMOVE(peer, link);
    free(peer);
  }
}

/* libmicrohttpd misses a close that arrives together with data, and would keep the connection and
 * its request until they time out. Shutting the socket's read side raises the event again. */
static void sweep_closed(uv_timer_t *timer) {
  const kiln_http_server *server = timer->data;
  for (const kiln_http_peer *peer = LIST_FIRST(&server->peers); peer; peer = LIST_NEXT(peer, link))
    if (has_left(peer->socket)) shutdown(peer->socket, SHUT_RD);
}

/* libmicrohttpd does not see a suspended connection close. A timer looks instead, which costs the
 * many requests that end sooner nothing. */
static void cancel_abandoned(uv_timer_t *timer) {
  kiln_http_server *server = timer->data;
  if (LIST_EMPTY(&server->suspended)) uv_timer_stop(timer);
  for (kiln_http_call *call = LIST_FIRST(&server->suspended), *next; call; call = next) {
    next = LIST_NEXT(call, link);
    void (*cancel)(void *) = call->cancel;
    if (cancel && (server->abandoning || has_left(socket_of(call->connection))))
      cancel(call->cancel_user);
  }
}

static void suspend(kiln_http_call *call) {
  kiln_http_server *server = call->server;
  call->state = KILN_HTTP_SUSPENDED;
  LIST_INSERT_HEAD(&server->suspended, call, link);
  MHD_suspend_connection(call->connection);
  if (!uv_is_active((uv_handle_t *)&server->watch_timer))
    uv_timer_start(&server->watch_timer, cancel_abandoned, WATCH_MS, WATCH_MS);
}

void kiln_http_answered(kiln_http_call *call) {
  if (call->state == KILN_HTTP_SUSPENDED) {
    LIST_REMOVE(call, link);
    MHD_resume_connection(call->connection);
    call->server->resumed = true;
  }
  call->state = KILN_HTTP_ANSWERED;
}

static enum MHD_Result begin_call(kiln_http_server *server, kiln_http_call *call) {
  server->call_count++;
  kiln_status *refusal = server->stopping
                             ? kiln_errorf(KILN_UNAVAILABLE, "the server is shutting down")
                             : kiln_http_read_headers(call);
  if (!refusal) return MHD_YES;
  call->reply_coding = KILN_CODING_IDENTITY;
  kiln_http_fail(&call->exchange, 0, refusal);
  if (!server->stopping) kiln_linger(server->loop, socket_of(call->connection));
  return kiln_http_send(call);
}

/* Called with the headers, with each piece of the body, at its end, and again after a resume. */
static enum MHD_Result on_request(void *user, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *data,
                                  size_t *bytes, void **context) {
  (void)version;
  kiln_http_call *call = *context;
  if (!call) {
    *context = kiln_http_call_create(user, connection, method, path);
    return *context ? begin_call(user, *context) : MHD_NO;
  }
  if (*bytes) {
    const bool going_on = kiln_http_read_body(call, data, *bytes);
    call->server->receiving |= *bytes > CONNECTION_BYTES / 4;
    if (call->announced)
      kiln_await_bytes(socket_of(connection), call->announced - call->received, &call->low_mark);
    *bytes = 0;
    return going_on ? MHD_YES : MHD_NO;
  }
  if (call->state == KILN_HTTP_RECEIVING) {
    call->state = KILN_HTTP_HANDLING;
    kiln_http_dispatch(call);
  }
  if (call->state == KILN_HTTP_ANSWERED) return kiln_http_send(call);
  suspend(call);
  return MHD_YES;
}

static void on_request_end(void *user, struct MHD_Connection *connection, void **context,
                           enum MHD_RequestTerminationCode reason) {
  (void)connection;
  (void)reason;
  if (!*context) return;
  ((kiln_http_server *)user)->call_count--;
  kiln_http_call_destroy(*context);
  *context = NULL;
}

static void run_daemon(kiln_http_server *server) {
  /* Each run reads one buffer from each connection. While bodies are arriving, going back through
   * the loop for each would cost as much as the reads. */
  int runs = 0;
  do {
    server->resumed = server->receiving = false;
    MHD_run(server->daemon);
  } while (server->receiving && ++runs < MOST_RUNS);
  if (!uv_is_active((uv_handle_t *)&server->sweep_timer))
    uv_timer_start(&server->sweep_timer, sweep_closed, SWEEP_MS, 0);
}

static void on_events(uv_poll_t *events, int status, int which) {
  (void)status;
  (void)which;
  run_daemon(events->data);
}

static void on_daemon_timer(uv_timer_t *timer) { run_daemon(timer->data); }

static void shut_down(kiln_http_server *server) {
  uv_close((uv_handle_t *)&server->events, NULL);
  uv_close((uv_handle_t *)&server->before_waiting, NULL);
  uv_close((uv_handle_t *)&server->daemon_timer, NULL);
  uv_close((uv_handle_t *)&server->watch_timer, NULL);
  uv_close((uv_handle_t *)&server->sweep_timer, NULL);
  uv_close((uv_handle_t *)&server->grace_timer, NULL);
  MHD_stop_daemon(server->daemon);
  server->daemon = NULL;
}

static void before_waiting(uv_prepare_t *prepare) {
  kiln_http_server *server = prepare->data;
  while (server->resumed) run_daemon(server);
  if (server->stopping &&
      (server->abandoning ? LIST_EMPTY(&server->suspended) : !server->call_count)) {
    shut_down(server);
    return;
  }
  MHD_UNSIGNED_LONG_LONG wait_ms;
  if (MHD_get_timeout(server->daemon, &wait_ms) == MHD_YES)
    uv_timer_start(&server->daemon_timer, on_daemon_timer, wait_ms, 0);
  else
    uv_timer_stop(&server->daemon_timer);
}

kiln_status *kiln_http_start(kiln_arena *arena, kiln_loop *loop, const kiln_listener *listener,
                             const kiln_http_options *options, kiln_http_server **out) {
  *out = NULL;
  kiln_http_server *server = kiln_arena_try_alloc(arena, 1, sizeof *server);
  if (!server) {
    close(listener->socket);
    return kiln_out_of_memory();
  }
  *server = (kiln_http_server){loop, *options};
  /* clang-format off */
  server->daemon = MHD_start_daemon(
      MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL, on_request, server,
      MHD_OPTION_LISTEN_SOCKET, listener->socket,
      MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
      MHD_OPTION_NOTIFY_COMPLETED, on_request_end, server,
      MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_BYTES,
      MHD_OPTION_CONNECTION_MEMORY_INCREMENT, (size_t)CONNECTION_BYTES, /* read into all of it */
      MHD_OPTION_CONNECTION_LIMIT, kiln_connection_limit(),
      MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)SILENCE_SECONDS,
      MHD_OPTION_END);
  /* clang-format on */
  if (!server->daemon ||
      uv_poll_init(&loop->uv, &server->events,
                   MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd)) {
    MHD_stop_daemon(server->daemon);
    return kiln_errorf(KILN_UNAVAILABLE, "cannot serve HTTP on %s", listener->address.text);
  }
  uv_prepare_init(&loop->uv, &server->before_waiting);
  uv_timer_init(&loop->uv, &server->daemon_timer);
  uv_timer_init(&loop->uv, &server->watch_timer);
  uv_timer_init(&loop->uv, &server->sweep_timer);
  uv_timer_init(&loop->uv, &server->grace_timer);
  server->events.data = server->before_waiting.data = server->daemon_timer.data =
      server->watch_timer.data = server->sweep_timer.data = server->grace_timer.data = server;
  uv_poll_start(&server->events, UV_READABLE, on_events);
  uv_prepare_start(&server->before_waiting, before_waiting);
  server->resumed = true; /* the first run adds the listener to the events */
  *out = server;
  return NULL;
}

static void end_grace(uv_timer_t *timer) { ((kiln_http_server *)timer->data)->abandoning = true; }

void kiln_http_stop(kiln_http_server *server, uint64_t grace_ms) {
  if (!server->daemon) return;
  if (!server->stopping) close(MHD_quiesce_daemon(server->daemon));
  server->stopping = true;
  uv_timer_start(&server->grace_timer, end_grace, grace_ms, 0);
}
