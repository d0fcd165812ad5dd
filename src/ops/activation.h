/* Activations as operators and as the attributes of a node that has fused one. Thread-safe. */
#ifndef KILN_OPS_ACTIVATION_H
#define KILN_OPS_ACTIVATION_H

#include "kernels/activation.h"
#include "ops/op.h"

/* For the KILN_ATTRS of an operator that can fuse an activation. */
#define KILN_ACTIVATION_ATTRS                                                \
  {"activation", KILN_ATTR_STRING}, {"activation_alpha", KILN_ATTR_FLOAT}, { \
    "activation_beta", KILN_ATTR_FLOAT                                       \
  }

/* Whether `node` is an activation of its float32 input 0, with constant parameters. */
bool kiln_node_is_activation(const kiln_node *node, kiln_activation *out);

/* The activation that the node's operator and attributes alone define, whatever its input's type;
 * KILN_ACTIVATION_NONE if they define none. */
kiln_activation kiln_attribute_activation(const kiln_node *node);

/* Such as "hard_swish". */
const char *kiln_activation_name(kiln_activation_kind kind);

/* KILN_ACTIVATION_NONE if the node has fused none. */
kiln_activation kiln_fused_activation(const kiln_node *node);
void kiln_set_fused_activation(kiln_node *node, kiln_activation activation);

/* The plain definition, for references. */
double kiln_activation_reference(kiln_activation activation, double x);

#endif
