#include "kernels/sparse.h"

#include <string.h>

#include "kernels/isa/finish.h"

enum {
  LOOKUPS_AHEAD = 96, /* enough to keep the core's queue of misses full */
  PICKS_AHEAD = 8,
  PREFETCH_BYTES = 8 * KILN_CACHE_LINE, /* the hardware follows a longer row from there */
  VECTOR_BYTES = KILN_LANES * sizeof(float),
};

/* `row` need not be one of the table's, and a row need not start on a cache line. */
KILN_INLINE void prefetch_row(const void *table, int64_t row, size_t stride, size_t bytes) {
  const uintptr_t start = (uintptr_t)table + (uintptr_t)row * stride;
  const size_t span = KILN_MIN(bytes, PREFETCH_BYTES);
  for (size_t at = 0; at < span; at += KILN_CACHE_LINE) kiln_prefetch(start + at);
  if (span > sizeof(float)) kiln_prefetch(start + span - 1);
}

/* ---- Decimal text ---- */

typedef uint32_t words __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t halves __attribute__((vector_size(VECTOR_BYTES)));

/* Numbers below 10000 as four characters, in the order of a little-endian machine's memory. */
KILN_INLINE words four_digits(words x) {
  const words hundreds = x * 5243 >> 19;
  const halves twos = (halves)(hundreds | (x - hundreds * 100) << 16), tens = twos * 103 >> 10;
  return (words)(tens | (twos - tens * 10) << 8) | 0x30303030;
}

/* Unless they are `wide`, the values fit int32. */
KILN_INLINE void spell_vector(const int64_t *values, size_t count, kiln_decimal *out, bool wide) {
  enum { GROUP = 100000000 };
  words top = {0}, middle = {0}, low = {0}; /* groups of eight digits */
  KILN_UNROLLED
  for (size_t i = 0; i < KILN_LANES; i++) {
    const int64_t value = i < count ? values[i] : 0;
    const uint64_t magnitude = value < 0 ? -(uint64_t)value : (uint64_t)value;
    low[i] = (uint32_t)(wide ? magnitude % GROUP : magnitude);
    if (wide) middle[i] = (uint32_t)(magnitude / GROUP % GROUP);
    if (wide) top[i] = (uint32_t)(magnitude / GROUP / GROUP);
  }
  if (!wide) middle = low / GROUP;
  if (!wide) low -= middle * GROUP;

  const words no_top = (words)(top == 0), no_middle = no_top & (words)(middle == 0);
  const words leading = top | (middle & no_top) | (low & no_middle);
  words sizes = 17 - (no_top & 8) - (no_middle & 8);
  uint32_t power = 1;
  KILN_UNROLLED
  for (int digit = 1; digit < 8; digit++) sizes -= (words)(leading >= (power *= 10));
  const words zero = {0};
  const words text[] = {four_digits(top), four_digits(wide ? middle / 10000 : zero),
                        four_digits(wide ? middle % 10000 : middle), four_digits(low / 10000),
                        four_digits(low % 10000)};
  KILN_UNROLLED
  for (size_t i = 0; i < KILN_LANES; i++) {
    if (i >= count) break;
    KILN_UNROLLED
    for (size_t k = 0; k < KILN_COUNT(text); k++)
      if (wide || k >= 2) memcpy(out[i].text + 4 * k, &(uint32_t){text[k][i]}, 4);
    out[i].text[sizeof out->text - 1 - sizes[i]] = '-';
    out[i].size = sizes[i] + (values[i] < 0);
  }
}

static void spell(const int64_t *values, size_t count, kiln_decimal *out) {
  uint64_t spread = 0;
  for (size_t i = 0; i < count; i++) spread |= (uint64_t)values[i] - (uint64_t)INT32_MIN;
  size_t i = 0;
  for (; spread <= UINT32_MAX && i + KILN_LANES <= count; i += KILN_LANES)
    spell_vector(values + i, KILN_LANES, out + i, false);
  for (; i < count; i += KILN_LANES) spell_vector(values + i, count - i, out + i, true);
}

/* ---- Embeddings ---- */

KILN_INLINE void copy_row(char *to, const char *from, size_t bytes) {
  if (bytes < VECTOR_BYTES || bytes % sizeof(float)) {
    memcpy(to, from, bytes);
    return;
  }
  const size_t last = bytes - VECTOR_BYTES;
  for (size_t at = 0; at < last; at += VECTOR_BYTES)
    kiln_vf_store((float *)(to + at), kiln_vf_load((const float *)(from + at)));
  kiln_vf_store((float *)(to + last), kiln_vf_load((const float *)(from + last)));
}

