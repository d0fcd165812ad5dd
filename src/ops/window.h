/* The attributes that convolutions and pools share, and the shapes that follow from them. */
#ifndef KILN_OPS_WINDOW_H
#define KILN_OPS_WINDOW_H

#include "kernels/window.h"
#include "ops/op.h"

enum { KILN_MAX_SPATIAL = 3 };

/* For KILN_ATTRS. Pools add "ceil_mode", which is honoured here. */
#define KILN_WINDOW_ATTRS                                                                  \
  {"kernel_shape", KILN_ATTR_INTS}, {"strides", KILN_ATTR_INTS}, {"pads", KILN_ATTR_INTS}, \
      {"dilations", KILN_ATTR_INTS}, {"auto_pad", KILN_ATTR_STRING}, {                     \
    "channels_last", KILN_ATTR_INT                                                         \
  }

static inline bool kiln_channels_last(const kiln_node *node) {
  return kiln_attr_int(node, "channels_last", 0) != 0;
}
static inline int kiln_channel_axis(const kiln_node *node, int rank) {
  return kiln_channels_last(node) ? rank - 1 : 1;
}
static inline int kiln_first_spatial_axis(const kiln_node *node) {
  return kiln_channels_last(node) ? 1 : 2;
}

/* Checks the attributes and gives the shape that sliding over `input` yields, with the input's
 * channels. The kernel's sizes are those of `weights`, [out, in, kernel...], or if that is NULL,
 * `kernel_shape`. */
kiln_status *kiln_window_infer(const kiln_infer *infer, const kiln_shape *input,
                               const kiln_shape *weights, kiln_shape *out);
/* The geometry of a node whose shapes the function above accepted. `weights` may be NULL. */
kiln_window kiln_window_of(const kiln_call *call, const kiln_view *weights);

/* The same for ConvTranspose, with its `output_padding` and `output_shape`. The geometry is that of
 * the convolution which it transposes: the window slides over the node's output. */
kiln_status *kiln_transposed_window_infer(const kiln_infer *infer, const kiln_shape *input,
                                          const kiln_shape *weights, kiln_shape *out);
kiln_window kiln_transposed_window_of(const kiln_call *call, const kiln_view *weights);

/* Element strides of a dense image in either layout, for references. */
typedef struct kiln_image_strides {
  size_t image, channel, pixel;
} kiln_image_strides;

kiln_image_strides kiln_image_strides_of(const kiln_node *node, const kiln_view *view);

static inline size_t kiln_image_index(kiln_image_strides strides, size_t image, size_t channel,
                                      size_t pixel) {
  return image * strides.image + channel * strides.channel + pixel * strides.pixel;
}

/* The input pixel that tap `tap` of output pixel `pixel` reads, both counted row-major within one
 * image; false in the padding. For references. */
bool kiln_window_locate(const kiln_window *window, size_t pixel, size_t tap, size_t *source);

#endif
