/* Winograd's algorithm along the width alone, for filters of any length, stride and dilation.
 *
 * A segment is a few outputs of one line, spaced so that they share pixels. Each line of the filter
 * is cut into runs of taps with that same spacing in the input. All runs add up in the transformed
 * domain, so they are only more depth for the eight products. */
#include "base/cpu.h"
#include "kernels/paired.h"
#include "kernels/series.h"
#include "ops/linear/conv.h"
#include "ops/linear/epilogue.h"
#include "ops/linear/grid.h"
#include "ops/window.h"

enum { POINTS = KILN_LINE_POINTS, LINE_FLOATS = KILN_CACHE_LINE / sizeof(float) };

typedef struct line_params {
  kiln_conv conv;
  size_t taps, outputs;           /* of a run, and of a segment */
  size_t tap_step, output_step;   /* from one of those to the next */
  size_t runs, segments_per_line; /* the first per line of the filter */
  size_t *first_taps;             /* of each run */
  size_t segments, depth;
  size_t block_rows; /* segments that go through the three stages together */
  bool filters_stay; /* in L2 */
  const float *packed, *zeros;
  kiln_grid grid;
} line_params;

static size_t filter_lines(const kiln_window *window) {
  return window->depth.kernel * window->height.kernel;
}

static size_t matrix_floats(const kiln_kernels *kernels, const line_params *p) {
  return kiln_gemm_packed_count(kernels, p->depth, p->conv.columns);
}

/* ---- Running ---- */

typedef struct segment {
  size_t image, z, y, x; /* of its first output */
  size_t phase;          /* x modulo output_step */
} segment;

static segment segment_at(const line_params *p, size_t index) {
  const kiln_window *window = &p->conv.window;
  const size_t line = index / p->segments_per_line, within = index % p->segments_per_line;
  const size_t plane = line / window->height.output, phase = within % p->output_step;
  return (segment){plane / window->depth.output, plane % window->depth.output,
                   line % window->height.output, (within - phase) * p->outputs + phase, phase};
}

/* Most segments are found without dividing. */
static segment segment_after(const line_params *p, segment at, size_t next_index) {
  at.x++;
  if (++at.phase == p->output_step) at.phase = 0, at.x += (p->outputs - 1) * p->output_step;
  return at.x < p->conv.window.width.output ? at : segment_at(p, next_index);
}

/* Transforms the pixels that each run reads from one line of the input, which is NULL for padding.
 */
static void transform_line(const kiln_tile *tile, const float *line, size_t pitch, size_t x,
                           float *points, size_t point_stride) {
  const line_params *p = tile->params;
  const kiln_window_axis *width = &p->conv.window.width;
  const size_t step = p->tap_step * width->dilation, length = line ? width->input : 0;
  for (size_t run = 0; run < p->runs; run++, points += p->conv.channels) {
    const float *pixels[POINTS];
    size_t source = kiln_window_source(width, x, p->first_taps[run]);
    for (size_t i = 0; i < POINTS; i++, source += step)
      pixels[i] = source < length ? line + source * pitch : p->zeros;
    tile->kernels->series->line_input(pixels, p->conv.channels, points, point_stride);
  }
}

static void transform(const kiln_tile *tile, const kiln_patches *input, segment at, float *points,
                      size_t point_stride) {
  const line_params *p = tile->params;
  const kiln_window *w = input->window;
  for (size_t tap_z = 0; tap_z < w->depth.kernel; tap_z++)
    for (size_t tap_y = 0; tap_y < w->height.kernel; tap_y++) {
      const size_t z = kiln_window_source(&w->depth, at.z, tap_z);
      const size_t y = kiln_window_source(&w->height, at.y, tap_y);
      const size_t first = ((at.image * w->depth.input + z) * w->height.input + y) * w->width.input;
      const bool inside = z < w->depth.input && y < w->height.input;
      transform_line(tile, inside ? input->image + first * input->pitch : NULL, input->pitch, at.x,
                     points, point_stride);
      points += p->runs * p->conv.channels;
    }
}

