/* Classification and regression: signatures that take packed examples, and whose outputs have names
 * and shapes that TensorFlow Serving fixes. */
#include <string.h>

#include "formats/json.h"
#include "formats/proto_field.h"
#include "protocol/tfserving/call.h"

static size_t packed_size(const Tensorflow__Example *example) {
  return example ? tensorflow__example__get_packed_size(example) : 0;
}

/* Packed messages in a row read as one, so each example follows a copy of the context. */
static kiln_status *pack_examples(const kiln_tfs_call *call, Tensorflow__Example *const *examples,
                                  size_t count, const Tensorflow__Example *context,
                                  kiln_tensor *out) {
  if (!count) return kiln_invalid("Input is empty.");
  kiln_arena *arena = call->arena;
  const size_t shared = packed_size(context);
  if (shared > call->spare_bytes / count)
    return kiln_errorf(KILN_RESOURCE_EXHAUSTED,
                       "a context of %zu bytes for each of %zu examples is past the request's "
                       "limit of %zu bytes; send fewer examples",
                       shared, count, call->spare_bytes);
  kiln_string *packed = KILN_NEW(arena, kiln_string, count);
  for (size_t i = 0; i < count; i++) {
    uint8_t *bytes = KILN_NEW(arena, uint8_t, shared + packed_size(examples[i]));
    if (i)
      memcpy(bytes, packed->data, shared);
    else if (context)
      tensorflow__example__pack(context, bytes);
    packed[i] = (kiln_string){(const char *)bytes,
                              shared + tensorflow__example__pack(examples[i], bytes + shared)};
  }
  *out = (kiln_tensor){.type = KILN_STRING, .rank = 1, .shape = {(int64_t)count}, .data = packed};
  return NULL;
}

static kiln_status *feed(kiln_tfs_task task, kiln_tensor examples) {
  const kiln_served *served = task.inference->served;
  const kiln_ports inputs = served->interface.inputs, outputs = served->interface.outputs;
  const bool classifies = task.api == KILN_TFS_CLASSIFY;
  const char *const *wanted =
      classifies ? (const char *[]){"classes", "scores", NULL} : (const char *[]){"outputs", NULL};
  for (; *wanted; wanted++)
    if (kiln_ports_find(outputs, *wanted))
      KILN_TRY(kiln_inference_add_output(task.inference, *wanted, 0));
  const kiln_port *input = kiln_ports_find(inputs, "inputs");
  if (input && input->type == KILN_STRING && task.inference->wanted_count)
    return kiln_tfs_add_input(task.inference, input, examples);
  return kiln_invalid(
      "signature '%s' is not for %s, which expects the string input 'inputs' and the output %s; it "
      "takes %s and gives %s",
      kiln_served_signature_name(served), classifies ? "classification" : "regression",
      classifies ? "'classes' or 'scores'" : "'outputs'", kiln_ports_label(inputs).text,
      kiln_ports_label(outputs).text);
}

kiln_status *kiln_tfs_add_examples(kiln_tfs_call *call, const Tensorflow__Serving__Input *input) {
  if (!input || !input->kind_case) return kiln_invalid("Input is empty.");
  kiln_tensor examples;
  if (input->kind_case == TENSORFLOW__SERVING__INPUT__KIND_EXAMPLE_LIST) {
    const Tensorflow__Serving__ExampleList *list = input->example_list;
    KILN_TRY(pack_examples(call, list->examples, list->n_examples, NULL, &examples));
  } else {
    const Tensorflow__Serving__ExampleListWithContext *list = input->example_list_with_context;
    KILN_TRY(pack_examples(call, list->examples, list->n_examples, list->context, &examples));
  }
  call->example_count = (size_t)examples.shape[0];
  for (size_t i = 0; i < call->task_count; i++) KILN_TRY(feed(call->tasks[i], examples));
  return NULL;
}

/* ---- Results ---- */

