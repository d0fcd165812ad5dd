#include "ops/spatial/image.h"

kiln_image kiln_image_of(const kiln_node *node, const kiln_view *view) {
  const int first = kiln_first_spatial_axis(node);
  return (kiln_image){
      .batch = (size_t)view->shape[0],
      .channels = (size_t)view->shape[kiln_channel_axis(node, view->rank)],
      .pixels = kiln_view_span(view, first, first + view->rank - 2),
      .strides = kiln_image_strides_of(node, view),
  };
}

kiln_status *kiln_infer_like_image(const kiln_infer *infer, int least_rank) {
  const kiln_fact *x = infer->in[0];
  if (!kiln_type_is_float(x->type))
    return kiln_invalid("the input is %s, expected a float type", kiln_type_name(x->type));
  if (x->shape.rank < least_rank)
    return kiln_invalid("the input is %s, expected at least %d axes",
                        kiln_shape_label(&x->shape).text, least_rank);
  infer->out[0].type = x->type;
  infer->out[0].shape = x->shape;
  return NULL;
}

kiln_dim kiln_infer_channels(const kiln_infer *infer) {
  const kiln_shape *shape = &infer->in[0]->shape;
  return shape->dims[kiln_channel_axis(infer->node, shape->rank)];
}

kiln_status *kiln_check_float_list(const kiln_infer *infer, int index, const char *name,
                                   kiln_dim length) {
  const kiln_fact *list = infer->in[index];
  if (kiln_type_is_float(list->type) && list->shape.rank == 1 &&
      !kiln_dim_conflict(list->shape.dims[0], length))
    return NULL;
  return kiln_invalid("'%s' is %s %s, expected a float type and [%s]", name,
                      kiln_type_name(list->type), kiln_shape_label(&list->shape).text,
                      kiln_dim_label(length).text);
}

bool kiln_plan_float_pixels(const kiln_planning *planning, kiln_step *step) {
  const kiln_call *call = &planning->call;
  for (int i = 0; i < call->node->input_count; i++)
    if (call->in[i].type != KILN_FLOAT32) step->reason = "only float32 is tuned";
  if (kiln_channel_axis(call->node, call->in[0].rank) != call->in[0].rank - 1)
    step->reason = "only channels-last images are tuned";
  return !step->reason;
}
