/* Idioms on ragged and sparse tensors, as ops/sparse/list.h describes them. The rules of node.h
 * apply. Integers of either width go in, and int64 comes out. */
#ifndef KILN_IMPORT_TENSORFLOW_RAGGED_H
#define KILN_IMPORT_TENSORFLOW_RAGGED_H

#include "import/tensorflow/node.h"

typedef struct tf_ragged {
  kiln_value *splits, *values;
} tf_ragged;

/* In the order that TensorFlow's operators give them. */
typedef struct tf_sparse {
  kiln_value *indices, *values, *shape;
} tf_sparse;

static inline kiln_value *kiln_tf_wide(kiln_lowering *op, kiln_value *value) {
  return kiln_build_cast(op, value, KILN_INT64);
}

static inline kiln_value *kiln_tf_flat(kiln_lowering *op, kiln_value *value) {
  return value->fact.shape.rank == 1 ? value : BUILD(op, "Reshape", value, INTS(op, -1));
}

static inline void kiln_tf_give_sparse(kiln_lowering *op, tf_sparse sparse) {
  op->node.outputs[0] = sparse.indices;
  op->node.outputs[1] = sparse.values;
  op->node.outputs[2] = sparse.shape;
}

/* One place on an axis, which goes away. */
kiln_value *kiln_tf_item(kiln_lowering *op, kiln_value *value, int axis, int64_t place);
/* The largest of a list of sizes, as a scalar; 0 if there is none. */
kiln_value *kiln_tf_longest(kiln_lowering *op, kiln_value *sizes);
kiln_value *kiln_tf_row_lengths(kiln_lowering *op, kiln_value *splits);
/* The splits of values that are ordered by their `row_ids`. */
kiln_value *kiln_tf_row_splits(kiln_lowering *op, kiln_value *row_ids, kiln_value *rows);

/* Adds an operator whose outputs are splits and values. */
tf_ragged kiln_tf_build_ragged(kiln_lowering *op, const char *type, const kiln_attr *attrs,
                               kiln_value *const *inputs, int count);
tf_sparse kiln_tf_ragged_to_sparse(kiln_lowering *op, tf_ragged ragged);
/* With the input's rows, padded to `columns`, or to the longest if that is NULL. */
kiln_value *kiln_tf_ragged_to_dense(kiln_lowering *op, tf_ragged ragged, kiln_value *padding,
                                    kiln_value *columns);

#endif
