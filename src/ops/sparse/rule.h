/* What the operators on sparse and ragged tensors share. It follows the rules of kiln_infer. */
#ifndef KILN_OPS_SPARSE_RULE_H
#define KILN_OPS_SPARSE_RULE_H

#include "ops/tensor/rule.h"

/* Expects int64 of this rank. */
kiln_status *kiln_check_integers(const kiln_fact *fact, const char *name, int rank);
/* Reads a size from an input of one element: a kiln_dim_unknown, until its contents exist. */
kiln_status *kiln_read_size(const kiln_infer *infer, int input, const char *name, kiln_dim *out);

/* How many rows the input `splits` cuts. */
kiln_status *kiln_read_row_count(const kiln_infer *infer, int input, kiln_dim *out);
/* Refuses `splits`, of `rows` + 1 entries, unless they rise from 0 to `count`. */
kiln_status *kiln_check_splits(const int64_t *splits, size_t rows, size_t count);

/* The values in one of `rows` rows, which are equally long if `splits` is NULL. */
static inline kiln_range kiln_row_items(const int64_t *splits, size_t rows, size_t count,
                                        size_t row) {
  return splits ? (kiln_range){(size_t)splits[row], (size_t)splits[row + 1]}
                : kiln_split(count, rows, row);
}

#endif
