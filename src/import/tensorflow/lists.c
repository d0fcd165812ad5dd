/* TensorLists, and TensorFlow 1's TensorArrays, as sequences. An array's `flow`, which orders the
 * operators on it, is here the sequence itself, and its handle only says whether it may grow. */
#include "formats/tensor_proto.h"
#include "import/tensorflow/idioms.h"
#include "import/tensorflow/import.h"

static kiln_value *reserve(kiln_lowering *op, kiln_value *count, const char *type_attribute) {
  const kiln_type type = kiln_tf_type(op, type_attribute, KILN_UNDEFINED);
  return BUILD_WITH(op, "SequenceReserve", INT_ATTR("dtype", type), count);
}

static kiln_value *unstack(kiln_lowering *op, kiln_value *tensor) {
  return BUILD_WITH(op, "SplitToSequence", INT_ATTR("keepdims", 0), tensor);
}

/* `item_shape` gives the shape of the result for an empty list, and may be NULL. */
static kiln_value *stack(kiln_lowering *op, kiln_value *list, kiln_value *item_shape,
                         kiln_type type) {
  kiln_value *if_empty = NULL;
  if (item_shape && item_shape->fact.shape.rank == 1) {
    kiln_value *sizes = BUILD(op, "Max", kiln_build_index_list(op, item_shape), INTS(op, 0));
    if_empty = kiln_tf_zeros(op, type, CONCAT(op, 0, INTS(op, 0), sizes));
  }
  return BUILD_WITH(op, "ConcatFromSequence", ATTRS(AS_INT("axis", 0), AS_INT("new_axis", 1)), list,
                    if_empty);
}

static kiln_value *length_of(kiln_lowering *op, kiln_value *list) {
  return kiln_build_cast(op, BUILD(op, "SequenceLength", list), KILN_INT32);
}

/* ---- TensorLists ---- */

static void lower_empty(kiln_lowering *op) {
  const kiln_type type = kiln_tf_type(op, "element_dtype", KILN_UNDEFINED);
  op->node.outputs[0] = kiln_build(op, "SequenceEmpty", INT_ATTR("dtype", type), NULL, 0);
}

static void lower_reserve(kiln_lowering *op) {
  op->node.outputs[0] = reserve(op, op->node.inputs[1], "element_dtype");
}

static void lower_from_tensor(kiln_lowering *op) {
  op->node.outputs[0] = unstack(op, op->node.inputs[0]);
}

static void lower_get(kiln_lowering *op) {
  op->node.outputs[0] = BUILD(op, "SequenceAt", op->node.inputs[0], op->node.inputs[1]);
}

static void lower_set(kiln_lowering *op) {
  kiln_value *const *in = op->node.inputs;
  const bool grows = kiln_tf_bool(op, "resize_if_index_out_of_bounds", false);
  op->node.outputs[0] =
      BUILD_WITH(op, "SequenceReplace", INT_ATTR("grow", grows), in[0], in[1], in[2]);
}

static void lower_push(kiln_lowering *op) {
  op->node.outputs[0] = BUILD(op, "SequenceInsert", op->node.inputs[0], op->node.inputs[1]);
}

static void lower_pop(kiln_lowering *op) {
  kiln_value *list = op->node.inputs[0];
  op->node.outputs[0] = BUILD(op, "SequenceErase", list);
  op->node.outputs[1] =
      BUILD(op, "SequenceAt", list, kiln_graph_add_scalar(op->graph, KILN_INT64, -1));
}

static void lower_length(kiln_lowering *op) {
  op->node.outputs[0] = length_of(op, op->node.inputs[op->node.input_count - 1]);
}

static void lower_stack(kiln_lowering *op) {
  op->node.outputs[0] = stack(op, op->node.inputs[0], op->node.inputs[op->node.input_count - 1],
                              kiln_tf_type(op, "element_dtype", KILN_UNDEFINED));
}

static void lower_gather(kiln_lowering *op) {
  lower_stack(op);
  op->node.outputs[0] =
      BUILD_WITH(op, "Gather", INT_ATTR("wraps", 0), op->node.outputs[0], op->node.inputs[1]);
}

static void lower_concat(kiln_lowering *op) {
  kiln_value *list = op->node.inputs[kiln_is(op->type, "TensorArrayConcatV3")];
  op->node.outputs[0] = BUILD_WITH(op, "ConcatFromSequence", INT_ATTR("axis", 0), list);
}

