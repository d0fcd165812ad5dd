#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "net/grpc_internal.h"

enum {
  WORTH_COMPRESSING = 256,
  LARGEST_FRAME = 256 * 1024,
  FRAME_HEADER = 9,
  LONGEST_ERROR = 4096, /* clients refuse trailers of over 8 KiB */
};

/* ---- Answering a message, on any thread ---- */

static void on_answered(void *argument) {
  kiln_grpc_job *job = argument;
  job->answered = true;
  job->message.times.answered = kiln_now_ns();
  job->stream->last_reply_bytes = KILN_GRPC_PREFIX + job->reply_bytes;
  kiln_grpc_hold(job, job->reply_bytes);
  kiln_grpc_touch(job->stream);
}

void kiln_grpc_fail(kiln_grpc_message *message, kiln_status *status) {
  kiln_grpc_job_of(message)->failure = status;
  kiln_grpc_continue(message, 0, on_answered, message);
}

static void frame_reply(kiln_grpc_job *job, bool packed, size_t bytes) {
  const uint32_t size = htonl((uint32_t)bytes);
  job->prefix[0] = packed;
  memcpy(job->prefix + 1, &size, sizeof size);
  job->piece = (kiln_string){(const char *)job->prefix, KILN_GRPC_PREFIX};
  job->unsent = KILN_GRPC_PREFIX + bytes;
  kiln_grpc_continue(&job->message, 0, on_answered, job);
}

static void compress_reply(void *argument) {
  kiln_grpc_job *job = argument;
  kiln_text *packed = &job->packed_reply;
  kiln_deflate(job->reply_coding, job->parts, job->part_count, packed);
  if (packed->failed || packed->size >= job->reply_bytes) {
    kiln_text_free(packed);
    frame_reply(job, false, job->reply_bytes);
    return;
  }
  job->packed_part = (kiln_string){packed->data, packed->size};
  job->parts = &job->packed_part;
  frame_reply(job, true, packed->size);
}

void kiln_grpc_reply(kiln_grpc_message *message, const kiln_string *parts, size_t count) {
  kiln_grpc_job *job = kiln_grpc_job_of(message);
  job->parts = parts;
  job->part_count = count;
  for (size_t i = 0; i < count; i++) job->reply_bytes += parts[i].size;
  if (job->reply_bytes > INT32_MAX)
    kiln_grpc_fail(message,
                   kiln_errorf(KILN_RESOURCE_EXHAUSTED,
                               "the reply has %zu bytes, but a message holds at most 2 GiB",
                               job->reply_bytes));
  else if (job->reply_coding && job->reply_bytes >= WORTH_COMPRESSING)
    kiln_grpc_continue(message, KILN_DEFLATE_COST * job->reply_bytes, compress_reply, job);
  else
    frame_reply(job, false, job->reply_bytes);
}

/* ---- Headers and trailers ---- */

typedef struct fields {
  nghttp2_nv items[6];
  size_t count;
  char code[8], message[LONGEST_ERROR + 4];
} fields;

/* The name, and a `lasting` value, are borrowed. */
static void add(fields *f, const char *name, const char *value, bool lasting) {
  f->items[f->count++] =
      (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value),
                   NGHTTP2_NV_FLAG_NO_COPY_NAME | (lasting ? NGHTTP2_NV_FLAG_NO_COPY_VALUE : 0)};
}

static void add_headers(fields *f, const kiln_grpc_stream *stream) {
  add(f, ":status", stream->is_grpc ? "200" : "415", true);
  add(f, "content-type", "application/grpc", true);
  add(f, "grpc-accept-encoding", "identity,deflate,gzip", true);
  if (stream->reply_coding) add(f, "grpc-encoding", kiln_coding_name(stream->reply_coding), true);
}

static void add_outcome(fields *f, const kiln_status *outcome) {
  if (!outcome) {
    add(f, "grpc-status", "0", true);
    return;
  }
  snprintf(f->code, sizeof f->code, "%d", kiln_status_code(outcome));
  add(f, "grpc-status", f->code, false);
  const unsigned char *text = (const unsigned char *)kiln_status_message(outcome);
  size_t size = 0;
  for (size_t i = 0; text[i] && size < LONGEST_ERROR; i++) {
    /* HTTP/2 allows no space at either end of a value. */
    const bool inside = i && text[i + 1] && size + 1 < LONGEST_ERROR;
    const bool plain = text[i] == ' ' ? inside : text[i] > ' ' && text[i] <= '~' && text[i] != '%';
    size += (size_t)snprintf(f->message + size, 4, plain ? "%c" : "%%%02X", text[i]);
  }
  f->message[size] = '\0';
  add(f, "grpc-message", f->message, false);
}

/* ---- Data ---- */

static kiln_grpc_job *ready_reply(const kiln_grpc_stream *stream) {
  kiln_grpc_job *job = STAILQ_FIRST(&stream->jobs);
  return !stream->aborted && kiln_grpc_is_done(job) && !job->failure ? job : NULL;
}

static bool ends_after(const kiln_grpc_stream *stream, size_t replies) {
  return stream->aborted || (stream->job_count == replies && kiln_grpc_input_is_over(stream));
}

