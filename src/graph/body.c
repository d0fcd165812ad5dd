#include "graph/body.h"

#include <string.h>

#include "base/map.h"

static void release_constants(void *body) { kiln_graph_release_constants(body); }

kiln_graph *kiln_graph_add_body(kiln_graph *outer) {
  kiln_graph *body = KILN_NEW(outer->arena, kiln_graph, 1);
  *body = (kiln_graph){.arena = outer->arena, .symbols = outer->symbols, .is_body = true};
  kiln_arena_defer(outer->arena, release_constants, body);
  return body;
}

kiln_value *kiln_graph_share_constant(kiln_graph *graph, const kiln_value *constant) {
  kiln_value *value = kiln_graph_add_value(graph, constant->name, &constant->fact);
  if (constant->buffer) value->buffer = kiln_buffer_retain(constant->buffer);
  return value;
}

void kiln_graph_remove_input(kiln_graph *graph, size_t index) {
  memmove(graph->inputs + index, graph->inputs + index + 1,
          (--graph->input_count - index) * sizeof *graph->inputs);
}

void kiln_node_remove_input(kiln_node *node, int index) {
  const int last = node->input_count - 1;
  for (int i = index; i < last; i++) kiln_node_set_input(node, i, node->inputs[i + 1]);
  kiln_node_set_input(node, last, NULL);
  node->input_count = last;
}

kiln_value *kiln_graph_add_argument(kiln_graph *graph, const kiln_fact *fact) {
  return kiln_graph_add_value(graph, "argument", fact);
}

void kiln_graph_truncate(kiln_graph *graph, const kiln_node *before) {
  while (graph->last != before) kiln_graph_remove_node(graph->last);
}

typedef struct move {
  kiln_outline *outline;
  kiln_graph *body;
  kiln_map twins; /* in the body, by the id outside */
} move;

static kiln_value *pair(move *m, const kiln_value *outer, kiln_value *twin) {
  kiln_map_put(&m->twins, &outer->id, sizeof outer->id, twin);
  return twin;
}

static kiln_value *twin_of(move *m, kiln_value *outer) {
  kiln_value *twin = kiln_map_get(&m->twins, &outer->id, sizeof outer->id);
  if (twin) return twin;
  if (kiln_value_is_constant(outer))
    return pair(m, outer, kiln_graph_share_constant(m->body, outer));
  kiln_outline *o = m->outline;
  o->captures =
      kiln_arena_grow(m->twins.arena, o->captures, (size_t)o->capture_count, sizeof outer);
  o->captures[o->capture_count++] = outer;
  kiln_fact fact = outer->fact;
  fact.data = NULL; /* an input with contents would pass for a constant */
  return pair(m, outer, kiln_graph_add_input(m->body, "", &fact));
}

static void move_node(move *m, const kiln_node *from) {
  kiln_value **inputs = KILN_NEW(m->twins.arena, kiln_value *, (size_t)from->input_count);
  for (int i = 0; i < from->input_count; i++)
    if (from->inputs[i]) inputs[i] = twin_of(m, from->inputs[i]);
  kiln_node *to = kiln_graph_add_node(m->body, NULL, from->op, from->name, inputs,
                                      from->input_count, from->output_count);
  to->attrs = from->attrs;
  to->attr_count = from->attr_count;
  to->sources = from->sources;
  to->source_count = from->source_count;
  for (int i = 0; i < from->output_count; i++) {
    to->outputs[i]->name = from->outputs[i]->name;
    pair(m, from->outputs[i], to->outputs[i])->fact = from->outputs[i]->fact;
  }
}

kiln_graph *kiln_graph_outline(kiln_arena *scratch, kiln_outline *outline) {
  kiln_graph *graph = outline->graph;
  move m = {outline, kiln_graph_add_body(graph), {scratch}};
  for (int i = 0; i < outline->argument_count; i++) {
    const kiln_value *argument = outline->arguments[i];
    pair(&m, argument, kiln_graph_add_input(m.body, "", &argument->fact));
  }
  const kiln_node *node = outline->before ? outline->before->next : graph->first;
  for (; node; node = node->next) move_node(&m, node);
  for (int i = 0; i < outline->result_count; i++)
    kiln_graph_add_output(m.body, "", twin_of(&m, outline->results[i]), NULL);
  kiln_graph_truncate(graph, outline->before);
  kiln_graph_prune(m.body);
  return m.body;
}
