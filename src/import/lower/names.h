/* Comparing names, and maps keyed by a name or by an address. They follow the rules of kiln_map. */
#ifndef KILN_IMPORT_LOWER_NAMES_H
#define KILN_IMPORT_LOWER_NAMES_H

#include <string.h>

#include "base/map.h"

static inline bool kiln_is(const char *a, const char *b) { return strcmp(a, b) == 0; }

/* What keeping or hashing a name is charged by kiln_import_spend: nothing, unless it is long. */
static inline size_t kiln_name_cost(const char *name) { return strlen(name) / 256; }

static inline void *kiln_name_get(const kiln_map *map, const char *name) {
  return kiln_map_get(map, name, strlen(name));
}
/* Borrows `name`. */
static inline void kiln_name_put(kiln_map *map, const char *name, void *value) {
  kiln_map_put(map, name, strlen(name), value);
}

static inline void *kiln_recall(const kiln_map *map, const void *address) {
  return kiln_map_get(map, &address, sizeof address);
}
static inline void kiln_remember(kiln_map *map, const void *address, void *value) {
  kiln_map_put(map, kiln_arena_copy(map->arena, &address, sizeof address), sizeof address, value);
}

#endif
