#include "serve/config/hidden.h"

#include <string.h>

#include "base/memory.h"
#include "base/type.h"
#include "serve/binary.h"
#include "serve/datatype.h"
#include "serve/hint.h"
#include "serve/schedule/sequence.h"

typedef Kiln__SequenceBatching__Control control_block;
typedef Kiln__SequenceBatching__State state_block;

static const Kiln__SequenceBatching *batching_of(const kiln_config *config) {
  const Kiln__ModelConfig *written = config->written;
  return written->scheduler_case == KILN__MODEL_CONFIG__SCHEDULER_SEQUENCE_BATCHING
             ? written->sequence_batching
             : NULL;
}

static kiln_ports ports_of(kiln_arena *arena, const kiln_tensor_info *tensors, size_t count) {
  const kiln_ports ports = {KILN_NEW(arena, kiln_port, count), count};
  for (size_t i = 0; i < count; i++) ports.items[i] = kiln_port_of(&tensors[i]);
  return ports;
}

/* ---- Hiding ---- */

/* The model's inputs or outputs, of which `hidden` marks those that clients do not see. */
typedef struct side {
  const char *word;
  kiln_ports ports;
  bool *hidden;
} side;

static side side_of(kiln_arena *arena, const char *word, const kiln_tensor_info *tensors,
                    size_t count) {
  return (side){word, ports_of(arena, tensors, count), KILN_NEW(arena, bool, count)};
}

static kiln_status *hide(const kiln_config *config, side *s, const void *block, const char *name) {
  const kiln_port *port = kiln_ports_find(s->ports, name);
  if (!port)
    return kiln_config_error(config, block, "the model has no %s '%s'; %s", s->word, name,
                             kiln_ports_hint(s->ports, name).text);
  if (s->hidden[port - s->ports.items])
    return kiln_config_error(config, block, "sequence_batching names %s '%s' twice", s->word, name);
  s->hidden[port - s->ports.items] = true;
  return NULL;
}

static const kiln_tensor_info *visible(kiln_arena *arena, const side *s, size_t *count) {
  kiln_tensor_info *tensors = KILN_NEW(arena, kiln_tensor_info, s->ports.count);
  *count = 0;
  for (size_t i = 0; i < s->ports.count; i++)
    if (!s->hidden[i]) tensors[(*count)++] = *s->ports.items[i].tensor;
  return tensors;
}

kiln_status *kiln_sequence_signature(const kiln_config *config, const kiln_signature *whole,
                                     const kiln_signature **out) {
  const Kiln__SequenceBatching *batching = batching_of(config);
  *out = whole;
  if (!batching) return NULL;
  kiln_arena *arena = config->arena;
  side inputs = side_of(arena, "input", whole->inputs, whole->input_count);
  side outputs = side_of(arena, "output", whole->outputs, whole->output_count);
  for (size_t i = 0; i < batching->n_control_input; i++)
    KILN_TRY(hide(config, &inputs, batching->control_input[i], batching->control_input[i]->name));
  for (size_t i = 0; i < batching->n_state; i++) {
    KILN_TRY(hide(config, &inputs, batching->state[i], batching->state[i]->input_name));
    KILN_TRY(hide(config, &outputs, batching->state[i], batching->state[i]->output_name));
  }

  const Kiln__ModelConfig *written = config->written;
  for (size_t i = 0; i < written->n_input; i++) {
    const kiln_port *port = kiln_ports_find(inputs.ports, written->input[i]->name);
    if (port && inputs.hidden[port - inputs.ports.items])
      return kiln_config_error(config, written->input[i],
                               "input '%s' is supplied by sequence_batching; remove this block",
                               written->input[i]->name);
  }
  for (size_t i = 0; i < written->n_output; i++) {
    const kiln_port *port = kiln_ports_find(outputs.ports, written->output[i]->name);
    if (port) outputs.hidden[port - outputs.ports.items] = false;
  }

  kiln_signature *signature = kiln_arena_copy(arena, whole, sizeof *whole);
  signature->inputs = visible(arena, &inputs, &signature->input_count);
  /* A model that gives nothing but its state answers with that. */
  if (batching->n_state < whole->output_count || written->n_output)
    signature->outputs = visible(arena, &outputs, &signature->output_count);
  *out = signature;
  return NULL;
}

