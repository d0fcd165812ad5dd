/* The protobuf requests and replies of the four inference calls. */
#include <string.h>

#include "formats/proto_field.h"
#include "formats/protobuf.h"
#include "formats/tensor_proto.h"
#include "formats/tensor_wire.h"
#include "formats/wire.h"
#include "protocol/tfserving/call.h"

static kiln_status *unpack(const kiln_tfs_call *call, const ProtobufCMessageDescriptor *type,
                           kiln_string bytes, void *out) {
  KILN_TRY_IN(kiln_protobuf_view(call->arena, type, bytes, out), "the message is no valid %s",
              type->short_name);
  return NULL;
}

/* ---- Predict, whose dozens of small tensors are read in place ---- */

enum { MODEL_SPEC = 1, INPUTS = 2, OUTPUT_FILTER = 3, KEY = 1, VALUE = 2 };

static kiln_status *damaged(kiln_string request) {
  kiln_status *cause = kiln_protobuf_check(TFS_TYPE(predict_request), request.data, request.size);
  return kiln_status_wrap(cause ? cause : kiln_invalid("a field is malformed"),
                          "the message is no valid PredictRequest");
}

static kiln_status *read_input(kiln_inference *inference, kiln_string request, kiln_string entry,
                               size_t *spare_bytes) {
  kiln_string name = {""}, value = {""};
  kiln_wire in = kiln_wire_of(entry);
  for (kiln_wire_field field; kiln_wire_next(&in, &field);) {
    if (kiln_wire_holds(&field, KEY)) name = field.bytes;
    if (kiln_wire_holds(&field, VALUE)) value = field.bytes;
  }
  if (in.damaged) return damaged(request);
  const kiln_port *port;
  KILN_TRY(kiln_inference_find_input(inference, name, &port));
  kiln_tensor tensor = {0};
  KILN_TRY_IN(kiln_tensor_wire_read(inference->arena, value, spare_bytes, &tensor), "input '%s'",
              port->name);
  return kiln_tfs_add_input(inference, port, tensor);
}

static kiln_status *read_filter(kiln_inference *inference, kiln_string name) {
  if (memchr(name.data, 0, name.size)) return kiln_invalid("output_filter holds a zero byte");
  return kiln_inference_add_output(
      inference, kiln_arena_printf(inference->arena, "%.*s", (int)name.size, name.data), 0);
}

static kiln_status *read_predict(kiln_tfs_call *call, kiln_string request) {
  kiln_string packed_spec = {0};
  kiln_wire in = kiln_wire_of(request);
  kiln_wire_field field;
  while (kiln_wire_next(&in, &field)) {
    if (field.id != MODEL_SPEC) continue;
    if (packed_spec.data || !kiln_wire_holds(&field, MODEL_SPEC)) return damaged(request);
    packed_spec = field.bytes;
  }
  if (in.damaged) return damaged(request);
  Tensorflow__Serving__ModelSpec *spec = NULL;
  if (packed_spec.data) KILN_TRY(unpack(call, TFS_TYPE(model_spec), packed_spec, &spec));
  kiln_inference *inference;
  KILN_TRY(kiln_tfs_add_task(call, KILN_TFS_PREDICT, spec, &inference));

  for (in = kiln_wire_of(request); kiln_wire_next(&in, &field);) {
    if (kiln_wire_holds(&field, INPUTS))
      KILN_TRY(read_input(inference, request, field.bytes, &call->spare_bytes));
    if (kiln_wire_holds(&field, OUTPUT_FILTER)) KILN_TRY(read_filter(inference, field.bytes));
  }
  return NULL;
}

static ProtobufCMessage *predict_reply(const kiln_tfs_call *call) {
  const kiln_inference *inference = call->tasks->inference;
  Tensorflow__Serving__PredictResponse *reply =
      kiln_proto_new(call->arena, TFS_TYPE(predict_response));
  reply->model_spec = kiln_tfs_spec(call->arena, inference->served, true);
  for (size_t i = 0; i < inference->wanted_count; i++) {
    Tensorflow__Serving__PredictResponse__OutputsEntry *entry =
        kiln_proto_new(call->arena, TFS_TYPE(predict_response__outputs_entry));
    entry->key = (char *)inference->results[i].name;
    entry->value = kiln_tensor_proto_make(call->arena, &inference->results[i],
                                          call->service->replies_as_content);
    KILN_APPEND(call->arena, reply->outputs, reply->n_outputs, entry);
  }
  return &reply->base;
}

