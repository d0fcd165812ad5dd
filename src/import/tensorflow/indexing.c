/* Operators that read or write a tensor at given positions. None counts from the end but slices. */
#include "import/lower/strided_slice.h"
#include "import/tensorflow/idioms.h"
#include "import/tensorflow/import.h"

static void lower_strided_slice(kiln_lowering *op) {
  kiln_value *const *in = op->node.inputs;
  const kiln_slice_masks masks = {
      .open_begin = (uint64_t)kiln_tf_int(op, "begin_mask", 0),
      .open_end = (uint64_t)kiln_tf_int(op, "end_mask", 0),
      .ellipsis = (uint64_t)kiln_tf_int(op, "ellipsis_mask", 0),
      .new_axis = (uint64_t)kiln_tf_int(op, "new_axis_mask", 0),
      .shrink = (uint64_t)kiln_tf_int(op, "shrink_axis_mask", 0),
  };
  op->node.outputs[0] = kiln_build_strided_slice(op, in[0], in[1], in[2], in[3], &masks);
}

/* A size of -1 is the rest. Where that is known, the ends stay simple expressions. */
static kiln_value *ends_of(kiln_lowering *op, kiln_value *starts, kiln_value *sizes) {
  kiln_dim dims[KILN_MAX_RANK];
  kiln_value *ends[KILN_MAX_RANK], *sums = BUILD(op, "Add", starts, sizes);
  const int count = kiln_fact_dims(&sizes->fact, dims, KILN_MAX_RANK);
  bool plain = count > 0;
  for (int i = 0; plain && i < count; i++) {
    const bool rest = kiln_dim_is(dims[i], -1);
    plain = rest || kiln_dim_lower_bound(dims[i]) >= 0;
    ends[i] = rest ? INTS(op, INT64_MAX) : BUILD(op, "Gather", sums, INTS(op, i));
  }
  return plain ? kiln_build(op, "Concat", INT_ATTR("axis", 0), ends, count)
               : BUILD(op, "Where", BUILD(op, "Equal", sizes, INTS(op, -1)), INTS(op, INT64_MAX),
                       sums);
}

/* Kiln's Slice cuts short what TensorFlow's refuses. */
static void check_reach(kiln_lowering *op, kiln_value *x, kiln_value *starts, kiln_value *sizes) {
  kiln_value *ends = BUILD(op, "Add", starts, BUILD(op, "Max", sizes, INTS(op, 0)));
  kiln_value *room = BUILD(op, "Sub", BUILD(op, "Shape", x), ends);
  kiln_dim dims[KILN_MAX_RANK];
  const int count = kiln_fact_dims(&room->fact, dims, KILN_MAX_RANK);
  bool fits = count >= 0;
  for (int i = 0; i < count; i++) fits = fits && kiln_dim_lower_bound(dims[i]) >= 0;
  if (!fits)
    kiln_checks_add(op, &kiln_tf_import_of(op)->checks,
                    BUILD(op, "GreaterOrEqual", room, INTS(op, 0)),
                    "the slice reaches past the end of its input");
}

static void lower_slice(kiln_lowering *op) {
  kiln_value *x = op->node.inputs[0], *starts = kiln_build_index_list(op, op->node.inputs[1]);
  kiln_value *sizes = kiln_build_index_list(op, op->node.inputs[2]);
  op->node.outputs[0] = BUILD(op, "Slice", x, starts, ends_of(op, starts, sizes));
  check_reach(op, x, starts, sizes);
}

static kiln_value *as_indices(kiln_lowering *op, kiln_value *value) {
  return value->fact.type == KILN_INT32 ? value : kiln_build_cast(op, value, KILN_INT64);
}

static void lower_gather(kiln_lowering *op) {
  kiln_value *const *in = op->node.inputs;
  const int64_t batch = kiln_tf_int(op, "batch_dims", 0);
  const int64_t axis = op->node.input_count > 2 ? kiln_tf_scalar(op, in[2], "the axis") : batch;
  op->node.outputs[0] =
      BUILD_WITH(op, "BatchGather",
                 ATTRS(AS_INT("axis", axis), AS_INT("batch_dims", batch), AS_INT("wraps", 0)),
                 in[0], as_indices(op, in[1]));
}

static void lower_gather_nd(kiln_lowering *op) {
  if (!kiln_is(kiln_tf_string(op, "bad_indices_policy", ""), "ERROR"))
    kiln_tf_expect_default(op, "bad_indices_policy", "DEFAULT");
  op->node.outputs[0] = BUILD_WITH(op, "GatherND", INT_ATTR("wraps", 0), op->node.inputs[0],
                                   as_indices(op, op->node.inputs[1]));
}

/* `variant` is how an update meets what is there. */
static kiln_value *scatter(kiln_lowering *op, kiln_value *x, kiln_value *indices,
                           kiln_value *updates) {
  if (!kiln_is(kiln_tf_string(op, "bad_indices_policy", ""), "ERROR"))
    kiln_tf_expect_default(op, "bad_indices_policy", "DEFAULT");
  const char *reduction = kiln_tf_operator_of(op)->variant;
  return BUILD_WITH(op, "ScatterND", ATTRS(AS_STRING("reduction", reduction), AS_INT("wraps", 0)),
                    x, as_indices(op, indices), updates);
}

