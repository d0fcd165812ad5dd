/* RoiAlign. The mean of a bin's bilinear samples weighs each row and each column of the image by
 * itself, so its cost follows the pixels that the bin covers. */
#include <math.h>

#include "kernels/spatial.h"
#include "ops/registry.h"
#include "ops/spatial/image.h"
#include "ops/tensor/rule.h"

enum { X, ROIS, BATCH_INDICES };
enum { MAX_SAMPLING_RATIO = 1024 };

static const char *const MODES[] = {"avg", "max", NULL};
static const char *const COORDINATES[] = {"half_pixel", "output_half_pixel", NULL};

static kiln_status *roi_align_infer(const kiln_infer *infer) {
  const kiln_node *node = infer->node;
  const kiln_shape *x = &infer->in[X]->shape, *rois = &infer->in[ROIS]->shape;
  const kiln_shape *indices = &infer->in[BATCH_INDICES]->shape;
  int choice;
  KILN_TRY(kiln_infer_like_image(infer, 4));
  KILN_TRY(kiln_check_same_type(infer->in[ROIS], "rois", infer->in[X]->type));
  KILN_TRY(kiln_check_index_type(infer->in[BATCH_INDICES], "batch_indices"));
  KILN_TRY(kiln_read_choice(node, "mode", MODES, &choice));
  KILN_TRY(kiln_read_choice(node, "coordinate_transformation_mode", COORDINATES, &choice));
  if (x->rank != 4 || rois->rank != 2 || indices->rank != 1 ||
      kiln_dim_conflict(rois->dims[1], kiln_dim_of(4)) ||
      kiln_dim_conflict(rois->dims[0], indices->dims[0]))
    return kiln_invalid("the inputs are %s, %s and %s; expected images, [R,4] and [R]",
                        kiln_shape_label(x).text, kiln_shape_label(rois).text,
                        kiln_shape_label(indices).text);
  if (kiln_attr_int(node, "sampling_ratio", 0) > MAX_SAMPLING_RATIO)
    return kiln_invalid("'sampling_ratio' is too large; expected at most %d", MAX_SAMPLING_RATIO);
  kiln_dim *out = infer->out[0].shape.dims;
  out[0] = rois->dims[0];
  out[kiln_first_spatial_axis(node)] = kiln_dim_of(kiln_attr_int(node, "output_height", 1));
  out[kiln_first_spatial_axis(node) + 1] = kiln_dim_of(kiln_attr_int(node, "output_width", 1));
  return NULL;
}

typedef struct roi_params {
  size_t pixels[2], bins[2]; /* down, then across */
  float scale, samples;
  bool half_pixel, max;
} roi_params;

static roi_params params_of(const kiln_call *call) {
  const kiln_node *node = call->node;
  const int64_t *in = call->in[X].shape + kiln_first_spatial_axis(node);
  const int64_t *out = call->out[0].shape + kiln_first_spatial_axis(node);
  return (roi_params){
      .pixels = {(size_t)in[0], (size_t)in[1]},
      .bins = {(size_t)out[0], (size_t)out[1]},
      .scale = kiln_attr_float(node, "spatial_scale", 1),
      .samples = (float)kiln_attr_int(node, "sampling_ratio", 0),
      .max = kiln_accepted_choice(node, "mode", MODES) == 1,
      .half_pixel = kiln_accepted_choice(node, "coordinate_transformation_mode", COORDINATES) == 0,
  };
}

/* A sample's share of one pixel, along one axis. */
typedef struct tap {
  size_t pixel;
  float weight;
} tap;

/* The samples of a bin along one axis. */
typedef struct sampling {
  float start, span, samples, skipped;
  size_t size, most;
} sampling;

static sampling sampling_of(const roi_params *p, const kiln_view *rois, size_t point, int axis) {
  const size_t line = point / p->bins[1], roi = line / p->bins[0];
  const size_t bin = (axis ? point : line) % p->bins[axis];
  float ends[2];
  for (size_t i = 0; i < 2; i++)
    ends[i] = (float)kiln_load_real(rois->type, rois->data, 4 * roi + 2 * i + !axis) * p->scale -
              (p->half_pixel ? 0.5F : 0);
  const float length = p->half_pixel ? ends[1] - ends[0] : fmaxf(ends[1] - ends[0], 1);
  const float span = length / (float)p->bins[axis], start = ends[0] + (float)bin * span;
  const size_t size = p->pixels[axis];
  if (p->samples > 0) return (sampling){start, span, p->samples, 0, size, (size_t)p->samples};
  /* Left to choose, it takes a sample or two a pixel, and may skip those outside the image. */
  const float samples = ceilf(span), skipped = fmaxf(floorf((-2 - start) * samples / span), 0);
  return (sampling){start, span, samples, skipped, size, 2 * size + 8};
}

