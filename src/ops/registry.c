#include "ops/registry.h"

#include <string.h>

#define ADDRESS(id) &kiln_op_##id,
const kiln_op *const kiln_ops[] = {KILN_OPS(ADDRESS) NULL};

const kiln_op *kiln_op_find(const char *name) {
  for (const kiln_op *const *op = kiln_ops; *op; op++)
    if (!((*op)->flags & KILN_OP_INTERNAL) && strcmp((*op)->name, name) == 0) return *op;
  return NULL;
}
