#include <string.h>

#include "base/type.h"
#include "formats/json.h"
#include "protocol/kserve/http.h"
#include "protocol/kserve/http_infer.h"
#include "serve/binary.h"

/* `*out` is NULL if the member is absent. */
static kiln_status *optional(const kiln_json *object, const char *key, kiln_json_kind kind,
                             const kiln_json **out) {
  *out = kiln_json_member(object, key);
  if (!*out || (*out)->kind == kind) return NULL;
  return kiln_invalid("'%s' must be %s, not %s", key, kiln_json_kind_name(kind),
                      kiln_json_kind_name((*out)->kind));
}

static kiln_status *required(const kiln_json *object, const char *key, kiln_json_kind kind,
                             const kiln_json **out) {
  KILN_TRY(optional(object, key, kind, out));
  return *out ? NULL
              : kiln_invalid("'%s' is missing; it must be %s", key, kiln_json_kind_name(kind));
}

static bool reads_as(const kiln_json *value, kiln_type type, void *out) {
  kiln_status *status = kiln_json_read(value, type, out);
  kiln_status_free(status);
  return !status;
}

static kiln_parameter parameter_of(const kiln_json *value) {
  kiln_parameter p = {value->key.data, KILN_PARAMETER_OTHER, .text = value->text};
  const bool negative = value->kind == KILN_JSON_NUMBER && *value->text.data == '-';
  bool flag;
  if (value->kind == KILN_JSON_STRING) {
    p.kind = KILN_PARAMETER_TEXT;
  } else if (value->kind == KILN_JSON_BOOL && reads_as(value, KILN_BOOL, &flag)) {
    p.kind = KILN_PARAMETER_FLAG;
    p.number = flag;
  } else if (value->kind != KILN_JSON_NUMBER) {
    p.text.data = kiln_json_kind_name(value->kind);
    p.text.size = strlen(p.text.data);
  } else if (reads_as(value, negative ? KILN_INT64 : KILN_UINT64, &p.number)) {
    p.kind = negative ? KILN_PARAMETER_NEGATIVE : KILN_PARAMETER_COUNT;
  }
  return p;
}

static kiln_status *read_parameters(kiln_arena *arena, const kiln_json *owner,
                                    kiln_parameters *out) {
  const kiln_json *object;
  *out = (kiln_parameters){0};
  KILN_TRY(optional(owner, "parameters", KILN_JSON_OBJECT, &object));
  if (!object) return NULL;
  out->items = KILN_NEW(arena, kiln_parameter, object->count);
  for (const kiln_json *member = object->first; member; member = member->next)
    if (member->kind != KILN_JSON_NULL) out->items[out->count++] = parameter_of(member);
  return NULL;
}

static kiln_status *read_name(const kiln_json *tensor, const char **out) {
  const kiln_json *name;
  KILN_TRY(required(tensor, "name", KILN_JSON_STRING, &name));
  *out = name->text.data;
  return strlen(*out) == name->text.size ? NULL : kiln_invalid("'name' holds a zero byte");
}

static kiln_status *read_type_and_shape(const kiln_json *input, kiln_tensor *out) {
  const kiln_json *datatype, *shape;
  KILN_TRY(required(input, "datatype", KILN_JSON_STRING, &datatype));
  KILN_TRY(required(input, "shape", KILN_JSON_ARRAY, &shape));
  int64_t sizes[KILN_MAX_RANK] = {0};
  const size_t rank = shape->first ? SIZE_MAX : shape->count; /* only numbers have no node */
  if (rank <= KILN_MAX_RANK) KILN_TRY_IN(kiln_json_read(shape, KILN_INT64, sizes), "'shape'");
  return kiln_kserve_describe(datatype->text.data, sizes, rank, out);
}

static kiln_status *read_json_data(kiln_arena *arena, const kiln_json *data,
                                   const kiln_tensor *given, kiln_tensor *tensor) {
  const size_t count = kiln_json_element_count(data);
  const size_t expected = tensor->bytes / kiln_type_size(tensor->type);
  if (count != expected)
    return kiln_invalid("'data' has %zu elements, but shape %s has %zu", count,
                        kiln_dims_label(given->shape, given->rank).text, expected);
  tensor->data = kiln_arena_alloc(arena, tensor->bytes, 1);
  KILN_TRY_IN(kiln_json_read(data, tensor->type, tensor->data), "'data'");
  return NULL;
}

