/* The products of a Winograd convolution. They are many and shallow, and have no epilogue. Unlike
 * the GEMM's rows, tiles lie at constant offsets, so a narrow panel can have a taller strip. */
#include "kernels/isa/conv.h"

enum {
  GROUP = KILN_WINOGRAD_GROUP,
  TILE_PITCH = KILN_WINOGRAD_TILE_PITCH,
  MAX_SUMS = KILN_VECTOR_REGISTERS / 4 * 3,
  MAX_STRIP = 12,
  LEAST_FILTERS_AHEAD = 8192, /* bytes */
};

/* A strip of tiles times a panel. */
typedef struct strip {
  const kiln_winograd_product *product;
  size_t tile, column;
  uintptr_t ahead; /* the next panel is fetched a little at a time */
  size_t step;
} strip;

KILN_INLINE void fetch_pixels(kiln_winograd_fetch fetch, size_t tile, size_t rows, size_t channel) {
  KILN_UNROLLED
  for (size_t r = 0; r < rows; r++)
    kiln_prefetch(fetch.corners[tile + r] + (fetch.offset + channel) * sizeof(float));
}

KILN_INLINE void multiply_strip(strip *s, size_t rows, size_t vectors) {
  const kiln_winograd_product *product = s->product;
  const size_t width = vectors * KILN_LANES, depth = product->depth, step = s->step;
  const float *b = product->filters + s->column * depth;
  uintptr_t ahead = s->ahead;
  kiln_vf sums[MAX_SUMS];
  KILN_UNROLLED
  for (size_t i = 0; i < rows * vectors; i++) sums[i] = kiln_vf_zero();

  for (size_t n = 0; product->targets.corners && n < width; n += GROUP)
    fetch_pixels(product->targets, s->tile, rows, s->column + n);
  for (size_t first = 0; first < depth; first += GROUP) {
    const float *a = kiln_winograd_channel(product->inputs, first) + s->tile * TILE_PITCH;
    if (s->column == product->columns.begin) {
      if (product->sources.corners) fetch_pixels(product->sources, s->tile, rows, first);
      KILN_UNROLLED
      for (size_t r = 0; r < rows; r++) __builtin_prefetch(a + r * TILE_PITCH + GROUP);
    }
    const size_t count = KILN_MIN(depth - first, GROUP);
#pragma GCC unroll 2
    for (size_t k = 0; k < count; k++, a++, b += width) {
      KILN_UNROLLED
      for (size_t i = 0; i < kiln_div_up(width, 2 * GROUP); i++, ahead += step)
        kiln_prefetch(ahead);
      kiln_vf weights[KILN_PANEL_VECTORS];
      KILN_UNROLLED
      for (size_t v = 0; v < vectors; v++) weights[v] = kiln_vf_load(b + v * KILN_LANES);
      KILN_UNROLLED
      for (size_t r = 0; r < rows; r++) {
        const kiln_vf x = kiln_vf_splat(a[r * TILE_PITCH]);
        KILN_UNROLLED
        for (size_t v = 0; v < vectors; v++)
          sums[r * vectors + v] = kiln_vf_fma(x, weights[v], sums[r * vectors + v]);
      }
    }
  }

  const kiln_winograd_points products = product->products;
  const size_t tile = s->tile, column = s->column;
  KILN_UNROLLED
  for (size_t v = 0; v < vectors; v++) {
    float *to = kiln_winograd_channel(products, column + v * KILN_LANES) + tile * TILE_PITCH;
    KILN_UNROLLED
    for (size_t r = 0; r < rows; r++) kiln_vf_store(to + r * TILE_PITCH, sums[r * vectors + v]);
  }
  s->tile = tile + rows;
  s->ahead = ahead;
}

#define UP_TO_6(X, v) X(1, v) X(2, v) X(3, v) X(4, v) X(5, v) X(6, v)
#define UP_TO_8(X, v) UP_TO_6(X, v) X(7, v) X(8, v)
#define UP_TO_12(X, v) UP_TO_8(X, v) X(9, v) X(10, v) X(11, v) X(12, v)
#if KILN_VECTOR_REGISTERS == 32
#define EACH_STRIP(X) UP_TO_12(X, 1) UP_TO_12(X, 2) UP_TO_8(X, 3) UP_TO_6(X, 4)
#else
#define EACH_STRIP(X) UP_TO_12(X, 1) UP_TO_6(X, 2)
#endif

#define DEFINE(rows, vectors) \
  static void products_##rows##x##vectors(strip *s) { multiply_strip(s, rows, vectors); }
EACH_STRIP(DEFINE)

void KILN_ISA(kiln_winograd_products)(const kiln_winograd_product *product) {
#define ADDRESS(rows, vectors) [(vectors)-1][(rows)-1] = products_##rows##x##vectors,
  static void (*const kernels[KILN_PANEL_VECTORS][MAX_STRIP])(strip *) = {EACH_STRIP(ADDRESS)};
  for (size_t n = product->columns.begin; n < product->columns.end; n += KILN_PANEL_COLUMNS) {
    const size_t vectors =
        kiln_div_up(KILN_MIN(product->columns.end - n, KILN_PANEL_COLUMNS), KILN_LANES);
    const size_t strips = kiln_div_up(product->tiles, KILN_MIN(MAX_SUMS / vectors, MAX_STRIP));
    const size_t rows = product->tiles / strips, taller = product->tiles % strips;
    const size_t width = vectors * KILN_LANES, row_bytes = width * sizeof(float);
    strip s = {.product = product,
               .column = n,
               .ahead = (uintptr_t)(product->filters + n * product->depth) +
                        KILN_MAX(row_bytes * product->depth, LEAST_FILTERS_AHEAD),
               .step = kiln_div_up(row_bytes, strips * kiln_div_up(width, 2 * GROUP))};
    for (size_t i = 0; i < strips; i++) kernels[vectors - 1][rows - (i >= taller)](&s);
  }
}
