/* The invariants that every importer and pass must keep. */
#include "graph/graph.h"

#define broken(...) kiln_errorf(KILN_INTERNAL, "broken graph: " __VA_ARGS__)

static bool use_reads(const kiln_graph *graph, const kiln_use *use, const kiln_value *value) {
  const kiln_node *node = use->node;
  if (!node)
    return (size_t)use->index < graph->output_count && graph->outputs[use->index].value == value;
  return node->graph == graph && kiln_node_input(node, use->index) == value &&
         node->input_uses[use->index] == use;
}

static kiln_status *verify_uses(const kiln_graph *graph, size_t reads) {
  size_t listed = 0;
  for (size_t i = 0; i < graph->value_count; i++) {
    const kiln_value *value = graph->values[i];
    size_t count = 0;
    for (const kiln_use *use = value->uses; use && count <= value->use_count; use = use->next) {
      if (!use_reads(graph, use, value))
        return broken("'%s' lists a use that does not read it", value->name);
      count++;
    }
    if (count != value->use_count) return broken("'%s' miscounts its uses", value->name);
    listed += count;
  }
  return listed == reads ? NULL : broken("%zu reads, but %zu listed uses", reads, listed);
}

static kiln_status *verify(const kiln_graph *graph, bool *ready) {
  for (size_t i = 0; i < graph->value_count; i++)
    ready[i] = kiln_value_is_constant(graph->values[i]);
  for (size_t i = 0; i < graph->input_count; i++) ready[graph->inputs[i].value->id] = true;

  size_t nodes = 0, reads = graph->output_count;
  const kiln_node *previous = NULL;
  for (const kiln_node *node = graph->first; node; previous = node, node = node->next, nodes++) {
    if (node->graph != graph || node->previous != previous)
      return broken("node '%s' is not linked into it", node->name);
    for (int i = 0; i < node->input_count; i++) {
      if (!node->inputs[i]) continue;
      if (!ready[node->inputs[i]->id])
        return broken("node '%s' reads '%s' before it is computed", node->name,
                      node->inputs[i]->name);
      reads++;
    }
    for (int i = 0; i < node->output_count; i++) {
      const kiln_value *output = node->outputs[i];
      if (output->producer != node || output->output_index != i)
        return broken("output %d of node '%s' names another producer", i, node->name);
      ready[output->id] = true;
    }
  }
  if (nodes != graph->node_count || graph->last != previous)
    return broken("it miscounts its nodes");
  for (size_t i = 0; i < graph->output_count; i++)
    if (!ready[graph->outputs[i].value->id])
      return broken("output '%s' is never computed", graph->outputs[i].name);
  return verify_uses(graph, reads);
}

kiln_status *kiln_graph_verify(const kiln_graph *graph) {
  const kiln_allocator *allocator = kiln_arena_allocator(graph->arena);
  bool *ready = kiln_alloc(allocator, graph->value_count);
  if (!ready) return kiln_out_of_memory();
  kiln_status *status = verify(graph, ready);
  kiln_free(allocator, ready, graph->value_count);
  return status;
}
