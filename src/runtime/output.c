/* A run's outputs, in the caller's buffers or in the run's own. */
#include <string.h>

#include "runtime/run.h"

static kiln_tensor describe(const char *name, const kiln_view *view, void *data) {
  kiln_tensor tensor = {name, view->type, view->rank, .data = data, .bytes = kiln_view_bytes(view)};
  memcpy(tensor.shape, view->shape, (size_t)view->rank * sizeof *view->shape);
  return tensor;
}

kiln_status *kiln_output_prepare(kiln_run *run, size_t port, const kiln_view *view) {
  kiln_delivery *delivery = &run->deliveries[port];
  kiln_tensor *tensor = delivery->tensor;
  *tensor = describe(run->model->graph->outputs[port].name, view, delivery->buffer);
  KILN_TRY(kiln_check_run_bytes(kiln_run_bytes(run), tensor->bytes, run->model->max_run_bytes));
  run->output_bytes += tensor->bytes;
  if (!delivery->buffer) {
    KILN_TRY(kiln_block_fit(&run->model->blocks, &delivery->storage, tensor->bytes));
    tensor->data = delivery->storage.data;
  } else if (tensor->bytes > delivery->buffer_bytes) {
    return kiln_invalid("the buffer for output '%s' has %zu bytes, but %s %s takes %zu",
                        tensor->name, delivery->buffer_bytes, kiln_type_name(tensor->type),
                        kiln_dims_label(tensor->shape, tensor->rank).text, tensor->bytes);
  }
  delivery->held = (kiln_datum){*view, 1};
  delivery->held.view.data = tensor->data;
  return NULL;
}

/* Operators move strings without their characters, which may thus still be the caller's. */
static kiln_status *copy_characters(kiln_run *run, kiln_delivery *delivery) {
  kiln_string *strings = delivery->tensor->data;
  const size_t count = delivery->tensor->bytes / sizeof *strings;
  size_t bytes = 0;
  for (size_t i = 0; i < count; i++) bytes = kiln_size_add_saturated(bytes, strings[i].size);
  KILN_TRY(kiln_check_run_bytes(kiln_run_bytes(run), bytes, run->model->max_run_bytes));
  KILN_TRY(kiln_block_fit(&run->model->blocks, &delivery->characters, bytes));
  run->output_bytes += bytes;
  char *cursor = delivery->characters.data;
  for (size_t i = 0; i < count; cursor += strings[i++].size) {
    if (strings[i].size) memcpy(cursor, strings[i].data, strings[i].size);
    strings[i].data = cursor;
  }
  return NULL;
}

/* The items lie one after another, as one flat tensor. */
static kiln_status *copy_items(kiln_run *run, size_t port, const kiln_datum *sequence) {
  kiln_datum *const *items = kiln_datum_items(sequence);
  kiln_view flat = {run->model->signatures->outputs[port].type, 1};
  size_t count = 0;
  for (size_t i = 0; i < sequence->count; i++) {
    if (!items[i] || (i && items[i]->view.type != flat.type))
      return kiln_invalid("item %zu of output '%s' is not set, or differs in type", i,
                          run->model->graph->outputs[port].name);
    flat.type = items[i]->view.type;
    count = kiln_size_add_saturated(count, kiln_view_count(&items[i]->view));
  }
  flat.shape[0] = (int64_t)KILN_MIN(count, INT64_MAX / sizeof(kiln_string));
  KILN_TRY(kiln_output_prepare(run, port, &flat));
  char *cursor = run->deliveries[port].tensor->data;
  for (size_t i = 0; i < sequence->count; i++) {
    const size_t bytes = kiln_view_bytes(&items[i]->view);
    if (bytes) memcpy(cursor, items[i]->view.data, bytes);
    cursor += bytes;
  }
  return NULL;
}

static kiln_status *deliver(kiln_run *run, size_t port, const kiln_datum *held) {
  kiln_delivery *delivery = &run->deliveries[port];
  const kiln_tensor *tensor = delivery->tensor;
  if (held->is_sequence) {
    KILN_TRY(copy_items(run, port, held));
  } else if (held != &delivery->held) {
    KILN_TRY(kiln_output_prepare(run, port, &held->view));
    if (tensor->bytes) memcpy(tensor->data, held->view.data, tensor->bytes);
  }
  return tensor->type == KILN_STRING ? copy_characters(run, delivery) : NULL;
}

static kiln_register *register_of(const kiln_run *run, size_t port) {
  return &run->frames->registers[run->model->graph->outputs[port].value->id];
}

/* Lists a sequence as its items, and leaves out what is absent. Returns the end of the list. */
static kiln_tensor *list_output(const kiln_tensor *whole, const kiln_datum *held, kiln_tensor *to) {
  if (!held) return to;
  if (!held->is_sequence) *to++ = *whole;
  if (held->is_sequence && !held->count)
    *to++ = (kiln_tensor){whole->name, whole->type, KILN_NO_ITEMS};
  char *cursor = whole->data;
  for (size_t i = 0; i < held->count; i++, cursor += to++->bytes)
    *to = describe(whole->name, &kiln_datum_items(held)[i]->view, cursor);
  return to;
}

static kiln_status *list_outputs(kiln_run *run, size_t room) {
  KILN_TRY(kiln_check_run_bytes(kiln_run_bytes(run), room * sizeof(kiln_tensor),
                                run->model->max_run_bytes));
  KILN_TRY(kiln_block_fit(&run->model->blocks, &run->listing, room * sizeof(kiln_tensor)));
  kiln_tensor *end = run->results = run->listing.data;
  for (size_t i = 0; i < run->output_count; i++)
    end = list_output(&run->outputs[i], register_of(run, run->output_ports[i])->held, end);
  run->output_count = (size_t)(end - run->results);
  return NULL;
}

kiln_status *kiln_outputs_deliver(kiln_run *run) {
  const size_t count = run->output_count;
  size_t room = count;
  bool are_tensors = true;
  for (size_t i = 0; i < count; i++) {
    const kiln_datum *held = register_of(run, run->output_ports[i])->held;
    are_tensors &= held && !held->is_sequence;
    room += held ? held->count : 0;
    if (held) KILN_TRY(deliver(run, run->output_ports[i], held));
  }
  if (!are_tensors) KILN_TRY(list_outputs(run, room));
  for (size_t i = 0; i < count; i++) kiln_run_drop(run, register_of(run, run->output_ports[i]));
  run->frame = NULL;
  return NULL;
}
