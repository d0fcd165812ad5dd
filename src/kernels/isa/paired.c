/* The microkernels of paired products, and the scaling of their operands. They are built for
 * AVX-512 alone: with 16 registers, loads eat up the gain, and Arm's cores have no spare adders. */
#include "kernels/paired.h"

#include <math.h>
#include <string.h>

#include "kernels/isa/finish.h"

#ifdef KILN_ISA_AVX512

enum {
  VECTORS = KILN_PAIRED_PANEL / KILN_LANES,
  STRIP = KILN_PAIRED_STRIP,
  ROWS_AT_ONCE = 4, /* in scaling: enough sums to hide each one's latency */
};

/* ---- Products ---- */

/* Left alone, GCC gathers the ordinary products in one place, during which the adders idle. */
#ifdef KILN_EMULATE_AVX512
#define COMPUTE_HERE(sum) (void)(sum)
#else
#define COMPUTE_HERE(sum) __asm__ volatile("" : "+v"(sum))
#endif

/* Adds the ordinary product at `k`. With three `terms`, that is two thirds further on, and the pair
 * at `k` and one third further is added too. */
KILN_INLINE void add_terms(kiln_sums sums, const kiln_paired_row *rows, const float *b, size_t k,
                           size_t third, size_t terms) {
  kiln_vf a[3], weights[3][VECTORS];
  KILN_UNROLLED
  for (size_t t = 0; t < terms; t++) {
    KILN_UNROLLED
    for (size_t v = 0; v < sums.vectors; v++)
      weights[t][v] = kiln_vf_load(b + ((k + t * third) * sums.vectors + v) * KILN_LANES);
  }
  KILN_UNROLLED
  for (size_t r = 0; r < sums.rows; r++) {
    KILN_UNROLLED
    for (size_t t = 0; t < terms; t++) a[t] = kiln_vf_splat(rows[r].values[k + t * third]);
    KILN_UNROLLED
    for (size_t v = 0; v < sums.vectors; v++) {
      kiln_vf sum = kiln_vf_fma(a[terms - 1], weights[terms - 1][v], sums.at[r * sums.vectors + v]);
      if (terms == 3)
        sum = kiln_vf_fma(kiln_vf_add(a[0], weights[1][v]), kiln_vf_add(a[1], weights[0][v]), sum);
      COMPUTE_HERE(sum);
      sums.at[r * sums.vectors + v] = sum;
    }
  }
}

KILN_INLINE void multiply_strips(kiln_paired_strips *job, size_t strips, size_t height,
                                 size_t vectors) {
  const size_t depth = job->strips.depth, third = job->ordinary ? 0 : depth / 3;
  /* A short strip may be alone, and must fetch every line of the next panel. One row waits for
   * nothing but memory, which the CPU's own prefetchers read faster. */
  const size_t prefetches = height == 1 ? 0 : height <= STRIP / 2 ? 6 : 3;
  const size_t step = job->strips.prefetch_step / (prefetches == 6 ? 2 : 1);
  const kiln_paired_head *head = job->head;
  kiln_output *output = &job->strips.output;
  uintptr_t ahead = job->strips.prefetch;

  for (; strips > 0; strips--) {
    const kiln_paired_row *rows = job->rows;
    kiln_vf registers[STRIP * VECTORS];
    kiln_sums sums = {registers, height, vectors, height, KILN_LANES};
    KILN_UNROLLED
    for (size_t i = 0; i < height * vectors; i++)
      registers[i] = third ? kiln_vf_add(kiln_vf_splat(rows[i / vectors].correction),
                                         kiln_vf_load(head->correction + i % vectors * KILN_LANES))
                           : kiln_vf_zero();
    kiln_sums_prefetch(sums, output);

    const float *b = job->strips.b;
    for (size_t k = 0; k < third; k++) {
      KILN_UNROLLED
      for (size_t i = 0; i < prefetches; i++, ahead += step) kiln_prefetch(ahead);
      add_terms(sums, rows, b, k, third, 3);
    }
    for (size_t k = 3 * third; k < depth; k++, ahead += step) {
      kiln_prefetch(ahead);
      add_terms(sums, rows, b, k, 0, 1);
    }

    /* The two scales are not joined, as their product may be out of range. */
    KILN_UNROLLED
    for (size_t i = 0; i < height * vectors; i++) {
      const kiln_vf column = kiln_vf_load(head->scale + i % vectors * KILN_LANES);
      registers[i] =
          kiln_vf_mul(kiln_vf_mul(registers[i], column), kiln_vf_splat(rows[i / vectors].scale));
    }
    kiln_sums_finish_strip(sums, job->strips.columns, output);
    job->rows += height;
  }
  job->strips.prefetch = ahead;
}

