/* The gRPC client: unary calls over nghttp2, on the loop. */
#include <arpa/inet.h>
#include <ctype.h>
#include <nghttp2/nghttp2.h>
#include <stdlib.h>
#include <string.h>

#include "net/client.h"

enum {
  PREFIX = 5,       /* before a message: whether it is compressed, and its length */
  FRAME_HEADER = 9, /* of HTTP/2 */
  MOST_STREAMS = 64,
  MOST_ATTEMPTS = 100, /* of a call that servers turn away unread */
  WINDOW = 1 << 30,
  CHUNK = 1 << 18,
};

typedef struct grpc_client grpc_client;

typedef struct connection {
  uv_tcp_t tcp; /* first, so that each converts to the other */
  grpc_client *client;
  const struct addrinfo *address;
  nghttp2_session *session;
  uv_connect_t connect;
  uv_write_t write;
  kiln_text out;
  bool connected, greeted, writing;
  bool in_session; /* nghttp2 is calling back, and must not be asked to send */
  size_t call_count;
  LIST_HEAD(, kiln_client_call) calls;
  LIST_ENTRY(connection) link;
} connection;

struct grpc_client {
  kiln_client base; /* first, so that each converts to the other */
  uv_loop_t *loop;
  const kiln_url *url;
  struct addrinfo *addresses;
  const struct addrinfo *address; /* the one to try next */
  nghttp2_session_callbacks *callbacks;
  uint32_t most_streams; /* as last heard: a new connection sends before it hears the limit */
  LIST_HEAD(, connection) connections;
  char incoming[CHUNK];
};

static void start_call(grpc_client *client, kiln_client_call *call);

static void end_call(kiln_client_call *call, kiln_status *failure) {
  call->failure = failure;
  call->done(call);
}

/* ---- Connections ---- */

static void free_connection(uv_handle_t *tcp) {
  connection *c = (connection *)tcp;
  nghttp2_session_del(c->session);
  kiln_text_free(&c->out);
  free(c);
}

static void close_connection(connection *c) {
  LIST_REMOVE(c, link);
  uv_close((uv_handle_t *)c, free_connection);
}

static void lose(connection *c, const char *why) {
  if (uv_is_closing((uv_handle_t *)c)) return;
  close_connection(c);
  const bool try_another = !c->connected && c->address->ai_next;
  if (try_another) c->client->address = c->address->ai_next;
  const char *what = c->greeted     ? "the connection was lost"
                     : c->connected ? "it does not speak gRPC; for an HTTP port, write http://"
                                    : "cannot connect";
  for (kiln_client_call *call; (call = LIST_FIRST(&c->calls));) {
    LIST_REMOVE(call, link);
    if (try_another)
      start_call(c->client, call);
    else
      end_call(call, kiln_errorf(KILN_UNAVAILABLE, "%s (%s)", what, why));
  }
}

static void flush(connection *c);

static void on_written(uv_write_t *write, int error) {
  connection *c = (connection *)write->handle;
  c->writing = false;
  if (error)
    lose(c, uv_strerror(error));
  else
    flush(c);
}

/* Replaces `out` with the next frames. Returns nghttp2's error, or 0. */
static int gather(connection *c) {
  c->out.size = 0;
  c->in_session = true;
  const uint8_t *frame;
  ssize_t size = 0;
  while (c->out.size < CHUNK && (size = nghttp2_session_mem_send(c->session, &frame)) > 0)
    kiln_text_append(&c->out, frame, (size_t)size);
  c->in_session = false;
  return c->out.failed ? NGHTTP2_ERR_NOMEM : (int)KILN_MIN(size, 0);
}

static void flush(connection *c) {
  uv_stream_t *stream = (uv_stream_t *)c;
  while (c->connected && !c->writing && !c->in_session && !uv_is_closing((uv_handle_t *)c)) {
    const int error = gather(c);
    if (error) lose(c, nghttp2_strerror(error));
    if (!c->out.size && !nghttp2_session_want_read(c->session)) lose(c, "the session has ended");
    if (error || !c->out.size) return;
    uv_buf_t rest = {c->out.data, c->out.size};
    const int written = uv_try_write(stream, &rest, 1);
    if (written > 0) rest = (uv_buf_t){rest.base + written, rest.len - (size_t)written};
    if (!rest.len) continue;
    c->writing = true;
    const int refused = uv_write(&c->write, stream, &rest, 1, on_written);
    if (refused) lose(c, uv_strerror(refused));
  }
}

static void lend_buffer(uv_handle_t *tcp, size_t suggested, uv_buf_t *out) {
  (void)suggested;
  *out = (uv_buf_t){((connection *)tcp)->client->incoming, CHUNK};
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *buffer) {
  connection *c = (connection *)stream;
  if (size < 0) {
    lose(c, size == UV_EOF ? "closed by the server" : uv_strerror((int)size));
    return;
  }
  c->in_session = true;
  size = nghttp2_session_mem_recv(c->session, (const uint8_t *)buffer->base, (size_t)size);
  c->in_session = false;
  if (size < 0) lose(c, nghttp2_strerror((int)size));
  flush(c);
}

