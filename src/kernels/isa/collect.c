/* What a transposed convolution does around its products. */
#include "kernels/isa/conv.h"

/* `from` may be NULL, for zeros. */
KILN_INLINE void move_vector(float *to, const float *from, size_t c, size_t lanes, bool add) {
  kiln_vf sum = add || from ? kiln_load_lanes(from + c, lanes) : kiln_vf_zero();
  if (add) sum = kiln_vf_add(sum, kiln_load_lanes(to + c, lanes));
  kiln_store_lanes(to + c, sum, lanes);
}

KILN_INLINE void move_pixel(float *to, const float *from, size_t channels, bool add) {
  size_t c = 0;
  for (; c + KILN_LANES <= channels; c += KILN_LANES) move_vector(to, from, c, KILN_LANES, add);
  /* A masked load would wait for the masked store to the pixel before. */
  for (; add && channels < KILN_LANES / 2 && c < channels; c++) to[c] += from[c];
  if (c < channels) move_vector(to, from, c, channels - c, add);
}

void KILN_ISA(kiln_start_pixels)(size_t pixels, size_t channels, const kiln_output *output) {
  const kiln_output y = *output;
  for (size_t x = 0; x < pixels; x++) move_pixel(y.data + x * y.pitch, y.bias, channels, false);
}

void KILN_ISA(kiln_collect)(const kiln_window_axis *axis, const float *sent, size_t channels,
                            kiln_range senders, kiln_range targets, const kiln_output *output) {
  const kiln_window_axis width = *axis;
  const kiln_output y = *output;
  for (size_t x = senders.begin; x < senders.end; x++)
    for (size_t tap = 0; tap < width.kernel; tap++, sent += channels) {
      const size_t target = kiln_window_source(&width, x, tap);
      if (target >= targets.begin && target < targets.end)
        move_pixel(y.data + target * y.pitch, sent, channels, true);
    }
}