/* `*binary` is what remains of the bytes after the JSON. */
static kiln_status *read_data(kiln_kserve_call *call, const kiln_exchange *exchange,
                              const kiln_json *input, const kiln_tensor *given, kiln_string *binary,
                              kiln_tensor *tensor) {
  const kiln_json *data = kiln_json_member(input, "data");
  kiln_parameters parameters;
  KILN_TRY(read_parameters(exchange->arena, input, &parameters));
  const bool shared = kiln_kserve_is_shared(parameters);
  if (!!data + !!kiln_parameters_find(parameters, "binary_data_size") + shared != 1)
    return kiln_invalid(
        "it must have either 'data' or the parameter 'binary_data_size' or "
        "'shared_memory_region', and only one of them");
  if (data) return read_json_data(exchange->arena, data, given, tensor);
  if (shared) return kiln_kserve_read_shared(call, parameters, tensor);

  uint64_t size = 0;
  KILN_TRY(kiln_parameters_count(parameters, "binary_data_size", &size));
  if (size > binary->size)
    return kiln_invalid("binary_data_size is %zu, but %zu bytes remain after the JSON%s",
                        (size_t)size, binary->size,
                        exchange->is_split ? "" : ", with no " KILN_KSERVE_SPLIT_HEADER " header");
  const kiln_string raw = {binary->data, size};
  *binary = (kiln_string){binary->data + size, binary->size - size};
  return kiln_binary_read(exchange->arena, raw, tensor);
}

static kiln_status *check_objects(const kiln_json *array, const char *key) {
  size_t objects = 0;
  for (const kiln_json *item = array->first; item; item = item->next)
    objects += item->kind == KILN_JSON_OBJECT;
  if (objects == array->count) return NULL;
  return kiln_invalid("'%s' must be an array of objects, each with a 'name'", key);
}

static kiln_status *read_inputs(kiln_kserve_call *call, const kiln_exchange *exchange,
                                const kiln_json *request) {
  const kiln_json *inputs;
  KILN_TRY(required(request, "inputs", KILN_JSON_ARRAY, &inputs));
  KILN_TRY(check_objects(inputs, "inputs"));
  const kiln_text *attachment = &exchange->attachment;
  kiln_string binary = {kiln_text_string(attachment), attachment->size};
  size_t index = 0;
  for (const kiln_json *input = inputs->first; input; input = input->next, index++) {
    kiln_tensor given = {0}, *tensor;
    KILN_TRY_IN(read_name(input, &given.name), "inputs[%zu]", index);
    KILN_TRY_IN(read_type_and_shape(input, &given), "input '%.200s'", given.name);
    KILN_TRY(kiln_inference_add_input(call->inference, given.name, given.type, given.shape,
                                      given.rank, &tensor));
    KILN_TRY_IN(read_data(call, exchange, input, &given, &binary, tensor), "input '%s'",
                given.name);
  }
  if (!binary.size) return NULL;
  return kiln_invalid("%zu bytes follow the JSON, but the inputs' binary_data_size add up to %zu",
                      attachment->size, attachment->size - binary.size);
}

static kiln_status *read_output(const kiln_kserve_call *call, const kiln_json *output,
                                size_t index) {
  const char *name;
  kiln_parameters parameters;
  bool binary = false;
  KILN_TRY_IN(read_name(output, &name), "outputs[%zu]", index);
  KILN_TRY_IN(read_parameters(call->inference->arena, output, &parameters), "output '%.200s'",
              name);
  KILN_TRY_IN(kiln_parameters_flag(parameters, "binary_data", &binary), "output '%.200s'", name);
  return kiln_kserve_add_output(call, name, parameters, !binary);
}

