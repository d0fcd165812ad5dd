/* Checks a request against its model. */
#include <inttypes.h>
#include <string.h>

#include "runtime/run.h"

enum { UNBOUND = -1, MOST_NAMES_LISTED = 32 };

/* The inputs of a graph, or its outputs. */
typedef struct side {
  const char *noun;
  const kiln_port *ports;
  size_t count;
  const kiln_map *by_name;
} side;

/* Consumes `problem`, and returns it with the names that the model has. */
static kiln_status *list_names(kiln_status *problem, const side *s) {
  kiln_text names = {0};
  for (size_t i = 0; i < KILN_MIN(s->count, MOST_NAMES_LISTED); i++)
    kiln_text_printf(
        &names, "%s'%s'%s", i ? ", " : "", s->ports[i].name,
        s->ports[i].fallback || s->ports[i].value->fact.is_optional ? " (optional)" : "");
  if (s->count > MOST_NAMES_LISTED)
    kiln_text_printf(&names, " and %zu more", s->count - MOST_NAMES_LISTED);
  kiln_status *status =
      kiln_invalid("%s: the model's %s%s %s", kiln_status_message(problem), s->noun,
                   s->count == 1 ? " is" : "s are", s->count ? kiln_text_string(&names) : "none");
  kiln_text_free(&names);
  kiln_status_free(problem);
  return status;
}

static kiln_status *find_port(const side *s, const char *name, size_t position, size_t *out) {
  *out = position;
  if (position < s->count && (!name || strcmp(name, s->ports[position].name) == 0)) return NULL;
  if (!name) return list_names(kiln_invalid("there is no %s number %zu", s->noun, position + 1), s);
  const kiln_port *port = kiln_map_get(s->by_name, name, strlen(name));
  if (!port) return list_names(kiln_invalid("unknown %s '%s'", s->noun, name), s);
  *out = (size_t)(port - s->ports);
  return NULL;
}

static kiln_status *check_alignment(const char *noun, const char *name, kiln_type type,
                                    const void *data) {
  const size_t size = type == KILN_STRING ? _Alignof(kiln_string) : kiln_type_size(type);
  if (size == 0 || (uintptr_t)data % size == 0) return NULL;
  return kiln_invalid("the data of %s '%s' is not aligned: %s needs a multiple of %zu bytes", noun,
                      name, kiln_type_name(type), size);
}

/* ---- Inputs ---- */

static bool fits(const kiln_shape *expected, const kiln_tensor *tensor) {
  if (expected->rank == KILN_UNKNOWN_RANK) return true;
  if (expected->rank != tensor->rank) return false;
  for (int axis = 0; axis < tensor->rank; axis++)
    if (kiln_dim_conflict(expected->dims[axis], kiln_dim_of(tensor->shape[axis]))) return false;
  return true;
}

static kiln_status *check_input(const kiln_port *port, const kiln_tensor *tensor) {
  const char *name = port->name;
  const kiln_fact *expected = &port->value->fact;
  const kiln_shape *shape = expected->item ? expected->item : &expected->shape;
  if (tensor->type != expected->type)
    return kiln_invalid("input '%s' has type %s, but the model expects %s", name,
                        kiln_type_name(tensor->type), kiln_type_name(expected->type));
  if (tensor->rank < 0 || tensor->rank > KILN_MAX_RANK)
    return kiln_invalid("input '%s' has rank %d: expected 0 to %d", name, tensor->rank,
                        KILN_MAX_RANK);
  if (!fits(shape, tensor))
    return kiln_invalid("input '%s' has shape %s, but the model expects %s", name,
                        kiln_dims_label(tensor->shape, tensor->rank).text,
                        kiln_shape_label(shape).text);
  size_t bytes;
  KILN_TRY_IN(kiln_tensor_bytes(tensor->type, tensor->shape, tensor->rank, &bytes), "input '%s'",
              name);
  if (tensor->bytes != bytes)
    return kiln_invalid("input '%s' has %zu bytes of data, but %s %s takes %zu", name,
                        tensor->bytes, kiln_type_name(tensor->type),
                        kiln_dims_label(tensor->shape, tensor->rank).text, bytes);
  if (!bytes) return NULL;
  if (!tensor->data) return kiln_invalid("the data of input '%s' is NULL", name);
  KILN_TRY(check_alignment("input", name, tensor->type, tensor->data));
  const kiln_string *strings = tensor->data;
  for (size_t i = 0; tensor->type == KILN_STRING && i < bytes / sizeof *strings; i++)
    if (strings[i].size && !strings[i].data)
      return kiln_invalid("the data of string %zu of input '%s' is NULL", i, name);
  return NULL;
}

