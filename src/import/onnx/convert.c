/* The walk over a list of nodes: resolve names, choose how to translate, and name the results. */
#include "import/onnx/lower.h"

kiln_status *kiln_onnx_spend(kiln_onnx_import *import, size_t amount) {
  if (amount > import->budget)
    return kiln_errorf(KILN_RESOURCE_EXHAUSTED,
                       "the model's functions and sequences expand to too large a graph");
  import->budget -= amount;
  return NULL;
}

const kiln_onnx_lowering *kiln_onnx_find_lowering(const char *type) {
  static const kiln_onnx_lowering *const tables[] = {
      kiln_onnx_basic_lowerings, kiln_onnx_attention_lowerings, kiln_onnx_einsum_lowerings,
      kiln_onnx_sequence_lowerings, kiln_onnx_control_lowerings};
  for (size_t i = 0; i < KILN_COUNT(tables); i++)
    for (const kiln_onnx_lowering *entry = tables[i]; entry->lower; entry++)
      if (kiln_onnx_is(entry->signature.name, type)) return entry;
  return NULL;
}

/* Passes add inputs and attributes to standard operators, and rely on a file having none. */
static kiln_status *refuse_extensions(const kiln_node *node, const char *type) {
  static const char *const reserved[] = {"activation", "channels_last", "input_relu", "transB"};
  for (size_t a = 0; a < node->attr_count; a++)
    for (size_t i = 0; i < KILN_COUNT(reserved); i++)
      if (strncmp(node->attrs[a].name, reserved[i], strlen(reserved[i])) == 0)
        return kiln_unsupported("attribute '%s' is not supported", node->attrs[a].name);
  const int most = kiln_onnx_is(type, "MatMul") ? 2
                   : kiln_onnx_is(type, "Conv") ? 3
                                                : KILN_VARIADIC;
  return node->input_count > most
             ? kiln_invalid("has %d inputs; expected at most %d", node->input_count, most)
             : NULL;
}

static void translate(kiln_onnx_op *op) {
  kiln_node *node = &op->node;
  const char *type = kiln_onnx_current_name(op->message->op_type);
  const kiln_onnx_lowering *lowering = kiln_onnx_find_lowering(type);
  if (op->scope->opset == 0)
    kiln_onnx_failed(op, kiln_invalid("the model does not say which opset it uses"));
  for (int i = 0; i < node->input_count; i++)
    if (kiln_onnx_sequence_of(node->inputs[i]) && !(lowering && lowering->takes_sequences))
      kiln_onnx_failed(op, kiln_invalid("input %d is a sequence; expected a tensor", i));
  if (kiln_onnx_failed(op, kiln_onnx_read_attributes(op))) return;

  if (lowering) {
    node->op = &lowering->signature;
    op->status = kiln_node_check(node);
    if (!op->status) lowering->lower(op);
  } else if (!kiln_onnx_failed(op, refuse_extensions(node, type))) {
    kiln_onnx_upgrade(op);
    if (!node->outputs[0]) kiln_onnx_build_as_is(op, type);
  }
}

/* Without the optional ones at the end that are left out. */
static int count_named(char *const *names, size_t count) {
  while (count > 0 && !*names[count - 1]) count--;
  return (int)count;
}

static size_t cost_of(const onnx_node *node) {
  size_t cost = 1 + kiln_onnx_name_cost(node->name) + kiln_onnx_name_cost(node->op_type) +
                kiln_onnx_name_cost(node->domain) + kiln_onnx_name_cost(node->overload);
  for (size_t i = 0; i < node->n_input; i++) cost += 1 + kiln_onnx_name_cost(node->input[i]);
  for (size_t i = 0; i < node->n_output; i++) cost += 1 + kiln_onnx_name_cost(node->output[i]);
  return cost + node->n_attribute;
}

static kiln_status *read_operands(kiln_onnx_op *op) {
  const onnx_node *message = op->message;
  kiln_onnx_import *import = op->scope->import;
  kiln_node *node = &op->node;
  KILN_TRY(kiln_onnx_spend(import, cost_of(message)));
  node->input_count = count_named(message->input, message->n_input);
  /* The number of Split's outputs is an argument, whether or not they are named. */
  node->output_count = kiln_onnx_is(message->op_type, "Split")
                           ? (int)message->n_output
                           : count_named(message->output, message->n_output);
  node->inputs = KILN_NEW(import->scratch, kiln_value *,
                          (size_t)KILN_MAX(node->input_count, KILN_ONNX_MIN_INPUT_ROOM));
  node->outputs = KILN_NEW(import->scratch, kiln_value *, (size_t)KILN_MAX(node->output_count, 1));
  for (int i = 0; i < node->input_count; i++)
    if (*message->input[i])
      KILN_TRY(kiln_onnx_look_up(op->scope, message->input[i], &node->inputs[i]));
  /* A function's optional input that its caller left out. */
  while (node->input_count > 0 && !node->inputs[node->input_count - 1]) node->input_count--;
  return node->output_count ? NULL : kiln_invalid("has no outputs; expected at least one");
}

static kiln_status *name_outputs(kiln_onnx_op *op, size_t first_new_id) {
  for (int i = 0; i < op->node.output_count; i++) {
    if (!kiln_onnx_wants(op, i)) continue;
    const char *name = op->message->output[i];
    kiln_value *value = op->node.outputs[i];
    if (value && value->id >= first_new_id)
      value->name = kiln_arena_printf(op->graph->arena, "%s%s", op->scope->prefix, name);
    KILN_TRY(kiln_onnx_define(op->scope, name, value));
  }
  return NULL;
}

static kiln_status *convert_node(kiln_onnx_scope *scope, const onnx_node *message) {
  kiln_onnx_import *import = scope->import;
  const char *name = *message->name                             ? message->name
                     : message->n_output && *message->output[0] ? message->output[0]
                                                                : message->op_type;
  kiln_onnx_op op = {
      .node = {.name = kiln_arena_printf(import->scratch, "%s%s", scope->prefix, name),
               .graph = import->graph},
      .message = message,
      .scope = scope,
      .graph = import->graph,
      .placeholder = {.name = "", .fact.shape.rank = KILN_UNKNOWN_RANK},
  };
  if (kiln_onnx_failed(&op, read_operands(&op))) return op.status;
  const size_t first_new_id = import->graph->value_count;
  const onnx_function *function = kiln_onnx_callee(import, message);
  if (function)
    kiln_onnx_inline_call(&op, function);
  else
    translate(&op);
  if (!op.status) kiln_onnx_failed(&op, name_outputs(&op, first_new_id));
  return op.status;
}

kiln_status *kiln_onnx_convert(kiln_onnx_scope *scope, onnx_node **nodes, size_t count) {
  kiln_onnx_import *import = scope->import;
  if (!kiln_onnx_recall(&import->sorted, nodes)) {
    KILN_TRY(kiln_onnx_sort(import->scratch, nodes, count));
    kiln_onnx_remember(&import->sorted, nodes, nodes);
  }
  for (size_t i = 0; i < count; i++) KILN_TRY(convert_node(scope, nodes[i]));
  return NULL;
}
