/* Kernels that move elements without looking at them. A source never overlaps its destination.
 * They serve every element type, so their strides count bytes. */
#ifndef KILN_KERNELS_MOVE_H
#define KILN_KERNELS_MOVE_H

#include "kernels/kernels.h"

typedef struct kiln_move_kernels {
  /* Copies `count` blocks of `bytes` each. `from_stride` may be negative, or 0 to repeat one. */
  void (*copy_blocks)(void *to, ptrdiff_t to_stride, const void *from, ptrdiff_t from_stride,
                      size_t count, size_t bytes);
  /* Block i of `to` is block picks[i] of `from`. */
  void (*gather_blocks)(void *to, ptrdiff_t to_stride, const void *from, ptrdiff_t from_stride,
                        const int64_t *picks, size_t count, size_t bytes);
  /* `from` has `rows` rows of `columns` elements, and `to` gets a row for each column. Returns
   * false, having done nothing, if vectors do not suit the shape or the size of the elements. */
  bool (*transpose)(void *to, ptrdiff_t to_stride, const void *from, ptrdiff_t from_stride,
                    size_t rows, size_t columns, size_t bytes);
} kiln_move_kernels;

#endif
