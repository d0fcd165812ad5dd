/* Works in lines along the last axis or, if that is unchanged and so holds channels, the one
 * before. It blends the input lines that an output line draws on, then resamples the result. Narrow
 * pixels resample slowly, so where lines multiply it resamples first, and keeps those lines to
 * blend. */
#include "ops/spatial/resample_step.h"

#include <string.h>

#include "kernels/move.h"
#include "kernels/spatial.h"

enum { NARROW_PIXEL = 31, MAX_KEPT_LINES = 8 };

typedef struct resize_params {
  const kiln_sampled_axis *axes;
  int along;
  size_t line_taps;
  bool keeps_lines;
} resize_params;

/* A tile's lines, as pixels of `channels` floats, and the input lines that the current one blends.
 */
typedef struct lines {
  const kiln_spatial_kernels *kernels;
  const kiln_sampled_axis *axis;
  size_t channels, taps;
  size_t *sources; /* the first pixel of each */
  float *weights;
} lines;

static void resample_line(const lines *l, const float *x, size_t x_pitch, float *y,
                          size_t y_pitch) {
  const kiln_sampled_axis *axis = l->axis;
  l->kernels->blend(&(kiln_blend_run){axis->output, l->channels, axis->taps, axis->sources,
                                      axis->taps > 1 ? axis->weights : NULL, x, x_pitch, y,
                                      y_pitch});
}

static void blend_lines(const lines *l, size_t pixels, const float *x, size_t x_pitch, float *y,
                        size_t y_pitch) {
  const size_t at_once = x_pitch == l->channels && y_pitch == l->channels ? pixels : 1;
  for (size_t at = 0; at < pixels; at += at_once)
    l->kernels->blend(&(kiln_blend_run){1, at_once * l->channels, l->taps, l->sources,
                                        l->taps > 1 ? l->weights : NULL, x + at * x_pitch, x_pitch,
                                        y + at * y_pitch});
}

static size_t find(const size_t *list, size_t count, size_t wanted) {
  size_t at = 0;
  while (at < count && list[at] != wanted) at++;
  return at;
}

/* Has `kept` hold each of the source lines, resampled, and points the sources there. `held` says
 * which line each of its slots has. */
static void keep_lines(const lines *l, const float *x, size_t x_pitch, size_t *held, float *kept) {
  for (size_t tap = 0; tap < l->taps; tap++) {
    if (find(held, l->taps, l->sources[tap]) < l->taps) continue;
    size_t slot = 0;
    while (find(l->sources, l->taps, held[slot]) < l->taps) slot++;
    held[slot] = l->sources[tap];
    resample_line(l, x + held[slot] * x_pitch, x_pitch, kept + slot * l->axis->output * l->channels,
                  l->channels);
  }
  for (size_t tap = 0; tap < l->taps; tap++)
    l->sources[tap] = find(held, l->taps, l->sources[tap]) * l->axis->output;
}

static kiln_status *resize_tile(const kiln_tile *tile) {
  const resize_params *params = tile->params;
  const kiln_sampled_axis *axis = &params->axes[params->along];
  const kiln_view *in = &tile->call->in[0], *out = &tile->call->out[0];
  const bool pixels = params->along < in->rank - 1;
  const size_t channels = pixels ? kiln_view_columns(in) : 1, taps = params->line_taps;
  const size_t x_pitch = pixels ? in->pitch : 1, y_pitch = pixels ? out->pitch : 1;
  size_t *sources = tile->scratch, held[MAX_KEPT_LINES];
  float *weights = (float *)(sources + taps), *between = weights + taps;
  const lines l = {tile->kernels->spatial, axis, channels, taps, sources, weights};
  memset(held, 0xff, sizeof held);

  const kiln_range range = kiln_tile_range(tile, kiln_view_span(out, 0, params->along));
  for (size_t line = range.begin; line < range.end; line++) {
    for (size_t tap = 0; tap < taps; tap++) {
      const kiln_sample s = kiln_sample_at(params->axes, params->along, line, tap);
      sources[tap] = s.source * axis->input;
      weights[tap] = (float)s.weight;
    }
    const float *x = in->data;
    float *y = (float *)out->data + line * axis->output * y_pitch;
    if (params->keeps_lines) {
      keep_lines(&l, x, x_pitch, held, between);
      blend_lines(&l, axis->output, between, channels, y, y_pitch);
    } else if (taps > 1) {
      blend_lines(&l, axis->input, x, x_pitch, between, channels);
      resample_line(&l, between, channels, y, y_pitch);
    } else {
      resample_line(&l, x + sources[0] * x_pitch, x_pitch, y, y_pitch);
    }
  }
  return NULL;
}

