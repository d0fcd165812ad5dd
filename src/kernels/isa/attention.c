/* Each query of a block has a lane, so the softmax needs no sum across lanes, and both products
 * take their other side one number at a time, from wherever it lies. Keys come in blocks too: what
 * was summed so far is scaled down whenever a later block has a higher peak. */
#include "kernels/attention.h"

#include <float.h>

#include "kernels/isa/finish.h"
#include "kernels/isa/math.h"
#include "kernels/simd/functions.h"

enum {
  MOST_VECTORS = KILN_VECTOR_REGISTERS == 32 ? 4 : 3, /* of queries in a block */
  MOST_ROWS = 8,                                      /* of a tile of sums */
  BLOCK_KEYS = 96,
  FEW_QUERIES = KILN_LANES / 4, /* up to here, too many lanes would be idle */
  LINE_FLOATS = KILN_CACHE_LINE / sizeof(float),
};

extern const kiln_gemm_kernels KILN_ISA(kiln_gemm_kernels);

/* ---- Masks ---- */

/* NaN if any is. */
KILN_INLINE float peak_of(const float *x, size_t n) {
  const kiln_vf lowest = kiln_vf_splat(-INFINITY);
  kiln_vf peak = lowest, spoilt = kiln_vf_zero();
  for (size_t i = 0; i < n; i += KILN_LANES) {
    const kiln_vf v = kiln_load_filled(x + i, n - i, lowest);
    peak = kiln_vf_max(peak, v);
    spoilt = kiln_vf_select(kiln_vf_eq(v, v), spoilt, v);
  }
  return kiln_vf_largest(peak) + kiln_vf_sum(spoilt);
}

static kiln_range visible_keys(kiln_matrix mask, size_t rows, size_t keys, float gap,
                               kiln_range seen) {
  const kiln_range all = {0, keys};
  if (!mask.data || !mask.column_stride) return all;
  if (!mask.row_stride) rows = KILN_MIN(rows, 1);
  /* From the last, which in a causal mask sees the most. */
  while (rows-- > 0 && seen.end - seen.begin < keys) {
    const float *row = mask.data + rows * mask.row_stride, peak = peak_of(row, keys);
    if (!isfinite(peak)) return all;
    if (seen.begin == seen.end) seen = (kiln_range){keys, 0};
    if (seen.begin && peak - peak_of(row, seen.begin) < gap)
      for (seen.begin = 0; peak - row[seen.begin] >= gap;) seen.begin++;
    if (seen.end < keys && peak - peak_of(row + seen.end, keys - seen.end) < gap)
      for (seen.end = keys; peak - row[seen.end - 1] >= gap;) seen.end--;
  }
  return seen;
}

static bool adds_nothing(kiln_matrix mask, size_t keys) {
  if (!mask.data) return true;
  size_t key = 0;
  while (!mask.row_stride && key < keys && mask.data[key * mask.column_stride] == 0) key++;
  return key == keys;
}

static bool rows_are_finite(const float *x, size_t pitch, size_t rows, size_t columns) {
  kiln_vf spoilt = kiln_vf_zero();
  for (; rows > 0; rows--, x += pitch) {
    kiln_vf sum = kiln_vf_zero();
    for (size_t i = 0; i < columns; i += KILN_LANES)
      sum = kiln_vf_add(sum, kiln_load_lanes(x + i, KILN_MIN(columns - i, KILN_LANES)));
    spoilt = kiln_vf_add(spoilt, sum);
  }
  return isfinite(kiln_vf_sum(spoilt));
}

typedef enum skipping { UNDECIDED, SKIPS, SKIPS_NOTHING } skipping;

/* A hidden NaN spreads unless it is skipped. Where queries have masks of their own, that would
 * depend on which of them share a block, and so on the threads and the batch. */
static bool may_skip(const kiln_attention *head, skipping *choice) {
  if (*choice == UNDECIDED)
    *choice = !head->mask.row_stride ||
                      (rows_are_finite(head->k, head->k_pitch, head->keys, head->key_depth) &&
                       rows_are_finite(head->v, head->v_pitch, head->keys, head->value_depth))
                  ? SKIPS
                  : SKIPS_NOTHING;
  return *choice == SKIPS;
}