/* The transforms would smear a NaN or an infinity over a segment, so its pixels are computed
 * directly. The filters serve as A, which needs no second packed copy of them. */
static void convolve_pixel(const kiln_tile *tile, const kiln_patches *input, kiln_cell cell,
                           size_t pixel, const kiln_output *output, float *scratch) {
  const kiln_conv *conv = &((const line_params *)tile->params)->conv;
  const size_t taps = kiln_window_tap_count(input->window), depth = taps * conv->channels;
  const size_t columns = cell.columns.end - cell.columns.begin;
  const size_t pixels = kiln_window_outputs(input->window);
  const size_t first = pixel / pixels * kiln_window_inputs(input->window);
  float *patch = scratch, *sums = scratch + depth;
  for (size_t tap = 0, source; tap < taps; tap++) {
    const bool inside = kiln_window_locate(input->window, pixel % pixels, tap, &source);
    for (size_t c = 0; c < conv->channels; c++)
      patch[c * taps + tap] = inside ? input->image[(first + source) * input->pitch + c] : 0;
  }
  const float *filters = tile->call->in[1].data;
  tile->kernels->gemm->multiply_vector(
      filters + (cell.matrix * conv->columns + cell.columns.begin) * depth, depth, columns, depth,
      patch, &(kiln_output){sums, 1});
  for (size_t n = 0; n < columns; n++)
    output->data[n] = sums[n] + (output->bias ? output->bias[n] : 0) +
                      (output->residual ? output->residual[n] : 0);
  if (output->activation.kind != KILN_ACTIVATION_NONE)
    tile->kernels->math->activate(&output->activation, 1, columns, output->data, 0, output->data,
                                  0);
}

/* Scratch holds a matrix per point of the inputs, one per point of the products, and room for
 * convolve_pixel. Odd numbers of lines spread rows and points over the cache's sets. */
typedef struct layout {
  size_t input_pitch, input_stride, product_pitch, product_stride;
  size_t products, spare, end;
} layout;

static size_t odd_lines(size_t floats) {
  return (kiln_div_up(floats, LINE_FLOATS) | 1) * LINE_FLOATS;
}

static layout layout_of(const line_params *p) {
  /* The last run of a row ends with a whole vector. */
  layout at = {.input_pitch = odd_lines(p->depth + -p->conv.channels % LINE_FLOATS),
               .product_pitch = odd_lines(p->conv.columns)};
  at.input_stride = odd_lines(p->block_rows * at.input_pitch);
  at.product_stride = odd_lines(p->block_rows * at.product_pitch);
  at.products = POINTS * at.input_stride;
  at.spare = at.products + POINTS * at.product_stride;
  at.end = at.spare + kiln_window_tap_count(&p->conv.window) * p->conv.channels + p->conv.columns;
  return at;
}

static void finish(const kiln_tile *tile, const kiln_patches *input, kiln_cell cell,
                   const layout *in) {
  const line_params *p = tile->params;
  const kiln_window *w = input->window;
  const kiln_output whole = kiln_epilogue_output(tile->call, p->conv.activation);
  const size_t columns = cell.columns.end - cell.columns.begin, step = p->output_step;
  const float *points = (const float *)tile->scratch + in->products + cell.columns.begin;
  segment at = segment_at(p, cell.rows.begin);
  for (size_t row = cell.rows.begin; row < cell.rows.end;
       at = segment_after(p, at, ++row), points += in->product_pitch) {
    const size_t line = (at.image * w->depth.output + at.z) * w->height.output + at.y;
    const size_t pixel = line * w->width.output + at.x, left = w->width.output - at.x;
    const size_t live = left >= p->outputs * step ? p->outputs : kiln_div_up(left, step);
    kiln_output output =
        kiln_output_at(&whole, pixel, cell.matrix * p->conv.columns + cell.columns.begin);
    output.pitch *= step;
    output.residual_pitch *= step;
    if (tile->kernels->series->line_output(points, in->product_stride, p->taps, live, columns,
                                           &output)) {
      kiln_output_activate(tile->kernels, &output, live, columns);
      continue;
    }
    for (size_t i = 0; i < live; i++) {
      const kiln_output one = kiln_output_at(&output, i, 0);
      convolve_pixel(tile, input, cell, pixel + i * step, &one, (float *)tile->scratch + in->spare);
    }
  }
}

