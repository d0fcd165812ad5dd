#include "graph/graph.h"

#include <string.h>

static kiln_status *start(void *argument) {
  kiln_graph *graph = argument;
  graph->symbols = kiln_symbols_create(graph->arena);
  return NULL;
}

kiln_status *kiln_graph_create(const kiln_allocator *allocator, kiln_graph **out) {
  *out = NULL;
  kiln_arena *arena;
  KILN_TRY(kiln_arena_create(allocator, &arena));
  kiln_graph *graph = kiln_arena_try_alloc(arena, 1, sizeof *graph);
  if (graph) graph->arena = arena;
  kiln_status *status = graph ? kiln_arena_guard(arena, start, graph) : kiln_out_of_memory();
  if (status)
    kiln_arena_destroy(arena);
  else
    *out = graph;
  return status;
}

void kiln_graph_release_constants(kiln_graph *graph) {
  for (size_t i = 0; i < graph->value_count; i++) kiln_buffer_release(graph->values[i]->buffer);
}

void kiln_graph_destroy(kiln_graph *graph) {
  for (kiln_graph *next; graph; graph = next) {
    next = graph->next;
    kiln_graph_release_constants(graph);
    kiln_arena_destroy(graph->arena);
  }
}

static const char *copy_name(kiln_graph *graph, const char *name) {
  return name ? kiln_arena_copy(graph->arena, name, strlen(name) + 1) : "";
}

/* ---- Values and their uses ---- */

kiln_value *kiln_graph_add_value(kiln_graph *graph, const char *name, const kiln_fact *fact) {
  kiln_value *value = KILN_NEW(graph->arena, kiln_value, 1);
  *value = (kiln_value){.name = name, .id = graph->value_count, .fact = *fact};
  KILN_APPEND(graph->arena, graph->values, graph->value_count, value);
  return value;
}

static void link_use(kiln_value *value, kiln_use *use) {
  use->previous = NULL;
  use->next = value->uses;
  if (use->next) use->next->previous = use;
  value->uses = use;
  value->use_count++;
}

static void unlink_use(kiln_value *value, kiln_use *use) {
  *(use->previous ? &use->previous->next : &value->uses) = use->next;
  if (use->next) use->next->previous = use->previous;
  value->use_count--;
}

static kiln_use *new_use(kiln_graph *graph, kiln_node *node, int index) {
  return kiln_arena_copy(graph->arena, &(kiln_use){.node = node, .index = index}, sizeof(kiln_use));
}

kiln_value *kiln_graph_add_input(kiln_graph *graph, const char *name, const kiln_fact *declared) {
  kiln_value *value = kiln_graph_add_value(graph, copy_name(graph, name), declared);
  const kiln_port port = {.name = value->name, .value = value, .declared = *declared};
  KILN_APPEND(graph->arena, graph->inputs, graph->input_count, port);
  return value;
}

void kiln_graph_add_output(kiln_graph *graph, const char *name, kiln_value *value,
                           const kiln_fact *declared) {
  const kiln_port port = {.name = copy_name(graph, name),
                          .value = value,
                          .declared = declared ? *declared : value->fact};
  link_use(value, new_use(graph, NULL, (int)graph->output_count));
  KILN_APPEND(graph->arena, graph->outputs, graph->output_count, port);
}

void kiln_port_add_alias(kiln_graph *graph, kiln_port *port, const char *name) {
  KILN_APPEND(graph->arena, port->aliases, port->alias_count, copy_name(graph, name));
}

void kiln_value_replace(kiln_graph *graph, kiln_value *value, kiln_value *replacement) {
  while (value != replacement && value->uses) {
    kiln_use *use = value->uses;
    unlink_use(value, use);
    link_use(replacement, use);
    *(use->node ? &use->node->inputs[use->index] : &graph->outputs[use->index].value) = replacement;
  }
}

/* ---- Constants ---- */

static kiln_value *new_constant(kiln_graph *graph, kiln_type type, const kiln_shape *shape,
                                const void *data) {
  return kiln_graph_add_value(graph, "constant",
                              &(kiln_fact){.type = type, .shape = *shape, .data = data});
}

kiln_value *kiln_graph_add_constant(kiln_graph *graph, kiln_type type, const kiln_shape *shape,
                                    kiln_buffer *buffer, size_t offset) {
  kiln_value *value = new_constant(graph, type, shape, (char *)kiln_buffer_data(buffer) + offset);
  value->buffer = kiln_buffer_retain(buffer);
  return value;
}

kiln_status *kiln_graph_new_constant(kiln_graph *graph, kiln_type type, const kiln_shape *shape,
                                     kiln_value **out, void **data) {
  *out = NULL;
  *data = NULL;
  if (!kiln_shape_known(shape))
    return kiln_errorf(KILN_INTERNAL, "a constant cannot have shape %s",
                       kiln_shape_label(shape).text);
  int64_t dims[KILN_MAX_RANK] = {0};
  for (int i = 0; i < shape->rank; i++) dims[i] = shape->dims[i].value;
  size_t bytes;
  KILN_TRY(kiln_tensor_bytes(type, dims, shape->rank, &bytes));
  /* The value comes first, so that the buffer always has an owner. */
  kiln_value *value = new_constant(graph, type, shape, NULL);
  KILN_TRY(kiln_buffer_create(kiln_arena_allocator(graph->arena), bytes, &value->buffer));
  value->fact.data = *data = kiln_buffer_data(value->buffer);
  *out = value;
  return NULL;
}

