/* The tuned scale, shift and activation that Affine and the normalizations end with. */
#ifndef KILN_OPS_SPATIAL_AFFINE_H
#define KILN_OPS_SPATIAL_AFFINE_H

#include "kernels/activation.h"
#include "ops/step.h"

/* Computes `rows` of output 0 from input 0, with a scale and shift per column. */
void kiln_affine_rows(const kiln_tile *tile, kiln_range rows, const float *scale,
                      const float *shift, kiln_activation activation);

#endif
