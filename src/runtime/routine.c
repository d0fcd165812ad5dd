#include "runtime/routine.h"

#include "base/map.h"
#include "ops/control/control.h"
#include "ops/registry.h"

typedef struct search {
  kiln_routines found;
  kiln_map weights; /* by address: the number of the graph that was first seen to read them */
} search;

static void count_weights(search *s, const kiln_graph *graph, const kiln_value *value) {
  if (!kiln_value_is_constant(value)) return;
  const void *key = &value->fact.data;
  const kiln_graph *reader = kiln_map_get(&s->weights, key, sizeof key);
  if (reader && reader != graph) return;
  if (s->found.count > 1 || graph->is_body)
    kiln_map_put(&s->weights, key, sizeof key, (void *)graph);
  const kiln_view view = kiln_view_of(&value->fact);
  s->found.weight_bytes += kiln_view_bytes(&view);
}

static bool shapes_a_plan(const kiln_value *value) {
  for (const kiln_use *use = value->uses; use; use = use->next)
    if (use->node && !(use->node->op->flags & KILN_OP_DYNAMIC)) return true;
  return false;
}

static kiln_handover hand_over_inputs(const kiln_graph *graph) {
  kiln_handover handover = {KILN_NEW(graph->arena, kiln_carried, graph->input_count),
                            graph->input_count};
  for (size_t i = 0; i < graph->input_count; i++) {
    const kiln_value *value = graph->inputs[i].value;
    /* The top graph's outputs are computed in place, so their shapes always count. */
    const bool is_shaped =
        graph->is_body ? shapes_a_plan(value) : kiln_fact_is_tensor(&value->fact);
    handover.values[i] = (kiln_carried){value, is_shaped};
  }
  return handover;
}

static void add_routine(search *s, kiln_graph *graph, const kiln_node *owner) {
  kiln_routines *found = &s->found;
  graph->number = found->count;
  KILN_APPEND(graph->arena, found->list, found->count,
              ((kiln_routine){graph, owner, hand_over_inputs(graph)}));
  found->node_count += graph->node_count;
  found->most_operands = KILN_MAX(found->most_operands, kiln_most_operands(graph));
  for (const kiln_node *node = graph->first; node; node = node->next) {
    found->list[graph->number].reads_symbols |= node->op == &kiln_op_dims;
    for (int i = 0; i < KILN_MAX_BODIES; i++) {
      kiln_graph *body = kiln_body_of(node, i).graph;
      if (body) add_routine(s, body, node);
    }
  }
  for (size_t id = 0; id < graph->value_count; id++)
    if (graph->values[id]->use_count) count_weights(s, graph, graph->values[id]);
  for (size_t i = 0; i < graph->input_count; i++)
    count_weights(s, graph, graph->inputs[i].fallback);
}

kiln_routines kiln_find_routines(kiln_graph *graph) {
  search s = {.weights = {graph->arena}};
  add_routine(&s, graph, NULL);
  return s.found;
}
