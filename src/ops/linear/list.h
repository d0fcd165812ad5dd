/* Operators built on the GEMM driver, and the forms that passes give them.
 *
 * The epilogue, on Conv and MatMul: y = activation(product + bias + residual). `residual` has the
 * shape of y. The activation is stored as ops/activation.h describes.
 *
 * Conv(X, W, bias?, residual?, input_scale?, input_shift?)
 *   W is [M, C/group, kernel...] whatever `channels_last` says; `residual` is laid out as y is.
 *   With input_scale and input_shift, both [C], the convolution reads X * scale + shift, after a
 *   ReLU if `input_relu` is 1. Padding is still zero.
 * MatMul(A, B, bias?, residual?)
 *   `bias` is [N]. With `transB`, the last two axes of B are swapped. Importers lower Gemm to this.
 *   With `sparse`, A is likely to be mostly zeros, which may be skipped whatever they would meet.
 * ConvTranspose(X, W, bias?)
 *   Takes `channels_last`, and an activation but no residual.
 * Attention(Q, K, V, mask?, spans?)
 *   Q is [batch, queries, heads * d], K is [batch, keys, heads * d], V is [batch, keys, heads * e]
 *   and y is [batch, queries, heads * e]. Per head, y = softmax(`scale` * Q K' + mask) V, where the
 *   float `mask` broadcasts to [batch, `heads`, queries, keys]; its first size may also be any
 *   divisor of the batch, over which it repeats. With `nan_to_zero`, probabilities that are NaN
 *   count as 0, which is how PyTorch treats a row that is masked whole. With `mask_fills`, an entry
 *   of KILN_ABSORBING_FILL or less takes the score's place, as after a Where, even if that is NaN.
 *   A key whose mask is `mask_gap` below another's is hidden, and may be skipped whatever it holds.
 *   K and V may each be [batch, own heads, keys, d or e], as a decoder's cache is. Each of its own
 *   heads then serves as many neighbouring heads of Q as it takes to make `heads`.
 *   With `spans`, K and V are packed, and so are Q and y if `packed_queries` is 1. The mask is not.
 *
 * Packed tokens. Each sequence has one span of live tokens (tokens.h). A packed tensor is
 * [1, rows, ...]: one span after another, and then a few rows of filler.
 *
 * LiveTokens(sizes, mask or weights...)
 *   `sizes` is [batch, length]. A token is live if its place is in `read`, if it is not 0 in some
 *   weights [batch, length], or if a mask of rank 4 does not hide it from a query. In the first
 *   `own_masks` masks the queries are the tokens themselves, and only the live ones count.
 * IsWanted() -> [1, 1]
 *   As weights for that: 1, or 0 in a run that does not ask for output `port` of the graph.
 * PackTokens(X, spans, like?)
 *   X is [batch, length, ...], or broadcasts to that. `like` was packed by the same spans: it gives
 *   the number of rows, which a plan would otherwise have to wait for.
 * UnpackTokens(X, spans, sizes)
 *   Tokens that are not live come back as zeros.
 */
#ifndef KILN_OPS_LINEAR_LIST_H
#define KILN_OPS_LINEAR_LIST_H

// clang-format off
#define KILN_LINEAR_OPS(X) \
  X(attention) X(conv) X(conv_transpose) X(grouped_matmul) X(is_wanted) \
  X(live_tokens) X(matmul) X(pack_tokens) X(unpack_tokens)
// clang-format on

enum {
  KILN_BIAS_INPUT = 2,
  KILN_RESIDUAL_INPUT = 3,
  KILN_SCALE_INPUT = 4,
  KILN_SHIFT_INPUT = 5,
};

#endif
