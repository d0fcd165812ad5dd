#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "net/grpc_internal.h"

/* ---- Ending ---- */

void kiln_grpc_refuse(kiln_grpc_stream *stream, kiln_status *status) {
  if (stream->outcome)
    kiln_status_free(status);
  else
    stream->outcome = status;
  kiln_grpc_touch(stream);
}

void kiln_grpc_abort(kiln_grpc_stream *stream, kiln_status *status) {
  kiln_status_free(stream->outcome);
  stream->outcome = status;
  stream->aborted = true;
  kiln_grpc_touch(stream);
}

static void free_handle(uv_handle_t *handle) { free(handle); }

void kiln_grpc_detach(kiln_grpc_stream *stream) {
  if (stream->deadline_timer) uv_close((uv_handle_t *)stream->deadline_timer, free_handle);
  LIST_REMOVE(stream, link);
  stream->connection->held -= stream->held;
  stream->connection = NULL;
  stream->aborted = true;
  kiln_grpc_touch(stream);
}

static int on_close(nghttp2_session *session, int32_t id, uint32_t error, void *user) {
  (void)error;
  (void)user;
  kiln_grpc_stream *stream = nghttp2_session_get_stream_user_data(session, id);
  if (stream) kiln_grpc_detach(stream);
  return 0;
}

static void abandon_jobs(kiln_grpc_stream *stream) {
  for (kiln_grpc_job *job = STAILQ_FIRST(&stream->jobs); job; job = STAILQ_NEXT(job, link)) {
    if (!job->handled || job->answered || !job->cancel) continue;
    job->cancel(job->cancel_user);
    job->cancel = NULL;
  }
  stream->waiting = NULL;
  for (const kiln_grpc_job *job;
       (job = STAILQ_FIRST(&stream->jobs)) && (!job->dispatched || kiln_grpc_is_done(job));)
    kiln_grpc_drop_first_job(stream);
}

void kiln_grpc_advance(kiln_grpc_stream *stream) {
  /* It still counts as touched: what happens meanwhile is seen further down. */
  if (!stream->aborted) kiln_grpc_dispatch(stream);
  if (stream->connection) kiln_grpc_respond(stream);
  if (stream->outcome || stream->aborted) kiln_grpc_drop_input(stream);
  if (stream->aborted) abandon_jobs(stream);
  stream->touched = false;
  if (stream->connection || stream->job_count) return;
  stream->server->stream_count--;
  kiln_status_free(stream->outcome);
  free(stream);
}

/* ---- Opening ---- */

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *user) {
  if (frame->headers.cat != NGHTTP2_HCAT_REQUEST) return 0;
  kiln_grpc_connection *connection = user;
  kiln_grpc_stream *stream = malloc(sizeof *stream);
  if (!stream) return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
  *stream = (kiln_grpc_stream){connection->server, connection, frame->hd.stream_id};
  STAILQ_INIT(&stream->jobs);
  LIST_INSERT_HEAD(&connection->streams, stream, link);
  stream->server->stream_count++;
  return nghttp2_session_set_stream_user_data(session, stream->id, stream);
}

static kiln_status *read_path(kiln_grpc_stream *stream, const char *path) {
  const kiln_grpc_options *options = &stream->server->options;
  for (size_t i = 0; i < options->method_count; i++) {
    if (strcmp(path, options->methods[i].path) != 0) continue;
    stream->method = &options->methods[i];
    return NULL;
  }
  return kiln_unsupported("there is no method '%.200s'; reflection lists those that exist", path);
}

static kiln_status *read_timeout(kiln_grpc_stream *stream, const char *text) {
  static const char units[] = "numSMH";
  static const double unit_ns[] = {1, 1e3, 1e6, 1e9, 60e9, 3600e9};
  const size_t digits = strspn(text, "0123456789");
  const char *unit = text[digits] ? strchr(units, text[digits]) : NULL;
  if (!digits || !unit || text[digits + 1])
    return kiln_invalid("grpc-timeout is '%.40s', but must be digits and one of H, M, S, m, u, n",
                        text);
  const double ns = strtod(text, NULL) * unit_ns[unit - units];
  if (ns < 1e18) stream->deadline_ns = kiln_now_ns() + (uint64_t)ns;
  return NULL;
}