static bool has_sample(const sampling *s, size_t i) {
  return s->size && i < s->most && s->skipped + (float)i < s->samples;
}

/* False if the sample is outside the image. */
static bool find_sample(const sampling *s, size_t i, tap pair[2]) {
  const float at = s->start + (s->skipped + (float)i + 0.5F) * s->span / s->samples;
  if (!(at >= -1 && at <= (float)s->size)) return false;
  const size_t low = KILN_MIN((size_t)fmaxf(at, 0), s->size - 1),
               high = KILN_MIN(low + 1, s->size - 1);
  const float share = high > low ? fmaxf(at, 0) - (float)low : 0;
  pair[0] = (tap){low, 1 - share};
  pair[1] = (tap){high, share};
  return true;
}

/* Sets the weights of the pixels that a bin reads along one axis, and returns which those are. */
static kiln_range weigh_axis(sampling s, float *weights) {
  kiln_range read = {s.size, 0};
  for (size_t i = 0; i < s.size; i++) weights[i] = 0;
  for (size_t i = 0; has_sample(&s, i); i++) {
    tap pair[2];
    if (!find_sample(&s, i, pair)) continue;
    for (int k = 0; k < 2; k++) weights[pair[k].pixel] += pair[k].weight / s.samples;
    read = (kiln_range){KILN_MIN(read.begin, pair[0].pixel), KILN_MAX(read.end, pair[1].pixel + 1)};
  }
  return read;
}

/* In mode "max", ONNX takes the largest of the four weighted terms of any sample, not their sum.
 * `plane` is the channel's first element. */
static double largest_term(const kiln_call *call, const roi_params *p, size_t point, size_t plane,
                           size_t stride) {
  const sampling down = sampling_of(p, &call->in[ROIS], point, 0);
  const sampling across = sampling_of(p, &call->in[ROIS], point, 1);
  double best = down.skipped > 0 || across.skipped > 0 ? 0 : NAN; /* which fmax passes over */
  for (size_t i = 0; has_sample(&down, i); i++)
    for (size_t j = 0; has_sample(&across, j); j++) {
      tap rows[2], columns[2];
      const bool inside = find_sample(&down, i, rows) && find_sample(&across, j, columns);
      if (!inside) best = fmax(best, 0);
      for (int k = 0; inside && k < 4; k++) {
        const tap row = rows[k / 2], column = columns[k % 2];
        const size_t at = plane + (row.pixel * across.size + column.pixel) * stride;
        best = fmax(best, row.weight * column.weight *
                              kiln_load_real(call->in[X].type, call->in[X].data, at));
      }
    }
  return isnan(best) ? 0 : best;
}

static size_t room_bytes(const roi_params *p) {
  return p->pixels[0] * p->pixels[1] * (sizeof(size_t) + sizeof(float)) +
         (p->pixels[0] + p->pixels[1]) * sizeof(float);
}

/* Gives `run` the taps of output pixel `point`, which live in `room`. */
static kiln_status *find_taps(const kiln_call *call, const roi_params *p, size_t point, void *room,
                              size_t *image, kiln_blend_run *run) {
  const kiln_view *indices = &call->in[BATCH_INDICES];
  const size_t roi = point / p->bins[1] / p->bins[0];
  const int64_t index = kiln_load_integer(indices->type, indices->data, roi);
  if (index < 0 || index >= call->in[X].shape[0])
    return kiln_invalid("batch index %" PRId64 " is out of range; expected 0 to %" PRId64, index,
                        call->in[X].shape[0] - 1);
  *image = (size_t)index;

  const size_t pixels = p->pixels[0] * p->pixels[1];
  size_t *sources = room;
  float *weights = (float *)(sources + pixels), *down = weights + pixels;
  float *across = down + p->pixels[0];
  const kiln_range rows = weigh_axis(sampling_of(p, &call->in[ROIS], point, 0), down);
  const kiln_range columns = weigh_axis(sampling_of(p, &call->in[ROIS], point, 1), across);
  *run = (kiln_blend_run){.pixels = 1, .sources = sources, .weights = weights};
  for (size_t y = rows.begin; y < rows.end; y++)
    for (size_t x = columns.begin; x < columns.end; x++) {
      sources[run->taps] = y * p->pixels[1] + x;
      weights[run->taps] = down[y] * across[x];
      run->taps += weights[run->taps] != 0;
    }
  return NULL;
}

