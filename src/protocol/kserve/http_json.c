#include "protocol/kserve/http_json.h"

#include <string.h>

#include "protocol/kserve/calls.h"
#include "protocol/kserve/service.pb-c.h"

enum { HTTP_OK = 200, HTTP_BAD_REQUEST = 400 };

/* ---- Requests. In a map of parameters or settings, JSON has bare values where protobuf has a
 * message around each. ---- */

/* Chooses the field of that message, by its number, and may recast `value` to suit it. */
typedef unsigned field_chooser(kiln_arena *arena, kiln_json *value);

static kiln_status *read_wrapped(kiln_arena *arena, const kiln_json *object,
                                 ProtobufCMessage *request, const char *name,
                                 field_chooser *choose) {
  if (object->kind != KILN_JSON_OBJECT)
    return kiln_invalid("the %s must be an object, not %s", name,
                        kiln_json_kind_name(object->kind));
  const kiln_proto_field *map =
      protobuf_c_message_descriptor_get_field_by_name(request->descriptor, name);
  for (const kiln_json *member = object->first; member; member = member->next) {
    ProtobufCMessage *entry = kiln_proto_add_message(arena, request, map);
    const kiln_proto_field *parts = entry->descriptor->fields;
    KILN_TRY_IN(kiln_proto_json_read_field(
                    arena, &(kiln_json){KILN_JSON_STRING, .text = member->key}, entry, &parts[0]),
                "key '%.200s'", member->key.data);
    ProtobufCMessage *wrapper = kiln_proto_add_message(arena, entry, &parts[1]);
    kiln_json value = *member;
    const kiln_proto_field *field =
        protobuf_c_message_descriptor_get_field(wrapper->descriptor, choose(arena, &value));
    KILN_TRY_IN(kiln_proto_json_read_field(arena, &value, wrapper, field), "'%.200s'",
                member->key.data);
  }
  return NULL;
}

enum { BOOL_PARAM = 1, INTEGER_PARAM, STRING_PARAM, BYTES_PARAM };

static unsigned choose_by_kind(kiln_arena *arena, kiln_json *value) {
  (void)arena;
  if (value->kind == KILN_JSON_BOOL) return BOOL_PARAM;
  return value->kind == KILN_JSON_NUMBER ? INTEGER_PARAM : STRING_PARAM;
}

static unsigned choose_parameter(kiln_arena *arena, kiln_json *value) {
  const bool is_file = !strncmp(value->key.data, KILN_UPLOAD_PREFIX, strlen(KILN_UPLOAD_PREFIX));
  return is_file ? BYTES_PARAM : choose_by_kind(arena, value);
}

static unsigned choose_strings(kiln_arena *arena, kiln_json *value) {
  if (value->kind == KILN_JSON_NUMBER) {
    const size_t size = KILN_MIN(strcspn(value->text.data, ",} \t\r\n"), 40);
    value->kind = KILN_JSON_STRING;
    value->text =
        (kiln_string){kiln_arena_printf(arena, "%.*s", (int)size, value->text.data), size};
  }
  return 1;
}

kiln_status *kiln_body_read_parameters(kiln_arena *arena, const kiln_json *body,
                                       ProtobufCMessage *request) {
  const kiln_json *parameters = kiln_json_member(body, "parameters");
  if (parameters) return read_wrapped(arena, parameters, request, "parameters", choose_parameter);
  if (!body->count || (body->first && body->first->kind == KILN_JSON_NULL)) return NULL;
  return kiln_invalid("the body must be empty, or {\"parameters\": {...}}");
}

static unsigned choose_with_reals(kiln_arena *arena, kiln_json *value) {
  enum { DOUBLE_PARAM = 4 };
  const char *text = value->text.data;
  const bool is_real =
      value->kind == KILN_JSON_NUMBER && strchr(".eE", text[strspn(text, "-0123456789")]);
  return is_real ? DOUBLE_PARAM : choose_by_kind(arena, value);
}

