/* TensorFlow Serving's predict call: over REST in column form, and over gRPC. */
#include <stdlib.h>
#include <string.h>

#include "formats/json_tensor.h"
#include "formats/plain_text.h"
#include "formats/proto_json.h"
#include "formats/tensor_proto.h"
#include "protocol/grpc/message.h"
#include "protocol/tfserving/service.pb-c.h"
#include "tools/load/dialect.h"

static const char *signature_name(const kiln_remote *remote) {
  return remote->options.signature ? remote->options.signature : "serving_default";
}

static kiln_status *no_signature(const kiln_remote *remote) {
  return kiln_errorf(KILN_FAILED_PRECONDITION, "the model has no signature '%s' (see --signature)",
                     signature_name(remote));
}

static kiln_status *declare(kiln_remote *remote, bool is_input,
                            const Tensorflow__SignatureDef__TensorEntry *entry) {
  kiln_tensor tensor = {entry->key};
  if (!entry->value) return kiln_invalid("'%s' has no type", entry->key);
  KILN_TRY_IN(kiln_tensor_proto_type((int)entry->value->dtype, &tensor.type), "'%s'", entry->key);
  KILN_TRY_IN(kiln_tensor_proto_shape(entry->value->tensor_shape, tensor.shape, &tensor.rank),
              "'%s'", entry->key);
  kiln_remote_declare(remote, is_input, &tensor);
  return NULL;
}

/* A map's order changes from one server process to the next, and the samples must not. */
static int by_key(const void *a, const void *b) {
  return strverscmp((*(Tensorflow__SignatureDef__TensorEntry *const *)a)->key,
                    (*(Tensorflow__SignatureDef__TensorEntry *const *)b)->key);
}

static kiln_status *declare_all(kiln_remote *remote, Tensorflow__SignatureDef *signature) {
  if (signature->n_inputs) qsort(signature->inputs, signature->n_inputs, sizeof(void *), by_key);
  for (size_t i = 0; i < signature->n_inputs; i++)
    KILN_TRY(declare(remote, true, signature->inputs[i]));
  for (size_t i = 0; i < signature->n_outputs; i++)
    KILN_TRY(declare(remote, false, signature->outputs[i]));
  return NULL;
}

/* ---- REST ---- */

static kiln_status *describe_rest(kiln_remote *remote) {
  const kiln_json *json;
  KILN_TRY(
      kiln_remote_get_json(remote, kiln_remote_path(remote, "/v1/models", "/metadata"), &json));
  const char *const keys[] = {"metadata", "signature_def", "signature_def", signature_name(remote)};
  for (size_t i = 0; i < KILN_COUNT(keys); i++) json = kiln_json_member(json, keys[i]);
  if (!json) return no_signature(remote);
  Tensorflow__SignatureDef signature = TENSORFLOW__SIGNATURE_DEF__INIT;
  const char *const lists[] = {"inputs", "outputs"};
  for (size_t i = 0; i < KILN_COUNT(lists); i++) {
    const kiln_json *list = kiln_json_member(json, lists[i]);
    const kiln_proto_field *field =
        protobuf_c_message_descriptor_get_field_by_name(signature.base.descriptor, lists[i]);
    if (list) KILN_TRY(kiln_proto_json_read_field(remote->arena, list, &signature.base, field));
  }
  return declare_all(remote, &signature);
}

static kiln_status *encode_rest(const kiln_remote *remote, const kiln_inputs *inputs,
                                kiln_client_request *out) {
  kiln_json_writer json = {kiln_arena_text(remote->arena)};
  kiln_json_begin_object(&json, NULL);
  kiln_json_string(&json, "signature_name", signature_name(remote));
  kiln_json_begin_object(&json, "inputs");
  for (size_t i = 0; i < inputs->count; i++)
    kiln_json_tensor_write(&json, inputs->tensors[i].name, &inputs->tensors[i], false);
  kiln_json_end_object(&json);
  kiln_json_end_object(&json);
  *out = (kiln_client_request){kiln_remote_path(remote, "/v1/models", ":predict"),
                               {json.text->data, json.text->size}};
  return json.text->failed ? kiln_out_of_memory() : NULL;
}

/* REST returns every output, so they are picked here. */
static bool is_wanted(const kiln_remote_options *options, const char *name) {
  for (size_t i = 0; i < options->output_count; i++)
    if (!strcmp(options->outputs[i], name)) return true;
  return !options->output_count;
}

static kiln_status *decode_rest(const kiln_remote *remote, kiln_reply reply, kiln_outputs *out) {
  const kiln_json *json;
  KILN_TRY(kiln_json_parse(remote->arena, reply.body, &json));
  const kiln_json *outputs = kiln_json_member(json, "outputs");
  const kiln_signature *signature = &remote->signature;
  for (size_t i = 0; i < signature->output_count; i++) {
    kiln_tensor tensor = {signature->outputs[i].name, signature->outputs[i].type};
    if (!is_wanted(&remote->options, tensor.name)) continue;
    const kiln_json *value =
        signature->output_count == 1 ? outputs : kiln_json_member(outputs, tensor.name);
    if (!value) return kiln_invalid("it has no output '%s'", tensor.name);
    KILN_TRY_IN(kiln_json_tensor_read(remote->arena, value, &tensor), "output '%s'", tensor.name);
    KILN_APPEND(remote->arena, out->tensors, out->count, tensor);
  }
  if (out->count >= remote->options.output_count) return NULL;
  return kiln_invalid("it has only %zu of the %zu outputs that --output names", out->count,
                      remote->options.output_count);
}