/* The same work for some queries alone, without the keys at either end that none of them sees. */
static kiln_attention part_of(const kiln_attention *head, size_t first, size_t count,
                              skipping *choice) {
  kiln_attention part = *head;
  part.queries = count;
  part.q += first * part.q_pitch;
  part.y += first * part.y_pitch;
  if (!part.mask.data) return part;
  part.mask.data += first * part.mask.row_stride;
  const kiln_range keys = visible_keys(part.mask, count, part.keys, part.mask_gap, (kiln_range){0});
  if (keys.end - keys.begin < part.keys && !may_skip(head, choice)) return part;
  part.keys = keys.end - keys.begin;
  part.k += keys.begin * part.k_pitch;
  part.v += keys.begin * part.v_pitch;
  part.mask.data += keys.begin * part.mask.column_stride;
  if (adds_nothing(part.mask, part.keys)) part.mask.data = NULL;
  return part;
}

/* Without fills, the limit is NaN, which nothing is below. */
KILN_INLINE kiln_vf fill_limit(const kiln_attention *head) {
  return kiln_vf_splat(head->mask_fills ? KILN_ABSORBING_FILL : NAN);
}

KILN_INLINE kiln_vf masked(kiln_vf score, kiln_vf term, kiln_vf limit) {
  return kiln_vf_select(kiln_vf_le(term, limit), term, kiln_vf_add(score, term));
}

/* A total of 0 is that of a row that is masked whole. */
KILN_INLINE kiln_vf averaged(const kiln_attention *head, kiln_vf sum, kiln_vf inverse_total) {
  const kiln_vf mean = kiln_vf_mul(sum, inverse_total);
  if (!head->nan_to_zero) return mean;
  return kiln_vf_select(kiln_vf_lt(inverse_total, kiln_vf_splat(INFINITY)), mean, kiln_vf_zero());
}

/* ---- One query, with its keys across the lanes ---- */

/* Turns scores into weights, and returns their total. */
static float weigh_row(const kiln_attention *head, float *scores) {
  const kiln_vf scale = kiln_vf_splat(head->scale), lowest = kiln_vf_splat(-INFINITY);
  const kiln_matrix mask = head->mask;
  kiln_vf peak = kiln_vf_splat(-FLT_MAX), total = kiln_vf_zero();
  for (size_t key = 0; key < head->keys; key += KILN_LANES) {
    const size_t n = KILN_MIN(head->keys - key, KILN_LANES);
    kiln_vf score = kiln_vf_mul(kiln_load_lanes(scores + key, n), scale);
    if (mask.data)
      score = masked(
          score,
          mask.column_stride ? kiln_load_lanes(mask.data + key, n) : kiln_vf_splat(*mask.data),
          fill_limit(head));
    score = kiln_vf_select(kiln_vf_first_lanes(n), score, lowest);
    peak = kiln_vf_max(score, peak);
    kiln_vf_store(scores + key, score);
  }
  peak = kiln_vf_splat(kiln_vf_largest(peak));
  for (size_t key = 0; key < head->keys; key += KILN_LANES) {
    const kiln_vf weight = kiln_vf_exp_bounded(kiln_vf_sub(kiln_vf_load(scores + key), peak));
    total = kiln_vf_add(total, weight);
    kiln_vf_store(scores + key, weight);
  }
  return kiln_vf_sum(total);
}

KILN_INLINE void mix_row(const kiln_attention *head, const float *weights, kiln_vf inverse_total,
                         size_t column, size_t vectors, size_t lanes) {
  kiln_vf sums[KILN_GROUP];
  KILN_FOR_GROUP(i) sums[i] = kiln_vf_zero();
  const float *v = head->v + column;
  for (size_t key = 0; key < head->keys; key++, v += head->v_pitch) {
    KILN_UNROLLED
    for (size_t i = 0; i < vectors; i++)
      sums[i] = kiln_vf_fma(kiln_vf_splat(weights[key]), kiln_load_lanes(v + i * KILN_LANES, lanes),
                            sums[i]);
  }
  KILN_UNROLLED
  for (size_t i = 0; i < vectors; i++)
    kiln_store_lanes(head->y + column + i * KILN_LANES, averaged(head, sums[i], inverse_total),
                     lanes);
}

