/* Adding nodes to the graph on behalf of one node of the file. */
#include "import/lower/composite.h"
#include "steps/list.h"

kiln_lowering kiln_lowering_of(kiln_import *import, kiln_graph *graph, const char *name,
                               const char *type) {
  return (kiln_lowering){.import = import,
                         .graph = graph,
                         .type = type,
                         .node = {.name = name, .graph = graph},
                         .placeholder = {.name = "", .fact.shape.rank = KILN_UNKNOWN_RANK}};
}

bool kiln_failed(kiln_lowering *op, kiln_status *status) {
  if (op->status)
    kiln_status_free(status);
  else if (status)
    op->status = kiln_status_wrap(status, "node '%s' (%s)", op->node.name, op->type);
  return op->status != NULL;
}

bool kiln_has_rank(kiln_lowering *op, const kiln_value *value, const char *role, int least,
                   int most) {
  const kiln_shape *shape = &value->fact.shape;
  if (shape->rank == KILN_UNKNOWN_RANK)
    kiln_failed(op, kiln_unsupported("the rank of %s must be known when the model loads", role));
  else if (shape->rank < least || shape->rank > most)
    kiln_failed(op,
                kiln_invalid("%s has shape %s; expected a rank of at %s %d", role,
                             kiln_shape_label(shape).text, shape->rank < least ? "least" : "most",
                             shape->rank < least ? least : most));
  return !op->status;
}

/* ---- Small tensors are computed at once: branches, sequences and ranks depend on them. ---- */

enum { MAX_EVALUATED_INPUTS = 16 };

/* How many elements it has; -1 unless it is small, not empty, and of numbers. */
static int small_count(const kiln_fact *fact) {
  if (!kiln_shape_known(&fact->shape) || fact->type == KILN_STRING) return -1;
  const kiln_view view = kiln_view_of(fact);
  const size_t count = kiln_view_count(&view);
  return count > 0 && count <= KILN_MAX_SYMBOLIC ? (int)count : -1;
}

static kiln_status *constant_like(kiln_graph *graph, const kiln_value *value, kiln_value **out,
                                  void **data) {
  return kiln_graph_new_constant(graph, value->fact.type, &value->fact.shape, out, data);
}

/* Sets `*out` to a constant if the node's one output can be known, and otherwise leaves it. */
static kiln_status *evaluate(const kiln_node *node, kiln_value **out) {
  const kiln_value *result = node->outputs[0];
  const int count = small_count(&result->fact);
  if (count < 0) return NULL;
  int64_t numbers[KILN_MAX_SYMBOLIC];
  void *data;
  if (kiln_fact_ints(&result->fact, numbers, KILN_MAX_SYMBOLIC) == count) {
    KILN_TRY(constant_like(node->graph, result, out, &data));
    for (int i = 0; i < count; i++)
      kiln_store_integer(result->fact.type, data, (size_t)i, numbers[i]);
    return NULL;
  }

  if (node->input_count > MAX_EVALUATED_INPUTS || !node->op->reference ||
      node->op == &kiln_op_dims || node->op == &kiln_op_nonce)
    return NULL;
  kiln_view in[MAX_EVALUATED_INPUTS] = {0};
  for (int i = 0; i < node->input_count; i++) {
    const kiln_value *input = node->inputs[i];
    if (!input) continue;
    if (!kiln_value_is_constant(input) || small_count(&input->fact) < 0) return NULL;
    in[i] = kiln_view_of(&input->fact);
  }
  KILN_TRY(constant_like(node->graph, result, out, &data));
  const kiln_view view = kiln_view_of(&(*out)->fact);
  return node->op->reference(
      &(kiln_call){node, in, &view, kiln_arena_allocator(node->graph->arena)});
}

/* ---- Nodes ---- */

static const kiln_op *find_operator(const char *type) {
  const kiln_op *const *const tables[] = {kiln_ops, kiln_step_ops};
  for (size_t i = 0; i < KILN_COUNT(tables); i++)
    for (const kiln_op *const *candidate = tables[i]; *candidate; candidate++)
      if (kiln_is((*candidate)->name, type)) return *candidate;
  return NULL;
}

/* NULL on failure. */
static const kiln_op *require_operator(kiln_lowering *op, const char *type) {
  const kiln_op *descriptor = find_operator(type);
  if (!descriptor) kiln_failed(op, kiln_unsupported("operator %s is not supported", type));
  return descriptor;
}

