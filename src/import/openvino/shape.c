/* Operators that make, reshape, join, cut or rearrange tensors. */
#include "import/lower/strided_slice.h"
#include "import/openvino/layer.h"

static void lower_shape_of(kiln_lowering *op) {
  OUT(0) =
      kiln_build_cast(op, BUILD(op, "Shape", IN(0)), kiln_ov_type(op, "output_type", KILN_INT64));
}

/* ---- Reshapes ---- */

static void lower_reshape(kiln_lowering *op) {
  if (IN(1)->fact.shape.rank == 0) {
    OUT(0) = kiln_build_reshape(op, IN(0), NULL, 0);
    return;
  }
  OUT(0) = BUILD_WITH(op, "Reshape",
                      kiln_ov_flag(op, "special_zero", false) ? NULL : INT_ATTR("allowzero", 1),
                      IN(0), kiln_build_index_list(op, IN(1)));
}

/* An axis whose size is not 1 stays. */
static void lower_squeeze(kiln_lowering *op) {
  kiln_value *x = IN(0);
  const kiln_ov_ints listed = IN(1) ? kiln_ov_known_ints(op, IN(1), "axes") : (kiln_ov_ints){0};
  if (!listed.count || x->fact.shape.rank == KILN_UNKNOWN_RANK) {
    OUT(0) = BUILD(op, "Squeeze", x, listed.count ? kiln_ov_ints_value(op, &listed) : NULL);
    return;
  }
  kiln_ov_ints axes = {0};
  unsigned seen = 0;
  for (int i = 0; i < listed.count && x->fact.shape.rank > 0; i++) {
    const int axis = kiln_ov_axis(op, x, listed.items[i]);
    const kiln_dim size = x->fact.shape.dims[axis];
    if (!(seen >> axis & 1) && !kiln_dim_conflict(size, kiln_dim_of(1)))
      axes.items[axes.count++] = axis;
    seen |= 1u << axis;
    kiln_ov_refuse(op, !kiln_dim_known(size) && kiln_ov_flag(op, "allow_axis_skip", false),
                   "allow_axis_skip on a free size");
  }
  OUT(0) = axes.count ? BUILD(op, "Squeeze", x, kiln_ov_ints_value(op, &axes)) : x;
}

static void lower_unsqueeze(kiln_lowering *op) {
  OUT(0) = BUILD(op, "Unsqueeze", IN(0), kiln_build_index_list(op, IN(1)));
}

static void lower_transpose(kiln_lowering *op) {
  const kiln_ov_ints order = kiln_ov_known_ints(op, IN(1), "order");
  OUT(0) = BUILD_WITH(op, "Transpose",
                      order.count ? ATTRS(AS_INTS("perm", order.items, order.count)) : NULL, IN(0));
}

/* ---- Repeats ---- */

/* Puts the input's axes where `axes_mapping` says, among axes of size 1. */
static kiln_value *spread_axes(kiln_lowering *op, kiln_value *shape) {
  const kiln_ov_ints mapping = kiln_ov_known_ints(op, IN(2), "axes_mapping");
  const int64_t rank = kiln_ov_known_int(op, kiln_build_size(op, shape, 0), "the rank");
  kiln_ov_ints added = {0};
  for (int axis = 0, mapped = 0; axis < KILN_MIN(rank, KILN_MAX_RANK); axis++) {
    if (mapped < mapping.count && mapping.items[mapped] == axis)
      mapped++;
    else
      added.items[added.count++] = axis;
  }
  if (added.count + mapping.count != rank)
    kiln_failed(op, kiln_invalid("expected 'axes_mapping' to be ascending axes of the result"));
  return BUILD(op, "Unsqueeze", IN(0), kiln_ov_ints_value(op, &added));
}

static void lower_broadcast(kiln_lowering *op) {
  const bool mapped = CHOICE("mode", "numpy", "bidirectional", "explicit", "none") >= 2;
  kiln_value *shape = kiln_build_index_list(op, IN(1));
  if (mapped && !IN(2)) kiln_failed(op, kiln_invalid("expected the input 'axes_mapping'"));
  if (!op->status) OUT(0) = BUILD(op, "Expand", mapped ? spread_axes(op, shape) : IN(0), shape);
}