/* Says how much send_frame will send. A frame holds at most one message. */
static ssize_t plan_frame(nghttp2_session *session, int32_t id, uint8_t *buffer, size_t room,
                          uint32_t *flags, nghttp2_data_source *source, void *user) {
  (void)buffer;
  (void)user;
  kiln_grpc_stream *stream = source->ptr;
  const kiln_grpc_job *job = ready_reply(stream);
  if (job) *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
  if (job && job->unsent > room) return (ssize_t)room;
  if (!job && stream->mid_reply) return NGHTTP2_ERR_DEFERRED; /* a reset follows */
  if (!stream->finished && ends_after(stream, job != NULL)) {
    fields trailers;
    trailers.count = 0;
    add_outcome(&trailers, stream->outcome);
    *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
    stream->finished = true;
    if (nghttp2_submit_trailer(session, id, trailers.items, trailers.count))
      return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
  } else if (!job) {
    return NGHTTP2_ERR_DEFERRED;
  }
  return job ? (ssize_t)job->unsent : 0;
}

static int send_frame(nghttp2_session *session, nghttp2_frame *frame, const uint8_t *header,
                      size_t bytes, nghttp2_data_source *source, void *user) {
  (void)session;
  (void)frame;
  kiln_grpc_connection *connection = user;
  kiln_grpc_stream *stream = source->ptr;
  kiln_grpc_job *job = STAILQ_FIRST(&stream->jobs);
  kiln_grpc_write(connection, (kiln_string){(const char *)header, FRAME_HEADER});
  job->unsent -= bytes;
  while (bytes) {
    while (!job->piece.size) job->piece = *job->parts++;
    const size_t size = KILN_MIN(bytes, job->piece.size);
    kiln_grpc_write(connection, (kiln_string){job->piece.data, size});
    job->piece = (kiln_string){job->piece.data + size, job->piece.size - size};
    bytes -= size;
  }
  stream->mid_reply = job->unsent > 0;
  if (!job->unsent) {
    kiln_grpc_drop_first_job(stream);
    /* There is room for more now, or the next message has failed. */
    if (stream->backlog.size || (stream->job_count && !ready_reply(stream)))
      kiln_grpc_touch(stream);
  }
  return connection->blocked ? NGHTTP2_ERR_PAUSE : 0;
}

static ssize_t frame_size(nghttp2_session *session, uint8_t type, int32_t id,
                          int32_t connection_window, int32_t stream_window, uint32_t largest,
                          void *user) {
  (void)session;
  (void)type;
  (void)id;
  (void)connection_window; /* nghttp2 applies both */
  (void)stream_window;
  (void)user;
  return KILN_MIN(largest, LARGEST_FRAME);
}

/* A client that is still sending when the call ends is told to stop. */
static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *user) {
  (void)user;
  if (frame->hd.type == NGHTTP2_HEADERS && frame->hd.flags & NGHTTP2_FLAG_END_STREAM &&
      !nghttp2_session_get_stream_remote_close(session, frame->hd.stream_id))
    nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, frame->hd.stream_id, NGHTTP2_NO_ERROR);
  return 0;
}

void kiln_grpc_set_send_callbacks(nghttp2_session_callbacks *callbacks) {
  nghttp2_session_callbacks_set_send_data_callback(callbacks, send_frame);
  nghttp2_session_callbacks_set_data_source_read_length_callback(callbacks, frame_size);
  nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
}

static void reset(kiln_grpc_stream *stream, nghttp2_error_code code) {
  nghttp2_submit_rst_stream(stream->connection->session, NGHTTP2_FLAG_NONE, stream->id, code);
  stream->finished = stream->aborted = true;
}

static void send_headers(kiln_grpc_stream *stream, bool with_replies) {
  fields headers;
  headers.count = 0;
  add_headers(&headers, stream);
  if (!with_replies) add_outcome(&headers, stream->outcome);
  const nghttp2_data_provider replies = {{.ptr = stream}, plan_frame};
  stream->responded = true;
  stream->finished = !with_replies;
  if (nghttp2_submit_response(stream->connection->session, stream->id, headers.items, headers.count,
                              with_replies ? &replies : NULL))
    reset(stream, NGHTTP2_INTERNAL_ERROR);
}

void kiln_grpc_respond(kiln_grpc_stream *stream) {
  kiln_grpc_touch_connection(stream->connection);
  if (stream->finished) return;
  kiln_grpc_job *first = STAILQ_FIRST(&stream->jobs);
  if (!stream->aborted && kiln_grpc_is_done(first) && first->failure) {
    kiln_grpc_abort(stream, first->failure);
    first->failure = NULL;
  }
  const bool has_reply = ready_reply(stream) != NULL;
  if (stream->aborted && stream->mid_reply) /* trailers cannot follow half a message */
    reset(stream, NGHTTP2_CANCEL);
  else if (!has_reply && !ends_after(stream, 0))
    return;
  else if (stream->responded)
    nghttp2_session_resume_data(stream->connection->session, stream->id);
  else
    send_headers(stream, has_reply);
}
