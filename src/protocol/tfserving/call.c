#include "protocol/tfserving/call.h"

#include <inttypes.h>
#include <string.h>

#include "formats/proto_field.h"
#include "formats/protobuf.h"

const char *kiln_tfs_api_name(kiln_tfs_api api) {
  static const char *const names[] = {"Predict", "Classify", "Regress", "MultiInference"};
  return names[api];
}

const char *kiln_tfs_method_name(kiln_tfs_api api) {
  return api == KILN_TFS_CLASSIFY  ? "tensorflow/serving/classify"
         : api == KILN_TFS_REGRESS ? "tensorflow/serving/regress"
                                   : "tensorflow/serving/predict";
}

/* Past a small allowance, a request may grow about as much as gzip would let it. */
size_t kiln_tfs_spare_bytes(size_t request_bytes) {
  enum { ALLOWANCE = 8 << 20, GROWTH = 1024 };
  return KILN_MIN(ALLOWANCE + GROWTH * request_bytes, KILN_PROTOBUF_MAX_COPIED);
}

/* ---- Models ---- */

kiln_status *kiln_tfs_version(const kiln_server *server, kiln_arena *arena,
                              const Tensorflow__Serving__ModelSpec *spec, const char **out) {
  *out = NULL;
  if (!spec) return kiln_invalid("Missing ModelSpec");
  if (!*spec->name) return kiln_invalid("ModelSpec has no name specified.");
  if (!spec->version_choice_case) return NULL;
  int64_t number;
  /* perf_analyzer sends a version's number as its label. */
  if (spec->version_choice_case == TENSORFLOW__SERVING__MODEL_SPEC__VERSION_CHOICE_VERSION)
    number = spec->version->value;
  else if (!kiln_repository_label(server->repository, spec->name, spec->version_label, &number) &&
           !kiln_version_parse(spec->version_label, &number))
    return kiln_invalid("Unrecognized servable version label: %.200s", spec->version_label);
  *out = kiln_arena_printf(arena, "%" PRId64, number);
  return NULL;
}

kiln_status *kiln_tfs_find(const kiln_server *server, kiln_arena *arena,
                           const Tensorflow__Serving__ModelSpec *spec, const kiln_served **out) {
  const char *version;
  KILN_TRY(kiln_tfs_version(server, arena, spec, &version));
  kiln_status *cause = kiln_repository_find(server->repository, arena, spec->name, version, out);
  if (!cause || cause == kiln_out_of_memory()) return cause;
  const bool explained = kiln_status_code(cause) == KILN_UNAVAILABLE;
  kiln_status *status = kiln_errorf(
      KILN_NOT_FOUND, "Servable not found for request: %s(%.200s%s%s)%s%s",
      version ? "Specific" : "Latest", spec->name, version ? ", " : "", version ? version : "",
      explained ? "; " : "", explained ? kiln_status_message(cause) : "");
  kiln_status_free(cause);
  return status;
}

Tensorflow__Serving__ModelSpec *kiln_tfs_spec(kiln_arena *arena, const kiln_served *served,
                                              bool with_signature) {
  Tensorflow__Serving__ModelSpec *spec = kiln_proto_new(arena, TFS_TYPE(model_spec));
  spec->name = (char *)served->name;
  if (with_signature) spec->signature_name = (char *)kiln_served_signature_name(served);
  spec->version_choice_case = TENSORFLOW__SERVING__MODEL_SPEC__VERSION_CHOICE_VERSION;
  spec->version = kiln_proto_new(arena, TFS_TYPE(int64_value));
  spec->version->value = served->number;
  return spec;
}

const kiln_pattern *kiln_tfs_shape(const kiln_port *port) {
  return port->reshape == KILN_RESHAPE_IMPLIED ? &port->inner : &port->shape;
}

/* ---- Tasks ---- */

static kiln_status *no_such_signature(const kiln_tfs_call *call, const char *name) {
  kiln_text names = {0};
  for (const kiln_served *served = call->model; served; served = served->next)
    kiln_text_printf(&names, "%s'%s'", names.size ? ", " : "", kiln_served_signature_name(served));
  kiln_status *status =
      kiln_errorf(call->api == KILN_TFS_PREDICT ? KILN_FAILED_PRECONDITION : KILN_INVALID_ARGUMENT,
                  "Serving signature %s\"%.200s\" not found%s. The model has %s",
                  call->is_rest ? "name: " : "key ", name, call->is_rest ? " in signature def" : "",
                  kiln_text_string(&names));
  kiln_text_free(&names);
  return status;
}

