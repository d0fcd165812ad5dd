/* From a model's raw scores to its outputs. */
#include <math.h>

#include "import/onnx/ml/ml.h"

kiln_transform kiln_ml_transform(kiln_lowering *op) {
  static const char *const names[] = {"NONE",         "SOFTMAX", "LOGISTIC",
                                      "SOFTMAX_ZERO", "PROBIT",  NULL};
  return (kiln_transform)kiln_ml_choice(op, "post_transform", names);
}

kiln_value *kiln_build_rows(kiln_lowering *op, kiln_value *x, kiln_type type) {
  if (x->fact.type == KILN_STRING)
    kiln_failed(op, kiln_invalid("the input holds strings; expected numbers"));
  if (x->fact.shape.rank != KILN_UNKNOWN_RANK) kiln_has_rank(op, x, "the input", 1, 2);
  if (x->fact.shape.rank != 2) x = BUILD_WITH(op, "Flatten", INT_ATTR("axis", -1), x);
  return kiln_build_cast(op, x, type);
}

static kiln_value *with(kiln_lowering *op, const char *type, kiln_value *x, double number) {
  return BUILD(op, type, x, kiln_build_scalar_like(op, x, number));
}

/* Scores of zero stay out of it. */
static kiln_value *softmax_of_others(kiln_lowering *op, kiln_value *x) {
  kiln_value *counts = with(op, "Greater", BUILD(op, "Abs", x), 1e-7);
  kiln_value *kept = BUILD(op, "Where", counts, x, kiln_build_scalar_like(op, x, -INFINITY));
  return BUILD(op, "Where", counts, BUILD(op, "Softmax", kept), kiln_build_scalar_like(op, x, 0));
}

/* By Winitzki's approximation of the inverse error function, as in ONNX's reference. */
static kiln_value *probit(kiln_lowering *op, kiln_value *p) {
  const double a = 0.147;
  kiln_value *x = with(op, "Sub", with(op, "Mul", p, 2), 1);
  kiln_value *logarithm = BUILD(
      op, "Log", BUILD(op, "Mul", with(op, "Add", BUILD(op, "Neg", x), 1), with(op, "Add", x, 1)));
  kiln_value *v = with(op, "Add", with(op, "Mul", logarithm, 0.5), 2 / (M_PI * a));
  kiln_value *root =
      BUILD(op, "Sqrt", BUILD(op, "Sub", BUILD(op, "Mul", v, v), with(op, "Div", logarithm, a)));
  kiln_value *size = BUILD(op, "Sqrt", with(op, "Mul", BUILD(op, "Sub", root, v), 2));
  return BUILD(op, "Mul", size, BUILD(op, "Sign", x));
}

kiln_value *kiln_build_transform(kiln_lowering *op, kiln_value *scores, kiln_transform transform) {
  switch (transform) {
    case KILN_TRANSFORM_SOFTMAX:
      return BUILD(op, "Softmax", scores);
    case KILN_TRANSFORM_LOGISTIC:
      return BUILD(op, "Sigmoid", scores);
    case KILN_TRANSFORM_SOFTMAX_ZERO:
      return softmax_of_others(op, scores);
    case KILN_TRANSFORM_PROBIT:
      return probit(op, scores);
    default:
      return scores;
  }
}

kiln_value *kiln_build_regression(kiln_lowering *op, kiln_value *scores, size_t targets,
                                  kiln_transform transform) {
  const bool applies = targets > 1 || transform == KILN_TRANSFORM_PROBIT;
  return applies ? kiln_build_transform(op, scores, transform) : scores;
}

kiln_value *kiln_build_both_classes(kiln_lowering *op, kiln_value *score, bool is_margin,
                                    kiln_transform transform) {
  if (transform == KILN_TRANSFORM_PROBIT)
    kiln_failed(op, kiln_unsupported("PROBIT is not supported for two classes with one score"));
  kiln_value *both = BUILD(op, "Mul", score, kiln_build_floats(op, (const float[]){-1, 1}, 2));
  if (transform == KILN_TRANSFORM_LOGISTIC) return BUILD(op, "Sigmoid", both);
  return is_margin ? both : BUILD(op, "Add", both, kiln_build_floats(op, (const float[]){1, 0}, 2));
}

kiln_list kiln_ml_labels(kiln_lowering *op) {
  const kiln_list labels =
      LIST(op, "classlabels_strings", "classlabels_ints", "classlabels_int64s");
  if (!labels.count) kiln_failed(op, kiln_invalid("has no class labels; expected some"));
  return labels;
}

kiln_value *kiln_build_best(kiln_lowering *op, kiln_value *scores) {
  return BUILD_WITH(op, "ArgMax", ATTRS(AS_INT("axis", 1), AS_INT("keepdims", 0)), scores);
}

kiln_value *kiln_build_above(kiln_lowering *op, kiln_value *score, double threshold) {
  kiln_value *list = BUILD(op, "Squeeze", score, INTS(op, 1));
  return kiln_build_cast(op, with(op, "Greater", list, threshold), KILN_INT64);
}

static bool are_own_places(kiln_list labels) {
  for (size_t i = 0; i < labels.count; i++)
    if (labels.type != KILN_INT64 || kiln_list_integer(labels, i) != (int64_t)i) return false;
  return true;
}

void kiln_ml_classify(kiln_lowering *op, kiln_list labels, kiln_value *places, kiln_value *scores) {
  op->node.outputs[0] =
      are_own_places(labels) ? places : BUILD(op, "Gather", kiln_build_list(op, labels), places);
  if (op->node.output_count > 1) op->node.outputs[1] = scores;
}
