/* POSIX shared memory that clients have registered, to pass tensors through. Thread-safe.
 *
 * The client can change the bytes at any moment, and values of every type decide sizes and places,
 * as the scores of NonMaxSuppression do. So inputs are copied. If it truncates the object, the
 * missing part reads as zeros and takes writes, and kiln_shared_span_check says so. That takes a
 * handler for SIGBUS. */
#ifndef KILN_SERVE_SHARED_MEMORY_H
#define KILN_SERVE_SHARED_MEMORY_H

#include "base/arena.h"

enum { KILN_MAX_REGIONS = 4096 };

typedef struct kiln_shared_memory kiln_shared_memory;

/* It lives in `arena`, which needs a guard and must outlast every span and copy. */
kiln_shared_memory *kiln_shared_memory_create(kiln_arena *arena, size_t most_copied_bytes);

/* Part of a region. `data` has no particular alignment. */
typedef struct kiln_shared_span {
  char *data;
  size_t bytes;
  struct kiln_region *region;
} kiln_shared_span;

/* The span can be read and written until `arena`, which needs a guard, is destroyed, even if the
 * region is unregistered before that. */
kiln_status *kiln_shared_memory_resolve(kiln_shared_memory *memory, kiln_arena *arena,
                                        const char *name, uint64_t offset, uint64_t bytes,
                                        kiln_shared_span *out);
/* A copy in `arena`, which needs a guard. A tiny request can name a large span, so the copies that
 * exist at once have a limit. */
kiln_status *kiln_shared_memory_copy(kiln_shared_memory *memory, kiln_arena *arena,
                                     const kiln_shared_span *span, const char **out);
/* For after a span's last use, and before the reply: fails if the object no longer backs it. */
kiln_status *kiln_shared_span_check(const kiln_shared_span *span);

typedef struct kiln_region_info {
  const char *name;
  const char *key; /* of the object, as for shm_open */
  uint64_t offset, bytes;
} kiln_region_info;

/* Copies `info`. */
kiln_status *kiln_shared_memory_register(kiln_shared_memory *memory, const kiln_region_info *info);

/* In these two, "" names every region. */

/* An unknown name is no error. */
void kiln_shared_memory_unregister(kiln_shared_memory *memory, const char *name);
/* The list is in order of name, and lasts as long as `arena`, which needs a guard. */
kiln_status *kiln_shared_memory_list(kiln_shared_memory *memory, kiln_arena *arena,
                                     const char *name, const kiln_region_info *const **out,
                                     size_t *count);

#endif
