#include "kernels/winograd.h"

#include "kernels/gemm.h"

enum { TAPS = 9, MAX_SIDE = KILN_WINOGRAD_MAX_SIDE, MAX_OUTPUTS = MAX_SIDE - 2 };

/* ---- Where tiles lie ---- */

/* A tile's top left output pixel. */
typedef struct place {
  size_t image, y, x;
} place;

size_t kiln_winograd_tiles(const kiln_window *window, const kiln_winograd_form *form) {
  return window->batch * kiln_div_up(window->height.output, form->outputs) *
         kiln_div_up(window->width.output, form->outputs);
}

static place place_of(const kiln_winograd *job, size_t tile) {
  const kiln_window *window = job->input.window;
  const size_t m = job->form->outputs;
  const size_t across = kiln_div_up(window->width.output, m);
  const size_t down = kiln_div_up(window->height.output, m);
  return (place){tile / across / down, tile / across % down * m, tile % across * m};
}

KILN_INLINE void advance(const kiln_winograd *job, place *at) {
  if ((at->x += job->form->outputs) < job->input.window->width.output) return;
  at->x = 0;
  if ((at->y += job->form->outputs) < job->input.window->height.output) return;
  *at = (place){at->image + 1};
}

/* The offset of the tile's first tap, which wraps if that lies before the image. */
KILN_INLINE size_t corner_at(const kiln_winograd *job, place at) {
  const kiln_window *window = job->input.window;
  const size_t line = at.image * window->height.input + at.y - window->height.pad_begin;
  return (line * window->width.input + at.x - window->width.pad_begin) * job->input.pitch;
}

/* The side x side pixels that a tile reads. */
KILN_INLINE void find_pixels(const kiln_winograd *job, place at, size_t side,
                             const float **pixels) {
  const kiln_window *window = job->input.window;
  const size_t height = window->height.input, width = window->width.input;
  const size_t top = at.y - window->height.pad_begin, left = at.x - window->width.pad_begin;
  const size_t pitch = job->input.pitch;
  const float *image = job->input.image, *zeros = job->zeros;
  const bool has_all_columns = left < width && left + side <= width;
  size_t first = corner_at(job, at);
  for (size_t y = 0; y < side; y++, first += width * pitch, pixels += side) {
    const size_t room = top + y < height ? width : 0;
    if (room && has_all_columns) {
#pragma GCC unroll 6
      for (size_t x = 0; x < side; x++) pixels[x] = image + first + x * pitch;
    } else {
      for (size_t x = 0; x < side; x++)
        pixels[x] = left + x < room ? image + (first + x * pitch) : zeros;
    }
  }
}

KILN_INLINE kiln_winograd_target target_at(const kiln_winograd *job, place at) {
  const size_t height = job->input.window->height.output, width = job->input.window->width.output;
  return (kiln_winograd_target){
      .output = kiln_output_at(&job->output, (at.image * height + at.y) * width + at.x, 0),
      .image_width = width,
      .rows = KILN_MIN(job->form->outputs, height - at.y),
      .columns = KILN_MIN(job->form->outputs, width - at.x),
  };
}

static kiln_winograd_points points_at(kiln_winograd_points points, size_t tile, size_t point) {
  points.data += tile * KILN_WINOGRAD_TILE_PITCH + point * KILN_WINOGRAD_GROUP;
  return points;
}

/* ---- Tiles that the transforms would spoil ---- */

static size_t direct_pitch(const kiln_kernels *kernels) {
  return kiln_round_up(MAX_OUTPUTS, kernels->lanes);
}

size_t kiln_winograd_scratch_bytes(const kiln_kernels *kernels, size_t channels, size_t columns) {
  return kiln_round_up((channels * TAPS + columns) * direct_pitch(kernels) * sizeof(float),
                       KILN_CACHE_LINE);
}

/* The transforms would smear a NaN or infinity over the whole tile, or overflow before the result
 * does. So from channel `first` on, such a tile is computed directly, a row at a time. The filters
 * serve as A, which needs no second packed copy of them. */
static void convolve_row(const kiln_winograd *job, place at, size_t row, size_t first) {
  const float *pixels[MAX_SIDE * MAX_SIDE];
  find_pixels(job, at, MAX_SIDE, pixels);
  const kiln_winograd_target target = target_at(job, at);
  const size_t depth = job->input.channels * TAPS, pitch = direct_pitch(job->kernels);
  float *patches = job->scratch, *sums = patches + depth * pitch;
  for (size_t x = 0; x < pitch; x++)
    for (size_t tap = 0; tap < TAPS; tap++) {
      const float *pixel =
          x < target.columns ? pixels[(row + tap / 3) * MAX_SIDE + x + tap % 3] : job->zeros;
      for (size_t c = 0; c < job->input.channels; c++)
        patches[(c * TAPS + tap) * pitch + x] = pixel[c];
    }
  const kiln_gemm gemm = {.depth = depth,
                          .a = job->filters,
                          .a_pitch = depth,
                          .b = patches,
                          .output = {.data = sums, .pitch = pitch}};
  kiln_gemm_block(job->kernels, &gemm, (kiln_range){first, job->columns}, (kiln_range){0, pitch},
                  NULL);

  const kiln_output output = kiln_output_at(&target.output, row * target.image_width, first);
  const size_t columns = job->columns - first;
  for (size_t x = 0; x < target.columns; x++)
    for (size_t n = 0; n < columns; n++) {
      float sum = sums[(first + n) * pitch + x];
      if (output.bias) sum += output.bias[n];
      if (output.residual) sum += output.residual[x * output.residual_pitch + n];
      output.data[x * output.pitch + n] = sum;
    }
  if (output.activation.kind == KILN_ACTIVATION_CLAMP)
    job->kernels->math->activate(&output.activation, target.columns, columns, output.data,
                                 output.pitch, output.data, output.pitch);
}

