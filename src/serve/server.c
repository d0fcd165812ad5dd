#include "serve/server.h"

bool kiln_server_is_ready(const kiln_server *server) {
  if (server->stopping || !kiln_repository_is_ready(server->repository)) return false;
  size_t serving, failed = 0;
  if (server->strict_readiness) kiln_repository_count(server->repository, &serving, &failed);
  return !failed;
}
