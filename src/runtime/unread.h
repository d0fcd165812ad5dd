#ifndef KILN_RUNTIME_UNREAD_H
#define KILN_RUNTIME_UNREAD_H

#include "graph/graph.h"

/* Importers leave large constants where they lie in the copy of the file, and passes replace some.
 * Gives back the memory of the parts of `file` that no constant of `graphs` views any more. */
void kiln_discard_unread(kiln_buffer *file, const kiln_graph *graphs);

#endif
