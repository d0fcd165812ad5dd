#include "ops/spatial/sampling.h"

#include <math.h>

#include "ops/tensor/rule.h"

enum { HALF_PIXEL, SYMMETRIC, PYTORCH, ALIGN_CORNERS, ASYMMETRIC, TF_NEAREST, CROP };
enum { PREFER_FLOOR, PREFER_CEIL, FLOOR, CEIL, SIMPLE };

kiln_status *kiln_sampling_of(const kiln_node *node, kiln_sampling *out) {
  static const char *const filters[] = {"nearest", "linear", "cubic", NULL};
  static const char *const transforms[] = {
      "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
      "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize", NULL};
  static const char *const roundings[] = {
      "round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "simple", NULL};
  int filter;
  KILN_TRY(kiln_read_choice(node, "mode", filters, &filter));
  KILN_TRY(kiln_read_choice(node, "coordinate_transformation_mode", transforms, &out->transform));
  KILN_TRY(kiln_read_choice(node, "nearest_mode", roundings, &out->rounding));
  out->filter = (kiln_filter)filter;
  out->antialias = kiln_attr_int(node, "antialias", 0) != 0;
  out->exclude_outside = kiln_attr_int(node, "exclude_outside", 0) != 0;
  out->crops = out->transform == CROP;
  out->cubic_a = kiln_attr_float(node, "cubic_coeff_a", -0.75f);
  out->grid = (double)kiln_attr_int(node, "grid", 0);
  return NULL;
}

/* In float32, as the frameworks compute it: its rounding decides which neighbour is nearest. */
static float source_of(int transform, const kiln_sampled_axis *axis, float at) {
  const float input = (float)axis->input, output = (float)axis->output, last = input - 1;
  const float centred = (at + 0.5f) / axis->scale;
  switch (transform) {
    case SYMMETRIC:
      return last / 2 + (at - (output - 1) / 2) / axis->scale;
    case PYTORCH:
      return output > 1 ? centred - 0.5f : 0;
    case ALIGN_CORNERS:
      return output > 1 ? at * last / (output - 1) : 0;
    case ASYMMETRIC:
      return at / axis->scale;
    case TF_NEAREST:
      return centred;
    case CROP:
      if (output <= 1) return 0.5f * (axis->roi_begin + axis->roi_end) * last;
      return axis->roi_begin * last + at * (axis->roi_end - axis->roi_begin) * last / (output - 1);
    default:
      return centred - 0.5f;
  }
}

static double nearest(int rounding, float scale, double x) {
  switch (rounding) {
    case SIMPLE: /* OpenVINO's */
      return scale < 1 ? ceil(x) : floor(x);
    case PREFER_FLOOR:
      return ceil(x - 0.5);
    case PREFER_CEIL:
      return floor(x + 0.5);
    case FLOOR:
      return floor(x);
    default:
      return ceil(x);
  }
}

static size_t clamp_index(double index, size_t size) {
  return index > 0 ? (size_t)fmin(index, (double)(size - 1)) : 0;
}

/* `stretch` is how much wider than usual the filter is. */
static void weigh(const kiln_sampling *sampling, const kiln_sampled_axis *axis, size_t at, double x,
                  double stretch) {
  size_t *sources = axis->sources + at * axis->taps;
  float *weights = axis->weights + at * axis->taps;
  const double first = floor(x) + 1 - (double)axis->taps / 2;
  double total = 0;
  for (size_t t = 0; t < axis->taps; t++) {
    const double index = first + (double)t;
    const bool dropped = sampling->exclude_outside && (index < 0 || index >= (double)axis->input);
    const double weight =
        dropped ? 0
                : kiln_filter_weight(sampling->filter, sampling->cubic_a, (index - x) / stretch);
    sources[t] = clamp_index(index, axis->input);
    weights[t] = (float)weight;
    total += weight;
  }
  for (size_t t = 0; t < axis->taps && total != 0; t++) weights[t] = (float)(weights[t] / total);
}

kiln_status *kiln_sample_axis(const kiln_sampling *sampling, kiln_arena *arena,
                              kiln_sampled_axis *axis) {
  axis->unchanged =
      axis->input == axis->output && axis->scale == 1 && axis->roi_begin == 0 && axis->roi_end == 1;
  const bool blends = !axis->unchanged && sampling->filter != KILN_FILTER_NEAREST;
  const double stretch = sampling->antialias && axis->scale < 1 ? 1.0 / axis->scale : 1;
  const double radius = sampling->filter == KILN_FILTER_CUBIC ? 2 : 1;
  axis->taps = blends ? 2 * (size_t)ceil(radius * stretch) : 1;

  size_t entries;
  if (!kiln_size_mul(axis->output, axis->taps, &entries)) return kiln_out_of_memory();
  axis->sources = kiln_arena_try_alloc(arena, entries, sizeof(size_t));
  axis->weights = kiln_arena_try_alloc(arena, entries, sizeof(float));
  axis->outside = kiln_arena_try_alloc(arena, axis->output, sizeof(bool));
  if (!axis->sources || !axis->weights || !axis->outside) return kiln_out_of_memory();

  for (size_t at = 0; at < axis->output; at++) {
    const double x = axis->unchanged ? (double)at : source_of(sampling->transform, axis, (float)at);
    axis->outside[at] = sampling->crops && !(x >= 0 && x <= (double)(axis->input - 1));
    if (blends) {
      weigh(sampling, axis, at, sampling->grid > 0 ? rint(x * sampling->grid) / sampling->grid : x,
            stretch);
    } else {
      axis->sources[at] = clamp_index(nearest(sampling->rounding, axis->scale, x), axis->input);
      axis->weights[at] = 1;
    }
  }
  return NULL;
}

size_t kiln_tap_count(const kiln_sampled_axis *axes, int rank) {
  size_t taps = 1;
  for (int a = 0; a < rank; a++) taps *= axes[a].taps;
  return taps;
}

kiln_sample kiln_sample_at(const kiln_sampled_axis *axes, int rank, size_t output, size_t tap) {
  kiln_sample result = {.weight = 1};
  size_t stride = 1;
  for (int a = rank - 1; a >= 0; a--) {
    const kiln_sampled_axis *axis = &axes[a];
    const size_t at = output % axis->output, index = at * axis->taps + tap % axis->taps;
    result.source += axis->sources[index] * stride;
    result.weight *= axis->weights[index];
    result.outside |= axis->outside[at];
    stride *= axis->input;
    output /= axis->output;
    tap /= axis->taps;
  }
  return result;
}
