/* Gather, GatherElements and GatherND. */
#include <string.h>

#include "kernels/move.h"
#include "ops/batch.h"
#include "ops/origin.h"
#include "ops/registry.h"
#include "ops/step.h"
#include "ops/tensor/picks.h"
#include "ops/tensor/rule.h"

static kiln_status *infer_gather(const kiln_infer *infer) {
  infer->out[0] = (kiln_fact){infer->in[0]->type};
  KILN_TRY(kiln_picker_of(infer->node)->infer(infer, &infer->out[0].shape));
  return kiln_follow_contents(infer, 1);
}

static kiln_status *locate(const kiln_call *call, kiln_range picks, int64_t *blocks) {
  kiln_status *status = kiln_picker_of(call->node)->locate(call, picks, blocks);
  return kiln_blame_origin(status, call->node, 1, KILN_ANY_COLUMN);
}

static kiln_status *reference(const kiln_call *call) {
  const size_t bytes = kiln_pick_block_size(call) * kiln_type_size(call->in[0].type);
  const size_t picks = kiln_view_bytes(&call->out[0]) / bytes;
  for (size_t pick = 0; pick < picks; pick++) {
    int64_t block;
    KILN_TRY(locate(call, (kiln_range){pick, pick + 1}, &block));
    memcpy((char *)call->out[0].data + pick * bytes,
           (const char *)call->in[0].data + (size_t)block * bytes, bytes);
  }
  return NULL;
}

typedef struct gather_params {
  size_t picks, block_size;
  bool blocks_are_rows; /* and so follow the pitches */
  bool shares_blocks;   /* there are too few, so each tile copies a part of every one */
  bool is_strided;      /* a Gather of one index, whose picks are evenly spaced */
  size_t row_picks;
} gather_params;

static kiln_status *copy_picks(const kiln_tile *tile, kiln_range picks, kiln_range part) {
  const gather_params *params = tile->params;
  const kiln_view *in = &tile->call->in[0], *out = &tile->call->out[0];
  const size_t size = kiln_type_size(in->type);
  const size_t from_stride = (params->blocks_are_rows ? in->pitch : params->block_size) * size;
  const size_t to_stride = (params->blocks_are_rows ? out->pitch : params->block_size) * size;

  if (params->is_strided) {
    int64_t block;
    KILN_TRY(locate(tile->call, (kiln_range){0, 1}, &block));
    const size_t step = kiln_view_count(in) / params->block_size / params->picks * from_stride;
    tile->kernels->move->copy_blocks(
        (char *)out->data + picks.begin * to_stride + part.begin * size, (ptrdiff_t)to_stride,
        (const char *)in->data + picks.begin * step + (size_t)block * from_stride +
            part.begin * size,
        (ptrdiff_t)step, picks.end - picks.begin, (part.end - part.begin) * size);
    return NULL;
  }
  for (size_t first = picks.begin; first < picks.end; first += KILN_PICK_BATCH) {
    const kiln_range batch = {first, KILN_MIN(first + KILN_PICK_BATCH, picks.end)};
    int64_t blocks[KILN_PICK_BATCH];
    KILN_TRY(locate(tile->call, batch, blocks));
    tile->kernels->move->gather_blocks(
        (char *)out->data + first * to_stride + part.begin * size, (ptrdiff_t)to_stride,
        (const char *)in->data + part.begin * size, (ptrdiff_t)from_stride, blocks,
        batch.end - batch.begin, (part.end - part.begin) * size);
  }
  return NULL;
}

static kiln_status *gather_tile(const kiln_tile *tile) {
  const gather_params *params = tile->params;
  kiln_range picks = {0, params->picks}, part = {0, params->block_size};
  kiln_range *shared = params->shares_blocks ? &part : &picks;
  *shared = kiln_tile_range(tile, shared->end);
  return copy_picks(tile, picks, part);
}

/* Each row of the output picks words from its own row of the data, which is too little work to
 * locate first. The general path takes over a row at an index that is negative, or wrong. */
