/* Comparing graphs. Thread-safe. */
#ifndef KILN_GRAPH_EQUAL_H
#define KILN_GRAPH_EQUAL_H

#include "graph/graph.h"

/* True if two graphs were built by the same steps from the same constants, and have the same ports.
 * Only the names of their nodes may differ. */
bool kiln_graph_equal(const kiln_graph *a, const kiln_graph *b);

#endif
