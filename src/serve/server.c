#include "serve/server.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

bool kiln_server_is_ready(const kiln_server *server) {
  if (server->stopping || !kiln_repository_is_ready(server->repository)) return false;
  size_t serving, failed = 0;
  if (server->strict_readiness) kiln_repository_count(server->repository, &serving, &failed);
  return !failed;
}

kiln_status *kiln_server_may_control(const kiln_server *server, kiln_personality whose) {
  if (server->explicit_control) return NULL;
  if (server->personality == KILN_AS_TFSERVING)
    return whose == KILN_AS_TFSERVING
               ? NULL
               : kiln_errorf(KILN_PERMISSION_DENIED,
                             "tensorflow_model_server takes no loads or unloads; change its "
                             "--model_config_file, or call HandleReloadConfigRequest");
  if (whose != KILN_AS_TFSERVING) KILN_TRY(kiln_repository_check_mode(server->repository));
  if (whose == server->personality) return NULL;
  return kiln_errorf(KILN_PERMISSION_DENIED,
                     "clients may not change the models with %s calls; start the server with "
                     "--model-control-mode=explicit",
                     whose == KILN_AS_TFSERVING ? "TensorFlow Serving's" : "Triton's");
}

static bool lies_in(const char *resolved, const char *folder) {
  char root[PATH_MAX];
  if (!realpath(folder, root)) return false;
  const size_t size = strlen(root);
  return !strncmp(resolved, root, size) && (size == 1 || !resolved[size] || resolved[size] == '/');
}

kiln_status *kiln_server_may_load(const kiln_server *server, kiln_personality whose,
                                  const char *path) {
  if (server->any_model_path && whose == server->personality) return NULL;
  char resolved[PATH_MAX];
  const bool exists = realpath(path, resolved);
  for (size_t i = 0; exists && i < server->model_path_count; i++)
    if (lies_in(resolved, server->model_paths[i])) return NULL;
  /* One answer for both, so that clients cannot learn what exists elsewhere. */
  return kiln_errorf(KILN_PERMISSION_DENIED,
                     "'%.300s' does not exist, or lies outside the repositories and every "
                     "--allow-model-path",
                     path);
}
