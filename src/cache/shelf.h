/* The packed forms of a snapshot's constants. Those that are made together, mostly by one plan, go
 * into one archive, whose name starts with the snapshot's key. */
#ifndef KILN_CACHE_SHELF_H
#define KILN_CACHE_SHELF_H

#include "cache/archive.h"
#include "runtime/cache.h"

/* Borrows the context and the snapshot. NULL if memory ran out. */
kiln_shelf *kiln_shelf_open(const kiln_context *context, kiln_digest key,
                            const kiln_archive *snapshot);

#endif