kiln_value *kiln_graph_add_ints(kiln_graph *graph, const int64_t *values, size_t count) {
  const kiln_shape shape = {1, {kiln_dim_of((int64_t)count)}};
  return new_constant(graph, KILN_INT64, &shape,
                      kiln_arena_copy(graph->arena, values, count * sizeof *values));
}

kiln_value *kiln_graph_add_scalar(kiln_graph *graph, kiln_type type, double value) {
  void *data = kiln_arena_alloc(graph->arena, 1, kiln_type_size(type));
  kiln_store_real(type, data, 0, value);
  return new_constant(graph, type, &(kiln_shape){0}, data);
}

/* ---- Nodes ---- */

static void link_node(kiln_node *node, kiln_node *before) {
  kiln_graph *graph = node->graph;
  node->next = before;
  node->previous = before ? before->previous : graph->last;
  *(node->previous ? &node->previous->next : &graph->first) = node;
  *(before ? &before->previous : &graph->last) = node;
  graph->node_count++;
}

static void unlink_node(kiln_node *node) {
  kiln_graph *graph = node->graph;
  *(node->previous ? &node->previous->next : &graph->first) = node->next;
  *(node->next ? &node->next->previous : &graph->last) = node->previous;
  graph->node_count--;
}

static void grow_inputs(kiln_node *node, int count) {
  kiln_value **inputs = KILN_NEW(node->graph->arena, kiln_value *, (size_t)count);
  kiln_use **uses = KILN_NEW(node->graph->arena, kiln_use *, (size_t)count);
  for (int i = 0; i < node->input_count; i++) {
    inputs[i] = node->inputs[i];
    uses[i] = node->input_uses[i];
  }
  node->inputs = inputs;
  node->input_uses = uses;
  node->input_count = count;
}

void kiln_node_set_input(kiln_node *node, int index, kiln_value *value) {
  if (index >= node->input_count) grow_inputs(node, index + 1);
  kiln_use **use = &node->input_uses[index];
  if (node->inputs[index]) unlink_use(node->inputs[index], *use);
  node->inputs[index] = value;
  if (!value) return;
  if (!*use) *use = new_use(node->graph, node, index);
  link_use(value, *use);
}

kiln_node *kiln_graph_add_node(kiln_graph *graph, kiln_node *before, const struct kiln_op *op,
                               const char *name, kiln_value *const *inputs, int input_count,
                               int output_count) {
  kiln_node *node = KILN_NEW(graph->arena, kiln_node, 1);
  *node = (kiln_node){
      .op = op, .name = copy_name(graph, name), .graph = graph, .output_count = output_count};
  grow_inputs(node, input_count);
  for (int i = 0; i < input_count; i++) kiln_node_set_input(node, i, inputs[i]);
  node->outputs = KILN_NEW(graph->arena, kiln_value *, (size_t)output_count);
  for (int i = 0; i < output_count; i++) {
    node->outputs[i] =
        kiln_graph_add_value(graph, node->name, &(kiln_fact){.shape.rank = KILN_UNKNOWN_RANK});
    node->outputs[i]->producer = node;
    node->outputs[i]->output_index = i;
  }
  link_node(node, before);
  return node;
}

void kiln_graph_remove_node(kiln_node *node) {
  for (int i = 0; i < node->input_count; i++)
    if (node->inputs[i]) unlink_use(node->inputs[i], node->input_uses[i]);
  unlink_node(node);
  node->graph = NULL;
}

void kiln_node_move(kiln_node *node, kiln_node *before) {
  if (node == before) return;
  unlink_node(node);
  link_node(node, before);
}

static bool has_source(const kiln_node *node, size_t among, const char *source) {
  for (size_t i = 0; i < among; i++)
    if (strcmp(node->sources[i], source) == 0) return true;
  return false;
}

void kiln_node_add_source(kiln_node *node, const char *name) {
  const char *copy = copy_name(node->graph, name);
  KILN_APPEND(node->graph->arena, node->sources, node->source_count, copy);
}

void kiln_node_absorb(kiln_node *node, const kiln_node *from) {
  const size_t own = node->source_count;
  for (size_t i = 0; i < from->source_count && node->source_count < KILN_MAX_SOURCES; i++)
    if (!has_source(node, own, from->sources[i]))
      KILN_APPEND(node->graph->arena, node->sources, node->source_count, from->sources[i]);
}

void kiln_graph_prune(kiln_graph *graph) {
  for (kiln_node *node = graph->last; node; node = node->previous) {
    bool needed = false;
    for (int i = 0; i < node->output_count; i++) needed |= node->outputs[i]->use_count > 0;
    if (!needed) kiln_graph_remove_node(node);
  }
  /* A fallback is read by its port, which counts as a use for this sweep alone. */
  for (size_t i = 0; i < graph->input_count; i++)
    if (graph->inputs[i].fallback) graph->inputs[i].fallback->use_count++;
  for (size_t i = 0; i < graph->value_count; i++) {
    kiln_value *value = graph->values[i];
    if (value->use_count > 0 || !value->buffer) continue;
    kiln_buffer_release(value->buffer);
    value->buffer = NULL;
    value->fact.data = NULL;
  }
  for (size_t i = 0; i < graph->input_count; i++)
    if (graph->inputs[i].fallback) graph->inputs[i].fallback->use_count--;
}
