/* From the bytes of a TensorProto in a request to a tensor. Thread-safe. */
#ifndef KILN_FORMATS_TENSOR_WIRE_H
#define KILN_FORMATS_TENSOR_WIRE_H

#include "base/arena.h"

/* Sets all of `*out` but its name. The elements lie in `message`, or in `arena`, which needs a
 * guard. What a short list of values is repeated to comes off `*spare_bytes`, or is refused. */
kiln_status *kiln_tensor_wire_read(kiln_arena *arena, kiln_string message, size_t *spare_bytes,
                                   kiln_tensor *out);

#endif
