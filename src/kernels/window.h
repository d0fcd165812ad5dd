/* The geometry of a sliding window, for convolutions and pools. */
#ifndef KILN_KERNELS_WINDOW_H
#define KILN_KERNELS_WINDOW_H

#include "base/common.h"

typedef struct kiln_window_axis {
  size_t input, output;
  size_t kernel, stride, dilation;
  size_t pad_begin, pad_end;
} kiln_window_axis;

/* Images with fewer spatial axes have leading ones of size 1. */
typedef struct kiln_window {
  size_t batch;
  kiln_window_axis depth, height, width;
} kiln_window;

/* Where tap `tap` of output `at` reads. In the padding this is `input` or more, as it wraps. */
static inline size_t kiln_window_source(const kiln_window_axis *axis, size_t at, size_t tap) {
  return at * axis->stride + tap * axis->dilation - axis->pad_begin;
}

/* The taps of output `at` that fall inside the input. */
static inline kiln_range kiln_window_taps(const kiln_window_axis *axis, size_t at) {
  const size_t start = at * axis->stride, limit = axis->pad_begin + axis->input;
  size_t begin = start < axis->pad_begin ? axis->pad_begin - start : 0;
  size_t end = start < limit ? limit - start : 0;
  if (axis->dilation != 1) {
    begin = kiln_div_up(begin, axis->dilation);
    end = kiln_div_up(end, axis->dilation);
  }
  end = KILN_MIN(end, axis->kernel);
  return (kiln_range){KILN_MIN(begin, end), end};
}

static inline size_t kiln_window_tap_count(const kiln_window *window) {
  return window->depth.kernel * window->height.kernel * window->width.kernel;
}

/* Pixels per image. */
static inline size_t kiln_window_inputs(const kiln_window *window) {
  return window->depth.input * window->height.input * window->width.input;
}
static inline size_t kiln_window_outputs(const kiln_window *window) {
  return window->depth.output * window->height.output * window->width.output;
}

#endif
