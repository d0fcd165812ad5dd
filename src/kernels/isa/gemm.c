/* The float32 microkernels, and the packing of their panels. */
#include "kernels/gemm.h"

#include "kernels/isa/finish.h"

enum {
  /* Per row of the panel: enough that two strips fetch the whole of the next panel. */
  PREFETCHES = (KILN_PANEL_COLUMNS + 31) / 32,
  ROW_VECTORS = 8,
  BYTES_PER_PREFETCH = KILN_PANEL_COLUMNS * sizeof(float) / PREFETCHES,
};

/* Adds the product of column `k` of a strip and a row of the panel. */
KILN_INLINE void accumulate(kiln_sums sums, const float *const *strip, size_t k, const float *b) {
  kiln_vf weights[KILN_PANEL_VECTORS];
  KILN_UNROLLED
  for (size_t v = 0; v < sums.vectors; v++) weights[v] = kiln_vf_load(b + v * KILN_LANES);
  KILN_UNROLLED
  for (size_t r = 0; r < sums.rows; r++) {
    const kiln_vf a = kiln_vf_splat(strip[r][k]);
    kiln_vf *row = sums.at + r * sums.vectors;
    KILN_UNROLLED
    for (size_t v = 0; v < sums.vectors; v++) row[v] = kiln_vf_fma(a, weights[v], row[v]);
  }
}

KILN_INLINE void multiply_strips(kiln_gemm_strips *job, size_t strips, size_t rows,
                                 size_t vectors) {
  const size_t width = vectors * KILN_LANES, depth = job->depth;
  /* A short strip may be alone, and must fetch every line of the next panel. */
  const size_t share = rows < KILN_GEMM_STRIP - 1 && PREFETCHES > 1 ? 2 : 1;
  const size_t prefetches = PREFETCHES * share, step = job->prefetch_step / share;
  kiln_output *output = &job->output;
  uintptr_t ahead = job->prefetch;

  for (; strips > 0; strips--) {
    kiln_vf registers[KILN_GEMM_STRIP * KILN_PANEL_VECTORS];
    kiln_sums sums = {registers, rows, vectors, rows, KILN_LANES};
    KILN_UNROLLED
    for (size_t i = 0; i < rows * vectors; i++) registers[i] = kiln_vf_zero();
    const float *strip[KILN_GEMM_STRIP];
    KILN_UNROLLED
    for (size_t r = 0; r < rows; r++) strip[r] = job->a + r * job->a_pitch;
    kiln_sums_prefetch(sums, output);

    const float *b = job->b;
    /* Unrolled by hand, this loop makes GCC spill sums. */
#pragma GCC unroll 4
    for (size_t k = 0; k < depth; k++, b += width) {
      KILN_UNROLLED
      for (size_t i = 0; i < prefetches; i++, ahead += step) kiln_prefetch(ahead);
      accumulate(sums, strip, k, b);
    }

    kiln_sums_finish_strip(sums, job->columns, output);
    job->a += rows * job->a_pitch;
  }
  job->prefetch = ahead;
}

#define EACH_HEIGHT(X, vectors) \
  X(1, vectors) X(2, vectors) X(3, vectors) X(4, vectors) X(5, vectors) X(6, vectors)
#if KILN_VECTOR_REGISTERS == 32
#define EACH_TILE(X) EACH_HEIGHT(X, 1) EACH_HEIGHT(X, 2) EACH_HEIGHT(X, 3) EACH_HEIGHT(X, 4)
#else
#define EACH_TILE(X) EACH_HEIGHT(X, 1) EACH_HEIGHT(X, 2)
#endif

#define DEFINE(rows, vectors)                                                     \
  static void multiply_##rows##x##vectors(kiln_gemm_strips *job, size_t strips) { \
    multiply_strips(job, strips, rows, vectors);                                  \
  }
EACH_TILE(DEFINE)

static void multiply(kiln_gemm_strips *job, size_t strip_rows, size_t strips) {
#define ADDRESS(rows, vectors) multiply_##rows##x##vectors,
  static void (*const tiles[])(kiln_gemm_strips *, size_t) = {EACH_TILE(ADDRESS)};
  tiles[(job->columns - 1) / KILN_LANES * KILN_GEMM_STRIP + strip_rows - 1](job, strips);
}

enum { VECTOR_ROWS = 8 };

