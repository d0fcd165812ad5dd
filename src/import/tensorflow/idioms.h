/* What several families of lowerings share. */
#ifndef KILN_IMPORT_TENSORFLOW_IDIOMS_H
#define KILN_IMPORT_TENSORFLOW_IDIOMS_H

#include "import/tensorflow/node.h"

/* Column `index` of an [n, 2] matrix of paddings or crops, as an int64 list. */
kiln_value *kiln_tf_column(kiln_lowering *op, kiln_value *matrix, int index);
/* An int64 list of `count` ones. */
kiln_value *kiln_tf_ones(kiln_lowering *op, int count);
kiln_value *kiln_tf_zeros(kiln_lowering *op, kiln_type type, kiln_value *shape);

/* Whether `data_format` puts the channels ahead of the pixels. */
bool kiln_tf_is_channels_first(kiln_lowering *op);
/* From the node's `data_format` to the graph's, and back. Passes remove these transposes. */
kiln_value *kiln_tf_enter_image(kiln_lowering *op, kiln_value *x, int rank);
kiln_value *kiln_tf_leave_image(kiln_lowering *op, kiln_value *y, int rank);

/* Gives a graph input of unknown rank the one that this node requires, so that passes can work. */
void kiln_tf_settle_rank(kiln_lowering *op, kiln_value *x, int rank);

/* Adds `bias` along the channels that `data_format` names. */
kiln_value *kiln_tf_add_bias(kiln_lowering *op, kiln_value *x, kiln_value *bias);
/* Applies the operators that a fused node lists in `fused_ops`, to its inputs from 2 on. */
kiln_value *kiln_tf_apply_fused(kiln_lowering *op, kiln_value *x);
/* `statistics` are the scale, offset, mean and variance. */
kiln_value *kiln_tf_normalize(kiln_lowering *op, kiln_value *x, kiln_value *const *statistics,
                              float epsilon);

#endif
