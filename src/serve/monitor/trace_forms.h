/* A request's trace as JSON, in each form that a file can have. Thread-safe. */
#ifndef KILN_SERVE_MONITOR_TRACE_FORMS_H
#define KILN_SERVE_MONITOR_TRACE_FORMS_H

#include "base/wire_times.h"
#include "formats/json.h"
#include "serve/monitor/statistics.h"

typedef struct kiln_trace {
  const char *model;
  int64_t version;
  kiln_string request_id; /* empty if the client sent none */
  const kiln_timestamps *times;

  /* For a timeline alone. Any may be zero. */
  const kiln_wire_times *wire;
  uint64_t sent_ns;
  size_t batch_requests;
  const kiln_run *run; /* whose slices go with it */
  const char *error;
} kiln_trace;

typedef struct kiln_trace_form {
  const char *mode;        /* as the setting trace_mode names it */
  bool is_timeline;        /* it wants runs traced, and requests followed until they are sent */
  const char *head, *tail; /* of a file, around the elements of an array */
  void (*write)(kiln_json_writer *json, uint64_t id, bool is_first, const kiln_trace *trace);
} kiln_trace_form;

extern const kiln_trace_form kiln_triton_form, kiln_chrome_form;

#endif