static kiln_status *bind_input(kiln_run *run, size_t index, const kiln_tensor *tensor) {
  const kiln_port *port = &run->model->graph->inputs[index];
  kiln_input *input = &run->inputs[index];
  const bool is_sequence = port->value->fact.is_sequence;
  const bool is_empty = is_sequence && tensor->rank == KILN_NO_ITEMS;
  if (input->is_given && (!is_sequence || is_empty || !input->item_count))
    return kiln_invalid("input '%s' is given twice", port->name);
  input->is_given = true;
  if (is_empty) return NULL;
  KILN_TRY(check_input(port, tensor));
  kiln_datum *held = &input->tensor;
  if (is_sequence) {
    kiln_item *item = (kiln_item *)run->items.data + run->item_count++;
    *item = (kiln_item){index, input->item_count++};
    held = &item->tensor;
  }
  *held = (kiln_datum){{.type = tensor->type, .rank = tensor->rank, .data = tensor->data}, 1};
  memcpy(held->view.shape, tensor->shape, (size_t)tensor->rank * sizeof *tensor->shape);
  held->view.pitch = kiln_view_columns(&held->view);
  return NULL;
}

static kiln_status *refuse_disagreement(const kiln_run *run, size_t index, int axis) {
  const kiln_port *ports = run->model->graph->inputs;
  const kiln_dim dim = ports[index].value->fact.shape.dims[axis];
  for (size_t first = 0;; first++) {
    const kiln_shape *expected = &ports[first].value->fact.shape;
    for (int i = 0; i < expected->rank; i++) {
      if (!kiln_dim_equal(expected->dims[i], dim)) continue;
      const kiln_view *a = &run->inputs[first].tensor.view, *b = &run->inputs[index].tensor.view;
      return kiln_invalid("dimension '%s' is %" PRId64 " in input '%s' %s, but %" PRId64
                          " in input '%s' %s: the model expects them to be equal",
                          kiln_dim_label(dim).text, a->shape[i], ports[first].name,
                          kiln_dims_label(a->shape, a->rank).text, b->shape[axis],
                          ports[index].name, kiln_dims_label(b->shape, b->rank).text);
    }
  }
}

static kiln_status *bind_symbols(kiln_run *run) {
  const kiln_graph *graph = run->model->graph;
  const size_t symbol_count = kiln_symbols_count(graph->symbols);
  for (size_t i = 0; i < symbol_count; i++) run->bindings[i] = UNBOUND;
  for (size_t index = 0; index < graph->input_count; index++) {
    const kiln_shape *expected = &graph->inputs[index].value->fact.shape;
    for (int axis = 0; axis < expected->rank; axis++) {
      const int symbol = kiln_dim_symbol_index(expected->dims[axis]);
      if (symbol < 0) continue;
      const int64_t size = run->inputs[index].tensor.view.shape[axis];
      if (run->bindings[symbol] != UNBOUND && run->bindings[symbol] != size)
        return refuse_disagreement(run, index, axis);
      run->bindings[symbol] = size;
    }
  }
  return NULL;
}

