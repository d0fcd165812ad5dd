/* Operators that make tensors, measure them, or rearrange them whole. */
#include "import/tensorflow/idioms.h"

static void lower_const(kiln_lowering *op) {
  const tf_value *value = kiln_tf_attr_of_kind(op, "value", KILN__TF__VALUE__KIND_TENSOR);
  if (value)
    op->node.outputs[0] = kiln_tf_tensor(op, value->tensor);
  else
    kiln_failed(op, kiln_invalid("attribute 'value' is missing; expected a tensor"));
}

static void lower_fill(kiln_lowering *op) {
  op->node.outputs[0] =
      BUILD(op, "Expand", op->node.inputs[1], kiln_build_index_list(op, op->node.inputs[0]));
}

static void lower_empty(kiln_lowering *op) {
  op->node.outputs[0] =
      kiln_tf_zeros(op, kiln_tf_type(op, "dtype", KILN_UNDEFINED), op->node.inputs[0]);
}

static void lower_zeros_like(kiln_lowering *op) {
  kiln_value *x = op->node.inputs[0];
  op->node.outputs[0] = kiln_tf_zeros(op, x->fact.type, BUILD(op, "Shape", x));
}

static void lower_ones_like(kiln_lowering *op) {
  kiln_value *x = op->node.inputs[0];
  op->node.outputs[0] =
      BUILD(op, "Expand", kiln_build_scalar_like(op, x, 1), BUILD(op, "Shape", x));
}

static void lower_range(kiln_lowering *op) {
  kiln_value *const *in = op->node.inputs;
  op->node.outputs[0] = BUILD(op, "Range", in[0], in[1], in[2]);
}

/* ---- Sizes ---- */

static kiln_value *as_size(kiln_lowering *op, kiln_value *value) {
  return kiln_build_cast(op, value, kiln_tf_type(op, "out_type", KILN_INT32));
}

static void lower_shape(kiln_lowering *op) {
  for (int i = 0; i < KILN_MIN(op->node.input_count, op->node.output_count); i++)
    op->node.outputs[i] = as_size(op, BUILD(op, "Shape", op->node.inputs[i]));
}

static void lower_size(kiln_lowering *op) {
  op->node.outputs[0] = as_size(op, BUILD(op, "Size", op->node.inputs[0]));
}

static void lower_rank(kiln_lowering *op) {
  op->node.outputs[0] = as_size(op, BUILD(op, "Size", BUILD(op, "Shape", op->node.inputs[0])));
}

static void lower_broadcast_args(kiln_lowering *op) {
  kiln_value *any = kiln_graph_add_scalar(op->graph, KILN_BOOL, 0);
  for (int i = 0; i < 2; i++)
    any = BUILD(op, "Expand", any, kiln_build_index_list(op, op->node.inputs[i]));
  op->node.outputs[0] =
      kiln_build_cast(op, BUILD(op, "Shape", any), kiln_tf_type(op, "T", KILN_INT32));
}

/* ---- Rearranging ---- */

static void lower_reshape(kiln_lowering *op) {
  op->node.outputs[0] = BUILD_WITH(op, "Reshape", INT_ATTR("allowzero", 1), op->node.inputs[0],
                                   kiln_build_index_list(op, op->node.inputs[1]));
}

/* Becomes its `runs_as`, whose second input is a list. */
static void lower_with_list(kiln_lowering *op) {
  op->node.outputs[0] = BUILD(op, kiln_tf_operator_of(op)->runs_as, op->node.inputs[0],
                              kiln_build_index_list(op, op->node.inputs[1]));
}

static void lower_squeeze(kiln_lowering *op) {
  const tf_list *axes = kiln_tf_list(op, "squeeze_dims");
  op->node.outputs[0] =
      BUILD(op, "Squeeze", op->node.inputs[0],
            axes->n_i ? kiln_graph_add_ints(op->graph, axes->i, axes->n_i) : NULL);
}

static void lower_transpose(kiln_lowering *op) {
  int64_t order[KILN_MAX_RANK];
  const int rank = kiln_tf_ints(op, op->node.inputs[1], "the permutation", order, KILN_MAX_RANK);
  for (int axis = 0; axis < rank; axis++)
    if (order[axis] < 0) order[axis] += rank;
  op->node.outputs[0] = kiln_build_transpose(op, op->node.inputs[0], order, rank);
}

static void lower_concat(kiln_lowering *op) {
  const int count = op->node.input_count - 1, first = kiln_is(op->type, "Concat");
  const int64_t axis = kiln_tf_scalar(op, op->node.inputs[first ? 0 : count], "the axis");
  op->node.outputs[0] =
      kiln_build(op, "Concat", INT_ATTR("axis", axis), op->node.inputs + first, count);
}

static void lower_pack(kiln_lowering *op) {
  const int64_t axis = kiln_tf_int(op, "axis", 0);
  kiln_value **items = op->node.inputs, *axes = INTS(op, axis);
  for (int i = 0; i < op->node.input_count; i++) items[i] = BUILD(op, "Unsqueeze", items[i], axes);
  op->node.outputs[0] =
      kiln_build(op, "Concat", INT_ATTR("axis", axis), items, op->node.input_count);
}

