/* Kernels that move elements without looking at them. A source never overlaps its destination. */
#ifndef KILN_KERNELS_MOVE_H
#define KILN_KERNELS_MOVE_H

#include "kernels/kernels.h"

typedef struct kiln_move_kernels {
  /* to[column * to_pitch + row] = from[row * from_pitch + column], for elements of 4 bytes. */
  void (*transpose32)(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t rows,
                      size_t columns);
} kiln_move_kernels;

#endif
