/* The operators of sequences and optionals, on held values. datum.h's rules for threads hold. */
#ifndef KILN_RUNTIME_SEQUENCE_H
#define KILN_RUNTIME_SEQUENCE_H

#include "graph/graph.h"
#include "runtime/datum.h"

/* `in` has a reference for each input, which the caller then releases. The node may take that of
 * input 0 and leave NULL; if it is the only one, the sequence changes in place. */
kiln_status *kiln_run_sequence_node(kiln_stock *stock, const kiln_node *node, kiln_datum **in,
                                    kiln_datum **out);

#endif
