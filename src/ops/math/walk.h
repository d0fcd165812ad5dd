/* Walking a tile's share of a broadcast, in blocks that are as large as the layouts allow. */
#ifndef KILN_OPS_MATH_WALK_H
#define KILN_OPS_MATH_WALK_H

#include "ops/step.h"

enum { KILN_WALK_INPUTS = 3 };

typedef struct kiln_block_part {
  void *data;
  size_t pitch; /* 0 if all rows are the same */
  bool repeats; /* each row is one element, for all columns; never true of every input */
} kiln_block_part;

typedef struct kiln_block {
  size_t rows, columns; /* at least 1 */
  kiln_block_part out, in[KILN_WALK_INPUTS];
} kiln_block;

typedef void kiln_block_visitor(const kiln_tile *tile, const kiln_block *block);

/* Covers the tile's share of output 0, along with the first `inputs` inputs, which broadcast to
 * it. No block has more than `limit` elements. */
void kiln_walk(const kiln_tile *tile, int inputs, size_t limit, kiln_block_visitor *visit);

#endif
