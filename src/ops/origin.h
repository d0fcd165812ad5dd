/* Tells the caller which of the model's inputs a bad element came from. Thread-safe. */
#ifndef KILN_OPS_ORIGIN_H
#define KILN_OPS_ORIGIN_H

#include "ops/op.h"

enum { KILN_ANY_COLUMN = -1 };

/* Consumes `status`, and returns it with the names of the inputs that this column of the node's
 * input `index` is computed from. Accepts NULL. */
KILN_MUST_USE kiln_status *kiln_blame_origin(kiln_status *status, const kiln_node *node, int index,
                                             int64_t column);

#endif
