#include "kernels/move.h"

#include <string.h>

#include "kernels/simd/vec.h"

enum {
  WORD = 4,
  VECTOR = KILN_LANES * WORD,
  LONG_BLOCK = 1024, /* from here on, memcpy repays the cost of calling it */
  PREFETCH_AHEAD = 4,
  PREFETCH_BYTES = 4 * KILN_CACHE_LINE, /* the hardware follows a block from there */
};

/* ---- Blocks ---- */

typedef struct blocks {
  char *to;
  ptrdiff_t to_stride;
  const char *from;
  ptrdiff_t from_stride;
  const int64_t *picks; /* NULL to take the blocks in order */
  ptrdiff_t count;
  size_t bytes;
} blocks;

KILN_INLINE void copy_unit(char *to, const char *from, size_t unit) {
  if (unit == VECTOR) {
    kiln_vf_store((float *)to, kiln_vf_load((const float *)from));
  } else {
    memcpy(to, from, unit);
  }
}

/* Copies `bytes` in moves of `unit` bytes, of which the last may overlap the one before it. */
KILN_INLINE void copy_each(blocks job, size_t bytes, size_t unit) {
#pragma GCC unroll 4
  for (ptrdiff_t i = 0; i < job.count; i++) {
    char *to = job.to + i * job.to_stride;
    const char *from = job.from + (job.picks ? job.picks[i] : i) * job.from_stride;
    if (job.picks && bytes >= KILN_CACHE_LINE && i + PREFETCH_AHEAD < job.count) {
      const char *next = job.from + job.picks[i + PREFETCH_AHEAD] * job.from_stride;
      for (size_t at = 0; at < KILN_MIN(bytes, PREFETCH_BYTES); at += KILN_CACHE_LINE)
        __builtin_prefetch(next + at);
    }
    for (size_t at = 0; at + unit < bytes; at += unit) copy_unit(to + at, from + at, unit);
    copy_unit(to + bytes - unit, from + bytes - unit, unit);
  }
}

KILN_INLINE void copy_any(blocks job) {
  const size_t bytes = job.bytes;
  // clang-format off
  if (bytes >= LONG_BLOCK) copy_each(job, bytes, bytes);
  else if (bytes >= VECTOR && bytes % WORD == 0) copy_each(job, bytes, VECTOR);
  else if (bytes >= 16) copy_each(job, bytes, 16);
  else if (bytes > 8) copy_each(job, bytes, 8);
  else if (bytes == 8) copy_each(job, 8, 8);
  else if (bytes > 4) copy_each(job, bytes, 4);
  else if (bytes == 4) copy_each(job, 4, 4);
  else if (bytes == 3) copy_each(job, 3, 2);
  else if (bytes == 2) copy_each(job, 2, 2);
  else if (bytes == 1) copy_each(job, 1, 1);
  // clang-format on
}

/* Repeats a block, whose size divides 8, over `total` bytes: at least one vector. */
static void fill(char *to, size_t total, const char *block, size_t bytes) {
  uint64_t word = 0;
  for (size_t i = 0; i < sizeof word; i++)
    word |= (uint64_t)(unsigned char)block[i & (bytes - 1)] << (8 * i);
  typedef uint64_t words __attribute__((vector_size(VECTOR), aligned(1), may_alias));
  const words pattern = (words){0} + word;
  for (size_t at = 0; at + VECTOR < total; at += VECTOR) *(words *)(to + at) = pattern;
  *(words *)(to + total - VECTOR) = pattern;
}

static void copy_blocks(void *to, ptrdiff_t to_stride, const void *from, ptrdiff_t from_stride,
                        size_t count, size_t bytes) {
  const bool repeats_a_word = from_stride == 0 && bytes <= 8 && (bytes & (bytes - 1)) == 0;
  if (repeats_a_word && to_stride == (ptrdiff_t)bytes && count * bytes >= VECTOR) {
    fill(to, count * bytes, from, bytes);
  } else {
    copy_any((blocks){to, to_stride, from, from_stride, NULL, (ptrdiff_t)count, bytes});
  }
}

__attribute__((nonnull)) static void gather_blocks(void *to, ptrdiff_t to_stride, const void *from,
                                                   ptrdiff_t from_stride, const int64_t *picks,
                                                   size_t count, size_t bytes) {
  copy_any((blocks){to, to_stride, from, from_stride, picks, (ptrdiff_t)count, bytes});
}