/* The shorter of the shape and the repeats gets leading ones. */
static void lower_tile(kiln_lowering *op) {
  kiln_value *x = IN(0), *repeats = kiln_build_index_list(op, IN(1));
  const int64_t count = kiln_ov_known_int(op, kiln_build_size(op, repeats, 0), "the rank");
  if (!kiln_has_rank(op, x, "the input", 0, KILN_MAX_RANK)) return;
  for (int64_t i = count; i < x->fact.shape.rank; i++)
    repeats = CONCAT(op, 0, INTS(op, 1), repeats);
  while (!op->status && x->fact.shape.rank < count) x = BUILD(op, "Unsqueeze", x, INTS(op, 0));
  OUT(0) = BUILD(op, "Tile", x, BUILD(op, "Max", repeats, INTS(op, 0)));
}

/* The integer that a bound is, or was before a converter made it a float; else NULL. */
static kiln_value *whole_bound(kiln_lowering *op, kiln_value *bound) {
  double number;
  while (bound->producer && bound->producer->op == &kiln_op_cast &&
         (bound->fact.type == KILN_FLOAT32 || bound->fact.type == KILN_FLOAT64))
    bound = bound->producer->inputs[0];
  const bool whole = kiln_type_is_integer(bound->fact.type) ||
                     (kiln_fact_scalar(&bound->fact, &number) && number > -0x1p31 &&
                      number < 0x1p31 && number == (int32_t)number);
  return whole ? kiln_build_cast(op, bound, KILN_INT64) : NULL;
}

/* Counting in integers keeps the length an expression. */
static void lower_range(kiln_lowering *op) {
  const kiln_type type = kiln_ov_type(op, "output_type", IN(0)->fact.type);
  kiln_value *bounds[3];
  bool whole = true;
  for (int i = 0; i < 3; i++) whole &= (bounds[i] = whole_bound(op, IN(i))) != NULL;
  for (int i = 0; i < 3 && !whole; i++)
    bounds[i] = kiln_build_cast(op, IN(i), kiln_type_is_float(type) ? type : KILN_INT64);
  OUT(0) = kiln_build_cast(op, kiln_build(op, "Range", NULL, bounds, 3), type);
}

static void lower_eye(kiln_lowering *op) {
  kiln_value *rows = BUILD(op, "Unsqueeze", kiln_build_count_up(op, IN(0)), INTS(op, 1));
  kiln_value *ones = BUILD(op, "Equal", BUILD(op, "Add", rows, kiln_build_index_list(op, IN(2))),
                           kiln_build_count_up(op, IN(1)));
  OUT(0) = kiln_build_cast(op, ones, kiln_ov_type(op, "output_type", KILN_UNDEFINED));
  if (IN(3))
    OUT(0) = BUILD(op, "Expand", OUT(0),
                   CONCAT(op, 0, kiln_build_index_list(op, IN(3)), INTS(op, 1, 1)));
}

static void lower_pad(kiln_lowering *op) {
  static const char *const modes[] = {"constant", "edge", "reflect", "symmetric", NULL};
  const char *mode = modes[kiln_ov_choice(op, "pad_mode", modes)];
  kiln_value *pads =
      CONCAT(op, 0, kiln_build_index_list(op, IN(1)), kiln_build_index_list(op, IN(2)));
  OUT(0) = kiln_is(mode, "symmetric") ? BUILD(op, "SymmetricPad", IN(0), pads)
                                      : BUILD_WITH(op, "Pad", ATTRS(AS_STRING("mode", mode)), IN(0),
                                                   pads, mode == modes[0] ? IN(3) : NULL);
}

/* ---- Joins and cuts ---- */

static void lower_concat(kiln_lowering *op) {
  OUT(0) = kiln_build(op, "Concat", INT_ATTR("axis", kiln_ov_int(op, "axis", 0)), op->node.inputs,
                      op->node.input_count);
}

static void lower_split(kiln_lowering *op) {
  const int count = op->node.output_count;
  if (kiln_ov_int(op, "num_splits", count) != count)
    kiln_failed(op, kiln_invalid("it has %d outputs; expected 'num_splits' of them", count));
  kiln_build_many(
      op, "Split",
      ATTRS(AS_INT("axis", kiln_ov_known_int(op, IN(1), "axis")), AS_INT("num_outputs", count)),
      VALUES(IN(0)), op->node.outputs, count);
}

