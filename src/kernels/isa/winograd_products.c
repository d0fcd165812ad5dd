/* The products of a Winograd convolution. They are many and shallow, and have no epilogue. Unlike
 * the GEMM's rows, tiles lie at constant offsets, so a narrow panel can have a taller strip. */
#include "kernels/isa/conv.h"

enum {
  GROUP = KILN_WINOGRAD_GROUP,
  TILE_PITCH = KILN_WINOGRAD_TILE_PITCH,
  MAX_SUMS = KILN_VECTOR_REGISTERS / 4 * 3,
  MAX_STRIP = 12,
  LEAST_FILTERS_AHEAD = 4096, /* bytes */
};

/* A strip of tiles times a panel. */
typedef struct strip {
  const kiln_winograd_product *product;
  size_t point, tile, column;
  const float *panel;
  uintptr_t ahead; /* the next panel is fetched a little at a time */
  size_t step;
} strip;

KILN_INLINE void fetch_pixels(const kiln_winograd_fetch *fetch, const strip *s, size_t rows,
                              size_t channel) {
  if (!fetch || fetch->offsets[s->point] == SIZE_MAX) return;
  const size_t offset = fetch->offsets[s->point] + channel * sizeof(float);
  KILN_UNROLLED
  for (size_t r = 0; r < rows; r++) kiln_prefetch(fetch->corners[s->tile + r] + offset);
}

KILN_INLINE void multiply_strip(strip *s, size_t rows, size_t vectors) {
  const kiln_winograd_product *product = s->product;
  const size_t width = vectors * KILN_LANES, depth = product->depth, step = s->step;
  const size_t corner = s->tile * TILE_PITCH + s->point * GROUP;
  const float *b = s->panel;
  uintptr_t ahead = s->ahead;
  kiln_vf sums[MAX_SUMS];
  KILN_UNROLLED
  for (size_t i = 0; i < rows * vectors; i++) sums[i] = kiln_vf_zero();

  for (size_t n = 0; n < width; n += GROUP) fetch_pixels(product->targets, s, rows, s->column + n);
  for (size_t first = 0; first < depth; first += GROUP) {
    const float *a = kiln_winograd_channel(product->inputs, first) + corner;
    if (s->column == product->columns.begin) {
      fetch_pixels(product->sources, s, rows, first);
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
  const size_t column = s->column;
  KILN_UNROLLED
  for (size_t v = 0; v < vectors; v++) {
    float *to = kiln_winograd_channel(products, column + v * KILN_LANES) + corner;
    KILN_UNROLLED
    for (size_t r = 0; r < rows; r++) kiln_vf_store(to + r * TILE_PITCH, sums[r * vectors + v]);
  }
  s->tile += rows;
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

/* How the tiles are cut for a panel: into strips of nearly equal height. */
typedef struct cut {
  void (*const *kernels)(strip *); /* by height, from 1 */
  size_t strips, rows, taller;
  size_t lead, step; /* of the fetching of filters, in bytes */
} cut;

static cut cut_for(const kiln_winograd_product *product, size_t columns) {
#define ADDRESS(rows, vectors) [(vectors)-1][(rows)-1] = products_##rows##x##vectors,
  static void (*const kernels[KILN_PANEL_VECTORS][MAX_STRIP])(strip *) = {EACH_STRIP(ADDRESS)};
  const size_t vectors = kiln_div_up(columns, KILN_LANES), width = vectors * KILN_LANES;
  const size_t strips = kiln_div_up(product->tiles, KILN_MIN(MAX_SUMS / vectors, MAX_STRIP));
  return (cut){kernels[vectors - 1],
               strips,
               product->tiles / strips,
               product->tiles % strips,
               KILN_MAX(width * product->depth * sizeof(float), LEAST_FILTERS_AHEAD),
               kiln_div_up(width * sizeof(float), strips * kiln_div_up(width, 2 * GROUP))};
}

void KILN_ISA(kiln_winograd_products)(const kiln_winograd_product *product) {
  const kiln_range columns = product->columns;
  const cut whole = cut_for(product, KILN_PANEL_COLUMNS);
  const cut last = cut_for(product, (columns.end - 1) % KILN_PANEL_COLUMNS + 1);
  for (size_t point = product->points.begin; point < product->points.end; point++)
    for (size_t n = columns.begin; n < columns.end; n += KILN_PANEL_COLUMNS) {
      const cut *c = n + KILN_PANEL_COLUMNS < columns.end ? &whole : &last;
      const float *panel = product->filters + point * product->filter_pitch + n * product->depth;
      strip s = {product, point, 0, n, panel, (uintptr_t)panel + c->lead, c->step};
      for (size_t i = 0; i < c->strips; i++) c->kernels[c->rows - (i >= c->taller)](&s);
    }
}
