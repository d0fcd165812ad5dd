/* Joins the biases and masks of an attention into one, no larger than it must be. Layers that share
 * them come to share the result. */
#include <float.h>

#include "kernels/attention.h"
#include "passes/attention.h"
#include "passes/emit.h"

/* A fill this low weighs nothing beside a real score, so a lower one gives the same softmax unless
 * another term competes with it. */
static const double NEGLIGIBLE_FILL = -1e9;

bool kiln_mask_is_additive(const kiln_mask *mask) {
  for (int i = 0; i < mask->count; i++) {
    const kiln_mask_term *term = &mask->terms[i];
    if (!kiln_shape_evaluable(kiln_shape_in(term->value)) || !kiln_shape_evaluable(term->frame)) {
      return false;
    }
    const double highest = mask->count == 1 ? NEGLIGIBLE_FILL : KILN_ABSORBING_FILL;
    if (term->kind != KILN_MASK_ADD && !(term->fill <= highest)) return false;
  }
  return true;
}

/* The term's value, short of an Expand that broadcasting makes needless. */
static kiln_value *compact_value(const kiln_mask_term *term) {
  const kiln_node *expand = kiln_made_by(term->value, &kiln_op_expand);
  const bool fits = expand && kiln_shape_evaluable(kiln_shape_in(expand->inputs[0]));
  return fits ? expand->inputs[0] : term->value;
}

/* The first axis of the frame that the term may vary on. */
static int first_varying_axis(const kiln_mask_term *term) {
  const kiln_shape shape = kiln_shape_padded(kiln_shape_in(compact_value(term)), term->frame->rank);
  int axis = 0;
  while (axis < shape.rank && kiln_dim_is(shape.dims[axis], 1)) axis++;
  return axis;
}

/* How many leading axes of the frame hold the batch. Unless the next holds the heads, they do too.
 */
static int batch_axes(const kiln_shape *frame, int64_t heads) {
  const int leading = frame->rank - 2;
  return leading - (leading && kiln_dim_is(frame->dims[leading - 1], heads));
}

static bool varies_with_batch(const kiln_mask_term *term, int64_t heads) {
  return first_varying_axis(term) < batch_axes(term->frame, heads);
}

/* The term's value, on the axes [batch, heads, queries, keys]. With `may_repeat`, the first can be
 * a divisor of the batch, such as the windows of one image. */
static kiln_value *emit_aligned(kiln_rewriter *rw, const kiln_mask_term *term, int64_t heads,
                                bool may_repeat) {
  kiln_value *value = compact_value(term);
  const kiln_shape *frame = term->frame;
  kiln_shape shape = kiln_shape_padded(kiln_shape_in(value), frame->rank);
  const int leading = frame->rank - 2, batched = batch_axes(frame, heads);
  const bool has_head_axis = batched < leading;
  kiln_shape aligned = {4,
                        {kiln_dim_of(1), has_head_axis ? shape.dims[batched] : kiln_dim_of(1),
                         shape.dims[leading], shape.dims[leading + 1]}};
  if (batched == 1 && (has_head_axis || heads == 1)) {
    aligned.dims[0] = shape.dims[0];
  } else if (varies_with_batch(term, heads)) {
    const int first = may_repeat && has_head_axis ? first_varying_axis(term) : 0;
    for (int axis = first; axis < batched; axis++) shape.dims[axis] = frame->dims[axis];
    value = kiln_emit_expand(rw, value, &shape);
    aligned.dims[0] = kiln_shape_product(rw->graph->symbols, &shape, 0, batched);
    if (!has_head_axis) {
      aligned.dims[1] = kiln_dim_of(heads);
      aligned.dims[0] = kiln_dim_div(rw->graph->symbols, aligned.dims[0], aligned.dims[1]);
    }
  }
  return kiln_emit_reshape(rw, value, &aligned);
}

kiln_value *kiln_emit_mask(kiln_rewriter *rw, const kiln_mask *mask, int64_t heads) {
  int varying = 0;
  for (int i = 0; i < mask->count; i++) varying += varies_with_batch(&mask->terms[i], heads);
  kiln_value *sum = NULL;
  for (int i = mask->count - 1; i >= 0; i--) {
    const kiln_mask_term *term = &mask->terms[i];
    kiln_value *value = emit_aligned(rw, term, heads, varying == 1);
    if (term->kind == KILN_MASK_ADD) {
      value = kiln_emit_scale(rw, value, term->scale);
      sum = sum ? KILN_EMIT(rw, &kiln_op_add, sum, value) : value;
      continue;
    }
    const double lowered = term->fill > KILN_ABSORBING_FILL ? -FLT_MAX : term->fill;
    kiln_value *fill = kiln_graph_add_scalar(rw->graph, KILN_FLOAT32, lowered);
    if (!sum) sum = kiln_graph_add_scalar(rw->graph, KILN_FLOAT32, 0);
    sum = term->kind == KILN_MASK_FILL_IF ? KILN_EMIT(rw, &kiln_op_where, value, fill, sum)
                                          : KILN_EMIT(rw, &kiln_op_where, value, sum, fill);
  }
  return sum;
}