static void lower_scatter(kiln_lowering *op) {
  kiln_value *const *in = op->node.inputs;
  op->node.outputs[0] = scatter(op, kiln_tf_zeros(op, in[1]->fact.type, in[2]), in[0], in[1]);
}

static void lower_tensor_scatter(kiln_lowering *op) {
  kiln_value *const *in = op->node.inputs;
  const bool negates = kiln_is(op->type, "TensorScatterSub");
  op->node.outputs[0] = scatter(op, in[0], in[1], negates ? BUILD(op, "Neg", in[2]) : in[2]);
}

/* A negative index sets nothing, as one past the end does. */
static void lower_one_hot(kiln_lowering *op) {
  kiln_value *const *in = op->node.inputs, *indices = as_indices(op, in[0]), *first = INTS(op, 0);
  kiln_value *depth =
      kiln_build_cast(op, in[1], indices->fact.type ? indices->fact.type : KILN_INT64);
  kiln_value *negative = BUILD(op, "Less", indices, kiln_build_scalar_like(op, depth, 0));
  op->node.outputs[0] = BUILD_WITH(
      op, "OneHot", INT_ATTR("axis", kiln_tf_int(op, "axis", -1)),
      BUILD(op, "Where", negative, depth, indices), depth,
      CONCAT(op, 0, BUILD(op, "Unsqueeze", in[3], first), BUILD(op, "Unsqueeze", in[2], first)));
}

static void lower_where(kiln_lowering *op) {
  op->node.outputs[0] = kiln_build_swap_last_axes(op, BUILD(op, "NonZero", op->node.inputs[0]));
}

static void lower_invert_permutation(kiln_lowering *op) {
  kiln_value *order = op->node.inputs[0];
  kiln_value *count =
      kiln_build_cast(op, BUILD(op, "Size", order), kiln_tf_type(op, "T", KILN_INT32));
  kiln_value *places = BUILD(op, "Range", kiln_build_scalar_like(op, count, 0), count,
                             kiln_build_scalar_like(op, count, 1));
  op->node.outputs[0] = BUILD(op, "ScatterElements", order, order, places);
}

/* tf.tensordot finds its free axes with this. */
static void lower_list_diff(kiln_lowering *op) {
  kiln_value *x = op->node.inputs[0];
  kiln_value *pairs =
      BUILD(op, "Equal", BUILD(op, "Unsqueeze", x, INTS(op, 1)), op->node.inputs[1]);
  kiln_value *listed = BUILD_WITH(op, "ReduceMax", INT_ATTR("keepdims", 0), pairs, INTS(op, 1));
  kiln_value *places =
      BUILD(op, "Squeeze", BUILD(op, "NonZero", BUILD(op, "Not", listed)), INTS(op, 0));
  op->node.outputs[0] = BUILD(op, "Gather", x, places);
  op->node.outputs[1] = kiln_build_cast(op, places, kiln_tf_type(op, "out_idx", KILN_INT32));
}

#define POLICY "bad_indices_policy"

const kiln_tf_operator kiln_tf_indexing_operators[] = {
    {"Gather", 2, 2, lower_gather, "Gather", "validate_indices"},
    {"GatherNd", 2, 2, lower_gather_nd, "GatherND", POLICY},
    {"GatherV2", 3, 3, lower_gather, "Gather GatherND", "batch_dims"},
    {"InvertPermutation", 1, 1, lower_invert_permutation, "ScatterElements"},
    {"ListDiff", 2, 2, lower_list_diff, "Equal NonZero Gather", .outputs = "out idx"},
    {"OneHot", 4, 4, lower_one_hot, "OneHot", "axis"},
    {"ResourceGather", 2, 2, lower_gather, "Gather GatherND", "batch_dims validate_indices"},
    {"ResourceGatherNd", 2, 2, lower_gather_nd, "GatherND"},
    {"ScatterNd", 3, 3, lower_scatter, "ScatterND", POLICY, .variant = "add"},
    {"Slice", 3, 3, lower_slice, "Slice"},
    {"StridedSlice", 4, 4, lower_strided_slice, "Slice Gather",
     "begin_mask ellipsis_mask end_mask new_axis_mask shrink_axis_mask"},
    {"TensorScatterAdd", 3, 3, lower_tensor_scatter, "ScatterND", POLICY, .variant = "add"},
    {"TensorScatterMax", 3, 3, lower_tensor_scatter, "ScatterND", POLICY, .variant = "max"},
    {"TensorScatterMin", 3, 3, lower_tensor_scatter, "ScatterND", POLICY, .variant = "min"},
    {"TensorScatterSub", 3, 3, lower_tensor_scatter, "ScatterND", POLICY, .variant = "add"},
    {"TensorScatterUpdate", 3, 3, lower_tensor_scatter, "ScatterND", POLICY, .variant = "none"},
    {"Where", 1, 1, lower_where, "NonZero Transpose"},
    {0},
};