/* ---- The stages, on points that start at the first of the tiles ---- */

static void transform(const kiln_winograd *job, place at, size_t tiles,
                      kiln_winograd_points inputs) {
  for (size_t tile = 0; tile < tiles; tile++, advance(job, &at)) {
    const float *pixels[MAX_SIDE * MAX_SIDE];
    if (job->form->side == MAX_SIDE)
      find_pixels(job, at, MAX_SIDE, pixels);
    else
      find_pixels(job, at, job->form->side, pixels);
    job->form->input(pixels, job->input.pitch, job->input.channels, points_at(inputs, tile, 0));
  }
}

static kiln_winograd_product product_of(const kiln_winograd *job, size_t tiles,
                                        kiln_winograd_points inputs,
                                        kiln_winograd_points products) {
  return (kiln_winograd_product){
      .inputs = inputs,
      .products = products,
      .tiles = tiles,
      .depth = job->input.channels,
      .points = {0, job->form->side * job->form->side},
      .columns = {0, job->columns},
      .filters = job->packed,
      .filter_pitch = kiln_gemm_packed_count(job->kernels, job->input.channels, job->columns),
  };
}

static void finish(const kiln_winograd *job, place at, size_t tiles,
                   kiln_winograd_points products) {
  const kiln_activation_kind kind = job->output.activation.kind;
  const bool activates = kind != KILN_ACTIVATION_NONE && kind != KILN_ACTIVATION_CLAMP;
  for (size_t tile = 0; tile < tiles; tile++, advance(job, &at)) {
    const kiln_winograd_target target = target_at(job, at);
    const size_t done = job->form->output(points_at(products, tile, 0), job->columns, &target);
    if (done == job->columns && !activates) continue;
    for (size_t row = 0; row < target.rows; row++) {
      if (done < job->columns) convolve_row(job, at, row, done);
      const kiln_output line = kiln_output_at(&target.output, row * target.image_width, 0);
      kiln_output_activate(job->kernels, &line, target.columns, job->columns);
    }
  }
}

/* What a block will write, and what the next one will read. Returns false if there is no next. */
static bool plan_fetches(const kiln_winograd *job, place at, size_t tiles,
                         kiln_winograd_fetch *restrict sources,
                         kiln_winograd_fetch *restrict targets) {
  const kiln_window_axis *width = &job->input.window->width;
  const size_t side = job->form->side, m = job->form->outputs;
  const size_t in_bytes = job->input.pitch * sizeof(float);
  const size_t out_bytes = job->output.pitch * sizeof(float);
  for (size_t y = 0; y < side; y++)
    for (size_t x = 0; x < side; x++) {
      /* A tile's first two columns are its neighbour's last. */
      sources->offsets[y * side + x] = x >= 2 ? (y * width->input + x) * in_bytes : SIZE_MAX;
      targets->offsets[y * side + x] =
          x < m && y < m ? (y * width->output + x) * out_bytes : SIZE_MAX;
    }
  for (size_t i = 0; i < tiles; i++, advance(job, &at))
    targets->corners[i] = (uintptr_t)target_at(job, at).output.data;
  if (at.image == job->input.window->batch) return false;
  for (size_t i = 0; i < tiles; i++, advance(job, &at))
    sources->corners[i] = (uintptr_t)job->input.image + corner_at(job, at) * sizeof(float);
  return true;
}

void kiln_winograd_block(const kiln_winograd *job, kiln_range tiles) {
  const size_t count = tiles.end - tiles.begin;
  const size_t reserved =
      kiln_winograd_scratch_bytes(job->kernels, job->input.channels, job->columns);
  /* Each point's product replaces the input of the point before it, which halves the footprint. */
  const kiln_winograd_points products =
      kiln_winograd_points_in(job->scratch + reserved / sizeof(float), count);
  const kiln_winograd_points inputs = points_at(products, 0, 1);
  const place first = place_of(job, tiles.begin);
  transform(job, first, count, inputs);

  kiln_winograd_fetch sources, targets;
  kiln_winograd_product product = product_of(job, count, inputs, products);
  product.sources = plan_fetches(job, first, count, &sources, &targets) ? &sources : NULL;
  product.targets = &targets;
  job->kernels->conv->winograd->multiply(&product);
  finish(job, first, count, products);
}

void kiln_winograd_transform(const kiln_winograd *job, kiln_range tiles,
                             kiln_winograd_points inputs) {
  transform(job, place_of(job, tiles.begin), tiles.end - tiles.begin,
            points_at(inputs, tiles.begin, 0));
}

void kiln_winograd_multiply(const kiln_winograd *job, size_t point, kiln_range tiles,
                            kiln_range columns, kiln_winograd_points inputs,
                            kiln_winograd_points products) {
  kiln_winograd_product product =
      product_of(job, tiles.end - tiles.begin, points_at(inputs, tiles.begin, 0),
                 points_at(products, tiles.begin, 0));
  product.points = (kiln_range){point, point + 1};
  product.columns = columns;
  job->kernels->conv->winograd->multiply(&product);
}

void kiln_winograd_finish(const kiln_winograd *job, kiln_range tiles,
                          kiln_winograd_points products) {
  finish(job, place_of(job, tiles.begin), tiles.end - tiles.begin,
         points_at(products, tiles.begin, 0));
}
