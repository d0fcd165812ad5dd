/* Replays the requests that a version keeps for warming up: a TFRecord file of PredictionLog. */
#include <string.h>

#include "base/file.h"
#include "base/log.h"
#include "formats/crc32c.h"
#include "formats/protobuf.h"
#include "protocol/tfserving/call.h"

#define RECORDS "assets.extra/tf_serving_warmup_requests"
#define LOG(name) TENSORFLOW__SERVING__PREDICTION_LOG__LOG_TYPE_##name##_LOG

enum { MOST_RECORDS = 1000 };

/* Bytes are followed by their masked checksum. */
static bool take_checked(kiln_string *rest, uint64_t size, kiln_string *out) {
  uint32_t stored;
  if (rest->size < sizeof stored || size > rest->size - sizeof stored) return false;
  *out = (kiln_string){rest->data, size};
  memcpy(&stored, rest->data + size, sizeof stored);
  *rest = (kiln_string){rest->data + size + sizeof stored, rest->size - size - sizeof stored};
  return stored == kiln_crc32c_mask(kiln_crc32c(0, out->data, size));
}

static bool take_record(kiln_string *rest, kiln_string *out) {
  uint64_t size;
  if (!take_checked(rest, sizeof size, out)) return false;
  memcpy(&size, out->data, sizeof size);
  return take_checked(rest, size, out);
}

static void run_now(kiln_scheduler *scheduler, kiln_inference *inference) {
  (void)scheduler;
  kiln_ticket *ticket = &inference->ticket;
  kiln_request request = kiln_ticket_request(ticket);
  request.signature = inference->served->signature->name;
  ticket->status = kiln_model_start(inference->served->model, &request, NULL, NULL, &ticket->run);
  if (!ticket->status) ticket->status = kiln_run_wait(ticket->run);
  ticket->done(ticket->user);
}

/* A copy of each signature whose runs pass no queue, and show in no statistics or trace. */
static const kiln_served *stand_in(kiln_arena *arena, const kiln_served *served) {
  static kiln_scheduler direct = {run_now};
  static kiln_engine untraced;
  kiln_served *copy = kiln_arena_copy(arena, served, sizeof *served);
  copy->scheduler = &direct;
  copy->engine = &untraced;
  copy->statistics = kiln_statistics_create(arena);
  if (served->next) copy->next = stand_in(arena, served->next);
  return copy;
}

typedef struct replay {
  kiln_tfs_call call;
  const kiln_served *served;
  kiln_string record;
} replay;

static kiln_status *read_record(void *argument) {
  replay *r = argument;
  Tensorflow__Serving__PredictionLog *log;
  KILN_TRY(kiln_protobuf_view(r->call.arena, TFS_TYPE(prediction_log), r->record, (void **)&log));
  if (!log->log_type_case)
    return kiln_unsupported("expected a Predict, Classify, Regress or MultiInference log");
  r->call.api = log->log_type_case == LOG(PREDICT)    ? KILN_TFS_PREDICT
                : log->log_type_case == LOG(CLASSIFY) ? KILN_TFS_CLASSIFY
                : log->log_type_case == LOG(REGRESS)  ? KILN_TFS_REGRESS
                                                      : KILN_TFS_MULTI_INFERENCE;
  r->call.model = stand_in(r->call.arena, r->served);
  const ProtobufCBinaryData request = log->predict_log->request; /* all four share that member */
  return kiln_tfs_read_message(&r->call, (kiln_string){(const char *)request.data, request.len});
}

static void on_done(kiln_tfs_call *call) {
  if (!call->failure)
    call->failure = kiln_status_clone(call->tasks[call->started - 1].inference->ticket.status);
}

static kiln_status *replay_record(const kiln_served *served, kiln_string record) {
  static const kiln_tfserving defaults;
  replay r = {{&defaults, .spare_bytes = KILN_PROTOBUF_MAX_COPIED}, served, record};
  KILN_TRY(kiln_arena_create(&kiln_system_allocator, &r.call.arena));
  kiln_tfs_run(&r.call, kiln_arena_guard(r.call.arena, read_record, &r), on_done);
  kiln_arena_destroy(r.call.arena);
  return r.call.failure;
}

static kiln_status *replay_all(const kiln_config *config, const kiln_served *served,
                               kiln_string rest) {
  int count = 0;
  for (kiln_string record; rest.size;) {
    if (++count > MOST_RECORDS) return kiln_invalid("it has more than %d records", MOST_RECORDS);
    if (!take_record(&rest, &record))
      return kiln_invalid("record %d is damaged or cut short; expected an uncompressed TFRecord",
                          count);
    KILN_TRY_IN(replay_record(served, record), "record %d", count);
  }
  kiln_log(config->log, KILN_LOG_INFO, "Model %s, version %s: replayed %d warm-up record%s",
           served->name, served->version, count, count == 1 ? "" : "s");
  return NULL;
}

kiln_status *kiln_tfserving_warm_up(const kiln_config *config, const kiln_served *served,
                                    const char *folder) {
  const char *path = kiln_arena_printf(config->arena, "%s/" RECORDS, folder);
  if (!served->model || !kiln_file_kind_of(path)) return NULL;
  kiln_buffer *file;
  KILN_TRY(kiln_file_read(&kiln_system_allocator, path, 0, KILN_TO_END, &file));
  kiln_status *status =
      replay_all(config, served, (kiln_string){kiln_buffer_data(file), kiln_buffer_size(file)});
  kiln_buffer_release(file);
  return status ? kiln_status_wrap(status, RECORDS) : NULL;
}