static kiln_node *begin(kiln_lowering *op, const kiln_op *descriptor, kiln_value *const *inputs,
                        int input_count, int output_count) {
  if (op->status) return NULL;
  const char *type = descriptor->name;
  if (descriptor->flags & KILN_OP_DYNAMIC) {
    kiln_value **in_graph = KILN_NEW(op->import->scratch, kiln_value *, (size_t)input_count);
    for (int i = 0; i < input_count; i++) in_graph[i] = kiln_sequence_in_graph(op, inputs[i]);
    inputs = in_graph;
  } else {
    kiln_expect_tensors(op, inputs, input_count);
  }
  const size_t cost = (size_t)input_count + (size_t)output_count + kiln_name_cost(op->node.name);
  if (kiln_failed(op, kiln_import_spend(op->import, cost))) return NULL;
  const bool principal = kiln_is(type, op->type);
  const char *name = principal
                         ? op->node.name
                         : kiln_arena_printf(op->import->scratch, "%s/%s", op->node.name, type);
  kiln_node *node =
      kiln_graph_add_node(op->graph, NULL, descriptor, name, inputs, input_count, output_count);
  kiln_node_add_source(node, op->node.name);
  return node;
}

static void finish(kiln_lowering *op, kiln_node *node, kiln_value **outputs, int count) {
  if (node) op->status = kiln_node_infer(node);
  for (int i = 0; i < count; i++)
    outputs[i] = node && !op->status ? node->outputs[i] : &op->placeholder;
  if (node && !op->status && count == 1 && kiln_failed(op, evaluate(node, outputs)))
    outputs[0] = &op->placeholder;
  if (node && !op->status) kiln_recover_ranks(op, node, outputs);
}

void kiln_build_node(kiln_lowering *op, const kiln_op *type, const kiln_attr *attrs,
                     kiln_value *const *inputs, int input_count, kiln_value **outputs,
                     int output_count) {
  kiln_node *node = begin(op, type, inputs, input_count, output_count);
  for (; node && attrs && attrs->name; attrs++) kiln_attr_set(node, attrs);
  finish(op, node, outputs, output_count);
}

/* The composite sees its own operands in `op->node`, and the caller's come back afterwards. */
static void build_composite(kiln_lowering *op, const kiln_composite *composite, kiln_node node) {
  const kiln_node outer = op->node;
  op->node = node;
  kiln_composite_lower(op, composite);
  op->node = outer;
}

void kiln_build_many(kiln_lowering *op, const char *type, const kiln_attr *attrs,
                     kiln_value *const *inputs, int input_count, kiln_value **outputs,
                     int output_count) {
  while (input_count > 0 && !inputs[input_count - 1]) input_count--;
  const kiln_composite *composite = kiln_composite_find(kiln_composites, type);
  if (!composite) {
    kiln_build_node(op, require_operator(op, type), attrs, inputs, input_count, outputs,
                    output_count);
    return;
  }
  kiln_arena *scratch = op->import->scratch;
  kiln_node node = {
      .name = op->node.name,
      .graph = op->graph,
      .inputs = kiln_arena_copy(scratch, inputs, (size_t)input_count * sizeof *inputs),
      .outputs = outputs,
      .input_count = input_count,
      .output_count = output_count};
  for (; attrs && attrs->name; attrs++) KILN_APPEND(scratch, node.attrs, node.attr_count, *attrs);
  for (int i = 0; i < output_count; i++) outputs[i] = NULL;
  build_composite(op, composite, node);
  for (int i = 0; op->status && i < output_count; i++) outputs[i] = &op->placeholder;
}

kiln_value *kiln_build(kiln_lowering *op, const char *type, const kiln_attr *attrs,
                       kiln_value *const *inputs, int input_count) {
  kiln_value *output;
  kiln_build_many(op, type, attrs, inputs, input_count, &output, 1);
  return output;
}

void kiln_build_as_is(kiln_lowering *op, const char *type) {
  const kiln_composite *composite = kiln_composite_find(kiln_composites, type);
  if (composite) {
    build_composite(op, composite, op->node);
    return;
  }
  kiln_node *node = begin(op, require_operator(op, type), op->node.inputs, op->node.input_count,
                          op->node.output_count);
  if (node) kiln_attr_copy_all(node, &op->node);
  finish(op, node, op->node.outputs, op->node.output_count);
}
