#include "serve/monitor/trace.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/log.h"
#include "base/thread.h"
#include "serve/monitor/trace_file.h"

static const struct {
  const char *name;
  int64_t least, initial;
} settings[KILN_TRACE_SETTINGS] = {
    [KILN_TRACE_ON] = {"trace_level"},
    [KILN_TRACE_RATE] = {"trace_rate", 0, 1000},
    [KILN_TRACE_COUNT] = {"trace_count", -1, -1},
    [KILN_TRACE_FREQUENCY] = {"log_frequency"},
};

/* The settings of the server, or those in which one model differs from it. */
typedef struct scope {
  bool own[KILN_TRACE_SETTINGS];
  int64_t values[KILN_TRACE_SETTINGS];
  uint64_t requests;
  struct scope *next;
  char *model;
} scope;

struct kiln_tracer {
  atomic_bool active; /* some scope may take a trace */
  kiln_mutex lock;
  kiln_log_sink log;
  kiln_trace_file file;
  scope server; /* heads the list of the models' scopes */
};

const char *kiln_trace_setting_name(kiln_trace_setting setting) { return settings[setting].name; }

static void destroy(void *argument) {
  kiln_tracer *tracer = argument;
  for (scope *s = tracer->server.next, *next; s; s = next) {
    next = s->next;
    free(s);
  }
  kiln_trace_file_close(&tracer->file);
  kiln_mutex_destroy(&tracer->lock);
}

kiln_tracer *kiln_tracer_create(kiln_arena *arena, const char *file, const kiln_trace_form *form,
                                const kiln_log_sink *log) {
  kiln_tracer *tracer = KILN_NEW(arena, kiln_tracer, 1);
  kiln_mutex_init(&tracer->lock);
  tracer->log = *log;
  tracer->file = (kiln_trace_file){file, form};
  for (int i = 0; i < KILN_TRACE_SETTINGS; i++) tracer->server.values[i] = settings[i].initial;
  kiln_arena_defer(arena, destroy, tracer);
  return tracer;
}

const char *kiln_tracer_file(const kiln_tracer *tracer) { return tracer->file.path; }

const kiln_trace_form *kiln_tracer_form(const kiln_tracer *tracer) { return tracer->file.form; }

/* ---- Reading settings ---- */

static kiln_status *parse_level(const char *const *values, size_t count, int64_t *out) {
  size_t off = 0;
  for (size_t i = 0; i < count; i++) {
    if (!strcasecmp(values[i], "TENSORS"))
      return kiln_unsupported("trace_level TENSORS is not supported; use TIMESTAMPS");
    if (!strcasecmp(values[i], "OFF"))
      off++;
    else if (strcasecmp(values[i], "TIMESTAMPS") != 0)
      return kiln_invalid("trace_level takes OFF or TIMESTAMPS, not '%.40s'", values[i]);
  }
  if (off && off < count) return kiln_invalid("trace_level OFF cannot go with another level");
  *out = !off;
  return NULL;
}

static kiln_status *parse_number(int setting, const char *const *values, size_t count,
                                 int64_t *out) {
  char *end;
  *out = strtoll(values[0], &end, 10);
  if (count == 1 && end != values[0] && !*end && *out >= settings[setting].least &&
      *out <= UINT32_MAX)
    return NULL;
  return kiln_invalid("%s takes one whole number from %" PRId64 " to %" PRIu32 ", not '%.40s'%s",
                      settings[setting].name, settings[setting].least, UINT32_MAX, values[0],
                      count > 1 ? " and more" : "");
}

kiln_status *kiln_trace_change_add(kiln_trace_change *change, const char *name,
                                   const char *const *values, size_t count) {
  for (int i = 0; i < KILN_TRACE_SETTINGS; i++) {
    if (strcmp(name, settings[i].name) != 0) continue;
    change->given[i] = true;
    change->cleared[i] = !count;
    if (!count) return NULL;
    return i == KILN_TRACE_ON ? parse_level(values, count, &change->values[i])
                              : parse_number(i, values, count, &change->values[i]);
  }
  if (!strcmp(name, "trace_file"))
    return kiln_unsupported(
        "trace file location can not be updated through network protocol; start the server with "
        "--trace-config triton,file=FILE");
  if (strcmp(name, "trace_mode") != 0)
    return kiln_invalid(
        "there is no trace setting '%.40s'; there are trace_level, trace_rate, trace_count and "
        "log_frequency",
        name);
  if (!count) return NULL;
  static const kiln_trace_form *const forms[] = {&kiln_triton_form, &kiln_chrome_form};
  for (size_t i = 0; i < KILN_COUNT(forms); i++) {
    if (strcmp(values[0], forms[i]->mode) != 0) continue;
    change->form = forms[i];
    return NULL;
  }
  return kiln_unsupported("trace_mode '%.40s' is not supported; use triton or chrome", values[0]);
}