static kiln_status *read_outputs(const kiln_kserve_call *call, const kiln_json *request) {
  const kiln_json *outputs;
  KILN_TRY(optional(request, "outputs", KILN_JSON_ARRAY, &outputs));
  if (!outputs) return NULL;
  KILN_TRY(check_objects(outputs, "outputs"));
  size_t index = 0;
  for (const kiln_json *output = outputs->first; output; output = output->next)
    KILN_TRY(read_output(call, output, index++));
  return NULL;
}

static kiln_status *read_request_parameters(const kiln_kserve_call *call,
                                            const kiln_json *request) {
  kiln_parameters parameters;
  bool binary = false;
  KILN_TRY(read_parameters(call->inference->arena, request, &parameters));
  KILN_TRY(kiln_parameters_flag(parameters, "binary_data_output", &binary));
  for (size_t i = 0; i < call->inference->served->interface.outputs.count; i++)
    call->outputs[i].as_text = !binary;
  return kiln_kserve_set_parameters(call, parameters);
}

/* One item of the port's shape, with at most one free size, which `bytes` settles. */
static kiln_status *infer_raw_shape(const kiln_port *port, bool batched, size_t bytes,
                                    kiln_pattern *shape) {
  *shape = port->shape.rank < 0 ? (kiln_pattern){1, {-1}} : port->shape;
  if (batched) shape->dims[0] = 1;
  int64_t *free_size = NULL;
  for (int i = 0; i < shape->rank; i++) {
    if (shape->dims[i] >= 0) continue;
    if (free_size)
      return kiln_invalid("shape %s has more than one free size",
                          kiln_pattern_label(&port->shape).text);
    free_size = &shape->dims[i];
    *free_size = 1;
  }
  size_t unit;
  KILN_TRY(kiln_tensor_bytes(port->type, shape->dims, shape->rank, &unit));
  if (port->type == KILN_STRING)
    return unit == sizeof(kiln_string) ? NULL : kiln_invalid("BYTES must have a single element");
  if (!free_size || !unit) return NULL;
  *free_size = (int64_t)(bytes / unit);
  if (bytes % unit == 0) return NULL;
  return kiln_invalid("it has %zu bytes, but shape %s takes a multiple of %zu", bytes,
                      kiln_pattern_label(&port->shape).text, unit);
}

/* With no JSON at all, the body is the model's only input. */
static kiln_status *read_raw_request(const kiln_kserve_call *call, const kiln_exchange *exchange) {
  const kiln_interface *interface = &call->inference->served->interface;
  if (interface->inputs.count != 1)
    return kiln_invalid("the model must have one input, but has %s",
                        kiln_ports_label(interface->inputs).text);
  const kiln_port *port = interface->inputs.items;
  const kiln_text *body = &exchange->attachment;
  const kiln_string raw = {kiln_text_string(body), body->size};
  kiln_pattern shape;
  kiln_tensor *tensor;
  KILN_TRY_IN(infer_raw_shape(port, interface->batched, raw.size, &shape), "input '%s'",
              port->name);
  KILN_TRY(kiln_inference_add_input(call->inference, port->name, port->type, shape.dims, shape.rank,
                                    &tensor));
  if (tensor->type == KILN_STRING)
    tensor->data = kiln_arena_copy(exchange->arena, &raw, sizeof raw);
  else
    KILN_TRY_IN(kiln_binary_read(exchange->arena, raw, tensor), "input '%s'", port->name);
  return NULL;
}

kiln_status *kiln_kserve_read_http(kiln_kserve_call *call, kiln_exchange *exchange) {
  if (exchange->is_split && !exchange->body.size) {
    KILN_TRY_IN(read_raw_request(call, exchange), "with " KILN_KSERVE_SPLIT_HEADER " 0");
    return NULL;
  }
  const kiln_json *request, *id;
  KILN_TRY(kiln_json_parse(exchange->arena, &exchange->body, &request));
  if (request->kind != KILN_JSON_OBJECT)
    return kiln_invalid("the request must be a JSON object with 'inputs', not an array");
  KILN_TRY(optional(request, "id", KILN_JSON_STRING, &id));
  if (id) call->inference->id = id->text;
  KILN_TRY(read_request_parameters(call, request));
  KILN_TRY(read_outputs(call, request));
  return read_inputs(call, exchange, request);
}
