/* A recurrent layer that is spelled as a loop projects one step of its input in each iteration.
 * One product ahead of the loop does that for all steps, and reads the weights once. */
#include "passes/loops.h"

#include "graph/body.h"
#include "ops/control/control.h"
#include "ops/linear/list.h"
#include "passes/match.h"

/* What a value of the body is outside of it; NULL unless it is a capture. */
static kiln_value *captured(const kiln_node *loop, const kiln_body *body, const kiln_value *value) {
  for (size_t i = (size_t)body->first_capture; i < body->graph->input_count; i++)
    if (body->graph->inputs[i].value == value) return loop->inputs[body->first_input + (int)i];
  return NULL;
}

static bool holds(const kiln_value *value, kiln_dim size) {
  kiln_dim found;
  return value && kiln_fact_dims(&value->fact, &found, 1) == 1 && kiln_dim_equal(found, size);
}

/* Whether the loop counts to `steps`, and so is likely to read all of them. */
static bool counts_to(const kiln_node *loop, const kiln_body *body, kiln_dim steps) {
  for (const kiln_node *node = body->graph->first; node; node = node->next)
    if (node->op == &kiln_op_less &&
        (holds(node->inputs[1], steps) || holds(captured(loop, body, node->inputs[1]), steps)))
      return true;
  return holds(loop->inputs[KILN_LOOP_TRIP_COUNT], steps);
}

/* A loop may be there to avoid a result that is much larger than its input. */
static bool widens_little(const kiln_node *product) {
  enum { MOST_TIMES = 32 };
  const kiln_dim depth = kiln_size(product->inputs[0], -1);
  return kiln_dim_known(depth) &&
         kiln_size(product->outputs[0], -1).value / MOST_TIMES <= depth.value;
}

/* The Gather, if `node` multiplies one step of a captured tensor of rank 3 by constants. */
static kiln_node *projected_step(const kiln_node *loop, const kiln_body *body,
                                 const kiln_node *node) {
  if (!kiln_is_projection(node)) return NULL;
  const kiln_value *bias = kiln_node_input(node, KILN_BIAS_INPUT);
  kiln_node *gather = kiln_privately_made_by(node->inputs[0], &kiln_op_gather);
  if (!gather || kiln_rank(gather->inputs[0]) != 3 || kiln_rank(gather->inputs[1]) != 0 ||
      !kiln_value_is_constant(node->inputs[1]) || (bias && !kiln_value_is_constant(bias)) ||
      kiln_node_input(node, KILN_RESIDUAL_INPUT) || !widens_little(node))
    return NULL;
  const kiln_value *all = captured(loop, body, gather->inputs[0]);
  const int axis = kiln_axis_of(gather->inputs[0], kiln_attr_int(gather, "axis", 0));
  const bool fits = all && kiln_rank(all) == 3 && axis < 2;
  return fits && counts_to(loop, body, kiln_size(all, axis)) ? gather : NULL;
}

static kiln_status *hoist(kiln_node *loop, const kiln_body *body, kiln_node *product,
                          kiln_node *gather) {
  kiln_graph *graph = loop->graph;
  kiln_value *inputs[KILN_RESIDUAL_INPUT] = {captured(loop, body, gather->inputs[0])};
  const int count = kiln_node_input(product, KILN_BIAS_INPUT) ? 3 : 2;
  for (int i = 1; i < count; i++) inputs[i] = kiln_graph_share_constant(graph, product->inputs[i]);
  kiln_node *whole = kiln_graph_add_node(graph, loop, product->op, product->name, inputs, count, 1);
  whole->attrs = product->attrs;
  whole->attr_count = product->attr_count;
  kiln_node_absorb(whole, product);
  KILN_TRY(kiln_node_infer(whole));

  kiln_fact fact = {KILN_FLOAT32, *kiln_shape_in(gather->inputs[0])};
  fact.shape.dims[2] = kiln_size(product->outputs[0], -1);
  kiln_node_set_input(loop, loop->input_count, whole->outputs[0]);
  kiln_node_set_input(gather, 0, kiln_graph_add_input(body->graph, product->name, &fact));
  kiln_value_replace(body->graph, product->outputs[0], gather->outputs[0]);
  kiln_graph_remove_node(product);
  return kiln_node_infer(gather);
}

kiln_status *kiln_hoist_projections(kiln_graph *graph) {
  for (kiln_node *loop = graph->first; loop; loop = loop->next) {
    if (loop->op != &kiln_op_loop) continue;
    const kiln_body body = kiln_body_of(loop, 0);
    for (kiln_node *node = body.graph->first; node; node = node->next) {
      kiln_node *gather = projected_step(loop, &body, node);
      if (gather) KILN_TRY_IN(hoist(loop, &body, node, gather), "pass 'loops'");
    }
    kiln_graph_prune(body.graph);
  }
  return NULL;
}
