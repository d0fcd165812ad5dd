/* Tensors as raw bytes: little-endian and unpadded, with a 4-byte length before each string.
 * These need a guard on `arena`, and use it only where the bytes cannot serve as they lie. */
#ifndef KILN_SERVE_BINARY_H
#define KILN_SERVE_BINARY_H

#include "base/arena.h"

/* Sets the `data` of a tensor whose other fields are set. It may borrow `raw`. */
kiln_status *kiln_binary_read(kiln_arena *arena, kiln_string raw, kiln_tensor *tensor);
/* The result may borrow the tensor's data. */
kiln_status *kiln_binary_write(kiln_arena *arena, const kiln_tensor *tensor, kiln_string *out);

#endif