/* ---- Reading ---- */

typedef struct reader {
  const kiln_config *config;
  const kiln_interface *interface;
  kiln_ports inputs, outputs; /* all of the model's */
  kiln_hidden *hidden;
} reader;

static kiln_status *check_type(const reader *r, const void *block, const kiln_port *port,
                               Kiln__DataType written) {
  const Kiln__DataType actual = kiln_datatype_in_config(port->type);
  if (!written || written == actual) return NULL;
  const ProtobufCEnumDescriptor *types = &kiln__data_type__descriptor;
  return kiln_config_error(
      r->config, block, "'%s' is %s here, but %s in the model; write: data_type: %s", port->name,
      protobuf_c_enum_descriptor_get_value(types, (int)written)->name, kiln_type_name(port->type),
      protobuf_c_enum_descriptor_get_value(types, (int)actual)->name);
}

static kiln_status *read_flag(const reader *r, const control_block *block, kiln_tensor *tensor) {
  const char *field = NULL;
  size_t count = 0;
  if (tensor->type == KILN_INT32) {
    field = "int32_false_true: [0, 1]";
    count = block->n_int32_false_true;
    tensor->data = block->int32_false_true;
  } else if (tensor->type == KILN_FLOAT32) {
    field = "fp32_false_true: [0, 1]";
    count = block->n_fp32_false_true;
    tensor->data = block->fp32_false_true;
  } else if (tensor->type == KILN_BOOL) {
    field = "bool_false_true: [false, true]";
    count = block->n_bool_false_true;
    uint8_t *flags = tensor->data = KILN_NEW(r->config->arena, uint8_t, count);
    for (size_t i = 0; i < count; i++) flags[i] = block->bool_false_true[i] != 0;
  } else {
    return kiln_config_error(r->config, block,
                             "control input '%s' is %s in the model, but a flag must be int32, "
                             "float32 or bool",
                             tensor->name, kiln_type_name(tensor->type));
  }
  const size_t all =
      block->n_int32_false_true + block->n_fp32_false_true + block->n_bool_false_true;
  if (count == 2 && all == 2) return NULL;
  return kiln_config_error(r->config, block,
                           "control input '%s' is %s in the model, and needs one value for false "
                           "and one for true; write: %s",
                           tensor->name, kiln_type_name(tensor->type), field);
}

static kiln_status *read_control(const reader *r, const Kiln__SequenceBatching__ControlInput *input,
                                 kiln_control *out) {
  if (input->n_control != 1)
    return kiln_config_error(r->config, input,
                             "control input '%s' has %zu control blocks, but needs one, such as: "
                             "control { kind: CONTROL_SEQUENCE_START int32_false_true: [0, 1] }",
                             input->name, input->n_control);
  const control_block *block = input->control[0];
  const kiln_port *port = kiln_ports_find(r->inputs, input->name);
  const int rank = port->shape.rank < 0 ? 1 + r->interface->batched : port->shape.rank;
  *out = (kiln_control){block->kind,
                        {port->name, port->type, rank, .bytes = kiln_type_size(port->type)}};
  for (int axis = 0; axis < rank; axis++) out->tensor.shape[axis] = 1;
  if (!kiln_pattern_admits(&port->shape, out->tensor.shape, rank))
    return kiln_config_error(r->config, input,
                             "control input '%s' has shape %s in the model, but gets one value for "
                             "each request",
                             port->name, kiln_pattern_label(&port->shape).text);

  if (block->kind != KILN__SEQUENCE_BATCHING__CONTROL__KIND__CONTROL_SEQUENCE_CORRID)
    return read_flag(r, block, &out->tensor);
  KILN_TRY(check_type(r, block, port, block->data_type));
  if (port->type == KILN_STRING || (kiln_type_is_integer(port->type) && out->tensor.bytes >= 4))
    return NULL;
  return kiln_config_error(r->config, block,
                           "control input '%s' is %s in the model, but a sequence id must be a "
                           "string, or an integer of 32 or 64 bits",
                           port->name, kiln_type_name(port->type));
}