static void split(kiln_lowering *op, kiln_value *x, int64_t axis, kiln_value *sizes) {
  if (!op->node.output_count) return;
  kiln_build_many(op, "Split", INT_ATTR("axis", axis), VALUES(x, sizes), op->node.outputs,
                  op->node.output_count);
}

/* Split's own equal parts would let the last be shorter. */
static void lower_split(kiln_lowering *op) {
  const int64_t axis = kiln_tf_scalar(op, op->node.inputs[0], "the axis");
  kiln_value *x = op->node.inputs[1], *count = INTS(op, KILN_MAX(op->node.output_count, 1));
  kiln_value *size = BUILD(op, "Gather", BUILD(op, "Shape", x), INTS(op, axis));
  split(op, x, axis, BUILD(op, "Expand", BUILD(op, "Div", size, count), count));
}

/* One size may be -1, for the rest. */
static void lower_split_v(kiln_lowering *op) {
  const int64_t axis = kiln_tf_scalar(op, op->node.inputs[2], "the axis");
  kiln_value *x = op->node.inputs[0], *sizes = kiln_build_index_list(op, op->node.inputs[1]);
  kiln_value *open = BUILD(op, "Neg", BUILD(op, "Min", sizes, INTS(op, 0)));
  kiln_value *size = BUILD(op, "Gather", BUILD(op, "Shape", x), INTS(op, axis));
  kiln_value *rest = BUILD(op, "Sub", size, BUILD(op, "ReduceSum", sizes));
  split(op, x, axis, BUILD(op, "Add", sizes, BUILD(op, "Mul", open, rest)));
}

static void lower_unpack(kiln_lowering *op) {
  const int64_t axis = kiln_tf_int(op, "axis", 0);
  kiln_value **out = op->node.outputs;
  split(op, op->node.inputs[0], axis,
        BUILD(op, "Expand", INTS(op, 1), INTS(op, op->node.output_count)));
  for (int i = 0; i < op->node.output_count; i++)
    out[i] = BUILD(op, "Squeeze", out[i], INTS(op, axis));
}

static kiln_value *pads_of(kiln_lowering *op) {
  kiln_value *pairs = op->node.inputs[1];
  return CONCAT(op, 0, kiln_tf_column(op, pairs, 0), kiln_tf_column(op, pairs, 1));
}

static void lower_pad(kiln_lowering *op) {
  op->node.outputs[0] =
      BUILD(op, "Pad", op->node.inputs[0], pads_of(op), kiln_node_input(&op->node, 2));
}

static void lower_mirror_pad(kiln_lowering *op) {
  kiln_value *x = op->node.inputs[0];
  if (kiln_is(kiln_tf_string(op, "mode", ""), "SYMMETRIC")) {
    op->node.outputs[0] = BUILD(op, "SymmetricPad", x, pads_of(op));
    return;
  }
  kiln_tf_expect_default(op, "mode", "REFLECT");
  op->node.outputs[0] = BUILD_WITH(op, "Pad", ATTRS(AS_STRING("mode", "reflect")), x, pads_of(op));
}

static void lower_reverse(kiln_lowering *op) {
  kiln_value *axes = kiln_build_index_list(op, op->node.inputs[1]),
             *count = BUILD(op, "Shape", axes);
  kiln_value *back = BUILD(op, "Expand", INTS(op, -1), count);
  op->node.outputs[0] = BUILD(op, "Slice", op->node.inputs[0], back,
                              BUILD(op, "Expand", INTS(op, -INT64_MAX), count), axes, back);
}

/* The graph's operator takes its two axes only from the first two. */
static void lower_reverse_sequence(kiln_lowering *op) {
  kiln_value *x = op->node.inputs[0];
  const int rank = x->fact.shape.rank;
  int time, batch;
  if (!kiln_has_rank(op, x, "the input", 2, KILN_MAX_RANK) ||
      kiln_failed(op, kiln_resolve_axis(kiln_tf_int(op, "seq_dim", 1), rank, &time)) ||
      kiln_failed(op, kiln_resolve_axis(kiln_tf_int(op, "batch_dim", 0), rank, &batch)))
    return;
  int64_t there[KILN_MAX_RANK + 1] = {KILN_MIN(time, batch), KILN_MAX(time, batch)};
  int64_t back[KILN_MAX_RANK] = {0};
  for (int axis = 0, place = 2; axis < rank; axis++)
    if (axis != time && axis != batch) there[place++] = axis;
  for (int axis = 0; axis < rank; axis++) back[there[axis]] = axis;
  kiln_value *y = BUILD_WITH(
      op, "ReverseSequence",
      ATTRS(AS_INT("time_axis", time > batch), AS_INT("batch_axis", time < batch)),
      kiln_build_transpose(op, x, there, rank), kiln_build_index_list(op, op->node.inputs[1]));
  op->node.outputs[0] = kiln_build_transpose(op, y, back, rank);
}

