/* The model repository extension. */
#include <string.h>

#include "protocol/kserve/calls/answers.h"

static kiln_status *refuse_repository_name(const char *name) {
  if (!*name) return NULL;
  return kiln_unsupported("'repository_name' specification is not supported; leave it empty");
}

kiln_status *kiln_answer_index(const kiln_management_call *call) {
  const Inference__RepositoryIndexRequest *request = call->request;
  KILN_TRY(refuse_repository_name(request->repository_name));
  kiln_index_row *rows;
  size_t count;
  KILN_TRY(
      kiln_repository_index(call->server->repository, call->arena, request->ready, &rows, &count));
  for (size_t i = 0; i < count; i++) {
    Inference__RepositoryIndexResponse__ModelIndex *model =
        kiln_answer_add(call, call->response, "models");
    model->name = (char *)rows[i].name;
    model->version = (char *)rows[i].version;
    model->state = (char *)rows[i].state;
    model->reason = (char *)rows[i].reason;
  }
  return NULL;
}

#define CHOICE(kind) INFERENCE__MODEL_REPOSITORY_PARAMETER__PARAMETER_CHOICE_##kind##_PARAM
#define HOLDS(parameter, kind) ((parameter) && (parameter)->parameter_choice_case == CHOICE(kind))

kiln_status *kiln_answer_load(const kiln_management_call *call) {
  const Inference__RepositoryModelLoadRequest *request = call->request;
  KILN_TRY(kiln_server_may_control(call->server, KILN_AS_TRITON));
  KILN_TRY(refuse_repository_name(request->repository_name));
  const size_t prefix_size = strlen(KILN_UPLOAD_PREFIX);
  kiln_uploaded_file *files = KILN_NEW(call->arena, kiln_uploaded_file, request->n_parameters);
  kiln_overrides overrides = {.files = files};
  for (size_t i = 0; i < request->n_parameters; i++) {
    const char *key = request->parameters[i]->key;
    const Inference__ModelRepositoryParameter *value = request->parameters[i]->value;
    if (!strcmp(key, "config") && HOLDS(value, STRING))
      overrides.config = value->string_param;
    else if (!strncmp(key, KILN_UPLOAD_PREFIX, prefix_size) && HOLDS(value, BYTES))
      files[overrides.file_count++] = (kiln_uploaded_file){
          key + prefix_size, {(const char *)value->bytes_param.data, value->bytes_param.len}};
    else
      return kiln_invalid(
          "parameter '%.200s': a load takes 'config', which is JSON in a string, and the bytes of "
          "any 'file:VERSION/NAME'",
          key);
  }
  return kiln_repository_load(call->server->repository, request->model_name,
                              request->n_parameters ? &overrides : NULL);
}

kiln_status *kiln_answer_unload(const kiln_management_call *call) {
  const Inference__RepositoryModelUnloadRequest *request = call->request;
  KILN_TRY(kiln_server_may_control(call->server, KILN_AS_TRITON));
  KILN_TRY(refuse_repository_name(request->repository_name));
  bool dependents = false;
  for (size_t i = 0; i < request->n_parameters; i++) {
    const char *key = request->parameters[i]->key;
    const Inference__ModelRepositoryParameter *value = request->parameters[i]->value;
    if (strcmp(key, "unload_dependents") != 0 || !HOLDS(value, BOOL))
      return kiln_invalid("parameter '%.200s': an unload takes 'unload_dependents', true or false",
                          key);
    dependents = value->bool_param;
  }
  return kiln_repository_unload(call->server->repository, request->model_name, dependents);
}
