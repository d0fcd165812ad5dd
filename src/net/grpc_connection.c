#include <stdlib.h>
#include <string.h>

#include "net/grpc_internal.h"

enum {
  STREAM_WINDOW = 4 << 20,
  CONNECTION_WINDOW = 16 << 20,
  LARGEST_FRAME = 1 << 20,
  MOST_STREAMS = 1024,
  MOST_QUEUED_FRAMES = 4 * MOST_STREAMS,
  WORTH_A_WRITE = 32 * 1024, /* less is gathered first */
  KEPT_BYTES = 128 * 1024,
  PARTING_MS = 1000,
  AWAIT_MS = 2,
};

static const uint8_t parting_ping[8] = "stopping";

static uv_stream_t *stream_of(kiln_grpc_connection *c) { return (uv_stream_t *)&c->socket; }

static int descriptor_of(kiln_grpc_connection *c) {
  uv_os_fd_t descriptor = -1;
  uv_fileno((uv_handle_t *)&c->socket, &descriptor);
  return descriptor;
}

static void on_timer(uv_timer_t *timer);

static void set_timer(kiln_grpc_connection *c, uint64_t ms) {
  c->heard = false;
  uv_timer_start(&c->timer, on_timer, ms, 0);
}

/* ---- Closing ---- */

static void end_session(kiln_grpc_connection *c) {
  while (!LIST_EMPTY(&c->streams)) kiln_grpc_detach(LIST_FIRST(&c->streams));
  nghttp2_session_del(c->session);
  c->session = NULL;
  c->hung_up = true;
}

static void on_closed(uv_handle_t *handle) {
  kiln_grpc_connection *c = handle->data;
  if (--c->open_handles) return;
  kiln_text_free(&c->out);
  free(c);
}

void kiln_grpc_close(kiln_grpc_connection *c) {
  if (uv_is_closing((uv_handle_t *)&c->socket)) return;
  end_session(c);
  LIST_REMOVE(c, link);
  c->server->connection_count--;
  if (c->touched) LIST_REMOVE(c, touched_link);
  uv_close((uv_handle_t *)&c->socket, on_closed);
  uv_close((uv_handle_t *)&c->timer, on_closed);
  uv_close((uv_handle_t *)&c->await_timer, on_closed);
  kiln_grpc_wake(c->server);
}

/* Closing on unread data would reset the connection, and the client would lose our last words. So
 * what it sends is dropped until it closes too, or a moment has passed. */
static void hang_up(kiln_grpc_connection *c) {
  end_session(c);
  shutdown(descriptor_of(c), SHUT_WR);
  set_timer(c, PARTING_MS);
}

/* A first GOAWAY warns. Calls that crossed it are still taken, until a ping has come back. */
void kiln_grpc_send_away(kiln_grpc_connection *c) {
  if (!c->session) {
    kiln_grpc_close(c);
    return;
  }
  c->phase = KILN_GRPC_WARNED;
  nghttp2_submit_shutdown_notice(c->session);
  kiln_grpc_flush(c); /* or the ping would overtake it */
  if (!c->session) return;
  nghttp2_submit_ping(c->session, NGHTTP2_FLAG_NONE, parting_ping);
  set_timer(c, PARTING_MS);
  kiln_grpc_touch_connection(c);
}

static void drain(kiln_grpc_connection *c) {
  c->phase = KILN_GRPC_DRAINING;
  nghttp2_submit_goaway(c->session, NGHTTP2_FLAG_NONE,
                        nghttp2_session_get_last_proc_stream_id(c->session), NGHTTP2_NO_ERROR, NULL,
                        0);
  /* A stream could last for ever. */
  for (kiln_grpc_stream *s = LIST_FIRST(&c->streams); s; s = LIST_NEXT(s, link))
    if (s->method && s->method->streaming && !s->input_ended)
      kiln_grpc_refuse(s, kiln_errorf(KILN_UNAVAILABLE, "the server is shutting down"));
  uv_timer_stop(&c->timer);
  kiln_grpc_touch_connection(c);
}