/* A client that compresses is answered in kind. */
static kiln_status *read_coding(kiln_grpc_stream *stream, const char *text) {
  KILN_TRY(kiln_coding_parse("grpc-encoding", text, &stream->request_coding));
  if (stream->request_coding) stream->reply_coding = stream->request_coding;
  return NULL;
}

static kiln_status *read_header(kiln_grpc_stream *stream, const char *name, const char *value) {
  const kiln_grpc_options *options = &stream->server->options;
  if (!strcmp(name, ":path")) return read_path(stream, value);
  if (!strcmp(name, "grpc-timeout")) return read_timeout(stream, value);
  if (!strcmp(name, "grpc-encoding")) return read_coding(stream, value);
  if (!strcmp(name, "content-type"))
    stream->is_grpc = !strncmp(value, "application/grpc", strlen("application/grpc")) &&
                      value[strlen("application/grpc")] != '-';
  else if (!strcmp(name, options->marker))
    stream->marked = strcmp(value, "false") != 0;
  else if (options->settings.compress_replies && !stream->reply_coding &&
           !strcmp(name, "grpc-accept-encoding") && strstr(value, "gzip"))
    stream->reply_coding = KILN_CODING_GZIP;
  return NULL;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags,
                     void *user) {
  (void)name_size; /* both are terminated */
  (void)value_size;
  (void)flags;
  (void)user;
  kiln_grpc_stream *stream = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
  if (!stream || frame->headers.cat != NGHTTP2_HCAT_REQUEST) return 0;
  kiln_status *status = read_header(stream, (const char *)name, (const char *)value);
  if (stream->outcome)
    kiln_status_free(status);
  else
    stream->outcome = status;
  return 0;
}

static void on_deadline(uv_timer_t *timer) {
  kiln_grpc_abort(timer->data, kiln_errorf(KILN_DEADLINE_EXCEEDED, "the call's deadline passed"));
}

void kiln_grpc_open(kiln_grpc_stream *stream) {
  if (!stream->is_grpc)
    kiln_grpc_abort(stream, kiln_invalid("this port speaks gRPC, so a request's content-type must "
                                         "be application/grpc"));
  else if (!stream->method)
    kiln_grpc_refuse(stream, kiln_unsupported("the request names no method"));
  if (!stream->deadline_ns) return;
  if (!(stream->deadline_timer = malloc(sizeof *stream->deadline_timer))) {
    kiln_grpc_abort(stream, kiln_out_of_memory());
    return;
  }
  uv_loop_t *loop = &stream->server->loop->uv;
  uv_timer_init(loop, stream->deadline_timer);
  stream->deadline_timer->data = stream;
  /* The loop's clock is the same one, in whole milliseconds. */
  const uint64_t due_ms = stream->deadline_ns / 1000000 + 1;
  uv_timer_start(stream->deadline_timer, on_deadline, due_ms - KILN_MIN(due_ms, uv_now(loop)), 0);
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *data,
                   size_t bytes, void *user) {
  (void)flags;
  kiln_grpc_connection *connection = user;
  kiln_grpc_stream *stream = nghttp2_session_get_stream_user_data(session, id);
  if (stream && !stream->outcome) kiln_grpc_receive(stream, data, bytes);
  connection->due = stream && stream->receiving ? stream->receiving->missing : 0;
  /* Only streams are held back, so that a stalled call does not stall its neighbours. */
  return nghttp2_session_consume_connection(session, bytes) ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
}

void kiln_grpc_set_stream_callbacks(nghttp2_session_callbacks *callbacks) {
  nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
  nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
  nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
  nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
}