#define EACH_HEIGHT(X, v) X(1, v) X(2, v) X(3, v) X(4, v) X(5, v) X(6, v) X(7, v) X(8, v)
#define EACH_TILE(X) EACH_HEIGHT(X, 1) EACH_HEIGHT(X, 2)

#define DEFINE(rows, vectors)                                                       \
  static void multiply_##rows##x##vectors(kiln_paired_strips *job, size_t strips) { \
    multiply_strips(job, strips, rows, vectors);                                    \
  }
EACH_TILE(DEFINE)

static void multiply(kiln_paired_strips *job, size_t strip_rows, size_t strips) {
#define ADDRESS(rows, vectors) multiply_##rows##x##vectors,
  static void (*const tiles[])(kiln_paired_strips *, size_t) = {EACH_TILE(ADDRESS)};
  for (size_t line = 0; line < sizeof *job->head; line += KILN_CACHE_LINE)
    kiln_prefetch(job->next_head + line);
  tiles[(job->strips.columns - 1) / KILN_LANES * STRIP + strip_rows - 1](job, strips);
}

/* ---- Rows of A ---- */

static float power_of_two(int exponent) {
  const uint32_t bits = (uint32_t)(exponent + 127) << 23;
  float x;
  memcpy(&x, &bits, sizeof x);
  return x;
}

static bool is_zero(const float *a, size_t depth) {
  kiln_vf sum = kiln_vf_zero();
  for (size_t k = 0; k < depth; k += KILN_LANES)
    sum = kiln_vf_add(sum, kiln_vf_abs(kiln_load_lanes(a + k, KILN_MIN(depth - k, KILN_LANES))));
  return kiln_vf_sum(sum) == 0;
}

/* Whether outliers drown much of a row, as its squares by lane tell. A result whose weights ignore
 * the outliers would be lost in their rounding. */
KILN_INLINE bool has_outliers(kiln_vf squares, float total) {
  const unsigned loud = kiln_vf_gt(squares, kiln_vf_splat(total * 0x1p-18f));
  const unsigned drowned = kiln_vf_gt(squares, kiln_vf_zero()) & ~loud;
  return drowned && 3 * __builtin_popcount(drowned) >= __builtin_popcount(loud);
}

/* Returns what the row is to be multiplied by. `share` is 1 over the depth. */
KILN_INLINE float choose_scale(kiln_vf squares, float share, const float *a, size_t depth,
                               kiln_paired_row *row) {
  const float total = kiln_vf_sum(squares), mean_square = total * share;
  int exponent;
  row->ordinary = !(mean_square > 0x1p-100f && mean_square < 0x1p100f);
  if (!row->ordinary) {
    row->ordinary = has_outliers(squares, total);
    uint32_t bits;
    memcpy(&bits, &mean_square, sizeof bits);
    exponent = (int)(bits >> 24) - 63;
  } else if (is_zero(a, depth)) {
    row->ordinary = false;
    return row->scale = 0;
  } else {
    exponent = mean_square < 1 ? -32 : 32;
  }
  row->scale = power_of_two(exponent);
  return power_of_two(-exponent);
}

/* These take `lanes` elements from column `k` of each row. */
KILN_INLINE void add_squares(kiln_vf *sums, const float *a, size_t pitch, size_t height,
                             const float *balance, size_t k, size_t lanes) {
  const kiln_vf weight = kiln_load_lanes(balance + k, lanes);
  KILN_UNROLLED
  for (size_t r = 0; r < height; r++) {
    const kiln_vf x = kiln_vf_mul(kiln_load_lanes(a + r * pitch + k, lanes), weight);
    sums[r] = kiln_vf_fma(x, x, sums[r]);
  }
}

