/* With Kiln's own `in_pixels`, the grid counts pixels from the centre of the first.
 * GridSample. The grid's layout does not depend on `channels_last`. */
#include <math.h>

#include "kernels/spatial.h"
#include "ops/batch.h"
#include "ops/registry.h"
#include "ops/spatial/image.h"
#include "ops/spatial/sampling.h"
#include "ops/tensor/rule.h"

enum { ZEROS, BORDER, REFLECTION };
enum { MAX_AXIS_TAPS = 4, MAX_TAPS = MAX_AXIS_TAPS * MAX_AXIS_TAPS * MAX_AXIS_TAPS };

typedef struct grid_params {
  kiln_filter filter;
  int padding;
  bool align_corners, in_pixels;
} grid_params;

static kiln_status *params_of(const kiln_node *node, grid_params *out) {
  static const char *const modes[] = {"linear", "nearest", "cubic", NULL};
  static const kiln_filter filters[] = {KILN_FILTER_LINEAR, KILN_FILTER_NEAREST, KILN_FILTER_CUBIC};
  static const char *const paddings[] = {"zeros", "border", "reflection", NULL};
  int mode;
  KILN_TRY(kiln_read_choice(node, "mode", modes, &mode));
  out->filter = filters[mode];
  out->align_corners = kiln_attr_int(node, "align_corners", 0) != 0;
  out->in_pixels = kiln_attr_int(node, "in_pixels", 0) != 0;
  return kiln_read_choice(node, "padding_mode", paddings, &out->padding);
}

static kiln_status *grid_sample_infer(const kiln_infer *infer) {
  grid_params params;
  KILN_TRY(params_of(infer->node, &params));
  KILN_TRY(kiln_infer_like_image(infer, 3));
  const kiln_shape *x = &infer->in[0]->shape, *grid = &infer->in[1]->shape;
  const int axes = x->rank - 2;
  if (axes > KILN_MAX_SPATIAL)
    return kiln_unsupported("the input has %d spatial axes, expected at most %d", axes,
                            KILN_MAX_SPATIAL);
  if (!kiln_type_is_float(infer->in[1]->type) || grid->rank != x->rank ||
      kiln_dim_conflict(grid->dims[0], x->dims[0]) ||
      kiln_dim_conflict(grid->dims[axes + 1], kiln_dim_of(axes)))
    return kiln_invalid("the grid is %s %s, expected floats of shape [%s, %d sizes, %d]",
                        kiln_type_name(infer->in[1]->type), kiln_shape_label(grid).text,
                        kiln_dim_label(x->dims[0]).text, axes, axes);
  for (int i = 0; i < axes; i++)
    infer->out[0].shape.dims[kiln_first_spatial_axis(infer->node) + i] = grid->dims[1 + i];
  return NULL;
}

KILN_INLINE double to_pixels(const grid_params *params, double coordinate, double size) {
  if (params->in_pixels) return coordinate;
  return params->align_corners ? (coordinate + 1) / 2 * (size - 1)
                               : ((coordinate + 1) * size - 1) / 2;
}

/* Where the padding mode moves coordinate `x` on an axis of `size` pixels. */
KILN_INLINE double pad(const grid_params *params, double x, double size) {
  if (params->padding == ZEROS || (x >= 0 && x <= size - 1)) return x;
  if (params->padding == REFLECTION) {
    const double low = params->align_corners ? 0 : -0.5, span = size - 1 - 2 * low;
    x = low + fabs(remainder(x - low, 2 * span));
  }
  return fmin(fmax(x, 0), size - 1);
}

typedef struct taps {
  size_t count;
  size_t sources[MAX_TAPS]; /* pixels of one image */
  float weights[MAX_TAPS];
} taps;

