#include "protocol/kserve/infer.h"

#include <string.h>

#include "base/type.h"
#include "serve/binary.h"
#include "serve/datatype.h"

kiln_status *kiln_kserve_begin(kiln_kserve_call *call, kiln_server *server, kiln_arena *arena,
                               const char *name, const char *version) {
  const kiln_served *served;
  KILN_TRY(kiln_repository_find(server->repository, arena, name,
                                version && *version ? version : NULL, &served));
  call->server = server;
  call->inference = kiln_inference_create(arena, served);
  call->inference->like_amd = server->personality == KILN_AS_AMDINFER;
  call->outputs = KILN_NEW(arena, kiln_kserve_output, served->interface.outputs.count);
  return NULL;
}

static kiln_status *read_sequence(kiln_parameters parameters, kiln_sequence_mark *out) {
  const kiln_parameter *id = kiln_parameters_find(parameters, "sequence_id");
  if (id && id->kind == KILN_PARAMETER_TEXT)
    out->text = id->text;
  else if (id && (id->kind == KILN_PARAMETER_COUNT || id->kind == KILN_PARAMETER_NEGATIVE))
    out->number = id->number; /* gRPC clients send the upper half of the range as negative */
  else if (id)
    return kiln_parameter_refuse(id, "a whole number or a string");
  KILN_TRY(kiln_parameters_flag(parameters, "sequence_start", &out->start));
  return kiln_parameters_flag(parameters, "sequence_end", &out->end);
}

/* Other keys are for models that read parameters, as none that Kiln runs does. */
kiln_status *kiln_kserve_set_parameters(const kiln_kserve_call *call, kiln_parameters parameters) {
  for (size_t i = 0; i < parameters.count; i++) {
    const char *key = parameters.items[i].key;
    if (!strncmp(key, "triton_", strlen("triton_")) &&
        strcmp(key, "triton_enable_empty_final_response") != 0)
      return kiln_invalid("parameter '%.200s' starts with 'triton_', which is reserved", key);
  }
  kiln_inference *inference = call->inference;
  KILN_TRY(kiln_parameters_count(parameters, "priority", &inference->ticket.priority));
  KILN_TRY(kiln_parameters_count(parameters, "timeout", &inference->ticket.timeout_us));
  return read_sequence(parameters, &inference->sequence);
}

kiln_status *kiln_kserve_describe(const char *datatype, const int64_t *shape, size_t rank,
                                  kiln_tensor *out) {
  KILN_TRY(kiln_datatype_parse(datatype, &out->type));
  if (rank > KILN_MAX_RANK)
    return kiln_invalid("'shape' must be an array of at most %d numbers", KILN_MAX_RANK);
  out->rank = (int)rank;
  for (size_t i = 0; i < rank; i++)
    if ((out->shape[i] = shape[i]) < 0)
      return kiln_invalid("'shape' is %s, but a request must give the actual sizes",
                          kiln_dims_label(shape, out->rank).text);
  return NULL;
}

/* ---- Shared memory ---- */

bool kiln_kserve_is_shared(kiln_parameters parameters) {
  return kiln_parameters_find(parameters, "shared_memory_region") != NULL;
}

static kiln_status *resolve(const kiln_kserve_call *call, kiln_parameters parameters,
                            kiln_shared_span *out) {
  kiln_string region = {"", 0};
  uint64_t offset = 0, bytes = 0;
  KILN_TRY(kiln_parameters_text(parameters, "shared_memory_region", &region));
  KILN_TRY(kiln_parameters_count(parameters, "shared_memory_offset", &offset));
  KILN_TRY(kiln_parameters_count(parameters, "shared_memory_byte_size", &bytes));
  if (!kiln_parameters_find(parameters, "shared_memory_byte_size"))
    return kiln_invalid("'shared_memory_region' needs 'shared_memory_byte_size' beside it");
  if (strlen(region.data) != region.size)
    return kiln_invalid("'shared_memory_region' holds a zero byte");
  return kiln_shared_memory_resolve(call->server->shared_memory, call->inference->arena,
                                    region.data, offset, bytes, out);
}

