/* A tensor's elements as gRPC's typed lists, in which FP16 and BF16 travel as floats. Results may
 * borrow from what they were made of, and from `arena`, which needs a guard. */
#ifndef KILN_PROTOCOL_KSERVE_CONTENTS_H
#define KILN_PROTOCOL_KSERVE_CONTENTS_H

#include "base/arena.h"
#include "protocol/kserve/service.pb-c.h"

/* The elements in all of its lists. Accepts NULL. */
size_t kiln_contents_count(const Inference__InferTensorContents *contents);
/* Sets the data of a tensor whose type and bytes are known. Errors show the shape of `given`. */
kiln_status *kiln_contents_read(kiln_arena *arena, const Inference__InferTensorContents *contents,
                                const kiln_tensor *given, kiln_tensor *tensor);
Inference__InferTensorContents *kiln_contents_write(kiln_arena *arena, const kiln_tensor *tensor);

#endif
