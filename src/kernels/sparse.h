/* Kernels for recommenders, which read rows of large tables and combine them. */
#ifndef KILN_KERNELS_SPARSE_H
#define KILN_KERNELS_SPARSE_H

#include "kernels/kernels.h"

/* A table of any type, whose rows one column of ids picks. */
typedef struct kiln_field {
  const char *table;
  size_t rows, row_bytes;
} kiln_field;

/* Each row of `out` is the rows that a row of `ids` picks, side by side. */
typedef struct kiln_embedding {
  const kiln_field *fields;
  size_t field_count;
  size_t row_bytes; /* of every field, or 0 if they differ */
  bool wraps;       /* negative ids count from the end */
  const int64_t *ids;
  size_t id_pitch;
  char *out;
  size_t out_stride; /* in bytes */
} kiln_embedding;

/* A weighted sum of `count` rows of a table. */
typedef struct kiln_bag {
  const float *table;
  size_t columns, pitch;
  const int64_t *picks; /* valid rows, or NULL for the first ones */
  const float *weights; /* NULL for ones */
  size_t count;
  size_t readable; /* picks from `count` up to here are only prefetched, and may be anything */
} kiln_bag;

/* An integer's decimal text, which is the last `size` of `text`. */
typedef struct kiln_decimal {
  uint32_t size;
  char text[20];
} kiln_decimal;

typedef struct kiln_sparse_kernels {
  void (*spell)(const int64_t *values, size_t count, kiln_decimal *out);
  /* Stops at an id that is out of range, and returns its address; otherwise NULL. */
  const int64_t *(*embed)(const kiln_embedding *job, kiln_range rows);
  /* Adds the bag to `sums`. */
  void (*add_bag)(const kiln_bag *bag, float *sums);
  /* Writes the bag's sum over `divisor`; or returns false, if a pick is not one of `rows`. */
  bool (*reduce_bag)(const kiln_bag *bag, size_t rows, float divisor, float *out);
  /* A row of `x` is `count` vectors of `width`. Its row of `y` is the square of their sum, less the
   * sum of their squares. */
  void (*pair_products)(const float *x, size_t x_pitch, size_t rows, size_t count, size_t width,
                        float *y, size_t y_pitch);
  /* y[i] is the dot product of the vectors of `width` that start at x + offsets[2 i] and at
   * x + offsets[2 i + 1]. */
  void (*pair_dots)(const float *x, size_t width, const size_t *offsets, size_t pairs, float *y);
} kiln_sparse_kernels;

/* Whether skipping the zeros of `a` is the quicker way to multiply it by `columns` columns. */
bool kiln_is_mostly_zeros(const float *a, size_t pitch, size_t rows, size_t depth, size_t columns);
/* Adds the product of a row and the dense matrix `b` to `sums`. Zero times infinity counts as 0. */
void kiln_multiply_nonzeros(const kiln_kernels *kernels, const float *row, size_t depth,
                            const float *b, size_t columns, float *sums);

#endif
