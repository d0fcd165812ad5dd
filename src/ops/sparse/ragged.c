/* From ragged tensors to sparse and dense ones. */
#include <string.h>

#include "ops/registry.h"
#include "ops/sparse/rule.h"

static kiln_status *check_values(const kiln_fact *values) {
  return values->shape.rank ? NULL : kiln_invalid("'values' is a scalar; expected a list");
}

/* ---- RaggedPositions ---- */

static kiln_status *infer_positions(const kiln_infer *infer) {
  const kiln_fact *splits = infer->in[0], *values = kiln_infer_input(infer, 1);
  kiln_dim rows, count;
  KILN_TRY(kiln_read_row_count(infer, 0, &rows));
  if (values) {
    KILN_TRY(check_values(values));
    count = values->shape.dims[0];
  } else {
    count = splits->data ? kiln_dim_of(((const int64_t *)splits->data)[rows.value])
                         : kiln_dim_unknown(infer->symbols);
  }
  infer->out[0] = (kiln_fact){KILN_INT64, {2, {count, kiln_dim_of(2)}}};
  if (infer->node->output_count == 1) return NULL;
  infer->out[1] = (kiln_fact){KILN_INT64, {1, {kiln_dim_of(2)}}};
  if (infer->bindings) return NULL;
  const kiln_dim sizes[] = {rows, kiln_dim_unknown(infer->symbols)};
  infer->out[1].symbolic = kiln_arena_copy(infer->arena, sizes, sizeof sizes);
  return NULL;
}

static kiln_status *positions_reference(const kiln_call *call) {
  const int64_t *splits = call->in[0].data, rows = call->in[0].shape[0] - 1;
  KILN_TRY(kiln_check_splits(splits, (size_t)rows, kiln_view_rows(&call->out[0])));
  int64_t *out = call->out[0].data, longest = 0;
  for (int64_t row = 0; row < rows; row++) {
    const int64_t length = splits[row + 1] - splits[row];
    longest = KILN_MAX(longest, length);
    for (int64_t column = 0; column < length; column++) {
      *out++ = row;
      *out++ = column;
    }
  }
  if (call->node->output_count > 1)
    memcpy(call->out[1].data, (const int64_t[]){rows, longest}, 2 * sizeof rows);
  return NULL;
}

const kiln_op kiln_op_ragged_positions = {
    .name = "RaggedPositions",
    .min_inputs = 1,
    .max_inputs = 2,
    .max_outputs = 2,
    .flags = KILN_OP_INTERNAL,
    .infer = infer_positions,
    .reference = positions_reference,
};

/* ---- RaggedToDense ---- */

enum { VALUES, SPLITS, DEFAULT, ROWS, COLUMNS };

static kiln_status *infer_dense(const kiln_infer *infer) {
  const kiln_fact *values = infer->in[VALUES], *fallback = infer->in[DEFAULT];
  const int rank = values->shape.rank;
  KILN_TRY(check_values(values));
  KILN_TRY(kiln_check_output_rank(rank + 1));
  KILN_TRY(kiln_check_same_type(fallback, "default", values->type));
  const kiln_dim given =
      kiln_shape_product(infer->symbols, &fallback->shape, 0, fallback->shape.rank);
  if (!kiln_dim_is(given, 1) &&
      kiln_dim_conflict(given, kiln_shape_product(infer->symbols, &values->shape, 1, rank)))
    return kiln_invalid("'default' has shape %s; expected one element, or one of the values %s",
                        kiln_shape_label(&fallback->shape).text,
                        kiln_shape_label(&values->shape).text);
  infer->out[0] = (kiln_fact){values->type, {rank + 1}};
  kiln_dim *dims = infer->out[0].shape.dims;
  for (int axis = 1; axis < rank; axis++) dims[axis + 1] = values->shape.dims[axis];
  KILN_TRY(kiln_read_row_count(infer, SPLITS, &dims[0]));
  KILN_TRY(kiln_read_size(infer, ROWS, "rows", &dims[0]));
  return kiln_read_size(infer, COLUMNS, "columns", &dims[1]);
}

static kiln_status *dense_reference(const kiln_call *call) {
  const kiln_view *values = &call->in[VALUES], *fallback = &call->in[DEFAULT], *out = call->out;
  const int64_t *splits = call->in[SPLITS].data;
  const size_t given_rows = kiln_view_count(&call->in[SPLITS]) - 1;
  KILN_TRY(kiln_check_splits(splits, given_rows, (size_t)values->shape[0]));
  const size_t value_bytes = kiln_view_span(out, 2, out->rank) * kiln_type_size(out->type);
  const size_t row_bytes = (size_t)out->shape[1] * value_bytes, filler = kiln_view_bytes(fallback);
  for (size_t row = 0; row < (size_t)out->shape[0]; row++) {
    char *to = (char *)out->data + row * row_bytes;
    size_t bytes = 0;
    if (row < given_rows) {
      bytes = KILN_MIN((size_t)(splits[row + 1] - splits[row]) * value_bytes, row_bytes);
      memcpy(to, (const char *)values->data + (size_t)splits[row] * value_bytes, bytes);
    }
    for (; bytes < row_bytes; bytes += filler) memcpy(to + bytes, fallback->data, filler);
  }
  return NULL;
}

const kiln_op kiln_op_ragged_to_dense = {
    .name = "RaggedToDense",
    .min_inputs = 5,
    .max_inputs = 5,
    .flags = KILN_OP_INTERNAL,
    .infer = infer_dense,
    .reference = dense_reference,
};