static kiln_status *roi_align_reference(const kiln_call *call) {
  const kiln_view *x = &call->in[X], *y = &call->out[0];
  const kiln_image in = kiln_image_of(call->node, x), out = kiln_image_of(call->node, y);
  const roi_params p = params_of(call);
  void *room = kiln_alloc(call->allocator, room_bytes(&p));
  kiln_status *status = room ? NULL : kiln_out_of_memory();
  for (size_t point = 0; !status && point < out.batch * out.pixels; point++) {
    size_t image = 0;
    kiln_blend_run run = {0};
    status = find_taps(call, &p, point, room, &image, &run);
    for (size_t c = 0; !status && c < in.channels; c++) {
      double sum = p.max ? largest_term(call, &p, point, kiln_image_index(in.strides, image, c, 0),
                                        in.strides.pixel)
                         : 0;
      for (size_t t = 0; !p.max && t < run.taps; t++)
        sum +=
            run.weights[t] * kiln_load_real(x->type, x->data,
                                            kiln_image_index(in.strides, image, c, run.sources[t]));
      kiln_store_real(y->type, y->data,
                      kiln_image_index(out.strides, point / out.pixels, c, point % out.pixels),
                      sum);
    }
  }
  kiln_free(call->allocator, room, room_bytes(&p));
  return status;
}

static kiln_status *roi_align_tile(const kiln_tile *tile) {
  const roi_params *p = tile->params;
  const kiln_view *x = &tile->call->in[X], *y = &tile->call->out[0];
  const kiln_range points = kiln_tile_range(tile, kiln_view_rows(y));
  for (size_t point = points.begin; point < points.end; point++) {
    size_t image = 0;
    kiln_blend_run run = {0};
    KILN_TRY(find_taps(tile->call, p, point, tile->scratch, &image, &run));
    run.channels = kiln_view_columns(x);
    run.x = (const float *)x->data + image * p->pixels[0] * p->pixels[1] * x->pitch;
    run.x_pitch = x->pitch;
    run.y = (float *)y->data + point * y->pitch;
    tile->kernels->spatial->blend(&run);
  }
  return NULL;
}

static kiln_status *roi_align_plan(const kiln_planning *planning, kiln_step *step) {
  const kiln_call *call = &planning->call;
  const roi_params params = params_of(call);
  if (params.max) step->reason = "only the mean is tuned";
  if (call->in[X].type != KILN_FLOAT32 || !kiln_channels_last(call->node) || params.max)
    return NULL;
  const kiln_view *y = &call->out[0];
  const double nanoseconds = (double)kiln_view_rows(y) * 150 + (double)kiln_view_count(y);
  step->kernel = "roi_align";
  step->params = kiln_arena_copy(planning->arena, &params, sizeof params);
  step->phases[0] =
      (kiln_phase){roi_align_tile, kiln_tile_count(planning, kiln_view_rows(y), nanoseconds)};
  step->scratch_bytes = room_bytes(&params);
  step->pitched_inputs = KILN_INPUT(X);
  step->pitched_outputs = true;
  return NULL;
}

const kiln_op kiln_op_roi_align = {
    .name = "RoiAlign",
    .min_inputs = 3,
    .max_inputs = 3,
    .flags = KILN_OP_CHANNELS_LAST,
    .attrs = KILN_ATTRS({"channels_last", KILN_ATTR_INT}, {"mode", KILN_ATTR_STRING},
                        {"coordinate_transformation_mode", KILN_ATTR_STRING},
                        {"output_height", KILN_ATTR_INT}, {"output_width", KILN_ATTR_INT},
                        {"sampling_ratio", KILN_ATTR_INT}, {"spatial_scale", KILN_ATTR_FLOAT}),
    .infer = roi_align_infer,
    .reference = roi_align_reference,
    .plan = roi_align_plan,
};
