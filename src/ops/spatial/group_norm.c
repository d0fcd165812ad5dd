/* GroupNormalization, and InstanceNormalization, which has a group per channel. */
#include <math.h>

#include "kernels/spatial.h"
#include "ops/activation.h"
#include "ops/batch.h"
#include "ops/registry.h"
#include "ops/spatial/affine.h"
#include "ops/spatial/image.h"

static kiln_status *group_norm_infer(const kiln_infer *infer) {
  KILN_TRY(kiln_infer_like_image(infer, 2));
  const kiln_dim channels = kiln_infer_channels(infer);
  if (infer->node->op == &kiln_op_group_normalization) {
    const int64_t groups = kiln_attr_int(infer->node, "num_groups", 0);
    if (groups < 1 || (kiln_dim_known(channels) && channels.value % groups))
      return kiln_invalid("'num_groups' is %lld, expected a divisor of the %s channels",
                          (long long)groups, kiln_dim_label(channels).text);
  }
  KILN_TRY(kiln_check_float_list(infer, 1, "scale", channels));
  return kiln_check_float_list(infer, 2, "bias", channels);
}

typedef struct norm_params {
  kiln_image image;
  size_t group_size; /* in channels */
  double epsilon;
  kiln_activation activation;
  size_t chunk, chunks; /* the tuned step measures an image in `chunks` runs of `chunk` pixels */
} norm_params;

static norm_params params_of(const kiln_call *call) {
  const kiln_image image = kiln_image_of(call->node, &call->in[0]);
  const size_t groups = (size_t)kiln_attr_int(call->node, "num_groups", (int64_t)image.channels);
  const size_t chunk = KILN_MIN(KILN_MAX(16384 / image.channels, 32), 256);
  return (norm_params){image,
                       image.channels / groups,
                       kiln_attr_float(call->node, "epsilon", 1e-5f),
                       kiln_fused_activation(call->node),
                       chunk,
                       kiln_div_up(image.pixels, chunk)};
}

static void normalize_group(const kiln_call *call, const norm_params *params, size_t n,
                            size_t first) {
  const kiln_view *x = &call->in[0], *scale = &call->in[1], *bias = &call->in[2];
  const size_t pixels = params->image.pixels, count = params->group_size * pixels;
  double mean = 0, variance = 0;
  for (int pass = 0; pass < 3; pass++)
    for (size_t i = 0; i < count; i++) {
      const size_t c = first + i / pixels;
      const size_t at = kiln_image_index(params->image.strides, n, c, i % pixels);
      const double value = kiln_load_real(x->type, x->data, at);
      if (pass == 0) {
        mean += value / (double)count;
      } else if (pass == 1) {
        variance += (value - mean) * (value - mean) / (double)count;
      } else {
        const double y = (value - mean) / sqrt(variance + params->epsilon) *
                             kiln_load_real(scale->type, scale->data, c) +
                         kiln_load_real(bias->type, bias->data, c);
        kiln_store_real(x->type, call->out[0].data, at,
                        kiln_activation_reference(params->activation, y));
      }
    }
}

static kiln_status *group_norm_reference(const kiln_call *call) {
  const norm_params params = params_of(call);
  for (size_t n = 0; n < params.image.batch; n++)
    for (size_t first = 0; first < params.image.channels; first += params.group_size)
      normalize_group(call, &params, n, first);
  return NULL;
}

/* The workspace holds, per image, lists of a float per channel: its scale, its shift, then each
 * chunk's sums and squares. Those are taken about the chunk's first pixel, so that a large mean
 * does not drown the variance. */
enum { SCALES, SHIFTS, MOMENTS };

static size_t lists_per_image(const norm_params *params) { return MOMENTS + 2 * params->chunks; }

static float *list_of(const kiln_tile *tile, size_t n, size_t list) {
  const norm_params *params = tile->params;
  return (float *)tile->workspace + (n * lists_per_image(params) + list) * params->image.channels;
}

static kiln_range chunk_rows(const norm_params *params, size_t n, size_t chunk) {
  const size_t begin = n * params->image.pixels + chunk * params->chunk;
  return (kiln_range){begin, KILN_MIN(begin + params->chunk, (n + 1) * params->image.pixels)};
}

static kiln_status *measure_tile(const kiln_tile *tile) {
  const norm_params *params = tile->params;
  const kiln_view *x = &tile->call->in[0];
  const kiln_range range = kiln_tile_range(tile, params->image.batch * params->chunks);
  for (size_t item = range.begin; item < range.end; item++) {
    const size_t n = item / params->chunks, chunk = item % params->chunks;
    const kiln_range rows = chunk_rows(params, n, chunk);
    const float *first = (const float *)x->data + rows.begin * x->pitch;
    float *sums = list_of(tile, n, MOMENTS + 2 * chunk);
    tile->kernels->spatial->moments(rows.end - rows.begin, params->image.channels, first, x->pitch,
                                    sums, sums + params->image.channels);
  }
  return NULL;
}

