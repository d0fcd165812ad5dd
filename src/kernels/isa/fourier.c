/* Fourier transforms of a vector's worth of lines at once, in Stockham's order. */
#include "kernels/isa/math.h"

enum { POINT = 2 * KILN_LANES };

/* `stride` transforms of `length` / `stride` points remain, interleaved. This splits each one into
 * `radix` shorter ones. The twiddle and the butterfly's own factor are a single root of unity. */
KILN_INLINE void split(size_t length, size_t stride, size_t radix, const float *roots,
                       const float *x, float *y) {
  const size_t part = length / radix;
  for (size_t first = 0; first < part; first += stride)
    for (size_t k = 0; k < radix; k++)
      for (size_t j = first; j < first + stride; j++, y += POINT) {
        kiln_vf re = kiln_vf_zero(), im = re;
        for (size_t r = 0, turn = k * first; r < radix; r++) {
          const float *from = x + (j + r * part) * POINT;
          const kiln_vf a = kiln_vf_load(from), b = kiln_vf_load(from + KILN_LANES);
          const kiln_vf c = kiln_vf_splat(roots[2 * turn]), s = kiln_vf_splat(roots[2 * turn + 1]);
          re = kiln_vf_fnma(b, s, kiln_vf_fma(a, c, re));
          im = kiln_vf_fma(b, c, kiln_vf_fma(a, s, im));
          turn += k * part;
          turn -= turn >= length ? length : 0;
        }
        kiln_vf_store(y, re);
        kiln_vf_store(y + KILN_LANES, im);
      }
}

float *KILN_ISA(kiln_math_fourier)(size_t length, const float *roots, float *x, float *spare) {
  for (size_t stride = 1, radix; stride < length; stride *= radix) {
    const size_t rest = length / stride;
    for (radix = rest % 4 ? 2 : 4; rest % radix;) radix++;
    if (radix == 4)
      split(length, stride, 4, roots, x, spare);
    else
      split(length, stride, radix, roots, x, spare);
    float *const read = x;
    x = spare;
    spare = read;
  }
  return x;
}