static void on_timer(uv_timer_t *timer) {
  kiln_grpc_connection *c = timer->data;
  const kiln_grpc_settings *settings = &c->server->options.settings;
  if (c->session && c->phase == KILN_GRPC_WARNED) {
    drain(c);
  } else if (!c->session || (c->pinged && !c->heard)) {
    kiln_grpc_close(c);
  } else if ((c->pinged = !c->heard)) {
    nghttp2_submit_ping(c->session, NGHTTP2_FLAG_NONE, NULL);
    kiln_grpc_touch_connection(c);
    set_timer(c, settings->keepalive_timeout_ms);
  } else {
    set_timer(c, settings->keepalive_ms);
  }
}

/* ---- Writing ---- */

static void clear_output(kiln_grpc_connection *c) {
  c->out.size = 0;
  if (c->out.capacity > KEPT_BYTES) kiln_text_free(&c->out);
}

/* Sends `out` and then `more` as far as the socket takes them, and leaves the rest in `out`. */
static void write_now(kiln_grpc_connection *c, kiln_string more) {
  const uv_buf_t both[] = {{c->out.data, c->out.size}, {(char *)more.data, more.size}};
  const int result = uv_try_write(stream_of(c), both, more.size ? 2 : 1);
  const size_t sent = result > 0 ? (size_t)result : 0, of_out = KILN_MIN(sent, c->out.size);
  c->out.size -= of_out;
  if (c->out.size) memmove(c->out.data, c->out.data + of_out, c->out.size);
  if (sent - of_out < more.size)
    kiln_text_append(&c->out, more.data + (sent - of_out), more.size - (sent - of_out));
  c->blocked = c->out.size > 0; /* an error shows itself again in the background */
}

void kiln_grpc_write(kiln_grpc_connection *c, kiln_string bytes) {
  if (c->blocked || c->out.failed || c->out.size + bytes.size < WORTH_A_WRITE)
    kiln_text_append(&c->out, bytes.data, bytes.size);
  else
    write_now(c, bytes);
}

static void start_reading(kiln_grpc_connection *c);

static void on_written(uv_write_t *write, int status) {
  kiln_grpc_connection *c = write->handle->data;
  if (status || !c->session) {
    kiln_grpc_close(c);
    return;
  }
  c->blocked = false;
  c->heard = true; /* it reads, though a ping may be far back in the line */
  clear_output(c);
  if (c->deaf) start_reading(c);
  kiln_grpc_touch_connection(c);
}

void kiln_grpc_flush(kiln_grpc_connection *c) {
  if (!c->session || c->blocked) return;
  const uint8_t *frames;
  ssize_t bytes = 0;
  while (!c->blocked && (bytes = nghttp2_session_mem_send(c->session, &frames)) > 0)
    kiln_grpc_write(c, (kiln_string){(const char *)frames, (size_t)bytes});
  if (!c->blocked && c->out.size && !c->out.failed) write_now(c, (kiln_string){0});
  if (bytes < 0 || c->out.failed ||
      (c->blocked &&
       uv_write(&c->write, stream_of(c), &(uv_buf_t){c->out.data, c->out.size}, 1, on_written))) {
    kiln_grpc_close(c);
  } else if (!c->blocked) {
    clear_output(c);
    if (!nghttp2_session_want_read(c->session) && !nghttp2_session_want_write(c->session))
      hang_up(c);
  }
}

/* ---- Reading ---- */

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *user) {
  kiln_grpc_connection *c = user;
  if (frame->hd.type == NGHTTP2_PING && c->phase == KILN_GRPC_WARNED &&
      !memcmp(frame->ping.opaque_data, parting_ping, sizeof parting_ping))
    drain(c);
  if (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA) return 0;
  kiln_grpc_stream *stream = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
  if (!stream) return 0;
  if (frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST)
    kiln_grpc_open(stream);
  stream->input_ended |= frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
  kiln_grpc_touch(stream);
  return 0;
}

void kiln_grpc_set_connection_callbacks(nghttp2_session_callbacks *callbacks) {
  nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
}

