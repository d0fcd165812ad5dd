/* Function calls, and branches whose condition is known: both are inlined. */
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

static const onnx_graph *find_branch(const kiln_lowering *op, const char *name) {
  for (size_t i = 0; i < kiln_onnx_message_of(op)->n_attribute; i++)
    if (kiln_is(kiln_onnx_message_of(op)->attribute[i]->name, name))
      return kiln_onnx_message_of(op)->attribute[i]->g;
  return NULL;
}

static kiln_status *inline_branch(kiln_lowering *op) {
  double condition;
  if (!kiln_fact_scalar(&op->node.inputs[0]->fact, &condition))
    return kiln_unsupported(
        "If is supported only where constants and fixed sizes decide the condition, but this one "
        "depends on the inputs");
  const char *name = condition != 0 ? "then_branch" : "else_branch";
  const onnx_graph *branch = find_branch(op, name);
  if (!branch || branch->n_output < (size_t)op->node.output_count)
    return kiln_invalid("expected a %s with %d outputs", name, op->node.output_count);
  kiln_onnx_scope inner;
  KILN_TRY(enter(op, &inner));
  inner.outer = kiln_onnx_scope_of(op);
  KILN_TRY(
      kiln_import_spend(inner.import->base, branch->n_initializer + branch->n_sparse_initializer));
  KILN_TRY(kiln_onnx_declare_initializers(&inner, branch));
  KILN_TRY(kiln_onnx_convert(&inner, branch->node, branch->n_node));
  for (int i = 0; i < op->node.output_count; i++)
    KILN_TRY(kiln_onnx_look_up(&inner, branch->output[i]->name, &op->node.outputs[i]));
  return NULL;
}

static void lower_if(kiln_lowering *op) { kiln_failed(op, inline_branch(op)); }

const kiln_composite kiln_onnx_control_lowerings[] = {
    {{"If", 1, 1, KILN_VARIADIC,
      .attrs = KILN_ATTRS({"then_branch", KILN_ATTR_GRAPH}, {"else_branch", KILN_ATTR_GRAPH})},
     lower_if,
     ""},
    {{0}},
};