static void fetch(uintptr_t first, size_t pitch, size_t floats, kiln_range pixels) {
  for (size_t pixel = pixels.begin; pixel < pixels.end; pixel++)
    for (size_t at = 0; at < floats; at += LINE_FLOATS)
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      __builtin_prefetch((const void *)(first + (pixel * pitch + at) * sizeof(float)), 0, 2);
}

/* The transforms would wait for memory, so each point's product comes with an eighth of the pixels
 * that lie a block and a span further on. */
static void fetch_ahead(const kiln_tile *tile, const kiln_patches *input, kiln_cell cell,
                        segment at, size_t point) {
  const line_params *p = tile->params;
  const kiln_window *w = input->window;
  const size_t count = (cell.rows.end - cell.rows.begin) * p->outputs;
  const size_t x = at.x + (at.phase + p->output_step) * (p->outputs - 1) + count;
  const kiln_range part = {point * count / POINTS, (point + 1) * count / POINTS};

  const size_t line = (at.image * w->depth.output + at.z) * w->height.output + at.y;
  const size_t pixel = line * w->width.output + x, columns = cell.columns.end - cell.columns.begin;
  const size_t skipped = (cell.matrix * p->conv.columns + cell.columns.begin) * sizeof(float);
  const kiln_view *y = tile->call->out,
                  *residual = kiln_call_input(tile->call, KILN_RESIDUAL_INPUT);
  const kiln_range written = {pixel + part.begin, pixel + part.end};
  fetch((uintptr_t)y->data + skipped, y->pitch, columns, written);
  if (residual && residual->data != y->data)
    fetch((uintptr_t)residual->data + skipped, residual->pitch, columns, written);

  const size_t z = kiln_window_source(&w->depth, at.z, w->depth.kernel - 1);
  const size_t below = kiln_window_source(&w->height, at.y, w->height.kernel - 1);
  const size_t source =
      ((at.image * w->depth.input + z) * w->height.input + below) * w->width.input +
      kiln_window_source(&w->width, x, w->width.kernel - 1);
  fetch((uintptr_t)input->image, input->pitch, input->channels,
        (kiln_range){source + part.begin * w->width.stride, source + part.end * w->width.stride});
}

static void convolve_block(const kiln_tile *tile, kiln_cell cell) {
  const line_params *p = tile->params;
  const kiln_patches input = kiln_conv_patches(&p->conv, tile->call, cell.matrix);
  const layout in = layout_of(p);
  const size_t rows = cell.rows.end - cell.rows.begin;
  float *scratch = tile->scratch;
  const segment first = segment_at(p, cell.rows.begin);
  segment at = first;
  for (size_t row = 0; row < rows; at = segment_after(p, at, cell.rows.begin + ++row))
    transform(tile, &input, at, scratch + row * in.input_pitch, in.input_stride);
  /* Whole vectors, padding included, so that nothing after this has to mask. */
  const kiln_range columns = {cell.columns.begin,
                              kiln_round_up(cell.columns.end, tile->kernels->lanes)};
  for (size_t point = 0; point < POINTS; point++) {
    const kiln_gemm gemm = {
        .depth = p->depth,
        .a = scratch + point * in.input_stride,
        .a_pitch = in.input_pitch,
        .b = p->packed + (cell.matrix * POINTS + point) * matrix_floats(tile->kernels, p),
        .output = {scratch + in.products + point * in.product_stride, in.product_pitch},
    };
    if (p->filters_stay) fetch_ahead(tile, &input, cell, first, point);
    kiln_gemm_block(tile->kernels, &gemm, (kiln_range){0, rows}, columns, NULL);
  }
  finish(tile, &input, cell, &in);
}

