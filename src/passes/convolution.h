/* The fusions of convolutional networks, on a graph whose channels still come first. */
#ifndef KILN_PASSES_CONVOLUTION_H
#define KILN_PASSES_CONVOLUTION_H

#include "passes/rewrite.h"

/* These go ahead of kiln_epilogue_rules, and need kiln_projection_rules in the same pass. */
extern const kiln_rule kiln_convolution_rules[];

/* Rules from affine.c. The first turns a chain of arithmetic with a constant per channel into one
 * Affine, or into the weights of the node that it follows. The second, on an Affine in either
 * layout, hands it to the rules that fold arithmetic into a MatMul. */
bool kiln_gather_affine(kiln_rewriter *rw, kiln_node *node);
bool kiln_affine_into_projection(kiln_rewriter *rw, kiln_node *node);

#endif
