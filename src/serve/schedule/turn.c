#include "serve/schedule/turn.h"

#include <inttypes.h>
#include <string.h>

#include "base/type.h"
#include "serve/datatype.h"
#include "serve/schedule/sequence_id.h"
#include "serve/tensors.h"

static kiln_status *write_id(kiln_inference *inference, kiln_tensor *tensor) {
  kiln_sequence_mark *mark = &inference->sequence;
  const bool wants_text = tensor->type == KILN_STRING;
  if (wants_text != (mark->text.size > 0))
    return kiln_invalid("sequence id %s is a %s, but model '%s' takes it as %s in input '%s'",
                        kiln_sequence_label(mark).text, wants_text ? "number" : "string",
                        inference->served->name, kiln_datatype_name(tensor->type), tensor->name);
  if (wants_text) {
    tensor->data = &mark->text;
    return NULL;
  }
  const size_t bits = 8 * tensor->bytes - kiln_type_is_signed_integer(tensor->type);
  if (bits < 64 && mark->number >> bits)
    return kiln_invalid(
        "sequence id %" PRIu64 " does not fit input '%s' of model '%s', which is %s", mark->number,
        tensor->name, inference->served->name, kiln_datatype_name(tensor->type));
  tensor->data = KILN_NEW(inference->arena, uint64_t, 1);
  kiln_store_integer(tensor->type, tensor->data, 0, (int64_t)mark->number);
  return NULL;
}

static kiln_status *write_control(kiln_inference *inference, const kiln_control *control,
                                  kiln_tensor *tensor) {
  *tensor = control->tensor;
  bool flag = true; /* READY: a batch has no empty rows */
  switch (control->kind) {
    case KILN__SEQUENCE_BATCHING__CONTROL__KIND__CONTROL_SEQUENCE_CORRID:
      return write_id(inference, tensor);
    case KILN__SEQUENCE_BATCHING__CONTROL__KIND__CONTROL_SEQUENCE_START:
      flag = inference->sequence.start;
      break;
    case KILN__SEQUENCE_BATCHING__CONTROL__KIND__CONTROL_SEQUENCE_END:
      flag = inference->sequence.end;
      break;
    default:
      break;
  }
  if (flag) tensor->data = (char *)tensor->data + tensor->bytes;
  return NULL;
}

/* The client may have asked for it too. */
static const kiln_tensor *want_output(kiln_ticket *ticket, const char *name) {
  size_t i = 0;
  while (i < ticket->output_count && strcmp(ticket->outputs[i].name, name) != 0) i++;
  if (i == ticket->output_count) ticket->outputs[ticket->output_count++].name = name;
  return &ticket->outputs[i];
}

static kiln_tensor *extended(kiln_arena *arena, const kiln_tensor *tensors, size_t count,
                             size_t more) {
  return memcpy(KILN_NEW(arena, kiln_tensor, count + more), tensors, count * sizeof *tensors);
}

kiln_status *kiln_turn_prepare(kiln_turn *turn, const kiln_hidden *hidden,
                               kiln_inference *inference) {
  kiln_arena *arena = inference->arena;
  const kiln_ticket *given = &inference->ticket;
  const size_t added = hidden->control_count + hidden->state_count;
  kiln_tensor *inputs = extended(arena, given->inputs, given->input_count, added);
  *turn = (kiln_turn){
      hidden,
      inference,
      {.inputs = inputs,
       .input_count = given->input_count + added,
       .outputs = extended(arena, given->outputs, given->output_count, hidden->state_count),
       .output_count = given->output_count,
       .priority = given->priority,
       .deadline_ns = given->deadline_ns,
       .trace = given->trace},
      .state_inputs = inputs + given->input_count + hidden->control_count,
      .states = KILN_NEW(arena, const kiln_tensor *, hidden->state_count)};
  inference->stand_in = &turn->ticket;

  for (size_t i = 0; i < hidden->control_count; i++)
    KILN_TRY(write_control(inference, &hidden->controls[i], &inputs[given->input_count + i]));
  for (size_t i = 0; i < hidden->state_count; i++) {
    turn->state_inputs[i] = hidden->states[i].initial;
    turn->states[i] = want_output(&turn->ticket, hidden->states[i].output);
  }
  return NULL;
}

void kiln_turn_resume(kiln_turn *turn, const kiln_tensor *state) {
  memcpy(turn->state_inputs, state, turn->hidden->state_count * sizeof *state);
}

kiln_status *kiln_turn_keep(kiln_turn *turn, kiln_tensor **out) {
  const kiln_hidden *hidden = turn->hidden;
  *out = NULL;
  if (!hidden->state_count) return NULL;
  for (size_t i = 0; i < hidden->state_count; i++) {
    const kiln_tensor *made = turn->states[i];
    const kiln_state *state = &hidden->states[i];
    if (!kiln_pattern_admits(&state->shape, made->shape, made->rank))
      return kiln_errorf(KILN_INTERNAL, "the model gave state '%s' shape %s, but '%s' takes %s",
                         state->output, kiln_dims_label(made->shape, made->rank).text,
                         state->initial.name, kiln_pattern_label(&state->shape).text);
    turn->state_inputs[i] = *made;
    turn->state_inputs[i].name = state->initial.name;
  }
  *out = kiln_tensors_clone(turn->state_inputs, hidden->state_count);
  return *out ? NULL : kiln_out_of_memory();
}