static kiln_status *line_tile(const kiln_tile *tile) {
  const line_params *p = tile->params;
  const kiln_range cells = kiln_grid_cells(&p->grid, tile);
  for (size_t i = cells.begin; i < cells.end; i++) {
    const kiln_cell cell = kiln_grid_cell(&p->grid, i);
    const size_t first = cell.rows.begin, rows = cell.rows.end - first;
    const size_t blocks = kiln_div_up(rows, p->block_rows);
    for (size_t block = 0; block < blocks; block++) {
      const kiln_range part = kiln_split(rows, blocks, block);
      convolve_block(
          tile, (kiln_cell){cell.matrix, {first + part.begin, first + part.end}, cell.columns});
    }
  }
  return NULL;
}

/* ---- Packing ---- */

typedef struct packing {
  const kiln_kernels *kernels;
  const line_params *p;
  const float *filters;
} packing;

static void pack_panel(const void *argument, size_t part, void *packed) {
  const packing *job = argument;
  const line_params *p = job->p;
  const kiln_conv *conv = &p->conv;
  const size_t length = conv->window.width.kernel, taps = kiln_window_tap_count(&conv->window);
  const size_t panel = job->kernels->gemm->panel_columns, matrix = matrix_floats(job->kernels, p);
  const size_t panels = kiln_div_up(conv->columns, panel);
  const size_t group = part / panels, n = part % panels * panel;
  kiln_line_run run = {.taps = p->taps,
                       .columns = KILN_MIN(panel, conv->columns - n),
                       .tap_stride = p->tap_step,
                       .column_stride = conv->channels * taps};
  const size_t width = kiln_round_up(run.columns, job->kernels->lanes);
  const float *filters = job->filters + (group * conv->columns + n) * run.column_stride;
  float *to = (float *)packed + group * POINTS * matrix + n * p->depth;
  for (size_t c = 0; c < conv->channels; c++)
    for (size_t i = 0; i < filter_lines(&conv->window) * p->runs; i++) {
      const size_t tap = KILN_MIN(p->first_taps[i % p->runs], length);
      run.first = filters + c * taps + i / p->runs * length + tap;
      run.live = KILN_MIN(kiln_div_up(length - tap, p->tap_step), p->taps);
      job->kernels->series->line_filter(&run, to + (i * conv->channels + c) * width, matrix);
    }
}

/* ---- Planning ---- */

static size_t common_divisor(size_t a, size_t b) { return b ? common_divisor(b, a % b) : a; }

static line_params cut_into_runs(const kiln_conv *conv, size_t taps) {
  const kiln_window *window = &conv->window;
  const kiln_window_axis *width = &window->width;
  const size_t shared = common_divisor(width->stride, width->dilation);
  line_params p = {*conv, taps, POINTS + 1 - taps, width->stride / shared,
                   width->dilation / shared};
  p.runs = p.tap_step * kiln_div_up(kiln_div_up(width->kernel, p.tap_step), taps);
  const size_t span = p.outputs * p.output_step;
  const size_t spans = width->output / span;  // NOLINT(clang-analyzer-core.DivideZero)
  p.segments_per_line =
      spans * p.output_step + KILN_MIN(width->output - spans * span, p.output_step);
  p.segments = window->batch * window->depth.output * window->height.output * p.segments_per_line;
  p.depth = filter_lines(window) * p.runs * conv->channels;
  return p;
}

/* Each weight costs as much as a few more rows: in memory, in load time and on its way in. */
static double product_ns(const kiln_kernels *kernels, size_t rows, size_t depth, size_t columns) {
  enum { WEIGHT_ROWS = 12 };
  return kiln_multiply_ns(kernels, (double)(rows + WEIGHT_ROWS) *
                                       (double)kiln_gemm_packed_count(kernels, depth + 8, columns));
}