static bool start_session(kiln_grpc_connection *c) {
  static const nghttp2_settings_entry settings[] = {
      {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, MOST_STREAMS},
      {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, STREAM_WINDOW},
      {NGHTTP2_SETTINGS_MAX_FRAME_SIZE, LARGEST_FRAME},
  };
  return !nghttp2_session_server_new2(&c->session, c->server->callbacks, c,
                                      c->server->session_options) &&
         !nghttp2_submit_settings(c->session, NGHTTP2_FLAG_NONE, settings, KILN_COUNT(settings)) &&
         !nghttp2_session_set_local_window_size(c->session, NGHTTP2_FLAG_NONE, 0,
                                                CONNECTION_WINDOW);
}

static void answer_http1(kiln_grpc_connection *c) {
  static const char reply[] =
      "HTTP/1.1 400 Bad Request\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n"
      "{\"error\":\"this port speaks gRPC, without TLS; send HTTP requests to the server's HTTP "
      "port, which --http-port or --rest_api_port sets\"}";
  write_now(c, (kiln_string){reply, sizeof reply - 1});
  hang_up(c);
}

static void offer_buffer(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer) {
  (void)suggested;
  kiln_grpc_server *server = ((kiln_grpc_connection *)handle->data)->server;
  *buffer = uv_buf_init(server->input, sizeof server->input);
}

static void stop_awaiting(uv_timer_t *timer) {
  kiln_grpc_connection *c = timer->data;
  kiln_await_bytes(descriptor_of(c), 0, &c->low_mark);
}

/* The client may send something else in place of what is due, so the wait is short. */
static void await_message(kiln_grpc_connection *c) {
  if (!c->due && !c->low_mark) return;
  kiln_await_bytes(descriptor_of(c), c->due, &c->low_mark);
  c->due = 0;
  if (c->low_mark)
    uv_timer_start(&c->await_timer, stop_awaiting, AWAIT_MS, 0);
  else
    uv_timer_stop(&c->await_timer);
}

static void on_read(uv_stream_t *socket, ssize_t bytes, const uv_buf_t *buffer) {
  kiln_grpc_connection *c = socket->data;
  if (!bytes || (bytes > 0 && c->hung_up)) return;
  if (bytes > 0 && !c->session &&
      memcmp(buffer->base, NGHTTP2_CLIENT_MAGIC, KILN_MIN((size_t)bytes, strlen("PRI "))) != 0) {
    answer_http1(c);
    return;
  }
  if (bytes < 0 || (!c->session && !start_session(c)) ||
      nghttp2_session_mem_recv(c->session, (const uint8_t *)buffer->base, (size_t)bytes) < 0) {
    kiln_grpc_close(c);
    return;
  }
  c->heard = true;
  await_message(c);
  kiln_grpc_touch_connection(c);
  /* Refusals, too, pile up for a client that only writes. */
  c->deaf = c->blocked && nghttp2_session_get_outbound_queue_size(c->session) > MOST_QUEUED_FRAMES;
  if (c->deaf) uv_read_stop(socket);
}

static void start_reading(kiln_grpc_connection *c) {
  c->deaf = false;
  uv_read_start(stream_of(c), offer_buffer, on_read);
}

void kiln_grpc_accept(kiln_grpc_server *server) {
  kiln_grpc_connection *c = calloc(1, sizeof *c);
  if (!c) return;
  c->server = server;
  uv_tcp_init(&server->loop->uv, &c->socket);
  uv_timer_init(&server->loop->uv, &c->timer);
  uv_timer_init(&server->loop->uv, &c->await_timer);
  c->socket.data = c->timer.data = c->await_timer.data = c;
  c->open_handles = 3;
  LIST_INSERT_HEAD(&server->connections, c, link);
  server->connection_count++;
  if (uv_accept((uv_stream_t *)&server->listener, stream_of(c)) ||
      server->connection_count > server->most_connections) {
    kiln_grpc_close(c);
    return;
  }
  start_reading(c);
  set_timer(c, server->options.settings.keepalive_ms);
}
