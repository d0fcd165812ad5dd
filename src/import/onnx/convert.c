/* The walk over a list of nodes: resolve names, choose how to translate, and name the results. */
#include "import/onnx/node.h"
#include "ops/plugin/custom.h"

/* Passes add inputs and attributes to standard operators, and rely on a file having none. */
static kiln_status *refuse_extensions(const kiln_node *node, const char *type) {
  static const char *const reserved[] = {"activation", "channels_last",   "in_pixels",
                                         "input_relu", "mask_broadcasts", "transB"};
  if (kiln_is(type, "GroupedMatMul")) return NULL; /* its transB is standard */
  /* A composite's signature refuses what it does not know. */
  if (kiln_composite_find(kiln_composites, type) && !kiln_is(type, "Attention")) return NULL;
  for (size_t a = 0; a < node->attr_count; a++)
    for (size_t i = 0; i < KILN_COUNT(reserved); i++)
      if (strncmp(node->attrs[a].name, reserved[i], strlen(reserved[i])) == 0)
        return kiln_unsupported("attribute '%s' is not supported", node->attrs[a].name);
  const int most = kiln_is(type, "MatMul") ? 2 : kiln_is(type, "Conv") ? 3 : KILN_VARIADIC;
  return node->input_count > most
             ? kiln_invalid("has %d inputs; expected at most %d", node->input_count, most)
             : NULL;
}

static void build_custom(kiln_lowering *op, const kiln_custom_operator *custom) {
  kiln_node *node = &op->node;
  op->import->has_custom_operators = true;
  const kiln_op *descriptor = kiln_custom_op(op->graph->arena, op->import->operators, custom, node);
  op->type = descriptor->name;
  kiln_build_node(op, descriptor, kiln_attrs_except(op, NULL), node->inputs, node->input_count,
                  node->outputs, node->output_count);
}

static void translate(kiln_lowering *op) {
  const char *type = kiln_onnx_current_name(op->type);
  const char *domain = kiln_onnx_message_of(op)->domain;
  if (kiln_onnx_scope_of(op)->opset == 0 && kiln_onnx_standard(domain))
    kiln_failed(op, kiln_invalid("the model does not say which opset it uses"));
  if (kiln_failed(op, kiln_onnx_read_attributes(op))) return;
  const kiln_composite *own = kiln_onnx_find_lowering(domain, op->type);
  const kiln_custom_operator *custom = kiln_custom_find(op->import->operators, domain, op->type);
  if (own) {
    kiln_composite_lower(op, own);
  } else if (custom && !kiln_onnx_knows(domain, op->type)) {
    build_custom(op, custom);
  } else if (!kiln_failed(op, refuse_extensions(&op->node, type))) {
    kiln_onnx_upgrade(op);
    if (!op->node.outputs[0]) kiln_build_as_is(op, type);
  }
}

/* Without the optional ones at the end that are left out. */
static int count_named(char *const *names, size_t count) {
  while (count > 0 && !*names[count - 1]) count--;
  return (int)count;
}

static size_t cost_of(const onnx_node *node) {
  size_t cost = 1 + kiln_name_cost(node->name) + kiln_name_cost(node->op_type) +
                kiln_name_cost(node->domain) + kiln_name_cost(node->overload);
  for (size_t i = 0; i < node->n_input; i++) cost += 1 + kiln_name_cost(node->input[i]);
  for (size_t i = 0; i < node->n_output; i++) cost += 1 + kiln_name_cost(node->output[i]);
  return cost + node->n_attribute;
}

static kiln_status *read_operands(kiln_lowering *op) {
  const onnx_node *message = kiln_onnx_message_of(op);
  kiln_onnx_import *import = kiln_onnx_scope_of(op)->import;
  kiln_node *node = &op->node;
  KILN_TRY(kiln_import_spend(import->base, cost_of(message)));
  node->input_count = count_named(message->input, message->n_input);
  /* The number of Split's outputs is an argument, whether or not they are named. */
  node->output_count = kiln_is(message->op_type, "Split")
                           ? (int)message->n_output
                           : count_named(message->output, message->n_output);
  node->inputs = KILN_NEW(import->base->scratch, kiln_value *,
                          (size_t)KILN_MAX(node->input_count, KILN_ONNX_MIN_INPUT_ROOM));
  node->outputs =
      KILN_NEW(import->base->scratch, kiln_value *, (size_t)KILN_MAX(node->output_count, 1));
  for (int i = 0; i < node->input_count; i++)
    if (*message->input[i])
      KILN_TRY(kiln_onnx_look_up(kiln_onnx_scope_of(op), message->input[i], &node->inputs[i]));
  /* A function's optional input that its caller left out. */
  while (node->input_count > 0 && !node->inputs[node->input_count - 1]) node->input_count--;
  return node->output_count ? NULL : kiln_invalid("has no outputs; expected at least one");
}

static kiln_status *name_outputs(kiln_lowering *op, size_t first_new_id) {
  for (int i = 0; i < op->node.output_count; i++) {
    if (!kiln_onnx_wants(op, i)) continue;
    const char *name = kiln_onnx_message_of(op)->output[i];
    kiln_value *value = op->node.outputs[i];
    if (value && value->id >= first_new_id)
      value->name =
          kiln_arena_printf(op->graph->arena, "%s%s", kiln_onnx_scope_of(op)->prefix, name);
    KILN_TRY(kiln_onnx_define(kiln_onnx_scope_of(op), name, value));
  }
  return NULL;
}

static kiln_status *convert_node(kiln_onnx_scope *scope, const onnx_node *message) {
  kiln_onnx_import *import = scope->import;
  const char *name = *message->name                             ? message->name
                     : message->n_output && *message->output[0] ? message->output[0]
                                                                : message->op_type;
  name = kiln_arena_printf(import->base->scratch, "%s%s", scope->prefix, name);
  kiln_lowering op = kiln_lowering_of(import->base, import->graph, name, message->op_type);
  op.source = &(kiln_onnx_site){message, scope};
  if (kiln_failed(&op, read_operands(&op))) return op.status;
  const size_t first_new_id = import->graph->value_count;
  const onnx_function *function = kiln_onnx_callee(import, message);
  if (function)
    kiln_onnx_inline_call(&op, function);
  else
    translate(&op);
  if (!op.status) kiln_failed(&op, name_outputs(&op, first_new_id));
  return op.status;
}

kiln_status *kiln_onnx_convert(kiln_onnx_scope *scope, onnx_node **nodes, size_t count) {
  kiln_onnx_import *import = scope->import;
  if (!kiln_recall(&import->sorted, nodes)) {
    KILN_TRY(kiln_onnx_sort(import->base->scratch, nodes, count));
    kiln_remember(&import->sorted, nodes, nodes);
  }
  for (size_t i = 0; i < count; i++) KILN_TRY(convert_node(scope, nodes[i]));
  return NULL;
}
