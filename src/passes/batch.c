/* Proves that the rows of a batch are independent. The shape rules run again with one symbol on
 * every free first axis, and each operator's hook follows the rows through its node. */
#include "ops/registry.h"
#include "passes/passes.h"
#include "passes/proof.h"

enum { MOST_VALUES_IN_BODIES = 1 << 18 };

static const kiln_fact *fact_of(const kiln_proof *p, const kiln_value *value) {
  return p->values[value->id] ? &p->values[value->id]->fact : &value->fact;
}

static kiln_batched batched_of(const kiln_proof *p, const kiln_value *value) {
  return value && p->values[value->id] ? p->values[value->id]->batched : (kiln_batched){0};
}

kiln_traced kiln_proof_recall(const kiln_proof *p, const kiln_value *value) {
  return (kiln_traced){*fact_of(p, value), batched_of(p, value)};
}

void kiln_proof_record(kiln_proof *p, const kiln_value *value, const kiln_fact *fact,
                       kiln_batched batched) {
  p->values[value->id] =
      kiln_arena_copy(p->graph->arena, &(kiln_traced){*fact, batched}, sizeof(kiln_traced));
}

unsigned kiln_proof_batch_axes(const kiln_proof *p, const kiln_shape *shape) {
  unsigned axes = 0;
  for (int axis = 0; axis < shape->rank; axis++)
    if (kiln_dim_involves(shape->dims[axis], p->size)) axes |= 1u << axis;
  return axes;
}

/* ---- Inputs ---- */

static bool has_rows(const kiln_shape *shape) {
  return shape->rank > 0 && kiln_dim_symbol_index(shape->dims[0]) >= 0;
}

static void name_batch(kiln_proof *p) {
  const kiln_graph *graph = p->graph;
  for (const kiln_port *in = graph->inputs; in && in < graph->inputs + graph->input_count; in++) {
    const kiln_shape *shape = &in->value->fact.shape;
    for (int axis = 0; axis < shape->rank; axis++) {
      const int symbol = kiln_dim_symbol_index(shape->dims[axis]);
      if (symbol < 0) continue;
      if (axis == 0 && kiln_dim_known(p->size)) p->size = shape->dims[0];
      if (axis == 0)
        p->renamed[symbol] = p->size;
      else if (kiln_dim_known(p->renamed[symbol]))
        p->renamed[symbol] = shape->dims[axis];
    }
  }
}

static const char *trace_input(kiln_proof *p, const kiln_port *port) {
  kiln_fact fact = port->value->fact;
  if (fact.shape.rank == KILN_UNKNOWN_RANK) return "has no declared rank";
  const bool rows = has_rows(&fact.shape);
  if (rows && port->fallback) return "has a free first axis, but also a default value";
  for (int axis = 0; axis < fact.shape.rank; axis++)
    fact.shape.dims[axis] =
        kiln_dim_substitute(p->graph->symbols, fact.shape.dims[axis], p->renamed);
  if (kiln_proof_batch_axes(p, &fact.shape) > 1)
    return "has the batch's size on another axis than its first";
  kiln_proof_record(
      p, port->value, &fact,
      (kiln_batched){rows ? KILN_BATCH_ROWS : KILN_BATCH_SHARED, .outer = kiln_dim_of(1)});
  return NULL;
}

/* ---- Nodes ---- */

static bool reads(const kiln_batching *b, kiln_batch_role role) {
  for (int i = 0; i < b->node->input_count; i++)
    if (b->from[i].role == role) return true;
  return false;
}

static bool reads_only_shared(const kiln_batching *b) {
  return !reads(b, KILN_BATCH_ROWS) && !reads(b, KILN_BATCH_SIZES);
}

/* Contents that are expressions tell for themselves whether they involve the batch. An unknown
 * among them hides that, unless it is a size of a tensor. */
