/* Differences are taken first: expanding the square into products would lose the distance between
 * points that are far from the origin. */
#include "kernels/isa/math.h"

enum { VECTORS = 2, STRIP = VECTORS * KILN_LANES };

KILN_INLINE void block(size_t rows, size_t columns, size_t depth, const float *x,
                       const float *points, size_t pitch, float *y) {
  const size_t first = KILN_MIN(columns, KILN_LANES), second = columns - first;
  const bool whole = columns == STRIP;
  kiln_vf sums[KILN_GROUP][VECTORS];
  KILN_FOR_GROUP(r) sums[r][0] = sums[r][1] = kiln_vf_zero();
  for (size_t k = 0; k < depth; k++, points += pitch) {
    const kiln_vf left = whole ? kiln_vf_load(points) : kiln_vf_load_n(points, first);
    const kiln_vf right =
        whole ? kiln_vf_load(points + first) : kiln_vf_load_n(points + first, second);
    KILN_FOR_GROUP(r) {
      if (r >= rows) continue;
      const kiln_vf own = kiln_vf_splat(x[r * depth + k]);
      const kiln_vf a = kiln_vf_sub(left, own), b = kiln_vf_sub(right, own);
      sums[r][0] = kiln_vf_fma(a, a, sums[r][0]);
      sums[r][1] = kiln_vf_fma(b, b, sums[r][1]);
    }
  }
  KILN_FOR_GROUP(r) {
    if (r >= rows) continue;
    float *out = y + r * pitch;
    if (whole) {
      kiln_vf_store(out, sums[r][0]);
      kiln_vf_store(out + first, sums[r][1]);
    } else {
      kiln_vf_store_n(out, sums[r][0], first);
      kiln_vf_store_n(out + first, sums[r][1], second);
    }
  }
}

KILN_INLINE void strip(size_t rows, size_t columns, size_t depth, const float *x,
                       const float *points, size_t pitch, float *y) {
  size_t row = 0;
  for (; row + KILN_GROUP <= rows; row += KILN_GROUP)
    block(KILN_GROUP, columns, depth, x + row * depth, points, pitch, y + row * pitch);
  for (; row < rows; row++)
    block(1, columns, depth, x + row * depth, points, pitch, y + row * pitch);
}

void KILN_ISA(kiln_math_distances)(size_t rows, size_t columns, size_t depth, const float *x,
                                   const float *points, size_t pitch, float *y) {
  size_t at = 0;
  for (; at + STRIP <= columns; at += STRIP)
    strip(rows, STRIP, depth, x, points + at, pitch, y + at);
  if (at < columns) strip(rows, columns - at, depth, x, points + at, pitch, y + at);
}
