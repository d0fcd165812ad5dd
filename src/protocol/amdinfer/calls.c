/* Listing, loading and unloading, on both gRPC and HTTP. */
#include <string.h>

#include "protocol/amdinfer/amdinfer.h"
#include "protocol/amdinfer/worker.h"
#include "serve/config/amd/amd.h"

static kiln_status *list_models(const kiln_management_call *call) {
  Inference__ModelListResponse *response = call->response;
  const kiln_served **models;
  size_t count;
  KILN_TRY(kiln_repository_list(call->server->repository, call->arena, NULL, &models, &count));
  for (size_t i = 0; i < count; i++) {
    const char *name = models[i]->name;
    if (!strchr(name, KILN_STAGE_SEPARATOR) && (!i || strcmp(name, models[i - 1]->name) != 0))
      KILN_APPEND(call->arena, response->models, response->n_models, (char *)name);
  }
  return NULL;
}

/* Unlike AMD's server, Kiln also serves folders that have capitals in their names. */
static const char *model_named(const kiln_management_call *call, const char *name) {
  if (kiln_repository_knows(call->server->repository, name)) return name;
  return kiln_amdinfer_lower_case(call->arena, name);
}

static kiln_status *load_model(const kiln_management_call *call) {
  const Inference__ModelLoadRequest *request = call->request;
  KILN_TRY(kiln_amdinfer_check_load(call->server, request->n_parameters));
  for (size_t i = 0; i < request->n_parameters; i++)
    KILN_TRY(kiln_amdinfer_pass_over(call->server, request->name, request->parameters[i]->key));
  return kiln_repository_load_version(call->server->repository, model_named(call, request->name),
                                      *request->version ? request->version : NULL);
}

static kiln_status *unload(const kiln_management_call *call, const char *name,
                           const char *version) {
  KILN_TRY(kiln_server_may_control(call->server, KILN_AS_AMDINFER));
  return kiln_repository_unload_version(call->server->repository, model_named(call, name), version);
}

static kiln_status *unload_model(const kiln_management_call *call) {
  const Inference__ModelUnloadRequest *request = call->request;
  return unload(call, request->name, *request->version ? request->version : NULL);
}

static kiln_status *unload_worker(const kiln_management_call *call) {
  const Inference__WorkerUnloadRequest *request = call->request;
  return unload(call, request->name, NULL);
}

/* The question is about FPGA kernels. */
static kiln_status *find_hardware(const kiln_management_call *call) {
  ((Inference__HasHardwareResponse *)call->response)->found = false;
  return NULL;
}

const kiln_management_method kiln_amdinfer_calls[] = {
    {"ModelList", KILN_MESSAGES(model_list), list_models},
    {"ModelLoad", KILN_MESSAGES(model_load), load_model, .blocks = true},
    {"ModelUnload", KILN_MESSAGES(model_unload), unload_model, .blocks = true},
    {"WorkerLoad", KILN_MESSAGES(worker_load), kiln_answer_worker_load, .blocks = true},
    {"WorkerUnload", KILN_MESSAGES(worker_unload), unload_worker, .blocks = true},
    {"HasHardware", KILN_MESSAGES(has_hardware), find_hardware},
    {0},
};