static void attend_row(const kiln_attention *head, float *scores) {
  KILN_ISA(kiln_gemm_kernels)
      .multiply_vector(head->k, head->k_pitch, head->keys, head->key_depth, head->q,
                       &(kiln_output){scores, 1});
  const kiln_vf inverse_total = kiln_vf_splat(1 / weigh_row(head, scores));
  size_t column = 0;
  for (; column + KILN_GROUP_FLOATS <= head->value_depth; column += KILN_GROUP_FLOATS)
    mix_row(head, scores, inverse_total, column, KILN_GROUP, KILN_LANES);
  for (; column < head->value_depth; column += KILN_LANES)
    mix_row(head, scores, inverse_total, column, 1,
            KILN_MIN(head->value_depth - column, KILN_LANES));
}

/* ---- A block of queries. Its matrices in scratch have a column for each. ---- */

KILN_INLINE void turn_square(const float *from, size_t from_pitch, size_t rows, size_t columns,
                             float *to, size_t to_pitch, size_t lanes) {
  kiln_vf square[KILN_LANES];
  KILN_UNROLLED
  for (size_t i = 0; i < KILN_LANES; i++, from += i < rows ? from_pitch : 0)
    square[i] = kiln_load_lanes(from, columns);
  kiln_vf_transpose(square);
  KILN_UNROLLED
  for (size_t i = 0; i < KILN_LANES; i++, to += to_pitch) {
    kiln_store_lanes(to, square[i], lanes);
    if (i + 1 == columns) break;
  }
}

/* Transposes. The rows of `to` are filled up with zeros to `width`, which adds less than a vector.
 */
static void turn(const float *from, size_t from_pitch, size_t rows, size_t columns, float *to,
                 size_t to_pitch, size_t width) {
  for (size_t r = 0; r < rows; r += KILN_LANES) {
    for (size_t c = 0; c < columns; c += KILN_LANES) {
      const float *corner = from + r * from_pitch + c;
      turn_square(corner, from_pitch, rows - r, KILN_MIN(columns - c, KILN_LANES),
                  to + c * to_pitch + r, to_pitch, KILN_MIN(width - r, KILN_LANES));
    }
  }
}

static void place_mask(const kiln_attention *head, kiln_range keys, float *terms, size_t width) {
  const kiln_matrix mask = head->mask;
  const float *from = mask.data + keys.begin * mask.column_stride;
  if (mask.row_stride && mask.column_stride) {
    turn(from, mask.row_stride, head->queries, keys.end - keys.begin, terms, width, width);
    return;
  }
  for (size_t key = keys.begin; key < keys.end; key++, from += mask.column_stride, terms += width) {
    for (size_t i = 0; i < width; i += KILN_LANES) kiln_vf_store(terms + i, kiln_vf_splat(*from));
    for (size_t i = 0; mask.row_stride && i < head->queries; i++)
      terms[i] = from[i * mask.row_stride];
  }
}

/* Enough sums to hide the latency of each. */
KILN_INLINE size_t tile_rows(size_t vectors) {
  return vectors <= KILN_VECTOR_REGISTERS / 16 ? MOST_ROWS : MOST_ROWS / 2;
}

/* A tile of the product of `a`, which has `rows` left, and `depth` rows of a matrix in scratch.
 * Past the end of `a`, the last row is repeated. */