/* Multiplies out the taps so far with those of the next axis, leaving out any that read zero. */
KILN_INLINE void add_axis(const grid_params *params, kiln_filter filter, double coordinate,
                          size_t pixels, taps *all) {
  const double size = (double)(int64_t)pixels;
  double x = to_pixels(params, coordinate, size);
  if (filter != KILN_FILTER_CUBIC) x = pad(params, x, size);
  const int radius = filter == KILN_FILTER_CUBIC ? 2 : filter == KILN_FILTER_LINEAR;
  const double first = radius ? floor(x) + 1 - radius : nearbyint(x);

  size_t sources[MAX_AXIS_TAPS], count = 0;
  float weights[MAX_AXIS_TAPS];
  for (int t = 0; t < KILN_MAX(2 * radius, 1); t++) {
    const double index = pad(params, first + t, size);
    if (!(index >= 0 && index < size)) continue;
    sources[count] = (size_t)(int64_t)index;
    weights[count++] = radius ? (float)kiln_filter_weight(filter, -0.75, first + t - x) : 1;
  }
  /* Backwards, so that no tap is overwritten before it is read. */
  for (size_t i = all->count; i-- > 0;)
    for (size_t t = count; t-- > 0;) {
      all->sources[i * count + t] = all->sources[i] * pixels + sources[t];
      all->weights[i * count + t] = all->weights[i] * weights[t];
    }
  all->count *= count;
}

/* `point` counts through the whole grid. */
static void find_taps(const kiln_call *call, const grid_params *params, int first_axis,
                      size_t point, taps *out) {
  const kiln_view *x = &call->in[0], *grid = &call->in[1];
  const size_t axes = (size_t)x->rank - 2;
  out->count = 1;
  out->sources[0] = 0;
  out->weights[0] = 1;
  /* A point lists its innermost coordinate first. */
  for (size_t i = 0; i < axes; i++) {
    const double coordinate = kiln_load_real(grid->type, grid->data, (point + 1) * axes - 1 - i);
    const size_t pixels = (size_t)x->shape[first_axis + i];
    if (params->filter == KILN_FILTER_LINEAR)
      add_axis(params, KILN_FILTER_LINEAR, coordinate, pixels, out);
    else
      add_axis(params, params->filter, coordinate, pixels, out);
  }
}

static kiln_status *grid_sample_reference(const kiln_call *call) {
  const kiln_view *x = &call->in[0], *y = &call->out[0];
  const kiln_image in = kiln_image_of(call->node, x), out = kiln_image_of(call->node, y);
  grid_params params;
  KILN_TRY(params_of(call->node, &params));
  for (size_t point = 0; point < out.batch * out.pixels; point++) {
    const size_t n = point / out.pixels;
    taps found;
    find_taps(call, &params, kiln_first_spatial_axis(call->node), point, &found);
    for (size_t c = 0; c < in.channels; c++) {
      double sum = 0;
      for (size_t t = 0; t < found.count; t++)
        sum +=
            found.weights[t] *
            kiln_load_real(x->type, x->data, kiln_image_index(in.strides, n, c, found.sources[t]));
      kiln_store_real(y->type, y->data, kiln_image_index(out.strides, n, c, point % out.pixels),
                      sum);
    }
  }
  return NULL;
}

/* A run of points of one image, without its taps. */
static kiln_blend_run run_of(const kiln_tile *tile, size_t image, size_t point, size_t count) {
  const kiln_view *x = &tile->call->in[0], *y = &tile->call->out[0];
  return (kiln_blend_run){
      .pixels = count,
      .channels = kiln_view_columns(x),
      .x = (const float *)x->data + image * kiln_view_span(x, 1, x->rank - 1) * x->pitch,
      .x_pitch = x->pitch,
      .y = (float *)y->data + point * y->pitch,
      .y_pitch = y->pitch,
  };
}

static void sample_point(const kiln_tile *tile, size_t image, size_t point) {
  taps found;
  find_taps(tile->call, tile->params, 1, point, &found);
  kiln_blend_run run = run_of(tile, image, point, 1);
  run.taps = found.count;
  run.sources = found.sources;
  run.weights = found.weights;
  tile->kernels->spatial->blend(&run);
}

enum { BATCH = 128 };

