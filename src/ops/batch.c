#include "ops/batch.h"

static bool divides(kiln_symbols *symbols, kiln_dim whole, kiln_dim part, kiln_dim *quotient) {
  *quotient = kiln_dim_div(symbols, whole, part);
  return kiln_dim_equal(kiln_dim_mul(symbols, *quotient, part), whole) &&
         !kiln_symbols_take_fault(symbols);
}

static bool is_left_out(const kiln_batching *b, int input) {
  return input >= b->node->input_count || !b->in[input];
}

static kiln_dim size_in(const kiln_batching *b, int input, int axis) {
  return b->in[input]->shape.dims[axis];
}

bool kiln_batch_per_row(const kiln_batching *b, kiln_dim size, kiln_dim *out) {
  return divides(b->symbols, size, b->size, out) && !kiln_dim_involves(*out, b->size);
}

bool kiln_batch_repeats(const kiln_batching *b, int input, kiln_dim period) {
  const kiln_batched *from = &b->from[input];
  kiln_dim places;
  return kiln_batch_per_row(b, size_in(b, input, from->axis), &places) &&
         divides(b->symbols, places, kiln_dim_mul(b->symbols, from->outer, period), &places);
}

/* ---- Vouching ---- */

bool kiln_batch_positions(const kiln_batching *b, int input, int axis) {
  if (is_left_out(b, input)) return true;
  const kiln_batched *from = &b->from[input];
  if (from->role != KILN_BATCH_ROWS || from->axis != axis ||
      !kiln_dim_equal(size_in(b, input, axis), b->out->shape.dims[b->axis]))
    return false;
  if (kiln_dim_is(b->result->outer, 0)) b->result->outer = from->outer;
  return b->vouched[input] = kiln_dim_equal(b->result->outer, from->outer);
}

bool kiln_batch_along(const kiln_batching *b, int input, int axis) {
  return is_left_out(b, input) ||
         (kiln_dim_is(b->from[input].positions.step, 0) && kiln_batch_positions(b, input, axis));
}

bool kiln_batch_broadcast(const kiln_batching *b, int input, int axis) {
  if (is_left_out(b, input) || b->from[input].role != KILN_BATCH_SHARED)
    return kiln_batch_along(b, input, axis);
  return axis < 0 || kiln_dim_is(size_in(b, input, axis), 1);
}

bool kiln_batch_sizes(const kiln_batching *b, int input, int item) {
  if (is_left_out(b, input) || b->from[input].role == KILN_BATCH_SHARED) return true;
  kiln_dim sizes[KILN_MAX_SYMBOLIC];
  const int count = kiln_fact_dims(b->in[input], sizes, KILN_MAX_SYMBOLIC);
  for (int i = 0; i < count; i++)
    if (i != item && kiln_dim_involves(sizes[i], b->size)) return false;
  return b->vouched[input] = b->from[input].role == KILN_BATCH_SIZES;
}

/* Without the bound, an index that is out of range alone would read a neighbour's row. */
bool kiln_batch_own_rows(const kiln_batching *b, int data, int axis, int indices) {
  const kiln_batched *from = &b->from[data];
  const kiln_positions *at = &b->from[indices].positions;
  kiln_dim places;
  return b->vouched[data] = from->role == KILN_BATCH_ROWS && from->axis == axis &&
                            kiln_dim_is(from->outer, 1) && kiln_dim_is(from->positions.step, 0) &&
                            kiln_batch_per_row(b, size_in(b, data, axis), &places) &&
                            kiln_dim_equal(at->step, places) && at->bounded &&
                            kiln_dim_upper_bound(kiln_dim_sub(b->symbols, at->most, places)) < 0;
}

/* ---- Hooks ---- */

bool kiln_batch_elementwise(const kiln_batching *b) {
  for (int i = 0; i < b->node->input_count; i++)
    if (b->in[i] &&
        !kiln_batch_broadcast(b, i, b->axis - b->out->shape.rank + kiln_batch_rank(b, i)))
      return false;
  return true;
}

/* Rows keep their elements if as many runs of the batch precede them on both sides. */
bool kiln_batch_reshape(const kiln_batching *b) {
  const kiln_batched *from = &b->from[0];
  if (from->role != KILN_BATCH_ROWS || from->positions.first_column) return false;
  const kiln_dim runs = kiln_dim_mul(
      b->symbols, kiln_shape_product(b->symbols, &b->in[0]->shape, 0, from->axis), from->outer);
  const kiln_dim ahead = kiln_shape_product(b->symbols, &b->out->shape, 0, b->axis);
  kiln_dim places;
  b->result->positions = from->positions;
  return b->vouched[0] = divides(b->symbols, runs, ahead, &b->result->outer) &&
                         kiln_batch_per_row(b, b->out->shape.dims[b->axis], &places) &&
                         divides(b->symbols, places, b->result->outer, &places) &&
                         kiln_batch_sizes(b, 1, b->axis);
}

bool kiln_batch_kept(const kiln_batching *b) { return kiln_batch_along(b, 0, b->from[0].axis); }

bool kiln_batch_images(const kiln_batching *b) { return b->axis == 0 && kiln_batch_along(b, 0, 0); }

bool kiln_batch_beside(const kiln_batching *b, int64_t axis) {
  return b->axis != (axis < 0 ? axis + kiln_batch_rank(b, 0) : axis) &&
         kiln_batch_along(b, 0, b->axis);
}

bool kiln_batch_lines(const kiln_batching *b) {
  return kiln_batch_beside(b, kiln_attr_int(b->node, "axis", -1));
}
