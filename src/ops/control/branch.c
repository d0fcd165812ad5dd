/* If and Loop. What their bodies take and give was worked out when those were built. */
#include "graph/join.h"
#include "ops/control/control.h"
#include "ops/registry.h"

const char *const kiln_branch_names[] = {"then_branch", "else_branch"};
const char *const kiln_branch_errors[] = {"then_error", "else_error"};

static kiln_graph *graph_of(const kiln_node *node, const char *name) {
  const kiln_attr *attr = kiln_attr_find(node, name);
  return attr ? attr->graph : NULL;
}

kiln_body kiln_body_of(const kiln_node *node, int index) {
  if (node->op == &kiln_op_loop && index == 0)
    return (kiln_body){graph_of(node, "body"), KILN_LOOP_INITIAL - 1, 1 + node->output_count};
  if (node->op != &kiln_op_if) return (kiln_body){0};
  kiln_graph *graph = graph_of(node, kiln_branch_names[index]);
  const bool is_last = graph && index == KILN_ELSE;
  return (kiln_body){graph, is_last ? node->input_count - (int)graph->input_count : 1};
}

static kiln_status *check_single(const kiln_fact *fact, const char *name, bool has_type,
                                 const char *type) {
  if (!kiln_fact_is_tensor(fact)) return kiln_invalid("%s is not a tensor", name);
  if (!has_type && fact->type != KILN_UNDEFINED)
    return kiln_invalid("%s has type %s; expected %s", name, kiln_type_name(fact->type), type);
  for (int axis = 0; axis < fact->shape.rank; axis++)
    if (kiln_dim_conflict(fact->shape.dims[axis], kiln_dim_of(1)))
      return kiln_invalid("%s has shape %s; expected one element", name,
                          kiln_shape_label(&fact->shape).text);
  return NULL;
}

kiln_status *kiln_check_condition(const kiln_fact *fact) {
  return check_single(fact, "the condition", fact->type == KILN_BOOL, "bool");
}

kiln_status *kiln_check_integer(const kiln_fact *fact, const char *name) {
  return check_single(fact, name, kiln_type_is_integer(fact->type), "an integer");
}

static kiln_status *infer_if(const kiln_infer *infer) {
  KILN_TRY(kiln_check_condition(infer->in[0]));
  const kiln_graph *a = kiln_body_of(infer->node, KILN_THEN).graph;
  const kiln_graph *b = kiln_body_of(infer->node, KILN_ELSE).graph;
  if (!a && !b) return kiln_invalid("has no branch");
  for (int i = 0; i < infer->node->output_count; i++)
    KILN_TRY_IN(kiln_fact_join(infer->arena, infer->symbols, &(a ? a : b)->outputs[i].declared,
                               &(b ? b : a)->outputs[i].declared, &infer->out[i]),
                "output %d", i);
  return NULL;
}

const kiln_op kiln_op_if = {
    .name = "If",
    .min_inputs = 1,
    .max_inputs = KILN_VARIADIC,
    .max_outputs = KILN_VARIADIC,
    .flags = KILN_CONTROL_FLAGS,
    .attrs = KILN_ATTRS({"then_branch", KILN_ATTR_GRAPH}, {"else_branch", KILN_ATTR_GRAPH},
                        {"then_error", KILN_ATTR_STRING}, {"else_error", KILN_ATTR_STRING}),
    .infer = infer_if,
};

static kiln_status *infer_loop(const kiln_infer *infer) {
  const kiln_graph *body = kiln_body_of(infer->node, 0).graph;
  if (!body) return kiln_invalid("has no body");
  KILN_TRY(kiln_check_integer(infer->in[KILN_LOOP_TRIP_COUNT], "the trip count"));
  KILN_TRY(kiln_check_condition(infer->in[KILN_LOOP_CONDITION]));
  KILN_TRY_IN(kiln_check_condition(&body->outputs[0].declared), "in the body");
  for (int i = 0; i < infer->node->output_count; i++) {
    const kiln_fact *carried = &body->inputs[1 + i].declared;
    KILN_TRY(kiln_fact_join(infer->arena, infer->symbols, carried, carried, &infer->out[i]));
  }
  return NULL;
}

const kiln_op kiln_op_loop = {
    .name = "Loop",
    .min_inputs = KILN_LOOP_INITIAL,
    .max_inputs = KILN_VARIADIC,
    .max_outputs = KILN_VARIADIC,
    .flags = KILN_CONTROL_FLAGS,
    .attrs = KILN_ATTRS({"body", KILN_ATTR_GRAPH}),
    .infer = infer_loop,
};
