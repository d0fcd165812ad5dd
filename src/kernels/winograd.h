/* Winograd convolution for 3x3 filters at stride 1: transform tiles of the input, multiply once per
 * point of the transform, and transform back. The caller runs the three stages in that order, and
 * may cut each of them up as it likes. */
#ifndef KILN_KERNELS_WINOGRAD_H
#define KILN_KERNELS_WINOGRAD_H

#include "kernels/conv.h"
#include "kernels/gemm.h"

/* Where a block of tiles is kept between stages: per point, a matrix with a row per tile. */
typedef struct kiln_winograd_block {
  size_t first_tile;
  float *inputs, *products;
  size_t input_stride, product_stride; /* from one point's matrix to the next */
} kiln_winograd_block;

typedef struct kiln_winograd {
  const kiln_kernels *kernels;
  const kiln_winograd_kernels *form;
  kiln_patches input;   /* without a prologue */
  size_t columns;       /* output channels */
  const float *filters; /* [columns][channels][9], all finite */
  const float *packed;  /* as form->filters writes them */
  const float *zeros;   /* a pixel of padding */
  kiln_output output;
  kiln_winograd_block block;
} kiln_winograd;

size_t kiln_winograd_tiles(const kiln_window *window, const kiln_winograd_kernels *form);
/* The least stride between points that holds `tiles` rows of `channels`. */
size_t kiln_winograd_stride(const kiln_kernels *kernels, size_t tiles, size_t channels);
size_t kiln_winograd_scratch_bytes(const kiln_kernels *kernels, size_t channels, size_t columns);

void kiln_winograd_transform(const kiln_winograd *job, kiln_range tiles);
void kiln_winograd_multiply(const kiln_winograd *job, size_t point, kiln_range tiles,
                            kiln_range columns);
/* `scratch` holds kiln_winograd_scratch_bytes. */
void kiln_winograd_finish(const kiln_winograd *job, kiln_range tiles, float *scratch);

#endif
