#include "kernels/winograd.h"

#include <math.h>

enum { TAPS = 9, MAX_OUTPUTS = KILN_WINOGRAD_MAX_SIDE - 2 };

/* A tile's top left output pixel, and how much of the tile the output has room for. */
typedef struct place {
  size_t image, y, x;
  size_t rows, columns;
} place;

static place place_of(const kiln_winograd *job, size_t tile) {
  const kiln_window *window = job->input.window;
  const size_t m = job->form->outputs;
  const size_t across = kiln_div_up(window->width.output, m);
  const size_t down = kiln_div_up(window->height.output, m);
  const size_t y = tile / across % down * m, x = tile % across * m;
  return (place){tile / across / down, y, x, KILN_MIN(m, window->height.output - y),
                 KILN_MIN(m, window->width.output - x)};
}

/* The input pixel that lies `down` and `across` from the tile's first tap. */
static const float *pixel_at(const kiln_winograd *job, place at, size_t down, size_t across) {
  const kiln_window *window = job->input.window;
  const size_t y = at.y + down - window->height.pad_begin;
  const size_t x = at.x + across - window->width.pad_begin;
  if (y >= window->height.input || x >= window->width.input) return job->zeros;
  const size_t pixel = (at.image * window->height.input + y) * window->width.input + x;
  return job->input.image + pixel * job->input.pitch;
}

static size_t row_pitch(const kiln_kernels *kernels, size_t channels) {
  return kiln_round_up(channels, kernels->lanes);
}

size_t kiln_winograd_tiles(const kiln_window *window, const kiln_winograd_kernels *form) {
  return window->batch * kiln_div_up(window->height.output, form->outputs) *
         kiln_div_up(window->width.output, form->outputs);
}

size_t kiln_winograd_stride(const kiln_kernels *kernels, size_t tiles, size_t channels) {
  /* An odd number of lines, or all of a tile's points would fall into one set of the cache. */
  const size_t line = KILN_CACHE_LINE / sizeof(float);
  return (kiln_div_up(tiles * row_pitch(kernels, channels), line) | 1) * line;
}

size_t kiln_winograd_scratch_bytes(const kiln_kernels *kernels, size_t channels, size_t columns) {
  return (channels * TAPS + columns) * row_pitch(kernels, MAX_OUTPUTS) * sizeof(float);
}

void kiln_winograd_transform(const kiln_winograd *job, kiln_range tiles) {
  const size_t side = job->form->side, pitch = row_pitch(job->kernels, job->input.channels);
  const kiln_winograd_block *block = &job->block;
  for (size_t tile = tiles.begin; tile < tiles.end; tile++) {
    const place at = place_of(job, tile);
    const float *pixels[KILN_WINOGRAD_MAX_SIDE * KILN_WINOGRAD_MAX_SIDE];
    for (size_t y = 0; y < side; y++)
      for (size_t x = 0; x < side; x++) pixels[y * side + x] = pixel_at(job, at, y, x);
    job->form->input(pixels, job->input.pitch, job->input.channels,
                     block->inputs + (tile - block->first_tile) * pitch, block->input_stride);
  }
}

void kiln_winograd_multiply(const kiln_winograd *job, size_t point, kiln_range tiles,
                            kiln_range columns) {
  const kiln_winograd_block *block = &job->block;
  const size_t depth = job->input.channels;
  const kiln_gemm gemm = {
      .depth = depth,
      .a = block->inputs + point * block->input_stride,
      .a_pitch = row_pitch(job->kernels, depth),
      .b = job->packed + point * kiln_gemm_packed_count(job->kernels, depth, job->columns),
      .output = {.data = block->products + point * block->product_stride,
                 .pitch = row_pitch(job->kernels, job->columns)},
  };
  const kiln_range rows = {tiles.begin - block->first_tile, tiles.end - block->first_tile};
  /* Whole vectors, padding included, so that nothing after this has to mask. */
  columns.end = row_pitch(job->kernels, columns.end);
  kiln_gemm_block(job->kernels, &gemm, rows, columns, NULL);
}

/* One channel tells: a NaN or infinity anywhere in the tile reaches all channels of some point. */
static bool is_finite(const float *points, size_t count, size_t stride) {
  bool finite = true;
  for (size_t point = 0; point < count; point++) finite &= isfinite(points[point * stride]) != 0;
  return finite;
}

/* The transforms would smear a NaN or infinity over the whole tile, so such a tile is computed
 * directly, a row at a time. The filters serve as A, which needs no second packed copy of them. */
static void convolve_row(const kiln_winograd *job, place at, size_t row, const kiln_output *output,
                         float *scratch) {
  const size_t depth = job->input.channels * TAPS, pitch = row_pitch(job->kernels, MAX_OUTPUTS);
  float *patches = scratch, *sums = scratch + depth * pitch;
  for (size_t x = 0; x < pitch; x++)
    for (size_t tap = 0; tap < TAPS; tap++) {
      const float *pixel =
          x < at.columns ? pixel_at(job, at, row + tap / 3, x + tap % 3) : job->zeros;
      for (size_t c = 0; c < job->input.channels; c++)
        patches[(c * TAPS + tap) * pitch + x] = pixel[c];
    }
  const kiln_gemm gemm = {.depth = depth,
                          .a = job->filters,
                          .a_pitch = depth,
                          .b = patches,
                          .output = {.data = sums, .pitch = pitch}};
  kiln_gemm_block(job->kernels, &gemm, (kiln_range){0, job->columns}, (kiln_range){0, pitch}, NULL);

  for (size_t x = 0; x < at.columns; x++)
    for (size_t n = 0; n < job->columns; n++) {
      float sum = sums[n * pitch + x];
      if (output->bias) sum += output->bias[n];
      if (output->residual) sum += output->residual[x * output->residual_pitch + n];
      output->data[x * output->pitch + n] = sum;
    }
  if (output->activation.kind != KILN_ACTIVATION_NONE)
    job->kernels->math->activate(&output->activation, at.columns, job->columns, output->data,
                                 output->pitch, output->data, output->pitch);
}

void kiln_winograd_finish(const kiln_winograd *job, kiln_range tiles, float *scratch) {
  const kiln_window *window = job->input.window;
  const kiln_winograd_block *block = &job->block;
  const size_t width = window->width.output, pitch = row_pitch(job->kernels, job->columns);
  for (size_t tile = tiles.begin; tile < tiles.end; tile++) {
    const place at = place_of(job, tile);
    const size_t corner = (at.image * window->height.output + at.y) * width + at.x;
    const kiln_output output = kiln_output_at(&job->output, corner, 0);
    const float *points = block->products + (tile - block->first_tile) * pitch;
    const bool finite = is_finite(points, job->form->side * job->form->side, block->product_stride);
    if (finite)
      job->form->output(points, block->product_stride, job->columns, &output, width, at.rows,
                        at.columns);
    for (size_t row = 0; row < at.rows; row++) {
      const kiln_output line = kiln_output_at(&output, row * width, 0);
      if (finite)
        kiln_output_activate(job->kernels, &line, at.columns, job->columns);
      else
        convolve_row(job, at, row, &line, scratch);
    }
  }
}
