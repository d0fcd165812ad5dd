#include "serve/monitor/trace_forms.h"

#include <string.h>

#include "formats/trace_events.h"

enum { LONGEST_TEXT = 1024 };

static void write_identity(kiln_json_writer *json, const kiln_trace *trace) {
  kiln_json_string(json, "model_name", trace->model);
  kiln_json_int(json, "model_version", trace->version);
  if (trace->request_id.size)
    kiln_json_bytes(
        json, "request_id",
        (kiln_string){trace->request_id.data, KILN_MIN(trace->request_id.size, LONGEST_TEXT)});
}

/* ---- Triton's ---- */

static void write_timestamp(kiln_json_writer *json, const char *name, uint64_t ns) {
  kiln_json_begin_object(json, NULL);
  kiln_json_string(json, "name", name);
  kiln_json_uint(json, "ns", ns);
  kiln_json_end_object(json);
}

/* Two elements of the array, which readers join by their id. */
static void write_timestamps(kiln_json_writer *json, uint64_t id, bool is_first,
                             const kiln_trace *trace) {
  (void)is_first;
  kiln_json_begin_object(json, NULL);
  kiln_json_uint(json, "id", id);
  write_identity(json, trace);
  kiln_json_end_object(json);

  const kiln_timestamps t = kiln_timestamps_complete(trace->times);
  kiln_json_begin_object(json, NULL);
  kiln_json_uint(json, "id", id);
  kiln_json_begin_array(json, "timestamps");
  write_timestamp(json, "REQUEST_START", t.received);
  write_timestamp(json, "QUEUE_START", t.queued);
  if (trace->times->compute_start) {
    write_timestamp(json, "COMPUTE_START", t.compute_start);
    write_timestamp(json, "COMPUTE_INPUT_END", t.input_end);
    write_timestamp(json, "COMPUTE_OUTPUT_START", t.output_start);
    write_timestamp(json, "COMPUTE_END", t.compute_end);
  }
  write_timestamp(json, "REQUEST_END", t.done);
  kiln_json_end_array(json);
  kiln_json_end_object(json);
}

const kiln_trace_form kiln_triton_form = {"triton", false, "[\n", "\n]\n", write_timestamps};

/* ---- Chrome's ---- */

static void write_stages(kiln_json_writer *json, uint64_t id, const kiln_trace *trace) {
  const kiln_timestamps t = kiln_timestamps_complete(trace->times);
  const kiln_wire_times wire = trace->wire ? *trace->wire : (kiln_wire_times){0};
  const struct {
    const char *name;
    uint64_t end_ns;
  } stages[] = {
      {"receive", wire.whole},     {"decode", t.queued},
      {"queue", t.compute_start},  {"batch", t.input_end},
      {"compute", t.output_start}, {"split", t.done},
      {"encode", wire.answered},   {"send", wire.answered ? trace->sent_ns : 0},
  };
  uint64_t at_ns = wire.begun ? wire.begun : t.received;
  kiln_events_begin(json, id, trace->model, at_ns);
  write_identity(json, trace);
  if (trace->batch_requests) kiln_json_uint(json, "batch_requests", trace->batch_requests);
  if (trace->error)
    kiln_json_bytes(json, "error",
                    (kiln_string){trace->error, strnlen(trace->error, LONGEST_TEXT)});
  kiln_events_close(json);
  for (size_t i = 0; i < KILN_COUNT(stages); i++) {
    if (stages[i].end_ns <= at_ns) continue;
    kiln_events_begin(json, id, stages[i].name, at_ns);
    kiln_events_close(json);
    at_ns = stages[i].end_ns;
    kiln_events_end(json, id, stages[i].name, at_ns);
  }
  kiln_events_end(json, id, trace->model, at_ns);
}

static void write_events(kiln_json_writer *json, uint64_t id, bool is_first,
                         const kiln_trace *trace) {
  if (is_first) kiln_events_process(json);
  write_stages(json, id, trace);
  if (trace->run) kiln_events_slices(json, trace->run, trace->model);
}

const kiln_trace_form kiln_chrome_form = {"chrome", true, KILN_EVENTS_HEAD, KILN_EVENTS_TAIL,
                                          write_events};
