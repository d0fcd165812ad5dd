/* The graphs that nodes own: branches, and the bodies of loops. graph.h's rules for threads hold.
 *
 * A body shares the arena and the symbols of the graph around it, but none of its values: what it
 * reads from outside is an input of both the body and its node, or a constant of its own that views
 * the same bytes. */
#ifndef KILN_GRAPH_BODY_H
#define KILN_GRAPH_BODY_H

#include "graph/graph.h"

/* An empty body, which goes with `outer`. */
kiln_graph *kiln_graph_add_body(kiln_graph *outer);
/* A constant of `graph` with the bytes of one of the graph around it. */
kiln_value *kiln_graph_share_constant(kiln_graph *graph, const kiln_value *constant);
/* The input must be unused. Later ones move down. */
void kiln_graph_remove_input(kiln_graph *graph, size_t index);
void kiln_node_remove_input(kiln_node *node, int index);

/* The nodes at the end of a graph that are to become a body. */
typedef struct kiln_outline {
  kiln_graph *graph;
  const kiln_node *before; /* the last node that stays; NULL if none does */
  kiln_value *const *arguments, *const *results;
  int argument_count, result_count;
  kiln_value **captures; /* set to the other values that the body reads: its further inputs */
  int capture_count;
} kiln_outline;

/* Stands for an argument of a body while its nodes are still in `graph`. */
kiln_value *kiln_graph_add_argument(kiln_graph *graph, const kiln_fact *fact);
/* Moves the nodes into a new body. `scratch` is guarded too, and holds `captures`. */
kiln_graph *kiln_graph_outline(kiln_arena *scratch, kiln_outline *outline);
/* Removes the nodes after `before`, or all if that is NULL. */
void kiln_graph_truncate(kiln_graph *graph, const kiln_node *before);

#endif
