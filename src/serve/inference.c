#include "serve/inference.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/type.h"
#include "serve/classify.h"
#include "serve/datatype.h"

/* A timeline shows the steps of the ensembles that it shows. */
static void sample(kiln_inference *inference) {
  kiln_tracer *tracer = inference->served->engine->tracer;
  const bool is_timeline = tracer && kiln_tracer_form(tracer)->is_timeline;
  inference->sampled = (is_timeline && inference->parent && inference->parent->sampled) ||
                       kiln_trace_sample(tracer, inference->served->name);
  inference->ticket.trace = inference->sampled && is_timeline;
}

static kiln_trace trace_of(const kiln_inference *inference) {
  const kiln_served *served = inference->served;
  return (kiln_trace){served->name, served->number, inference->id, &inference->ticket.times};
}

/* The arena goes once the reply has been sent. */
static void write_timeline(const kiln_inference *inference) {
  kiln_trace trace = trace_of(inference);
  trace.wire = inference->wire;
  trace.sent_ns = kiln_now_ns();
  if (inference->ticket.status) trace.error = kiln_status_message(inference->ticket.status);
  if (!inference->rows) trace.error = "the request is not valid";
  kiln_ticket_add_to_trace(inference->stand_in ? inference->stand_in : &inference->ticket, &trace);
  kiln_trace_write(inference->served->engine->tracer, &trace);
}

static void record(kiln_inference *inference, kiln_outcome outcome) {
  const kiln_served *served = inference->served;
  kiln_timestamps *times = &inference->ticket.times;
  times->done = kiln_now_ns();
  kiln_statistics_request(served->statistics, outcome, inference->rows, times);
  if (!inference->sampled || inference->ticket.trace) return;
  const kiln_trace trace = trace_of(inference);
  kiln_trace_write(served->engine->tracer, &trace);
}

static void release(void *argument) {
  kiln_inference *inference = argument;
  if (!inference->rows) {
    sample(inference);
    record(inference, KILN_OUTCOME_INVALID);
  }
  if (inference->ticket.trace) write_timeline(inference);
  if (inference->stand_in) kiln_ticket_release(inference->stand_in);
  kiln_ticket_release(&inference->ticket);
}

kiln_inference *kiln_inference_create(kiln_arena *arena, const kiln_served *served) {
  const kiln_interface *interface = &served->interface;
  kiln_inference *inference = KILN_NEW(arena, kiln_inference, 1);
  inference->arena = arena;
  inference->served = served;
  inference->inputs = KILN_NEW(arena, kiln_tensor, interface->inputs.count);
  inference->wanted = KILN_NEW(arena, kiln_wanted, interface->outputs.count);
  inference->results = KILN_NEW(arena, kiln_tensor, interface->outputs.count);
  inference->ticket.times.received = kiln_now_ns();
  kiln_arena_defer(arena, release, inference);
  return inference;
}

static const char *inner_name(const kiln_port *port) {
  return port->tensor ? port->tensor->name : port->name;
}

static kiln_status *check_batch(kiln_inference *inference, const char *name, int64_t size) {
  const kiln_served *served = inference->served;
  const kiln_interface *interface = &served->interface;
  if (size > interface->batch_limit)
    return kiln_invalid("input '%s' has a batch of %" PRId64
                        ", but model '%s' has max_batch_size %" PRId64,
                        name, size, served->name, interface->batch_limit);
  if (inference->batch_input && inference->batch_size != size)
    return kiln_invalid("input '%s' has a batch of %" PRId64 ", but input '%s' has %" PRId64
                        "; they must be equal",
                        name, size, inference->batch_input, inference->batch_size);
  inference->batch_input = name;
  inference->batch_size = size;
  return NULL;
}

/* For a name that is no input's own. */
static const kiln_port *input_by_position(kiln_ports inputs, kiln_string name) {
  if (inputs.count == 1) return inputs.items;
  for (size_t i = 0; i < inputs.count; i++) {
    char numbered[32];
    const size_t size = (size_t)snprintf(numbered, sizeof numbered, "input%zu", i);
    if (size == name.size && !memcmp(numbered, name.data, size)) return &inputs.items[i];
  }
  return NULL;
}

