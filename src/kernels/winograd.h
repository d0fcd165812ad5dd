/* Winograd convolution for 3x3 filters at stride 1: transform tiles of the input, multiply once per
 * point of the transform, and transform back. */
#ifndef KILN_KERNELS_WINOGRAD_H
#define KILN_KERNELS_WINOGRAD_H

#include "kernels/conv.h"

enum {
  KILN_WINOGRAD_FORMS = 2,
  KILN_WINOGRAD_MAX_SIDE = 6,
  KILN_WINOGRAD_MAX_BLOCK = 30, /* tiles */
  KILN_WINOGRAD_GROUP = KILN_CACHE_LINE / sizeof(float),
  /* A spare line spreads the tiles over the sets of the cache. */
  KILN_WINOGRAD_TILE_PITCH =
      (KILN_WINOGRAD_MAX_SIDE * KILN_WINOGRAD_MAX_SIDE + 1) * KILN_WINOGRAD_GROUP,
};

/* Far enough from infinity that no transform of such values reaches it. */
#define KILN_WINOGRAD_LIMIT 1e30f

/* Transformed tiles, as [group of channels][tile][point][channel]. A group fills a cache line, so
 * transforms and products both find all that they touch at constant offsets from one pointer. */
typedef struct kiln_winograd_points {
  float *data;
  size_t group_pitch;
} kiln_winograd_points;

static inline kiln_winograd_points kiln_winograd_points_in(float *data, size_t tiles) {
  return (kiln_winograd_points){data, (tiles | 1) * KILN_WINOGRAD_TILE_PITCH};
}
static inline size_t kiln_winograd_points_bytes(size_t tiles, size_t channels) {
  return kiln_div_up(channels, KILN_WINOGRAD_GROUP) *
         kiln_winograd_points_in(NULL, tiles).group_pitch * sizeof(float);
}
static inline float *kiln_winograd_channel(kiln_winograd_points points, size_t channel) {
  return points.data + channel / KILN_WINOGRAD_GROUP * points.group_pitch +
         channel % KILN_WINOGRAD_GROUP;
}

/* ---- What each instruction set supplies ---- */

/* The pixels that a tile writes; `image_width` pixels lie between its rows. */
typedef struct kiln_winograd_target {
  kiln_output output;
  size_t image_width, rows, columns;
} kiln_winograd_target;

typedef struct kiln_winograd_form {
  size_t outputs, side; /* per axis; side is outputs + 2 */
  /* Transforms 3x3 filters, [columns][depth][9], into one panel of a packed B per point. */
  void (*filters)(const float *filters, size_t depth, size_t columns, size_t panel, float *packed);
  /* Reads side x side `pixels`. `pitch` is the image's, for fetching ahead. */
  void (*input)(const float *const *pixels, size_t pitch, size_t channels,
                kiln_winograd_points points);
  /* Returns how many channels it wrote. It stops ahead of any with a NaN or a huge value. */
  size_t (*output)(kiln_winograd_points points, size_t channels,
                   const kiln_winograd_target *target);
} kiln_winograd_form;

/* Pixels to be fetched into the cache while each point of each tile is multiplied. */
typedef struct kiln_winograd_fetch {
  uintptr_t corners[KILN_WINOGRAD_MAX_BLOCK];
  /* In bytes from a tile's corner, or SIZE_MAX for none. */
  size_t offsets[KILN_WINOGRAD_MAX_SIDE * KILN_WINOGRAD_MAX_SIDE];
} kiln_winograd_fetch;

/* Points of some tiles, each times panels of its own filters. */
typedef struct kiln_winograd_product {
  kiln_winograd_points inputs, products; /* at the first tile and point 0 */
  size_t tiles, depth;
  kiln_range points, columns;
  const float *filters;
  size_t filter_pitch; /* from one point's to the next */
  /* Transforms would wait for memory, so products fetch their pixels for them. Both may be NULL. */
  const kiln_winograd_fetch *sources, *targets;
} kiln_winograd_product;

typedef struct kiln_winograd_kernels {
  kiln_winograd_form forms[KILN_WINOGRAD_FORMS]; /* F(2x2,3x3) and F(4x4,3x3) */
  void (*multiply)(const kiln_winograd_product *product);
} kiln_winograd_kernels;

/* ---- The driver ---- */

typedef struct kiln_winograd {
  const kiln_kernels *kernels;
  const kiln_winograd_form *form;
  kiln_patches input;   /* without a prologue */
  size_t columns;       /* output channels */
  const float *filters; /* [columns][channels][9], all within KILN_WINOGRAD_LIMIT */
  const float *packed;  /* as form->filters writes them */
  const float *zeros;   /* a pixel of padding */
  kiln_output output;
  float *scratch; /* kiln_winograd_scratch_bytes */
} kiln_winograd;

size_t kiln_winograd_tiles(const kiln_window *window, const kiln_winograd_form *form);
size_t kiln_winograd_scratch_bytes(const kiln_kernels *kernels, size_t channels, size_t columns);

/* Takes up to KILN_WINOGRAD_MAX_BLOCK tiles through all stages. The scratch must be longer by their
 * points, for the input's or the output's channels, whichever are more. */
void kiln_winograd_block(const kiln_winograd *job, kiln_range tiles);

/* The stages apart, on the points of all tiles. The caller may cut each of them up as it likes. */
void kiln_winograd_transform(const kiln_winograd *job, kiln_range tiles,
                             kiln_winograd_points inputs);
void kiln_winograd_multiply(const kiln_winograd *job, size_t point, kiln_range tiles,
                            kiln_range columns, kiln_winograd_points inputs,
                            kiln_winograd_points products);
void kiln_winograd_finish(const kiln_winograd *job, kiln_range tiles,
                          kiln_winograd_points products);

#endif
