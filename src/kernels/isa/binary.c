/* Functions of two floats, over rows that may be broadcast. */
#include "kernels/isa/math.h"
#include "kernels/simd/angles.h"

typedef struct job {
  size_t rows, columns;
  kiln_operand a, b;
  float *y;
  size_t y_pitch;
} job;

KILN_INLINE kiln_vf apply(kiln_binary_kind kind, kiln_vf a, kiln_vf b) {
  switch (kind) {
    case KILN_BINARY_ADD:
      return kiln_vf_add(a, b);
    case KILN_BINARY_SUB:
      return kiln_vf_sub(a, b);
    case KILN_BINARY_MUL:
      return kiln_vf_mul(a, b);
    case KILN_BINARY_DIV:
      return kiln_vf_div(a, b);
    case KILN_BINARY_MIN:
      return kiln_vf_minimum(a, b);
    case KILN_BINARY_MAX:
      return kiln_vf_maximum(a, b);
    case KILN_BINARY_ATAN2:
      return kiln_vf_atan2(a, b);
    default:
      return kiln_vf_select(kiln_vf_lt(a, kiln_vf_zero()), kiln_vf_mul(a, b), a);
  }
}

KILN_INLINE void combine_rows(kiln_binary_kind kind, bool a_repeats, bool b_repeats, job j) {
  for (size_t row = 0; row < j.rows; row++) {
    const float *a = j.a.data + row * j.a.pitch, *b = j.b.data + row * j.b.pitch;
    float *y = j.y + row * j.y_pitch;
    const kiln_vf same = kiln_vf_splat(a_repeats ? *a : *b);
#define AT(i) \
  apply(kind, a_repeats ? same : kiln_vf_load(a + (i)), b_repeats ? same : kiln_vf_load(b + (i)))
    /* The last vector steps back over the one before it. In place, a partial one would hold up the
     * next row's loads. */
    if (j.columns >= KILN_LANES) {
      const size_t last = j.columns - KILN_LANES;
      const kiln_vf end = AT(last);
#pragma GCC unroll 2
      for (size_t i = 0; i < last; i += KILN_LANES) kiln_vf_store(y + i, AT(i));
      kiln_vf_store(y + last, end);
    } else {
      const size_t n = j.columns;
      kiln_vf_store_n(y,
                      apply(kind, a_repeats ? same : kiln_vf_load_n(a, n),
                            b_repeats ? same : kiln_vf_load_n(b, n)),
                      n);
    }
  }
}

KILN_INLINE void combine_as(kiln_binary_kind kind, const job *j) {
  if (j->a.repeats) {
    combine_rows(kind, true, false, *j);
  } else if (j->b.repeats) {
    combine_rows(kind, false, true, *j);
  } else {
    combine_rows(kind, false, false, *j);
  }
}

static void combine(kiln_binary_kind kind, const job *j) {
  if (kind == KILN_BINARY_ADD) combine_as(KILN_BINARY_ADD, j);
  if (kind == KILN_BINARY_SUB) combine_as(KILN_BINARY_SUB, j);
  if (kind == KILN_BINARY_MUL) combine_as(KILN_BINARY_MUL, j);
  if (kind == KILN_BINARY_DIV) combine_as(KILN_BINARY_DIV, j);
  if (kind == KILN_BINARY_MIN) combine_as(KILN_BINARY_MIN, j);
  if (kind == KILN_BINARY_MAX) combine_as(KILN_BINARY_MAX, j);
  if (kind == KILN_BINARY_PRELU) combine_as(KILN_BINARY_PRELU, j);
  if (kind == KILN_BINARY_ATAN2) combine_as(KILN_BINARY_ATAN2, j);
}

/* Short dense rows against one shared row, such as an image's three channels and their means:
 * KILN_LANES of them make a row of whole vectors. Leaves the last few rows in `j`. */
static void combine_widened(kiln_binary_kind kind, job *j, kiln_operand *dense,
                            kiln_operand *shared) {
  if (dense->pitch != j->columns || shared->pitch != 0) return;
  float copies[KILN_GROUP_FLOATS * KILN_LANES];
  for (size_t copy = 0; copy < KILN_LANES; copy++)
    for (size_t i = 0; i < j->columns; i++) copies[copy * j->columns + i] = shared->data[i];

  const size_t rows = (j->rows - 1) / KILN_LANES, columns = j->columns * KILN_LANES;
  const kiln_operand wide = {dense->data, columns}, repeated = {copies, 0};
  combine(kind, &(job){rows, columns, dense == &j->a ? wide : repeated,
                       dense == &j->a ? repeated : wide, j->y, columns});
  j->rows -= rows * KILN_LANES;
  j->y += rows * columns;
  dense->data += rows * columns;
}

/* Dense rows shorter than a vector, against a number each: the numbers are spread out to match. */
static void combine_spread(kiln_binary_kind kind, job *j, kiln_operand *dense,
                           kiln_operand *numbers) {
  enum { ROWS = 128 };
  if (dense->pitch != j->columns) return;
  float copies[ROWS * KILN_LANES];
  for (size_t rows; j->rows; j->rows -= rows) {
    rows = KILN_MIN(j->rows, ROWS);
    for (size_t row = 0; row < rows; row++)
      kiln_vf_store(copies + row * j->columns, kiln_vf_splat(numbers->data[row * numbers->pitch]));
    const kiln_operand flat = {dense->data}, spread = {copies};
    combine(kind, &(job){1, rows * j->columns, dense == &j->a ? flat : spread,
                         dense == &j->a ? spread : flat, j->y});
    if (j->rows == rows) continue;
    j->y += rows * j->columns;
    dense->data += rows * j->columns;
    numbers->data += rows * numbers->pitch;
  }
}

void KILN_ISA(kiln_math_binary)(kiln_binary_kind kind, size_t rows, size_t columns,
                                const kiln_operand *a, const kiln_operand *b, float *y,
                                size_t y_pitch) {
  if (!columns) return;
  job j = {rows, columns, *a, *b, y, y_pitch};
  if (columns < KILN_GROUP_FLOATS && rows >= 8 * KILN_LANES && y_pitch == columns && !a->repeats &&
      !b->repeats) {
    combine_widened(kind, &j, &j.a, &j.b);
    combine_widened(kind, &j, &j.b, &j.a);
  }
  if (columns < KILN_LANES && rows >= KILN_LANES && y_pitch == columns) {
    if (b->repeats) combine_spread(kind, &j, &j.a, &j.b);
    if (a->repeats) combine_spread(kind, &j, &j.b, &j.a);
  }
  combine(kind, &j);
}
