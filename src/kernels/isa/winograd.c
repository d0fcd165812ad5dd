/* The transforms of Winograd's F(m x m, 3x3), for any even m.
 *
 * A line of m outputs is a polynomial product, found from its values at m + 2 points: 0, m/2 pairs
 * +p and -p, and infinity, in that order. A pair shares its even and odd halves, and the compiler
 * folds every coefficient below from the table of p. */
#include "kernels/isa/conv.h"

enum { MAX_SIDE = KILN_WINOGRAD_MAX_SIDE, MAX_PAIRS = MAX_SIDE / 2 - 1 };

/* The sixteenths with the least rounding error: under half that of the usual 1 and 2. At its best
 * points, F(6x6,3x3) would round four times as much again, and be only 5 to 10% faster. */
KILN_INLINE float point(size_t m, size_t pair) {
  static const float points[MAX_PAIRS][MAX_PAIRS] = {{1}, {0.625f, 1.5f}};
  return points[m / 2 - 1][pair];
}

KILN_INLINE float power(float x, size_t exponent) {
  float product = 1;
  KILN_UNROLLED
  for (size_t i = 0; i < exponent; i++) product *= x;
  return product;
}

/* The coefficients, lowest first, of the product of (s - p * p) over all pairs but `skipped`. */
KILN_INLINE void expand(size_t m, size_t skipped, float coefficients[MAX_PAIRS + 1]) {
  KILN_UNROLLED
  for (size_t i = 0; i <= MAX_PAIRS; i++) coefficients[i] = i == 0 ? 1.0f : 0.0f;
  KILN_UNROLLED
  for (size_t pair = 0; pair < m / 2; pair++) {
    if (pair == skipped) continue;
    const float root = power(point(m, pair), 2);
    KILN_UNROLLED
    for (size_t i = MAX_PAIRS; i > 0; i--)
      coefficients[i] = coefficients[i - 1] - root * coefficients[i];
    coefficients[0] *= -root;
  }
}

KILN_INLINE kiln_vf add_scaled(kiln_vf sum, float factor, kiln_vf x) {
  if (factor == 1) return kiln_vf_add(sum, x);
  if (factor == -1) return kiln_vf_sub(sum, x);
  return kiln_vf_fma(kiln_vf_splat(factor), x, sum);
}

/* Weighs every other one of `x` by a polynomial whose leading coefficient is 1. */
KILN_INLINE kiln_vf weigh_alternate(const float *coefficients, size_t degree, const kiln_vf *x) {
  kiln_vf sum = x[2 * degree];
  KILN_UNROLLED
  for (size_t i = 0; i < degree; i++) sum = add_scaled(sum, coefficients[i], x[2 * i]);
  return sum;
}

KILN_INLINE void input_line(size_t m, const kiln_vf *x, kiln_vf *points) {
  float coefficients[MAX_PAIRS + 1];
  expand(m, SIZE_MAX, coefficients);
  points[0] = weigh_alternate(coefficients, m / 2, x);
  points[m + 1] = weigh_alternate(coefficients, m / 2, x + 1);
  KILN_UNROLLED
  for (size_t pair = 0; pair < m / 2; pair++) {
    expand(m, pair, coefficients);
    const kiln_vf even = weigh_alternate(coefficients, m / 2 - 1, x + 2);
    const kiln_vf odd = weigh_alternate(coefficients, m / 2 - 1, x + 1);
    points[1 + 2 * pair] = add_scaled(even, point(m, pair), odd);
    points[2 + 2 * pair] = add_scaled(even, -point(m, pair), odd);
  }
}

/* The filter's values at the points. They carry the interpolation's divisors. */
KILN_INLINE void filter_line(size_t m, const kiln_vf taps[3], kiln_vf *points) {
  float coefficients[MAX_PAIRS + 1];
  expand(m, SIZE_MAX, coefficients);
  points[0] = kiln_vf_mul(taps[0], kiln_vf_splat(1 / coefficients[0]));
  points[m + 1] = taps[2];
  KILN_UNROLLED
  for (size_t pair = 0; pair < m / 2; pair++) {
    const float p = point(m, pair);
    float divisor = 2 * p * p;
    KILN_UNROLLED
    for (size_t other = 0; other < m / 2; other++)
      if (other != pair) divisor *= p * p - power(point(m, other), 2);
    const kiln_vf even = add_scaled(taps[0], p * p, taps[2]), scale = kiln_vf_splat(1 / divisor);
    points[1 + 2 * pair] = kiln_vf_mul(add_scaled(even, p, taps[1]), scale);
    points[2 + 2 * pair] = kiln_vf_mul(add_scaled(even, -p, taps[1]), scale);
  }
}

