#include "ops/linear/conv.h"

#include <math.h>

#include "ops/batch.h"
#include "ops/linear/epilogue.h"
#include "ops/registry.h"
#include "ops/window.h"

static kiln_status *conv_infer(const kiln_infer *infer) {
  const kiln_shape *x = &infer->in[0]->shape, *w = &infer->in[1]->shape;
  kiln_shape *out = &infer->out[0].shape;
  KILN_TRY(kiln_linear_infer_type(infer, false));
  KILN_TRY(kiln_window_infer(infer, x, w, out));

  const int axis = kiln_channel_axis(infer->node, x->rank);
  const int64_t groups = kiln_attr_int(infer->node, "group", 1);
  if (groups < 1 || (kiln_dim_known(w->dims[0]) && w->dims[0].value % groups))
    return kiln_invalid("'group' is %lld, which does not divide the %s output channels",
                        (long long)groups, kiln_dim_label(w->dims[0]).text);
  const kiln_dim channels = kiln_dim_mul(infer->symbols, w->dims[1], kiln_dim_of(groups));
  if (kiln_dim_conflict(x->dims[axis], channels))
    return kiln_invalid("the input has %s channels, expected %s",
                        kiln_dim_label(x->dims[axis]).text, kiln_dim_label(channels).text);
  out->dims[axis] = w->dims[0];

  if (!kiln_infer_input(infer, KILN_SCALE_INPUT) != !kiln_infer_input(infer, KILN_SHIFT_INPUT))
    return kiln_invalid("an input scale and an input shift go together");
  KILN_TRY(kiln_linear_check_list(infer, KILN_SCALE_INPUT, "input scale", channels));
  KILN_TRY(kiln_linear_check_list(infer, KILN_SHIFT_INPUT, "input shift", channels));
  return kiln_epilogue_infer(infer, w->dims[0]);
}

static kiln_conv conv_of(const kiln_call *call) {
  const kiln_view *weights = &call->in[1];
  const size_t groups = (size_t)kiln_attr_int(call->node, "group", 1);
  return (kiln_conv){
      .window = kiln_window_of(call, weights),
      .groups = groups,
      .channels = (size_t)weights->shape[1],
      .columns = (size_t)weights->shape[0] / groups,
      .prologue = kiln_call_input(call, KILN_SCALE_INPUT) != NULL,
      .floor = kiln_attr_int(call->node, "input_relu", 0) ? 0 : -INFINITY,
      .activation = kiln_fused_activation(call->node),
  };
}

static double read_input(const kiln_call *call, const kiln_conv *conv, size_t index,
                         size_t channel) {
  const kiln_type type = call->in[0].type;
  const double x = kiln_load_real(type, call->in[0].data, index);
  if (!conv->prologue) return x;
  const double y = x * kiln_load_real(type, call->in[KILN_SCALE_INPUT].data, channel) +
                   kiln_load_real(type, call->in[KILN_SHIFT_INPUT].data, channel);
  return y < conv->floor ? conv->floor : y;
}

static double reference_sum(const kiln_call *call, const kiln_conv *conv, kiln_image_strides in,
                            size_t image, size_t filter, size_t pixel) {
  const kiln_view *weights = &call->in[1];
  const size_t taps = kiln_window_tap_count(&conv->window);
  const size_t first = filter / conv->columns * conv->channels;
  double sum = 0;
  /* Without channels the weights are empty, and nothing bounds their taps. */
  for (size_t tap = 0; conv->channels && tap < taps; tap++) {
    size_t source;
    if (!kiln_window_locate(&conv->window, pixel, tap, &source)) continue;
    for (size_t c = 0; c < conv->channels; c++)
      sum +=
          read_input(call, conv, kiln_image_index(in, image, first + c, source), first + c) *
          kiln_load_real(weights->type, weights->data, (filter * conv->channels + c) * taps + tap);
  }
  return sum;
}

static kiln_status *conv_reference(const kiln_call *call) {
  const kiln_conv conv = conv_of(call);
  const kiln_image_strides in = kiln_image_strides_of(call->node, &call->in[0]);
  const kiln_image_strides out = kiln_image_strides_of(call->node, &call->out[0]);
  for (size_t image = 0; image < conv.window.batch; image++)
    for (size_t filter = 0; filter < conv.groups * conv.columns; filter++)
      for (size_t pixel = 0; pixel < kiln_window_outputs(&conv.window); pixel++)
        kiln_epilogue_store(call, conv.activation, kiln_image_index(out, image, filter, pixel),
                            filter, reference_sum(call, &conv, in, image, filter, pixel));
  return NULL;
}

kiln_patches kiln_conv_patches(const kiln_conv *conv, const kiln_call *call, size_t group) {
  const size_t first = group * conv->channels;
  kiln_patches patches = {
      .window = &conv->window,
      .image = (const float *)call->in[0].data + first,
      .pitch = call->in[0].pitch,
      .channels = conv->channels,
  };
  if (conv->prologue) {
    patches.scale = (const float *)call->in[KILN_SCALE_INPUT].data + first;
    patches.shift = (const float *)call->in[KILN_SHIFT_INPUT].data + first;
    patches.floor = conv->floor;
  }
  return patches;
}

static kiln_status *conv_plan(const kiln_planning *planning, kiln_step *step) {
  const kiln_call *call = &planning->call;
  const kiln_conv conv = conv_of(call);
  step->multiply_adds = (uint64_t)kiln_view_count(&call->out[0]) * conv.channels *
                        kiln_window_tap_count(&conv.window);
  if (!kiln_linear_is_tuned(planning, step)) return NULL;

  kiln_epilogue_plan(step);
  KILN_TRY(kiln_conv_plan_winograd(planning, &conv, step));
  if (!step->kernel) KILN_TRY(kiln_conv_plan_depthwise(planning, &conv, step));
  if (!step->kernel && !step->reason) KILN_TRY(kiln_conv_plan_line(planning, &conv, step));
  return step->kernel ? NULL : kiln_conv_plan_direct(planning, &conv, step);
}

static bool conv_batch(const kiln_batching *b) {
  return kiln_batch_images(b) && kiln_batch_along(b, KILN_RESIDUAL_INPUT, 0);
}

const kiln_op kiln_op_conv = {
    .name = "Conv",
    .min_inputs = 2,
    .max_inputs = 6,
    .flags = KILN_OP_CHANNELS_LAST,
    .attrs = KILN_ATTRS(KILN_WINDOW_ATTRS, KILN_ACTIVATION_ATTRS, {"group", KILN_ATTR_INT},
                        {"input_relu", KILN_ATTR_INT}),
    .infer = conv_infer,
    .reference = conv_reference,
    .plan = conv_plan,
    .batch = conv_batch,
};
