#include "ops/plugin/node.h"

#include "ops/registry.h"
#include "ops/window.h"

kiln_tensor kiln_tensor_of_fact(const char *name, const kiln_fact *fact) {
  kiln_tensor tensor = {name, fact->type, fact->shape.rank, .data = (void *)fact->data};
  for (int axis = 0; axis < tensor.rank; axis++)
    tensor.shape[axis] = kiln_dim_known(fact->shape.dims[axis]) ? fact->shape.dims[axis].value : -1;
  if (kiln_shape_known(&fact->shape)) {
    const kiln_view view = kiln_view_of(fact);
    tensor.bytes = kiln_view_bytes(&view);
  }
  return tensor;
}

static kiln_plugin_attribute describe_attribute(kiln_arena *arena, const kiln_attr *attr) {
  switch (attr->kind) {
    case KILN_ATTR_INT:
      return (kiln_plugin_attribute){attr->name, 1, .ints = &attr->integer};
    case KILN_ATTR_INTS:
      return (kiln_plugin_attribute){attr->name, attr->count, .ints = attr->ints};
    case KILN_ATTR_FLOAT:
      return (kiln_plugin_attribute){attr->name, 1, .floats = &attr->real};
    case KILN_ATTR_FLOATS:
      return (kiln_plugin_attribute){attr->name, attr->count, .floats = attr->floats};
    case KILN_ATTR_STRING:
      return (kiln_plugin_attribute){attr->name, 1, .text = attr->string};
    case KILN_ATTR_TENSOR: {
      const kiln_tensor tensor = kiln_tensor_of_fact(attr->name, attr->tensor);
      return (kiln_plugin_attribute){attr->name, 1,
                                     .tensor = kiln_arena_copy(arena, &tensor, sizeof tensor)};
    }
    default:
      return (kiln_plugin_attribute){attr->name};
  }
}

static const kiln_value *operand_of(const kiln_node *node, int index) {
  return index < node->input_count ? node->inputs[index] : node->outputs[index - node->input_count];
}

/* Leaves room for one more attribute. */
kiln_plugin_node kiln_describe_node(kiln_arena *arena, const kiln_node *node) {
  kiln_plugin_attribute *attributes = KILN_NEW(arena, kiln_plugin_attribute, node->attr_count + 1);
  for (size_t i = 0; i < node->attr_count; i++)
    attributes[i] = describe_attribute(arena, &node->attrs[i]);
  const int count = node->input_count + node->output_count;
  kiln_tensor *tensors = KILN_NEW(arena, kiln_tensor, (size_t)count);
  for (int i = 0; i < count; i++) {
    const kiln_value *value = operand_of(node, i);
    if (value) tensors[i] = kiln_tensor_of_fact(value->name, &value->fact);
  }
  return (kiln_plugin_node){node->name,
                            node->op->name,
                            attributes,
                            tensors,
                            tensors + node->input_count,
                            node->attr_count,
                            (size_t)node->input_count,
                            (size_t)node->output_count};
}

static void spell_out_pads(kiln_arena *arena, kiln_window window, kiln_plugin_node *node) {
  const kiln_window_axis axes[] = {window.depth, window.height, window.width};
  const size_t count = (size_t)node->inputs->rank - 2;
  int64_t *pads = KILN_NEW(arena, int64_t, 2 * count);
  for (size_t i = 0; i < count; i++) {
    pads[i] = (int64_t)axes[KILN_MAX_SPATIAL - count + i].pad_begin;
    pads[count + i] = (int64_t)axes[KILN_MAX_SPATIAL - count + i].pad_end;
  }
  const kiln_plugin_attribute *place = kiln_plugin_find(node, "pads");
  if (!place) place = &node->attributes[node->attribute_count++];
  *(kiln_plugin_attribute *)place = (kiln_plugin_attribute){"pads", 2 * count, pads};
}

kiln_plugin_node kiln_describe_call(kiln_arena *arena, const kiln_call *call) {
  const kiln_node *node = call->node;
  kiln_plugin_node described = kiln_describe_node(arena, node);
  kiln_tensor *tensors = (kiln_tensor *)described.inputs;
  for (int i = 0; i < node->input_count + node->output_count; i++) {
    if (!operand_of(node, i)) continue;
    const kiln_fact fact =
        kiln_fact_of(i < node->input_count ? &call->in[i] : &call->out[i - node->input_count]);
    tensors[i] = kiln_tensor_of_fact(tensors[i].name, &fact);
  }
  if (node->op == &kiln_op_conv)
    spell_out_pads(arena, kiln_window_of(call, &call->in[1]), &described);
  if (node->op == &kiln_op_conv_transpose)
    spell_out_pads(arena, kiln_transposed_window_of(call, &call->in[1]), &described);
  return described;
}

kiln_status *kiln_plugin_status(const char *name, kiln_plugin_error *error) {
  error->message[sizeof error->message - 1] = '\0';
  return kiln_errorf(error->code == KILN_OK ? KILN_INTERNAL : error->code, "%s: %s", name,
                     *error->message ? error->message : "it failed without saying why");
}