/* `width` is that of each example's row, or -1 for any. */
static kiln_status *check_output(const kiln_tfs_call *call, const kiln_tensor *output,
                                 kiln_type type, int64_t width) {
  const kiln_pattern expected = {width == 1 && output->rank == 1 ? 1 : 2,
                                 {(int64_t)call->example_count, width}};
  if (output->type == type && kiln_pattern_admits(&expected, output->shape, output->rank))
    return NULL;
  return kiln_invalid("output '%s' is %s of shape %s; expected %s of shape %s", output->name,
                      kiln_type_name(output->type),
                      kiln_dims_label(output->shape, output->rank).text, kiln_type_name(type),
                      kiln_pattern_label(&expected).text);
}

static kiln_status *read_label(kiln_arena *arena, kiln_string label, char **out) {
  if (label.size && (memchr(label.data, 0, label.size) || !kiln_is_utf8(label.data, label.size)))
    return kiln_invalid("output 'classes' holds bytes that are not text; call Predict for them");
  *out = kiln_arena_printf(arena, "%.*s", (int)label.size, label.size ? label.data : "");
  return NULL;
}

static kiln_status *classifications(const kiln_tfs_call *call, const kiln_inference *inference,
                                    Tensorflow__Serving__ClassificationResult *out) {
  kiln_arena *arena = call->arena;
  const kiln_string *labels = NULL;
  const float *scores = NULL;
  int64_t width = -1;
  for (size_t i = 0; i < inference->wanted_count; i++) {
    const kiln_tensor *output = &inference->results[i];
    const bool is_labels = !strcmp(output->name, "classes");
    KILN_TRY(check_output(call, output, is_labels ? KILN_STRING : KILN_FLOAT32, width));
    width = output->rank == 2 ? output->shape[1] : 1;
    if (is_labels)
      labels = output->data;
    else
      scores = output->data;
  }
  for (size_t at = 0; out->n_classifications < call->example_count;) {
    Tensorflow__Serving__Classifications *row = kiln_proto_new(arena, TFS_TYPE(classifications));
    KILN_APPEND(arena, out->classifications, out->n_classifications, row);
    for (int64_t i = 0; i < width; i++, at++) {
      Tensorflow__Serving__Class *item = kiln_proto_new(arena, TFS_TYPE(class));
      if (labels) KILN_TRY(read_label(arena, labels[at], &item->label));
      if (scores) item->score = scores[at];
      KILN_APPEND(arena, row->classes, row->n_classes, item);
    }
  }
  return NULL;
}

static kiln_status *regressions(const kiln_tfs_call *call, const kiln_tensor *output,
                                Tensorflow__Serving__RegressionResult *out) {
  KILN_TRY(check_output(call, output, KILN_FLOAT32, 1));
  for (size_t i = 0; i < call->example_count; i++) {
    Tensorflow__Serving__Regression *item = kiln_proto_new(call->arena, TFS_TYPE(regression));
    item->value = ((const float *)output->data)[i];
    KILN_APPEND(call->arena, out->regressions, out->n_regressions, item);
  }
  return NULL;
}

kiln_status *kiln_tfs_result(const kiln_tfs_call *call, kiln_tfs_task task,
                             Tensorflow__Serving__InferenceResult **out) {
  Tensorflow__Serving__InferenceResult *result = *out =
      kiln_proto_new(call->arena, TFS_TYPE(inference_result));
  result->model_spec = kiln_tfs_spec(call->arena, task.inference->served, true);
  if (task.api == KILN_TFS_CLASSIFY) {
    result->result_case = TENSORFLOW__SERVING__INFERENCE_RESULT__RESULT_CLASSIFICATION_RESULT;
    result->classification_result = kiln_proto_new(call->arena, TFS_TYPE(classification_result));
    return classifications(call, task.inference, result->classification_result);
  }
  result->result_case = TENSORFLOW__SERVING__INFERENCE_RESULT__RESULT_REGRESSION_RESULT;
  result->regression_result = kiln_proto_new(call->arena, TFS_TYPE(regression_result));
  return regressions(call, task.inference->results, result->regression_result);
}
