/* A run's outputs, in the caller's buffers or in the run's own. */
#include <string.h>

#include "runtime/run.h"

kiln_status *kiln_output_prepare(kiln_run *run, const kiln_result *result) {
  const kiln_graph *graph = run->model->graph;
  const kiln_view *view = &result->operand.view;
  kiln_delivery *delivery = &run->deliveries[result->port];
  kiln_tensor *tensor = delivery->tensor;
  *tensor = (kiln_tensor){.name = graph->outputs[result->port].name,
                          .type = view->type,
                          .rank = view->rank,
                          .data = delivery->buffer,
                          .bytes = kiln_view_bytes(view)};
  memcpy(tensor->shape, view->shape, sizeof tensor->shape);
  if (!delivery->buffer) {
    KILN_TRY(kiln_block_fit(&run->model->blocks, &delivery->storage, tensor->bytes));
    tensor->data = delivery->storage.data;
  } else if (tensor->bytes > delivery->buffer_bytes) {
    return kiln_invalid("the buffer for output '%s' has %zu bytes, but %s %s takes %zu",
                        tensor->name, delivery->buffer_bytes, kiln_type_name(tensor->type),
                        kiln_dims_label(tensor->shape, tensor->rank).text, tensor->bytes);
  }
  run->bases[kiln_output_base(graph, result->port)] = tensor->data;
  return NULL;
}

/* Operators move strings without their characters, which may thus still be the caller's. */
static kiln_status *copy_characters(kiln_run *run, kiln_delivery *delivery) {
  kiln_string *strings = delivery->tensor->data;
  const size_t count = delivery->tensor->bytes / sizeof *strings;
  size_t bytes = 0;
  for (size_t i = 0; i < count; i++) bytes = kiln_size_add_saturated(bytes, strings[i].size);
  KILN_TRY(kiln_check_run_bytes(run->used_bytes + run->characters.used, bytes,
                                run->model->max_run_bytes));
  KILN_TRY(kiln_block_fit(&run->model->blocks, &delivery->characters, bytes));
  run->used_bytes += bytes;
  char *cursor = delivery->characters.data;
  for (size_t i = 0; i < count; cursor += strings[i++].size) {
    if (strings[i].size) memcpy(cursor, strings[i].data, strings[i].size);
    strings[i].data = cursor;
  }
  return NULL;
}

kiln_status *kiln_output_deliver(kiln_run *run, const kiln_result *result) {
  kiln_delivery *delivery = &run->deliveries[result->port];
  const kiln_tensor *tensor = delivery->tensor;
  const void *computed = kiln_run_address(run, &result->operand);
  if (computed != tensor->data) memcpy(tensor->data, computed, tensor->bytes);
  run->wanted[result->port] = false;
  return tensor->type == KILN_STRING ? copy_characters(run, delivery) : NULL;
}
