/* Elementwise operators, reductions and the normalizations of transformers.
 *
 * Add, Sub, Mul and Div of floats take a fused activation, stored as ops/activation.h describes.
 * Atan2(y, x) is Kiln's own, and is C's atan2. */
#ifndef KILN_OPS_MATH_LIST_H
#define KILN_OPS_MATH_LIST_H

/* clang-format off */
#define KILN_MATH_OPS(X) \
  /* unary.c */ \
  X(abs) X(acos) X(acosh) X(asin) X(asinh) X(atan) X(atanh) X(bitwise_not) X(ceil) X(celu) \
  X(cos) X(cosh) X(elu) X(erf) X(exp) X(floor) X(gelu) X(hard_sigmoid) X(hard_swish) X(is_inf) \
  X(is_nan) X(leaky_relu) X(log) X(mish) X(neg) X(not) X(reciprocal) X(relu) X(round) X(selu) \
  X(shrink) X(sigmoid) X(sign) X(sin) X(sinh) X(softplus) X(softsign) X(sqrt) X(swish) X(tan) \
  X(tanh) X(thresholded_relu) X(expm1) X(log1p) X(erfc) \
  /* binary.c */ \
  X(add) X(and) X(bit_shift) X(bitwise_and) X(bitwise_or) X(bitwise_xor) X(div) X(equal) \
  X(greater) X(greater_or_equal) X(less) X(less_or_equal) X(max) X(min) X(mod) X(mul) X(or) X(pow) \
  X(prelu) X(sub) X(xor) X(atan2) \
  /* reduce.c */ \
  X(reduce_l1) X(reduce_l2) X(reduce_log_sum) X(reduce_log_sum_exp) X(reduce_max) X(reduce_mean) \
  X(reduce_min) X(reduce_prod) X(reduce_sum) X(reduce_sum_square) \
  /* the rest */ \
  X(arg_max) X(arg_min) X(cast) X(bit_cast) X(clip) X(cum_prod) X(cum_sum) X(hardmax) \
  X(layer_normalization) X(log_softmax) X(lp_normalization) X(rms_normalization) X(softmax) \
  X(det) X(log_cum_sum_exp) \
  X(where)
/* clang-format on */

#endif