/* ---- Transposes ---- */

typedef struct matrix {
  char *to;
  ptrdiff_t to_stride;
  const char *from;
  ptrdiff_t from_stride;
} matrix;

/* Vectors of 16 bytes exist on every instruction set, and suit narrow matrices. */
enum { CHUNK = 16 };
typedef uint8_t chunk __attribute__((vector_size(CHUNK)));
typedef uint16_t chunk16 __attribute__((vector_size(CHUNK)));
typedef uint32_t chunk32 __attribute__((vector_size(CHUNK)));
typedef uint64_t chunk64 __attribute__((vector_size(CHUNK)));

/* F(i) for each i below a count. */
#define EACH_2(F) F(0), F(1)
#define EACH_4(F) EACH_2(F), F(2), F(3)
#define EACH_8(F) EACH_4(F), F(4), F(5), F(6), F(7)
#define EACH_16(F) EACH_8(F), F(8), F(9), F(10), F(11), F(12), F(13), F(14), F(15)

/* Lanes of the pair (a, b), where each has `n` of them. */
#define ZIP_LOW(i) ((i) / 2 + (i) % 2 * n)
#define ZIP_HIGH(i) (ZIP_LOW(i) + n / 2)
#define EVEN(i) (2 * (i))
#define ODD(i) (2 * (i) + 1)

