#include <arpa/inet.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "net/grpc_internal.h"

enum {
  ALIGNMENT = 16,
  JOB_BYTES = 8192,         /* about what a small message costs besides its bytes */
  STREAM_BYTES = 32 << 20,  /* a stream that holds this much takes no further message */
  FIRST_REPLY = 256 * 1024, /* the guess at a reply's size until the stream has had one */
  MODEST_BYTES = 256 * 1024,
};

/* ---- Counting what is held ---- */

static void hold(kiln_grpc_stream *stream, size_t bytes) {
  stream->held += bytes;
  stream->server->held += bytes;
  if (stream->connection) stream->connection->held += bytes;
}

static void release(kiln_grpc_stream *stream, size_t bytes) { hold(stream, -bytes); }

void kiln_grpc_hold(kiln_grpc_job *job, size_t bytes) {
  job->held += bytes;
  hold(job->stream, bytes);
}

static kiln_status *check_room(const kiln_grpc_server *server, size_t more) {
  const size_t limit = server->most_held;
  if (server->held + more <= limit) return NULL;
  return kiln_errorf(KILN_UNAVAILABLE,
                     "the messages in flight have reached the limit of %zu bytes; try again",
                     limit);
}

/* A modest client, such as a health check, gets through however busy the server is. */
static kiln_status *admit(const kiln_grpc_stream *stream, size_t more) {
  return stream->connection->held + more <= MODEST_BYTES ? NULL : check_room(stream->server, more);
}

static kiln_status *check_size(const kiln_grpc_server *server, size_t bytes) {
  const size_t limit = server->options.settings.max_message_bytes;
  if (bytes <= limit) return NULL;
  return kiln_errorf(KILN_RESOURCE_EXHAUSTED, "the message is larger than the limit of %zu bytes",
                     limit);
}

/* Replies that are still to come count too, as the client may never read them. */
static bool is_full(const kiln_grpc_stream *stream) {
  const size_t reply = stream->last_reply_bytes ? stream->last_reply_bytes : FIRST_REPLY;
  const size_t backlog = stream->backlog.size;
  return stream->method->streaming &&
         stream->held - backlog + stream->job_count * reply >= STREAM_BYTES;
}

static void destroy_job(kiln_grpc_job *job) {
  release(job->stream, job->held);
  job->server->held -= job->inflated;
  kiln_text_free(&job->body);
  kiln_text_free(&job->packed_reply);
  kiln_status_free(job->failure);
  kiln_arena_destroy(job->message.arena);
}

void kiln_grpc_drop_first_job(kiln_grpc_stream *stream) {
  kiln_grpc_job *job = STAILQ_FIRST(&stream->jobs);
  STAILQ_REMOVE_HEAD(&stream->jobs, link);
  stream->job_count--;
  destroy_job(job);
}

static void drop_backlog(kiln_grpc_stream *stream) {
  release(stream, stream->backlog.size);
  kiln_text_free(&stream->backlog);
  stream->backlog_read = 0;
}

void kiln_grpc_drop_input(kiln_grpc_stream *stream) {
  if (stream->receiving) destroy_job(stream->receiving);
  stream->receiving = NULL;
  drop_backlog(stream);
}

/* ---- From bytes to messages ---- */

static size_t padding_before(size_t bytes) { return -bytes % ALIGNMENT; }

