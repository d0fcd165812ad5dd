/* Copies blocks of kiln_patches for the GEMM driver.
 *
 * Every store is a whole vector. Rows are filled from left to right, so what one piece writes past
 * its end the next one overwrites. */
#include "kernels/isa/conv.h"

enum {
  SHORT_PIECE = 32, /* floats; below this, loops run down the rows */
  ROWS_AHEAD = 4,
};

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

/* Floats `part` of the `span` adjacent taps that start at tap `tap` of a line of the window. */
typedef struct piece {
  const float *source; /* the line of the input */
  size_t tap, span;
  kiln_range part;
} piece;

/* Copies `part` of `count` rows that lie `from_pitch` apart. */
KILN_INLINE void copy_rows(kiln_patches patches, bool prologue, const float *from,
                           size_t from_pitch, size_t count, kiln_range part, float *to,
                           size_t pitch) {
  const size_t length = part.end - part.begin, whole = length / KILN_LANES * KILN_LANES;
  if (length < SHORT_PIECE) {
    for (size_t c = 0; c < whole; c += KILN_LANES)
      for (size_t i = 0; i < count; i++)
        kiln_vf_store(to + i * pitch + c,
                      read(&patches, prologue, from + i * from_pitch, part.begin + c, KILN_LANES));
  } else {
    for (size_t i = 0; i < count; i++) {
      const float *row = from + i * from_pitch;
      const size_t ahead = KILN_MIN(count - 1 - i, ROWS_AHEAD) * from_pitch + part.begin;
#pragma GCC unroll 2
      for (size_t c = 0; c < whole; c += KILN_LANES) {
        __builtin_prefetch(row + ahead + c);
        kiln_vf_store(to + i * pitch + c,
                      read(&patches, prologue, row, part.begin + c, KILN_LANES));
      }
    }
  }
  const size_t lanes = length % KILN_LANES;
  for (size_t i = 0; lanes && i < count; i++)
    kiln_vf_store(to + i * pitch + whole,
                  read(&patches, prologue, from + i * from_pitch, part.begin + whole, lanes));
}

/* For an output pixel whose taps are not all inside the line. Where some are, there are several
 * taps in the piece, and so no prologue. */
static void copy_edge(const kiln_patches *patches, const piece *p, size_t at, float *to) {
  const kiln_window_axis *width = &patches->window->width;
  clear(to, p->part.end - p->part.begin);
  if (p->span == 1 || !p->source) return;
  const kiln_range taps = kiln_window_taps(width, at);
  const size_t begin = KILN_MAX(taps.begin * patches->channels, p->part.begin);
  const size_t end = KILN_MIN(taps.end * patches->channels, p->part.end);
  const size_t origin = kiln_window_source(width, at, 0) * patches->channels;
  for (size_t c = begin; c < end; c += KILN_LANES)
    kiln_vf_store(to + (c - p->part.begin),
                  kiln_vf_load_n(p->source + (origin + c), KILN_MIN(end - c, KILN_LANES)));
}

/* Copies one piece for `pixels` of an output line. */
static void copy_piece(const kiln_patches *patches, const piece *p, kiln_range pixels, float *to,
                       size_t pitch) {
  const kiln_window_axis *width = &patches->window->width;
  const size_t last_tap = p->tap + p->span - 1;
  kiln_range inside = pixels;
  for (; inside.begin < inside.end; inside.begin++, to += pitch) {
    if (p->source && kiln_window_source(width, inside.begin, p->tap) < width->input) break;
    copy_edge(patches, p, inside.begin, to);
  }
  for (; inside.begin < inside.end; inside.end--) {
    if (kiln_window_source(width, inside.end - 1, last_tap) < width->input) break;
    copy_edge(patches, p, inside.end - 1, to + (inside.end - 1 - inside.begin) * pitch);
  }
  if (inside.begin == inside.end) return;

  const float *from = p->source + kiln_window_source(width, inside.begin, p->tap) * patches->pitch;
  const size_t from_pitch = width->stride * patches->pitch, count = inside.end - inside.begin;
  if (patches->scale)
    copy_rows(*patches, true, from, from_pitch, count, p->part, to, pitch);
  else
    copy_rows(*patches, false, from, from_pitch, count, p->part, to, pitch);
}

/* Copies `columns` of the rows for `pixels` of one output line. */
static void copy_pixels(const kiln_patches *patches, kiln_line line, kiln_range pixels,
                        kiln_range columns, float *block, size_t pitch) {
  const kiln_window *window = patches->window;
  /* With few channels, as in a network's first layer, it pays to copy adjacent taps together. */
  const bool adjacent =
      patches->pitch == patches->channels && window->width.dilation == 1 && !patches->scale;
  piece p = {.span = adjacent ? window->width.kernel : 1};
  const size_t floats = p.span * patches->channels, first_tap = columns.begin / floats * p.span;
  size_t tap_y = first_tap / window->width.kernel % window->height.kernel;
  size_t tap_z = first_tap / window->width.kernel / window->height.kernel;
  p.tap = first_tap % window->width.kernel;
  p.part.begin = columns.begin % floats;

  for (size_t left = columns.end - columns.begin; left > 0; p.part.begin = 0) {
    const size_t count = KILN_MIN(floats - p.part.begin, left);
    p.part.end = p.part.begin + count;
    p.source = kiln_line_source(patches, line, tap_z, tap_y);
    copy_piece(patches, &p, pixels, block, pitch);
    block += count;
    left -= count;

    if ((p.tap += p.span) < window->width.kernel) continue;
    p.tap = 0;
    if (++tap_y < window->height.kernel) continue;
    tap_y = 0;
    tap_z++;
  }
}

void KILN_ISA(kiln_gather_patches)(const kiln_patches *patches, kiln_range rows, kiln_range columns,
                                   float *block, size_t pitch) {
  const size_t width = patches->window->width.output;
  for (size_t row = rows.begin; row < rows.end;) {
    const size_t x = row % width, count = KILN_MIN(width - x, rows.end - row);
    copy_pixels(patches, kiln_line_at(patches->window, row / width), (kiln_range){x, x + count},
                columns, block + (row - rows.begin) * pitch, pitch);
    row += count;
  }
}