/* Whether `indices` are a range from 0 in steps of 1, as they are when a tensor is unstacked. */
static bool counts_up(const kiln_value *indices) {
  int64_t items[KILN_MAX_SYMBOLIC];
  int count = kiln_fact_ints(&indices->fact, items, KILN_MAX_SYMBOLIC);
  while (count > 0 && items[count - 1] == count - 1) count--;
  const kiln_node *range = indices->producer;
  double start, step;
  return count == 0 ||
         (range && range->op == &kiln_op_range &&
          kiln_fact_scalar(&range->inputs[0]->fact, &start) &&
          kiln_fact_scalar(&range->inputs[2]->fact, &step) && start == 0 && step == 1);
}

/* ---- TensorArrays ---- */

static void lower_array(kiln_lowering *op) {
  op->node.outputs[0] =
      kiln_graph_add_scalar(op->graph, KILN_BOOL, kiln_tf_bool(op, "dynamic_size", false));
  op->node.outputs[1] = reserve(op, op->node.inputs[0], "dtype");
}

static void lower_array_read(kiln_lowering *op) {
  op->node.outputs[0] = BUILD(op, "SequenceAt", op->node.inputs[2], op->node.inputs[1]);
}

static void lower_array_write(kiln_lowering *op) {
  kiln_value *const *in = op->node.inputs;
  double grows = 1;
  kiln_fact_scalar(&in[0]->fact, &grows);
  op->node.outputs[0] =
      BUILD_WITH(op, "SequenceReplace", INT_ATTR("grow", grows != 0), in[3], in[1], in[2]);
}

static void lower_array_scatter(kiln_lowering *op) {
  if (!counts_up(op->node.inputs[1]))
    kiln_failed(op, kiln_unsupported("expected the indices 0, 1, 2 and so on, as unstack writes"));
  op->node.outputs[0] = unstack(op, op->node.inputs[2]);
}

static void lower_array_gather(kiln_lowering *op) {
  const tf_value *stated = kiln_tf_attr_of_kind(op, "element_shape", KILN__TF__VALUE__KIND_SHAPE);
  int64_t dims[KILN_MAX_RANK];
  int rank = -1;
  if (stated && kiln_failed(op, kiln_tensor_proto_shape(stated->shape, dims, &rank))) return;
  kiln_value *indices = op->node.inputs[1];
  kiln_value *all = stack(op, op->node.inputs[2],
                          rank < 0 ? NULL : kiln_graph_add_ints(op->graph, dims, (size_t)rank),
                          kiln_tf_type(op, "dtype", KILN_UNDEFINED));
  op->node.outputs[0] = BUILD_WITH(op, "Gather", INT_ATTR("wraps", 0), all, indices);
}

const kiln_tf_operator kiln_tf_sequence_operators[] = {
    {"EmptyTensorList", 2, 2, lower_empty, "SequenceConstruct"},
    {"TensorArrayConcatV3", 2, 2, lower_concat, "ConcatFromSequence", "element_shape_except0",
     "value lengths"},
    {"TensorArrayGatherV3", 3, 3, lower_array_gather, "ConcatFromSequence Gather", "element_shape"},
    {"TensorArrayReadV3", 3, 3, lower_array_read, "SequenceAt"},
    {"TensorArrayScatterV3", 4, 4, lower_array_scatter, "SplitToSequence"},
    {"TensorArraySizeV3", 2, 2, lower_length, "SequenceLength"},
    {"TensorArrayV3", 1, 1, lower_array, "SequenceReserve",
     "clear_after_read dynamic_size element_shape identical_element_shapes tensor_array_name",
     "handle flow"},
    {"TensorArrayWriteV3", 4, 4, lower_array_write, "SequenceReplace"},
    {"TensorListConcatV2", 3, 3, lower_concat, "ConcatFromSequence", NULL, "tensor lengths"},
    {"TensorListFromTensor", 2, 2, lower_from_tensor, "SplitToSequence"},
    {"TensorListGather", 3, 3, lower_gather, "ConcatFromSequence Gather"},
    {"TensorListGetItem", 3, 3, lower_get, "SequenceAt"},
    {"TensorListLength", 1, 1, lower_length, "SequenceLength"},
    {"TensorListPopBack", 2, 2, lower_pop, "SequenceAt SequenceErase", NULL,
     "output_handle tensor"},
    {"TensorListPushBack", 2, 2, lower_push, "SequenceInsert"},
    {"TensorListReserve", 2, 2, lower_reserve, "SequenceReserve"},
    {"TensorListSetItem", 3, 3, lower_set, "SequenceReplace", "resize_if_index_out_of_bounds"},
    {"TensorListStack", 2, 2, lower_stack, "ConcatFromSequence", "num_elements"},
    {0},
};