/* Most points lie between four pixels, whatever the padding. The others are then done again. */
static void sample_bilinear(const kiln_tile *tile, size_t image, size_t first, size_t count) {
  const grid_params params = *(const grid_params *)tile->params;
  const int64_t *shape = tile->call->in[0].shape;
  const double height = (double)shape[1], width = (double)shape[2];
  const float *grid = (const float *)tile->call->in[1].data + 2 * first;
  size_t sources[BATCH][4], others[BATCH], other_count = 0;
  float weights[BATCH][4];
  for (size_t i = 0; i < count; i++) {
    const double x = to_pixels(&params, grid[2 * i], width),
                 y = to_pixels(&params, grid[2 * i + 1], height);
    const bool inside = (x >= 0) & (x < width - 1) & (y >= 0) & (y < height - 1);
    const int64_t column = inside ? (int64_t)x : 0, row = inside ? (int64_t)y : 0;
    const float across[] = {(float)((double)column + 1 - x), (float)(x - (double)column)};
    const float down[] = {(float)((double)row + 1 - y), (float)(y - (double)row)};
#pragma GCC unroll 4
    for (int t = 0; t < 4; t++) {
      sources[i][t] = (size_t)((row + t / 2) * shape[2] + column + t % 2);
      weights[i][t] = down[t / 2] * across[t % 2];
    }
    others[other_count] = first + i;
    other_count += !inside;
  }
  kiln_blend_run run = run_of(tile, image, first, count);
  run.taps = 4;
  run.sources = (const size_t *)sources;
  run.weights = (const float *)weights;
  tile->kernels->spatial->blend(&run);
  for (size_t i = 0; i < other_count; i++) sample_point(tile, image, others[i]);
}

static kiln_status *grid_sample_tile(const kiln_tile *tile) {
  const kiln_view *x = &tile->call->in[0], *y = &tile->call->out[0];
  const bool bilinear = ((const grid_params *)tile->params)->filter == KILN_FILTER_LINEAR &&
                        x->rank == 4 && x->shape[1] > 1 && x->shape[2] > 1 &&
                        tile->call->in[1].type == KILN_FLOAT32;
  const size_t outputs = kiln_view_span(y, 1, y->rank - 1);
  const kiln_range points = kiln_tile_range(tile, kiln_view_rows(y));
  for (size_t point = points.begin, end; point < points.end; point = end) {
    const size_t image = point / outputs;
    end = KILN_MIN(KILN_MIN(points.end, (image + 1) * outputs), point + BATCH);
    if (bilinear)
      sample_bilinear(tile, image, point, end - point);
    else
      for (size_t at = point; at < end; at++) sample_point(tile, image, at);
  }
  return NULL;
}

static kiln_status *grid_sample_plan(const kiln_planning *planning, kiln_step *step) {
  if (kiln_view_count(&planning->call.in[0]) == 0) step->reason = "the image is empty";
  if (!kiln_plan_float_pixels(planning, step)) return NULL;
  grid_params *params = KILN_NEW(planning->arena, grid_params, 1);
  KILN_TRY(params_of(planning->call.node, params));
  const kiln_view *y = &planning->call.out[0];
  const double nanoseconds = (double)kiln_view_rows(y) * 40 + (double)kiln_view_count(y) * 0.3;
  step->kernel = "grid_sample";
  step->params = params;
  step->phases[0] =
      (kiln_phase){grid_sample_tile, kiln_tile_count(planning, kiln_view_rows(y), nanoseconds)};
  step->pitched_inputs = KILN_INPUT(0);
  step->pitched_outputs = true;
  return NULL;
}

static bool grid_sample_batch(const kiln_batching *b) {
  return kiln_batch_images(b) && kiln_batch_along(b, 1, 0);
}

const kiln_op kiln_op_grid_sample = {
    .name = "GridSample",
    .min_inputs = 2,
    .max_inputs = 2,
    .flags = KILN_OP_CHANNELS_LAST,
    .attrs = KILN_ATTRS({"channels_last", KILN_ATTR_INT}, {"mode", KILN_ATTR_STRING},
                        {"padding_mode", KILN_ATTR_STRING}, {"align_corners", KILN_ATTR_INT},
                        {"in_pixels", KILN_ATTR_INT}),
    .infer = grid_sample_infer,
    .reference = grid_sample_reference,
    .plan = grid_sample_plan,
    .batch = grid_sample_batch,
};