/* Copies elements of any type. A line with the source of the one before it is a copy of that. */
static kiln_status *nearest_tile(const kiln_tile *tile) {
  const resize_params *params = tile->params;
  const kiln_sampled_axis *axis = &params->axes[params->along];
  const kiln_view *in = &tile->call->in[0], *out = &tile->call->out[0];
  const bool pixels = params->along < in->rank - 1;
  const size_t size = kiln_type_size(in->type), bytes = size * (pixels ? kiln_view_columns(in) : 1);
  const size_t x_stride = size * (pixels ? in->pitch : 1),
               y_stride = size * (pixels ? out->pitch : 1);
  const kiln_range range = kiln_tile_range(tile, kiln_view_span(out, 0, params->along));
  for (size_t line = range.begin, previous = SIZE_MAX; line < range.end; line++) {
    const size_t source = kiln_sample_at(params->axes, params->along, line, 0).source;
    char *y = (char *)out->data + line * axis->output * y_stride;
    if (source == previous && y_stride == bytes)
      memcpy(y, y - axis->output * bytes, axis->output * bytes);
    else
      tile->kernels->move->gather_blocks(
          y, (ptrdiff_t)y_stride, (const char *)in->data + source * axis->input * x_stride,
          (ptrdiff_t)x_stride, (const int64_t *)axis->sources, axis->output, bytes);
    previous = source;
  }
  return NULL;
}

void kiln_plan_resampling(const kiln_planning *planning, const kiln_sampled_axis *axes,
                          kiln_step *step) {
  const kiln_view *x = &planning->call.in[0], *y = &planning->call.out[0];
  const bool pixels = x->rank > 1 && axes[x->rank - 1].unchanged;
  const int along = x->rank - 1 - pixels;
  const size_t line_taps = kiln_tap_count(axes, along), line_count = kiln_view_span(y, 0, along);
  const bool keeps_lines = (!pixels || kiln_view_columns(x) <= NARROW_PIXEL) &&
                           line_taps <= MAX_KEPT_LINES && line_count > kiln_view_span(x, 0, along);
  const size_t x_line = kiln_view_span(x, along, x->rank),
               y_line = kiln_view_span(y, along, y->rank);
  const size_t between = keeps_lines ? line_taps * y_line : line_taps > 1 ? x_line : 0;
  const double per_line = 0.1 * (double)line_taps * (double)(keeps_lines ? y_line : x_line) +
                          (pixels ? 0.1 : 0.6) * (double)axes[along].taps * (double)y_line;

  const resize_params params = {axes, along, line_taps, keeps_lines};
  const bool blends = line_taps > 1 || axes[along].taps > 1;
  if (blends && x->type != KILN_FLOAT32) {
    step->reason = "only float32 is blended by a tuned kernel";
    return;
  }
  step->kernel = blends ? "resize_blend" : "resize_nearest";
  step->params = kiln_arena_copy(planning->arena, &params, sizeof params);
  step->phases[0] =
      (kiln_phase){blends ? resize_tile : nearest_tile,
                   kiln_tile_count(planning, line_count, per_line * (double)line_count)};
  step->scratch_bytes = line_taps * (sizeof(size_t) + sizeof(float)) + between * sizeof(float);
  step->pitched_inputs = pixels ? KILN_INPUT(0) : 0;
  step->pitched_outputs = pixels;
}