/* A state's `dims` leave out the batch dimension, unless auto-complete only guessed at one. */
static kiln_status *read_state_shape(const reader *r, const state_block *block,
                                     const kiln_port *port, bool *batched, kiln_pattern *out) {
  const kiln_pattern *declared = &port->shape;
  const bool stated = r->config->written->max_batch_size > 0;
  *batched = r->interface->batched && (stated || declared->rank != (int)block->n_dims);
  const size_t rank = block->n_dims + *batched;
  *out = (kiln_pattern){(int)KILN_MIN(rank, KILN_MAX_RANK), {1}};
  bool valid = rank <= KILN_MAX_RANK;
  for (int axis = *batched; axis < out->rank; axis++) {
    out->dims[axis] = block->dims[axis - *batched];
    valid &= out->dims[axis] >= -1;
  }
  if (!valid || !kiln_pattern_admits(declared, out->dims, out->rank)) {
    const int skipped = stated && declared->rank > 0;
    return kiln_config_error(
        r->config, block,
        "state '%s' has dims %s here%s, but shape %s in the model; write: dims: %s", port->name,
        kiln_dims_label(block->dims, (int)block->n_dims).text,
        stated ? ", after the batch dimension that max_batch_size adds" : "",
        kiln_pattern_label(declared).text,
        kiln_dims_label(declared->dims + skipped, declared->rank - skipped).text);
  }
  for (int axis = 0; axis < declared->rank; axis++)
    if (out->dims[axis] < 0) out->dims[axis] = declared->dims[axis];
  r->hidden->one_row &= *batched;
  return NULL;
}

static kiln_status *read_initial_file(const kiln_config *config, char *const *name,
                                      kiln_tensor *tensor) {
  const char *path = kiln_arena_printf(config->arena, "initial_state/%s", *name);
  kiln_string raw;
  kiln_status *status = kiln_config_read_file(config, path, &raw);
  if (!status) status = kiln_binary_read(config->arena, raw, tensor);
  if (!status) return NULL;
  kiln_status *located =
      kiln_config_error(config, name, "%s: %s", path, kiln_status_message(status));
  kiln_status_free(status);
  return located;
}

/* Without an initial_state it is zeros, and each free size is 1. */
static kiln_status *read_initial(const reader *r, const state_block *block, const kiln_port *port,
                                 bool batched, kiln_state *state) {
  const kiln_config *config = r->config;
  if (block->n_initial_state > 1)
    return kiln_config_error(config, block->initial_state[1],
                             "state '%s' has more than one initial_state", port->name);
  const Kiln__SequenceBatching__InitialState *initial =
      block->n_initial_state ? block->initial_state[0] : NULL;
  kiln_tensor *tensor = &state->initial;
  *tensor = (kiln_tensor){port->name, port->type, state->shape.rank};
  bool fits = !initial || initial->n_dims == block->n_dims;
  for (int axis = 0; axis < tensor->rank && fits; axis++) {
    const int64_t size = state->shape.dims[axis];
    tensor->shape[axis] = size < 0 ? 1 : size;
    if (initial && axis >= batched) tensor->shape[axis] = initial->dims[axis - batched];
    fits = tensor->shape[axis] >= 0 && (size < 0 || size == tensor->shape[axis]);
  }
  if (initial) KILN_TRY(check_type(r, initial, port, initial->data_type));
  if (initial && !fits)
    return kiln_config_error(
        config, initial, "the initial_state of '%s' has dims %s, but needs fixed sizes that fit %s",
        port->name, kiln_dims_label(initial->dims, (int)initial->n_dims).text,
        kiln_dims_label(state->shape.dims + batched, tensor->rank - batched).text);

  kiln_status *overflow =
      kiln_tensor_bytes(port->type, tensor->shape, tensor->rank, &tensor->bytes);
  const bool too_large = overflow || tensor->bytes > kiln_machine_memory() / 2;
  kiln_status_free(overflow);
  if (too_large)
    return kiln_config_error(config, block, "state '%s', of shape %s, does not fit in memory",
                             port->name, kiln_dims_label(tensor->shape, tensor->rank).text);
  if (initial && initial->source_case == KILN__SEQUENCE_BATCHING__INITIAL_STATE__SOURCE_DATA_FILE)
    return read_initial_file(config, &initial->data_file, tensor);
  tensor->data = kiln_arena_try_alloc(config->arena, tensor->bytes, 1);
  return tensor->data ? NULL : kiln_out_of_memory();
}