KILN_INLINE void store_scaled(kiln_paired_row *rows, const kiln_vf *factors, const float *a,
                              size_t pitch, size_t height, const float *balance, size_t k,
                              size_t lanes) {
  const kiln_vf weight = kiln_load_lanes(balance + k, lanes);
  KILN_UNROLLED
  for (size_t r = 0; r < height; r++) {
    const float *from = a + r * pitch + k;
    kiln_prefetch_near((uintptr_t)from + height * pitch * sizeof(float));
    kiln_vf_store(rows[r].values + k,
                  kiln_vf_mul(kiln_load_lanes(from, lanes), kiln_vf_mul(weight, factors[r])));
  }
}

KILN_INLINE void subtract_pairs(kiln_vf *sums, const kiln_paired_row *rows, size_t height,
                                size_t third, size_t k, size_t lanes) {
  KILN_UNROLLED
  for (size_t r = 0; r < height; r++)
    sums[r] = kiln_vf_fnma(kiln_load_lanes(rows[r].values + k, lanes),
                           kiln_load_lanes(rows[r].values + k + third, lanes), sums[r]);
}

KILN_INLINE void scale_few(const float *a, size_t pitch, size_t height, size_t depth,
                           const float *balance, kiln_paired_row *rows) {
  const size_t tail = depth % KILN_LANES, whole = depth - tail;
  kiln_vf sums[ROWS_AT_ONCE], factors[ROWS_AT_ONCE];
  KILN_UNROLLED
  for (size_t r = 0; r < height; r++) sums[r] = kiln_vf_zero();
  for (size_t k = 0; k < whole; k += KILN_LANES)
    add_squares(sums, a, pitch, height, balance, k, KILN_LANES);
  if (tail) add_squares(sums, a, pitch, height, balance, whole, tail);

  const float share = 1 / (float)(int)depth;
  KILN_UNROLLED
  for (size_t r = 0; r < height; r++)
    factors[r] = kiln_vf_splat(choose_scale(sums[r], share, a + r * pitch, depth, rows + r));
  for (size_t k = 0; k < whole; k += KILN_LANES)
    store_scaled(rows, factors, a, pitch, height, balance, k, KILN_LANES);
  if (tail) store_scaled(rows, factors, a, pitch, height, balance, whole, tail);
}

KILN_INLINE void correct_few(kiln_paired_row *rows, size_t height, size_t third) {
  const size_t tail = third % KILN_LANES, whole = third - tail;
  kiln_vf sums[ROWS_AT_ONCE];
  KILN_UNROLLED
  for (size_t r = 0; r < height; r++) sums[r] = kiln_vf_zero();
  for (size_t k = 0; k < whole; k += KILN_LANES)
    subtract_pairs(sums, rows, height, third, k, KILN_LANES);
  if (tail) subtract_pairs(sums, rows, height, third, whole, tail);
  KILN_UNROLLED
  for (size_t r = 0; r < height; r++) rows[r].correction = kiln_vf_sum(sums[r]);
}

static bool scale_rows(const float *a, size_t a_pitch, size_t height, size_t depth,
                       const float *balance, kiln_paired_row *rows) {
  size_t r = 0;
  for (; r + ROWS_AT_ONCE <= height; r += ROWS_AT_ONCE) {
    scale_few(a + r * a_pitch, a_pitch, ROWS_AT_ONCE, depth, balance, rows + r);
    correct_few(rows + r, ROWS_AT_ONCE, depth / 3);
  }
  for (; r < height; r++) {
    scale_few(a + r * a_pitch, a_pitch, 1, depth, balance, rows + r);
    correct_few(rows + r, 1, depth / 3);
  }
  bool any_ordinary = false;
  for (r = 0; r < height; r++) any_ordinary |= rows[r].ordinary;
  return any_ordinary;
}

/* ---- Panels of B ---- */

KILN_INLINE kiln_vf floor_to_power_of_two(kiln_vf x) {
  return kiln_vf_and(x, kiln_vf_splat(INFINITY));
}

KILN_INLINE kiln_vf one_where(kiln_vmask mask) {
  return kiln_vf_select(mask, kiln_vf_splat(1), kiln_vf_zero());
}

KILN_INLINE kiln_vf inverse_or_zero(kiln_vf x) {
  return kiln_vf_select(kiln_vf_gt(x, kiln_vf_zero()), kiln_vf_div(kiln_vf_splat(1), x),
                        kiln_vf_zero());
}

/* Balances and scales one vector of columns. Returns false if they had to stay as large as they
 * are, which is where they are not finite, or nearly so. */
