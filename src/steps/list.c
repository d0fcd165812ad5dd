#include "steps/list.h"

#define ADDRESS(id) &kiln_op_##id,
const kiln_op *const kiln_step_ops[] = {KILN_STEP_OPS(ADDRESS) NULL};
