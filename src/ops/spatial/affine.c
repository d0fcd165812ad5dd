/* Affine, and BatchNormalization, which passes turn into it. */
#include "ops/spatial/affine.h"

#include <math.h>
#include <string.h>

#include "kernels/math.h"
#include "kernels/spatial.h"
#include "ops/activation.h"
#include "ops/batch.h"
#include "ops/registry.h"
#include "ops/spatial/image.h"

static kiln_status *affine_infer(const kiln_infer *infer) {
  static const char *const names[] = {"X", "scale", "B", "input_mean", "input_var"};
  if (kiln_attr_int(infer->node, "training_mode", 0))
    return kiln_unsupported("'training_mode' is set: export the model in evaluation mode");
  KILN_TRY(kiln_infer_like_image(infer, 2));
  for (int i = 1; i < infer->node->input_count; i++)
    KILN_TRY(kiln_check_float_list(infer, i, names[i], kiln_infer_channels(infer)));
  return NULL;
}

static double entry(const kiln_view *list, size_t index) {
  return kiln_load_real(list->type, list->data, index);
}

static kiln_status *affine_reference(const kiln_call *call) {
  const kiln_node *node = call->node;
  const kiln_view *in = call->in;
  const kiln_image image = kiln_image_of(node, &in[0]);
  const kiln_activation activation = kiln_fused_activation(node);
  const double epsilon = kiln_attr_float(node, "epsilon", 1e-5f);
  for (size_t i = 0, count = kiln_view_count(&in[0]); i < count; i++) {
    const size_t c = i / image.strides.channel % image.channels;
    double x = entry(&in[0], i);
    if (node->op == &kiln_op_batch_normalization)
      x = (x - entry(&in[3], c)) / sqrt(entry(&in[4], c) + epsilon);
    const double y = kiln_activation_reference(activation, x * entry(&in[1], c) + entry(&in[2], c));
    kiln_store_real(in[0].type, call->out[0].data, i, y);
  }
  return NULL;
}

static void run_activated(const kiln_kernels *kernels, kiln_affine_run run,
                          kiln_activation activation) {
  const bool clamp = activation.kind == KILN_ACTIVATION_CLAMP;
  run.low = clamp ? activation.alpha : -INFINITY;
  run.high = clamp ? activation.beta : INFINITY;
  kernels->spatial->affine(&run);
  if (clamp || activation.kind == KILN_ACTIVATION_NONE) return;
  kernels->math->activate(&activation, run.pixels, run.channels, run.y, run.y_pitch, run.y,
                          run.y_pitch);
}

/* Dense pixels of up to NARROW channels would leave vectors part empty, so GANG of them pass as one
 * wide pixel. */
enum { NARROW = 15, GANG = 16 };

void kiln_affine_rows(const kiln_tile *tile, kiln_range rows, const float *scale,
                      const float *shift, kiln_activation activation) {
  const kiln_view *x = &tile->call->in[0], *y = &tile->call->out[0];
  const size_t channels = kiln_view_columns(x);
  kiln_affine_run run = {
      .pixels = rows.end - rows.begin,
      .channels = channels,
      .x = (const float *)x->data + rows.begin * x->pitch,
      .x_pitch = x->pitch,
      .scale = scale,
      .shift = shift,
      .y = (float *)y->data + rows.begin * y->pitch,
      .y_pitch = y->pitch,
  };
  if (channels <= NARROW && x->pitch == channels && y->pitch == channels) {
    float scales[NARROW * GANG], shifts[NARROW * GANG];
    for (size_t i = 0; i < GANG; i++) {
      memcpy(scales + i * channels, scale, channels * sizeof(float));
      memcpy(shifts + i * channels, shift, channels * sizeof(float));
    }
    kiln_affine_run wide = run;
    wide.pixels /= GANG;
    wide.channels = wide.x_pitch = wide.y_pitch = channels * GANG;
    wide.scale = scales;
    wide.shift = shifts;
    run_activated(tile->kernels, wide, activation);
    run.pixels %= GANG;
    run.x += wide.pixels * wide.channels;
    run.y += wide.pixels * wide.channels;
  }
  run_activated(tile->kernels, run, activation);
}

static void affine_pixels(const kiln_tile *tile, kiln_range pixels) {
  const kiln_view *in = tile->call->in;
  kiln_affine_rows(tile, pixels, in[1].data, in[2].data, *(const kiln_activation *)tile->params);
}

static kiln_status *pixels_tile(const kiln_tile *tile) {
  affine_pixels(tile, kiln_tile_range(tile, kiln_view_rows(tile->call->in)));
  return NULL;
}

static kiln_status *planes_tile(const kiln_tile *tile) {
  const kiln_view *in = tile->call->in;
  const kiln_image image = kiln_image_of(tile->call->node, &in[0]);
  const kiln_range planes = kiln_tile_range(tile, image.batch * image.channels);
  for (size_t plane = planes.begin; plane < planes.end;) {
    const size_t c = plane % image.channels;
    const kiln_affine_run run = {
        .pixels = KILN_MIN(image.channels - c, planes.end - plane),
        .channels = image.pixels,
        .x = (const float *)in[0].data + plane * image.pixels,
        .x_pitch = image.pixels,
        .scale = (const float *)in[1].data + c,
        .shift = (const float *)in[2].data + c,
        .planar = true,
        .y = (float *)tile->call->out[0].data + plane * image.pixels,
        .y_pitch = image.pixels,
    };
    run_activated(tile->kernels, run, *(const kiln_activation *)tile->params);
    plane += run.pixels;
  }
  return NULL;
}

static kiln_status *affine_plan(const kiln_planning *planning, kiln_step *step) {
  const kiln_call *call = &planning->call;
  const kiln_view *x = &call->in[0];
  const kiln_activation activation = kiln_fused_activation(call->node);
  const bool planar = kiln_channel_axis(call->node, x->rank) != x->rank - 1;
  const size_t items = planar ? kiln_view_span(x, 0, 2) : kiln_view_rows(x);
  step->kernel = planar ? "affine_planar" : "affine";
  step->params = kiln_arena_copy(planning->arena, &activation, sizeof activation);
  step->phases[0] =
      (kiln_phase){planar ? planes_tile : pixels_tile,
                   kiln_tile_count(planning, items, (double)kiln_view_count(x) * 0.1)};
  step->run_pixels = planar ? NULL : affine_pixels;
  step->pitched_inputs = planar ? 0 : KILN_INPUT(0);
  step->pitched_outputs = !planar;
  step->in_place_inputs = KILN_INPUT(0);
  return NULL;
}

const kiln_op kiln_op_affine = {
    .name = "Affine",
    .min_inputs = 3,
    .max_inputs = 3,
    .flags = KILN_OP_CHANNELS_LAST | KILN_OP_INTERNAL,
    .attrs = KILN_ATTRS({"channels_last", KILN_ATTR_INT}, KILN_ACTIVATION_ATTRS),
    .infer = affine_infer,
    .reference = affine_reference,
    .plan = affine_plan,
    .batch = kiln_batch_images,
};

const kiln_op kiln_op_batch_normalization = {
    .name = "BatchNormalization",
    .min_inputs = 5,
    .max_inputs = 5,
    .flags = KILN_OP_CHANNELS_LAST,
    .attrs = KILN_ATTRS({"channels_last", KILN_ATTR_INT}, {"epsilon", KILN_ATTR_FLOAT},
                        {"momentum", KILN_ATTR_FLOAT}, {"training_mode", KILN_ATTR_INT}),
    .infer = affine_infer,
    .reference = affine_reference,
    .batch = kiln_batch_images,
};
