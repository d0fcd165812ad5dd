/* KServe over gRPC, with tensors as raw bytes or as typed contents. */
#include <string.h>

#include "base/type.h"
#include "protocol/grpc/message.h"
#include "protocol/kserve/contents.h"
#include "serve/binary.h"
#include "serve/datatype.h"
#include "tools/load/dialect.h"

#define METHOD(name) "/inference.GRPCInferenceService/" name

static kiln_status *describe(kiln_remote *remote) {
  Inference__ModelMetadataRequest request = INFERENCE__MODEL_METADATA_REQUEST__INIT;
  request.name = (char *)remote->options.model;
  if (remote->options.version) request.version = (char *)remote->options.version;
  Inference__ModelMetadataResponse *metadata;
  KILN_TRY(kiln_remote_call(remote, METHOD("ModelMetadata"), &request.base,
                            &inference__model_metadata_response__descriptor, (void **)&metadata));
  for (size_t i = 0; i < metadata->n_inputs; i++) {
    const Inference__ModelMetadataResponse__TensorMetadata *input = metadata->inputs[i];
    kiln_tensor tensor;
    KILN_TRY(
        kiln_remote_read_head(input->name, input->datatype, input->shape, input->n_shape, &tensor));
    kiln_remote_declare(remote, true, &tensor);
  }
  return NULL;
}

static bool takes_bytes(const kiln_remote *remote) {
  const Inference__ServerMetadataRequest request = INFERENCE__SERVER_METADATA_REQUEST__INIT;
  Inference__ServerMetadataResponse *server = NULL;
  kiln_status_free(kiln_remote_call(remote, METHOD("ServerMetadata"), &request.base,
                                    &inference__server_metadata_response__descriptor,
                                    (void **)&server));
  for (size_t i = 0; server && i < server->n_extensions; i++)
    if (!strcmp(server->extensions[i], KILN_BINARY_EXTENSION)) return true;
  return false;
}

static kiln_status *add_input(const kiln_remote *remote, const kiln_tensor *tensor,
                              Inference__ModelInferRequest *request) {
  kiln_arena *arena = remote->arena;
  Inference__ModelInferRequest__InferInputTensor *input =
      kiln_grpc_new(arena, &inference__model_infer_request__infer_input_tensor__descriptor);
  KILN_APPEND(arena, request->inputs, request->n_inputs, input);
  input->name = (char *)tensor->name;
  input->datatype = (char *)kiln_datatype_name(tensor->type);
  input->n_shape = (size_t)tensor->rank;
  input->shape = (int64_t *)tensor->shape;
  if (remote->as_lists) {
    input->contents = kiln_contents_write(arena, tensor);
    return NULL;
  }
  kiln_string raw;
  KILN_TRY(kiln_binary_write(arena, tensor, &raw));
  KILN_APPEND(arena, request->raw_input_contents, request->n_raw_input_contents,
              ((ProtobufCBinaryData){raw.size, (uint8_t *)raw.data}));
  return NULL;
}

static kiln_status *encode(const kiln_remote *remote, const kiln_inputs *inputs,
                           kiln_client_request *out) {
  const kiln_remote_options *options = &remote->options;
  Inference__ModelInferRequest request = INFERENCE__MODEL_INFER_REQUEST__INIT;
  request.model_name = (char *)options->model;
  if (options->version) request.model_version = (char *)options->version;
  for (size_t i = 0; i < inputs->count; i++)
    KILN_TRY(add_input(remote, &inputs->tensors[i], &request));
  for (size_t i = 0; i < options->output_count; i++) {
    Inference__ModelInferRequest__InferRequestedOutputTensor *output = kiln_grpc_new(
        remote->arena, &inference__model_infer_request__infer_requested_output_tensor__descriptor);
    output->name = (char *)options->outputs[i];
    KILN_APPEND(remote->arena, request.outputs, request.n_outputs, output);
  }
  *out = kiln_remote_pack(remote, METHOD("ModelInfer"), &request.base);
  return NULL;
}

static kiln_status *read_data(kiln_arena *arena, const Inference__ModelInferResponse *response,
                              size_t index, kiln_tensor *tensor) {
  KILN_TRY(kiln_tensor_bytes(tensor->type, tensor->shape, tensor->rank, &tensor->bytes));
  const Inference__InferTensorContents *contents = response->outputs[index]->contents;
  if (index >= response->n_raw_output_contents || kiln_contents_count(contents))
    return kiln_contents_read(arena, contents, tensor, tensor);
  const ProtobufCBinaryData raw = response->raw_output_contents[index];
  return kiln_binary_read(arena, (kiln_string){(const char *)raw.data, raw.len}, tensor);
}

static kiln_status *decode(const kiln_remote *remote, kiln_reply reply, kiln_outputs *out) {
  Inference__ModelInferResponse *response;
  KILN_TRY(kiln_remote_unpack(remote, &inference__model_infer_response__descriptor,
                              reply.body->data, reply.body->size, (void **)&response));
  for (size_t i = 0; i < response->n_outputs; i++) {
    const Inference__ModelInferResponse__InferOutputTensor *output = response->outputs[i];
    kiln_tensor tensor;
    KILN_TRY(kiln_remote_read_head(output->name, output->datatype, output->shape, output->n_shape,
                                   &tensor));
    KILN_TRY_IN(read_data(remote->arena, response, i, &tensor), "output '%s'", tensor.name);
    KILN_APPEND(remote->arena, out->tensors, out->count, tensor);
  }
  return NULL;
}

const kiln_dialect kiln_kserve_grpc_dialect = {describe, takes_bytes, encode, decode};
