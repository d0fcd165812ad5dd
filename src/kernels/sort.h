/* A stable sort by 64-bit keys, in linear time. Thread-safe, and allocates nothing. */
#ifndef KILN_KERNELS_SORT_H
#define KILN_KERNELS_SORT_H

#include "base/common.h"

typedef struct kiln_keyed {
  uint64_t key;
  size_t index;
} kiln_keyed;

/* Lowest key first. Overwrites `spare`, which is as long as `items`. */
void kiln_sort(kiln_keyed *items, kiln_keyed *spare, size_t count);

#endif