/* A length of -1 takes what the others leave. */
static void lower_variadic_split(kiln_lowering *op) {
  const int64_t axis = kiln_ov_known_int(op, IN(1), "axis");
  kiln_value *lengths = kiln_build_index_list(op, IN(2));
  if (axis < -KILN_MAX_RANK || axis >= KILN_MAX_RANK) kiln_ov_axis(op, IN(0), axis);
  kiln_value *open = kiln_build_cast(op, BUILD(op, "Less", lengths, INTS(op, 0)), KILN_INT64);
  kiln_value *spare =
      BUILD(op, "Sub", kiln_build_size(op, IN(0), (int)axis), BUILD(op, "ReduceSum", lengths));
  lengths = BUILD(op, "Add", lengths, BUILD(op, "Mul", open, spare));
  kiln_build_many(op, "Split", INT_ATTR("axis", axis), VALUES(IN(0), lengths), op->node.outputs,
                  op->node.output_count);
}

static void lower_slice(kiln_lowering *op) {
  kiln_value *starts = kiln_build_index_list(op, IN(1)), *ends = kiln_build_index_list(op, IN(2));
  kiln_value *steps = kiln_build_index_list(op, IN(3));
  OUT(0) = BUILD(op, "Slice", IN(0), starts, ends, kiln_build_index_list(op, IN(4)), steps);
}

static uint64_t mask_of(kiln_lowering *op, const char *name) {
  const kiln_ov_ints flags = kiln_ov_int_list(op, name);
  uint64_t mask = 0;
  for (int i = 0; i < flags.count; i++) mask |= (uint64_t)(flags.items[i] == 1) << i;
  return mask;
}

static void lower_strided_slice(kiln_lowering *op) {
  const kiln_slice_masks masks = {mask_of(op, "begin_mask"), mask_of(op, "end_mask"),
                                  mask_of(op, "ellipsis_mask"), mask_of(op, "new_axis_mask"),
                                  mask_of(op, "shrink_axis_mask")};
  OUT(0) = kiln_build_strided_slice(op, IN(0), IN(1), IN(2), IN(3), &masks);
}

/* ---- Rearrangements ---- */

static void lower_reverse(kiln_lowering *op) {
  const bool is_mask = CHOICE("mode", "index", "mask");
  const kiln_ov_ints axes = kiln_ov_known_ints(op, IN(1), "axes");
  OUT(0) = IN(0);
  for (int i = 0; i < axes.count; i++)
    if (!is_mask || axes.items[i])
      OUT(0) = kiln_build_reversed(op, OUT(0), is_mask ? i : axes.items[i]);
}

static void lower_reverse_sequence(kiln_lowering *op) {
  const int batch = kiln_ov_axis(op, IN(0), kiln_ov_int(op, "batch_axis", 0));
  const int time = kiln_ov_axis(op, IN(0), kiln_ov_int(op, "seq_axis", 1));
  OUT(0) = BUILD_WITH(op, "ReverseSequence",
                      ATTRS(AS_INT("batch_axis", batch), AS_INT("time_axis", time)), IN(0),
                      kiln_build_index_list(op, IN(1)));
}

static void lower_roll(kiln_lowering *op) {
  OUT(0) =
      BUILD(op, "Roll", IN(0), kiln_build_index_list(op, IN(1)), kiln_build_index_list(op, IN(2)));
}

/* Cuts an axis into [first, rest], and joins it again as [rest, first]. */
static kiln_value *interleave(kiln_lowering *op, kiln_value *x, int axis, kiln_value *first) {
  kiln_value *rest = BUILD(op, "Div", kiln_build_size(op, x, axis), first);
  kiln_value *cut = RESHAPE(op, x, BUILD_WITH(op, "Shape", INT_ATTR("end", axis), x), first, rest,
                            BUILD_WITH(op, "Shape", INT_ATTR("start", axis + 1), x));
  return RESHAPE(op, kiln_ov_move_axis(op, cut, axis, axis + 1), BUILD(op, "Shape", x));
}

static void lower_shuffle_channels(kiln_lowering *op) {
  const int axis = kiln_ov_axis(op, IN(0), kiln_ov_int(op, "axis", 1));
  OUT(0) = interleave(op, IN(0), axis, INTS(op, kiln_ov_int(op, "group", 1)));
}