static void combine_group(const kiln_tile *tile, size_t n, kiln_range channels) {
  const norm_params *params = tile->params;
  const kiln_view *in = tile->call->in;
  const float *x = in[0].data, *gain = in[1].data, *bias = in[2].data;
  const double origin = x[chunk_rows(params, n, 0).begin * in[0].pitch + channels.begin];
  double sum = 0, square = 0;
  for (size_t chunk = 0; chunk < params->chunks; chunk++) {
    const kiln_range rows = chunk_rows(params, n, chunk);
    const double pixels = (double)(rows.end - rows.begin);
    const float *sums = list_of(tile, n, MOMENTS + 2 * chunk);
    const float *squares = sums + params->image.channels;
    for (size_t c = channels.begin; c < channels.end; c++) {
      const double center = x[rows.begin * in[0].pitch + c] - origin;
      sum += sums[c] + pixels * center;
      square += squares[c] + (2.0 * sums[c] + pixels * center) * center;
    }
  }
  const double count = (double)(params->group_size * params->image.pixels), mean = sum / count;
  const double variance = square / count - mean * mean;
  const double inverse = 1 / sqrt((variance < 0 ? 0 : variance) + params->epsilon);
  for (size_t c = channels.begin; c < channels.end; c++) {
    const float scale = (float)(gain[c] * inverse);
    list_of(tile, n, SCALES)[c] = scale;
    list_of(tile, n, SHIFTS)[c] = (float)(bias[c] - (origin + mean) * scale);
  }
}

static kiln_status *combine_tile(const kiln_tile *tile) {
  const norm_params *params = tile->params;
  const size_t size = params->group_size, groups = params->image.channels / size;
  const kiln_range range = kiln_tile_range(tile, params->image.batch * groups);
  for (size_t item = range.begin; item < range.end; item++) {
    const size_t first = item % groups * size;
    combine_group(tile, item / groups, (kiln_range){first, first + size});
  }
  return NULL;
}

static kiln_status *apply_tile(const kiln_tile *tile) {
  const norm_params *params = tile->params;
  const kiln_range range = kiln_tile_range(tile, params->image.batch * params->chunks);
  for (size_t item = range.begin; item < range.end; item++) {
    const size_t n = item / params->chunks;
    kiln_affine_rows(tile, chunk_rows(params, n, item % params->chunks), list_of(tile, n, SCALES),
                     list_of(tile, n, SHIFTS), params->activation);
  }
  return NULL;
}

static kiln_status *group_norm_plan(const kiln_planning *planning, kiln_step *step) {
  if (!kiln_plan_float_pixels(planning, step)) return NULL;
  const norm_params params = params_of(&planning->call);
  const size_t planes = params.image.batch * params.image.channels;
  if (!kiln_size_mul(planes * sizeof(float), lists_per_image(&params), &step->workspace_bytes))
    return kiln_out_of_memory();

  const size_t tiles = kiln_tile_count(planning, params.image.batch * params.chunks,
                                       (double)(planes * params.image.pixels) * 0.1);
  step->kernel = "group_norm";
  step->params = kiln_arena_copy(planning->arena, &params, sizeof params);
  step->phases[0] = (kiln_phase){measure_tile, tiles};
  step->phases[1] = (kiln_phase){combine_tile, kiln_tile_count(planning, planes / params.group_size,
                                                               (double)(planes * params.chunks))};
  step->phases[2] = (kiln_phase){apply_tile, tiles};
  step->pitched_inputs = step->in_place_inputs = KILN_INPUT(0);
  step->pitched_outputs = true;
  return NULL;
}

#define NORMALIZATION(op_name, ...)                                                            \
  {                                                                                            \
    .name = (op_name), .min_inputs = 3, .max_inputs = 3, .flags = KILN_OP_CHANNELS_LAST,       \
    .attrs = KILN_ATTRS({"channels_last", KILN_ATTR_INT}, KILN_ACTIVATION_ATTRS, __VA_ARGS__), \
    .infer = group_norm_infer, .reference = group_norm_reference, .plan = group_norm_plan,     \
    .batch = kiln_batch_images,                                                                \
  }

const kiln_op kiln_op_instance_normalization =
    NORMALIZATION("InstanceNormalization", {"epsilon", KILN_ATTR_FLOAT});
const kiln_op kiln_op_group_normalization =
    NORMALIZATION("GroupNormalization", {"epsilon", KILN_ATTR_FLOAT}, {"num_groups", KILN_ATTR_INT},
                  {"stash_type", KILN_ATTR_INT});
