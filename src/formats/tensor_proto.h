/* TensorFlow's types, shapes and TensorProto, in Kiln's terms. Thread-safe. */
#ifndef KILN_FORMATS_TENSOR_PROTO_H
#define KILN_FORMATS_TENSOR_PROTO_H

#include "base/arena.h"
#include "formats/tensorflow.pb-c.h"

/* From a DataType, or its reference form. Refuses those that Kiln lacks, by name. */
kiln_status *kiln_tensor_proto_type(int code, kiln_type *out);

/* Fills up to KILN_MAX_RANK `dims`. A free size is -1, and so is an unknown rank. A NULL `shape` is
 * that of a scalar. */
kiln_status *kiln_tensor_proto_shape(const Tensorflow__TensorShapeProto *shape, int64_t *dims,
                                     int *rank);

/* Checks the message, and sets all of `*out` but its name. `data` points into the message if that
 * holds the elements as they lie in memory, and is otherwise NULL. A short list of values is
 * repeated, so `bytes` is not bounded by the message's size. */
kiln_status *kiln_tensor_proto_describe(const Tensorflow__TensorProto *message, kiln_tensor *out);

/* Writes the elements to `data`, which has room for `described->bytes`. Strings point into the
 * message. */
void kiln_tensor_proto_read(const Tensorflow__TensorProto *message, const kiln_tensor *described,
                            void *data);

/* ---- Writing. The messages live in `arena`, which needs a guard. ---- */

/* DT_INVALID for a type that TensorFlow lacks. */
Tensorflow__DataType kiln_tensor_proto_code(kiln_type type);
Tensorflow__TensorShapeProto *kiln_tensor_proto_make_shape(kiln_arena *arena, const int64_t *dims,
                                                           int rank);
/* It borrows the elements, which go in their typed list, or with `as_content` in tensor_content
 * unless they are strings. */
Tensorflow__TensorProto *kiln_tensor_proto_make(kiln_arena *arena, const kiln_tensor *tensor,
                                                bool as_content);

#endif