static bool trace_sizes(kiln_proof *p, const kiln_batching *b) {
  const kiln_node *node = b->node;
  for (int i = 0; i < node->output_count; i++) {
    kiln_fact fact = b->out[i];
    kiln_dim sizes[KILN_MAX_SYMBOLIC];
    const int count = fact.symbolic ? kiln_fact_dims(&fact, sizes, KILN_MAX_SYMBOLIC) : -1;
    if (count < 0) return false;
    kiln_batch_role role = KILN_BATCH_SHARED;
    for (int k = 0; k < count; k++) {
      if (node->op == &kiln_op_dims)
        sizes[k] = kiln_dim_substitute(b->symbols, sizes[k], p->renamed);
      if (kiln_dim_involves(sizes[k], p->size)) role = KILN_BATCH_SIZES;
      if (!kiln_dim_evaluable(sizes[k]) && node->op != &kiln_op_shape &&
          (node->op == &kiln_op_dims || !reads_only_shared(b)))
        return false;
    }
    fact.symbolic = kiln_arena_copy(p->graph->arena, sizes, (size_t)count * sizeof *sizes);
    kiln_proof_record(p, node->outputs[i], &fact, (kiln_batched){role});
  }
  return true;
}

/* Finds the one axis on which all outputs have a multiple of the batch's size. */
static bool find_batch_axis(const kiln_proof *p, kiln_batching *b) {
  const unsigned axes = kiln_proof_batch_axes(p, &b->out->shape);
  if (__builtin_popcount(axes) != 1) return false;
  b->axis = __builtin_ctz(axes);
  const kiln_dim size = b->out->shape.dims[b->axis];
  for (int i = 1; i < b->node->output_count; i++)
    if (kiln_proof_batch_axes(p, &b->out[i].shape) != axes ||
        !kiln_dim_equal(b->out[i].shape.dims[b->axis], size))
      return false;
  kiln_dim places;
  return kiln_batch_per_row(b, size, &places);
}

static bool ask_operator(const kiln_batching *b) {
  const kiln_op *op = b->node->op;
  if (op->batch) return op->batch(b);
  if (op->flags & KILN_OP_RESHAPE) return kiln_batch_reshape(b);
  return op->flags & KILN_OP_ELEMENTWISE && kiln_batch_elementwise(b);
}

static bool keeps_rows_apart(const kiln_proof *p, kiln_batching *b) {
  if (!find_batch_axis(p, b)) return false;
  *b->result = (kiln_batched){KILN_BATCH_ROWS, b->axis};
  if (!ask_operator(b) || kiln_symbols_take_fault(b->symbols)) return false;
  if (kiln_dim_is(b->result->outer, 0)) b->result->outer = kiln_dim_of(1);
  for (int i = 0; i < b->node->input_count; i++)
    if (b->from[i].role != KILN_BATCH_SHARED && !b->vouched[i]) return false;
  return true;
}

static const char *objection(const kiln_batching *b) {
  for (int i = 0; i < b->node->input_count; i++)
    if (!kiln_dim_is(b->from[i].positions.step, 0)) return "uses a row's place in the batch";
  const bool sizes_are_data =
      b->node->op->flags & KILN_OP_ELEMENTWISE || !reads(b, KILN_BATCH_ROWS);
  if (reads(b, KILN_BATCH_SIZES) && sizes_are_data) return "uses the batch's size as data";
  return "may mix the rows of a batch";
}