static kiln_status *begin_message(kiln_grpc_stream *stream) {
  uint32_t size;
  memcpy(&size, stream->prefix + 1, sizeof size);
  size = ntohl(size);
  if (stream->prefix[0] > 1)
    return kiln_invalid("a message starts with byte %d, but its compression flag must be 0 or 1",
                        stream->prefix[0]);
  if (stream->prefix[0] && !stream->request_coding)
    return kiln_errorf(KILN_INTERNAL, "a message is compressed, but the call has no grpc-encoding");
  if (stream->had_message && !stream->method->streaming)
    return kiln_invalid("%s takes one message, but got a second", stream->method->path);
  KILN_TRY(check_size(stream->server, size));
  KILN_TRY(admit(stream, JOB_BYTES + (size_t)size));

  kiln_arena *arena;
  KILN_TRY(kiln_arena_create(&kiln_system_allocator, &arena));
  kiln_grpc_job *job = stream->receiving = kiln_arena_try_alloc(arena, 1, sizeof *job);
  if (!job) {
    kiln_arena_destroy(arena);
    return kiln_out_of_memory();
  }
  job->message =
      (kiln_grpc_message){arena, stream->method, {0}, stream->deadline_ns, stream->marked};
  job->message.times.begun = kiln_now_ns();
  job->server = stream->server;
  job->stream = stream;
  job->reply_coding = stream->reply_coding;
  job->packed = stream->prefix[0];
  job->missing = job->message.request.size = size;
  kiln_grpc_hold(job, JOB_BYTES);
  if (!kiln_text_reserve(&job->body, padding_before(size) + size)) return kiln_out_of_memory();
  kiln_text_commit(&job->body, padding_before(size));
  job->message.request.data = job->body.data + job->body.size;
  return NULL;
}

static void end_message(kiln_grpc_stream *stream) {
  stream->receiving->message.times.whole = kiln_now_ns();
  STAILQ_INSERT_TAIL(&stream->jobs, stream->receiving, link);
  stream->job_count++;
  if (!stream->waiting) stream->waiting = stream->receiving;
  stream->receiving = NULL;
  stream->prefix_size = 0;
  stream->had_message = true;
  kiln_grpc_touch(stream);
}

/* Reads until the stream is full, and moves `*rest` on. */
static kiln_status *read_messages(kiln_grpc_stream *stream, kiln_string *rest) {
  while (rest->size && (stream->prefix_size || !is_full(stream))) {
    kiln_grpc_job *job = stream->receiving;
    const size_t bytes =
        KILN_MIN(rest->size, job ? job->missing : KILN_GRPC_PREFIX - stream->prefix_size);
    if (job) {
      KILN_TRY(admit(stream, bytes));
      kiln_grpc_hold(job, bytes);
      kiln_text_append(&job->body, rest->data, bytes);
      job->missing -= bytes;
    } else {
      memcpy(stream->prefix + stream->prefix_size, rest->data, bytes);
      stream->prefix_size += bytes;
      if (stream->prefix_size == KILN_GRPC_PREFIX) KILN_TRY(begin_message(stream));
    }
    *rest = (kiln_string){rest->data + bytes, rest->size - bytes};
    if (stream->receiving && !stream->receiving->missing) end_message(stream);
  }
  return NULL;
}

/* Returns how many of the bytes were read, for which the client may send as many again. */
static size_t take(kiln_grpc_stream *stream, kiln_string bytes) {
  kiln_string rest = bytes;
  kiln_status *status = read_messages(stream, &rest);
  if (status) kiln_grpc_refuse(stream, status);
  nghttp2_session_consume_stream(stream->connection->session, stream->id, bytes.size - rest.size);
  return bytes.size - rest.size;
}

void kiln_grpc_receive(kiln_grpc_stream *stream, const uint8_t *data, size_t bytes) {
  const size_t taken =
      stream->backlog.size ? 0 : take(stream, (kiln_string){(const char *)data, bytes});
  if (taken == bytes || stream->outcome) return;
  kiln_status *status = admit(stream, bytes - taken);
  if (!status) kiln_text_append(&stream->backlog, data + taken, bytes - taken);
  if (status || stream->backlog.failed)
    kiln_grpc_refuse(stream, status ? status : kiln_out_of_memory());
  else
    hold(stream, bytes - taken);
}

static void read_backlog(kiln_grpc_stream *stream) {
  kiln_text *backlog = &stream->backlog;
  stream->backlog_read += take(stream, (kiln_string){backlog->data + stream->backlog_read,
                                                     backlog->size - stream->backlog_read});
  const size_t left = backlog->size - stream->backlog_read;
  if (!left) {
    drop_backlog(stream);
  } else if (left < stream->backlog_read) {
    memmove(backlog->data, backlog->data + stream->backlog_read, left);
    release(stream, stream->backlog_read);
    backlog->size = left;
    stream->backlog_read = 0;
  }
}

