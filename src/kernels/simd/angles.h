/* Angles of vectors. They pass NaN through, and follow C at zeros and infinities. */
#ifndef KILN_KERNELS_SIMD_ANGLES_H
#define KILN_KERNELS_SIMD_ANGLES_H

#include "kernels/simd/functions.h"

/* The angle is found in the first octant, and then mirrored. */
KILN_INLINE kiln_vf kiln_vf_atan2(kiln_vf y, kiln_vf x) {
  /* A minimax fit of atan(t) / t in t^2, up to 1 */
  static const float odd[] = {0.00292068603f, -0.0163679048f, 0.0432118252f,
                              -0.0755221173f, 0.106660038f,   -0.142110556f,
                              0.199937731f,   -0.333331525f,  1};
  const kiln_vf zero = kiln_vf_zero(), one = kiln_vf_splat(1);
  const kiln_vf up = kiln_vf_abs(y), across = kiln_vf_abs(x);
  const kiln_vf t =
      kiln_vf_select(kiln_vf_eq(up, across), kiln_vf_select(kiln_vf_eq(up, zero), zero, one),
                     kiln_vf_div(kiln_vf_min(across, up), kiln_vf_max(up, across)));
  kiln_vf angle = kiln_vf_mul(t, KILN_VF_POLYNOMIAL(kiln_vf_mul(t, t), odd));
  angle = kiln_vf_select(kiln_vf_gt(up, across), kiln_vf_sub(kiln_vf_splat((float)M_PI_2), angle),
                         angle);
  angle = kiln_vf_select(kiln_vf_lt(kiln_vf_copysign(one, x), zero),
                         kiln_vf_sub(kiln_vf_splat((float)M_PI), angle), angle);
  return kiln_vf_copysign(angle, y);
}

/* The other side of a right triangle whose hypotenuse is 1. */
KILN_INLINE kiln_vf kiln_vf_other_side(kiln_vf x) {
  const kiln_vf one = kiln_vf_splat(1);
  return kiln_vf_sqrt(kiln_vf_mul(kiln_vf_sub(one, x), kiln_vf_add(one, x)));
}

KILN_INLINE kiln_vf kiln_vf_asin(kiln_vf x) { return kiln_vf_atan2(x, kiln_vf_other_side(x)); }
KILN_INLINE kiln_vf kiln_vf_acos(kiln_vf x) { return kiln_vf_atan2(kiln_vf_other_side(x), x); }

#endif