KILN_INLINE void multiply_tile(size_t vectors, kiln_matrix a, size_t rows, const float *b,
                               size_t depth, kiln_vf sums[MOST_ROWS][MOST_VECTORS]) {
  const float *starts[MOST_ROWS];
  KILN_UNROLLED
  for (size_t r = 0; r < tile_rows(vectors); r++) {
    starts[r] = a.data + KILN_MIN(r, rows - 1) * a.row_stride;
    KILN_UNROLLED
    for (size_t i = 0; i < vectors; i++) sums[r][i] = kiln_vf_zero();
  }
#pragma GCC unroll 2
  for (size_t k = 0, at = 0; k < depth; k++, at += a.column_stride, b += vectors * KILN_LANES) {
    kiln_vf columns[MOST_VECTORS];
    KILN_UNROLLED
    for (size_t i = 0; i < vectors; i++) columns[i] = kiln_vf_load(b + i * KILN_LANES);
    KILN_UNROLLED
    for (size_t r = 0; r < tile_rows(vectors); r++) {
      const kiln_vf x = kiln_vf_splat(starts[r][at]);
      KILN_UNROLLED
      for (size_t i = 0; i < vectors; i++) sums[r][i] = kiln_vf_fma(x, columns[i], sums[r][i]);
    }
  }
}

KILN_INLINE void prefetch_row(const float *row, size_t pitch, size_t ahead, size_t depth) {
  for (size_t at = 0; at < depth; at += LINE_FLOATS)
    kiln_prefetch((uintptr_t)row + (ahead * pitch + at) * sizeof *row);
}

/* Writes the scores of `keys` over their mask's terms, and raises `peaks` to them. */
KILN_INLINE void score_keys(size_t vectors, const kiln_attention *head, const float *queries,
                            kiln_range keys, float *scores, kiln_vf *peaks) {
  const kiln_vf scale = kiln_vf_splat(head->scale), limit = fill_limit(head);
  for (size_t key = keys.begin; key < keys.end; key += tile_rows(vectors)) {
    const kiln_matrix k = {head->k + key * head->k_pitch, head->k_pitch, 1};
    for (size_t r = 0; r < tile_rows(vectors); r++) {
      prefetch_row(k.data, head->k_pitch, r + MOST_ROWS, head->key_depth);
      prefetch_row(head->v, head->v_pitch, key + r, head->value_depth);
    }
    kiln_vf sums[MOST_ROWS][MOST_VECTORS];
    multiply_tile(vectors, k, keys.end - key, queries, head->key_depth, sums);
    KILN_UNROLLED
    for (size_t r = 0; r < tile_rows(vectors); r++) {
      if (key + r == keys.end) break;
      KILN_UNROLLED
      for (size_t i = 0; i < vectors; i++, scores += KILN_LANES) {
        kiln_vf score = kiln_vf_mul(sums[r][i], scale);
        if (head->mask.data) score = masked(score, kiln_vf_load(scores), limit);
        peaks[i] = kiln_vf_max(score, peaks[i]);
        kiln_vf_store(scores, score);
      }
    }
  }
}

KILN_INLINE void weigh_keys(size_t vectors, size_t keys, const kiln_vf *peaks, float *scores,
                            kiln_vf *totals) {
#pragma GCC unroll 2
  for (size_t key = 0; key < keys; key++) {
    KILN_UNROLLED
    for (size_t i = 0; i < vectors; i++, scores += KILN_LANES) {
      const kiln_vf weight = kiln_vf_exp_bounded(kiln_vf_sub(kiln_vf_load(scores), peaks[i]));
      totals[i] = kiln_vf_add(totals[i], weight);
      kiln_vf_store(scores, weight);
    }
  }
}

/* Adds the weighted values of `keys` to `mixed`, which first fades. The last keys finish it. */
KILN_INLINE void mix_values(size_t vectors, const kiln_attention *head, kiln_range keys,
                            const float *weights, const kiln_vf *fades, const kiln_vf *inverses,
                            float *mixed) {
  for (size_t column = 0; column < head->value_depth; column += tile_rows(vectors)) {
    const kiln_matrix v = {head->v + keys.begin * head->v_pitch + column, 1, head->v_pitch};
    kiln_vf sums[MOST_ROWS][MOST_VECTORS];
    multiply_tile(vectors, v, head->value_depth - column, weights, keys.end - keys.begin, sums);
    KILN_UNROLLED
    for (size_t r = 0; r < tile_rows(vectors); r++) {
      KILN_UNROLLED
      for (size_t i = 0; i < vectors; i++, mixed += KILN_LANES) {
        kiln_vf sum = sums[r][i];
        if (keys.begin) sum = kiln_vf_fma(kiln_vf_load(mixed), fades[i], sum);
        kiln_vf_store(mixed, keys.end == head->keys ? averaged(head, sum, inverses[i]) : sum);
      }
    }
  }
}

