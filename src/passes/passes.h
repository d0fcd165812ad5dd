/* Graph to graph rewrites. Call them under a guard of the graph's arena, with every node inferred;
 * they leave it so. None changes a result beyond rounding. */
#ifndef KILN_PASSES_PASSES_H
#define KILN_PASSES_PASSES_H

#include "graph/graph.h"

/* Folds, canonicalises and fuses, whichever device will run the graph. */
kiln_status *kiln_optimize(kiln_graph *graph);

/* A step of that: tells each attention how far its mask must lower a key to hide it, where the
 * weights prove that less than the usual gap will do. */
void kiln_narrow_mask_gaps(kiln_graph *graph);

/* Lays an optimised graph out for the CPU: channels last, with conversions only at its edges. */
kiln_status *kiln_lay_out_for_cpu(kiln_graph *graph);

/* Computes only the tokens of padded sequences that can reach an output. It comes last, even after
 * kiln_batch_dependence, which could not follow rows through the packing. */
kiln_status *kiln_skip_padding(kiln_graph *graph);

/* Lets attention read keys and values that have their heads first, without a copy. No other pass
 * knows that form, so this goes last. */
kiln_status *kiln_read_caches_in_place(kiln_graph *graph);

/* Gives each body of the graph's nodes the constants that it reads, and then to `passes`.
 * Optimizing and laying out do this themselves. */
kiln_status *kiln_run_on_bodies(kiln_graph *graph, kiln_status *(*passes)(kiln_graph *body));

/* What kiln_signature says under this name. It changes no node, and the phrase lives with the
 * graph. */
const char *kiln_batch_dependence(kiln_graph *graph);

#endif
