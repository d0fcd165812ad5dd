/* Function calls, which are inlined, branches and optionals. */
#include "import/lower/control.h"

#include "import/onnx/node.h"

/* Keeps the names of deeply inlined nodes, and so the memory that they take, bounded. */
enum { MAX_PREFIX = 160 };

static kiln_status *enter(const kiln_lowering *op, kiln_onnx_scope *inner) {
  *inner = *kiln_onnx_scope_of(op);
  inner->names = (kiln_map){.arena = inner->import->base->scratch};
  if (++inner->depth <= KILN_MAX_NESTING) return NULL;
  return kiln_invalid("functions and branches nest more than %d deep, or a function calls itself",
                      KILN_MAX_NESTING);
}

static void pass_attributes(const kiln_lowering *op, const onnx_function *function,
                            kiln_map *arguments) {
  for (size_t i = 0; i < function->n_attribute_defaults; i++)
    kiln_name_put(arguments, function->attribute_defaults[i]->name,
                  function->attribute_defaults[i]);
  for (size_t i = 0; i < kiln_onnx_message_of(op)->n_attribute; i++) {
    const onnx_attribute *given =
        kiln_onnx_resolve(kiln_onnx_scope_of(op), kiln_onnx_message_of(op)->attribute[i]);
    if (given)
      kiln_name_put(arguments, kiln_onnx_message_of(op)->attribute[i]->name, (void *)given);
  }
}

static kiln_status *open_call(const kiln_lowering *op, const onnx_function *function,
                              kiln_onnx_scope *inner) {
  const kiln_node *call = &op->node;
  KILN_TRY(enter(op, inner));
  if ((size_t)call->input_count > function->n_input ||
      (size_t)call->output_count > function->n_output)
    return kiln_invalid("has %d inputs and %d outputs; expected at most %zu and %zu",
                        call->input_count, call->output_count, function->n_input,
                        function->n_output);
  KILN_TRY(kiln_import_spend(
      inner->import->base,
      function->n_input + function->n_attribute_defaults + function->n_opset_import));
  KILN_TRY(kiln_onnx_find_opset(function->opset_import, function->n_opset_import, &inner->opset));
  inner->outer = NULL;
  inner->prefix = kiln_arena_printf(inner->import->base->scratch, "%.*s/", MAX_PREFIX, call->name);
  inner->arguments = (kiln_map){.arena = inner->import->base->scratch};
  pass_attributes(op, function, &inner->arguments);
  for (size_t i = 0; i < function->n_input; i++)
    KILN_TRY(kiln_onnx_define(inner, function->input[i], kiln_node_input(call, (int)i)));
  return NULL;
}

/* An inner node's error already carries the path of calls in its name, so it is not wrapped. */
void kiln_onnx_inline_call(kiln_lowering *op, const onnx_function *function) {
  kiln_onnx_scope inner;
  if (kiln_failed(op, open_call(op, function, &inner))) return;
  op->status = kiln_onnx_convert(&inner, function->node, function->n_node);
  for (int i = 0; i < op->node.output_count && !op->status; i++)
    if (kiln_onnx_wants(op, i))
      kiln_failed(op, kiln_onnx_look_up(&inner, function->output[i], &op->node.outputs[i]));
}

/* NULL if it is absent. */
static const onnx_attribute *find_attribute(const kiln_lowering *op, const char *name) {
  const onnx_node *node = kiln_onnx_message_of(op);
  for (size_t i = 0; i < node->n_attribute; i++)
    if (kiln_is(node->attribute[i]->name, name))
      return kiln_onnx_resolve(kiln_onnx_scope_of(op), node->attribute[i]);
  return NULL;
}

const onnx_graph *kiln_onnx_find_graph(const kiln_lowering *op, const char *name) {
  const onnx_attribute *attribute = find_attribute(op, name);
  return attribute ? attribute->g : NULL;
}

static kiln_status *inline_graph(const kiln_lowering *op, const onnx_graph *graph,
                                 kiln_value *const *arguments, kiln_value **results, int count) {
  kiln_onnx_scope inner;
  KILN_TRY(enter(op, &inner));
  inner.outer = kiln_onnx_scope_of(op);
  KILN_TRY(kiln_import_spend(
      inner.import->base,
      graph->n_input + graph->n_output + graph->n_initializer + graph->n_sparse_initializer));
  KILN_TRY(kiln_onnx_declare_initializers(&inner, graph));
  for (size_t i = 0; arguments && i < graph->n_input; i++)
    KILN_TRY(kiln_onnx_define(&inner, graph->input[i]->name, arguments[i]));
  KILN_TRY(kiln_onnx_convert(&inner, graph->node, graph->n_node));
  for (int i = 0; i < count; i++) {
    KILN_TRY(kiln_onnx_look_up(&inner, graph->output[i]->name, &results[i]));
    if (!results[i])
      return kiln_invalid("'%s' is an optional value that was left out", graph->output[i]->name);
  }
  return NULL;
}

void kiln_onnx_inline_graph(kiln_lowering *op, const onnx_graph *graph,
                            kiln_value *const *arguments, kiln_value **results, int count) {
  if (!op->status) kiln_failed(op, inline_graph(op, graph, arguments, results, count));
}

static void build_branch(kiln_lowering *op, void *user, bool holds, kiln_value **results) {
  const onnx_graph *const *branches = user;
  kiln_onnx_inline_graph(op, branches[!holds], NULL, results, op->node.output_count);
}

static void lower_if(kiln_lowering *op) {
  static const char *const names[] = {"then_branch", "else_branch"};
  const onnx_graph *branches[KILN_COUNT(names)];
  for (size_t i = 0; i < KILN_COUNT(names); i++) {
    branches[i] = kiln_onnx_find_graph(op, names[i]);
    if (!branches[i] || branches[i]->n_output < (size_t)op->node.output_count)
      kiln_failed(op,
                  kiln_invalid("expected a %s with %d outputs", names[i], op->node.output_count));
  }
  kiln_build_if(op, op->node.inputs[0], build_branch, branches, op->node.outputs,
                op->node.output_count);
}

static void lower_optional(kiln_lowering *op) {
  op->node.outputs[0] = kiln_node_input(&op->node, 0);
  if (op->node.outputs[0]) return;
  const onnx_attribute *type = find_attribute(op, "type");
  kiln_fact fact = {0};
  const Kiln__Onnx__TensorType *tensor = kiln_onnx_unwrap(type ? type->tp : NULL, &fact);
  if (kiln_failed(
          op, tensor ? kiln_onnx_type(tensor->elem_type, &fact.type)
                     : kiln_invalid("expected an input, or the type of a tensor or of a sequence")))
    return;
  kiln_build_node(op, &kiln_op_optional_empty,
                  ATTRS(AS_INT("dtype", fact.type), AS_INT("sequence", fact.is_sequence)), NULL, 0,
                  op->node.outputs, 1);
}

const kiln_composite kiln_onnx_control_lowerings[] = {
    {{"If", 1, 1, KILN_VARIADIC,
      .attrs = KILN_ATTRS({"then_branch", KILN_ATTR_GRAPH}, {"else_branch", KILN_ATTR_GRAPH})},
     lower_if,
     "If"},
    {{"Optional", 0, 1, .attrs = KILN_ATTRS({"type", KILN_ATTR_GRAPH})},
     lower_optional,
     "",
     .takes_sequences = true},
    {{0}},
};
