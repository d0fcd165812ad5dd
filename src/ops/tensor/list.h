/* Operators that move, select or make elements of any type, without arithmetic on them.
 *
 * Gather, GatherElements, GatherND and ScatterND refuse negative indices if `wraps` is 0.
 * Dims()
 *   A small tensor whose contents are the expressions in the attribute `dims`; the fold pass puts
 *   it in place of a chain that computes with shapes. It is a list, or of rank 0 if `scalar` is 1.
 *   `type` is int32, bool or, by default, int64. Its rule gives the contents as `symbolic`. */
#ifndef KILN_OPS_TENSOR_LIST_H
#define KILN_OPS_TENSOR_LIST_H

// clang-format off
#define KILN_TENSOR_OPS(X)                                                                   \
  X(compress) X(concat) X(constant_of_shape) X(depth_to_space) X(dims) X(expand) X(eye_like) \
  X(flatten) X(gather) X(gather_elements) X(gather_nd) X(identity) X(non_zero) X(one_hot)    \
  X(pad) X(range) X(reshape) X(scatter_elements) X(scatter_nd) X(shape) X(size) X(slice)     \
  X(space_to_depth) X(split) X(squeeze) X(tile) X(top_k) X(transpose) X(trilu) X(unsqueeze)  \
  X(pack) X(reverse_sequence) X(unpack) X(unique)
// clang-format on

#endif