const kiln_dialect kiln_tfserving_rest_dialect = {describe_rest, NULL, encode_rest, decode_rest};

/* ---- gRPC ---- */

#define METHOD(name) "/tensorflow.serving.PredictionService/" name

static Tensorflow__Serving__ModelSpec *model_spec(const kiln_remote *remote) {
  Tensorflow__Serving__ModelSpec *spec =
      kiln_grpc_new(remote->arena, &tensorflow__serving__model_spec__descriptor);
  spec->name = (char *)remote->options.model;
  spec->signature_name = (char *)signature_name(remote);
  if (!remote->options.version) return spec;
  spec->version_choice_case = TENSORFLOW__SERVING__MODEL_SPEC__VERSION_CHOICE_VERSION;
  spec->version = kiln_grpc_new(remote->arena, &tensorflow__serving__int64_value__descriptor);
  spec->version->value = strtoll(remote->options.version, NULL, 10);
  return spec;
}

static kiln_status *describe_grpc(kiln_remote *remote) {
  Tensorflow__Serving__GetModelMetadataRequest request =
      TENSORFLOW__SERVING__GET_MODEL_METADATA_REQUEST__INIT;
  char *field = "signature_def";
  request.model_spec = model_spec(remote);
  request.n_metadata_field = 1;
  request.metadata_field = &field;
  Tensorflow__Serving__GetModelMetadataResponse *response;
  KILN_TRY(kiln_remote_call(remote, METHOD("GetModelMetadata"), &request.base,
                            &tensorflow__serving__get_model_metadata_response__descriptor,
                            (void **)&response));
  const Tensorflow__Serving__Any *any = response->n_metadata ? response->metadata[0]->value : NULL;
  if (!any) return no_signature(remote);
  Tensorflow__Serving__SignatureDefMap *map;
  KILN_TRY(kiln_remote_unpack(remote, &tensorflow__serving__signature_def_map__descriptor,
                              any->value.data, any->value.len, (void **)&map));
  for (size_t i = 0; i < map->n_signature_def; i++)
    if (!strcmp(map->signature_def[i]->key, signature_name(remote)) && map->signature_def[i]->value)
      return declare_all(remote, map->signature_def[i]->value);
  return no_signature(remote);
}

static kiln_status *encode_grpc(const kiln_remote *remote, const kiln_inputs *inputs,
                                kiln_client_request *out) {
  Tensorflow__Serving__PredictRequest request = TENSORFLOW__SERVING__PREDICT_REQUEST__INIT;
  request.model_spec = model_spec(remote);
  request.n_output_filter = remote->options.output_count;
  request.output_filter = (char **)remote->options.outputs;
  for (size_t i = 0; i < inputs->count; i++) {
    Tensorflow__Serving__PredictRequest__InputsEntry *entry = kiln_grpc_new(
        remote->arena, &tensorflow__serving__predict_request__inputs_entry__descriptor);
    entry->key = (char *)inputs->tensors[i].name;
    entry->value = kiln_tensor_proto_make(remote->arena, &inputs->tensors[i], !remote->as_lists);
    KILN_APPEND(remote->arena, request.inputs, request.n_inputs, entry);
  }
  *out = kiln_remote_pack(remote, METHOD("Predict"), &request.base);
  return NULL;
}

static kiln_status *read_output(kiln_arena *arena, const Tensorflow__TensorProto *message,
                                kiln_tensor *tensor) {
  if (!message) return kiln_invalid("it has no value");
  KILN_TRY(kiln_tensor_proto_describe(message, tensor));
  if (tensor->data) return NULL;
  if (tensor->bytes > KILN_CLIENT_MAX_REPLY)
    return kiln_invalid("shape %s is above the limit of 2 GiB",
                        kiln_dims_label(tensor->shape, tensor->rank).text);
  void *data = kiln_arena_alloc(arena, tensor->bytes, 1);
  kiln_tensor_proto_read(message, tensor, data);
  tensor->data = data;
  return NULL;
}

static kiln_status *decode_grpc(const kiln_remote *remote, kiln_reply reply, kiln_outputs *out) {
  Tensorflow__Serving__PredictResponse *response;
  KILN_TRY(kiln_remote_unpack(remote, &tensorflow__serving__predict_response__descriptor,
                              reply.body->data, reply.body->size, (void **)&response));
  for (size_t i = 0; i < response->n_outputs; i++) {
    kiln_tensor tensor = {response->outputs[i]->key};
    KILN_TRY_IN(read_output(remote->arena, response->outputs[i]->value, &tensor), "output '%s'",
                response->outputs[i]->key);
    KILN_APPEND(remote->arena, out->tensors, out->count, tensor);
  }
  return NULL;
}

const kiln_dialect kiln_tfserving_grpc_dialect = {describe_grpc, NULL, encode_grpc, decode_grpc};
