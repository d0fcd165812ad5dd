/* How an operator's `batch` hook proves that the rows of a batch stay apart in a node.
 *
 * The shapes already tell which axis of the outputs holds the batch. The hook says where that axis
 * comes from, by vouching for inputs with the functions below. An input that it does not vouch for
 * must be the same for every batch, so what a hook leaves out is refused. It is not called on a
 * node whose inputs are all like that. All of it runs under a guard of the graph's arena. */
#ifndef KILN_OPS_BATCH_H
#define KILN_OPS_BATCH_H

#include "ops/op.h"

typedef enum kiln_batch_role {
  KILN_BATCH_SHARED, /* the same for every batch */
  KILN_BATCH_ROWS,   /* each row's part is what that row gives when it runs alone */
  KILN_BATCH_SIZES,  /* `symbolic` contents that involve the batch's size */
} kiln_batch_role;

/* What is known of int64 positions, which may point into the batch. Zero means nothing. */
typedef struct kiln_positions {
  kiln_dim step;     /* row r holds r * step more than it does alone */
  bool first_column; /* all this holds only there; the rest of the last axis has no step */
  bool bounded;      /* alone, a row holds 0 to `most` */
  kiln_dim most;
} kiln_positions;

/* How one value relates to the batch. */
typedef struct kiln_batched {
  kiln_batch_role role;
  int axis;       /* of rows; it is [outer, batch, inner] made flat, and no other involves batch */
  kiln_dim outer; /* 1, unless the batch was merged behind another axis */
  kiln_positions positions;
} kiln_batched;

struct kiln_batching {
  const kiln_node *node;
  kiln_symbols *symbols;
  kiln_dim size;              /* the batch's: a symbol */
  const kiln_fact *const *in; /* as in kiln_infer, with `size` on each batched input's first axis */
  const kiln_fact *out;
  const kiln_batched *from; /* per input */
  int axis;                 /* of the outputs, that holds the batch */
  kiln_batched *result;     /* of all outputs; `outer` is 0 until an input decides it */
  bool *vouched;            /* per input */
};

static inline int kiln_batch_rank(const kiln_batching *b, int input) {
  return b->in[input]->shape.rank;
}
/* What is left of `size` for one row. False unless it is a multiple of the batch's size. */
bool kiln_batch_per_row(const kiln_batching *b, kiln_dim size, kiln_dim *out);
/* Whether rows of `input` take `period` places, or a multiple, before the next row starts. */
bool kiln_batch_repeats(const kiln_batching *b, int input, kiln_dim period);

/* Vouching. Each returns whether it can, and accepts an input that is left out. */

/* The outputs' batch axis is `axis` of the input, place for place. */
bool kiln_batch_along(const kiln_batching *b, int input, int axis);
/* The same, or else the input is shared and broadcast there. `axis` is negative if it has none. */
bool kiln_batch_broadcast(const kiln_batching *b, int input, int axis);
/* As kiln_batch_along, for an input whose positions may have a step, which the hook accounts for.
 */
bool kiln_batch_positions(const kiln_batching *b, int input, int axis);
/* The input is a list of sizes, of which only `item` may involve the batch's. */
bool kiln_batch_sizes(const kiln_batching *b, int input, int item);
/* The positions in `indices` pick, along `axis` of `data`, only from their own row. */
bool kiln_batch_own_rows(const kiln_batching *b, int data, int axis, int indices);

/* Whole hooks, and parts of them. */

/* For KILN_OP_ELEMENTWISE, and KILN_OP_RESHAPE. */
bool kiln_batch_elementwise(const kiln_batching *b);
bool kiln_batch_reshape(const kiln_batching *b);
/* For an operator that leaves alone any axis of input 0 that keeps its size, wherever it goes. */
bool kiln_batch_kept(const kiln_batching *b);
/* For one that works on each item of input 0's first axis by itself. */
bool kiln_batch_images(const kiln_batching *b);
/* For one that keeps the rank of input 0, and works along `axis` alone, which may be negative. */
bool kiln_batch_beside(const kiln_batching *b, int64_t axis);
/* The same, along the attribute `axis`, which is by default the last. */
bool kiln_batch_lines(const kiln_batching *b);

#endif
