/* The shared memory extensions. There are never any CUDA regions. */
#include "protocol/kserve/calls/answers.h"

static kiln_status *check_allowed(const kiln_server *server) {
  if (server->allow_client_shm) return NULL;
  return kiln_unsupported(
      "clients may not attach shared memory; start the server with --allow-client-shm=true");
}

kiln_status *kiln_answer_region_status(const kiln_management_call *call) {
  const Inference__SystemSharedMemoryStatusRequest *request = call->request;
  const kiln_region_info *const *regions;
  size_t count;
  KILN_TRY(kiln_shared_memory_list(call->server->shared_memory, call->arena, request->name,
                                   &regions, &count));
  for (size_t i = 0; i < count; i++) {
    Inference__SystemSharedMemoryStatusResponse__RegionStatus *region =
        kiln_answer_put(call, call->response, "regions", regions[i]->name);
    region->name = (char *)regions[i]->name;
    region->key = (char *)regions[i]->key;
    region->offset = regions[i]->offset;
    region->byte_size = regions[i]->bytes;
  }
  return NULL;
}

kiln_status *kiln_answer_region_register(const kiln_management_call *call) {
  const Inference__SystemSharedMemoryRegisterRequest *request = call->request;
  KILN_TRY(check_allowed(call->server));
  const kiln_region_info info = {request->name, request->key, request->offset, request->byte_size};
  return kiln_shared_memory_register(call->server->shared_memory, &info);
}

kiln_status *kiln_answer_region_unregister(const kiln_management_call *call) {
  const Inference__SystemSharedMemoryUnregisterRequest *request = call->request;
  KILN_TRY(check_allowed(call->server));
  kiln_shared_memory_unregister(call->server->shared_memory, request->name);
  return NULL;
}

kiln_status *kiln_answer_cuda_status(const kiln_management_call *call) {
  const Inference__CudaSharedMemoryStatusRequest *request = call->request;
  if (!*request->name) return NULL;
  return kiln_errorf(KILN_NOT_FOUND, "Unable to find cuda shared memory region: '%.255s'",
                     request->name);
}

kiln_status *kiln_answer_cuda_register(const kiln_management_call *call) {
  (void)call;
  return kiln_unsupported(
      "this server computes on the CPU and has no CUDA shared memory; use system shared memory");
}

kiln_status *kiln_answer_cuda_unregister(const kiln_management_call *call) {
  (void)call;
  return NULL;
}
