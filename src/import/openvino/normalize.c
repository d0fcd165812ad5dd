/* Normalizations. Those that are spelled out here are put together again by the passes, which know
 * the axes that have kernels. */
#include "import/openvino/layer.h"

static void lower_softmax(kiln_lowering *op) {
  OUT(0) = BUILD_WITH(op, kiln_ov_target(op), INT_ATTR("axis", kiln_ov_int(op, "axis", 1)), IN(0));
}

static float float_of(kiln_lowering *op, const char *name) {
  return (float)kiln_ov_real(op, name, 0);
}

static void lower_batch_norm(kiln_lowering *op) {
  OUT(0) = kiln_build(op, "BatchNormalization", ATTRS(AS_FLOAT("epsilon", float_of(op, "epsilon"))),
                      op->node.inputs, 5);
}

static void lower_group_norm(kiln_lowering *op) {
  OUT(0) = kiln_build(op, "GroupNormalization",
                      ATTRS(AS_FLOAT("epsilon", float_of(op, "epsilon")),
                            AS_INT("num_groups", kiln_ov_int(op, "num_groups", 0))),
                      op->node.inputs, 3);
}

/* ---- MVN ---- */

static kiln_ov_ints mvn_axes(kiln_lowering *op) {
  if (IN(1)) return kiln_ov_known_ints(op, IN(1), "axes");
  kiln_ov_ints axes = kiln_ov_int_list(op, "reduction_axes");
  if (axes.count || !kiln_has_rank(op, IN(0), "the input", 1, KILN_MAX_RANK)) return axes;
  const int rank = IN(0)->fact.shape.rank;
  const int first = kiln_ov_flag(op, "across_channels", false) ? 1 : 2;
  for (int axis = KILN_MIN(first, rank - 1); axis < rank; axis++) axes.items[axes.count++] = axis;
  return axes;
}

/* Whether the axes are those of an image. At rank 3 they are more often a layer norm's, unless the
 * image's channels have just been put in groups. */
static bool normalizes_instances(kiln_lowering *op, const kiln_value *x, const kiln_ov_ints *axes) {
  const kiln_shape *shape = &x->fact.shape;
  if (shape->rank < 3 || !kiln_dim_known(shape->dims[1])) return false;
  unsigned mask = 0;
  for (int i = 0; i < axes->count; i++) mask |= 1u << kiln_ov_axis(op, x, axes->items[i]);
  if (mask != (1u << shape->rank) - 4) return false;
  if (shape->rank > 3 || !kiln_dim_known(shape->dims[2])) return true;
  if (!x->producer || x->producer->op != &kiln_op_reshape) return false;
  const kiln_shape *image = &x->producer->inputs[0]->fact.shape;
  return image->rank > 3 && kiln_dim_equal(image->dims[0], shape->dims[0]) &&
         kiln_dim_known(image->dims[1]) && image->dims[1].value >= shape->dims[1].value;
}

static void lower_mvn(kiln_lowering *op) {
  kiln_value *x = IN(0);
  const kiln_ov_ints listed = mvn_axes(op);
  const float epsilon = float_of(op, "eps");
  const bool scales = kiln_ov_flag(op, "normalize_variance", true);
  const bool inside = !CHOICE("eps_mode", "inside_sqrt", "outside_sqrt");
  if (scales && inside && normalizes_instances(op, x, &listed)) {
    kiln_value *channels = kiln_build_size(op, x, 1);
    OUT(0) = BUILD_WITH(op, "InstanceNormalization", ATTRS(AS_FLOAT("epsilon", epsilon)), x,
                        BUILD(op, "Expand", LIKE(x, 1), channels),
                        BUILD(op, "Expand", LIKE(x, 0), channels));
    return;
  }
  kiln_value *axes = kiln_ov_ints_value(op, &listed);
  const kiln_attr *only_those = INT_ATTR("noop_with_empty_axes", 1);
  kiln_value *centred = OUT(0) =
      BUILD(op, "Sub", x, BUILD_WITH(op, "ReduceMean", only_those, x, axes));
  if (!scales) return;
  kiln_value *spread =
      BUILD_WITH(op, "ReduceMean", only_those, BUILD(op, "Mul", centred, centred), axes);
  spread = inside ? BUILD(op, "Sqrt", BUILD(op, "Add", spread, LIKE(x, epsilon)))
                  : BUILD(op, "Add", BUILD(op, "Sqrt", spread), LIKE(x, epsilon));
  OUT(0) = BUILD(op, "Div", centred, spread);
}

/* ---- By length ---- */

/* `epsilon` is added to the square of the length, or else is its least value. */
static void divide_by_length(kiln_lowering *op, kiln_value *axes, bool adds, float epsilon) {
  kiln_value *x = IN(0);
  kiln_value *length = BUILD_WITH(op, adds ? "ReduceSumSquare" : "ReduceL2",
                                  INT_ATTR("noop_with_empty_axes", 1), x, axes);
  length = adds ? BUILD(op, "Sqrt", BUILD(op, "Add", length, LIKE(x, epsilon)))
                : BUILD(op, "Max", length, BUILD(op, "Sqrt", LIKE(x, epsilon)));
  OUT(0) = BUILD(op, "Div", x, length);
}

static void lower_normalize_l2(kiln_lowering *op) {
  divide_by_length(op, kiln_build_index_list(op, IN(1)), !CHOICE("eps_mode", "add", "max"),
                   float_of(op, "eps"));
}

static void lower_grn(kiln_lowering *op) {
  divide_by_length(op, INTS(op, 1), true, float_of(op, "bias"));
}

static void lower_lrn(kiln_lowering *op) {
  const kiln_ov_ints axes = kiln_ov_known_ints(op, IN(1), "axes");
  const int64_t size = kiln_ov_int(op, "size", 0);
  kiln_ov_refuse(op, axes.count != 1 || axes.items[0] != 1, "a window over more than channels");
  kiln_ov_refuse(op, size % 2 == 0, "an even size");
  OUT(0) = BUILD_WITH(
      op, "LRN",
      ATTRS(AS_INT("size", size), AS_FLOAT("alpha", float_of(op, "alpha")),
            AS_FLOAT("beta", float_of(op, "beta")), AS_FLOAT("bias", float_of(op, "bias"))),
      IN(0));
}

const kiln_ov_operator kiln_ov_normalizing_operators[] = {
    {"BatchNormInference", 5, 5, lower_batch_norm, "BatchNormalization"},
    {"GRN", 1, 1, lower_grn, "ReduceSumSquare Div"},
    {"GroupNormalization", 3, 3, lower_group_norm, "GroupNormalization"},
    {"LRN", 2, 2, lower_lrn, "LRN"},
    {"LogSoftmax", 1, 1, lower_softmax, "LogSoftmax"},
    {"MVN", 1, 2, lower_mvn, "LayerNormalization InstanceNormalization"},
    {"NormalizeL2", 2, 2, lower_normalize_l2, "LpNormalization"},
    {"SoftMax", 1, 1, lower_softmax, "Softmax"},
    {0},
};