KILN_INLINE void attend_block(size_t vectors, const kiln_attention head, float *scratch) {
  const size_t width = vectors * KILN_LANES, blocks = (head.keys - 1) / BLOCK_KEYS + 1;
  float *scores = scratch, *queries = scores + BLOCK_KEYS * width;
  float *mixed = queries + head.key_depth * width;
  turn(head.q, head.q_pitch, head.queries, head.key_depth, queries, width, width);

  kiln_vf peaks[MOST_VECTORS], totals[MOST_VECTORS], fades[MOST_VECTORS], inverses[MOST_VECTORS];
  KILN_UNROLLED
  for (size_t i = 0; i < vectors; i++) {
    peaks[i] = kiln_vf_splat(-FLT_MAX); /* finite, so that minus infinity can be taken from it */
    totals[i] = kiln_vf_zero();
  }
  const size_t step = kiln_round_up(kiln_div_up(head.keys, blocks), MOST_ROWS);
  for (size_t key = 0; key < head.keys; key += step) {
    const kiln_range keys = {key, KILN_MIN(key + step, head.keys)};
    if (head.mask.data) place_mask(&head, keys, scores, width);
    KILN_UNROLLED
    for (size_t i = 0; i < vectors; i++) fades[i] = peaks[i];
    score_keys(vectors, &head, queries, keys, scores, peaks);
    KILN_UNROLLED
    for (size_t i = 0; i < vectors; i++) {
      fades[i] = kiln_vf_exp_bounded(kiln_vf_sub(fades[i], peaks[i]));
      totals[i] = kiln_vf_mul(totals[i], fades[i]);
    }
    weigh_keys(vectors, keys.end - key, peaks, scores, totals);
    KILN_UNROLLED
    for (size_t i = 0; i < vectors; i++) inverses[i] = kiln_vf_div(kiln_vf_splat(1), totals[i]);
    mix_values(vectors, &head, keys, scores, fades, inverses, mixed);
  }
  turn(mixed, width, head.value_depth, head.queries, head.y, head.y_pitch, head.value_depth);
}

static size_t scratch_floats(const kiln_attention *head) {
  const size_t rows = BLOCK_KEYS + head->key_depth + kiln_round_up(head->value_depth, MOST_ROWS);
  return KILN_MAX(rows * MOST_VECTORS * KILN_LANES, kiln_round_up(head->keys, KILN_LANES));
}

static void attend(const kiln_attention *head, float *scratch) {
  const size_t rest = head->queries % KILN_LANES;
  const size_t in_blocks = head->queries - (rest <= FEW_QUERIES ? rest : 0);
  const size_t vectors = kiln_div_up(in_blocks, KILN_LANES);
  const size_t blocks = kiln_div_up(vectors, MOST_VECTORS);
  skipping choice = UNDECIDED;
  for (size_t block = 0; block < blocks; block++) {
    const kiln_range share = kiln_split(vectors, blocks, block);
    const size_t first = share.begin * KILN_LANES, count = share.end - share.begin;
    const kiln_attention part =
        part_of(head, first, KILN_MIN(count * KILN_LANES, in_blocks - first), &choice);
    if (count == MOST_VECTORS)
      attend_block(MOST_VECTORS, part, scratch);
    else if (count == 1)
      attend_block(1, part, scratch);
    else if (count == 2)
      attend_block(2, part, scratch);
    else
      attend_block(MOST_VECTORS - 1, part, scratch);
  }
  for (size_t query = in_blocks; query < head->queries; query++) {
    const kiln_attention part = part_of(head, query, 1, &choice);
    attend_row(&part, scratch);
  }
}

const kiln_attention_kernels KILN_ISA(kiln_attention_kernels) = {
    .scratch_floats = scratch_floats,
    .attend = attend,
    .visible_keys = visible_keys,
};