static void lower_depth_to_space(kiln_lowering *op) {
  const char *mode = CHOICE("mode", "blocks_first", "depth_first") ? "CRD" : "DCR";
  OUT(0) = BUILD_WITH(
      op, kiln_ov_target(op),
      ATTRS(AS_INT("blocksize", kiln_ov_int(op, "block_size", 1)), AS_STRING("mode", mode)), IN(0));
}

/* The lists have an item for the batch, and often for trailing axes that have no blocks. */
static void lower_space_batch(kiln_lowering *op) {
  const kiln_ov_ints blocks = kiln_ov_known_ints(op, IN(1), "block_shape");
  int64_t before[KILN_OV_MAX_LIST], after[KILN_OV_MAX_LIST];
  const bool known = kiln_fact_ints(&IN(2)->fact, before, KILN_OV_MAX_LIST) == blocks.count &&
                     kiln_fact_ints(&IN(3)->fact, after, KILN_OV_MAX_LIST) == blocks.count;
  int end = blocks.count;
  while (known && end > 2 && blocks.items[end - 1] == 1 && !before[end - 1] && !after[end - 1])
    end--;
  kiln_value *inputs[4] = {IN(0)};
  for (int i = 1; i < 4; i++)
    inputs[i] = kiln_build_part(op, kiln_build_index_list(op, IN(i)), 0, 1, end);
  OUT(0) = kiln_build(op, kiln_ov_layer_of(op)->implementation->type, NULL, inputs, 4);
}

/* Darknet's own order: it reads [C, H, W] as if it were [C / s^2, H * s, W * s]. */
static void lower_reorg_yolo(kiln_lowering *op) {
  const int64_t stride = kiln_ov_int_list(op, "stride").items[0];
  kiln_value *x = IN(0), *s = INTS(op, stride), *area = BUILD(op, "Mul", s, s), *size[4];
  if (!kiln_has_rank(op, x, "the input", 4, 4)) return;
  for (int axis = 0; axis < 4; axis++) size[axis] = kiln_build_size(op, x, axis);
  x = RESHAPE(op, x, size[0], BUILD(op, "Div", size[1], area), BUILD(op, "Mul", size[2], s),
              BUILD(op, "Mul", size[3], s));
  x = BUILD_WITH(op, "SpaceToDepth", INT_ATTR("blocksize", stride), x);
  OUT(0) = RESHAPE(op, x, size[0], BUILD(op, "Mul", size[1], area), BUILD(op, "Div", size[2], s),
                   BUILD(op, "Div", size[3], s));
}

const kiln_ov_operator kiln_ov_shape_operators[] = {
    {"BatchToSpace", 4, 4, lower_space_batch, "Transpose Slice"},
    {"Broadcast", 2, 3, lower_broadcast, "Expand"},
    {"Concat", 1, KILN_VARIADIC, lower_concat, "Concat"},
    {"DepthToSpace", 1, 1, lower_depth_to_space, "DepthToSpace"},
    {"Eye", 3, 4, lower_eye, "Range Equal"},
    {"Pad", 3, 4, lower_pad, "Pad"},
    {"Range", 3, 3, lower_range, "Range"},
    {"ReorgYolo", 1, 1, lower_reorg_yolo, "SpaceToDepth"},
    {"Reshape", 2, 2, lower_reshape, "Reshape"},
    {"Reverse", 2, 2, lower_reverse, "Slice"},
    {"ReverseSequence", 2, 2, lower_reverse_sequence, "ReverseSequence"},
    {"Roll", 3, 3, lower_roll, "Slice Concat"},
    {"ShapeOf", 1, 1, lower_shape_of, "Shape"},
    {"ShuffleChannels", 1, 1, lower_shuffle_channels, "Transpose"},
    {"Slice", 4, 5, lower_slice, "Slice"},
    {"SpaceToBatch", 4, 4, lower_space_batch, "Pad Transpose"},
    {"SpaceToDepth", 1, 1, lower_depth_to_space, "SpaceToDepth"},
    {"Split", 2, 2, lower_split, "Split"},
    {"Squeeze", 1, 2, lower_squeeze, "Squeeze"},
    {"StridedSlice", 3, 4, lower_strided_slice, "Slice"},
    {"Tile", 2, 2, lower_tile, "Tile"},
    {"Transpose", 2, 2, lower_transpose, "Transpose"},
    {"Unsqueeze", 2, 2, lower_unsqueeze, "Unsqueeze"},
    {"VariadicSplit", 3, 3, lower_variadic_split, "Split"},
    {0},
};
