/* A hash index over a list of keys of any type. It lies in one piece of memory, so it can be a
 * packed form; once built, any number of threads may search it. */
#ifndef KILN_OPS_TEXT_KEY_INDEX_H
#define KILN_OPS_TEXT_KEY_INDEX_H

#include "ops/step.h"

enum { KILN_MAX_KEYS = INT32_MAX };

typedef struct kiln_key_index kiln_key_index;

size_t kiln_key_index_bytes(const kiln_view *keys);
/* Borrows the contents of `keys`. */
const kiln_key_index *kiln_key_index_build(const kiln_view *keys, void *memory);
/* The same, in memory of its own. */
kiln_status *kiln_key_index_create(const kiln_allocator *allocator, const kiln_view *keys,
                                   kiln_key_index **out);
/* Accepts NULL. */
void kiln_key_index_destroy(const kiln_allocator *allocator, kiln_key_index *index);
/* The index of a constant input, which all plans of the model share. */
kiln_status *kiln_key_index_pack(const kiln_planning *planning, int input,
                                 const kiln_key_index **out);

/* Writes the place among the keys of each of `count` items of the keys' type, or -1. Of equal keys
 * the last counts, and NaN equals NaN. */
void kiln_key_index_find(const kiln_key_index *index, const void *items, size_t count,
                         int32_t *places);

#endif