static bool scale_columns(float *b, size_t width, size_t depth, const float *balance,
                          float *scale) {
  kiln_vf largest = kiln_vf_zero(), squares = kiln_vf_zero();
  for (size_t k = 0; k < depth; k++) {
    const kiln_vf inverse = kiln_vf_splat(balance[k] == 0 ? 0 : 1 / balance[k]);
    const kiln_vf x = kiln_vf_mul(kiln_vf_load(b + k * width), inverse);
    kiln_vf_store(b + k * width, x);
    largest = kiln_vf_max(largest, kiln_vf_abs(x));
  }
  const kiln_vf unit = floor_to_power_of_two(largest), per_unit = inverse_or_zero(unit);
  for (size_t k = 0; k < depth; k++) {
    const kiln_vf x = kiln_vf_mul(kiln_vf_load(b + k * width), per_unit);
    squares = kiln_vf_fma(x, x, squares);
  }
  kiln_vf_store(scale, kiln_vf_splat(1));
  if (!isfinite(kiln_vf_sum(squares)) || kiln_vf_largest(largest) > 0x1p100f) return false;

  const kiln_vf twice_mean = kiln_vf_mul(squares, kiln_vf_splat(2 / (float)(int)depth));
  const kiln_vf size = kiln_vf_mul(unit, floor_to_power_of_two(kiln_vf_sqrt(twice_mean)));
  const kiln_vf factor = inverse_or_zero(size);
  kiln_vf_store(scale, size);
  for (size_t k = 0; k < depth; k++)
    kiln_vf_store(b + k * width, kiln_vf_mul(kiln_vf_load(b + k * width), factor));
  return true;
}

/* Whether over a quarter of any row or column vanishes, leaving out those that are all zero. */
static bool has_gaps(const float *b, size_t vectors, size_t depth, const float *balance,
                     const float *scale) {
  kiln_vf live[VECTORS], per_column[VECTORS];
  float live_columns = 0, live_rows = 0;
  for (size_t v = 0; v < vectors; v++) {
    live[v] = one_where(kiln_vf_gt(kiln_vf_load(scale + v * KILN_LANES), kiln_vf_zero()));
    live_columns += kiln_vf_sum(live[v]);
    per_column[v] = kiln_vf_zero();
  }
  for (size_t k = 0; k < depth; k++) {
    if (balance[k] == 0) continue;
    live_rows++;
    kiln_vf in_row = kiln_vf_zero();
    for (size_t v = 0; v < vectors; v++) {
      const kiln_vf size = kiln_vf_abs(kiln_vf_load(b + (k * vectors + v) * KILN_LANES));
      const kiln_vf gap =
          kiln_vf_select(kiln_vf_lt(size, kiln_vf_splat(0x1p-10f)), live[v], kiln_vf_zero());
      per_column[v] = kiln_vf_add(per_column[v], gap);
      in_row = kiln_vf_add(in_row, gap);
    }
    if (4 * kiln_vf_sum(in_row) > live_columns) return true;
  }
  for (size_t v = 0; v < vectors; v++)
    if (4 * kiln_vf_largest(per_column[v]) > live_rows) return true;
  return false;
}

static void scale_panel(float *b, size_t depth, size_t columns, const float *balance,
                        kiln_paired_head *head) {
  const size_t vectors = columns > KILN_LANES ? VECTORS : 1, width = vectors * KILN_LANES;
  const size_t third = depth / 3;
  memset(head, 0, sizeof *head);
  for (size_t n = 0; n < width; n += KILN_LANES) {
    head->ordinary |= !scale_columns(b + n, width, depth, balance, head->scale + n);
    kiln_vf sum = kiln_vf_zero();
    for (size_t k = 0; k < third; k++)
      sum = kiln_vf_fnma(kiln_vf_load(b + k * width + n), kiln_vf_load(b + (k + third) * width + n),
                         sum);
    kiln_vf_store(head->correction + n, sum);
  }
  head->ordinary = head->ordinary || has_gaps(b, vectors, depth, balance, head->scale);
}

const kiln_paired_kernels KILN_ISA(kiln_paired_kernels) = {
    .scale_rows = scale_rows,
    .scale_panel = scale_panel,
    .multiply = multiply,
};

#else
const kiln_paired_kernels KILN_ISA(kiln_paired_kernels) = {0};
#endif