static kiln_status *gather_words_tile(const kiln_tile *tile) {
  const gather_params *params = tile->params;
  const kiln_call *call = tile->call;
  const size_t size = kiln_view_columns(&call->in[0]), width = params->row_picks;
  const kiln_range picks = kiln_tile_range(tile, params->picks);
  for (size_t pick = picks.begin, row = pick / width; pick < picks.end; row++) {
    const size_t end = KILN_MIN((row + 1) * width, picks.end);
    const uint32_t *x = (const uint32_t *)call->in[0].data + row * size;
    const uint64_t *indices = call->in[1].data;
    const size_t skipped = call->node->op == &kiln_op_gather ? row * width : 0;
    uint32_t *y = call->out[0].data;
#pragma GCC unroll 4
    for (; pick < end; pick++) {
      const uint64_t index = indices[pick - skipped];
      if (index >= size) break;
      y[pick] = x[index];
    }
    if (pick < end) KILN_TRY(copy_picks(tile, (kiln_range){pick, end}, (kiln_range){0, 1}));
    pick = end;
  }
  return NULL;
}

/* How many picks each row of the data serves, if gather_words_tile applies; otherwise 0. */
static size_t row_picks_of(const kiln_call *call) {
  const kiln_view *x = &call->in[0], *indices = &call->in[1];
  if (call->node->op == &kiln_op_gather_nd || kiln_type_size(x->type) != sizeof(uint32_t) ||
      indices->type != KILN_INT64 || kiln_accepted_axis(call->node, 0, x->rank) != x->rank - 1)
    return 0;
  if (call->node->op == &kiln_op_gather) return kiln_view_count(indices);
  return kiln_view_rows(x) == kiln_view_rows(indices) ? kiln_view_columns(indices) : 0;
}

static kiln_status *plan(const kiln_planning *planning, kiln_step *step) {
  const kiln_call *call = &planning->call;
  gather_params *params = KILN_NEW(planning->arena, gather_params, 1);
  params->block_size = kiln_pick_block_size(call);
  params->picks = kiln_view_count(&call->out[0]) / params->block_size;
  params->blocks_are_rows = kiln_picker_of(call->node)->block_axis(call) == call->in[0].rank - 1;
  params->is_strided = call->node->op == &kiln_op_gather && kiln_view_count(&call->in[1]) == 1;
  params->row_picks = row_picks_of(call);

  const double nanoseconds =
      1.5 * (double)params->picks + 0.08 * (double)kiln_view_bytes(&call->out[0]);
  const size_t tiles =
      kiln_tile_count(planning, KILN_MAX(params->picks, params->block_size), nanoseconds);
  params->shares_blocks = params->picks < 4 * tiles && params->block_size >= tiles;

  step->kernel = "gather";
  step->params = params;
  step->phases[0] = (kiln_phase){params->row_picks >= 16 ? gather_words_tile : gather_tile, tiles};
  step->pitched_inputs = params->blocks_are_rows ? KILN_INPUT(0) : 0;
  step->pitched_outputs = params->blocks_are_rows;
  return NULL;
}

static bool gather_batch(const kiln_batching *b) { return kiln_picker_of(b->node)->batch(b); }

#define GATHER(op_name, attribute, picker)                                             \
  {                                                                                    \
    .name = (op_name), .min_inputs = 2, .max_inputs = 2,                               \
    .attrs = KILN_ATTRS({attribute, KILN_ATTR_INT}, {"wraps", KILN_ATTR_INT}),         \
    .variant = &(picker), .infer = infer_gather, .reference = reference, .plan = plan, \
    .batch = gather_batch,                                                             \
  }

const kiln_op kiln_op_gather = GATHER("Gather", "axis", kiln_pick_slices);
const kiln_op kiln_op_gather_elements = GATHER("GatherElements", "axis", kiln_pick_elements);
const kiln_op kiln_op_gather_nd = GATHER("GatherND", "batch_dims", kiln_pick_tuples);
