/* Normalizations along one axis that are spelled out in reductions. Each starts with a scale of 1,
 * and then takes in the constant Mul and Add that follow it. */
#include "passes/emit.h"
#include "passes/match.h"
#include "passes/rules.h"

/* What `value` reduces by `op` along one axis that it keeps, or NULL. */
static kiln_value *match_reduction(const kiln_value *value, const kiln_op *op, int *axis) {
  const kiln_node *node = kiln_made_by(value, op);
  const kiln_value *axes = node ? kiln_node_input(node, 1) : NULL;
  int64_t only;
  if (!axes || kiln_fact_ints(&axes->fact, &only, 1) != 1 || !kiln_attr_int(node, "keepdims", 1)) {
    return NULL;
  }
  *axis = kiln_axis_of(value, only);
  return node->inputs[0];
}

/* What `value` is less its mean along `axis`, or NULL. */
static kiln_value *match_centred(const kiln_value *value, int axis) {
  const kiln_node *sub = kiln_made_by(value, &kiln_op_sub);
  int reduced = -1;
  const bool fits =
      sub && kiln_is_plain(sub) &&
      match_reduction(sub->inputs[1], &kiln_op_reduce_mean, &reduced) == sub->inputs[0];
  return fits && reduced == axis ? sub->inputs[0] : NULL;
}

/* Normalizes `axis` by moving it last. The layout pass cancels the Transposes of an image. */
static kiln_value *emit_norm(kiln_rewriter *rw, const kiln_op *op, kiln_value *x, int axis,
                             double epsilon) {
  const int last = kiln_rank(x) - 1;
  int64_t there[KILN_MAX_RANK], back[KILN_MAX_RANK];
  for (int i = 0; i <= last; i++) {
    there[i] = i == last ? axis : i + (i >= axis);
    back[there[i]] = i;
  }
  float *ones;
  kiln_value *scale = kiln_new_floats(rw, &(kiln_shape){1, {kiln_size(x, axis)}}, &ones);
  if (!scale) return x;
  for (size_t i = 0; i < kiln_element_count(scale); i++) ones[i] = 1;
  kiln_value *rows = kiln_emit_transpose(rw, x, there);
  kiln_node *norm = KILN_BEGIN(rw, op, rows, scale);
  kiln_attr_set_float(norm, "epsilon", (float)epsilon);
  return kiln_emit_transpose(rw, kiln_finish(rw, norm), back);
}

/* x / sqrt(mean(x * x) + epsilon), which is a layer norm if x is centred. */
static bool divide_by_deviation(kiln_rewriter *rw, kiln_node *node) {
  kiln_value *x = node->inputs[0];
  const kiln_node *root = kiln_privately_made_by(node->inputs[1], &kiln_op_sqrt);
  if (!root || !kiln_is_f32(x) || !kiln_is_plain(node)) return false;
  const kiln_linear variance = kiln_peel_linear(root->inputs[0]);
  int axis = 0;
  const kiln_node *square =
      kiln_made_by(match_reduction(variance.x, &kiln_op_reduce_mean, &axis), &kiln_op_mul);
  if (!square || square->inputs[0] != x || square->inputs[1] != x || !kiln_is_plain(square) ||
      variance.scale != 1) {
    return false;
  }
  const kiln_dim size = kiln_size(x, axis);
  if (!kiln_dim_known(size) || size.value > KILN_MAX_CHANNELS) return false;
  kiln_value *raw = match_centred(x, axis);
  const kiln_op *op = raw ? &kiln_op_layer_normalization : &kiln_op_rms_normalization;
  return kiln_replace(rw, node->outputs[0],
                      emit_norm(rw, op, raw ? raw : x, axis, variance.offset));
}

/* x / max(|x|, epsilon). */
static bool divide_by_length(kiln_rewriter *rw, kiln_node *node) {
  kiln_value *x = node->inputs[0];
  const kiln_value *length = node->inputs[1];
  const kiln_node *floor = length->producer;
  double epsilon = 0;
  if (floor && (floor->op == &kiln_op_clip || floor->op == &kiln_op_max)) {
    if (kiln_node_input(floor, 2) || !kiln_constant_scalar(kiln_node_input(floor, 1), &epsilon)) {
      return false;
    }
    length = floor->inputs[0];
  }
  int axis = 0;
  if (!kiln_is_f32(x) || !kiln_is_plain(node) || !(epsilon > 0) ||
      match_reduction(length, &kiln_op_reduce_l2, &axis) != x ||
      !kiln_same_shape(x, node->outputs[0])) {
    return false;
  }
  kiln_node *norm = KILN_BEGIN(rw, &kiln_op_lp_normalization, x);
  kiln_attr_set_int(norm, "axis", axis);
  kiln_attr_set_float(norm, "epsilon", (float)epsilon);
  return kiln_replace(rw, node->outputs[0], kiln_finish(rw, norm));
}