bool kiln_grpc_input_is_over(const kiln_grpc_stream *stream) {
  return stream->outcome || (stream->input_ended && !stream->backlog.size);
}

/* ---- Handing messages on ---- */

static kiln_status *store_inflated(void *user, const char *data, size_t bytes) {
  kiln_grpc_job *job = user;
  KILN_TRY(check_size(job->server, job->body.size + bytes));
  if (job->body.size + bytes > MODEST_BYTES) KILN_TRY(check_room(job->server, bytes));
  job->inflated += bytes;
  job->server->held += bytes;
  kiln_text_append(&job->body, data, bytes);
  return job->body.failed ? kiln_out_of_memory() : NULL;
}

static kiln_status *inflate_request(kiln_grpc_job *job) {
  kiln_text packed = job->body;
  job->body = (kiln_text){0};
  kiln_status *status = kiln_inflate("grpc-encoding", job->message.request, store_inflated, job);
  kiln_text_free(&packed);
  KILN_TRY(status);
  const size_t size = job->body.size;
  if (!kiln_text_reserve(&job->body, ALIGNMENT)) return kiln_out_of_memory();
  job->message.request =
      (kiln_string){memmove(job->body.data + padding_before(size), job->body.data, size), size};
  return NULL;
}

static void handle(void *argument) {
  kiln_grpc_job *job = argument;
  kiln_status *status = job->packed ? inflate_request(job) : NULL;
  if (status)
    kiln_grpc_fail(&job->message, status);
  else
    job->message.method->handle(&job->message);
}

static void on_handled(void *argument) {
  kiln_grpc_job *job = argument;
  job->server->held -= job->inflated; /* from here on the stream counts them too */
  kiln_grpc_hold(job, job->inflated);
  job->inflated = 0;
  job->handled = true;
  job->stream->handling = false;
  kiln_grpc_touch(job->stream);
}

static void check_ending(kiln_grpc_stream *stream) {
  if (stream->prefix_size)
    kiln_grpc_refuse(stream, kiln_invalid("the request ends in the middle of a message"));
  else if (!stream->had_message && !stream->method->streaming)
    kiln_grpc_refuse(stream,
                     kiln_invalid("%s takes a message, but got none", stream->method->path));
}

void kiln_grpc_dispatch(kiln_grpc_stream *stream) {
  if (stream->backlog.size && !stream->outcome) read_backlog(stream);
  if (!stream->outcome && kiln_grpc_input_is_over(stream)) check_ending(stream);
  if (!stream->waiting) return;
  if (!stream->method->streaming) { /* a unary call runs only once it is known to be sound */
    stream->aborted = stream->outcome != NULL;
    if (stream->aborted || !stream->input_ended) return;
  }
  for (kiln_grpc_job *job; (job = stream->waiting) && !stream->handling;) {
    stream->waiting = STAILQ_NEXT(job, link);
    job->dispatched = stream->handling = true;
    /* Tensors are mostly used where they lie, so they count for less. Deflate packs 1000 to 1. */
    const size_t bytes = job->message.request.size;
    if (stream->method->blocks) {
      kiln_loop_offload_blocking(stream->server->loop, handle, on_handled, job);
    } else if ((job->packed ? bytes * 1000 : bytes / 32) > KILN_LOOP_SMALL_BYTES) {
      kiln_loop_offload(stream->server->loop, handle, on_handled, job);
    } else {
      handle(job);
      on_handled(job);
    }
  }
}

void kiln_grpc_on_abandon(kiln_grpc_message *message, void (*cancel)(void *user), void *user) {
  kiln_grpc_job_of(message)->cancel = cancel;
  kiln_grpc_job_of(message)->cancel_user = user;
}

void kiln_grpc_continue(kiln_grpc_message *message, size_t bytes, void (*step)(void *),
                        void *user) {
  kiln_grpc_job *job = kiln_grpc_job_of(message);
  kiln_loop_continue(job->server->loop, &job->hop, bytes, step, user);
}