/* A panel would leave all lanes but one idle, so here they run along the depth. */
KILN_INLINE void dot_rows(const float *a, size_t a_pitch, size_t rows, size_t depth, const float *b,
                          kiln_output output) {
  kiln_vf sums[VECTOR_ROWS];
  const size_t tail = depth % KILN_LANES, whole = depth - tail;
  KILN_UNROLLED
  for (size_t r = 0; r < rows; r++)
    sums[r] = tail ? kiln_vf_mul(kiln_vf_load_n(a + r * a_pitch + whole, tail),
                                 kiln_vf_load_n(b + whole, tail))
                   : kiln_vf_zero();
  for (size_t k = 0; k < whole; k += KILN_LANES) {
    const kiln_vf weights = kiln_vf_load(b + k);
    KILN_UNROLLED
    for (size_t r = 0; r < rows; r++)
      sums[r] = kiln_vf_fma(kiln_vf_load(a + r * a_pitch + k), weights, sums[r]);
  }
  KILN_UNROLLED
  for (size_t r = 0; r < rows; r++) {
    float sum = kiln_vf_sum(sums[r]);
    if (output.bias) sum += *output.bias;
    if (output.residual) sum += output.residual[r * output.residual_pitch];
    output.data[r * output.pitch] = sum;
  }
}

static void multiply_vector(const float *a, size_t a_pitch, size_t rows, size_t depth,
                            const float *b, const kiln_output *output) {
  size_t r = 0;
  for (; r + VECTOR_ROWS <= rows; r += VECTOR_ROWS)
    dot_rows(a + r * a_pitch, a_pitch, VECTOR_ROWS, depth, b, kiln_output_at(output, r, 0));
  for (; r < rows; r++)
    dot_rows(a + r * a_pitch, a_pitch, 1, depth, b, kiln_output_at(output, r, 0));
}

static void multiply_row(const kiln_gemm_strips *job, size_t panel_stride) {
  kiln_vf sums[ROW_VECTORS];
  KILN_UNROLLED
  for (size_t v = 0; v < ROW_VECTORS; v++) sums[v] = kiln_vf_zero();
  const float *b = job->b;
  for (size_t k = 0; k < job->depth; k++, b += KILN_PANEL_COLUMNS) {
    const kiln_vf a = kiln_vf_splat(job->a[k]);
    KILN_UNROLLED
    for (size_t v = 0; v < ROW_VECTORS; v++) {
      const float *from =
          b + v / KILN_PANEL_VECTORS * panel_stride + v % KILN_PANEL_VECTORS * KILN_LANES;
      sums[v] = kiln_vf_fma(a, kiln_vf_load(from), sums[v]);
    }
  }
  kiln_sums_finish((kiln_sums){sums, 1, ROW_VECTORS, 1, KILN_LANES}, &job->output, 0, 0);
}

/* Packs up to a square of lanes from a source whose columns are contiguous. */
KILN_INLINE void pack_transposed(const float *from, size_t column_stride, size_t rows, size_t lanes,
                                 float *to, size_t width) {
  kiln_vf square[KILN_LANES];
  KILN_UNROLLED
  for (size_t n = 0; n < KILN_LANES; n++)
    square[n] = n < lanes ? kiln_load_lanes(from + n * column_stride, rows) : kiln_vf_zero();
  kiln_vf_transpose(square);
  KILN_UNROLLED
  for (size_t k = 0; k < KILN_LANES; k++)
    if (k < rows) kiln_vf_store(to + k * width, square[k]);
}

static void pack(kiln_matrix source, size_t rows, size_t columns, float *panel) {
  const size_t width = kiln_round_up(columns, KILN_LANES);
  if (source.column_stride == 1) {
    for (size_t k = 0; k < rows; k++)
      for (size_t n = 0; n < width; n += KILN_LANES) {
        const float *from = source.data + k * source.row_stride + n;
        kiln_vf_store(panel + k * width + n,
                      kiln_load_lanes(from, KILN_MIN(columns - n, KILN_LANES)));
      }
  } else if (source.row_stride == 1) {
    for (size_t k = 0; k < rows; k += KILN_LANES)
      for (size_t n = 0; n < width; n += KILN_LANES) {
        const float *from = source.data + n * source.column_stride + k;
        float *to = panel + k * width + n;
        if (k + KILN_LANES <= rows && n + KILN_LANES <= columns)
          pack_transposed(from, source.column_stride, KILN_LANES, KILN_LANES, to, width);
        else
          pack_transposed(from, source.column_stride, KILN_MIN(rows - k, KILN_LANES), columns - n,
                          to, width);
      }
  } else {
    for (size_t k = 0; k < rows; k++)
      for (size_t n = 0; n < width; n++)
        panel[k * width + n] =
            n < columns ? source.data[k * source.row_stride + n * source.column_stride] : 0;
  }
}

const kiln_gemm_kernels KILN_ISA(kiln_gemm_kernels) = {
    .panel_columns = KILN_PANEL_COLUMNS,
    .bytes_per_prefetch = BYTES_PER_PREFETCH,
    .multiply = multiply,
    .multiply_vector = multiply_vector,
    .row_columns = (size_t)ROW_VECTORS * KILN_LANES,
    .multiply_row = multiply_row,
    .pack = pack,
};
