// A Triton backend that copies a request's input to the output "y". The Triton on PyPI comes only
// with the Python backend, which would add its own cost to the server's. This one adds none.

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <time.h>

// The wheel has no headers, so these declare what is used of Triton's backend API. Its objects are
// opaque, and each function returns an error or null.
// NOLINTBEGIN(readability-identifier-naming)
void *TRITONBACKEND_RequestInputByIndex(void *request, uint32_t index, void **input);
void *TRITONBACKEND_InputProperties(void *input, const char **name, int *type,
                                    const int64_t **shape, uint32_t *rank, uint64_t *size,
                                    uint32_t *pieces);
void *TRITONBACKEND_InputBuffer(void *input, uint32_t index, const void **data, uint64_t *size,
                                int *memory, int64_t *device);
void *TRITONBACKEND_ResponseNew(void **response, void *request);
void *TRITONBACKEND_ResponseOutput(void *response, void **output, const char *name, int type,
                                   const int64_t *shape, uint32_t rank);
void *TRITONBACKEND_OutputBuffer(void *output, void **data, uint64_t size, int *memory,
                                 int64_t *device);
void *TRITONBACKEND_ResponseSend(void *response, uint32_t flags, void *error);
void *TRITONBACKEND_RequestRelease(void *request, uint32_t flags);
void *TRITONBACKEND_ModelInstanceReportStatistics(void *instance, void *request, bool success,
                                                  uint64_t start, uint64_t compute_start,
                                                  uint64_t compute_end, uint64_t end);
void *TRITONBACKEND_ModelInstanceReportBatchStatistics(void *instance, uint64_t batch,
                                                       uint64_t start, uint64_t compute_start,
                                                       uint64_t compute_end, uint64_t end);
void *TRITONBACKEND_ModelInstanceExecute(void *instance, void **requests, uint32_t count);
// NOLINTEND(readability-identifier-naming)

enum { MEMORY_CPU = 0, RESPONSE_FINAL = 1, RELEASE_ALL = 1 };

#define TRY(call)                \
  do {                           \
    void *failure = (call);      \
    if (failure) return failure; \
  } while (0)

static uint64_t now_ns(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static void *copy_input(void *request, void *response) {
  void *input, *output, *target;
  const int64_t *shape;
  int type, memory = MEMORY_CPU;
  int64_t device = 0;
  uint32_t rank, pieces;
  uint64_t size;
  TRY(TRITONBACKEND_RequestInputByIndex(request, 0, &input));
  TRY(TRITONBACKEND_InputProperties(input, NULL, &type, &shape, &rank, &size, &pieces));
  TRY(TRITONBACKEND_ResponseOutput(response, &output, "y", type, shape, rank));
  TRY(TRITONBACKEND_OutputBuffer(output, &target, size, &memory, &device));
  for (uint32_t i = 0; i < pieces; i++) {
    const void *piece;
    TRY(TRITONBACKEND_InputBuffer(input, i, &piece, &size, &memory, &device));
    target = mempcpy(target, piece, size);
  }
  return NULL;
}

void *TRITONBACKEND_ModelInstanceExecute(void *instance, void **requests, uint32_t count) {
  uint64_t start = now_ns(), end = start;
  for (uint32_t i = 0; i < count; i++) {
    void *response;
    TRY(TRITONBACKEND_ResponseNew(&response, requests[i]));
    void *error = copy_input(requests[i], response);
    end = now_ns();
    TRY(TRITONBACKEND_ResponseSend(response, RESPONSE_FINAL, error));
    TRY(TRITONBACKEND_ModelInstanceReportStatistics(instance, requests[i], !error, start, start,
                                                    end, end));
    TRY(TRITONBACKEND_RequestRelease(requests[i], RELEASE_ALL));
  }
  return TRITONBACKEND_ModelInstanceReportBatchStatistics(instance, count, start, start, end, end);
}
