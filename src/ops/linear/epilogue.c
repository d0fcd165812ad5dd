#include "ops/linear/epilogue.h"

#include "ops/window.h"

kiln_status *kiln_linear_infer_type(const kiln_infer *infer, bool integers) {
  const kiln_type type = infer->in[0]->type;
  const bool plain = kiln_fused_activation(infer->node).kind == KILN_ACTIVATION_NONE;
  if (!kiln_type_is_float(type) && !(integers && plain && kiln_type_is_integer(type)))
    return kiln_invalid("input 0 is %s, expected a %s type", kiln_type_name(type),
                        integers && plain ? "numeric" : "floating-point");
  for (int i = 1; i < infer->node->input_count; i++)
    if (infer->in[i] && infer->in[i]->type != type)
      return kiln_invalid("input %d is %s, expected %s as input 0 is", i,
                          kiln_type_name(infer->in[i]->type), kiln_type_name(type));
  infer->out[0].type = type;
  return NULL;
}

kiln_status *kiln_linear_check_list(const kiln_infer *infer, int index, const char *name,
                                    kiln_dim length) {
  const kiln_fact *list = kiln_infer_input(infer, index);
  if (!list || (list->shape.rank == 1 && !kiln_dim_conflict(list->shape.dims[0], length)))
    return NULL;
  return kiln_invalid("the %s is %s, expected [%s]", name, kiln_shape_label(&list->shape).text,
                      kiln_dim_label(length).text);
}

kiln_status *kiln_epilogue_infer(const kiln_infer *infer, kiln_dim channels) {
  KILN_TRY(kiln_linear_check_list(infer, KILN_BIAS_INPUT, "bias", channels));
  const kiln_fact *residual = kiln_infer_input(infer, KILN_RESIDUAL_INPUT);
  if (!residual) return NULL;
  const kiln_shape *shape = &infer->out[0].shape;
  bool fits = residual->shape.rank == shape->rank;
  for (int axis = 0; fits && axis < shape->rank; axis++)
    fits = !kiln_dim_conflict(residual->shape.dims[axis], shape->dims[axis]);
  if (fits) return NULL;
  return kiln_invalid("the tensor that is added to the result is %s, expected %s",
                      kiln_shape_label(&residual->shape).text, kiln_shape_label(shape).text);
}

void kiln_epilogue_store(const kiln_call *call, kiln_activation activation, size_t index,
                         size_t channel, double sum) {
  const kiln_view *bias = kiln_call_input(call, KILN_BIAS_INPUT);
  const kiln_view *residual = kiln_call_input(call, KILN_RESIDUAL_INPUT);
  const kiln_type type = call->out[0].type;
  if (bias) sum += kiln_load_real(type, bias->data, channel);
  if (residual) sum += kiln_load_real(type, residual->data, index);
  kiln_store_real(type, call->out[0].data, index, kiln_activation_reference(activation, sum));
}

bool kiln_linear_is_tuned(const kiln_planning *planning, kiln_step *step) {
  const kiln_call *call = &planning->call;
  if (call->out[0].type != KILN_FLOAT32)
    step->reason = "only float32 has a tuned kernel";
  else if ((call->node->op->flags & KILN_OP_CHANNELS_LAST) && !kiln_channels_last(call->node))
    step->reason = "the channels are not last, as the input's rank was unknown at load";
  else if (kiln_view_count(&call->in[0]) == 0 || kiln_view_count(&call->in[1]) == 0)
    step->reason = "an input is empty";
  return !step->reason;
}

void kiln_epilogue_plan(kiln_step *step) {
  step->pitched_inputs = KILN_INPUT(0) | KILN_INPUT(KILN_RESIDUAL_INPUT);
  step->pitched_outputs = true;
  step->in_place_inputs = KILN_INPUT(KILN_RESIDUAL_INPUT);
}

kiln_output kiln_epilogue_output(const kiln_call *call, kiln_activation activation) {
  const kiln_view *bias = kiln_call_input(call, KILN_BIAS_INPUT);
  const kiln_view *residual = kiln_call_input(call, KILN_RESIDUAL_INPUT);
  return (kiln_output){
      .data = call->out[0].data,
      .pitch = call->out[0].pitch,
      .bias = bias ? bias->data : NULL,
      .residual = residual ? residual->data : NULL,
      .residual_pitch = residual ? residual->pitch : 0,
      .activation = activation,
  };
}
