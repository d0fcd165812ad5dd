/* Takes large images through consecutive steps depth-first, a strip of lines at a time.
 *
 * The last step's tiles run the whole chain, and the earlier steps have none. The images between
 * them never exist whole: each is a few lines in the thread's scratch, which stay in L2. A strip
 * keeps the lines that it shares with the next, so only a tile's first ones are computed twice. */
#ifndef KILN_RUNTIME_CHAIN_H
#define KILN_RUNTIME_CHAIN_H

#include "kernels/window.h"
#include "ops/step.h"

enum { KILN_MAX_LINKS = 6, KILN_LINK_OPERANDS = 8 };

typedef struct kiln_link {
  const kiln_node *node;
  const void *params;
  void (*run_pixels)(const kiln_tile *tile, kiln_range pixels);
  kiln_window_axis height;
  size_t width, line_bytes; /* of its output */
  size_t offset;            /* of its output's lines in the scratch */
} kiln_link;

/* The params of the last step. Its workspace is how long each link took in the first tile. */
typedef struct kiln_chain {
  kiln_link links[KILN_MAX_LINKS]; /* from the last step backwards */
  size_t length;
  size_t lines, strip_lines; /* of the last output: in the whole batch, and the most in a strip */
} kiln_chain;

/* The tile's views are those of each link in turn, KILN_LINK_OPERANDS apart. */
kiln_status *kiln_chain_tile(const kiln_tile *tile);

#endif