KILN_INLINE const int64_t *embed_rows(kiln_embedding job, kiln_range rows, size_t common_bytes) {
  const size_t ahead = kiln_div_up(LOOKUPS_AHEAD, job.field_count);
  for (size_t row = rows.begin; row < KILN_MIN(rows.begin + ahead, rows.end); row++) {
    for (size_t i = 0; i < job.field_count; i++) {
      const size_t bytes = common_bytes ? common_bytes : job.fields[i].row_bytes;
      prefetch_row(job.fields[i].table, job.ids[row * job.id_pitch + i], bytes, bytes);
    }
  }
  for (size_t row = rows.begin; row < rows.end; row++) {
    const int64_t *ids = job.ids + row * job.id_pitch;
    const int64_t *next = job.ids + KILN_MIN(row + ahead, rows.end - 1) * job.id_pitch;
    char *to = job.out + row * job.out_stride;
    for (size_t i = 0; i < job.field_count; i++) {
      const kiln_field field = job.fields[i];
      const size_t bytes = common_bytes ? common_bytes : field.row_bytes;
      prefetch_row(field.table, next[i], bytes, bytes);
      uint64_t id = (uint64_t)ids[i];
      if (__builtin_expect(id >= field.rows, 0)) {
        id += field.rows;
        if (!job.wraps || id >= field.rows) return &ids[i];
      }
      copy_row(to, field.table + id * bytes, bytes);
      to += bytes;
    }
  }
  return NULL;
}

static const int64_t *embed(const kiln_embedding *job, kiln_range rows) {
  // clang-format off
  switch (job->row_bytes) {
    case 4: return embed_rows(*job, rows, 4);
    case 16: return embed_rows(*job, rows, 16);
    case 32: return embed_rows(*job, rows, 32);
    case 64: return embed_rows(*job, rows, 64);
    case 128: return embed_rows(*job, rows, 128);
    default: return embed_rows(*job, rows, 0);
  }
  // clang-format on
}

/* ---- Bags ---- */

enum { BAG_VECTORS = 8 };

/* With a `divisor` it writes the quotient, and does not read `out`. */
KILN_INLINE void add_columns(const kiln_bag *bag, const float *divisor, float *out, size_t column,
                             size_t vectors, size_t last_lanes) {
  kiln_vf sums[BAG_VECTORS];
  const kiln_sums block = {sums, 1, vectors, 1, last_lanes};
  KILN_UNROLLED
  for (size_t v = 0; v < vectors; v++)
    sums[v] = divisor ? kiln_vf_zero()
                      : kiln_load_lanes(out + column + v * KILN_LANES, kiln_sums_lanes(block, v));
  const size_t readable = column == 0 && bag->picks ? bag->readable : 0;
  for (size_t i = 0; i < bag->count; i++) {
    if (i + PICKS_AHEAD < readable)
      prefetch_row(bag->table, bag->picks[i + PICKS_AHEAD], bag->pitch * sizeof(float),
                   bag->columns * sizeof(float));
    const float *row = bag->table + (bag->picks ? (size_t)bag->picks[i] : i) * bag->pitch + column;
    const kiln_vf weight = kiln_vf_splat(bag->weights ? bag->weights[i] : 1);
    KILN_UNROLLED
    for (size_t v = 0; v < vectors; v++)
      sums[v] = kiln_vf_fma(
          weight, kiln_load_lanes(row + v * KILN_LANES, kiln_sums_lanes(block, v)), sums[v]);
  }
  KILN_UNROLLED
  for (size_t v = 0; v < vectors; v++) {
    if (divisor && *divisor != 1) sums[v] = kiln_vf_div(sums[v], kiln_vf_splat(*divisor));
    kiln_store_lanes(out + column + v * KILN_LANES, sums[v], kiln_sums_lanes(block, v));
  }
}

KILN_INLINE void add_all_columns(const kiln_bag *bag, const float *divisor, float *sums) {
  size_t column = 0;
  KILN_UNROLLED
  for (int halvings = 0; halvings < 4; halvings++) {
    const size_t vectors = (size_t)BAG_VECTORS >> halvings;
    for (; column + vectors * KILN_LANES <= bag->columns; column += vectors * KILN_LANES)
      add_columns(bag, divisor, sums, column, vectors, KILN_LANES);
  }
  if (column < bag->columns) add_columns(bag, divisor, sums, column, 1, bag->columns - column);
}

static void add_bag(const kiln_bag *bag, float *sums) { add_all_columns(bag, NULL, sums); }

/* The linear part of a model, where a vector would read a line that nothing needs. */
static bool reduce_numbers(const kiln_bag *bag, size_t rows, float divisor, float *out) {
  const int64_t *picks = bag->picks;
  const size_t ahead = bag->readable >= bag->count + LOOKUPS_AHEAD ? LOOKUPS_AHEAD : 0;
  float sum = 0;
  for (size_t i = 0; i < bag->count; i++) {
    prefetch_row(bag->table, picks[i + ahead], sizeof(float), sizeof(float));
    if ((uint64_t)picks[i] >= rows) return false;
    sum += bag->table[picks[i]];
  }
  *out = sum / divisor;
  return true;
}

