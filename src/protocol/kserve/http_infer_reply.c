#include "formats/json.h"
#include "protocol/kserve/http_infer.h"
#include "serve/datatype.h"

static kiln_status *write_json_data(kiln_json_writer *json, const kiln_tensor *tensor) {
  const size_t count = tensor->bytes / kiln_type_size(tensor->type);
  const kiln_string *strings = tensor->data;
  for (size_t i = 0; tensor->type == KILN_STRING && i < count; i++)
    if (!kiln_is_utf8(strings[i].data, strings[i].size))
      return kiln_invalid(
          "element %zu is not UTF-8, so JSON cannot hold it; ask for this output with the "
          "parameter binary_data",
          i);
  kiln_json_elements(json, "data", tensor->type, tensor->data, count);
  return NULL;
}

static void attach(kiln_exchange *exchange, kiln_json_writer *json, kiln_string raw) {
  KILN_APPEND(exchange->arena, exchange->reply_attachments, exchange->reply_attachment_count, raw);
  kiln_json_begin_object(json, "parameters");
  kiln_json_uint(json, "binary_data_size", raw.size);
  kiln_json_end_object(json);
}

kiln_status *kiln_kserve_write_http(const kiln_kserve_call *call, kiln_exchange *exchange) {
  const kiln_inference *inference = call->inference;
  kiln_json_writer json = {&exchange->reply};
  kiln_json_begin_object(&json, NULL);
  if (inference->id.data) kiln_json_bytes(&json, "id", inference->id);
  kiln_json_string(&json, "model_name", inference->served->name);
  kiln_json_string(&json, "model_version", inference->served->version);
  kiln_json_begin_array(&json, "outputs");
  for (size_t i = 0; i < inference->wanted_count; i++) {
    const kiln_tensor *tensor = &inference->results[i];
    const kiln_kserve_output *output = &call->outputs[i];
    kiln_json_begin_object(&json, NULL);
    kiln_json_string(&json, "name", tensor->name);
    kiln_json_string(&json, "datatype", kiln_datatype_name(tensor->type));
    kiln_json_elements(&json, "shape", KILN_INT64, tensor->shape, (size_t)tensor->rank);
    if (output->as_text)
      KILN_TRY_IN(write_json_data(&json, tensor), "output '%s'", tensor->name);
    else if (!output->shared.region)
      attach(exchange, &json, output->raw);
    kiln_json_end_object(&json);
  }
  kiln_json_end_array(&json);
  kiln_json_end_object(&json);
  return json.text->failed ? kiln_out_of_memory() : NULL;
}