static void lower_roll(kiln_lowering *op) {
  int64_t axes[KILN_MAX_RANK];
  const int count = kiln_tf_ints(op, op->node.inputs[2], "the axes", axes, KILN_MAX_RANK);
  kiln_value *shifts = kiln_build_index_list(op, op->node.inputs[1]), *x = op->node.inputs[0];
  op->node.outputs[0] =
      BUILD(op, "Roll", x, shifts, kiln_graph_add_ints(op->graph, axes, (size_t)count));
}

/* A negative number of diagonals keeps that whole side. */
static void lower_band_part(kiln_lowering *op) {
  const int64_t below = kiln_tf_scalar(op, op->node.inputs[1], "'num_lower'");
  const int64_t above = kiln_tf_scalar(op, op->node.inputs[2], "'num_upper'");
  kiln_value *x = op->node.inputs[0];
  if (below >= 0) x = BUILD(op, "Trilu", x, BUILD(op, "Squeeze", INTS(op, -below)));
  if (above >= 0)
    x = BUILD_WITH(op, "Trilu", INT_ATTR("upper", 0), x, BUILD(op, "Squeeze", INTS(op, above)));
  op->node.outputs[0] = x;
}

/* Only the main diagonal. Inputs from 2 on may give sizes and a padding value; -1 is the length. */
static void lower_diagonal(kiln_lowering *op) {
  kiln_value *const *in = op->node.inputs, *x = in[0], *length = kiln_build_size(op, x, -1);
  kiln_value *places = kiln_build_count_up(op, length);
  for (int i = 1; i < KILN_MIN(op->node.input_count, 4); i++)
    if (kiln_tf_scalar(op, in[i], i == 1 ? "'k'" : "the size") != (i == 1 ? 0 : -1))
      kiln_failed(op, kiln_unsupported("expected the main diagonal of a square matrix"));
  op->node.outputs[0] =
      BUILD(op, "Where", BUILD(op, "Equal", BUILD(op, "Unsqueeze", places, INTS(op, 1)), places),
            BUILD(op, "Unsqueeze", x, INTS(op, -1)),
            op->node.input_count > 4 ? in[4] : kiln_build_scalar_like(op, x, 0));
}

const kiln_tf_operator kiln_tf_shape_operators[] = {
    {"BroadcastArgs", 2, 2, lower_broadcast_args, "Shape"},
    {"BroadcastTo", 2, 2, lower_with_list, "Expand"},
    {"Concat", 2, KILN_VARIADIC, lower_concat, "Concat"},
    {"ConcatV2", 2, KILN_VARIADIC, lower_concat, "Concat"},
    {"Const", 0, 0, lower_const, "", "value"},
    {"Empty", 1, 1, lower_empty, "Expand", "init"},
    {"ExpandDims", 2, 2, lower_with_list, "Unsqueeze"},
    {"Fill", 2, 2, lower_fill, "Expand"},
    {"MatrixBandPart", 3, 3, lower_band_part, "Trilu"},
    {"MatrixDiag", 1, 1, lower_diagonal, "Where"},
    {"MatrixDiagV2", 5, 5, lower_diagonal, "Where"},
    {"MatrixDiagV3", 5, 5, lower_diagonal, "Where", "align"},
    {"MirrorPad", 2, 2, lower_mirror_pad, "Pad Gather", "mode"},
    {"OnesLike", 1, 1, lower_ones_like, "Expand"},
    {"Pack", 1, KILN_VARIADIC, lower_pack, "Concat", "axis"},
    {"Pad", 2, 2, lower_pad, "Pad"},
    {"PadV2", 3, 3, lower_pad, "Pad"},
    {"Range", 3, 3, lower_range, "Range"},
    {"Rank", 1, 1, lower_rank, "Shape"},
    {"Reshape", 2, 2, lower_reshape, "Reshape"},
    {"ReverseSequence", 2, 2, lower_reverse_sequence, "ReverseSequence", "batch_dim seq_dim"},
    {"ReverseV2", 2, 2, lower_reverse, "Slice"},
    {"Roll", 3, 3, lower_roll, "Concat Slice"},
    {"Shape", 1, 1, lower_shape, "Shape"},
    {"ShapeN", 1, KILN_VARIADIC, lower_shape, "Shape", .outputs = "output*N"},
    {"Size", 1, 1, lower_size, "Size"},
    {"Split", 2, 2, lower_split, "Split", "num_split", "output*num_split"},
    {"SplitV", 3, 3, lower_split_v, "Split", "num_split", "output*num_split"},
    {"Squeeze", 1, 1, lower_squeeze, "Squeeze", "squeeze_dims"},
    {"Tile", 2, 2, lower_with_list, "Tile"},
    {"Transpose", 2, 2, lower_transpose, "Transpose"},
    {"Unpack", 1, 1, lower_unpack, "Split", "axis num", "output*num"},
    {"VariableShape", 1, 1, lower_shape, "Shape"},
    {"ZerosLike", 1, 1, lower_zeros_like, "Expand"},
    {0},
};
