/* Runs one node at load. Call under a guard of its graph's arena. */
#ifndef KILN_PASSES_EVALUATE_H
#define KILN_PASSES_EVALUATE_H

#include "graph/graph.h"

/* Makes a constant for each output of a node whose inputs are constants and whose shapes are known.
 * The results are the same whichever instruction set will run the graph. */
kiln_status *kiln_evaluate(const kiln_node *node, kiln_value **results);

#endif
