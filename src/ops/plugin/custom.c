#include "ops/plugin/custom.h"

#include "ops/batch.h"
#include "ops/plugin/node.h"

enum { MOST_OPERANDS = 256 };

typedef struct custom_op {
  kiln_op op;
  const char *plugin;
  const kiln_custom_operator *custom;
} custom_op;

const kiln_custom_operator *kiln_custom_find(const kiln_plugin *plugin, const char *domain,
                                             const char *type) {
  const kiln_custom_operator *each = plugin ? plugin->operators->custom : NULL;
  for (; each && each->type; each++)
    if (strcmp(each->domain, domain) == 0 && strcmp(each->type, type) == 0) return each;
  return NULL;
}

/* The negative number that stands for a symbolic size. No small sum or multiple of these is one of
 * them, so a rule that computes with them gives a size that is merely unknown. */
static int64_t stand_in(int input, int axis) {
  const int64_t place = input * KILN_MAX_RANK + axis;
  return -((INT64_C(1) << 24) + place * 4096);
}

/* Equal sizes have the stand-in of the first. */
static int64_t number_of(const kiln_infer *infer, kiln_dim dim) {
  if (kiln_dim_known(dim)) return dim.value;
  for (int i = 0; i < infer->node->input_count; i++)
    for (int axis = 0; infer->in[i] && axis < infer->in[i]->shape.rank; axis++)
      if (kiln_dim_equal(infer->in[i]->shape.dims[axis], dim)) return stand_in(i, axis);
  return -1;
}

static kiln_dim dim_of(const kiln_infer *infer, int64_t number) {
  if (number >= 0) return kiln_dim_of(number);
  for (int i = 0; i < infer->node->input_count; i++)
    for (int axis = 0; infer->in[i] && axis < infer->in[i]->shape.rank; axis++)
      if (number == stand_in(i, axis)) return infer->in[i]->shape.dims[axis];
  return kiln_dim_unknown(infer->symbols);
}

static kiln_status *read_output(const kiln_infer *infer, const kiln_tensor *tensor, int index) {
  if (tensor->rank < 0 || tensor->rank > KILN_MAX_RANK || !kiln_type_size(tensor->type) ||
      tensor->type == KILN_STRING)
    return kiln_errorf(KILN_INTERNAL, "it has type %d and rank %d", tensor->type, tensor->rank);
  kiln_fact *out = &infer->out[index];
  *out = (kiln_fact){tensor->type, {tensor->rank}};
  for (int axis = 0; axis < tensor->rank; axis++)
    out->shape.dims[axis] = dim_of(infer, tensor->shape[axis]);

  /* The passes have relied on what the rule said at load. */
  const kiln_fact *earlier = &infer->node->outputs[index]->fact;
  if (!infer->bindings || earlier->shape.rank == KILN_UNKNOWN_RANK) return NULL;
  bool agrees = out->type == earlier->type && out->shape.rank == earlier->shape.rank;
  for (int axis = 0; agrees && axis < tensor->rank; axis++)
    agrees = !kiln_dim_conflict(out->shape.dims[axis], earlier->shape.dims[axis]);
  if (agrees) return NULL;
  return kiln_errorf(KILN_INTERNAL, "it is %s %s, but was %s %s at load", kiln_type_name(out->type),
                     kiln_shape_label(&out->shape).text, kiln_type_name(earlier->type),
                     kiln_shape_label(&earlier->shape).text);
}

static kiln_status *custom_infer(const kiln_infer *infer) {
  const custom_op *self = infer->node->op->variant;
  const kiln_plugin_node node = kiln_describe_node(infer->arena, infer->node);
  kiln_tensor *inputs = (kiln_tensor *)node.inputs, *outputs = (kiln_tensor *)node.outputs;
  for (size_t i = 0; i < node.input_count; i++) {
    if (!infer->in[i]) continue;
    inputs[i] = kiln_tensor_of_fact(inputs[i].name, infer->in[i]);
    for (int axis = 0; axis < inputs[i].rank; axis++)
      inputs[i].shape[axis] = number_of(infer, infer->in[i]->shape.dims[axis]);
  }
  memset(outputs, 0, node.output_count * sizeof *outputs);
  kiln_plugin_error error = {0};
  if (!self->custom->shape(&node, outputs, &error)) return kiln_plugin_status(self->plugin, &error);
  for (int i = 0; i < infer->node->output_count; i++)
    KILN_TRY_IN(read_output(infer, &outputs[i], i), "%s gave a bad shape for output %d",
                self->plugin, i);
  return NULL;
}

static bool custom_batch(const kiln_batching *b) {
  const custom_op *self = b->node->op->variant;
  const uint32_t rows = self->custom->row_inputs;
  for (int i = 0; i < KILN_MIN(b->node->input_count, 32); i++)
    if (rows >> i & 1 && !kiln_batch_along(b, i, 0)) return false;
  return rows && b->axis == 0;
}

const kiln_op *kiln_custom_op(kiln_arena *arena, const kiln_plugin *plugin,
                              const kiln_custom_operator *custom, const kiln_node *node) {
  kiln_attr_spec *attrs = KILN_NEW(arena, kiln_attr_spec, node->attr_count + 1);
  for (size_t i = 0, count = 0; i < node->attr_count; i++)
    if (node->attrs[i].kind != KILN_ATTR_GRAPH)
      attrs[count++] = (kiln_attr_spec){kiln_arena_printf(arena, "%s", node->attrs[i].name),
                                        node->attrs[i].kind};
  custom_op *self = KILN_NEW(arena, custom_op, 1);
  *self = (custom_op){{.name = kiln_arena_printf(arena, "%s.%s", custom->domain, custom->type),
                       .max_inputs = MOST_OPERANDS,
                       .max_outputs = MOST_OPERANDS,
                       .attrs = attrs,
                       .variant = self,
                       .infer = custom_infer,
                       .batch = custom_batch},
                      plugin->name,
                      custom};
  return &self->op;
}

bool kiln_op_is_custom(const kiln_op *op) { return op->infer == custom_infer; }
