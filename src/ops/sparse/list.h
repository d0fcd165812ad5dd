/* Operators on lists of ids, and on the sparse and ragged tensors that carry them. All are Kiln's
 * own. Ids, positions and sizes are int64.
 *
 * A sparse tensor is `indices` [n, rank], `values` [n] and `shape` [rank]. A ragged one is `values`
 * and `splits`: its row r is values[splits[r] : splits[r + 1]].
 *
 * SegmentReduce(data, segments?, count?, indices?, weights?)
 *   Reduces items, which are the slices of `data` on its first axis, or those that `indices` picks,
 *   each times its weight. `reduction` is sum, mean, sqrtn (the sum over the root of the number of
 *   items), max, min or prod. `by` says which items each slice of the output gets:
 *     sorted   `segments` has an ascending number for each item; `count` defaults to the last + 1
 *     ids      the same in any order, and a negative one drops its item; `count` is required
 *     offsets  `segments` lists where each starts; it ends where the next starts, the last at the
 *              end. With `closed`, the list has that end as one more entry
 *     splits   `segments` and `indices` are a ragged tensor, and a negative index drops its item
 *     rows     each row of `indices`, whose other axes lead the output's
 *   An empty segment is 0, or 1 for prod. By `ids`, it is the type's lowest for max, and its
 *   largest for min. Negative indices count from the end only if `wraps` is 1.
 * Embeddings(ids, tables...)
 *   `ids` is [rows, fields] and each table a matrix. `fields` says how many columns of `ids` each
 *   table serves. A row of y is the rows that they pick, side by side. `wraps` is as for Gather.
 * PairProducts(x)
 *   A row of the matrix `x` is vectors of `width`. Its row of y is twice the sum of the elementwise
 *   products of all their pairs: the heart of a factorization machine.
 * PairDots(x)
 *   The same `x`. Column i of y is the dot product of the vectors that items 2 i and 2 i + 1 of
 *   `pairs` name.
 * Bucketize(x, boundaries)
 *   For each element, how many of the ascending `boundaries` do not exceed it; with `below`, how
 *   many are less. NaN counts them all. They are one list, or a list for each row of `x`.
 * Bincount(x, size, weights?, splits?)
 *   For a list, each row of a matrix, or each row that `splits` cuts: the sum of the weights of the
 *   elements that equal each number below `size`. Without weights, or with an empty list, each
 *   weighs 1. With `binary`, the sum is 1 if there is any. `type` is that of the result. A
 *   negative element is an error, unless `wraps` is 1 and it counts from the end, as in OneHot.
 * RaggedPositions(splits, values?)
 *   The [row, column] of each value, and the shape [rows, longest row]. Given the values, it knows
 *   how many there are without reading `splits`.
 * RaggedToDense(values, splits, default, rows, columns)
 *   [rows, columns, ...], cut or filled with `default`, which is one element or one value.
 * SparseReshape(indices, shape, new_shape)
 *   The new indices, and `new_shape` with its -1 resolved.
 * SparseOrder(indices)
 *   The numbers of the entries, in row-major order.
 * SparseFillEmptyRows(indices, values, shape, default)
 *   Indices and values, ordered by row, with `default` at the start of each empty row; whether each
 *   row was empty; and where each given entry went. */
#ifndef KILN_OPS_SPARSE_LIST_H
#define KILN_OPS_SPARSE_LIST_H

// clang-format off
#define KILN_SPARSE_OPS(X)                                                                    \
  X(bincount) X(bucketize) X(embeddings) X(pair_dots) X(pair_products) X(ragged_positions)    \
  X(ragged_to_dense) X(segment_reduce) X(sparse_fill_empty_rows) X(sparse_order)              \
  X(sparse_reshape)
// clang-format on

enum {
  KILN_SEGMENT_DATA,
  KILN_SEGMENT_SEGMENTS,
  KILN_SEGMENT_COUNT,
  KILN_SEGMENT_INDICES,
  KILN_SEGMENT_WEIGHTS,
};

#endif