static bool reduce_bag(const kiln_bag *bag, size_t rows, float divisor, float *out) {
  if (bag->pitch == 1 && bag->picks && !bag->weights)
    return reduce_numbers(bag, rows, divisor, out);
  for (size_t i = 0; bag->picks && i < bag->count; i++)
    if ((uint64_t)bag->picks[i] >= rows) return false;
  add_all_columns(bag, &divisor, out);
  return true;
}

/* ---- Interactions ---- */

enum { PAIR_ROWS = 4 };

/* Several rows at once, since each sum waits for the one before it. */
KILN_INLINE void pair_block(const float *x, size_t x_pitch, size_t rows, size_t count, size_t width,
                            float *y, size_t y_pitch, size_t lanes) {
  kiln_vf sums[PAIR_ROWS], squares[PAIR_ROWS];
  KILN_UNROLLED
  for (size_t r = 0; r < rows; r++) sums[r] = squares[r] = kiln_vf_zero();
  for (size_t i = 0; i < count; i++, x += width) {
    KILN_UNROLLED
    for (size_t r = 0; r < rows; r++) {
      const kiln_vf item = kiln_load_lanes(x + r * x_pitch, lanes);
      sums[r] = kiln_vf_add(sums[r], item);
      squares[r] = kiln_vf_add(squares[r], kiln_vf_mul(item, item));
    }
  }
  /* Rounded as the squares were, so that a lone vector gives exactly 0. */
  KILN_UNROLLED
  for (size_t r = 0; r < rows; r++)
    kiln_store_lanes(y + r * y_pitch, kiln_vf_sub(kiln_vf_mul(sums[r], sums[r]), squares[r]),
                     lanes);
}

KILN_INLINE void pair_rows(const float *x, size_t x_pitch, size_t rows, size_t count, size_t width,
                           float *y, size_t y_pitch) {
  size_t n = 0;
  for (; n + KILN_LANES <= width; n += KILN_LANES)
    pair_block(x + n, x_pitch, rows, count, width, y + n, y_pitch, KILN_LANES);
  if (n < width) pair_block(x + n, x_pitch, rows, count, width, y + n, y_pitch, width - n);
}

static void pair_products(const float *x, size_t x_pitch, size_t rows, size_t count, size_t width,
                          float *y, size_t y_pitch) {
  size_t r = 0;
  for (; r + PAIR_ROWS <= rows; r += PAIR_ROWS)
    pair_rows(x + r * x_pitch, x_pitch, PAIR_ROWS, count, width, y + r * y_pitch, y_pitch);
  for (; r < rows; r++)
    pair_rows(x + r * x_pitch, x_pitch, 1, count, width, y + r * y_pitch, y_pitch);
}

/* A vector of pairs at a time: one transposition then adds up the lanes of them all. */
KILN_INLINE void dot_block(const float *x, size_t width, const size_t *offsets, size_t pairs,
                           float *y) {
  kiln_vf sums[KILN_LANES];
  KILN_UNROLLED
  for (size_t i = 0; i < KILN_LANES; i++) {
    sums[i] = kiln_vf_zero();
    if (i >= pairs) continue;
    const float *a = x + offsets[2 * i], *b = x + offsets[2 * i + 1];
    size_t n = 0;
    for (; n + KILN_LANES <= width; n += KILN_LANES)
      sums[i] = kiln_vf_fma(kiln_vf_load(a + n), kiln_vf_load(b + n), sums[i]);
    if (n < width)
      sums[i] =
          kiln_vf_fma(kiln_vf_load_n(a + n, width - n), kiln_vf_load_n(b + n, width - n), sums[i]);
  }
  kiln_vf_transpose(sums);
  KILN_UNROLLED
  for (size_t i = 1; i < KILN_LANES; i++) sums[0] = kiln_vf_add(sums[0], sums[i]);
  kiln_store_lanes(y, sums[0], pairs);
}

KILN_INLINE void dot_blocks(const float *x, size_t width, const size_t *offsets, size_t pairs,
                            float *y) {
  size_t i = 0;
  for (; i + KILN_LANES <= pairs; i += KILN_LANES)
    dot_block(x, width, offsets + 2 * i, KILN_LANES, y + i);
  if (i < pairs) dot_block(x, width, offsets + 2 * i, pairs - i, y + i);
}

static void pair_dots(const float *x, size_t width, const size_t *offsets, size_t pairs, float *y) {
  if (width == 16)
    dot_blocks(x, 16, offsets, pairs, y);
  else if (width == 32)
    dot_blocks(x, 32, offsets, pairs, y);
  else
    dot_blocks(x, width, offsets, pairs, y);
}

const kiln_sparse_kernels KILN_ISA(kiln_sparse_kernels) = {
    .spell = spell,
    .embed = embed,
    .add_bag = add_bag,
    .reduce_bag = reduce_bag,
    .pair_products = pair_products,
    .pair_dots = pair_dots,
};
