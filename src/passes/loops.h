/* Work that moves out of loops. passes.h's rules hold. */
#ifndef KILN_PASSES_LOOPS_H
#define KILN_PASSES_LOOPS_H

#include "graph/graph.h"

/* For a graph whose bodies are optimised. */
kiln_status *kiln_hoist_projections(kiln_graph *graph);

#endif
