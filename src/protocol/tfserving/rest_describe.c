/* A model's status and metadata as JSON, in which 64-bit integers are strings. */
#include <inttypes.h>
#include <stdio.h>

#include "protocol/tfserving/models.h"
#include "protocol/tfserving/rest.h"

static void write_int64(kiln_json_writer *json, const char *key, int64_t value) {
  char text[24];
  snprintf(text, sizeof text, "%" PRId64, value);
  kiln_json_string(json, key, text);
}

static void write_enum(kiln_json_writer *json, const char *key, const ProtobufCEnumDescriptor *type,
                       int value) {
  kiln_json_string(json, key, protobuf_c_enum_descriptor_get_value(type, value)->name);
}

kiln_status *kiln_tfs_rest_write_status(const kiln_tfs_rest *rest, kiln_json_writer *json) {
  Tensorflow__Serving__GetModelStatusResponse *reply;
  KILN_TRY(kiln_tfs_status(rest->call.service->server, rest->call.arena, rest->spec, &reply));
  kiln_json_begin_array(json, "model_version_status");
  for (size_t i = 0; i < reply->n_model_version_status; i++) {
    const Tensorflow__Serving__ModelVersionStatus *version = reply->model_version_status[i];
    kiln_json_begin_object(json, NULL);
    write_int64(json, "version", version->version);
    write_enum(json, "state", TFS_TYPE(model_version_status__state), (int)version->state);
    kiln_json_begin_object(json, "status");
    kiln_json_string(json, "error_code", kiln_tfs_code_name(version->status->error_code));
    kiln_json_string(json, "error_message", version->status->error_message);
    kiln_json_end_object(json);
    kiln_json_end_object(json);
  }
  kiln_json_end_array(json);
  return NULL;
}

static void write_shape(kiln_json_writer *json, const Tensorflow__TensorShapeProto *shape) {
  kiln_json_begin_object(json, "tensor_shape");
  kiln_json_begin_array(json, "dim");
  for (size_t i = 0; i < shape->n_dim; i++) {
    kiln_json_begin_object(json, NULL);
    write_int64(json, "size", shape->dim[i]->size);
    kiln_json_string(json, "name", "");
    kiln_json_end_object(json);
  }
  kiln_json_end_array(json);
  kiln_json_bool(json, "unknown_rank", shape->unknown_rank);
  kiln_json_end_object(json);
}

static void write_tensors(kiln_json_writer *json, const char *key,
                          Tensorflow__SignatureDef__TensorEntry *const *entries, size_t count) {
  kiln_json_begin_object(json, key);
  for (size_t i = 0; i < count; i++) {
    const Tensorflow__TensorInfo *info = entries[i]->value;
    kiln_json_begin_object(json, entries[i]->key);
    write_enum(json, "dtype", &tensorflow__data_type__descriptor, (int)info->dtype);
    write_shape(json, info->tensor_shape);
    kiln_json_string(json, "name", info->name);
    kiln_json_end_object(json);
  }
  kiln_json_end_object(json);
}

kiln_status *kiln_tfs_rest_write_metadata(const kiln_tfs_rest *rest, kiln_json_writer *json) {
  const kiln_served *served;
  KILN_TRY(kiln_tfs_find(rest->call.service->server, rest->call.arena, rest->spec, &served));
  kiln_json_begin_object(json, "model_spec");
  kiln_json_string(json, "name", served->name);
  kiln_json_string(json, "signature_name", "");
  kiln_json_string(json, "version", served->version);
  kiln_json_end_object(json);

  static const char *const levels[] = {"metadata", "signature_def", "signature_def"};
  const Tensorflow__Serving__SignatureDefMap *map = kiln_tfs_signatures(rest->call.arena, served);
  for (size_t i = 0; i < KILN_COUNT(levels); i++) kiln_json_begin_object(json, levels[i]);
  for (size_t i = 0; i < map->n_signature_def; i++) {
    const Tensorflow__SignatureDef *def = map->signature_def[i]->value;
    kiln_json_begin_object(json, map->signature_def[i]->key);
    write_tensors(json, "inputs", def->inputs, def->n_inputs);
    write_tensors(json, "outputs", def->outputs, def->n_outputs);
    kiln_json_string(json, "method_name", def->method_name);
    kiln_json_end_object(json);
  }
  for (size_t i = 0; i < KILN_COUNT(levels); i++) kiln_json_end_object(json);
  return NULL;
}
