/* Operators that a plugin adds. They have no reference: only runtime/claims.h can run them. */
#ifndef KILN_OPS_PLUGIN_CUSTOM_H
#define KILN_OPS_PLUGIN_CUSTOM_H

#include "kiln/plugin.h"
#include "ops/op.h"

/* NULL if `plugin`, which may be NULL, has no such operator. */
const kiln_custom_operator *kiln_custom_find(const kiln_plugin *plugin, const char *domain,
                                             const char *type);

/* A descriptor that accepts the attributes of `node`. It lives in `arena`, which is guarded. */
const kiln_op *kiln_custom_op(kiln_arena *arena, const kiln_plugin *plugin,
                              const kiln_custom_operator *custom, const kiln_node *node);

bool kiln_op_is_custom(const kiln_op *op);

#endif