kiln_status *kiln_inference_find_input(const kiln_inference *inference, kiln_string name,
                                       const kiln_port **out) {
  const kiln_served *served = inference->served;
  if ((*out = kiln_served_input(served, name))) return NULL;
  if (served->interface.takes_items && (*out = input_by_position(served->interface.inputs, name)))
    return NULL;
  return kiln_invalid("model '%s' has no input '%.*s'; it takes %s", served->name,
                      (int)KILN_MIN(name.size, 200), name.data,
                      kiln_ports_label(served->interface.inputs).text);
}

/* If `shape` is that of one item, gives the shape that the port takes it in. */
static bool fit_item(const kiln_inference *inference, const kiln_port *port, const int64_t *shape,
                     int rank, kiln_pattern *out) {
  const bool batched = inference->served->interface.batched;
  if (kiln_pattern_admits(&port->shape, shape, rank)) return false;
  *out = port->shape;
  if (batched) out->dims[0] = 1;
  if (batched && rank + 1 == out->rank) {
    kiln_pattern batch = *out;
    memcpy(batch.dims + 1, shape, (size_t)rank * sizeof *shape);
    if (kiln_pattern_admits(out, batch.dims, batch.rank)) {
      *out = batch;
      return true;
    }
  }
  return (inference->like_amd || rank == 1) &&
         kiln_same_element_count(out->dims, out->rank, shape, rank);
}

kiln_status *kiln_inference_add_input(kiln_inference *inference, const char *name, kiln_type type,
                                      const int64_t *shape, int rank, kiln_tensor **out) {
  const kiln_served *served = inference->served;
  const kiln_interface *interface = &served->interface;
  const kiln_port *port;
  KILN_TRY(kiln_inference_find_input(inference, (kiln_string){name, strlen(name)}, &port));
  kiln_tensor *tensor = *out = &inference->inputs[port - interface->inputs.items];
  if (tensor->name && interface->takes_items && strcmp(name, port->name) != 0)
    return kiln_invalid("input '%.200s' would be a second '%s'; send each item in its own request",
                        name, port->name);
  if (tensor->name) return kiln_invalid("input '%s' is given twice", name);
  if (type != port->type)
    return kiln_invalid("input '%s' has datatype %s, but model '%s' expects %s", name,
                        kiln_datatype_name(type), served->name, kiln_datatype_name(port->type));
  KILN_TRY_IN(kiln_tensor_bytes(type, shape, rank, &tensor->bytes), "input '%s'", name);

  kiln_pattern item;
  if (interface->takes_items && fit_item(inference, port, shape, rank, &item)) {
    shape = item.dims;
    rank = item.rank;
    inference->one_item = true;
  }
  const bool own_shape = port->reshape == KILN_RESHAPE_IMPLIED && rank == port->inner.rank;
  if (!own_shape && !kiln_pattern_admits(&port->shape, shape, rank))
    return kiln_invalid("input '%s' has shape %s, but model '%s' expects %s", name,
                        kiln_dims_label(shape, rank).text, served->name,
                        kiln_pattern_label(&port->shape).text);
  if (interface->batch_limit && rank && !port->unbatched)
    KILN_TRY(check_batch(inference, port->name, shape[0]));

  tensor->name = inner_name(port);
  tensor->type = type;
  tensor->rank = rank;
  memcpy(tensor->shape, shape, (size_t)rank * sizeof *shape);
  if (port->reshape && !own_shape) kiln_pattern_reshape(tensor, &port->shape, &port->inner);
  inference->own_shapes |= own_shape;
  return NULL;
}

kiln_status *kiln_inference_add_output(kiln_inference *inference, const char *name,
                                       size_t class_count) {
  const kiln_served *served = inference->served;
  const kiln_port *port = kiln_ports_find(served->interface.outputs, name);
  if (!port)
    return kiln_invalid("model '%s' has no output '%.200s'; it gives %s", served->name, name,
                        kiln_ports_label(served->interface.outputs).text);
  for (size_t i = 0; i < inference->wanted_count; i++)
    if (inference->wanted[i].port == port)
      return kiln_invalid("output '%s' is asked for twice", name);
  const kiln_type type = port->type;
  if (class_count && (type == KILN_BOOL || type == KILN_STRING))
    return kiln_invalid("output '%s' has datatype %s, but classification needs numbers", name,
                        kiln_datatype_name(type));
  inference->wanted[inference->wanted_count++] = (kiln_wanted){
      port, strcmp(name, port->name) != 0 ? kiln_arena_printf(inference->arena, "%s", name) : NULL,
      class_count};
  return NULL;
}

