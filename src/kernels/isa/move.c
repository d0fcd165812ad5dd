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
  for (ptrdiff_t i = 0; i < job.count; i++) {
    char *to = job.to + i * job.to_stride;
    const char *from = job.from + (job.picks ? job.picks[i] : i) * job.from_stride;
    if (job.picks && unit >= VECTOR && i + PREFETCH_AHEAD < job.count) {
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

/* Four lanes suit matrices that are too narrow for a whole vector, on every instruction set. */
typedef float quad __attribute__((vector_size(4 * WORD), aligned(1), may_alias));
#define SHUFFLE __builtin_shufflevector

KILN_INLINE quad source_quad(matrix m, ptrdiff_t row) {
  return *(const quad *)(m.from + row * m.from_stride);
}

KILN_INLINE void store_quad(matrix m, ptrdiff_t row, quad value) {
  *(quad *)(m.to + row * m.to_stride) = value;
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

KILN_INLINE void transpose_4x4(matrix m) {
  const quad a = source_quad(m, 0), b = source_quad(m, 1);
  const quad c = source_quad(m, 2), d = source_quad(m, 3);
  const quad ab_low = SHUFFLE(a, b, 0, 4, 1, 5), ab_high = SHUFFLE(a, b, 2, 6, 3, 7);
  const quad cd_low = SHUFFLE(c, d, 0, 4, 1, 5), cd_high = SHUFFLE(c, d, 2, 6, 3, 7);
  store_quad(m, 0, SHUFFLE(ab_low, cd_low, 0, 1, 4, 5));
  store_quad(m, 1, SHUFFLE(ab_low, cd_low, 2, 3, 6, 7));
  store_quad(m, 2, SHUFFLE(ab_high, cd_high, 0, 1, 4, 5));
  store_quad(m, 3, SHUFFLE(ab_high, cd_high, 2, 3, 6, 7));
}

/* In the next four, the side with the short rows is dense. */

KILN_INLINE void transpose_2x4(matrix m) {
  const quad a = source_quad(m, 0), b = source_quad(m, 1);
  quad *to = (quad *)m.to;
  to[0] = SHUFFLE(a, b, 0, 4, 1, 5);
  to[1] = SHUFFLE(a, b, 2, 6, 3, 7);
}

KILN_INLINE void transpose_4x2(matrix m) {
  const quad *from = (const quad *)m.from;
  const quad low = from[0], high = from[1];
  store_quad(m, 0, SHUFFLE(low, high, 0, 2, 4, 6));
  store_quad(m, 1, SHUFFLE(low, high, 1, 3, 5, 7));
}

KILN_INLINE void transpose_3x4(matrix m) {
  const quad r = source_quad(m, 0), g = source_quad(m, 1), b = source_quad(m, 2);
  const quad rg = SHUFFLE(r, g, 0, 2, 4, 6); /* r0 r2 g0 g2 */
  const quad gb = SHUFFLE(g, b, 1, 3, 5, 7); /* g1 g3 b1 b3 */
  const quad br = SHUFFLE(b, r, 0, 2, 5, 7); /* b0 b2 r1 r3 */
  quad *to = (quad *)m.to;
  to[0] = SHUFFLE(rg, br, 0, 2, 4, 6);
  to[1] = SHUFFLE(gb, rg, 0, 2, 5, 7);
  to[2] = SHUFFLE(br, gb, 1, 3, 5, 7);
}

KILN_INLINE void transpose_4x3(matrix m) {
  const quad *from = (const quad *)m.from;
  const quad x = from[0], y = from[1], z = from[2];
  const quad gb = SHUFFLE(x, y, 1, 2, 4, 5); /* g0 b0 g1 b1 */
  const quad rg = SHUFFLE(y, z, 2, 3, 5, 6); /* r2 g2 r3 g3 */
  store_quad(m, 0, SHUFFLE(x, rg, 0, 3, 4, 6));
  store_quad(m, 1, SHUFFLE(gb, rg, 0, 2, 5, 7));
  store_quad(m, 2, SHUFFLE(gb, z, 1, 3, 4, 7));
}

/* Covers a matrix with blocks that fit in it. The last block of each direction steps back over its
 * neighbour, so no edge needs a mask. Bands of rows keep the lines being read in the first cache
 * while each row of `to` gets a long run of writes. */
KILN_INLINE void cover(matrix m, ptrdiff_t rows, ptrdiff_t columns, ptrdiff_t height,
                       ptrdiff_t width, void (*block)(matrix)) {
  const ptrdiff_t band = rows <= height || columns <= width ? rows : 64;
  for (ptrdiff_t first = 0; first < rows; first += band) {
    const ptrdiff_t end = KILN_MIN(first + band, rows);
    for (ptrdiff_t c = 0; c < columns; c += width) {
      const ptrdiff_t column = KILN_MIN(c, columns - width);
      for (ptrdiff_t r = first; r < end; r += height) {
        const ptrdiff_t row = KILN_MIN(r, rows - height);
        block((matrix){m.to + column * m.to_stride + row * WORD, m.to_stride,
                       m.from + row * m.from_stride + column * WORD, m.from_stride});
      }
    }
  }
}

static void transpose32(void *to, ptrdiff_t to_stride, const void *from, ptrdiff_t from_stride,
                        size_t row_count, size_t column_count) {
  const matrix m = {to, to_stride, from, from_stride};
  const ptrdiff_t rows = (ptrdiff_t)row_count, columns = (ptrdiff_t)column_count;
  const bool interleaves = columns >= 4 && to_stride == rows * WORD;
  const bool separates = rows >= 4 && from_stride == columns * WORD;

  if (rows >= KILN_LANES && columns >= KILN_LANES) {
    cover(m, rows, columns, KILN_LANES, KILN_LANES, transpose_vectors);
  } else if (rows >= 4 && columns >= 4) {
    cover(m, rows, columns, 4, 4, transpose_4x4);
  } else if (interleaves && rows == 2) {
    cover(m, 2, columns, 2, 4, transpose_2x4);
  } else if (interleaves && rows == 3) {
    cover(m, 3, columns, 3, 4, transpose_3x4);
  } else if (separates && columns == 2) {
    cover(m, rows, 2, 4, 2, transpose_4x2);
  } else if (separates && columns == 3) {
    cover(m, rows, 3, 4, 3, transpose_4x3);
  } else if (rows < columns) {
    for (ptrdiff_t r = 0; r < rows; r++)
      copy_blocks(m.to + r * WORD, to_stride, m.from + r * from_stride, WORD, column_count, WORD);
  } else {
    for (ptrdiff_t c = 0; c < columns; c++)
      copy_blocks(m.to + c * to_stride, WORD, m.from + c * WORD, from_stride, row_count, WORD);
  }
}

const kiln_move_kernels KILN_ISA(kiln_move_kernels) = {
    .copy_blocks = copy_blocks,
    .gather_blocks = gather_blocks,
    .transpose32 = transpose32,
};