/* x - log(sum(exp(x))). The operator also keeps results that this would round to 0. */
static bool subtract_log_sum(kiln_rewriter *rw, kiln_node *node) {
  kiln_value *x = node->inputs[0];
  const kiln_node *logarithm = kiln_privately_made_by(node->inputs[1], &kiln_op_log);
  if (!logarithm || !kiln_is_plain(node)) return false;
  int axis = 0;
  const kiln_node *power =
      kiln_made_by(match_reduction(logarithm->inputs[0], &kiln_op_reduce_sum, &axis), &kiln_op_exp);
  if (!power || power->inputs[0] != x) return false;
  kiln_node *softmax = KILN_BEGIN(rw, &kiln_op_log_softmax, x);
  kiln_attr_set_int(softmax, "axis", axis);
  return kiln_replace(rw, node->outputs[0], kiln_finish(rw, softmax));
}

static bool is_row_norm(const kiln_node *node) {
  if (!node || node->output_count != 1 || !kiln_is_f32(node->inputs[0]) ||
      (node->op != &kiln_op_layer_normalization && node->op != &kiln_op_rms_normalization)) {
    return false;
  }
  const kiln_value *x = node->inputs[0], *bias = kiln_node_input(node, 2);
  return kiln_axis_of(x, kiln_attr_int(node, "axis", -1)) == kiln_rank(x) - 1 &&
         kiln_constant_floats(node->inputs[1]) && (!bias || kiln_constant_floats(bias));
}

/* A constant Mul or Add after a norm, which may have a Transpose between them. */
static bool absorb_constant(kiln_rewriter *rw, kiln_node *node) {
  kiln_value *x = node->inputs[0], *constant = node->inputs[1];
  if (!kiln_constant_floats(constant) || x->use_count != 1 || !kiln_is_plain(node)) return false;
  const kiln_node *transpose = kiln_made_by(x, &kiln_op_transpose);
  const kiln_value *normalized = transpose ? transpose->inputs[0] : x;
  kiln_node *norm = normalized->producer;
  const bool scales = node->op == &kiln_op_mul;
  if (normalized->use_count != 1 || !is_row_norm(norm) ||
      (!scales && norm->op == &kiln_op_rms_normalization)) {
    return false;
  }
  int axis = kiln_rank(x) - 1;
  if (transpose) {
    int64_t perm[KILN_MAX_RANK];
    kiln_permutation(transpose, perm);
    while (perm[axis] != kiln_rank(x) - 1) axis--;
  }
  if (!kiln_runs_along(constant, x, axis)) return false;
  kiln_value *row = kiln_emit_row(rw, constant, kiln_size(x, axis));
  kiln_value *scale = norm->inputs[1], *bias = kiln_node_input(norm, 2);
  if (scales) scale = KILN_EMIT(rw, &kiln_op_mul, scale, row);
  if (bias) {
    bias = KILN_EMIT(rw, node->op, bias, row);
  } else if (!scales) {
    bias = row;
  }
  kiln_node *wider =
      kiln_begin(rw, norm->op, (kiln_value *[]){norm->inputs[0], scale, bias}, 2 + !!bias);
  kiln_attr_copy_all(wider, norm);
  kiln_value *y = kiln_finish(rw, wider);
  kiln_node_absorb(wider, norm);
  return kiln_replace(rw, node->outputs[0], transpose ? kiln_emit_on(rw, transpose, y) : y);
}

/* Keras 2 flattens the rows before it normalizes them, and scales them afterwards. */
static bool reshape_rows_first(kiln_rewriter *rw, kiln_node *node) {
  kiln_value *x = node->inputs[0], *y = node->outputs[0];
  const kiln_node *norm = x->producer, *reader = kiln_value_sole_reader(y);
  if (x->use_count != 1 || !is_row_norm(norm) || !reader || reader->op != &kiln_op_mul ||
      kiln_rank(y) < 1 || !kiln_dim_equal(kiln_size(x, -1), kiln_size(y, -1)) ||
      kiln_attr_int(norm, "axis", -1) != -1 || !kiln_shape_evaluable(kiln_shape_in(y))) {
    return false;
  }
  return kiln_replace(
      rw, y, kiln_emit_on(rw, norm, kiln_emit_reshape(rw, norm->inputs[0], kiln_shape_in(y))));
}

const kiln_rule kiln_normalization_rules[] = {
    {"layer or RMS norm", &kiln_op_div, divide_by_deviation},
    {"L2 norm", &kiln_op_div, divide_by_length},
    {"Reshape before a norm", &kiln_op_reshape, reshape_rows_first},
    {"log of softmax", &kiln_op_sub, subtract_log_sum},
    {"scale of a norm", &kiln_op_mul, absorb_constant},
    {"bias of a norm", &kiln_op_add, absorb_constant},
    {0},
};
