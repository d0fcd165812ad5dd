/* Nodes as a plugin sees them. Call these under a guard of `arena`, which holds the results. */
#ifndef KILN_OPS_PLUGIN_NODE_H
#define KILN_OPS_PLUGIN_NODE_H

#include "kiln/plugin.h"
#include "ops/op.h"

/* A size that is not known is -1. */
kiln_tensor kiln_tensor_of_fact(const char *name, const kiln_fact *fact);

/* As it is at load. Its inputs and outputs are one array, which the caller may change. */
kiln_plugin_node kiln_describe_node(kiln_arena *arena, const kiln_node *node);
/* On known shapes. A convolution's padding is spelled out in `pads`. */
kiln_plugin_node kiln_describe_call(kiln_arena *arena, const kiln_call *call);

/* What a plugin reported. */
KILN_MUST_USE kiln_status *kiln_plugin_status(const char *name, kiln_plugin_error *error);

#endif
