/* Operators on images, other than windows and resizing. */
#include <math.h>

#include "import/tensorflow/idioms.h"

/* ---- Normalization ---- */

/* In training mode the statistics are the batch's own, as instance normalization uses it. */
static void measure_batch(kiln_lowering *op, kiln_value **statistics) {
  kiln_value *x = kiln_build_cast(op, op->node.inputs[0], KILN_FLOAT32);
  if (!kiln_has_rank(op, x, "the input", 4, 5)) return;
  const int rank = x->fact.shape.rank, first = kiln_tf_is_channels_first(op) ? 2 : 1;
  kiln_value *axes = kiln_graph_add_ints(
      op->graph, (const int64_t[]){0, first, first + 1, first + 2}, (size_t)rank - 1);
  kiln_value *mean = BUILD(op, "ReduceMean", x, axes), *centred = BUILD(op, "Sub", x, mean);
  statistics[2] = BUILD(op, "Squeeze", mean, axes);
  statistics[3] = BUILD_WITH(op, "ReduceMean", INT_ATTR("keepdims", 0),
                             BUILD(op, "Mul", centred, centred), axes);
}

/* Keras 2 normalizes a layer as a batch of one, whose channels are the rows: [1, rows, width, 1].
 */
static kiln_value *normalize_rows(kiln_lowering *op, float epsilon) {
  kiln_value *const *in = op->node.inputs, *outer = INTS(op, 0, 3);
  const kiln_shape *shape = &in[0]->fact.shape;
  if (!kiln_tf_is_channels_first(op) || in[0]->fact.type != KILN_FLOAT32 || shape->rank != 4 ||
      !kiln_dim_is(shape->dims[0], 1) || !kiln_dim_is(shape->dims[3], 1))
    return NULL;
  kiln_value *ones =
      BUILD(op, "Expand", kiln_build_scalar_like(op, in[0], 1), kiln_build_size(op, in[0], 2));
  kiln_value *y = BUILD_WITH(op, "LayerNormalization", ATTRS(AS_FLOAT("epsilon", epsilon)),
                             BUILD(op, "Squeeze", in[0], outer), ones);
  y = BUILD(op, "Mul", y, BUILD(op, "Unsqueeze", in[1], INTS(op, 1)));
  y = BUILD(op, "Add", y, BUILD(op, "Unsqueeze", in[2], INTS(op, 1)));
  return BUILD(op, "Unsqueeze", y, outer);
}

static void lower_batch_norm(kiln_lowering *op) {
  kiln_value **in = op->node.inputs;
  const bool training = kiln_tf_bool(op, "is_training", true);
  const float epsilon = kiln_tf_float(op, "epsilon", 1e-4f);
  kiln_value *y = training ? normalize_rows(op, epsilon) : NULL;
  if (training && !y) measure_batch(op, in + 1);
  if (!y) y = kiln_tf_normalize(op, in[0], in + 1, epsilon);
  if (op->node.input_count > 5) y = BUILD(op, "Add", y, in[5]);
  if (kiln_is(kiln_tf_string(op, "activation_mode", ""), "Relu"))
    y = BUILD(op, "Relu", y);
  else
    kiln_tf_expect_default(op, "activation_mode", "Identity");
  op->node.outputs[0] = y;
}

/* Its inputs are the image, mean, variance, offset and scale. */
static void lower_global_norm(kiln_lowering *op) {
  kiln_value *const *in = op->node.inputs, *scale = in[4];
  if (!kiln_tf_bool(op, "scale_after_normalization", false))
    scale = BUILD(op, "Expand", kiln_build_scalar_like(op, scale, 1), BUILD(op, "Shape", scale));
  op->node.outputs[0] = kiln_tf_normalize(op, in[0], (kiln_value *[]){scale, in[3], in[1], in[2]},
                                          kiln_tf_float(op, "variance_epsilon", 0));
}