kiln_status *kiln_body_read_flat_parameters(kiln_arena *arena, const kiln_json *body,
                                            ProtobufCMessage *request) {
  return read_wrapped(arena, body, request, "parameters", choose_with_reals);
}

kiln_status *kiln_body_read_trace(kiln_arena *arena, const kiln_json *body,
                                  ProtobufCMessage *request) {
  return read_wrapped(arena, body, request, "settings", choose_strings);
}

kiln_status *kiln_body_read_log(kiln_arena *arena, const kiln_json *body,
                                ProtobufCMessage *request) {
  return read_wrapped(arena, body, request, "settings", choose_by_kind);
}

/* ---- Responses ---- */

unsigned kiln_body_write_message(kiln_json_writer *json, const void *response) {
  kiln_proto_json(json, NULL, response);
  return HTTP_OK;
}

unsigned kiln_body_write_ready(kiln_json_writer *json, const void *response) {
  const ProtobufCMessage *message = response;
  kiln_proto_json(json, NULL, message);
  return kiln_proto_count(message, message->descriptor->fields) ? HTTP_OK : HTTP_BAD_REQUEST;
}

unsigned kiln_body_write_config(kiln_json_writer *json, const void *response) {
  return kiln_body_write_message(json, ((const Inference__ModelConfigResponse *)response)->config);
}

unsigned kiln_body_write_index(kiln_json_writer *json, const void *response) {
  const Inference__RepositoryIndexResponse *index = response;
  kiln_json_begin_array(json, NULL);
  for (size_t i = 0; i < index->n_models; i++) {
    const Inference__RepositoryIndexResponse__ModelIndex *model = index->models[i];
    kiln_json_begin_object(json, NULL);
    kiln_json_string(json, "name", model->name);
    if (*model->version) kiln_json_string(json, "version", model->version);
    if (*model->state) kiln_json_string(json, "state", model->state);
    if (*model->reason) kiln_json_string(json, "reason", model->reason);
    kiln_json_end_object(json);
  }
  kiln_json_end_array(json);
  return HTTP_OK;
}

unsigned kiln_body_write_regions(kiln_json_writer *json, const void *response) {
  const ProtobufCMessage *message = response;
  const kiln_proto_field *map = message->descriptor->fields;
  kiln_json_begin_array(json, NULL);
  for (size_t i = 0; i < kiln_proto_count(message, map); i++) {
    const ProtobufCMessage *entry = *(void *const *)kiln_proto_value(message, map, i);
    kiln_proto_json(json, NULL, *(void **)kiln_proto_member(entry, &entry->descriptor->fields[1]));
  }
  kiln_json_end_array(json);
  return HTTP_OK;
}

unsigned kiln_body_write_trace(kiln_json_writer *json, const void *response) {
  const Inference__TraceSettingResponse *trace = response;
  kiln_json_begin_object(json, NULL);
  for (size_t i = 0; i < trace->n_settings; i++) {
    const char *name = trace->settings[i]->key;
    const bool is_list = !strcmp(name, kiln_trace_setting_name(KILN_TRACE_ON));
    if (is_list) kiln_json_begin_array(json, name);
    kiln_json_string(json, is_list ? NULL : name, trace->settings[i]->value->value[0]);
    if (is_list) kiln_json_end_array(json);
  }
  kiln_json_end_object(json);
  return HTTP_OK;
}

unsigned kiln_body_write_log(kiln_json_writer *json, const void *response) {
  const Inference__LogSettingsResponse *log = response;
  kiln_json_begin_object(json, NULL);
  for (size_t i = 0; i < log->n_settings; i++) {
    const char *name = log->settings[i]->key;
    const Inference__LogSettingsResponse__SettingValue *setting = log->settings[i]->value;
    const int kind = setting->parameter_choice_case;
    if (kind == BOOL_PARAM) kiln_json_bool(json, name, setting->bool_param);
    if (kind == INTEGER_PARAM) kiln_json_uint(json, name, setting->uint32_param);
    if (kind == STRING_PARAM) kiln_json_string(json, name, setting->string_param);
  }
  kiln_json_end_object(json);
  return HTTP_OK;
}
