/* KServe over HTTP, with tensors as JSON or as bytes after it. */
#include <string.h>

#include "base/type.h"
#include "formats/plain_text.h"
#include "serve/binary.h"
#include "serve/datatype.h"
#include "tools/load/dialect.h"

static const char *text_of(const kiln_json *object, const char *key) {
  const kiln_json *member = kiln_json_member(object, key);
  return member && member->kind == KILN_JSON_STRING ? member->text.data : NULL;
}

static const kiln_json *first_of(const kiln_json *object, const char *key) {
  const kiln_json *member = kiln_json_member(object, key);
  return member && member->kind == KILN_JSON_ARRAY ? member->first : NULL;
}

static kiln_status *read_head(kiln_arena *arena, const kiln_json *json, kiln_tensor *out) {
  const char *name = text_of(json, "name"), *datatype = text_of(json, "datatype");
  const kiln_json *shape = kiln_json_member(json, "shape");
  if (!name || !datatype || !shape)
    return kiln_invalid("a tensor lacks its 'name', 'datatype' or 'shape'");
  const size_t rank = kiln_json_element_count(shape);
  int64_t *sizes = KILN_NEW(arena, int64_t, rank);
  KILN_TRY_IN(kiln_json_read(shape, KILN_INT64, sizes), "the shape of '%s'", name);
  return kiln_remote_read_head(name, datatype, sizes, rank, out);
}

static kiln_status *describe(kiln_remote *remote) {
  const kiln_json *metadata;
  KILN_TRY(kiln_remote_get_json(remote, kiln_remote_path(remote, "/v2/models", ""), &metadata));
  if (!kiln_json_member(metadata, "inputs")) return kiln_invalid("the metadata has no 'inputs'");
  for (const kiln_json *input = first_of(metadata, "inputs"); input; input = input->next) {
    kiln_tensor tensor;
    KILN_TRY(read_head(remote->arena, input, &tensor));
    kiln_remote_declare(remote, true, &tensor);
  }
  return NULL;
}

static bool takes_bytes(const kiln_remote *remote) {
  const kiln_json *server = NULL;
  kiln_status_free(kiln_remote_get_json(remote, "/v2", &server));
  for (const kiln_json *name = first_of(server, "extensions"); name; name = name->next)
    if (name->kind == KILN_JSON_STRING && !strcmp(name->text.data, KILN_BINARY_EXTENSION))
      return true;
  return false;
}

static void write_flag(kiln_json_writer *json, const char *key) {
  kiln_json_begin_object(json, "parameters");
  kiln_json_bool(json, key, true);
  kiln_json_end_object(json);
}

static void write_wanted(const kiln_remote *remote, kiln_json_writer *json) {
  const kiln_remote_options *options = &remote->options;
  if (!options->output_count) {
    if (!remote->as_lists) write_flag(json, "binary_data_output");
    return;
  }
  kiln_json_begin_array(json, "outputs");
  for (size_t i = 0; i < options->output_count; i++) {
    kiln_json_begin_object(json, NULL);
    kiln_json_string(json, "name", options->outputs[i]);
    if (!remote->as_lists) write_flag(json, "binary_data");
    kiln_json_end_object(json);
  }
  kiln_json_end_array(json);
}

static kiln_status *write_list(kiln_json_writer *json, const kiln_tensor *input) {
  const size_t count = input->bytes / kiln_type_size(input->type);
  const kiln_string *strings = input->data;
  for (size_t i = 0; input->type == KILN_STRING && i < count; i++)
    if (!kiln_is_utf8(strings[i].data, strings[i].size))
      return kiln_invalid("input '%s' is not UTF-8, so JSON cannot hold it", input->name);
  kiln_json_elements(json, "data", input->type, input->data, count);
  return NULL;
}

