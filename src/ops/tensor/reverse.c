/* ReverseSequence. Its two axes may be any two, as in TensorFlow and OpenVINO. */
#include <string.h>

#include "ops/batch.h"
#include "ops/registry.h"
#include "ops/step.h"
#include "ops/tensor/rule.h"

static kiln_status *read_axes(const kiln_node *node, int rank, int *batch, int *time) {
  *time = 0;
  KILN_TRY(kiln_resolve_axis(kiln_attr_int(node, "batch_axis", 1), rank, batch));
  KILN_TRY(kiln_resolve_axis(kiln_attr_int(node, "time_axis", 0), rank, time));
  return *batch == *time ? kiln_invalid("'batch_axis' and 'time_axis' are both %d", *time) : NULL;
}

static kiln_status *infer_reverse(const kiln_infer *infer) {
  const kiln_fact *in = infer->in[0];
  int batch, time;
  KILN_TRY(read_axes(infer->node, in->shape.rank, &batch, &time));
  KILN_TRY(kiln_check_index_type(infer->in[1], "sequence_lens"));
  KILN_TRY(
      kiln_check_shape(infer->in[1], "sequence_lens", &(kiln_shape){1, {in->shape.dims[batch]}}));
  infer->out[0] = (kiln_fact){in->type, in->shape};
  return NULL;
}

/* Copies one of `parts` shares of the blocks that lie behind both axes. */
static kiln_status *reverse_part(const kiln_call *call, size_t part, size_t parts) {
  const kiln_view *x = &call->in[0], *lengths = &call->in[1];
  int batch, time;
  KILN_TRY(read_axes(call->node, x->rank, &batch, &time));
  const int end = KILN_MAX(batch, time) + 1;
  const size_t bytes = kiln_view_span(x, end, x->rank) * kiln_type_size(x->type);
  const size_t item_stride = kiln_view_span(x, batch + 1, end), steps = (size_t)x->shape[time];
  const size_t step_stride = kiln_view_span(x, time + 1, end);
  const kiln_range blocks = kiln_split(kiln_view_span(x, 0, end), parts, part);
  for (size_t to = blocks.begin; to < blocks.end; to++) {
    const size_t item = to / item_stride % (size_t)x->shape[batch], t = to / step_stride % steps;
    const size_t length = (size_t)kiln_load_integer(lengths->type, lengths->data, item);
    if (length > steps)
      return kiln_invalid("'sequence_lens' has %" PRId64 " at %zu; expected 0 to %zu",
                          (int64_t)length, item, steps);
    const size_t from = t < length ? to - t * step_stride + (length - 1 - t) * step_stride : to;
    memcpy((char *)call->out[0].data + to * bytes, (const char *)x->data + from * bytes, bytes);
  }
  return NULL;
}

static kiln_status *reverse_reference(const kiln_call *call) { return reverse_part(call, 0, 1); }

static kiln_status *reverse_tile(const kiln_tile *tile) {
  return reverse_part(tile->call, tile->index, tile->count);
}

static kiln_status *reverse_plan(const kiln_planning *planning, kiln_step *step) {
  const size_t count = kiln_view_count(&planning->call.in[0]);
  step->kernel = "reverse_blocks";
  step->phases[0] =
      (kiln_phase){reverse_tile, kiln_tile_count(planning, count, 0.2 * (double)count)};
  return NULL;
}

static bool reverse_batch(const kiln_batching *b) {
  const int64_t axis = kiln_attr_int(b->node, "batch_axis", 1);
  return b->axis == (axis < 0 ? axis + kiln_batch_rank(b, 0) : axis) &&
         kiln_batch_along(b, 0, b->axis) && kiln_batch_along(b, 1, 0);
}

const kiln_op kiln_op_reverse_sequence = {
    .name = "ReverseSequence",
    .min_inputs = 2,
    .max_inputs = 2,
    .attrs = KILN_ATTRS({"batch_axis", KILN_ATTR_INT}, {"time_axis", KILN_ATTR_INT}),
    .infer = infer_reverse,
    .reference = reverse_reference,
    .plan = reverse_plan,
    .batch = reverse_batch,
};
