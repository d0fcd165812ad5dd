/* The second half of a transposed convolution. */
#include "kernels/isa/conv.h"

/* Which of the window's outputs reaches position `at` of its input through `tap`, if any does. */
static bool find_sender(const kiln_window_axis *axis, size_t at, size_t tap, size_t *sender) {
  const size_t padded = at + axis->pad_begin, reach = tap * axis->dilation;
  if (padded < reach || (padded - reach) % axis->stride) return false;
  *sender = (padded - reach) / axis->stride;
  return *sender < axis->output;
}

/* `from` may be NULL, for zeros. */
KILN_INLINE void move_pixel(float *to, const float *from, size_t channels, bool add) {
  for (size_t c = 0; c < channels; c += KILN_LANES) {
    const size_t lanes = KILN_MIN(channels - c, KILN_LANES);
    kiln_vf sum = from ? kiln_load_lanes(from + c, lanes) : kiln_vf_zero();
    if (add) sum = kiln_vf_add(sum, kiln_load_lanes(to + c, lanes));
    kiln_store_lanes(to + c, sum, lanes);
  }
}

void KILN_ISA(kiln_collect)(const kiln_window *window, const float *sent, size_t channels,
                            size_t line, const kiln_output *output) {
  const kiln_window_axis *depth = &window->depth, *height = &window->height,
                         *width = &window->width;
  const size_t plane = line / height->input, image = plane / depth->input;
  const size_t pixel_floats = kiln_window_tap_count(window) * channels;
  for (size_t x = 0; x < width->input; x++)
    move_pixel(output->data + x * output->pitch, output->bias, channels, false);

  for (size_t tap_line = 0; tap_line < depth->kernel * height->kernel; tap_line++) {
    size_t z, y;
    if (!find_sender(depth, plane % depth->input, tap_line / height->kernel, &z) ||
        !find_sender(height, line % height->input, tap_line % height->kernel, &y))
      continue;
    const size_t first = ((image * depth->output + z) * height->output + y) * width->output;
    const float *from = sent + first * pixel_floats + tap_line * width->kernel * channels;
    for (size_t x = 0; x < width->output; x++, from += pixel_floats)
      for (size_t tap = 0; tap < width->kernel; tap++) {
        const size_t target = kiln_window_source(width, x, tap);
        if (target < width->input)
          move_pixel(output->data + target * output->pitch, from + tap * channels, channels, true);
      }
  }
}
