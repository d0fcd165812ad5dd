/* A hash map from byte strings to pointers. It lives in an arena, and follows that arena's rules
 * for threads and guards. Start from `{.arena = arena}`. Keys are borrowed. */
#ifndef KILN_BASE_MAP_H
#define KILN_BASE_MAP_H

#include "base/arena.h"

typedef struct kiln_map {
  kiln_arena *arena;
  struct kiln_map_entry *entries;
  size_t count, capacity;
} kiln_map;

/* NULL if absent. */
void *kiln_map_get(const kiln_map *map, const void *key, size_t key_bytes);
/* Adds or replaces. */
void kiln_map_put(kiln_map *map, const void *key, size_t key_bytes, void *value);

uint64_t kiln_hash(const void *data, size_t bytes, uint64_t seed);

#endif