static double line_ns(const kiln_kernels *kernels, const line_params *p) {
  const size_t transforms = p->depth / p->conv.channels + 1;
  const size_t moved = p->depth + p->conv.columns + 12 * transforms;
  return POINTS * (product_ns(kernels, p->segments, p->depth, p->conv.columns) +
                   kiln_move_ns((double)p->segments * (double)moved));
}

static double direct_ns(const kiln_kernels *kernels, const kiln_conv *conv) {
  const size_t pixels = conv->window.batch * kiln_window_outputs(&conv->window);
  const size_t depth = kiln_window_tap_count(&conv->window) * conv->channels;
  const bool pairs = conv->groups == 1 && kiln_paired_pays(kernels, depth, conv->columns);
  return product_ns(kernels, pixels, depth, conv->columns) *
             (pairs ? kiln_paired_time(depth, conv->columns) : 1) +
         kiln_move_ns(0.5 * (double)pixels * (double)depth);
}

/* Otherwise much of the filter lies in the padding, which the direct algorithm skips. */
static bool fits_inside(const kiln_window_axis *axis) {
  return (axis->kernel - 1) * axis->dilation < axis->input;
}

kiln_status *kiln_conv_plan_line(const kiln_planning *planning, const kiln_conv *conv,
                                 kiln_step *step) {
  const kiln_kernels *kernels = planning->kernels;
  const kiln_window *window = &conv->window;
  if (window->width.kernel <= window->width.stride || conv->prologue ||
      !fits_inside(&window->depth) || !fits_inside(&window->height) ||
      !fits_inside(&window->width) || !kiln_value_is_constant(planning->call.node->inputs[1]))
    return NULL;
  const double worthwhile = 0.85; /* a smaller gain is not worth the larger filters */
  double best_ns = worthwhile * direct_ns(kernels, conv);
  line_params best = {0};
  for (size_t taps = 2; taps <= KILN_LINE_MAX_TAPS; taps++) {
    const line_params trial = cut_into_runs(conv, taps);
    const double ns = line_ns(kernels, &trial);
    if (ns < best_ns) best = trial, best_ns = ns;
  }
  if (!best.taps) return NULL;

  line_params *p = kiln_arena_copy(planning->arena, &best, sizeof best);
  p->first_taps = KILN_NEW(planning->arena, size_t, p->runs);
  for (size_t run = 0; run < p->runs; run++)
    p->first_taps[run] = run % p->tap_step + run / p->tap_step * p->tap_step * p->taps;
  const kiln_pack_request request = {
      .input = 1,
      .format = "winograd_line",
      .variant = {conv->groups, p->taps, p->tap_step, window->width.kernel},
      .bytes = conv->groups * POINTS * matrix_floats(kernels, p) * sizeof(float),
      .parts = conv->groups * kiln_div_up(conv->columns, kernels->gemm->panel_columns),
      .fill = pack_panel,
      .argument = &(packing){kernels, p, planning->call.in[1].data},
      .cacheable = true};
  const void *packed;
  KILN_TRY(planning->pack(planning, &request, &packed));
  p->packed = packed;
  p->zeros = KILN_NEW(planning->arena, float, conv->channels);
  p->grid = (kiln_grid){conv->groups, p->segments, conv->columns, POINTS * p->depth, true};
  step->phases[0] = (kiln_phase){line_tile, kiln_grid_plan(planning, &p->grid, step)};
  /* Filters that come from beyond L2 need more rows to be worth reading. */
  p->filters_stay = request.bytes / conv->groups <= kiln_cpu_info()->l2_bytes / 2;
  p->block_rows = KILN_MIN((p->filters_stay ? 4 : 10) * (size_t)KILN_GEMM_STRIP, p->segments);
  step->scratch_bytes = layout_of(p).end * sizeof(float);
  const uint64_t products =
      (uint64_t)conv->groups * p->segments * POINTS * p->depth * conv->columns;
  step->saved_multiply_adds = step->multiply_adds - KILN_MIN(products, step->multiply_adds);
  step->added_weight_bytes = request.bytes - kiln_view_bytes(&planning->call.in[1]);
  step->kernel = "winograd_line";
  step->params = p;
  return NULL;
}
