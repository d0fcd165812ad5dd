/* The three ways in which gathers and scatters read their indices. Thread-safe.
 *
 * Input 0 is the data and input 1 the indices. Each way sees the data as equal blocks, and the
 * indices as a list of picks among them. A gather's output, like a scatter's updates, is the picked
 * blocks in order. */
#ifndef KILN_OPS_TENSOR_PICKS_H
#define KILN_OPS_TENSOR_PICKS_H

#include "ops/op.h"

/* How many picks callers locate at a time. */
enum { KILN_PICK_BATCH = 1024 };

/* The `variant` of a gather or a scatter. */
typedef struct kiln_picker {
  /* Checks the two inputs against each other, and gives the shape of the picked blocks. */
  kiln_status *(*infer)(const kiln_infer *infer, kiln_shape *out);
  /* The first axis of the data that lies within a block. */
  int (*block_axis)(const kiln_call *call);
  /* Writes the block number of each pick in `range`. Refuses an index that is out of range. */
  kiln_status *(*locate)(const kiln_call *call, kiln_range range, int64_t *blocks);
  /* The `batch` hook of the gather. */
  bool (*batch)(const kiln_batching *b);
} kiln_picker;

extern const kiln_picker kiln_pick_slices;   /* as Gather */
extern const kiln_picker kiln_pick_elements; /* as GatherElements and ScatterElements */
extern const kiln_picker kiln_pick_tuples;   /* as GatherND and ScatterND */

static inline const kiln_picker *kiln_picker_of(const kiln_node *node) { return node->op->variant; }

/* In elements. */
static inline size_t kiln_pick_block_size(const kiln_call *call) {
  return kiln_view_span(call->in, kiln_picker_of(call->node)->block_axis(call), call->in->rank);
}

#endif