static kiln_status *read_state(const reader *r, const state_block *block, kiln_state *out) {
  const kiln_port *input = kiln_ports_find(r->inputs, block->input_name);
  const kiln_port *output = kiln_ports_find(r->outputs, block->output_name);
  bool batched;
  KILN_TRY(check_type(r, block, input, block->data_type));
  KILN_TRY(read_state_shape(r, block, input, &batched, &out->shape));
  if (output->type != input->type ||
      !kiln_pattern_admits(&output->shape, out->shape.dims, out->shape.rank))
    return kiln_config_error(
        r->config, block, "output '%s' is %s %s, so it cannot feed '%s', %s %s", output->name,
        kiln_type_name(output->type), kiln_pattern_label(&output->shape).text, input->name,
        kiln_type_name(input->type), kiln_pattern_label(&out->shape).text);
  out->output = output->name;
  return read_initial(r, block, input, batched, out);
}

kiln_status *kiln_hidden_read(const kiln_config *config, const kiln_served *served,
                              kiln_hidden *out) {
  const Kiln__SequenceBatching *batching = batching_of(config);
  const kiln_signature *whole = kiln_model_signature(served->model, 0);
  kiln_arena *arena = config->arena;
  *out = (kiln_hidden){KILN_NEW(arena, kiln_control, batching->n_control_input),
                       batching->n_control_input, KILN_NEW(arena, kiln_state, batching->n_state),
                       batching->n_state, served->interface.batched};
  const reader r = {config, &served->interface, ports_of(arena, whole->inputs, whole->input_count),
                    ports_of(arena, whole->outputs, whole->output_count), out};
  for (size_t i = 0; i < out->control_count; i++)
    KILN_TRY(read_control(&r, batching->control_input[i], &out->controls[i]));
  for (size_t i = 0; i < out->state_count; i++)
    KILN_TRY(read_state(&r, batching->state[i], &out->states[i]));
  return NULL;
}

static kiln_port port_like(kiln_ports declared, const kiln_tensor *tensor, bool one_row) {
  kiln_port port = *kiln_ports_find(declared, tensor->name);
  port.shape.rank = tensor->rank;
  memcpy(port.shape.dims, tensor->shape, sizeof tensor->shape);
  if (one_row && port.tensor->rank && port.tensor->shape[0] < 0) port.shape.dims[0] = -1;
  port.inner = port.shape;
  return port;
}

kiln_status *kiln_sequence_whole_interface(const kiln_config *config, const kiln_served *served,
                                           kiln_interface *out) {
  *out = served->interface;
  if (!batching_of(config)) return NULL;
  kiln_hidden hidden;
  KILN_TRY(kiln_hidden_read(config, served, &hidden));
  const kiln_signature *whole = kiln_model_signature(served->model, 0);
  const kiln_ports declared = ports_of(config->arena, whole->inputs, whole->input_count);
  kiln_port *ports = KILN_NEW(config->arena, kiln_port, declared.count);
  memcpy(ports, out->inputs.items, out->inputs.count * sizeof *ports);
  out->inputs.items = ports;
  for (size_t i = 0; i < hidden.control_count; i++)
    ports[out->inputs.count++] = port_like(declared, &hidden.controls[i].tensor, hidden.one_row);
  for (size_t i = 0; i < hidden.state_count; i++)
    ports[out->inputs.count++] = port_like(declared, &hidden.states[i].initial, hidden.one_row);
  return NULL;
}