kiln_status *kiln_kserve_read_shared(const kiln_kserve_call *call, kiln_parameters parameters,
                                     kiln_tensor *tensor) {
  kiln_arena *arena = call->inference->arena;
  kiln_shared_span span = {0};
  KILN_TRY(resolve(call, parameters, &span));
  const char *data = span.data; /* a wrong size is refused below, unread */
  if (tensor->type == KILN_STRING || span.bytes == tensor->bytes)
    KILN_TRY(kiln_shared_memory_copy(call->server->shared_memory, arena, &span, &data));
  return kiln_binary_read(arena, (kiln_string){data, span.bytes}, tensor);
}

/* ---- Outputs ---- */

static kiln_status *read_placement(const kiln_kserve_call *call, kiln_parameters parameters,
                                   uint64_t *class_count, kiln_shared_span *shared) {
  KILN_TRY(kiln_parameters_count(parameters, "classification", class_count));
  if (!kiln_kserve_is_shared(parameters)) return NULL;
  if (*class_count) return kiln_invalid("'classification' cannot be written to shared memory");
  return resolve(call, parameters, shared);
}

kiln_status *kiln_kserve_add_output(const kiln_kserve_call *call, const char *name,
                                    kiln_parameters parameters, bool as_text) {
  uint64_t class_count = 0;
  kiln_shared_span shared = {0};
  KILN_TRY_IN(read_placement(call, parameters, &class_count, &shared), "output '%.200s'", name);
  as_text = as_text && !shared.region;
  const size_t index = call->inference->wanted_count;
  for (size_t i = 0; i < index; i++) {
    const kiln_wanted *wanted = &call->inference->wanted[i];
    if (!strcmp(wanted->alias ? wanted->alias : wanted->port->name, name) &&
        wanted->class_count == class_count && call->outputs[i].as_text == as_text &&
        call->outputs[i].shared.data == shared.data)
      return NULL;
  }
  KILN_TRY(kiln_inference_add_output(call->inference, name, class_count));
  call->outputs[index] = (kiln_kserve_output){as_text, shared};
  return NULL;
}

void kiln_kserve_cancel(void *inference) { kiln_inference_cancel(inference); }

size_t kiln_kserve_reply_work(const kiln_kserve_call *call) {
  size_t work = 0;
  for (size_t i = 0; i < call->inference->wanted_count; i++) {
    const kiln_wanted *wanted = &call->inference->wanted[i];
    const kiln_type type = wanted->port->type;
    const size_t bytes = kiln_inference_output_bytes(call->inference, i);
    if (wanted->class_count || call->outputs[i].as_text || type == KILN_STRING)
      work += bytes / kiln_type_size(type) * 16;
    else if (call->outputs[i].shared.region)
      work += bytes / 32;
  }
  return work;
}

static kiln_status *deliver(kiln_arena *arena, const kiln_tensor *result,
                            kiln_kserve_output *output) {
  if (output->as_text) return NULL;
  if (!output->shared.region) return kiln_binary_write(arena, result, &output->raw);
  kiln_string raw;
  KILN_TRY(kiln_binary_write(arena, result, &raw));
  if (raw.size > output->shared.bytes)
    return kiln_invalid("it has %zu bytes, but its shared_memory_byte_size is %zu", raw.size,
                        output->shared.bytes);
  if (raw.size) memmove(output->shared.data, raw.data, raw.size);
  return kiln_shared_span_check(&output->shared);
}

kiln_status *kiln_kserve_collect(const kiln_kserve_call *call) {
  kiln_inference *inference = call->inference;
  KILN_TRY(kiln_inference_collect(inference));
  for (size_t i = 0; i < inference->wanted_count; i++)
    KILN_TRY_IN(deliver(inference->arena, &inference->results[i], &call->outputs[i]), "output '%s'",
                inference->results[i].name);
  return NULL;
}
