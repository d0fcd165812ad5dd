#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/type.h"
#include "protocol/kserve/grpc_infer.h"
#include "serve/binary.h"
#include "serve/datatype.h"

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

/* ---- Typed contents ---- */

typedef struct typed_list {
  const char *name;
  kiln_type type; /* of its items */
  const void *items;
  size_t count;
} typed_list;

static typed_list list_for(kiln_type type, const Inference__InferTensorContents *c) {
  switch (type) {
    case KILN_BOOL:
      return (typed_list){"bool_contents", KILN_INT32, c->bool_contents, c->n_bool_contents};
    case KILN_INT8:
    case KILN_INT16:
    case KILN_INT32:
      return (typed_list){"int_contents", KILN_INT32, c->int_contents, c->n_int_contents};
    case KILN_INT64:
      return (typed_list){"int64_contents", type, c->int64_contents, c->n_int64_contents};
    case KILN_UINT8:
    case KILN_UINT16:
    case KILN_UINT32:
      return (typed_list){"uint_contents", KILN_UINT32, c->uint_contents, c->n_uint_contents};
    case KILN_UINT64:
      return (typed_list){"uint64_contents", type, c->uint64_contents, c->n_uint64_contents};
    case KILN_FLOAT64:
      return (typed_list){"fp64_contents", type, c->fp64_contents, c->n_fp64_contents};
    case KILN_STRING:
      return (typed_list){"bytes_contents", type, c->bytes_contents, c->n_bytes_contents};
    default:
      return (typed_list){"fp32_contents", KILN_FLOAT32, c->fp32_contents, c->n_fp32_contents};
  }
}

static size_t typed_count(const Inference__InferTensorContents *c) {
  return !c ? 0
            : c->n_bool_contents + c->n_int_contents + c->n_int64_contents + c->n_uint_contents +
                  c->n_uint64_contents + c->n_fp32_contents + c->n_fp64_contents +
                  c->n_bytes_contents;
}

/* Returns whether the tensor's type can hold the item. */
static bool convert_item(typed_list list, size_t i, const kiln_tensor *to) {
  if (list.type == KILN_STRING) {
    const ProtobufCBinaryData bytes = ((const ProtobufCBinaryData *)list.items)[i];
    ((kiln_string *)to->data)[i] = (kiln_string){bytes.len ? (char *)bytes.data : "", bytes.len};
    return true;
  }
  if (list.type == KILN_FLOAT32) {
    const double value = ((const float *)list.items)[i];
    kiln_store_real(to->type, to->data, i, value);
    return !isfinite(value) || isfinite(kiln_load_real(to->type, to->data, i));
  }
  const int64_t value = kiln_load_integer(list.type, list.items, i);
  kiln_store_integer(to->type, to->data, i, value);
  return kiln_load_integer(to->type, to->data, i) == value;
}

static kiln_status *read_typed(kiln_arena *arena, const Inference__InferTensorContents *contents,
                               const kiln_tensor *given, kiln_tensor *tensor) {
  static const Inference__InferTensorContents none;
  const typed_list list = list_for(tensor->type, contents ? contents : &none);
  const size_t expected = tensor->bytes / kiln_type_size(tensor->type);
  if (list.count != typed_count(contents))
    return kiln_invalid("%s elements belong in %s, but another list of 'contents' is filled",
                        kiln_datatype_name(tensor->type), list.name);
  if (list.count != expected)
    return kiln_invalid("%s has %zu elements%s, but shape %s has %zu", list.name, list.count,
                        list.count ? "" : " and there are no raw_input_contents",
                        kiln_dims_label(given->shape, given->rank).text, expected);
  if (list.count && list.type == tensor->type && list.type != KILN_STRING) {
    tensor->data = (void *)list.items;
    return NULL;
  }
  tensor->data = kiln_arena_alloc(arena, tensor->bytes, 1);
  for (size_t i = 0; i < list.count; i++)
    if (!convert_item(list, i, tensor))
      return kiln_invalid("element %zu of %s is %.10g, which %s cannot hold", i, list.name,
                          kiln_load_real(list.type, list.items, i),
                          kiln_datatype_name(tensor->type));
  return NULL;
}

/* ---- Inputs ---- */

/* `*raw_used` counts the entries of raw_input_contents that inputs have taken. */
static kiln_status *read_data(kiln_kserve_call *call, const Inference__ModelInferRequest *request,
                              const input_message *input, const kiln_tensor *given,
                              size_t *raw_used, kiln_tensor *tensor) {
  kiln_arena *arena = call->inference->arena;
  const kiln_parameters parameters = parameters_of(arena, input->parameters, input->n_parameters);
  const bool shared = kiln_kserve_is_shared(parameters);
  if (typed_count(input->contents) && (shared || request->n_raw_input_contents))
    return kiln_invalid("it has 'contents', which cannot be mixed with %s",
                        shared ? "shared memory" : "raw_input_contents");
  if (shared) return kiln_kserve_read_shared(call, parameters, tensor);
  if (!request->n_raw_input_contents) return read_typed(arena, input->contents, given, tensor);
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
  for (size_t i = 0; i < request->n_outputs; i++) {
    const Inference__ModelInferRequest__InferRequestedOutputTensor *output = request->outputs[i];
    KILN_TRY(kiln_kserve_add_output(
        call, output->name, parameters_of(arena, output->parameters, output->n_parameters), false));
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
