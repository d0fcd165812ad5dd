/* The same passes for the graphs that nodes own. */
#include "graph/body.h"
#include "ops/control/control.h"
#include "passes/passes.h"

/* Constants that were computed outside become the body's own, so that it can fuse and pack them. */
static void drop_captures(kiln_node *node, int index) {
  const kiln_body body = kiln_body_of(node, index);
  for (int i = (int)body.graph->input_count; i-- > body.first_capture;) {
    kiln_value *inner = body.graph->inputs[i].value;
    const kiln_value *outer = node->inputs[body.first_input + i];
    if (inner->use_count && kiln_value_is_constant(outer))
      kiln_value_replace(body.graph, inner, kiln_graph_share_constant(body.graph, outer));
    if (inner->use_count) continue;
    kiln_graph_remove_input(body.graph, (size_t)i);
    kiln_node_remove_input(node, body.first_input + i);
  }
}

kiln_status *kiln_run_on_bodies(kiln_graph *graph, kiln_status *(*passes)(kiln_graph *body)) {
  for (kiln_node *node = graph->first; node; node = node->next) {
    for (int i = 0; i < KILN_MAX_BODIES; i++) {
      kiln_graph *body = kiln_body_of(node, i).graph;
      if (!body) continue;
      drop_captures(node, i);
      KILN_TRY_IN(passes(body), "in node '%s' (%s)", node->name, node->op->name);
      drop_captures(node, i);
    }
  }
  kiln_graph_prune(graph);
  return NULL;
}
