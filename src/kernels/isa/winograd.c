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

/* Meanwhile, it fetches the vector that lies `ahead` floats further. */
KILN_INLINE void input_vector(size_t m, const float *const *pixels, size_t channel, size_t lanes,
                              size_t ahead, float *to) {
  const size_t side = m + 2;
  kiln_vf half[MAX_SIDE][MAX_SIDE];
  KILN_UNROLLED
  for (size_t y = 0; y < side; y++) {
    kiln_vf row[MAX_SIDE];
    KILN_UNROLLED
    for (size_t x = 0; x < side; x++) {
      row[x] = kiln_load_lanes(pixels[y * side + x] + channel, lanes);
      __builtin_prefetch(pixels[y * side + x] + ahead);
    }
    input_line(m, row, half[y]);
  }
  KILN_UNROLLED
  for (size_t x = 0; x < side; x++) {
    kiln_vf column[MAX_SIDE], points[MAX_SIDE];
    KILN_UNROLLED
    for (size_t y = 0; y < side; y++) column[y] = half[y][x];
    input_line(m, column, points);
    KILN_UNROLLED
    for (size_t y = 0; y < side; y++)
      kiln_vf_store(to + (y * side + x) * KILN_WINOGRAD_GROUP, points[y]);
  }
}

KILN_INLINE void transform_input(size_t m, const float *const *pixels, size_t pitch,
                                 size_t channels, kiln_winograd_points points) {
  size_t c = 0;
  for (; c + KILN_LANES <= channels; c += KILN_LANES)
    input_vector(m, pixels, c, KILN_LANES, c + KILN_LANES < channels ? c + KILN_LANES : m * pitch,
                 kiln_winograd_channel(points, c));
  if (c < channels)
    input_vector(m, pixels, c, channels % KILN_LANES, m * pitch, kiln_winograd_channel(points, c));
}

/* Returns false, and writes nothing, unless all points are well within the range of floats. */
KILN_INLINE bool output_vector(size_t m, const float *from, const kiln_winograd_target *target,
                               size_t channel, size_t lanes) {
  const size_t side = m + 2;
  kiln_vf half[MAX_SIDE][MAX_SIDE], ends[2] = {kiln_vf_zero(), kiln_vf_zero()};
  KILN_UNROLLED
  for (size_t x = 0; x < side; x++) {
    kiln_vf column[MAX_SIDE], pixels[MAX_SIDE];
    KILN_UNROLLED
    for (size_t y = 0; y < side; y++)
      column[y] = kiln_vf_load(from + (y * side + x) * KILN_WINOGRAD_GROUP);
    output_line(m, column, pixels);
    KILN_UNROLLED
    for (size_t y = 0; y < m; y++) half[y][x] = pixels[y];
    /* Every point counts towards the first pixel or the last. */
    ends[0] = kiln_vf_add(ends[0], pixels[0]);
    ends[1] = kiln_vf_add(ends[1], pixels[m - 1]);
  }
  const kiln_vf size = kiln_vf_add(kiln_vf_abs(ends[0]), kiln_vf_abs(ends[1]));
  if (!(kiln_vf_sum(size) < KILN_WINOGRAD_LIMIT)) return false;
  KILN_UNROLLED
  for (size_t y = 0; y < m; y++) {
    if (y >= target->rows) break;
    kiln_vf pixels[MAX_SIDE];
    output_line(m, half[y], pixels);
    kiln_sums_finish((kiln_sums){pixels, m, 1, target->columns, lanes}, &target->output,
                     y * target->image_width, channel);
  }
  return true;
}

KILN_INLINE size_t transform_output(size_t m, kiln_winograd_points points, size_t channels,
                                    kiln_winograd_target target) {
  size_t c = 0;
  /* The usual case has a loop of its own, in which the compiler knows as much. */
  if (target.rows == m && target.columns == m && target.output.bias && !target.output.residual)
    for (; c + KILN_LANES <= channels; c += KILN_LANES)
      if (!output_vector(m, kiln_winograd_channel(points, c), &target, c, KILN_LANES)) return c;
  for (; c + KILN_LANES <= channels; c += KILN_LANES)
    if (!output_vector(m, kiln_winograd_channel(points, c), &target, c, KILN_LANES)) return c;
  if (c == channels ||
      output_vector(m, kiln_winograd_channel(points, c), &target, c, channels % KILN_LANES))
    return channels;
  return c;
}

#define DEFINE(m)                                                                           \
  static void filters_##m(const float *filters, size_t depth, size_t columns, size_t panel, \
                          float *packed) {                                                  \
    transform_filters(m, filters, depth, columns, panel, packed);                           \
  }                                                                                         \
  static void input_##m(const float *const *pixels, size_t pitch, size_t channels,          \
                        kiln_winograd_points points) {                                      \
    transform_input(m, pixels, pitch, channels, points);                                    \
  }                                                                                         \
  static size_t output_##m(kiln_winograd_points points, size_t channels,                    \
                           const kiln_winograd_target *target) {                            \
    return transform_output(m, points, channels, *target);                                  \
  }
DEFINE(2)
DEFINE(4)

const kiln_winograd_kernels KILN_ISA(kiln_winograd) = {
    .forms = {{2, 4, filters_2, input_2, output_2}, {4, 6, filters_4, input_4, output_4}},
    .multiply = KILN_ISA(kiln_winograd_products),
};
