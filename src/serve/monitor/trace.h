/* Tracing: the times of sampled requests, written to a file. Thread-safe. */
#ifndef KILN_SERVE_MONITOR_TRACE_H
#define KILN_SERVE_MONITOR_TRACE_H

#include "serve/monitor/trace_forms.h"

typedef struct kiln_tracer kiln_tracer;

/* Once for each request: whether to trace it. While nothing is traced this costs one load; `tracer`
 * may be NULL. */
bool kiln_trace_sample(kiln_tracer *tracer, const char *model);
void kiln_trace_write(kiln_tracer *tracer, const kiln_trace *trace);

/* The tracer lives in `arena`, which needs a guard. `file` is borrowed, and is "" if there is none,
 * so that tracing cannot be turned on. `log` is copied. */
kiln_tracer *kiln_tracer_create(kiln_arena *arena, const char *file, const kiln_trace_form *form,
                                const kiln_log_sink *log);
const char *kiln_tracer_file(const kiln_tracer *tracer);
const kiln_trace_form *kiln_tracer_form(const kiln_tracer *tracer);

typedef enum kiln_trace_setting {
  KILN_TRACE_ON,        /* 0 or 1 */
  KILN_TRACE_RATE,      /* one request in so many is traced; 0: none */
  KILN_TRACE_COUNT,     /* traces still to be taken; -1: no limit */
  KILN_TRACE_FREQUENCY, /* traces in each numbered file; 0: all go to one */
  KILN_TRACE_SETTINGS,
} kiln_trace_setting;

/* Start from `{0}`, which changes nothing. */
typedef struct kiln_trace_change {
  bool given[KILN_TRACE_SETTINGS];
  bool cleared[KILN_TRACE_SETTINGS]; /* a model's to the server's, and that to its default */
  int64_t values[KILN_TRACE_SETTINGS];
  const kiln_trace_form *form; /* that trace_mode names, which must be the tracer's; or NULL */
} kiln_trace_change;

/* Adds a setting under Triton's name, such as "trace_rate". No values at all clear it. */
kiln_status *kiln_trace_change_add(kiln_trace_change *change, const char *name,
                                   const char *const *values, size_t count);
/* Applies `change` to one model, or to the server if `model` is "", and gives the settings that
 * then hold for it. A failure changes nothing. */
kiln_status *kiln_tracer_update(kiln_tracer *tracer, const char *model,
                                const kiln_trace_change *change, int64_t out[KILN_TRACE_SETTINGS]);
/* Such as "trace_rate". */
const char *kiln_trace_setting_name(kiln_trace_setting setting);

#endif