KILN_INLINE void output_line(size_t m, const kiln_vf *points, kiln_vf *y) {
  y[0] = points[0];
  y[m - 1] = points[m + 1];
  KILN_UNROLLED
  for (size_t pair = 0; pair < m / 2; pair++) {
    const kiln_vf plus = points[1 + 2 * pair], minus = points[2 + 2 * pair];
    const kiln_vf halves[2] = {kiln_vf_add(plus, minus), kiln_vf_sub(plus, minus)};
    KILN_UNROLLED
    for (size_t i = 0; i < m; i++) {
      const float factor = power(point(m, pair), i);
      const bool first_term = pair == 0 && i != 0 && i != m - 1;
      y[i] = first_term ? kiln_vf_mul(kiln_vf_splat(factor), halves[i % 2])
                        : add_scaled(y[i], factor, halves[i % 2]);
    }
  }
}

/* Transforms the filters that join one input channel to a vector of output channels. */
KILN_INLINE void filter_vector(size_t m, float taps[9][KILN_LANES], float *to,
                               size_t point_stride) {
  kiln_vf half[3][MAX_SIDE];
  KILN_UNROLLED
  for (size_t x = 0; x < 3; x++) {
    const kiln_vf column[3] = {kiln_vf_load(taps[x]), kiln_vf_load(taps[3 + x]),
                               kiln_vf_load(taps[6 + x])};
    filter_line(m, column, half[x]);
  }
  for (size_t y = 0; y < m + 2; y++) {
    kiln_vf points[MAX_SIDE];
    filter_line(m, (const kiln_vf[3]){half[0][y], half[1][y], half[2][y]}, points);
    KILN_UNROLLED
    for (size_t x = 0; x < m + 2; x++, to += point_stride) kiln_vf_store(to, points[x]);
  }
}

KILN_INLINE void transform_filters(size_t m, const float *filters, size_t depth, size_t columns,
                                   size_t panel, float *packed) {
  const size_t padded = kiln_round_up(columns, KILN_LANES), first = panel * KILN_PANEL_COLUMNS;
  const size_t end = KILN_MIN(first + KILN_PANEL_COLUMNS, padded);
  float *to = packed + first * depth;
  for (size_t k = 0; k < depth; k++)
    for (size_t n = first; n < end; n += KILN_LANES, to += KILN_LANES) {
      float taps[9][KILN_LANES] = {{0}};
      for (size_t lane = 0; lane < KILN_MIN(columns - n, KILN_LANES); lane++) {
        KILN_UNROLLED
        for (size_t t = 0; t < 9; t++) taps[t][lane] = filters[((n + lane) * depth + k) * 9 + t];
      }
      filter_vector(m, taps, to, depth * padded);
    }
}

/* Both transforms go through a tile a few cache lines of channels at a time, one axis after the
 * other. In between, the values wait in a `halfway` that stays in L1. */
enum { CHUNK = 32 };
typedef kiln_vf halfway[MAX_SIDE][MAX_SIDE][CHUNK / KILN_LANES];

KILN_INLINE void input_chunk(size_t m, const float *const *pixels, size_t first, size_t count,
                             size_t pitch, float *to, size_t point_stride) {
  const size_t side = m + 2, vectors = kiln_div_up(count, KILN_LANES);
  halfway half;
  for (size_t y = 0; y < side; y++, pixels += side)
    for (size_t v = 0; v < vectors; v++) {
      const size_t lanes =
          count == CHUNK ? KILN_LANES : KILN_MIN(count - v * KILN_LANES, KILN_LANES);
      kiln_vf row[MAX_SIDE], points[MAX_SIDE];
      KILN_UNROLLED
      for (size_t x = 0; x < side; x++) {
        const float *from = pixels[x] + first + v * KILN_LANES;
        row[x] = kiln_load_lanes(from, lanes);
        if (x >= 2) kiln_prefetch((uintptr_t)from + m * pitch * sizeof(float)); /* the next tile */
      }
      input_line(m, row, points);
      KILN_UNROLLED
      for (size_t x = 0; x < side; x++) half[y][x][v] = points[x];
    }
  for (size_t x = 0; x < side; x++, to += point_stride)
    for (size_t v = 0; v < vectors; v++) {
      kiln_vf column[MAX_SIDE], points[MAX_SIDE];
      KILN_UNROLLED
      for (size_t y = 0; y < side; y++) column[y] = half[y][x][v];
      input_line(m, column, points);
      KILN_UNROLLED
      for (size_t y = 0; y < side; y++)
        kiln_vf_store(to + y * side * point_stride + v * KILN_LANES, points[y]);
    }
}

