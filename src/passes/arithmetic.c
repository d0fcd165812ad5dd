/* One spelling for elementwise arithmetic, so that later rules need to know only that one.
 * Constant factors are not merged: models round such results to whole numbers, as in the buckets of
 * relative positions, where the last bit picks another bucket. */
#include <math.h>

#include "passes/emit.h"
#include "passes/match.h"
#include "passes/rules.h"

static bool constant_goes_last(kiln_rewriter *rw, kiln_node *node) {
  (void)rw;
  kiln_value *a = node->inputs[0], *b = node->inputs[1];
  if (!kiln_value_is_constant(a) || kiln_value_is_constant(b)) return false;
  kiln_node_set_input(node, 0, b);
  kiln_node_set_input(node, 1, a);
  return true;
}

static bool drop_operand(kiln_rewriter *rw, kiln_node *node, double neutral) {
  kiln_value *x = node->inputs[0], *y = node->outputs[0];
  return kiln_is_scalar(node->inputs[1], neutral) && kiln_is_plain(node) && kiln_same_shape(x, y) &&
         kiln_replace(rw, y, x);
}

static bool drop_zero(kiln_rewriter *rw, kiln_node *node) { return drop_operand(rw, node, 0); }
static bool drop_one(kiln_rewriter *rw, kiln_node *node) { return drop_operand(rw, node, 1); }

static bool subtract_constant(kiln_rewriter *rw, kiln_node *node) {
  if (!kiln_constant_floats(node->inputs[1]) || !kiln_is_plain(node)) return false;
  kiln_value *negated = KILN_EMIT(rw, &kiln_op_neg, node->inputs[1]);
  return kiln_replace(rw, node->outputs[0], KILN_EMIT(rw, &kiln_op_add, node->inputs[0], negated));
}

static bool match_scale(const kiln_node *node, kiln_linear *out) {
  return kiln_match_linear(node, out) && out->offset == 0 && isnormal((float)out->scale);
}

static bool divide_by_power_of_two(kiln_rewriter *rw, kiln_node *node) {
  kiln_linear step;
  int exponent;
  return match_scale(node, &step) && fabs(frexp(step.scale, &exponent)) == 0.5 &&
         kiln_replace(rw, node->outputs[0], kiln_emit_scale(rw, step.x, step.scale));
}

static bool cancel_scales(kiln_rewriter *rw, kiln_node *node) {
  kiln_linear outer, inner;
  return match_scale(node, &outer) && match_scale(outer.x->producer, &inner) &&
         (float)(outer.scale * inner.scale) == 1 && !kiln_is_rounded(node->outputs[0]) &&
         kiln_replace(rw, node->outputs[0], inner.x);
}

static bool divide_one(kiln_rewriter *rw, kiln_node *node) {
  kiln_value *x = node->inputs[1], *y = node->outputs[0];
  return kiln_is_f32(y) && kiln_is_scalar(node->inputs[0], 1) && kiln_is_plain(node) &&
         kiln_same_shape(x, y) && kiln_replace(rw, y, KILN_EMIT(rw, &kiln_op_reciprocal, x));
}

static bool multiply_by_reciprocal(kiln_rewriter *rw, kiln_node *node) {
  for (int side = 0; side < 2 && kiln_is_plain(node); side++) {
    const kiln_node *reciprocal = kiln_privately_made_by(node->inputs[side], &kiln_op_reciprocal);
    if (!reciprocal || !kiln_made_by(reciprocal->inputs[0], &kiln_op_sqrt)) continue;
    kiln_value *quotient = KILN_EMIT(rw, &kiln_op_div, node->inputs[!side], reciprocal->inputs[0]);
    return kiln_replace(rw, node->outputs[0], quotient);
  }
  return false;
}