#define RETURN_SHUFFLED(type, lanes, PICK)                                       \
  do {                                                                           \
    enum { n = (lanes) };                                                        \
    return (chunk)__builtin_shufflevector((type)a, (type)b, EACH_##lanes(PICK)); \
  } while (0)

#define DEFINE_SHUFFLE(name, PICK)                            \
  KILN_INLINE chunk name(chunk a, chunk b, ptrdiff_t bytes) { \
    if (bytes == 1) RETURN_SHUFFLED(chunk, 16, PICK);         \
    if (bytes == 2) RETURN_SHUFFLED(chunk16, 8, PICK);        \
    if (bytes == 4) RETURN_SHUFFLED(chunk32, 4, PICK);        \
    RETURN_SHUFFLED(chunk64, 2, PICK);                        \
  }

DEFINE_SHUFFLE(zip_low, ZIP_LOW)
DEFINE_SHUFFLE(zip_high, ZIP_HIGH)
DEFINE_SHUFFLE(even_lanes, EVEN)
DEFINE_SHUFFLE(odd_lanes, ODD)

/* Where chunk `index` of a block lies. Rows that are shorter than a chunk must be dense. */
KILN_INLINE ptrdiff_t chunk_offset(ptrdiff_t index, ptrdiff_t row_bytes, ptrdiff_t stride) {
  const ptrdiff_t at = index * CHUNK;
  return row_bytes < CHUNK ? at : at / row_bytes * stride + at % row_bytes;
}

/* Seen as one array, a block with 2^k rows is transposed by zipping its halves k times. One with
 * 2^k columns is transposed by the inverse, which separates even elements from odd ones. */
KILN_INLINE void transpose_chunks(matrix m, ptrdiff_t rows, ptrdiff_t columns, ptrdiff_t bytes) {
  const ptrdiff_t count = rows * columns * bytes / CHUNK, half = count / 2;
  const bool zips = columns == 3 || (rows != 3 && rows <= columns);
  const int rounds = __builtin_ctz((unsigned)(zips ? rows : columns));
  chunk v[CHUNK], next[CHUNK];
#pragma GCC unroll 16
  for (ptrdiff_t i = 0; i < count; i++)
    memcpy(&v[i], m.from + chunk_offset(i, columns * bytes, m.from_stride), CHUNK);
#pragma GCC unroll 8
  for (int round = 0; round < rounds; round++) {
#pragma GCC unroll 8
    for (ptrdiff_t i = 0; i < half; i++) {
      if (zips) {
        next[2 * i] = zip_low(v[i], v[half + i], bytes);
        next[2 * i + 1] = zip_high(v[i], v[half + i], bytes);
      } else {
        next[i] = even_lanes(v[2 * i], v[2 * i + 1], bytes);
        next[half + i] = odd_lanes(v[2 * i], v[2 * i + 1], bytes);
      }
    }
#pragma GCC unroll 16
    for (ptrdiff_t i = 0; i < count; i++) v[i] = next[i];
  }
#pragma GCC unroll 16
  for (ptrdiff_t i = 0; i < count; i++)
    memcpy(m.to + chunk_offset(i, rows * bytes, m.to_stride), &v[i], CHUNK);
}

KILN_INLINE void transpose_vectors(matrix m) {
  kiln_vf rows[KILN_LANES];
#pragma GCC unroll 16
  for (int i = 0; i < KILN_LANES; i++)
    rows[i] = kiln_vf_load((const float *)(m.from + i * m.from_stride));
  kiln_vf_transpose(rows);
#pragma GCC unroll 16
  for (int i = 0; i < KILN_LANES; i++) kiln_vf_store((float *)(m.to + i * m.to_stride), rows[i]);
}

/* Covers the matrix with blocks, if it suits them. The last block of each direction steps back over
 * its neighbour, so no edge needs a mask. Bands of rows keep the lines being read in the first
 * cache while each row of `to` gets a long run of writes. */
KILN_INLINE bool cover(matrix m, ptrdiff_t rows, ptrdiff_t columns, ptrdiff_t height,
                       ptrdiff_t width, ptrdiff_t bytes) {
  if (rows < height || columns < width) return false;
  if (height * bytes < CHUNK && m.to_stride != height * bytes) return false;
  if (width * bytes < CHUNK && m.from_stride != width * bytes) return false;

  const ptrdiff_t band = columns == width ? rows : 64;
  for (ptrdiff_t first = 0; first < rows; first += band) {
    const ptrdiff_t end = KILN_MIN(first + band, rows);
    for (ptrdiff_t c = 0; c < columns; c += width) {
      const ptrdiff_t column = KILN_MIN(c, columns - width);
      for (ptrdiff_t r = first; r < end; r += height) {
        const ptrdiff_t row = KILN_MIN(r, rows - height);
        const matrix block = {m.to + column * m.to_stride + row * bytes, m.to_stride,
                              m.from + row * m.from_stride + column * bytes, m.from_stride};
        if (bytes == WORD && height == KILN_LANES && width == KILN_LANES) {
          transpose_vectors(block);
        } else {
          transpose_chunks(block, height, width, bytes);
        }
      }
    }
  }
  return true;
}

/* For a matrix with `narrow` rows or columns, such as the channels of an image. */
KILN_INLINE bool cover_narrow(matrix m, ptrdiff_t rows, ptrdiff_t columns, ptrdiff_t narrow,
                              ptrdiff_t bytes) {
  const ptrdiff_t length = (narrow % 2 + 1) * CHUNK / bytes; /* for an even number of chunks */
  return narrow * bytes < CHUNK &&
         ((rows == narrow && cover(m, narrow, columns, narrow, length, bytes)) ||
          (columns == narrow && cover(m, rows, narrow, length, narrow, bytes)));
}

KILN_INLINE bool transpose_in_blocks(matrix m, ptrdiff_t rows, ptrdiff_t columns, ptrdiff_t bytes) {
  return (bytes == WORD && cover(m, rows, columns, KILN_LANES, KILN_LANES, WORD)) ||
         cover(m, rows, columns, CHUNK / bytes, CHUNK / bytes, bytes) ||
         cover_narrow(m, rows, columns, 2, bytes) || cover_narrow(m, rows, columns, 3, bytes) ||
         cover_narrow(m, rows, columns, 4, bytes);
}

static bool transpose(void *to, ptrdiff_t to_stride, const void *from, ptrdiff_t from_stride,
                      size_t row_count, size_t column_count, size_t bytes) {
  const matrix m = {to, to_stride, from, from_stride};
  const ptrdiff_t rows = (ptrdiff_t)row_count, columns = (ptrdiff_t)column_count;
  if (bytes == 4) return transpose_in_blocks(m, rows, columns, 4);
  if (bytes == 1) return transpose_in_blocks(m, rows, columns, 1);
  if (bytes == 2) return transpose_in_blocks(m, rows, columns, 2);
  return bytes == 8 && transpose_in_blocks(m, rows, columns, 8);
}

const kiln_move_kernels KILN_ISA(kiln_move_kernels) = {
    .copy_blocks = copy_blocks,
    .gather_blocks = gather_blocks,
    .transpose = transpose,
};