static size_t count_rows(const kiln_inference *inference) {
  const kiln_interface *interface = &inference->served->interface;
  for (size_t i = 0; interface->batched && i < interface->inputs.count; i++) {
    const kiln_tensor *input = &inference->inputs[i];
    if (input->name && input->rank && !interface->inputs.items[i].unbatched)
      return (size_t)KILN_MAX(input->shape[0], 1);
  }
  return 1;
}

static void on_done(void *user) {
  kiln_inference *inference = user;
  record(inference,
         inference->cached ? KILN_OUTCOME_CACHED : kiln_outcome_of(inference->ticket.status));
  inference->done(inference->user);
}

kiln_status *kiln_inference_submit(kiln_inference *inference, void (*done)(void *), void *user) {
  const kiln_served *served = inference->served;
  const kiln_interface *interface = &served->interface;
  const size_t rows = count_rows(inference);
  size_t given = 0;
  for (size_t i = 0; i < interface->inputs.count; i++) {
    const kiln_port *port = &interface->inputs.items[i];
    if (inference->inputs[i].name)
      inference->inputs[given++] = inference->inputs[i];
    else if (!port->optional)
      return kiln_invalid("input '%s' is missing; model '%s' expects it as %s %s", port->name,
                          served->name, kiln_datatype_name(port->type),
                          kiln_pattern_label(&port->shape).text);
  }
  if (!inference->wanted_count) {
    inference->wanted_count = interface->outputs.count;
    for (size_t i = 0; i < interface->outputs.count; i++)
      inference->wanted[i].port = &interface->outputs.items[i];
  }
  for (size_t i = 0; i < inference->wanted_count; i++)
    inference->results[i].name = inner_name(inference->wanted[i].port);

  kiln_ticket *ticket = &inference->ticket;
  ticket->inputs = inference->inputs;
  ticket->input_count = given;
  ticket->outputs = inference->results;
  ticket->output_count = inference->wanted_count;
  ticket->done = on_done;
  ticket->user = inference;
  inference->rows = rows;
  inference->done = done;
  inference->user = user;
  sample(inference);
  served->scheduler->submit(served->scheduler, inference);
  return NULL;
}

void kiln_inference_cancel(kiln_inference *inference) {
  kiln_scheduler *scheduler = inference->served->scheduler;
  scheduler->cancel(scheduler, inference);
}

size_t kiln_inference_output_bytes(const kiln_inference *inference, size_t index) {
  return inference->ticket.status ? 0 : inference->results[index].bytes;
}

static kiln_status *present(kiln_inference *inference, kiln_wanted wanted, kiln_tensor *result) {
  const kiln_port *port = wanted.port;
  result->name = wanted.alias ? wanted.alias : port->name;
  if (result->type != port->type && port->tensor && !port->tensor->type)
    return kiln_errorf(KILN_INTERNAL, "the model gave %s, but its config says %s",
                       kiln_type_name(result->type), kiln_type_name(port->type));
  if (port->reshape == KILN_RESHAPE_WRITTEN || (port->reshape && !inference->own_shapes)) {
    if (!kiln_pattern_admits(&port->inner, result->shape, result->rank))
      return kiln_errorf(KILN_INTERNAL, "the model gave shape %s, but its config reshapes %s",
                         kiln_dims_label(result->shape, result->rank).text,
                         kiln_pattern_label(&port->inner).text);
    kiln_pattern_reshape(result, &port->inner, &port->shape);
  }
  const kiln_interface *interface = &inference->served->interface;
  if (wanted.class_count)
    KILN_TRY(kiln_classify(inference->arena, port, interface->batched, wanted.class_count, result));
  const bool as_item = inference->one_item || (inference->like_amd && interface->takes_items);
  if (as_item && interface->batched && result->rank && result->shape[0] == 1)
    memmove(result->shape, result->shape + 1, (size_t)--result->rank * sizeof *result->shape);
  return NULL;
}

kiln_status *kiln_inference_collect(kiln_inference *inference) {
  if (inference->ticket.status) return kiln_status_clone(inference->ticket.status);
  for (size_t i = 0; i < inference->wanted_count; i++) {
    KILN_TRY_IN(present(inference, inference->wanted[i], &inference->results[i]), "output '%s'",
                inference->wanted[i].port->name);
  }
  return NULL;
}