static kiln_status *bind_inputs(kiln_run *run, const kiln_request *request) {
  const kiln_graph *graph = run->model->graph;
  const side inputs = {"input", graph->inputs, graph->input_count, &run->model->input_ports};
  bool has_sequence = false;
  for (size_t index = 0; index < inputs.count; index++) {
    run->inputs[index].is_given = false;
    run->inputs[index].item_count = 0;
    has_sequence |= inputs.ports[index].value->fact.is_sequence;
  }
  run->item_count = 0;
  if (has_sequence)
    KILN_TRY(
        kiln_block_fit(&run->model->blocks, &run->items, request->input_count * sizeof(kiln_item)));
  for (size_t i = 0, index; i < request->input_count; i++) {
    KILN_TRY(find_port(&inputs, request->inputs[i].name, i, &index));
    KILN_TRY(bind_input(run, index, &request->inputs[i]));
  }
  for (size_t index = 0; index < inputs.count; index++) {
    const kiln_port *port = &inputs.ports[index];
    if (run->inputs[index].is_given || port->value->fact.is_optional) continue;
    if (!port->fallback)
      return list_names(kiln_invalid("input '%s' is missing", port->name), &inputs);
    run->inputs[index].tensor = (kiln_datum){kiln_view_of(&port->fallback->fact), 1};
  }
  return bind_symbols(run);
}

/* ---- Outputs ---- */

static bool overlap(const kiln_tensor *a, const kiln_tensor *b) {
  const uintptr_t x = (uintptr_t)a->data, y = (uintptr_t)b->data;
  return x && y && a->bytes && b->bytes && (x < y ? y - x < a->bytes : x - y < b->bytes);
}

/* Outputs are written while inputs are still being read, and may hold intermediate results. */
static kiln_status *check_buffer(const kiln_request *request, const kiln_tensor *buffer,
                                 const kiln_tensor_info *info) {
  for (size_t i = 0; i < request->input_count; i++)
    if (overlap(buffer, &request->inputs[i]))
      return kiln_invalid("the buffer for output '%s' overlaps an input", info->name);
  for (const kiln_tensor *other = request->outputs; other < buffer; other++)
    if (overlap(buffer, other))
      return kiln_invalid("the buffer for output '%s' overlaps another output's", info->name);
  return check_alignment("output", info->name, info->type, buffer->data);
}

static kiln_status *bind_outputs(kiln_run *run, const kiln_request *request) {
  const kiln_model *model = run->model;
  const kiln_graph *graph = model->graph;
  const side outputs = {"output", graph->outputs, graph->output_count, &model->output_ports};
  memset(run->wanted, 0, outputs.count * sizeof *run->wanted);
  run->results = run->outputs;
  run->output_count = request->output_count ? request->output_count : outputs.count;
  for (size_t i = 0, index; i < run->output_count; i++) {
    static const kiln_tensor by_position;
    const kiln_tensor *asked = request->output_count ? &request->outputs[i] : &by_position;
    KILN_TRY(find_port(&outputs, asked->name, i, &index));
    const kiln_tensor_info *info = &model->signatures->outputs[index];
    if (run->wanted[index]) return kiln_invalid("output '%s' is asked for twice", info->name);
    if (asked->data) KILN_TRY(check_buffer(request, asked, info));
    run->wanted[index] = true;
    run->output_ports[i] = index;
    kiln_delivery *delivery = &run->deliveries[index];
    delivery->tensor = &run->outputs[i];
    delivery->buffer = asked->data;
    delivery->buffer_bytes = asked->bytes;
  }
  return NULL;
}

kiln_status *kiln_run_bind(kiln_run *run, const kiln_request *request) {
  if ((request->input_count && !request->inputs) || (request->output_count && !request->outputs))
    return kiln_invalid("the request has a count of tensors, but NULL for their array");
  KILN_TRY(bind_inputs(run, request));
  return bind_outputs(run, request);
}
