#include <string.h>

#include "ops/batch.h"
#include "ops/registry.h"
#include "ops/tensor/copy.h"
#include "ops/tensor/rule.h"

enum { INDICES, DEPTH, VALUES, INPUTS };

/* Floats are truncated. */
static kiln_dim depth_of(const kiln_infer *infer) {
  const kiln_fact *fact = infer->in[DEPTH];
  kiln_dim depth;
  if (fact->data) return kiln_dim_of(kiln_load_integer(fact->type, fact->data, 0));
  return kiln_fact_dims(fact, &depth, 1) == 1 ? depth : kiln_dim_unknown(infer->symbols);
}

static kiln_status *infer_one_hot(const kiln_infer *infer) {
  const kiln_shape *indices = &infer->in[INDICES]->shape;
  const int rank = indices->rank + 1;
  int along;
  KILN_TRY(kiln_check_output_rank(rank));
  KILN_TRY(kiln_read_axis(infer->node, -1, rank, &along));
  KILN_TRY(kiln_check_comparable(infer->in[INDICES], "indices"));
  KILN_TRY(kiln_check_comparable(infer->in[DEPTH], "depth"));
  KILN_TRY(kiln_check_count(infer, infer->in[DEPTH], "depth", 1));
  KILN_TRY(kiln_check_count(infer, infer->in[VALUES], "values", 2));
  const kiln_dim depth = depth_of(infer);
  if (kiln_dim_known(depth) && depth.value < 0)
    return kiln_invalid("'depth' is %" PRId64 "; expected at least 0", depth.value);

  infer->out[0] = (kiln_fact){infer->in[VALUES]->type, {.rank = rank}};
  for (int axis = 0; axis < rank; axis++)
    infer->out[0].shape.dims[axis] = axis == along ? depth : indices->dims[axis - (axis > along)];
  return NULL;
}

static kiln_status *fill_off(const kiln_call *call, const kiln_tile *tile) {
  const kiln_copy copy =
      kiln_copy_between(&call->out[0], &(kiln_view){.data = call->in[VALUES].data});
  kiln_copy_run(&copy, tile);
  return NULL;
}

static kiln_status *set_on(const kiln_call *call, kiln_range range) {
  const kiln_view *indices = &call->in[INDICES], *out = &call->out[0];
  const int axis = kiln_accepted_axis(call->node, -1, out->rank);
  const size_t size = kiln_type_size(out->type), inner = kiln_view_span(out, axis + 1, out->rank);
  const int64_t depth = out->shape[axis];
  for (size_t i = range.begin; i < range.end; i++) {
    int64_t index = kiln_load_integer(indices->type, indices->data, i);
    if (index < 0 && indices->type != KILN_UINT64) index += depth;
    if (index < 0 || index >= depth) continue;
    const size_t place = (i / inner * (size_t)depth + (size_t)index) * inner + i % inner;
    memcpy((char *)out->data + place * size, (const char *)call->in[VALUES].data + size, size);
  }
  return NULL;
}

static kiln_status *one_hot_reference(const kiln_call *call) {
  KILN_TRY(fill_off(call, NULL));
  return set_on(call, (kiln_range){0, kiln_view_count(&call->in[INDICES])});
}

static kiln_status *off_tile(const kiln_tile *tile) { return fill_off(tile->call, tile); }

static kiln_status *on_tile(const kiln_tile *tile) {
  return set_on(tile->call, kiln_tile_range(tile, kiln_view_count(&tile->call->in[INDICES])));
}

static kiln_status *plan(const kiln_planning *planning, kiln_step *step) {
  const size_t count = kiln_view_count(&planning->call.in[INDICES]);
  step->kernel = "one_hot";
  step->phases[0] = (kiln_phase){off_tile, kiln_copy_tile_count(planning)};
  step->phases[1] = (kiln_phase){on_tile, kiln_tile_count(planning, count, 8 * (double)count)};
  return NULL;
}

const kiln_op kiln_op_one_hot = {
    .name = "OneHot",
    .min_inputs = INPUTS,
    .max_inputs = INPUTS,
    .attrs = KILN_ATTRS({"axis", KILN_ATTR_INT}),
    .infer = infer_one_hot,
    .reference = one_hot_reference,
    .plan = plan,
    .batch = kiln_batch_kept,
};