static bool simple_power(kiln_rewriter *rw, kiln_node *node) {
  kiln_value *x = node->inputs[0], *y = node->outputs[0];
  double exponent;
  if (!kiln_is_f32(x) || !kiln_constant_scalar(node->inputs[1], &exponent) ||
      !kiln_same_shape(x, y)) {
    return false;
  }
  if (exponent == 2) return kiln_replace(rw, y, KILN_EMIT(rw, &kiln_op_mul, x, x));
  if (fabs(exponent) != 0.5) return false;
  kiln_value *root = KILN_EMIT(rw, &kiln_op_sqrt, x);
  return kiln_replace(rw, y, exponent > 0 ? root : KILN_EMIT(rw, &kiln_op_reciprocal, root));
}

static bool two_at_a_time(kiln_rewriter *rw, kiln_node *node) {
  if (node->input_count <= 2) return false;
  kiln_value *y = node->inputs[0];
  for (int i = 1; i < node->input_count; i++) y = KILN_EMIT(rw, node->op, y, node->inputs[i]);
  return kiln_replace(rw, node->outputs[0], y);
}

static bool clip_in_two_steps(kiln_rewriter *rw, kiln_node *node) {
  const bool ends_high = node->op == &kiln_op_min;
  const kiln_node *first =
      kiln_privately_made_by(node->inputs[0], ends_high ? &kiln_op_max : &kiln_op_min);
  if (!first || first->input_count != 2 || node->input_count != 2) return false;
  kiln_value *x = first->inputs[0], *y = node->outputs[0];
  kiln_value *low = (ends_high ? first : node)->inputs[1],
             *high = (ends_high ? node : first)->inputs[1];
  double least, most;
  return kiln_is_f32(x) && kiln_constant_scalar(low, &least) && kiln_constant_scalar(high, &most) &&
         least <= most && kiln_same_shape(x, y) &&
         kiln_replace(rw, y, KILN_EMIT(rw, &kiln_op_clip, x, low, high));
}

static bool choose_by_constant(kiln_rewriter *rw, kiln_node *node) {
  double condition;
  kiln_value *y = node->outputs[0];
  if (!kiln_constant_scalar(node->inputs[0], &condition)) return false;
  kiln_value *chosen = node->inputs[condition != 0 ? 1 : 2];
  return kiln_shape_evaluable(kiln_shape_in(y)) &&
         kiln_replace(rw, y, kiln_emit_expand(rw, chosen, kiln_shape_in(y)));
}

static bool choose_by_negation(kiln_rewriter *rw, kiln_node *node) {
  const kiln_node *negation = kiln_made_by(node->inputs[0], &kiln_op_not);
  if (!negation) return false;
  kiln_value *const inputs[] = {negation->inputs[0], node->inputs[2], node->inputs[1]};
  return kiln_replace(rw, node->outputs[0], kiln_emit_like(rw, node, inputs));
}

const kiln_rule kiln_arithmetic_rules[] = {
    {"c + x", &kiln_op_add, constant_goes_last},
    {"c * x", &kiln_op_mul, constant_goes_last},
    {"c and x", &kiln_op_and, constant_goes_last},
    {"x + 0", &kiln_op_add, drop_zero},
    {"x - 0", &kiln_op_sub, drop_zero},
    {"x * 1", &kiln_op_mul, drop_one},
    {"x / 1", &kiln_op_div, drop_one},
    {"x ^ 1", &kiln_op_pow, drop_one},
    {"x and true", &kiln_op_and, drop_one},
    {"x - c", &kiln_op_sub, subtract_constant},
    {"x / c * c", &kiln_op_mul, cancel_scales},
    {"x * c / c", &kiln_op_div, cancel_scales},
    {"x / 2^n", &kiln_op_div, divide_by_power_of_two},
    {"1 / x", &kiln_op_div, divide_one},
    {"x * (1 / sqrt(y))", &kiln_op_mul, multiply_by_reciprocal},
    {"square or root", &kiln_op_pow, simple_power},
    {"min(a, b, c)", &kiln_op_min, two_at_a_time},
    {"max(a, b, c)", &kiln_op_max, two_at_a_time},
    {"min(max(x, a), b)", &kiln_op_min, clip_in_two_steps},
    {"max(min(x, b), a)", &kiln_op_max, clip_in_two_steps},
    {"Where by a constant", &kiln_op_where, choose_by_constant},
    {"Where by a negation", &kiln_op_where, choose_by_negation},
    {0},
};
