/* What Attention and the operators on packed tokens share: see list.h. Thread-safe. */
#ifndef KILN_OPS_LINEAR_TOKENS_H
#define KILN_OPS_LINEAR_TOKENS_H

#include "ops/op.h"

/* `count` tokens of one sequence from `first` on, which are packed from `row` on. */
typedef struct kiln_span {
  int64_t first, count, row;
} kiln_span;

enum { KILN_SPAN_FIELDS = sizeof(kiln_span) / sizeof(int64_t) };

/* The last span holds no sequence, but the filler. */
static inline size_t kiln_span_sequences(const kiln_view *spans) {
  return (size_t)spans->shape[0] - 1;
}

static inline kiln_status *kiln_check_spans(const kiln_fact *spans) {
  if (spans->type == KILN_INT64 && spans->shape.rank == 2 &&
      !kiln_dim_is(spans->shape.dims[0], 0) && kiln_dim_is(spans->shape.dims[1], KILN_SPAN_FIELDS))
    return NULL;
  return kiln_invalid("the spans are not from LiveTokens");
}

/* Reads the batch's size and the padded length. */
static inline kiln_status *kiln_read_padded_sizes(const kiln_fact *sizes, kiln_dim out[2]) {
  return kiln_fact_dims(sizes, out, 2) == 2 ? NULL : kiln_invalid("expected a list of two sizes");
}

/* Checks that a mask broadcasts to [batch, heads, queries, keys], or repeats over the batch. */
kiln_status *kiln_check_mask(const kiln_shape *mask, const kiln_shape *scores);

/* Where the mask's term for one head of one sequence lies. Strides are 0 where it is broadcast. */
typedef struct kiln_mask_place {
  size_t start, query_stride, key_stride;
} kiln_mask_place;

kiln_mask_place kiln_place_mask(const kiln_view *mask, size_t item, size_t head);

#endif