static kiln_status *encode(const kiln_remote *remote, const kiln_inputs *inputs,
                           kiln_client_request *out) {
  kiln_text *body = kiln_arena_text(remote->arena);
  kiln_string *raw = KILN_NEW(remote->arena, kiln_string, inputs->count);
  kiln_json_writer json = {body};
  kiln_json_begin_object(&json, NULL);
  kiln_json_begin_array(&json, "inputs");
  for (size_t i = 0; i < inputs->count; i++) {
    const kiln_tensor *input = &inputs->tensors[i];
    kiln_json_begin_object(&json, NULL);
    kiln_json_string(&json, "name", input->name);
    kiln_json_string(&json, "datatype", kiln_datatype_name(input->type));
    kiln_json_elements(&json, "shape", KILN_INT64, input->shape, (size_t)input->rank);
    if (remote->as_lists) {
      KILN_TRY(write_list(&json, input));
    } else {
      KILN_TRY(kiln_binary_write(remote->arena, input, &raw[i]));
      kiln_json_begin_object(&json, "parameters");
      kiln_json_uint(&json, "binary_data_size", raw[i].size);
      kiln_json_end_object(&json);
    }
    kiln_json_end_object(&json);
  }
  kiln_json_end_array(&json);
  write_wanted(remote, &json);
  kiln_json_end_object(&json);
  const size_t split = remote->as_lists ? 0 : body->size;
  for (size_t i = 0; i < inputs->count; i++)
    if (raw[i].size) kiln_text_append(body, raw[i].data, raw[i].size);
  *out = (kiln_client_request){
      kiln_remote_path(remote, "/v2/models", "/infer"), {body->data, body->size}, split};
  return body->failed ? kiln_out_of_memory() : NULL;
}

/* Takes what it needs from the front of `*raw`. */
static kiln_status *read_data(kiln_arena *arena, const kiln_json *json, kiln_string *raw,
                              kiln_tensor *tensor) {
  KILN_TRY(kiln_tensor_bytes(tensor->type, tensor->shape, tensor->rank, &tensor->bytes));
  const kiln_json *data = kiln_json_member(json, "data");
  const kiln_json *size =
      kiln_json_member(kiln_json_member(json, "parameters"), "binary_data_size");
  if (size && size->kind == KILN_JSON_NUMBER) {
    uint64_t bytes;
    KILN_TRY(kiln_json_read(size, KILN_UINT64, &bytes));
    if (bytes > raw->size)
      return kiln_invalid("binary_data_size is %zu, but %zu bytes remain", (size_t)bytes,
                          raw->size);
    *raw = (kiln_string){raw->data + bytes, raw->size - bytes};
    return kiln_binary_read(arena, (kiln_string){raw->data - bytes, bytes}, tensor);
  }
  const size_t count = data ? kiln_json_element_count(data) : 0;
  if (count != tensor->bytes / kiln_type_size(tensor->type))
    return kiln_invalid("'data' has %zu elements, but the shape is %s", count,
                        kiln_dims_label(tensor->shape, tensor->rank).text);
  tensor->data = kiln_arena_alloc(arena, tensor->bytes, 1);
  return data ? kiln_json_read(data, tensor->type, tensor->data) : NULL;
}

static kiln_status *decode(const kiln_remote *remote, kiln_reply reply, kiln_outputs *out) {
  const size_t size = reply.body->size, split = reply.split ? reply.split : size;
  if (split > size) return kiln_invalid("it has %zu bytes, but its JSON alone %zu", size, split);
  kiln_text *head = kiln_arena_text(remote->arena);
  kiln_text_append(head, kiln_text_string(reply.body), split);
  kiln_string raw = {kiln_text_string(reply.body) + split, size - split};
  const kiln_json *json;
  KILN_TRY(kiln_json_parse(remote->arena, head, &json));
  if (!kiln_json_member(json, "outputs")) return kiln_invalid("it has no 'outputs'");
  for (const kiln_json *output = first_of(json, "outputs"); output; output = output->next) {
    kiln_tensor tensor;
    KILN_TRY(read_head(remote->arena, output, &tensor));
    KILN_TRY_IN(read_data(remote->arena, output, &raw, &tensor), "output '%s'", tensor.name);
    KILN_APPEND(remote->arena, out->tensors, out->count, tensor);
  }
  return NULL;
}

const kiln_dialect kiln_kserve_http_dialect = {describe, takes_bytes, encode, decode};
