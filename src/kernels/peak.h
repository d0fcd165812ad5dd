/* Loops that do one thing as fast as the CPU can, for timing. Each returns a sum, so that the
 * compiler keeps its work. */
#ifndef KILN_KERNELS_PEAK_H
#define KILN_KERNELS_PEAK_H

#include "base/common.h"

/* A multiple of what every set does in one step of either loop. */
enum { KILN_PEAK_STEP = 12 * 16 };

typedef struct kiln_peak_kernels {
  /* Does `count` multiply-adds in registers: a multiple of KILN_PEAK_STEP. */
  float (*multiply_add)(size_t count, float seed);
  /* Reads `count` floats, a multiple of KILN_PEAK_STEP, `passes` times. */
  float (*read)(const float *x, size_t count, size_t passes);
} kiln_peak_kernels;

#endif
