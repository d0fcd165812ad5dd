/* NumPy's basic indexing, as TensorFlow and OpenVINO spell it. */
#ifndef KILN_IMPORT_LOWER_STRIDED_SLICE_H
#define KILN_IMPORT_LOWER_STRIDED_SLICE_H

#include "import/lower/lowering.h"

/* Bit i of each mask concerns item i of the lists. */
typedef struct kiln_slice_masks {
  uint64_t open_begin, open_end; /* the item is ignored, for the furthest position */
  uint64_t ellipsis, new_axis;
  uint64_t shrink; /* `begin` is an index, and its axis goes */
} kiln_slice_masks;

/* The lists are integers, and their length must be known. NULL `strides` are all 1. */
kiln_value *kiln_build_strided_slice(kiln_lowering *op, kiln_value *x, kiln_value *begin,
                                     kiln_value *end, kiln_value *strides,
                                     const kiln_slice_masks *masks);

#endif
