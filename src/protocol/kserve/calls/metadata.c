/* Health, metadata and configs. */
#include "protocol/kserve/calls/answers.h"
#include "serve/datatype.h"

kiln_status *kiln_answer_server_live(const kiln_management_call *call) {
  ((Inference__ServerLiveResponse *)call->response)->live = true;
  return NULL;
}

kiln_status *kiln_answer_server_ready(const kiln_management_call *call) {
  ((Inference__ServerReadyResponse *)call->response)->ready = kiln_server_is_ready(call->server);
  return NULL;
}

kiln_status *kiln_answer_server_metadata(const kiln_management_call *call) {
  static char *extensions[] = {
      "classification",
      "sequence",
      "model_repository",
      "model_repository(unload_dependents)",
      "schedule_policy",
      "model_configuration",
      "system_shared_memory",
      "binary_tensor_data",
      "parameters",
      "statistics",
      "trace",
      "logging",
      "tfzendnn",
      "ptzendnn",
  };
  enum { AMDS_OWN = 2 }; /* the last ones */
  Inference__ServerMetadataResponse *response = call->response;
  response->name = (char *)call->server->name;
  response->version = (char *)kiln_version();
  response->extensions = extensions;
  response->n_extensions =
      KILN_COUNT(extensions) - (call->server->personality == KILN_AS_AMDINFER ? 0 : AMDS_OWN);
  return NULL;
}

kiln_status *kiln_answer_model_ready(const kiln_management_call *call) {
  const Inference__ModelReadyRequest *request = call->request;
  const kiln_served *served;
  kiln_status *status = kiln_answer_find(call, request->name, request->version, &served);
  if (status && !kiln_repository_knows(call->server->repository, request->name)) return status;
  ((Inference__ModelReadyResponse *)call->response)->ready = !status;
  kiln_status_free(status);
  return NULL;
}

static void add_ports(const kiln_management_call *call, const char *field, kiln_ports ports,
                      bool per_item) {
  /* The protocol has no way to say "any rank". */
  static const kiln_pattern any_rank = {1, {-1}};
  for (const kiln_port *port = ports.items; port < ports.items + ports.count; port++) {
    const kiln_pattern *shape = port->shape.rank < 0 ? &any_rank : &port->shape;
    Inference__ModelMetadataResponse__TensorMetadata *tensor =
        kiln_answer_add(call, call->response, field);
    tensor->name = (char *)port->name;
    tensor->datatype = (char *)kiln_datatype_name(port->type);
    tensor->shape = (int64_t *)shape->dims + per_item;
    tensor->n_shape = (size_t)shape->rank - per_item;
  }
}

kiln_status *kiln_answer_model_metadata(const kiln_management_call *call) {
  const Inference__ModelMetadataRequest *request = call->request;
  Inference__ModelMetadataResponse *response = call->response;
  const kiln_served *served, **versions;
  size_t count;
  KILN_TRY(kiln_answer_find(call, request->name, request->version, &served));
  KILN_TRY(
      kiln_repository_list(call->server->repository, call->arena, served->name, &versions, &count));
  for (size_t i = 0; i < count; i++)
    if (!*request->version || versions[i]->number == served->number)
      KILN_APPEND(call->arena, response->versions, response->n_versions,
                  (char *)versions[i]->version);
  const Kiln__ModelConfig *config = served->report;
  response->name = (char *)served->name;
  response->platform = *config->platform ? config->platform : config->backend;
  const kiln_interface *interface = &served->interface;
  const bool per_item =
      call->server->personality == KILN_AS_AMDINFER && interface->takes_items && interface->batched;
  add_ports(call, "inputs", interface->inputs, per_item);
  add_ports(call, "outputs", interface->outputs, per_item);
  return NULL;
}

kiln_status *kiln_answer_model_config(const kiln_management_call *call) {
  const Inference__ModelConfigRequest *request = call->request;
  const kiln_served *served;
  KILN_TRY(kiln_answer_find(call, request->name, request->version, &served));
  ((Inference__ModelConfigResponse *)call->response)->config = (Kiln__ModelConfig *)served->report;
  return NULL;
}
