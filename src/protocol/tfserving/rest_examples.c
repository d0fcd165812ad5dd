/* The bodies of :classify and :regress. */
#include <string.h>

#include "formats/json_tensor.h"
#include "formats/protobuf.h"
#include "formats/tensor_proto.h"
#include "protocol/tfserving/rest.h"

/* As they are written: 1 is an integer, and 1.0 is not. */
static kiln_type feature_type(const kiln_json *value) {
  if (value->kind == KILN_JSON_STRING || value->kind == KILN_JSON_OBJECT || value->first)
    return KILN_STRING;
  for (const char *mark = ".eENI"; *mark; mark++)
    if (memchr(value->text.data, *mark, value->text.size)) return KILN_FLOAT32;
  return KILN_INT64;
}

static kiln_status *read_feature(kiln_arena *arena, const kiln_json *value,
                                 Tensorflow__Feature **out) {
  Tensorflow__Feature *feature = *out = kiln_proto_new(arena, &tensorflow__feature__descriptor);
  if (value->kind == KILN_JSON_ARRAY && !value->count) return NULL;
  if (value->kind == KILN_JSON_BOOL || (value->first && value->first->kind == KILN_JSON_ARRAY))
    return kiln_invalid("expected a number, a string or a flat list of either");
  kiln_tensor list = {.type = feature_type(value)};
  KILN_TRY(kiln_json_tensor_read(arena, value, &list));
  const size_t count = list.bytes / kiln_type_size(list.type);
  if (list.type == KILN_STRING) {
    feature->kind_case = TENSORFLOW__FEATURE__KIND_BYTES_LIST;
    feature->bytes_list = kiln_proto_new(arena, &tensorflow__bytes_list__descriptor);
    feature->bytes_list->n_value = count;
    feature->bytes_list->value = kiln_tensor_proto_make(arena, &list, false)->string_val;
  } else if (list.type == KILN_FLOAT32) {
    feature->kind_case = TENSORFLOW__FEATURE__KIND_FLOAT_LIST;
    feature->float_list = kiln_proto_new(arena, &tensorflow__float_list__descriptor);
    feature->float_list->n_value = count;
    feature->float_list->value = list.data;
  } else {
    feature->kind_case = TENSORFLOW__FEATURE__KIND_INT64_LIST;
    feature->int64_list = kiln_proto_new(arena, &tensorflow__int64_list__descriptor);
    feature->int64_list->n_value = count;
    feature->int64_list->value = list.data;
  }
  return NULL;
}

static kiln_status *read_example(kiln_arena *arena, const kiln_json *object,
                                 Tensorflow__Example **out) {
  if (object->kind != KILN_JSON_OBJECT) return kiln_invalid("expected an object of features");
  *out = kiln_proto_new(arena, &tensorflow__example__descriptor);
  Tensorflow__Features *features = (*out)->features =
      kiln_proto_new(arena, &tensorflow__features__descriptor);
  for (const kiln_json *member = object->first; member; member = member->next) {
    if (member->kind == KILN_JSON_NULL) continue;
    Tensorflow__Features__FeatureEntry *entry =
        kiln_proto_new(arena, &tensorflow__features__feature_entry__descriptor);
    entry->key = (char *)member->key.data;
    KILN_TRY_IN(read_feature(arena, member, &entry->value), "feature '%.200s'", entry->key);
    KILN_APPEND(arena, features->feature, features->n_feature, entry);
  }
  return NULL;
}

kiln_status *kiln_tfs_rest_read_examples(kiln_tfs_rest *rest, const kiln_json *body) {
  kiln_arena *arena = rest->call.arena;
  const kiln_json *examples = kiln_json_member(body, "examples");
  const kiln_json *context = kiln_json_member(body, "context");
  if (!examples || examples->kind != KILN_JSON_ARRAY)
    return kiln_invalid("the request must have 'examples', a list of objects");
  size_t parts = context ? context->count : 0;
  for (const kiln_json *item = examples->first; item; item = item->next) parts += 1 + item->count;
  if (parts > KILN_PROTOBUF_MAX_FIELDS)
    return kiln_errorf(KILN_RESOURCE_EXHAUSTED, "the request has over %d examples and features",
                       KILN_PROTOBUF_MAX_FIELDS);
  Tensorflow__Serving__ExampleListWithContext *list =
      kiln_proto_new(arena, TFS_TYPE(example_list_with_context));
  if (context) KILN_TRY_IN(read_example(arena, context, &list->context), "'context'");
  for (const kiln_json *item = examples->first; item; item = item->next) {
    Tensorflow__Example *example;
    KILN_TRY_IN(read_example(arena, item, &example), "example %zu", list->n_examples);
    KILN_APPEND(arena, list->examples, list->n_examples, example);
  }
  if (list->n_examples != examples->count) return kiln_invalid("'examples' must hold only objects");
  return kiln_tfs_add_examples(
      &rest->call, &(Tensorflow__Serving__Input){
                       .kind_case = TENSORFLOW__SERVING__INPUT__KIND_EXAMPLE_LIST_WITH_CONTEXT,
                       .example_list_with_context = list});
}

static void write_classes(kiln_json_writer *json, const Tensorflow__Serving__Classifications *row) {
  kiln_json_begin_array(json, NULL);
  for (size_t i = 0; i < row->n_classes; i++) {
    kiln_json_begin_array(json, NULL);
    kiln_json_string(json, NULL, row->classes[i]->label);
    kiln_json_element(json, NULL, KILN_FLOAT32, &row->classes[i]->score);
    kiln_json_end_array(json);
  }
  kiln_json_end_array(json);
}

kiln_status *kiln_tfs_rest_write_examples(const kiln_tfs_rest *rest, kiln_json_writer *json) {
  Tensorflow__Serving__InferenceResult *result;
  KILN_TRY(kiln_tfs_result(&rest->call, *rest->call.tasks, &result));
  kiln_json_begin_array(json, "results");
  for (size_t i = 0; i < rest->call.example_count; i++) {
    if (rest->call.api == KILN_TFS_CLASSIFY)
      write_classes(json, result->classification_result->classifications[i]);
    else
      kiln_json_element(json, NULL, KILN_FLOAT32,
                        &result->regression_result->regressions[i]->value);
  }
  kiln_json_end_array(json);
  return NULL;
}