static void on_connect(uv_connect_t *connect, int error) {
  connection *c = (connection *)connect->handle;
  if (!error) error = uv_read_start(connect->handle, lend_buffer, on_read);
  if (error) lose(c, uv_strerror(error));
  c->connected = !error;
  flush(c);
}

/* NULL if memory ran out. */
static connection *add_connection(grpc_client *client) {
  static const nghttp2_settings_entry settings[] = {{NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
                                                    {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, WINDOW}};
  connection *c = calloc(1, sizeof *c);
  if (!c) return NULL;
  if (nghttp2_session_client_new(&c->session, client->callbacks, c) ||
      nghttp2_submit_settings(c->session, 0, settings, KILN_COUNT(settings)) ||
      nghttp2_session_set_local_window_size(c->session, 0, 0, WINDOW)) {
    free_connection((uv_handle_t *)c);
    return NULL;
  }
  c->client = client;
  uv_tcp_init(client->loop, &c->tcp);
  uv_tcp_nodelay(&c->tcp, 1);
  LIST_INSERT_HEAD(&client->connections, c, link);
  return c;
}

static void dial(connection *c) {
  c->address = c->client->address;
  const int error = uv_tcp_connect(&c->connect, &c->tcp, c->address->ai_addr, on_connect);
  if (error) lose(c, uv_strerror(error));
}

/* ---- Replies ---- */

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *user) {
  if (frame->hd.type != NGHTTP2_SETTINGS) return 0;
  connection *c = user;
  c->greeted = true;
  const uint32_t allowed =
      nghttp2_session_get_remote_settings(session, NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
  c->client->most_streams = KILN_MIN(KILN_MAX(allowed, 1), MOST_STREAMS);
  return 0;
}

static void unescape(const char *text, char *out, size_t room) {
  size_t size = 0;
  for (; *text && size + 1 < room; text++) {
    char c = *text;
    if (c == '%' && isxdigit((unsigned char)text[1]) && isxdigit((unsigned char)text[2])) {
      c = (char)strtol((const char[]){text[1], text[2], 0}, NULL, 16);
      text += 2;
    }
    out[size++] = c;
  }
  out[size] = '\0';
}

/* nghttp2 terminates the name and the value. */
static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags,
                     void *user) {
  (void)name_size, (void)value_size, (void)flags, (void)user;
  kiln_client_call *call = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
  if (!call) return 0;
  const char *key = (const char *)name, *text = (const char *)value;
  if (!strcmp(key, ":status")) call->http_code = (int)strtol(text, NULL, 10);
  if (!strcmp(key, "grpc-status")) call->grpc_code = (int)strtol(text, NULL, 10);
  if (!strcmp(key, "grpc-message")) unescape(text, call->grpc_message, sizeof call->grpc_message);
  return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *data,
                   size_t size, void *user) {
  (void)flags, (void)user;
  kiln_client_call *call = nghttp2_session_get_stream_user_data(session, id);
  if (!call) return 0;
  if (size > KILN_CLIENT_MAX_REPLY - call->reply.size) return NGHTTP2_ERR_CALLBACK_FAILURE;
  kiln_text_append(&call->reply, data, size);
  return call->reply.failed ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
}

static kiln_status *outcome(kiln_client_call *call, uint32_t reset) {
  kiln_text *reply = &call->reply;
  if (call->grpc_code > 0)
    return kiln_errorf((kiln_code)call->grpc_code, "gRPC status %d: %s", call->grpc_code,
                       call->grpc_message);
  if (call->http_code && call->http_code != 200) return kiln_invalid("HTTP %d", call->http_code);
  if (call->grpc_code < 0)
    return kiln_errorf(KILN_UNAVAILABLE, "the call ended without a status (%s)",
                       nghttp2_http2_strerror(reset));
  uint32_t size = 0;
  if (reply->size >= PREFIX) memcpy(&size, reply->data + 1, sizeof size);
  if (reply->size != (size_t)ntohl(size) + PREFIX || reply->data[0])
    return kiln_invalid("the reply is not one uncompressed message");
  reply->size -= PREFIX;
  memmove(reply->data, reply->data + PREFIX, reply->size);
  return NULL;
}

static int on_stream_close(nghttp2_session *session, int32_t id, uint32_t reset, void *user) {
  connection *c = user;
  kiln_client_call *call = nghttp2_session_get_stream_user_data(session, id);
  if (!call) return 0;
  LIST_REMOVE(call, link);
  c->call_count--;
  if (reset == NGHTTP2_REFUSED_STREAM && ++call->attempts < MOST_ATTEMPTS) {
    start_call(c->client, call);
  } else {
    call->answered = true;
    end_call(call, outcome(call, reset));
  }
  return 0;
}

/* ---- Requests ---- */

