/* Memory that is kept from one run to the next. A block is used by one thread at a time. */
#ifndef KILN_RUNTIME_BLOCK_H
#define KILN_RUNTIME_BLOCK_H

#include <stdatomic.h>

#include "base/status.h"

/* Where a model's blocks come from, and how much they hold in all. Thread-safe. */
typedef struct kiln_block_source {
  const kiln_allocator *allocator;
  atomic_size_t bytes;
} kiln_block_source;

/* Start from `{0}`. */
typedef struct kiln_block {
  void *data;
  size_t bytes;
  unsigned oversized_uses; /* in a row */
} kiln_block;

/* Makes `data` valid for `bytes`, with any contents. A block shrinks once it has long been far too
 * large, so one big request does not hold memory for good. */
kiln_status *kiln_block_fit(kiln_block_source *source, kiln_block *block, size_t bytes);
void kiln_block_free(kiln_block_source *source, kiln_block *block);

#endif