/* TensorFlow's alpha scales the sum, and the graph's the mean. */
static void lower_lrn(kiln_lowering *op) {
  const int64_t size =
      2 * KILN_MIN(KILN_MAX(kiln_tf_int(op, "depth_radius", 5), -1), INT32_MAX) + 1;
  const kiln_attr *attrs =
      ATTRS(AS_INT("size", size), AS_FLOAT("alpha", kiln_tf_float(op, "alpha", 1) * (float)size),
            AS_FLOAT("beta", kiln_tf_float(op, "beta", 0.5f)),
            AS_FLOAT("bias", kiln_tf_float(op, "bias", 1)));
  kiln_value *y = BUILD_WITH(op, "LRN", attrs, kiln_tf_enter_image(op, op->node.inputs[0], 4));
  op->node.outputs[0] = kiln_tf_leave_image(op, y, 4);
}

/* ---- Blocks ---- */

static void lower_blocks(kiln_lowering *op) {
  kiln_value *y = BUILD_WITH(op, op->type, INT_ATTR("blocksize", kiln_tf_int(op, "block_size", 0)),
                             kiln_tf_enter_image(op, op->node.inputs[0], 4));
  op->node.outputs[0] = kiln_tf_leave_image(op, y, 4);
}

/* ---- Detection ---- */

/* Its inputs are boxes, scores, the most to keep, and the thresholds of overlap and of score. */
static void lower_suppression(kiln_lowering *op) {
  kiln_value *const *in = op->node.inputs, *most = kiln_build_index_list(op, in[2]);
  kiln_value *least =
      op->node.input_count > 4 ? in[4] : kiln_graph_add_scalar(op->graph, KILN_FLOAT32, -INFINITY);
  kiln_value *triples = BUILD(op, "NonMaxSuppression", BUILD(op, "Unsqueeze", in[0], INTS(op, 0)),
                              BUILD(op, "Unsqueeze", in[1], INTS(op, 0, 1)), most, in[3], least);
  kiln_value *kept = kiln_build_cast(op, kiln_tf_column(op, triples, 2), KILN_INT32);
  kiln_value *count = BUILD(op, "Shape", kept);
  if (kiln_tf_bool(op, "pad_to_max_output_size", false))
    kept = BUILD(op, "Pad", kept, CONCAT(op, 0, INTS(op, 0), BUILD(op, "Sub", most, count)));
  op->node.outputs[0] = kept;
  if (op->node.output_count > 1)
    op->node.outputs[1] = kiln_build_cast(op, BUILD(op, "Squeeze", count, INTS(op, 0)), KILN_INT32);
}

#define NORM "data_format epsilon exponential_avg_factor is_training"
#define NORM_OUTPUTS "y batch_mean batch_variance reserve_space_1 reserve_space_2 reserve_space_3"

const kiln_tf_operator kiln_tf_image_operators[] = {
    {"BatchNormWithGlobalNormalization", 5, 5, lower_global_norm, "BatchNormalization",
     "scale_after_normalization variance_epsilon"},
    {"DepthToSpace", 1, 1, lower_blocks, "DepthToSpace", "block_size data_format"},
    {"FusedBatchNorm", 5, 5, lower_batch_norm, "BatchNormalization", NORM, NORM_OUTPUTS},
    {"FusedBatchNormV2", 5, 5, lower_batch_norm, "BatchNormalization", NORM, NORM_OUTPUTS},
    {"FusedBatchNormV3", 5, 5, lower_batch_norm, "BatchNormalization", NORM, NORM_OUTPUTS},
    {"LRN", 1, 1, lower_lrn, "LRN", "alpha beta bias depth_radius"},
    {"NonMaxSuppressionV2", 4, 4, lower_suppression, "NonMaxSuppression"},
    {"NonMaxSuppressionV3", 5, 5, lower_suppression, "NonMaxSuppression"},
    {"NonMaxSuppressionV4", 5, 5, lower_suppression, "NonMaxSuppression", "pad_to_max_output_size",
     "selected_indices valid_outputs"},
    {"SpaceToDepth", 1, 1, lower_blocks, "SpaceToDepth", "block_size data_format"},
    {"_FusedBatchNormEx", 5, 6, lower_batch_norm, "BatchNormalization",
     NORM " activation_mode num_side_inputs", NORM_OUTPUTS},
    {0},
};
