#include "formats/trace_events.h"

#include <string.h>
#include <unistd.h>

/* A name is repeated in each of its layer's slices. */
enum { LONGEST_NAME = 200 };

static void open_event(kiln_json_writer *json, const char *phase, const char *category,
                       const char *name, uint64_t thread, uint64_t ns) {
  static _Thread_local int process; /* saves a system call */
  if (!process) process = getpid();
  kiln_json_begin_object(json, NULL);
  kiln_json_string(json, "ph", phase);
  kiln_json_string(json, "cat", category);
  kiln_json_string(json, "name", name);
  kiln_json_int(json, "pid", process);
  kiln_json_uint(json, "tid", thread ? thread : (uint64_t)process);
  kiln_json_double(json, "ts", (double)ns / 1e3);
}

void kiln_events_close(kiln_json_writer *json) {
  kiln_json_end_object(json);
  kiln_json_end_object(json);
}

void kiln_events_process(kiln_json_writer *json) {
  open_event(json, "M", "__metadata", "process_name", 0, 0);
  kiln_json_begin_object(json, "args");
  kiln_json_string(json, "name", "kiln");
  kiln_events_close(json);
}

/* Exporters' names are paths, whose ends tell them apart. */
static void add_name(kiln_text *text, const kiln_layer *layer) {
  const char *name = *layer->name ? layer->name : layer->op;
  const size_t size = strlen(name);
  if (size > LONGEST_NAME) {
    kiln_text_puts(text, "…");
    for (name += size - LONGEST_NAME; (*name & 0xc0) == 0x80;) name++;
  }
  kiln_text_puts(text, name);
}

static void write_slice(kiln_json_writer *json, const kiln_run *run, const kiln_slice *slice,
                        const char *model, kiln_text *name) {
  const kiln_layer *first = kiln_run_layer(run, slice->first_layer);
  const kiln_layer *last = kiln_run_layer(run, slice->last_layer);
  name->size = 0;
  add_name(name, first);
  if (first != last) {
    kiln_text_puts(name, " → ");
    add_name(name, last);
  }
  open_event(json, "X", "layer", kiln_text_string(name), slice->thread, slice->start_ns);
  kiln_json_double(json, "dur", (double)slice->duration_ns / 1e3);
  kiln_json_begin_object(json, "args");
  kiln_json_string(json, "model", model);
  kiln_json_string(json, "provider", last->provider);
  if (first == last) {
    kiln_json_string(json, "op", last->op);
    kiln_json_string(json, "kernel", last->kernel);
  } else {
    kiln_json_uint(json, "layers", slice->last_layer - slice->first_layer + 1);
  }
  kiln_json_string(json, "isa", last->isa);
  kiln_json_string(json, "precision", last->precision);
  kiln_json_string(json, "shape", kiln_dims_label(last->shape, last->rank).text);
  kiln_json_uint(json, "tiles", slice->tiles);
  kiln_events_close(json);
}

void kiln_events_slices(kiln_json_writer *json, const kiln_run *run, const char *model) {
  kiln_text name = {0};
  const kiln_slice *slice;
  for (size_t i = 0; (slice = kiln_run_slice(run, i)); i++)
    write_slice(json, run, slice, model, &name);
  json->text->failed |= name.failed;
  kiln_text_free(&name);
}

static void open_async(kiln_json_writer *json, const char *phase, uint64_t id, const char *name,
                       uint64_t ns) {
  open_event(json, phase, "request", name, 0, ns);
  kiln_json_uint(json, "id", id);
  kiln_json_begin_object(json, "args");
}

void kiln_events_begin(kiln_json_writer *json, uint64_t id, const char *name, uint64_t ns) {
  open_async(json, "b", id, name, ns);
}

void kiln_events_end(kiln_json_writer *json, uint64_t id, const char *name, uint64_t ns) {
  open_async(json, "e", id, name, ns);
  kiln_events_close(json);
}