static ssize_t size_frame(nghttp2_session *session, int32_t id, uint8_t *buffer, size_t room,
                          uint32_t *flags, nghttp2_data_source *source, void *user) {
  (void)session, (void)id, (void)buffer, (void)user;
  const kiln_client_call *call = source->ptr;
  const size_t left = PREFIX + call->request->body.size - call->sent;
  *flags = NGHTTP2_DATA_FLAG_NO_COPY | (left <= room ? NGHTTP2_DATA_FLAG_EOF : 0);
  return (ssize_t)KILN_MIN(left, room);
}

static int write_frame(nghttp2_session *session, nghttp2_frame *frame, const uint8_t *header,
                       size_t size, nghttp2_data_source *source, void *user) {
  (void)session, (void)frame;
  kiln_text *out = &((connection *)user)->out;
  kiln_client_call *call = source->ptr;
  const kiln_string body = call->request->body;
  const size_t end = call->sent + size;
  kiln_text_append(out, header, FRAME_HEADER);
  if (call->sent < PREFIX) {
    uint8_t prefix[PREFIX] = {0};
    memcpy(prefix + 1, &(uint32_t){htonl((uint32_t)body.size)}, sizeof(uint32_t));
    kiln_text_append(out, prefix + call->sent, KILN_MIN(end, PREFIX) - call->sent);
    call->sent = PREFIX;
  }
  if (end > PREFIX) kiln_text_append(out, body.data + call->sent - PREFIX, end - call->sent);
  call->sent = end;
  return out->size < CHUNK ? 0 : NGHTTP2_ERR_PAUSE;
}

static nghttp2_nv field(const char *name, const char *value) {
  return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value)};
}

static bool has_room(const connection *c) {
  return c->call_count < c->client->most_streams &&
         nghttp2_session_check_request_allowed(c->session);
}

static void start_call(grpc_client *client, kiln_client_call *call) {
  call->reply.size = call->sent = 0;
  call->http_code = 0;
  call->grpc_code = -1;
  call->grpc_message[0] = '\0';
  connection *c = LIST_FIRST(&client->connections);
  while (c && !has_room(c)) c = LIST_NEXT(c, link);
  if (!c) c = add_connection(client);
  const nghttp2_nv fields[] = {field(":method", "POST"),
                               field(":scheme", "http"),
                               field(":authority", client->url->authority),
                               field(":path", call->request->path),
                               field("content-type", "application/grpc"),
                               field("te", "trailers")};
  const nghttp2_data_provider body = {{.ptr = call}, size_frame};
  if (!c || nghttp2_submit_request(c->session, NULL, fields, KILN_COUNT(fields), &body, call) < 0) {
    end_call(call, kiln_out_of_memory());
    return;
  }
  LIST_INSERT_HEAD(&c->calls, call, link);
  c->call_count++;
  if (c->address)
    flush(c);
  else
    dial(c);
}

static void send_call(kiln_client *base, kiln_client_call *call) {
  call->answered = false;
  call->attempts = 0;
  if (call->request->body.size > INT32_MAX)
    end_call(call, kiln_invalid("a gRPC message must be under 2 GiB"));
  else
    start_call((grpc_client *)base, call);
}

static void close_client(kiln_client *base) {
  grpc_client *client = (grpc_client *)base;
  while (!LIST_EMPTY(&client->connections)) close_connection(LIST_FIRST(&client->connections));
  nghttp2_session_callbacks_del(client->callbacks);
  uv_freeaddrinfo(client->addresses);
  free(client);
}

kiln_status *kiln_grpc_client_open(uv_loop_t *loop, const kiln_url *url, kiln_client **out) {
  uv_getaddrinfo_t lookup;
  const int error = uv_getaddrinfo(loop, &lookup, NULL, url->host, url->port,
                                   &(struct addrinfo){.ai_socktype = SOCK_STREAM});
  if (error)
    return kiln_errorf(KILN_UNAVAILABLE, "cannot find '%s': %s", url->host, uv_strerror(error));
  grpc_client *client = calloc(1, sizeof *client);
  if (!client || nghttp2_session_callbacks_new(&client->callbacks)) {
    uv_freeaddrinfo(lookup.addrinfo);
    free(client);
    return kiln_out_of_memory();
  }
  client->base = (kiln_client){send_call, close_client};
  client->loop = loop;
  client->most_streams = 1;
  client->url = url;
  client->address = client->addresses = lookup.addrinfo;
  nghttp2_session_callbacks_set_on_frame_recv_callback(client->callbacks, on_frame);
  nghttp2_session_callbacks_set_on_header_callback(client->callbacks, on_header);
  nghttp2_session_callbacks_set_on_data_chunk_recv_callback(client->callbacks, on_data);
  nghttp2_session_callbacks_set_on_stream_close_callback(client->callbacks, on_stream_close);
  nghttp2_session_callbacks_set_send_data_callback(client->callbacks, write_frame);
  *out = &client->base;
  return NULL;
}