KILN_INLINE void transform_input(size_t m, const float *const *pixels, size_t pitch,
                                 size_t channels, float *points, size_t point_stride) {
  size_t c = 0;
  for (; c + CHUNK <= channels; c += CHUNK)
    input_chunk(m, pixels, c, CHUNK, pitch, points + c, point_stride);
  if (c < channels) input_chunk(m, pixels, c, channels % CHUNK, pitch, points + c, point_stride);
}

typedef struct output_tile {
  const float *points;
  size_t point_stride;
  const kiln_output *output;
  size_t image_width, rows, columns;
} output_tile;

KILN_INLINE void output_chunk(size_t m, output_tile tile, size_t first, size_t count) {
  const size_t side = m + 2, vectors = kiln_div_up(count, KILN_LANES);
  halfway half;
  for (size_t x = 0; x < side; x++)
    for (size_t v = 0; v < vectors; v++) {
      const float *from = tile.points + x * tile.point_stride + first + v * KILN_LANES;
      kiln_vf column[MAX_SIDE], pixels[MAX_SIDE];
      /* Meanwhile, fetch row x of the output. */
      const size_t pitch = tile.output->pitch;
      for (size_t i = 0; x < tile.rows && i < tile.columns; i++)
        __builtin_prefetch(tile.output->data + (x * tile.image_width + i) * pitch + first +
                           v * KILN_LANES);
      KILN_UNROLLED
      for (size_t y = 0; y < side; y++)
        column[y] = kiln_vf_load(from + y * side * tile.point_stride);
      output_line(m, column, pixels);
      KILN_UNROLLED
      for (size_t y = 0; y < m; y++) half[y][x][v] = pixels[y];
    }
  for (size_t y = 0; y < tile.rows; y++)
    for (size_t v = 0; v < vectors; v++) {
      const size_t lanes =
          count == CHUNK ? KILN_LANES : KILN_MIN(count - v * KILN_LANES, KILN_LANES);
      kiln_vf row[MAX_SIDE], pixels[MAX_SIDE];
      KILN_UNROLLED
      for (size_t x = 0; x < side; x++) row[x] = half[y][x][v];
      output_line(m, row, pixels);
      kiln_sums_finish((kiln_sums){pixels, m, 1, tile.columns, lanes}, tile.output,
                       y * tile.image_width, first + v * KILN_LANES);
    }
}

KILN_INLINE void transform_output(size_t m, output_tile tile, size_t channels) {
  size_t c = 0;
  for (; c + CHUNK <= channels; c += CHUNK) output_chunk(m, tile, c, CHUNK);
  if (c < channels) output_chunk(m, tile, c, channels % CHUNK);
}

#define DEFINE(m)                                                                                 \
  static void filters_##m(const float *filters, size_t depth, size_t columns, size_t panel,       \
                          float *packed) {                                                        \
    transform_filters(m, filters, depth, columns, panel, packed);                                 \
  }                                                                                               \
  static void input_##m(const float *const *pixels, size_t pitch, size_t channels, float *points, \
                        size_t point_stride) {                                                    \
    transform_input(m, pixels, pitch, channels, points, point_stride);                            \
  }                                                                                               \
  static void output_##m(const float *points, size_t point_stride, size_t channels,               \
                         const kiln_output *output, size_t width, size_t rows, size_t columns) {  \
    const kiln_output local = *output;                                                            \
    transform_output(m, (output_tile){points, point_stride, &local, width, rows, columns},        \
                     channels);                                                                   \
  }
DEFINE(2)
DEFINE(4)

const kiln_winograd_kernels KILN_ISA(kiln_winograd)[KILN_WINOGRAD_FORMS] = {
    {2, 4, filters_2, input_2, output_2},
    {4, 6, filters_4, input_4, output_4},
};
