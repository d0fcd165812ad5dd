/* One run of a session. Only strings are copied, as it keeps them in a form of its own. */
#include <stdlib.h>
#include <string.h>

#include "onnxruntime/session.h"

/* One allocation: the arrays follow `values`. Each has the inputs first, and then the outputs. */
typedef struct holding {
  size_t count;
  const char **names;
  void **copies; /* of the outputs that could not be lent */
  OrtValue *values[];
} holding;

static bool wrap(const kiln_tensor *tensor, OrtValue **out, kiln_plugin_error *error) {
  const ONNXTensorElementDataType type = (ONNXTensorElementDataType)tensor->type;
  if (tensor->type != KILN_STRING)
    return ort_ok(ort->CreateTensorWithDataAsOrtValue(ort_host_memory, tensor->data, tensor->bytes,
                                                      tensor->shape, tensor->rank, type, out),
                  error);
  if (!ort_ok(ort->CreateTensorAsOrtValue(ort_allocator, tensor->shape, tensor->rank, type, out),
              error))
    return false;
  const kiln_string *strings = tensor->data;
  for (size_t i = 0; i < tensor->bytes / sizeof *strings; i++) {
    char *room;
    if (!ort_ok(ort->GetResizedStringTensorElementBuffer(*out, i, strings[i].size, &room), error))
      return false;
    if (strings[i].size) memcpy(room, strings[i].data, strings[i].size);
  }
  return true;
}

static bool copy_strings(const OrtValue *value, kiln_tensor *tensor, void **copy,
                         kiln_plugin_error *error) {
  size_t count = 1, bytes;
  for (int axis = 0; axis < tensor->rank; axis++) count *= tensor->shape[axis];
  if (!count) return true;
  if (!ort_ok(ort->GetStringTensorDataLength(value, &bytes), error)) return false;
  kiln_string *strings = *copy = malloc(count * (sizeof *strings + sizeof(size_t)) + bytes);
  if (!strings) return plugin_out_of_memory(error);
  size_t *starts = (size_t *)(strings + count);
  char *text = (char *)(starts + count);
  if (!ort_ok(ort->GetStringTensorContent(value, text, bytes, starts, count), error)) return false;
  for (size_t i = 0; i < count; i++)
    strings[i] =
        (kiln_string){text + starts[i], (i + 1 < count ? starts[i + 1] : bytes) - starts[i]};
  tensor->data = strings;
  tensor->bytes = count * sizeof *strings;
  return true;
}

static bool read_shape(const OrtValue *value, kiln_tensor *tensor, kiln_plugin_error *error) {
  ONNXTensorElementDataType type;
  const int64_t *shape;
  size_t rank;
  if (!ort_ok(ort->GetTensorElementTypeAndShapeDataReference(value, &type, &shape, &rank), error))
    return false;
  if (rank > KILN_MAX_RANK)
    return plugin_fail(error, KILN_UNIMPLEMENTED, "an output has over %d axes", KILN_MAX_RANK);
  *tensor = (kiln_tensor){.type = (kiln_type)type, .rank = (int)rank};
  if (rank) memcpy(tensor->shape, shape, rank * sizeof *shape);
  return true;
}

/* An output that is also an input of the graph comes back as the caller's own memory. */
static bool is_an_input(const kiln_tensor *tensor, const kiln_tensor *inputs, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (tensor->bytes && inputs[i].data == tensor->data) return true;
  return false;
}

static bool unwrap(OrtValue *value, const kiln_tensor *inputs, size_t input_count,
                   kiln_tensor *tensor, void **copy, kiln_plugin_error *error) {
  if (!read_shape(value, tensor, error)) return false;
  if (tensor->type == KILN_STRING) return copy_strings(value, tensor, copy, error);
  if (!ort_ok(ort->GetTensorMutableData(value, &tensor->data), error) ||
      !ort_ok(ort->GetTensorSizeInBytes(value, &tensor->bytes), error))
    return false;
  if (!is_an_input(tensor, inputs, input_count)) return true;
  if (!(*copy = malloc(tensor->bytes))) return plugin_out_of_memory(error);
  tensor->data = memcpy(*copy, tensor->data, tensor->bytes);
  return true;
}

static bool run_into(holding *h, const ort_model *model, kiln_plugin_call *call,
                     kiln_plugin_error *error) {
  const kiln_signature *signature = &model->signature.view;
  for (size_t i = 0; i < signature->input_count; i++) {
    if (call->inputs[i].type == KILN_UNDEFINED) continue;
    h->names[h->count] = signature->inputs[i].name;
    if (!wrap(&call->inputs[i], &h->values[h->count++], error)) return false;
  }
  size_t slot = h->count;
  for (size_t i = 0; i < signature->output_count; i++)
    if (call->wanted[i]) h->names[h->count++] = signature->outputs[i].name;
  if (!ort_ok(ort->Run(model->session, NULL, h->names, (const OrtValue *const *)h->values, slot,
                       h->names + slot, h->count - slot, h->values + slot),
              error))
    return false;
  for (size_t i = 0; i < signature->output_count; i++) {
    if (!call->wanted[i]) continue;
    if (!unwrap(h->values[slot], call->inputs, signature->input_count, &call->outputs[i],
                &h->copies[slot], error))
      return false;
    slot++;
  }
  return true;
}

bool ort_run(void *model, kiln_plugin_call *call, kiln_plugin_error *error) {
  const kiln_signature *signature = &((const ort_model *)model)->signature.view;
  const size_t most = signature->input_count + signature->output_count;
  holding *h = calloc(1, sizeof *h + 3 * most * sizeof(void *));
  if (!h) return plugin_out_of_memory(error);
  h->names = (const char **)(h->values + most);
  h->copies = (void **)(h->names + most);
  if (!run_into(h, model, call, error)) {
    ort_release_outputs(model, h);
    return false;
  }
  call->holder = h;
  return true;
}

void ort_release_outputs(void *model, void *holder) {
  (void)model;
  holding *h = holder;
  for (size_t i = 0; i < h->count; i++) {
    ort->ReleaseValue(h->values[i]);
    free(h->copies[i]);
  }
  free(h);
}
