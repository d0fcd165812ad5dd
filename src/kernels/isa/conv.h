/* The parts of kiln_conv_kernels, each defined in the file of its name. */
#ifndef KILN_KERNELS_ISA_CONV_H
#define KILN_KERNELS_ISA_CONV_H

#include "kernels/conv.h"
#include "kernels/isa/finish.h"
#include "kernels/winograd.h"

void KILN_ISA(kiln_gather_patches)(const kiln_patches *patches, kiln_range rows, kiln_range columns,
                                   float *block, size_t pitch);
void KILN_ISA(kiln_depthwise)(const kiln_patches *input, size_t group_size, kiln_range lines,
                              const float *weights, const kiln_output *output);
void KILN_ISA(kiln_start_pixels)(size_t pixels, size_t channels, const kiln_output *output);
void KILN_ISA(kiln_collect)(const kiln_window_axis *axis, const float *sent, size_t channels,
                            kiln_range senders, kiln_range targets, const kiln_output *output);
extern const kiln_winograd_kernels KILN_ISA(kiln_winograd);
void KILN_ISA(kiln_winograd_products)(const kiln_winograd_product *product);

/* A line of the output. */
typedef struct kiln_line {
  size_t image, z, y;
} kiln_line;

static inline kiln_line kiln_line_at(const kiln_window *window, size_t line) {
  const size_t plane = line / window->height.output;
  return (kiln_line){plane / window->depth.output, plane % window->depth.output,
                     line % window->height.output};
}

/* The line of the input under one line of the window; NULL in the padding. */
static inline const float *kiln_line_source(const kiln_patches *patches, kiln_line line,
                                            size_t tap_z, size_t tap_y) {
  const kiln_window *window = patches->window;
  const size_t z = kiln_window_source(&window->depth, line.z, tap_z);
  const size_t y = kiln_window_source(&window->height, line.y, tap_y);
  if (z >= window->depth.input || y >= window->height.input) return NULL;
  const size_t index = (line.image * window->depth.input + z) * window->height.input + y;
  return patches->image + index * window->width.input * patches->pitch;
}

#endif
