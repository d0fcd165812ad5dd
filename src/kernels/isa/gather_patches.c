/* Copies blocks of kiln_patches for the GEMM driver.
 *
 * Every store is a whole vector. Rows are filled from left to right, so what one piece writes past
 * its end the next one overwrites. */
#include "kernels/isa/conv.h"

KILN_INLINE void clear(float *to, size_t count) {
  for (size_t i = 0; i < count; i += KILN_LANES) kiln_vf_store(to + i, kiln_vf_zero());
}

KILN_INLINE kiln_vf read(const kiln_patches *patches, bool prologue, const float *from,
                         size_t channel, size_t lanes) {
  const kiln_vf x = kiln_load_lanes(from + channel, lanes);
  if (!prologue) return x;
  const kiln_vf y = kiln_vf_fma(x, kiln_load_lanes(patches->scale + channel, lanes),
                                kiln_load_lanes(patches->shift + channel, lanes));
  return kiln_vf_max(kiln_vf_splat(patches->floor), y);
}

/* For `pixels` of one output line, copies `part` of what starts at tap `tap` of input `source`. */
KILN_INLINE void copy_piece(kiln_patches patches, bool prologue, const float *source,
                            kiln_range pixels, size_t tap, kiln_range part, float *to,
                            size_t pitch) {
  const kiln_window_axis width = patches.window->width;
  for (size_t at = pixels.begin; at < pixels.end; at++, to += pitch) {
    const size_t x = kiln_window_source(&width, at, tap);
    if (!source || x >= width.input) {
      clear(to, part.end - part.begin);
      continue;
    }
    const float *from = source + x * patches.pitch;
    size_t c = part.begin;
#pragma GCC unroll 4
    for (; c + KILN_LANES <= part.end; c += KILN_LANES)
      kiln_vf_store(to + (c - part.begin), read(&patches, prologue, from, c, KILN_LANES));
    if (c < part.end)
      kiln_vf_store(to + (c - part.begin), read(&patches, prologue, from, c, part.end - c));
  }
}

/* Copies `columns` of the rows for `pixels` of one output line, `span` adjacent taps at a time. */
static void copy_pixels(const kiln_patches *patches, kiln_line line, kiln_range pixels, size_t span,
                        kiln_range columns, float *block, size_t pitch) {
  const kiln_window *window = patches->window;
  const size_t piece = span * patches->channels;
  const size_t first_tap = columns.begin / piece * span;
  size_t tap_x = first_tap % window->width.kernel;
  size_t tap_y = first_tap / window->width.kernel % window->height.kernel;
  size_t tap_z = first_tap / window->width.kernel / window->height.kernel;

  kiln_range part = {.begin = columns.begin % piece};
  for (size_t left = columns.end - columns.begin; left > 0; part.begin = 0) {
    const size_t count = KILN_MIN(piece - part.begin, left);
    part.end = part.begin + count;
    const float *source = kiln_line_source(patches, line, tap_z, tap_y);
    if (patches->scale)
      copy_piece(*patches, true, source, pixels, tap_x, part, block, pitch);
    else
      copy_piece(*patches, false, source, pixels, tap_x, part, block, pitch);
    block += count;
    left -= count;

    if ((tap_x += span) < window->width.kernel) continue;
    tap_x = 0;
    if (++tap_y < window->height.kernel) continue;
    tap_y = 0;
    tap_z++;
  }
}

/* The outputs of a line whose taps are all adjacent in memory. With few channels, as in a network's
 * first layer, copying those as one piece is several times faster. */
static kiln_range contiguous_outputs(const kiln_patches *patches) {
  const kiln_window_axis *width = &patches->window->width;
  const size_t room = width->pad_begin + width->input;
  if (patches->pitch != patches->channels || patches->scale || width->dilation != 1 ||
      room < width->kernel)
    return (kiln_range){0, 0};
  return (kiln_range){kiln_div_up(width->pad_begin, width->stride),
                      (room - width->kernel) / width->stride + 1};
}

void KILN_ISA(kiln_gather_patches)(const kiln_patches *patches, kiln_range rows, kiln_range columns,
                                   float *block, size_t pitch) {
  const kiln_window_axis *width = &patches->window->width;
  const kiln_range contiguous = contiguous_outputs(patches);
  for (size_t row = rows.begin; row < rows.end;) {
    const size_t x = row % width->output;
    const bool whole = x >= contiguous.begin && x < contiguous.end;
    size_t end = KILN_MIN(width->output, x + (rows.end - row));
    if (whole) end = KILN_MIN(end, contiguous.end);
    if (x < contiguous.begin) end = KILN_MIN(end, contiguous.begin);
    copy_pixels(patches, kiln_line_at(patches->window, row / width->output), (kiln_range){x, end},
                whole ? width->kernel : 1, columns, block + (row - rows.begin) * pitch, pitch);
    row += end - x;
  }
}