static const char *trace_node(kiln_proof *p, const kiln_node *node) {
  kiln_arena *arena = p->graph->arena;
  const size_t inputs = (size_t)node->input_count;
  const kiln_fact **in = KILN_NEW(arena, const kiln_fact *, inputs);
  kiln_fact *out = KILN_NEW(arena, kiln_fact, (size_t)node->output_count);
  kiln_batched *from = KILN_NEW(arena, kiln_batched, inputs), result = {0};
  for (size_t i = 0; i < inputs; i++) {
    in[i] = node->inputs[i] ? fact_of(p, node->inputs[i]) : NULL;
    from[i] = batched_of(p, node->inputs[i]);
  }
  kiln_status *status = kiln_op_infer(&(kiln_infer){
      .node = node, .arena = arena, .symbols = p->graph->symbols, .in = in, .out = out});
  if (status) {
    kiln_status_free(status);
    return "does not accept inputs whose first axes are equal";
  }

  kiln_batching b = {node,
                     p->graph->symbols,
                     p->size,
                     in,
                     out,
                     from,
                     .result = &result,
                     KILN_NEW(arena, bool, inputs)};
  if (node->op->flags & KILN_OP_ANY_RANK) return kiln_prove_holder(p, &b) ? NULL : objection(&b);
  if (trace_sizes(p, &b)) return NULL;
  if ((!inputs || !reads_only_shared(&b)) && !keeps_rows_apart(p, &b)) return objection(&b);
  for (int i = 0; i < node->output_count; i++)
    kiln_proof_record(p, node->outputs[i], &out[i], result);
  return NULL;
}

/* Marks, by the id of their first output, the nodes that serve only the conditions of Require. */
static const bool *find_checks(const kiln_graph *graph) {
  bool *checks = KILN_NEW(graph->arena, bool, graph->value_count);
  for (const kiln_node *node = graph->last; node; node = node->previous) {
    bool only = true, any = false;
    for (int i = 0; i < node->output_count; i++) {
      for (const kiln_use *use = node->outputs[i]->uses; use; use = use->next, any = true)
        only = only && use->node &&
               (checks[use->node->outputs[0]->id] ||
                (use->node->op == &kiln_op_require && use->index == 1));
    }
    checks[node->outputs[0]->id] = only && any;
  }
  return checks;
}

const char *kiln_prove_nodes(kiln_proof *p) {
  const bool *checks = find_checks(p->graph);
  for (const kiln_node *node = p->graph->first; node; node = node->next) {
    if (checks[node->outputs[0]->id]) continue;
    const char *why = NULL;
    if (node->op != &kiln_op_if && node->op != &kiln_op_loop)
      why = trace_node(p, node);
    else if (!kiln_prove_bodies(p, node, &why) && why)
      return why;
    else if (!p->values[node->outputs[0]->id])
      why = "may not treat all rows of a batch alike";
    if (why)
      return kiln_arena_printf(p->graph->arena, "node '%s' (%s) %s", node->name, node->op->name,
                               why);
  }
  return NULL;
}

/* ---- The whole ---- */

static const char *check_output(const kiln_proof *p, const kiln_value *value) {
  const kiln_batched batched = batched_of(p, value);
  if (batched.role != KILN_BATCH_ROWS || !kiln_dim_equal(fact_of(p, value)->shape.dims[0], p->size))
    return "does not have the batch as its first axis";
  return kiln_dim_is(batched.positions.step, 0) ? NULL : "tells a row's place in the batch";
}

const char *kiln_batch_dependence(kiln_graph *graph) {
  kiln_arena *arena = graph->arena;
  kiln_proof p = {graph, .renamed = KILN_NEW(arena, kiln_dim, kiln_symbols_count(graph->symbols)),
                  .values = KILN_NEW(arena, kiln_traced *, graph->value_count),
                  .budget = &(size_t){MOST_VALUES_IN_BODIES}};
  name_batch(&p);
  for (const kiln_port *in = graph->inputs; in && in < graph->inputs + graph->input_count; in++) {
    const char *why = trace_input(&p, in);
    if (why) return kiln_arena_printf(arena, "input '%s' %s", in->name, why);
  }
  if (kiln_dim_known(p.size)) return "no input has a free first axis";
  const char *obstacle = kiln_prove_nodes(&p);
  if (obstacle) return obstacle;
  for (const kiln_port *out = graph->outputs; out && out < graph->outputs + graph->output_count;
       out++) {
    const char *why = check_output(&p, out->value);
    if (why) return kiln_arena_printf(arena, "output '%s' %s", out->name, why);
  }
  return NULL;
}
