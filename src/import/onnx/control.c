/* Function calls, and branches whose condition is known: both are inlined. */
#include "import/onnx/lower.h"

/* Keeps the names of deeply inlined nodes, and so the memory that they take, bounded. */
enum { MAX_PREFIX = 160 };

static kiln_status *enter(const kiln_onnx_op *op, kiln_onnx_scope *inner) {
  *inner = *op->scope;
  inner->names = (kiln_map){.arena = inner->import->scratch};
  if (++inner->depth <= KILN_ONNX_MAX_NESTING) return NULL;
  return kiln_invalid("functions and branches nest more than %d deep, or a function calls itself",
                      KILN_ONNX_MAX_NESTING);
}

static void pass_attributes(const kiln_onnx_op *op, const onnx_function *function,
                            kiln_map *arguments) {
  for (size_t i = 0; i < function->n_attribute_defaults; i++)
    kiln_onnx_put(arguments, function->attribute_defaults[i]->name,
                  function->attribute_defaults[i]);
  for (size_t i = 0; i < op->message->n_attribute; i++) {
    const onnx_attribute *given = kiln_onnx_resolve(op->scope, op->message->attribute[i]);
    if (given) kiln_onnx_put(arguments, op->message->attribute[i]->name, (void *)given);
  }
}

static kiln_status *open_call(const kiln_onnx_op *op, const onnx_function *function,
                              kiln_onnx_scope *inner) {
  const kiln_node *call = &op->node;
  KILN_TRY(enter(op, inner));
  if ((size_t)call->input_count > function->n_input ||
      (size_t)call->output_count > function->n_output)
    return kiln_invalid("has %d inputs and %d outputs; expected at most %zu and %zu",
                        call->input_count, call->output_count, function->n_input,
                        function->n_output);
  KILN_TRY(kiln_onnx_spend(inner->import, function->n_input + function->n_attribute_defaults +
                                              function->n_opset_import));
  KILN_TRY(kiln_onnx_find_opset(function->opset_import, function->n_opset_import, &inner->opset));
  inner->outer = NULL;
  inner->prefix = kiln_arena_printf(inner->import->scratch, "%.*s/", MAX_PREFIX, call->name);
  inner->arguments = (kiln_map){.arena = inner->import->scratch};
  pass_attributes(op, function, &inner->arguments);
  for (size_t i = 0; i < function->n_input; i++)
    KILN_TRY(kiln_onnx_define(inner, function->input[i], kiln_node_input(call, (int)i)));
  return NULL;
}

/* An inner node's error already carries the path of calls in its name, so it is not wrapped. */
void kiln_onnx_inline_call(kiln_onnx_op *op, const onnx_function *function) {
  kiln_onnx_scope inner;
  if (kiln_onnx_failed(op, open_call(op, function, &inner))) return;
  op->status = kiln_onnx_convert(&inner, function->node, function->n_node);
  for (int i = 0; i < op->node.output_count && !op->status; i++)
    if (kiln_onnx_wants(op, i))
      kiln_onnx_failed(op, kiln_onnx_look_up(&inner, function->output[i], &op->node.outputs[i]));
}

static const onnx_graph *find_branch(const kiln_onnx_op *op, const char *name) {
  for (size_t i = 0; i < op->message->n_attribute; i++)
    if (kiln_onnx_is(op->message->attribute[i]->name, name)) return op->message->attribute[i]->g;
  return NULL;
}

static kiln_status *inline_branch(kiln_onnx_op *op) {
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
  inner.outer = op->scope;
  KILN_TRY(kiln_onnx_spend(inner.import, branch->n_initializer + branch->n_sparse_initializer));
  KILN_TRY(kiln_onnx_declare_initializers(&inner, branch));
  KILN_TRY(kiln_onnx_convert(&inner, branch->node, branch->n_node));
  for (int i = 0; i < op->node.output_count; i++)
    KILN_TRY(kiln_onnx_look_up(&inner, branch->output[i]->name, &op->node.outputs[i]));
  return NULL;
}

static void lower_if(kiln_onnx_op *op) { kiln_onnx_failed(op, inline_branch(op)); }

const kiln_onnx_lowering kiln_onnx_control_lowerings[] = {
    {{"If", 1, 1, KILN_VARIADIC,
      .attrs = KILN_ATTRS({"then_branch", KILN_ATTR_GRAPH}, {"else_branch", KILN_ATTR_GRAPH})},
     lower_if},
    {{0}},
};
