/* Joins the biases and masks of an attention into one, no larger than it must be. Layers that share
 * them come to share the result. */
#include <float.h>

#include "passes/attention.h"
#include "passes/emit.h"

/* In float32, adding a score to a fill this low leaves the fill. */
static const double ABSORBING_FILL = -1e30;
/* A fill this low weighs nothing beside a real score, so a lower one gives the same softmax unless
 * another term competes with it. */
static const double NEGLIGIBLE_FILL = -1e9;

bool kiln_mask_is_additive(const kiln_mask *mask) {
  for (int i = 0; i < mask->count; i++) {
    const kiln_mask_term *term = &mask->terms[i];
    if (!kiln_shape_evaluable(kiln_shape_in(term->value)) || !kiln_shape_evaluable(term->frame)) {
      return false;
    }
    const double highest = mask->count == 1 ? NEGLIGIBLE_FILL : ABSORBING_FILL;
    if (term->kind != KILN_MASK_ADD && !(term->fill <= highest)) return false;
  }
  return true;
}

/* The term's value, on the axes [batch, heads, queries, keys]. */
static kiln_value *emit_aligned(kiln_rewriter *rw, const kiln_mask_term *term, kiln_dim batch,
                                int64_t heads) {
  kiln_value *value = term->value;
  const kiln_node *expand = kiln_made_by(value, &kiln_op_expand);
  if (expand && kiln_shape_evaluable(kiln_shape_in(expand->inputs[0]))) value = expand->inputs[0];
  const kiln_shape *frame = term->frame;
  kiln_shape shape = kiln_shape_padded(kiln_shape_in(value), frame->rank);
  const int leading = frame->rank - 2;
  const bool has_head_axis = leading && kiln_dim_is(frame->dims[leading - 1], heads);
  const int merged = leading - has_head_axis; /* the axes that hold the batch */
  kiln_shape aligned = {4,
                        {kiln_dim_of(1), has_head_axis ? shape.dims[merged] : kiln_dim_of(1),
                         shape.dims[leading], shape.dims[leading + 1]}};
  bool varies = false;
  for (int axis = 0; axis < merged; axis++) varies = varies || !kiln_dim_is(shape.dims[axis], 1);
  if (merged == 1 && (has_head_axis || heads == 1)) {
    aligned.dims[0] = shape.dims[0];
  } else if (varies) {
    for (int axis = 0; axis < merged; axis++) shape.dims[axis] = frame->dims[axis];
    value = kiln_emit_expand(rw, value, &shape);
    aligned.dims[0] = batch;
    if (!has_head_axis) aligned.dims[1] = kiln_dim_of(heads);
  }
  return kiln_emit_reshape(rw, value, &aligned);
}

kiln_value *kiln_emit_mask(kiln_rewriter *rw, const kiln_mask *mask, kiln_dim batch,
                           int64_t heads) {
  kiln_value *sum = NULL;
  for (int i = mask->count - 1; i >= 0; i--) {
    const kiln_mask_term *term = &mask->terms[i];
    kiln_value *value = emit_aligned(rw, term, batch, heads);
    if (term->kind == KILN_MASK_ADD) {
      value = kiln_emit_scale(rw, value, term->scale);
      sum = sum ? KILN_EMIT(rw, &kiln_op_add, sum, value) : value;
      continue;
    }
    const double lowered = term->fill > ABSORBING_FILL ? -FLT_MAX : term->fill;
    kiln_value *fill = kiln_graph_add_scalar(rw->graph, KILN_FLOAT32, lowered);
    if (!sum) sum = kiln_graph_add_scalar(rw->graph, KILN_FLOAT32, 0);
    sum = term->kind == KILN_MASK_FILL_IF ? KILN_EMIT(rw, &kiln_op_where, value, fill, sum)
                                          : KILN_EMIT(rw, &kiln_op_where, value, sum, fill);
  }
  return sum;
}
