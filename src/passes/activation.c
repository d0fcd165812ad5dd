/* Activations that are spelled out as x times a gate of x. A constant factor that is left over,
 * such as the 2 in x * (1 + erf), stays as a Mul and cancels against the one that follows. */
#include <math.h>

#include "passes/emit.h"
#include "passes/match.h"
#include "passes/rules.h"

static bool is_cubic(const kiln_value *value, const kiln_value *x, double c0, double c1,
                     double c3) {
  double c[KILN_CUBIC_TERMS];
  return kiln_match_cubic(value, x, c) && kiln_near(c[0], c0) && kiln_near(c[1], c1) && c[2] == 0 &&
         kiln_near(c[3], c3);
}

/* The upper bound of a Clip whose lower one is 0, or else 0. */
static double clip_height(const kiln_node *node) {
  double height;
  const bool fits = node && node->op == &kiln_op_clip &&
                    kiln_is_scalar(kiln_node_input(node, 1), 0) &&
                    kiln_constant_scalar(kiln_node_input(node, 2), &height);
  return fits && height > 0 && isfinite(height) ? height : 0;
}

/* The rest return x times `gate`, divided by what they multiply `*scale` by; or NULL. */

/* Both gates are odd, so a `sign` of -1 stands for 1 - gate(-x), which is how erfc is spelled. */
static kiln_value *emit_gelu(kiln_rewriter *rw, kiln_value *x, const kiln_node *gate, double sign,
                             double *scale) {
  const double root = sign * M_2_SQRTPI * M_SQRT1_2; /* of 2 / pi */
  const bool exact =
      gate->op == &kiln_op_erf && is_cubic(gate->inputs[0], x, 0, sign * M_SQRT1_2, 0);
  const bool approximate =
      gate->op == &kiln_op_tanh && is_cubic(gate->inputs[0], x, 0, root, 0.044715 * root);
  if (!exact && !approximate) return NULL;
  kiln_node *gelu = KILN_BEGIN(rw, &kiln_op_gelu, x);
  if (approximate) kiln_attr_set_string(gelu, "approximate", "tanh");
  *scale *= 2 * sign;
  return kiln_finish(rw, gelu);
}

static kiln_value *emit_swish(kiln_rewriter *rw, kiln_value *x, const kiln_node *gate) {
  double c[KILN_CUBIC_TERMS];
  if (!kiln_match_cubic(gate->inputs[0], x, c) || c[0] != 0 || c[2] != 0 || c[3] != 0) return NULL;
  kiln_node *swish = KILN_BEGIN(rw, &kiln_op_swish, x);
  kiln_attr_set_float(swish, "alpha", (float)c[1]);
  return kiln_finish(rw, swish);
}

static kiln_value *emit_gated(kiln_rewriter *rw, kiln_value *x, const kiln_node *gate,
                              double *scale) {
  if (gate->op == &kiln_op_sigmoid) return emit_swish(rw, x, gate);
  if (gate->op == &kiln_op_erfc) {
    if (!is_cubic(gate->inputs[0], x, 0, -M_SQRT1_2, 0)) return NULL;
    *scale *= 2;
    return KILN_EMIT(rw, &kiln_op_gelu, x);
  }
  if (gate->op == &kiln_op_tanh) {
    const kiln_node *softplus = kiln_made_by(gate->inputs[0], &kiln_op_softplus);
    return softplus && softplus->inputs[0] == x ? KILN_EMIT(rw, &kiln_op_mish, x) : NULL;
  }
  if (gate->op == &kiln_op_hard_sigmoid) {
    const bool fits = gate->inputs[0] == x && kiln_attr_float(gate, "beta", 0.5F) == 0.5F &&
                      kiln_near(kiln_attr_float(gate, "alpha", 0.2F), 1.0 / 6);
    return fits ? KILN_EMIT(rw, &kiln_op_hard_swish, x) : NULL;
  }
  const double height = clip_height(gate);
  if (height == 0 || !is_cubic(gate->inputs[0], x, height / 2, height / 6, 0)) return NULL;
  *scale *= height;
  return KILN_EMIT(rw, &kiln_op_hard_swish, x);
}

static bool gated_activation(kiln_rewriter *rw, kiln_node *node) {
  if (!kiln_is_f32(node->outputs[0]) || !kiln_is_plain(node)) return false;
  for (int side = 0; side < 2; side++) {
    const kiln_linear input = kiln_peel_linear(node->inputs[side]);
    const kiln_linear gate = kiln_peel_linear(node->inputs[!side]);
    if (input.offset != 0 || !gate.x->producer || gate.x->use_count != 1) continue;
    double scale = input.scale * gate.scale;
    kiln_value *y = NULL;
    if (gate.offset == 0) {
      y = emit_gated(rw, input.x, gate.x->producer, &scale);
    } else if (fabs(gate.offset) == fabs(gate.scale)) {
      const double sign = copysign(1, gate.offset * gate.scale);
      y = emit_gelu(rw, input.x, gate.x->producer, sign, &scale);
    }
    if (y) return kiln_replace(rw, node->outputs[0], kiln_emit_scale(rw, y, scale));
  }
  return false;
}

/* Replaces `y`, which is a Clip to [0, height] divided by that height. */
static bool replace_clip(kiln_rewriter *rw, kiln_value *y, const kiln_node *clip, double height) {
  const kiln_linear input = kiln_peel_linear(clip->inputs[0]);
  if (input.x == clip->inputs[0]) return false;
  kiln_node *node = KILN_BEGIN(rw, &kiln_op_hard_sigmoid, input.x);
  kiln_attr_set_float(node, "alpha", (float)(input.scale / height));
  kiln_attr_set_float(node, "beta", (float)(input.offset / height));
  return kiln_replace(rw, y, kiln_finish(rw, node));
}

static bool hard_sigmoid(kiln_rewriter *rw, kiln_node *node) {
  return clip_height(node) == 1 && replace_clip(rw, node->outputs[0], node, 1);
}

static bool scaled_hard_sigmoid(kiln_rewriter *rw, kiln_node *node) {
  kiln_linear step;
  if (!kiln_match_linear(node, &step) || step.offset != 0) return false;
  const kiln_node *clip = kiln_privately_made_by(step.x, &kiln_op_clip);
  const double height = clip_height(clip);
  return clip && kiln_near(height * step.scale, 1) &&
         replace_clip(rw, node->outputs[0], clip, height);
}

const kiln_rule kiln_activation_rules[] = {
    {"gated activation", &kiln_op_mul, gated_activation},
    {"HardSigmoid as Clip", &kiln_op_clip, hard_sigmoid},
    {"HardSigmoid as Clip and Mul", &kiln_op_mul, scaled_hard_sigmoid},
    {"HardSigmoid as Clip and Div", &kiln_op_div, scaled_hard_sigmoid},
    {0},
};
