/* A model's constants as kernels want them. Each form is made once, on first need, and then shared
 * by all plans and threads until the store is destroyed. Thread-safe. */
#ifndef KILN_RUNTIME_PACK_STORE_H
#define KILN_RUNTIME_PACK_STORE_H

#include <stdatomic.h>

#include "base/map.h"
#include "base/thread.h"
#include "ops/step.h"
#include "runtime/plan.h"

typedef struct kiln_pack_store {
  kiln_mutex lock; /* held while packing, so only planning ever takes it */
  kiln_arena *arena;
  kiln_map forms;
  size_t slab_bytes; /* forms share slabs, so that small ones lie on huge pages too */
  char *cursor;
  size_t room;
  struct kiln_shelf *shelf; /* the weight cache's, or NULL */
  bool is_local;            /* to a NUMA node, so it takes its own copy of what the shelf has */
  atomic_size_t bytes, cached_bytes; /* of all forms, and of those from the shelf */
} kiln_pack_store;

/* `weight_bytes` is a hint. Destroy the store even if this fails. */
kiln_status *kiln_pack_store_init(kiln_pack_store *store, const kiln_allocator *allocator,
                                  size_t weight_bytes);
void kiln_pack_store_destroy(kiln_pack_store *store);

typedef struct kiln_packer {
  kiln_pack_store *store;
  kiln_yielding yielding;
  bool yielded; /* that is why the last call failed; any plan's next one goes on from there */
} kiln_packer;

/* Serves as kiln_planning's `pack`, with a kiln_packer as its `owner`. */
kiln_status *kiln_pack_store_get(const kiln_planning *planning, const kiln_pack_request *request,
                                 const void **out);

#endif