/* ---- Under the lock ---- */

static scope *find_scope(kiln_tracer *tracer, const char *model) {
  for (scope *s = tracer->server.next; s; s = s->next)
    if (!strcmp(s->model, model)) return s;
  return &tracer->server;
}

static int64_t *value_in(kiln_tracer *tracer, scope *s, kiln_trace_setting setting) {
  return &(s->own[setting] ? s : &tracer->server)->values[setting];
}

static bool takes_traces(kiln_tracer *tracer, scope *s) {
  return *value_in(tracer, s, KILN_TRACE_ON) && *value_in(tracer, s, KILN_TRACE_RATE) &&
         *value_in(tracer, s, KILN_TRACE_COUNT);
}

static void update_active(kiln_tracer *tracer) {
  bool active = takes_traces(tracer, &tracer->server);
  for (scope *s = tracer->server.next; s && !active; s = s->next) active = takes_traces(tracer, s);
  tracer->active = active;
}

static kiln_status *apply(kiln_tracer *tracer, const char *model, const kiln_trace_change *change) {
  scope *s = find_scope(tracer, model);
  if (*model && s == &tracer->server) {
    const size_t size = strlen(model) + 1;
    if (!(s = calloc(1, sizeof *s + size))) return kiln_out_of_memory();
    s->model = memcpy(s + 1, model, size);
    s->next = tracer->server.next;
    tracer->server.next = s;
  }
  for (int i = 0; i < KILN_TRACE_SETTINGS; i++) {
    if (!change->given[i]) continue;
    s->own[i] = !change->cleared[i];
    s->values[i] = change->cleared[i] ? settings[i].initial : change->values[i];
  }
  s->requests = 0;
  update_active(tracer);
  return NULL;
}

/* ---- Taking it ---- */

kiln_status *kiln_tracer_update(kiln_tracer *tracer, const char *model,
                                const kiln_trace_change *change, int64_t out[KILN_TRACE_SETTINGS]) {
  if (change->values[KILN_TRACE_ON] && !*tracer->file.path)
    return kiln_unsupported(
        "tracing needs a file; start the server with --trace-config triton,file=FILE");
  if (change->form && change->form != tracer->file.form)
    return kiln_unsupported(
        "trace_mode cannot change; start the server with --trace-config mode=%s",
        change->form->mode);
  const bool changes = memchr(change->given, true, sizeof change->given);
  kiln_mutex_lock(&tracer->lock);
  kiln_status *status = changes ? apply(tracer, model, change) : NULL;
  scope *s = find_scope(tracer, model);
  for (int i = 0; i < KILN_TRACE_SETTINGS; i++) out[i] = *value_in(tracer, s, i);
  kiln_mutex_unlock(&tracer->lock);
  return status;
}

bool kiln_trace_sample(kiln_tracer *tracer, const char *model) {
  if (!tracer || !atomic_load_explicit(&tracer->active, memory_order_relaxed)) return false;
  kiln_mutex_lock(&tracer->lock);
  scope *s = find_scope(tracer, model);
  /* Triton takes the last request of each round. A timeline starts with the first. */
  const bool is_taken =
      takes_traces(tracer, s) && (++s->requests - tracer->file.form->is_timeline) %
                                         (uint64_t)*value_in(tracer, s, KILN_TRACE_RATE) ==
                                     0;
  if (is_taken) {
    int64_t *left = value_in(tracer, s, KILN_TRACE_COUNT);
    *left -= *left > 0;
    update_active(tracer);
  }
  kiln_mutex_unlock(&tracer->lock);
  return is_taken;
}

void kiln_trace_write(kiln_tracer *tracer, const kiln_trace *trace) {
  kiln_mutex_lock(&tracer->lock);
  scope *s = find_scope(tracer, trace->model);
  kiln_status *status =
      kiln_trace_file_write(&tracer->file, trace, *value_in(tracer, s, KILN_TRACE_FREQUENCY));
  if (status) tracer->server.values[KILN_TRACE_ON] = 0;
  for (scope *each = tracer->server.next; status && each; each = each->next)
    each->values[KILN_TRACE_ON] = 0;
  update_active(tracer);
  kiln_mutex_unlock(&tracer->lock);
  if (status)
    kiln_log(&tracer->log, KILN_LOG_ERROR, "%s; tracing is now off", kiln_status_message(status));
  kiln_status_free(status);
}
