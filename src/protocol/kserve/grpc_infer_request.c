#include <string.h>

#include "protocol/kserve/contents.h"
#include "protocol/kserve/grpc_infer.h"
#include "serve/binary.h"

typedef Inference__ModelInferRequest__InferInputTensor input_message;
typedef Inference__ModelInferRequest__ParametersEntry entry_message;

/* ---- Parameters ---- */

static kiln_parameter parameter_of(const char *key, const Inference__InferParameter *value) {
  switch (value ? value->parameter_choice_case : 0) {
    case INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_BOOL_PARAM:
      return (kiln_parameter){key, KILN_PARAMETER_FLAG, value->bool_param != 0};
    case INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_INT64_PARAM:
      return (kiln_parameter){
          key, value->int64_param < 0 ? KILN_PARAMETER_NEGATIVE : KILN_PARAMETER_COUNT,
          (uint64_t)value->int64_param};
    case INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_UINT64_PARAM:
      return (kiln_parameter){key, KILN_PARAMETER_COUNT, value->uint64_param};
    case INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_STRING_PARAM:
      return (kiln_parameter){key, KILN_PARAMETER_TEXT,
                              .text = {value->string_param, strlen(value->string_param)}};
    case INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_DOUBLE_PARAM:
      return (kiln_parameter){key, KILN_PARAMETER_OTHER, .text = {"a double", strlen("a double")}};
    default:
      return (kiln_parameter){key, KILN_PARAMETER_OTHER, .text = {"empty", strlen("empty")}};
  }
}

/* Each map has an entry type of its own, but all have the same fields. */
static kiln_parameters parameters_of(kiln_arena *arena, const void *entries, size_t count) {
  kiln_parameters parameters = {count ? KILN_NEW(arena, kiln_parameter, count) : NULL, count};
  for (size_t i = 0; i < count; i++) {
    const void *pointer;
    entry_message entry;
    memcpy(&pointer, (const char *)entries + i * sizeof pointer, sizeof pointer);
    memcpy(&entry, pointer, sizeof entry);
    parameters.items[i] = parameter_of(entry.key, entry.value);
  }
  return parameters;
}

/* ---- Inputs ---- */

/* `*raw_used` counts the entries of raw_input_contents that inputs have taken. */
static kiln_status *read_data(kiln_kserve_call *call, const Inference__ModelInferRequest *request,
                              const input_message *input, const kiln_tensor *given,
                              size_t *raw_used, kiln_tensor *tensor) {
  kiln_arena *arena = call->inference->arena;
  const kiln_parameters parameters = parameters_of(arena, input->parameters, input->n_parameters);
  const bool shared = kiln_kserve_is_shared(parameters);
  if (kiln_contents_count(input->contents) && (shared || request->n_raw_input_contents))
    return kiln_invalid("it has 'contents', which cannot be mixed with %s",
                        shared ? "shared memory" : "raw_input_contents");
  if (shared) return kiln_kserve_read_shared(call, parameters, tensor);
  if (!request->n_raw_input_contents)
    return kiln_contents_read(arena, input->contents, given, tensor);
  if (*raw_used == request->n_raw_input_contents)
    return kiln_invalid("none of the %zu entries of raw_input_contents is left for it", *raw_used);
  const ProtobufCBinaryData raw = request->raw_input_contents[(*raw_used)++];
  return kiln_binary_read(arena, (kiln_string){(const char *)raw.data, raw.len}, tensor);
}

kiln_status *kiln_kserve_read_grpc(kiln_kserve_call *call,
                                   const Inference__ModelInferRequest *request) {
  kiln_inference *inference = call->inference;
  kiln_arena *arena = inference->arena;
  if (*request->id) inference->id = (kiln_string){request->id, strlen(request->id)};
  KILN_TRY(kiln_kserve_set_parameters(
      call, parameters_of(arena, request->parameters, request->n_parameters)));
  /* AMD's client sends typed contents, and reads nothing else. */
  const bool typed = inference->like_amd && request->n_inputs && request->inputs[0]->contents;
  for (size_t i = 0; typed && i < inference->served->interface.outputs.count; i++)
    call->outputs[i].as_text = true;
  for (size_t i = 0; i < request->n_outputs; i++) {
    const Inference__ModelInferRequest__InferRequestedOutputTensor *output = request->outputs[i];
    KILN_TRY(kiln_kserve_add_output(
        call, output->name, parameters_of(arena, output->parameters, output->n_parameters), typed));
  }
  size_t raw_used = 0;
  for (size_t i = 0; i < request->n_inputs; i++) {
    const input_message *input = request->inputs[i];
    kiln_tensor given = {0}, *tensor;
    KILN_TRY_IN(kiln_kserve_describe(input->datatype, input->shape, input->n_shape, &given),
                "input '%.200s'", input->name);
    KILN_TRY(kiln_inference_add_input(inference, input->name, given.type, given.shape, given.rank,
                                      &tensor));
    KILN_TRY_IN(read_data(call, request, input, &given, &raw_used, tensor), "input '%s'",
                input->name);
  }
  if (raw_used == request->n_raw_input_contents) return NULL;
  return kiln_invalid(
      "raw_input_contents has %zu entries, but must have one for each of the %zu inputs that are "
      "not in shared memory",
      request->n_raw_input_contents, raw_used);
}
