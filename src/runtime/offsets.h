/* Packs tensors into one block, so that those alive at the same time do not overlap. */
#ifndef KILN_RUNTIME_OFFSETS_H
#define KILN_RUNTIME_OFFSETS_H

#include "base/arena.h"

typedef struct kiln_lifetime {
  size_t first, last; /* steps, inclusive */
  size_t bytes;
  size_t offset; /* the result: a multiple of a cache line */
} kiln_lifetime;

/* Prefers the places that were freed last, which are still in cache. `items` are in order of
 * `first`, and `arena` is guarded. Returns the size of the block, or SIZE_MAX if that overflows. */
size_t kiln_assign_offsets(kiln_arena *arena, kiln_lifetime *const *items, size_t count);

/* Places the items anew, unless the block would grow much past `size`, and returns its size.
 *
 * Threads take a tensor's rows in order, so where tensors that follow each other in memory have the
 * same middle, each half stays with the same threads. Writing a line that another core holds is
 * slow, most of all where they share no cache. */
size_t kiln_centre_offsets(kiln_arena *arena, kiln_lifetime *const *items, size_t count,
                           size_t size);

#endif
