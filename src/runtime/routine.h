/* What the runtime keeps about each graph of a model: the top one, and every body. */
#ifndef KILN_RUNTIME_ROUTINE_H
#define KILN_RUNTIME_ROUTINE_H

#include "runtime/plan.h"

typedef struct kiln_routine {
  const kiln_graph *graph; /* whose `number` is this one's place among them */
  const kiln_node *owner;  /* NULL for the top graph */
  kiln_handover inputs;    /* to its first stretch */
  bool reads_symbols;
} kiln_routine;

/* Thread-safe, and lives with the graph. */
typedef struct kiln_routines {
  kiln_routine *list; /* the top graph's first */
  size_t count;
  size_t node_count, most_operands; /* in all of them, and of any node */
  size_t weight_bytes;              /* constants that several read count once */
} kiln_routines;

/* Numbers the graphs. Call it under a guard of their arena, once they are final. */
kiln_routines kiln_find_routines(kiln_graph *graph);

#endif
