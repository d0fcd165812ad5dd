/* Comparing and copying whole tensors, the bytes of their strings included. Thread-safe. */
#ifndef KILN_SERVE_TENSORS_H
#define KILN_SERVE_TENSORS_H

#include "base/status.h"

/* A total order, as memcmp gives, in which 0 means the same name, type, shape and bits. */
int kiln_tensor_compare(const kiln_tensor *a, const kiln_tensor *b);

/* The size of what kiln_tensors_clone would allocate. */
size_t kiln_tensors_footprint(const kiln_tensor *tensors, size_t count);
/* A copy in one block, for `free`; NULL if memory ran out. Names are still borrowed. */
kiln_tensor *kiln_tensors_clone(const kiln_tensor *tensors, size_t count);

#endif
