/* Runs one node at load. Call under a guard of its graph's arena. */
#ifndef KILN_PASSES_EVALUATE_H
#define KILN_PASSES_EVALUATE_H

#include "ops/step.h"

/* Makes a constant for each output of a node whose inputs are constants and whose shapes are known.
 * The results are the same whichever instruction set will run the graph. */
kiln_status *kiln_evaluate(const kiln_node *node, kiln_value **results);

/* Asks the node's `plan` hook, if it has one, as the above does: for one thread and the portable
 * kernels. The step lives until the graph is next pruned. */
kiln_status *kiln_plan_portably(const kiln_call *call, kiln_step *step);

/* The time that such a node takes beyond writing its results, as the bytes that it could have
 * written meanwhile. */
double kiln_evaluation_work(const kiln_node *node);

#endif
