/* Where things are: the true elements of a mask, the floats that reach a bar, and extremes. */
#include <string.h>

#include "kernels/isa/math.h"

/* Places are read off a word of bits, so a branch is mispredicted per run and not per element. */
enum { RUN = 64 };

KILN_INLINE size_t list_run(const uint8_t marks[RUN], size_t first, int64_t *places, size_t found) {
  const uint64_t low = 0x7f7f7f7f7f7f7f7f;
  uint64_t words[RUN / 8], any = 0, bits = 0;
  memcpy(words, marks, RUN);
#pragma GCC unroll 8
  for (size_t i = 0; i < RUN / 8; i++) any |= words[i];
  if (!any) return found;
#pragma GCC unroll 8
  for (size_t i = 0; i < RUN / 8; i++) {
    /* Sets the top bit of each byte that is not 0. The product brings those eight together. */
    const uint64_t tops = (((words[i] & low) + low) | words[i]) & ~low;
    bits |= tops * 0x0002040810204081 >> 56 << 8 * i;
  }
  for (; bits; bits &= bits - 1) places[found++] = (int64_t)first + __builtin_ctzll(bits);
  return found;
}

size_t KILN_ISA(kiln_math_list_true)(size_t count, const uint8_t *x, int64_t *places) {
  size_t found = 0, at = 0;
  for (; at + RUN <= count; at += RUN) found = list_run(x + at, at, places, found);
  for (; at < count; at++) {
    places[found] = (int64_t)at;
    found += x[at] != 0;
  }
  return found;
}

size_t KILN_ISA(kiln_math_list_reaching)(size_t count, const float *x, float sign, float bar,
                                         int64_t *places) {
  size_t found = 0, at = 0;
  for (; at + RUN <= count; at += RUN) {
    uint8_t marks[RUN];
    for (size_t i = 0; i < RUN; i++) marks[i] = !(sign * x[at + i] < bar);
    found = list_run(marks, at, places, found);
  }
  for (; at < count; at++) {
    places[found] = (int64_t)at;
    found += !(sign * x[at] < bar);
  }
  return found;
}

/* Rows are visited from the wrong end, so that the right one is written last. */
void KILN_ISA(kiln_math_locate)(bool last, size_t rows, size_t columns, const float *x,
                                size_t x_pitch, const float *extremes, int64_t *places) {
  for (size_t column = 0; column < columns; column += KILN_LANES) {
    const size_t n = KILN_MIN(columns - column, KILN_LANES);
    const kiln_vf extreme = kiln_vf_load_n(extremes + column, n);
    kiln_vf found = kiln_vf_zero(), here = kiln_vf_splat(last ? 0 : (float)(int)(rows - 1));
    for (size_t i = 0; i < rows; i++) {
      const kiln_vf v = kiln_vf_load_n(x + (last ? i : rows - 1 - i) * x_pitch + column, n);
      found = kiln_vf_select(kiln_vf_eq(v, v), kiln_vf_select(kiln_vf_eq(v, extreme), here, found),
                             here);
      here = kiln_vf_add(here, kiln_vf_splat(last ? 1 : -1));
    }
    float lanes[KILN_LANES];
    kiln_vf_store(lanes, found);
    if (n == KILN_LANES)
      for (size_t i = 0; i < KILN_LANES; i++) places[column + i] = (int32_t)lanes[i];
    else
      for (size_t i = 0; i < n; i++) places[column + i] = (int32_t)lanes[i];
  }
}
