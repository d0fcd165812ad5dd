/* Local response normalization across channels. */
#include <math.h>

#include "kernels/spatial.h"
#include "ops/batch.h"
#include "ops/registry.h"
#include "ops/spatial/image.h"

static kiln_status *lrn_infer(const kiln_infer *infer) {
  const int64_t size = kiln_attr_int(infer->node, "size", 0);
  if (size < 1) return kiln_invalid("'size' is %lld, expected at least 1", (long long)size);
  return kiln_infer_like_image(infer, 2);
}

static kiln_lrn_params params_of(const kiln_call *call) {
  const kiln_node *node = call->node;
  const size_t channels = kiln_image_of(node, &call->in[0]).channels;
  const size_t size = (size_t)kiln_attr_int(node, "size", 0);
  return (kiln_lrn_params){
      .channels = channels,
      .before = KILN_MIN((size - 1) / 2, channels),
      .after = KILN_MIN(size / 2, channels),
      .bias = kiln_attr_float(node, "bias", 1),
      .gain = kiln_attr_float(node, "alpha", 1e-4f) / (float)size,
      .beta = kiln_attr_float(node, "beta", 0.75f),
  };
}

static kiln_status *lrn_reference(const kiln_call *call) {
  const kiln_view *x = &call->in[0];
  const kiln_lrn_params params = params_of(call);
  const kiln_image image = kiln_image_of(call->node, x);
  const size_t stride = image.strides.channel;
  for (size_t pixel = 0; pixel < image.batch * image.pixels; pixel++) {
    const size_t first =
        kiln_image_index(image.strides, pixel / image.pixels, 0, pixel % image.pixels);
    for (size_t c = 0; c < params.channels; c++) {
      const size_t end = KILN_MIN(c + params.after + 1, params.channels), at = first + c * stride;
      double sum = 0;
      for (size_t k = c - KILN_MIN(c, params.before); k < end; k++) {
        const double neighbour = kiln_load_real(x->type, x->data, first + k * stride);
        sum += neighbour * neighbour;
      }
      const double divisor = pow(params.bias + params.gain * sum, params.beta);
      kiln_store_real(x->type, call->out[0].data, at,
                      kiln_load_real(x->type, x->data, at) / divisor);
    }
  }
  return NULL;
}

static kiln_status *lrn_tile(const kiln_tile *tile) {
  const kiln_view *x = &tile->call->in[0], *y = &tile->call->out[0];
  const kiln_range rows = kiln_tile_range(tile, kiln_view_rows(x));
  for (size_t row = rows.begin; row < rows.end; row++)
    tile->kernels->spatial->lrn(tile->params, (const float *)x->data + row * x->pitch,
                                (float *)y->data + row * y->pitch, tile->scratch);
  return NULL;
}

static kiln_status *lrn_plan(const kiln_planning *planning, kiln_step *step) {
  if (!kiln_plan_float_pixels(planning, step)) return NULL;
  const kiln_view *x = &planning->call.in[0];
  const kiln_lrn_params params = params_of(&planning->call);
  step->kernel = "lrn";
  step->params = kiln_arena_copy(planning->arena, &params, sizeof params);
  step->phases[0] = (kiln_phase){
      lrn_tile, kiln_tile_count(planning, kiln_view_rows(x), (double)kiln_view_count(x) * 0.6)};
  step->scratch_bytes = (params.before + params.channels + params.after) * sizeof(float);
  step->pitched_inputs = step->in_place_inputs = KILN_INPUT(0);
  step->pitched_outputs = true;
  return NULL;
}

const kiln_op kiln_op_lrn = {
    .name = "LRN",
    .min_inputs = 1,
    .max_inputs = 1,
    .flags = KILN_OP_CHANNELS_LAST,
    .attrs = KILN_ATTRS({"channels_last", KILN_ATTR_INT}, {"size", KILN_ATTR_INT},
                        {"alpha", KILN_ATTR_FLOAT}, {"beta", KILN_ATTR_FLOAT},
                        {"bias", KILN_ATTR_FLOAT}),
    .infer = lrn_infer,
    .reference = lrn_reference,
    .plan = lrn_plan,
    .batch = kiln_batch_images,
};
