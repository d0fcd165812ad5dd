#ifndef KILN_CACHE_TABLES_H
#define KILN_CACHE_TABLES_H

#include "cache/archive.h"
#include "graph/graph.h"

/* Lookups read tables at random, which is slower on small pages. Gives the graphs that were
 * read from the snapshot one copy of each large table that lies on those. */
kiln_status *kiln_copy_tables(const kiln_archive *snapshot, kiln_graph *graphs);

#endif
