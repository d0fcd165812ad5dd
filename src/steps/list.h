/* Operators that need a library. Importers' builders find them by name, as they do the engine's
 * own; nodes carry their descriptors, so the engine never refers to this list. Thread-safe. */
#ifndef KILN_STEPS_LIST_H
#define KILN_STEPS_LIST_H

#include "ops/op.h"

// clang-format off
#define KILN_STEP_OPS(X) \
  /* end */
// clang-format on

#define KILN_DECLARE_OP(id) extern const kiln_op kiln_op_##id;
KILN_STEP_OPS(KILN_DECLARE_OP)
#undef KILN_DECLARE_OP

/* Ends with NULL. */
extern const kiln_op *const kiln_step_ops[];

#endif
