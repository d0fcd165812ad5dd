/* TensorFlow's ways to normalize by a mean and a variance, rewritten to (x - mean) / sqrt(variance
 * + epsilon) * scale + offset, which the normalization rules know. */
#include "passes/match.h"
#include "passes/rules.h"

static kiln_node *plainly_made_by(const kiln_value *value, const kiln_op *op) {
  kiln_node *node = kiln_made_by(value, op);
  return node && kiln_is_f32(value) && kiln_is_plain(node) ? node : NULL;
}

/* What `value` is the square of, or NULL. */
static kiln_value *root_of(const kiln_value *value) {
  const kiln_node *square = plainly_made_by(value, &kiln_op_mul);
  return square && square->inputs[0] == square->inputs[1] ? square->inputs[0] : NULL;
}

static bool is_mean_of(const kiln_value *value, const kiln_value *x) {
  const kiln_node *mean = kiln_made_by(value, &kiln_op_reduce_mean);
  return mean && mean->inputs[0] == x && kiln_attr_int(mean, "keepdims", 1);
}

/* The mean of x - mean(x) is only rounding error, which newer versions take off the variance. */
static bool drop_correction(kiln_rewriter *rw, kiln_node *node) {
  const kiln_value *error = root_of(node->inputs[1]);
  const kiln_node *again = kiln_made_by(error, &kiln_op_reduce_mean);
  const kiln_node *centre = again ? plainly_made_by(again->inputs[0], &kiln_op_sub) : NULL;
  return centre && kiln_is_plain(node) && is_mean_of(error, centre->outputs[0]) &&
         is_mean_of(centre->inputs[1], centre->inputs[0]) &&
         kiln_same_shape(error, centre->inputs[1]) &&
         kiln_same_shape(node->inputs[0], node->outputs[0]) &&
         kiln_replace(rw, node->outputs[0], node->inputs[0]);
}

static bool drop_floor(kiln_rewriter *rw, kiln_node *node) {
  const kiln_node *mean = kiln_made_by(node->inputs[0], &kiln_op_reduce_mean);
  return mean && node->input_count == 2 && root_of(mean->inputs[0]) &&
         kiln_is_scalar(node->inputs[1], 0) && kiln_same_shape(node->inputs[0], node->outputs[0]) &&
         kiln_replace(rw, node->outputs[0], node->inputs[0]);
}

/* Where `scaled` is x * factor and `value` is mean(x) * factor, or its negation: that mean. */
static kiln_value *match_scaled_mean(const kiln_value *value, const kiln_node *scaled,
                                     bool negated) {
  const kiln_node *product = plainly_made_by(value, &kiln_op_mul);
  if (!product || product->inputs[1] != scaled->inputs[1]) return NULL;
  const kiln_node *neg = kiln_made_by(product->inputs[0], &kiln_op_neg);
  kiln_value *mean = neg ? neg->inputs[0] : product->inputs[0];
  return negated == !!neg && is_mean_of(mean, scaled->inputs[0]) ? mean : NULL;
}

/* x * factor + (offset - mean * factor), where the offset may be missing. */
static bool centre_first(kiln_rewriter *rw, kiln_node *node) {
  const kiln_node *scaled = plainly_made_by(node->inputs[0], &kiln_op_mul);
  if (!scaled || !kiln_is_plain(node)) return false;
  const kiln_node *sub = plainly_made_by(node->inputs[1], &kiln_op_sub);
  const kiln_node *add = plainly_made_by(node->inputs[1], &kiln_op_add);
  kiln_value *offset = sub ? sub->inputs[0] : add ? add->inputs[1] : NULL;
  const kiln_value *term = sub ? sub->inputs[1] : add ? add->inputs[0] : node->inputs[1];
  kiln_value *mean = match_scaled_mean(term, scaled, !sub);
  if (!mean) return false;
  kiln_value *centred = KILN_EMIT(rw, &kiln_op_sub, scaled->inputs[0], mean);
  kiln_value *y = KILN_EMIT(rw, &kiln_op_mul, centred, scaled->inputs[1]);
  return kiln_replace(rw, node->outputs[0], offset ? KILN_EMIT(rw, &kiln_op_add, y, offset) : y);
}

/* x * (scale / sqrt(mean(x * x) + epsilon)). */
static bool divide_first(kiln_rewriter *rw, kiln_node *node) {
  kiln_value *x = node->inputs[0];
  const kiln_node *factor = plainly_made_by(node->inputs[1], &kiln_op_div);
  const kiln_node *root = factor ? kiln_made_by(factor->inputs[1], &kiln_op_sqrt) : NULL;
  if (!root || !kiln_is_plain(node) || node->inputs[1]->use_count != 1) return false;
  const kiln_node *mean = kiln_made_by(kiln_peel_linear(root->inputs[0]).x, &kiln_op_reduce_mean);
  if (!mean || root_of(mean->inputs[0]) != x) return false;
  kiln_value *y = KILN_EMIT(rw, &kiln_op_div, x, factor->inputs[1]);
  return kiln_replace(rw, node->outputs[0], KILN_EMIT(rw, &kiln_op_mul, y, factor->inputs[0]));
}

const kiln_rule kiln_moment_rules[] = {
    {"corrected variance", &kiln_op_sub, drop_correction},
    {"variance at least 0", &kiln_op_max, drop_floor},
    {"centre before scaling", &kiln_op_add, centre_first},
    {"divide before scaling", &kiln_op_mul, divide_first},
    {0},
};
