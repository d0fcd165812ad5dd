/* Adding nodes to the graph on behalf of one node of the file. */
#include "import/onnx/lower.h"

bool kiln_onnx_failed(kiln_onnx_op *op, kiln_status *status) {
  if (op->status)
    kiln_status_free(status);
  else if (status)
    op->status = kiln_status_wrap(status, "node '%s' (%s)", op->node.name, op->message->op_type);
  return op->status != NULL;
}

bool kiln_onnx_has_rank(kiln_onnx_op *op, const kiln_value *value, const char *role, int least,
                        int most) {
  const kiln_shape *shape = &value->fact.shape;
  if (shape->rank == KILN_UNKNOWN_RANK)
    kiln_onnx_failed(op,
                     kiln_unsupported("the rank of %s must be known when the model loads", role));
  else if (shape->rank < least || shape->rank > most)
    kiln_onnx_failed(
        op, kiln_invalid("%s has shape %s; expected a rank of at %s %d", role,
                         kiln_shape_label(shape).text, shape->rank < least ? "least" : "most",
                         shape->rank < least ? least : most));
  return !op->status;
}

bool kiln_onnx_wants(const kiln_onnx_op *op, int index) {
  return index < op->node.output_count && *op->message->output[index];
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

  if (node->input_count > MAX_EVALUATED_INPUTS || !node->op->reference) return NULL;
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

static kiln_node *begin(kiln_onnx_op *op, const char *type, kiln_value *const *inputs,
                        int input_count, int output_count) {
  const kiln_op *descriptor = kiln_op_find(type);
  if (!descriptor) kiln_onnx_failed(op, kiln_unsupported("operator %s is not supported", type));
  const size_t cost =
      (size_t)input_count + (size_t)output_count + kiln_onnx_name_cost(op->node.name);
  if (kiln_onnx_failed(op, kiln_onnx_spend(op->scope->import, cost))) return NULL;
  const bool principal = kiln_onnx_is(type, op->message->op_type);
  const char *name =
      principal ? op->node.name
                : kiln_arena_printf(op->scope->import->scratch, "%s/%s", op->node.name, type);
  kiln_node *node =
      kiln_graph_add_node(op->graph, NULL, descriptor, name, inputs, input_count, output_count);
  kiln_node_add_source(node, op->node.name);
  return node;
}

static void finish(kiln_onnx_op *op, kiln_node *node, kiln_value **outputs, int count) {
  if (node) op->status = kiln_node_infer(node);
  for (int i = 0; i < count; i++)
    outputs[i] = node && !op->status ? node->outputs[i] : &op->placeholder;
  if (node && !op->status && count == 1 && kiln_onnx_failed(op, evaluate(node, outputs)))
    outputs[0] = &op->placeholder;
}

void kiln_onnx_build_many(kiln_onnx_op *op, const char *type, const kiln_attr *attrs,
                          kiln_value *const *inputs, int input_count, kiln_value **outputs,
                          int output_count) {
  kiln_node *node = begin(op, type, inputs, input_count, output_count);
  for (; node && attrs && attrs->name; attrs++) kiln_attr_set(node, attrs);
  finish(op, node, outputs, output_count);
}

kiln_value *kiln_onnx_build(kiln_onnx_op *op, const char *type, const kiln_attr *attrs,
                            kiln_value *const *inputs, int input_count) {
  kiln_value *output;
  kiln_onnx_build_many(op, type, attrs, inputs, input_count, &output, 1);
  return output;
}

void kiln_onnx_build_as_is(kiln_onnx_op *op, const char *type) {
  kiln_node *node = begin(op, type, op->node.inputs, op->node.input_count, op->node.output_count);
  if (node) kiln_attr_copy_all(node, &op->node);
  finish(op, node, op->node.outputs, op->node.output_count);
}

/* ---- Idioms ---- */

kiln_value *kiln_onnx_scalar_like(kiln_onnx_op *op, const kiln_value *like, double number) {
  const kiln_type type = like->fact.type;
  return kiln_graph_add_scalar(
      op->graph, type == KILN_UNDEFINED || type == KILN_STRING ? KILN_FLOAT32 : type, number);
}

kiln_value *kiln_onnx_floats(kiln_onnx_op *op, const float *numbers, size_t count) {
  const kiln_shape shape = {1, {kiln_dim_of((int64_t)count)}};
  kiln_value *value;
  void *data;
  if (kiln_onnx_failed(op, kiln_graph_new_constant(op->graph, KILN_FLOAT32, &shape, &value, &data)))
    return &op->placeholder;
  if (count) memcpy(data, numbers, count * sizeof *numbers);
  return value;
}

kiln_value *kiln_onnx_cast(kiln_onnx_op *op, kiln_value *value, kiln_type type) {
  return value->fact.type == type ? value : BUILD_WITH(op, "Cast", INT_ATTR("to", type), value);
}

kiln_value *kiln_onnx_transpose(kiln_onnx_op *op, kiln_value *value, const int64_t *order,
                                int rank) {
  const kiln_attr attrs[] = {{"perm", KILN_ATTR_INTS, (size_t)rank, .ints = order}, {0}};
  for (int i = 0; i < rank; i++)
    if (order[i] != i) return BUILD_WITH(op, "Transpose", attrs, value);
  return value;
}

kiln_value *kiln_onnx_size(kiln_onnx_op *op, kiln_value *value, int axis) {
  return BUILD(op, "Gather", BUILD(op, "Shape", value), INTS(op, axis));
}

kiln_value *kiln_onnx_reshape(kiln_onnx_op *op, kiln_value *value, kiln_value *const *sizes,
                              int count) {
  kiln_value *shape = count ? kiln_onnx_build(op, "Concat", INT_ATTR("axis", 0), sizes, count)
                            : kiln_graph_add_ints(op->graph, NULL, 0);
  return BUILD_WITH(op, "Reshape", INT_ATTR("allowzero", 1), value, shape);
}
