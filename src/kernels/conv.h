/* Convolution on channels-last images. The direct form feeds the GEMM driver; the depthwise form
 * has too little arithmetic for that, and has its own loop. */
#ifndef KILN_KERNELS_CONV_H
#define KILN_KERNELS_CONV_H

#include "kernels/output.h"
#include "kernels/window.h"

/* An image as a matrix that is never stored: a row per output pixel, which holds the pixels under
 * its window, tap by tap. Padding reads as zero. */
typedef struct kiln_patches {
  const kiln_window *window;
  const float *image; /* at the first of `channels` */
  size_t pitch, channels;
  /* The prologue: if `scale` is set, pixels read as max(pixel * scale + shift, floor). */
  const float *scale, *shift;
  float floor;
} kiln_patches;

/* Drops from both ends of `columns` the taps that are padding in all of `rows`. Most of the taps of
 * a widely dilated window are. */
kiln_range kiln_patches_trim(const kiln_patches *patches, kiln_range rows, kiln_range columns);

enum { KILN_DEPTHWISE_LINES = 8 };

typedef struct kiln_conv_kernels {
  /* Copies a block of the patches. May write up to a vector past the end of each row. */
  void (*gather)(const kiln_patches *patches, kiln_range rows, kiln_range columns, float *block,
                 size_t pitch);
  /* Computes up to KILN_DEPTHWISE_LINES of the output, counting over batch, depth and height;
   * `output` starts at the first. There is no prologue. Each group has `group_size` inputs and
   * outputs, a power of two that fits in a vector. `weights` is a packed B of
   * [group_size][taps][channels], in which element [j][t][c] joins input c to the output j + 1
   * places after it, round its group. */
  void (*depthwise)(const kiln_patches *input, size_t group_size, kiln_range lines,
                    const float *weights, const kiln_output *output);
  /* For a transposed convolution, whose output is its window's input. The first sets pixels to the
   * bias. The second adds to `targets` of the line at `output` what reaches them from `senders`,
   * each of which has `channels` in `sent` for each tap. */
  void (*start_pixels)(size_t pixels, size_t channels, const kiln_output *output);
  void (*collect)(const kiln_window_axis *axis, const float *sent, size_t channels,
                  kiln_range senders, kiln_range targets, const kiln_output *output);
  const struct kiln_winograd_kernels *winograd; /* kernels/winograd.h */
} kiln_conv_kernels;

#endif
