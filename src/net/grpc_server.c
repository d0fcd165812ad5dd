#include <unistd.h>

#include "base/memory.h"
#include "net/grpc_internal.h"

enum { KEEPALIVE_MS = 300000, KEEPALIVE_TIMEOUT_MS = 20000, AN_HOUR_MS = 3600000 };

static void free_shared(kiln_grpc_server *server) {
  nghttp2_session_callbacks_del(server->callbacks);
  nghttp2_option_del(server->session_options);
  server->callbacks = NULL;
}

static void advance(uv_idle_t *idle) {
  kiln_grpc_server *server = idle->data;
  uv_idle_stop(idle);
  for (kiln_grpc_stream *stream; (stream = STAILQ_FIRST(&server->touched_streams));) {
    STAILQ_REMOVE_HEAD(&server->touched_streams, touched_link);
    kiln_grpc_advance(stream);
  }
  for (kiln_grpc_connection *connection; (connection = LIST_FIRST(&server->touched_connections));) {
    LIST_REMOVE(connection, touched_link);
    connection->touched = false;
    kiln_grpc_flush(connection);
  }
  if (server->stopping && LIST_EMPTY(&server->connections) && !server->stream_count) {
    uv_close((uv_handle_t *)&server->advance, NULL);
    uv_close((uv_handle_t *)&server->grace_timer, NULL);
    free_shared(server);
  } else if (STAILQ_EMPTY(&server->touched_streams)) {
    uv_idle_stop(idle);
  }
}

void kiln_grpc_wake(kiln_grpc_server *server) { uv_idle_start(&server->advance, advance); }

void kiln_grpc_touch_connection(kiln_grpc_connection *connection) {
  if (connection->touched) return;
  connection->touched = true;
  LIST_INSERT_HEAD(&connection->server->touched_connections, connection, touched_link);
  kiln_grpc_wake(connection->server);
}

void kiln_grpc_touch(kiln_grpc_stream *stream) {
  if (stream->touched) return;
  stream->touched = true;
  STAILQ_INSERT_TAIL(&stream->server->touched_streams, stream, touched_link);
  kiln_grpc_wake(stream->server);
}

static void on_connection(uv_stream_t *listener, int status) {
  if (!status) kiln_grpc_accept(listener->data);
}

static void set_limits(kiln_grpc_server *server) {
  kiln_grpc_settings *settings = &server->options.settings;
  const size_t memory = kiln_machine_memory() / 4, largest = KILN_MIN(memory, INT32_MAX);
  if (!settings->max_message_bytes || settings->max_message_bytes > largest)
    settings->max_message_bytes = largest;
  server->most_held = KILN_MIN(memory, KILN_MAX(16 * settings->max_message_bytes, 64 << 20));
  server->most_connections = kiln_connection_limit();
  if (!settings->keepalive_ms) settings->keepalive_ms = KEEPALIVE_MS;
  if (!settings->keepalive_timeout_ms) settings->keepalive_timeout_ms = KEEPALIVE_TIMEOUT_MS;
}

static kiln_status *prepare_sessions(kiln_grpc_server *server) {
  if (nghttp2_session_callbacks_new(&server->callbacks) ||
      nghttp2_option_new(&server->session_options))
    return kiln_out_of_memory();
  kiln_grpc_set_connection_callbacks(server->callbacks);
  kiln_grpc_set_stream_callbacks(server->callbacks);
  kiln_grpc_set_send_callbacks(server->callbacks);
  nghttp2_option_set_no_auto_window_update(server->session_options, 1);
  nghttp2_option_set_no_closed_streams(server->session_options, 1);
  return NULL;
}

static kiln_status *listen_on(kiln_grpc_server *server, const kiln_listener *listener) {
  uv_tcp_init(&server->loop->uv, &server->listener);
  server->listener.data = server;
  int error = uv_tcp_open(&server->listener, listener->socket);
  if (error)
    close(listener->socket);
  else
    error = uv_listen((uv_stream_t *)&server->listener, SOMAXCONN, on_connection);
  kiln_status *status = error ? kiln_errorf(KILN_UNAVAILABLE, "cannot serve gRPC on %s: %s",
                                            listener->address.text, uv_strerror(error))
                              : prepare_sessions(server);
  if (!status) return NULL;
  uv_close((uv_handle_t *)&server->listener, NULL);
  free_shared(server);
  return status;
}

kiln_status *kiln_grpc_start(kiln_arena *arena, kiln_loop *loop, const kiln_listener *listener,
                             const kiln_grpc_options *options, kiln_grpc_server **out) {
  *out = NULL;
  kiln_grpc_server *server = kiln_arena_try_alloc(arena, 1, sizeof *server);
  if (!server) {
    close(listener->socket);
    return kiln_out_of_memory();
  }
  server->loop = loop;
  server->options = *options;
  set_limits(server);
  STAILQ_INIT(&server->touched_streams);
  KILN_TRY(listen_on(server, listener));
  uv_idle_init(&loop->uv, &server->advance);
  uv_timer_init(&loop->uv, &server->grace_timer);
  server->advance.data = server->grace_timer.data = server;
  *out = server;
  return NULL;
}

static void end_grace(uv_timer_t *timer) {
  kiln_grpc_server *server = timer->data;
  while (!LIST_EMPTY(&server->connections)) kiln_grpc_close(LIST_FIRST(&server->connections));
}

void kiln_grpc_stop(kiln_grpc_server *server, uint64_t grace_ms) {
  if (!server->callbacks) return;
  /* It repeats only to keep the loop running until abandoned messages have been answered. */
  uv_timer_start(&server->grace_timer, end_grace, grace_ms, AN_HOUR_MS);
  if (server->stopping) return;
  server->stopping = true;
  uv_close((uv_handle_t *)&server->listener, NULL);
  for (kiln_grpc_connection *c = LIST_FIRST(&server->connections), *next; c; c = next) {
    next = LIST_NEXT(c, link);
    kiln_grpc_send_away(c);
  }
  kiln_grpc_wake(server);
}