static kiln_status *check_method(kiln_tfs_api api, const kiln_served *served) {
  const char *method = served->signature ? served->signature->method : NULL;
  if (api == KILN_TFS_PREDICT || (method && !strcmp(method, kiln_tfs_method_name(api))))
    return NULL;
  return kiln_invalid("Expected signature method_name to be %s. Was: %s", kiln_tfs_method_name(api),
                      method ? method : kiln_tfs_method_name(KILN_TFS_PREDICT));
}

kiln_status *kiln_tfs_add_task(kiln_tfs_call *call, kiln_tfs_api api,
                               const Tensorflow__Serving__ModelSpec *spec, kiln_inference **out) {
  if (!call->model) KILN_TRY(kiln_tfs_find(call->service->server, call->arena, spec, &call->model));
  const bool named = spec && *spec->signature_name;
  const char *name = named ? spec->signature_name : KILN_SERVING_DEFAULT;
  const kiln_served *served =
      named || call->model->next ? kiln_served_signature(call->model, name) : call->model;
  if (!served) return no_such_signature(call, name);
  if (call->service->checks_methods) KILN_TRY(check_method(api, served));
  for (size_t i = 0; i < call->task_count; i++)
    if (call->tasks[i].inference->served == served)
      return kiln_invalid("Duplicate evaluation of signature: %s", name);

  kiln_inference *inference = *out = kiln_inference_create(call->arena, served);
  inference->own_shapes = true;
  inference->wire = call->wire;
  inference->ticket.deadline_ns = call->deadline_ns;
  KILN_APPEND(call->arena, call->tasks, call->task_count, ((kiln_tfs_task){api, inference}));
  return NULL;
}

kiln_status *kiln_tfs_add_input(kiln_inference *inference, const kiln_port *port,
                                kiln_tensor tensor) {
  /* TensorFlow does not hold requests to a signature's shapes, so clients send [n] for [n,1]. */
  const kiln_pattern *shape = kiln_tfs_shape(port);
  int rank = shape->rank;
  while (rank > tensor.rank && shape->dims[rank - 1] == 1) rank--;
  while (rank <= tensor.rank && tensor.rank < shape->rank) tensor.shape[tensor.rank++] = 1;

  kiln_tensor *added;
  KILN_TRY(kiln_inference_add_input(inference, port->name, tensor.type, tensor.shape, tensor.rank,
                                    &added));
  added->data = tensor.data;
  return NULL;
}

/* ---- Running ---- */

static void advance(void *argument) {
  kiln_tfs_call *call = argument;
  const bool failed = call->started && call->tasks[call->started - 1].inference->ticket.status;
  if (!failed && !call->failure && call->started < call->task_count) {
    kiln_status *refusal =
        kiln_inference_submit(call->tasks[call->started++].inference, advance, call);
    if (!refusal) return;
    call->failure = refusal;
  }
  call->done(call);
}

void kiln_tfs_run(kiln_tfs_call *call, kiln_status *failure, void (*done)(kiln_tfs_call *call)) {
  call->failure = failure;
  call->done = done;
  advance(call);
}

void kiln_tfs_cancel(void *argument) {
  const kiln_tfs_call *call = argument;
  for (size_t i = 0; i < call->task_count; i++) kiln_inference_cancel(call->tasks[i].inference);
}

size_t kiln_tfs_output_bytes(const kiln_tfs_call *call) {
  size_t bytes = 0;
  for (size_t t = 0; !call->failure && t < call->started; t++)
    for (size_t i = 0; i < call->tasks[t].inference->wanted_count; i++)
      bytes += kiln_inference_output_bytes(call->tasks[t].inference, i);
  return bytes;
}

kiln_status *kiln_tfs_collect(kiln_tfs_call *call) {
  KILN_TRY(call->failure);
  for (size_t i = 0; i < call->started; i++)
    KILN_TRY(kiln_inference_collect(call->tasks[i].inference));
  return NULL;
}