/* ---- The calls that take examples ---- */

static kiln_status *read_task(kiln_tfs_call *call, const Tensorflow__Serving__InferenceTask *task,
                              const Tensorflow__Serving__InferenceTask *first) {
  if (!task->model_spec || !*task->model_spec->name)
    return kiln_invalid("Found ModelSpec with an empty model name.");
  if (strcmp(task->model_spec->name, first->model_spec->name) != 0)
    return kiln_invalid(
        "All ModelSpecs in a MultiInferenceRequest must access the same model name.");
  for (kiln_tfs_api api = KILN_TFS_CLASSIFY; api <= KILN_TFS_REGRESS; api++)
    if (!strcmp(task->method_name, kiln_tfs_method_name(api)))
      return kiln_tfs_add_task(call, api, task->model_spec, &(kiln_inference *){0});
  return kiln_unsupported("Unsupported signature method_name: %.200s", task->method_name);
}

static kiln_status *read_multi_inference(kiln_tfs_call *call, kiln_string bytes) {
  Tensorflow__Serving__MultiInferenceRequest *request;
  KILN_TRY(unpack(call, TFS_TYPE(multi_inference_request), bytes, &request));
  if (!request->n_tasks) return kiln_invalid("Tasks is empty.");
  for (size_t i = 0; i < request->n_tasks; i++)
    KILN_TRY(read_task(call, request->tasks[i], request->tasks[0]));
  return kiln_tfs_add_examples(call, request->input);
}

kiln_status *kiln_tfs_read_message(kiln_tfs_call *call, kiln_string bytes) {
  if (call->api == KILN_TFS_PREDICT) return read_predict(call, bytes);
  if (call->api == KILN_TFS_MULTI_INFERENCE) return read_multi_inference(call, bytes);
  Tensorflow__Serving__ClassificationRequest *request; /* a RegressionRequest has the same fields */
  KILN_TRY(unpack(call, TFS_TYPE(classification_request), bytes, &request));
  KILN_TRY(kiln_tfs_add_task(call, call->api, request->model_spec, &(kiln_inference *){0}));
  return kiln_tfs_add_examples(call, request->input);
}

static kiln_status *examples_reply(const kiln_tfs_call *call, ProtobufCMessage **out) {
  Tensorflow__Serving__MultiInferenceResponse *all =
      kiln_proto_new(call->arena, TFS_TYPE(multi_inference_response));
  all->n_results = call->task_count;
  all->results = KILN_NEW(call->arena, Tensorflow__Serving__InferenceResult *, call->task_count);
  for (size_t i = 0; i < call->task_count; i++)
    KILN_TRY(kiln_tfs_result(call, call->tasks[i], &all->results[i]));
  *out = &all->base;
  if (call->api == KILN_TFS_CLASSIFY) {
    Tensorflow__Serving__ClassificationResponse *reply =
        kiln_proto_new(call->arena, TFS_TYPE(classification_response));
    reply->model_spec = all->results[0]->model_spec;
    reply->result = all->results[0]->classification_result;
    *out = &reply->base;
  } else if (call->api == KILN_TFS_REGRESS) {
    Tensorflow__Serving__RegressionResponse *reply =
        kiln_proto_new(call->arena, TFS_TYPE(regression_response));
    reply->model_spec = all->results[0]->model_spec;
    reply->result = all->results[0]->regression_result;
    *out = &reply->base;
  }
  return NULL;
}

kiln_status *kiln_tfs_make_reply(kiln_tfs_call *call, ProtobufCMessage **out) {
  KILN_TRY(kiln_tfs_collect(call));
  if (call->api != KILN_TFS_PREDICT) return examples_reply(call, out);
  *out = predict_reply(call);
  return NULL;
}
