/* Operators that reorder axes. */
#include "ops/batch.h"
#include "ops/registry.h"
#include "ops/tensor/copy.h"
#include "ops/tensor/rule.h"

/* ---- Transpose ---- */

static int source_axis(const int64_t *perm, int rank, int axis) {
  return perm ? (int)perm[axis] : rank - 1 - axis;
}

static bool is_permutation(const int64_t *perm, size_t count, int rank) {
  unsigned seen = 0;
  for (size_t i = 0; i < count; i++)
    if (perm[i] >= 0 && perm[i] < rank) seen |= 1u << perm[i];
  return count == (size_t)rank && seen == (1u << rank) - 1;
}

static kiln_status *infer_transpose(const kiln_infer *infer) {
  const kiln_shape *in = &infer->in[0]->shape;
  size_t count;
  const int64_t *perm = kiln_attr_ints(infer->node, "perm", &count);
  if (perm && !is_permutation(perm, count, in->rank))
    return kiln_invalid("'perm' is %s; expected each axis of %s once",
                        kiln_dims_label(perm, (int)KILN_MIN(count, KILN_MAX_RANK + 1)).text,
                        kiln_shape_label(in).text);

  infer->out[0] = (kiln_fact){infer->in[0]->type, {.rank = in->rank}};
  for (int axis = 0; axis < in->rank; axis++)
    infer->out[0].shape.dims[axis] = in->dims[source_axis(perm, in->rank, axis)];
  return kiln_follow_contents(infer, 1);
}

static void move_transpose(const kiln_call *call, const kiln_tile *tile) {
  size_t count;
  const int64_t *perm = kiln_attr_ints(call->node, "perm", &count);
  const kiln_copy straight = kiln_copy_between(&call->out[0], &call->in[0]);
  kiln_copy copy = straight;
  for (int axis = 0; axis < copy.rank; axis++)
    copy.axes[axis].from = straight.axes[source_axis(perm, copy.rank, axis)].from;
  kiln_copy_run(&copy, tile);
}

const kiln_op kiln_op_transpose = {
    .name = "Transpose",
    .min_inputs = 1,
    .max_inputs = 1,
    .attrs = KILN_ATTRS({"perm", KILN_ATTR_INTS}),
    .variant = &(const kiln_mover){move_transpose},
    .infer = infer_transpose,
    .reference = kiln_move_reference,
    .plan = kiln_move_plan,
    .batch = kiln_batch_kept,
};

/* ---- DepthToSpace and SpaceToDepth ---- */

enum { BATCH, CHANNEL, HEIGHT, WIDTH };
enum { BLOCK_FIRST, CHANNEL_FIRST };
static const char *const modes[] = {[BLOCK_FIRST] = "DCR", [CHANNEL_FIRST] = "CRD", NULL};

static kiln_status *infer_blocks(const kiln_infer *infer) {
  kiln_symbols *symbols = infer->symbols;
  const kiln_shape *in = &infer->in[0]->shape;
  const int64_t block = kiln_attr_int(infer->node, "blocksize", 0);
  int mode;
  KILN_TRY(kiln_read_choice(infer->node, "mode", modes, &mode));
  if (block < 1 || block > INT32_MAX)
    return kiln_invalid("'blocksize' is %" PRId64 "; expected 1 to %d", block, INT32_MAX);
  if (in->rank != 4)
    return kiln_invalid("the input has shape %s; expected [N,C,H,W]", kiln_shape_label(in).text);

  infer->out[0] = (kiln_fact){infer->in[0]->type, *in};
  for (int axis = CHANNEL; axis <= WIDTH; axis++) {
    const kiln_dim size = in->dims[axis];
    const kiln_dim factor = kiln_dim_of(axis == CHANNEL ? block * block : block);
    const bool shrinks = (axis == CHANNEL) == (infer->node->op == &kiln_op_depth_to_space);
    if (shrinks && kiln_dim_known(size) && size.value % factor.value != 0)
      return kiln_invalid("the input has shape %s; expected a multiple of %" PRId64 " on axis %d",
                          kiln_shape_label(in).text, factor.value, axis);
    infer->out[0].shape.dims[axis] = (shrinks ? kiln_dim_div : kiln_dim_mul)(symbols, size, factor);
  }
  return NULL;
}

static void sort_by_destination(kiln_copy *copy) {
  for (int i = 1; i < copy->rank; i++) {
    const kiln_copy_axis axis = copy->axes[i];
    int place = i;
    for (; place > 0 && copy->axes[place - 1].to < axis.to; place--)
      copy->axes[place] = copy->axes[place - 1];
    copy->axes[place] = axis;
  }
}

static void move_blocks(const kiln_call *call, const kiln_tile *tile) {
  const bool to_space = call->node->op == &kiln_op_depth_to_space;
  const kiln_view *space = to_space ? call->out : call->in,
                  *depth = to_space ? call->in : call->out;
  const ptrdiff_t block = kiln_attr_int(call->node, "blocksize", 0);
  const ptrdiff_t channels = space->shape[CHANNEL];
  const bool block_first = kiln_accepted_choice(call->node, "mode", modes) == BLOCK_FIRST;
  const ptrdiff_t channel_step = block_first ? 1 : block * block;
  const ptrdiff_t block_step = block_first ? channels : 1;

  /* As DepthToSpace sees it: batch, channel, row, row in the block, column, column in the block. */
  const kiln_copy plain = kiln_copy_between(space, depth);
  const kiln_copy_axis c = plain.axes[CHANNEL], h = plain.axes[HEIGHT], w = plain.axes[WIDTH];
  kiln_copy copy = {call->out[0].data,
                    call->in[0].data,
                    plain.bytes,
                    6,
                    {plain.axes[BATCH],
                     {c.size, c.to, c.from * channel_step},
                     {(size_t)depth->shape[HEIGHT], h.to * block, h.from},
                     {(size_t)block, h.to, c.from * block_step * block},
                     {(size_t)depth->shape[WIDTH], w.to * block, w.from},
                     {(size_t)block, w.to, c.from * block_step}}};
  if (!to_space) {
    for (kiln_copy_axis *axis = copy.axes; axis < copy.axes + copy.rank; axis++)
      *axis = (kiln_copy_axis){axis->size, axis->from, axis->to};
    sort_by_destination(&copy);
  }
  kiln_copy_run(&copy, tile);
}

#define BLOCK_OP(op_name)                                                                 \
  {                                                                                       \
    .name = (op_name), .min_inputs = 1, .max_inputs = 1,                                  \
    .attrs = KILN_ATTRS({"blocksize", KILN_ATTR_INT}, {"mode", KILN_ATTR_STRING}),        \
    .variant = &(const kiln_mover){move_blocks}, .infer = infer_blocks,                   \
    .reference = kiln_move_reference, .plan = kiln_move_plan, .batch = kiln_batch_images, \
  }

const kiln_op kiln_op_depth_to_space = BLOCK_OP("DepthToSpace");
const kiln_op kiln_op_space_to_depth = BLOCK_OP("SpaceToDepth");
