#include "ops/sparse/rule.h"

kiln_status *kiln_check_integers(const kiln_fact *fact, const char *name, int rank) {
  KILN_TRY(kiln_check_same_type(fact, name, KILN_INT64));
  if (fact->shape.rank == rank) return NULL;
  return kiln_invalid("'%s' has shape %s; expected a rank of %d", name,
                      kiln_shape_label(&fact->shape).text, rank);
}

kiln_status *kiln_read_size(const kiln_infer *infer, int input, const char *name, kiln_dim *out) {
  const kiln_fact *fact = infer->in[input];
  KILN_TRY(kiln_check_index_type(fact, name));
  KILN_TRY(kiln_check_count(infer, fact, name, 1));
  if (kiln_fact_dims(fact, out, 1) < 0) *out = kiln_dim_unknown(infer->symbols);
  if (kiln_dim_upper_bound(*out) >= 0) return NULL;
  return kiln_invalid("'%s' is %s; expected at least 0", name, kiln_dim_label(*out).text);
}

kiln_status *kiln_read_row_count(const kiln_infer *infer, int input, kiln_dim *out) {
  const kiln_fact *splits = infer->in[input];
  KILN_TRY(kiln_check_integers(splits, "splits", 1));
  if (kiln_dim_is(splits->shape.dims[0], 0))
    return kiln_invalid("'splits' is empty; expected at least a leading 0");
  *out = kiln_dim_sub(infer->symbols, splits->shape.dims[0], kiln_dim_of(1));
  return NULL;
}

kiln_status *kiln_check_splits(const int64_t *splits, size_t rows, size_t count) {
  if (splits[0] != 0 || splits[rows] != (int64_t)count)
    return kiln_invalid("the row splits run from %" PRId64 " to %" PRId64
                        "; expected 0 to %zu, the number of values",
                        splits[0], splits[rows], count);
  for (size_t row = 0; row < rows; row++)
    if (splits[row] > splits[row + 1])
      return kiln_invalid("the row splits fall from %" PRId64 " to %" PRId64 " at row %zu",
                          splits[row], splits[row + 1], row);
  return NULL;
}
