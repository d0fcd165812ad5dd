#include "base/map.h"

#include <string.h>

typedef struct kiln_map_entry {
  const void *key; /* NULL in a free entry */
  size_t key_bytes;
  uint64_t hash;
  void *value;
} entry;

static uint64_t mix(uint64_t state) {
  state *= 0x9e3779b97f4a7c15;
  return state ^ (state >> 32);
}

uint64_t kiln_hash(const void *data, size_t bytes, uint64_t seed) {
  const char *cursor = data;
  uint64_t state = mix(mix(seed) + bytes), word;
  for (; bytes >= sizeof word; bytes -= sizeof word, cursor += sizeof word) {
    memcpy(&word, cursor, sizeof word);
    state = mix(state ^ word);
  }
  word = 0;
  if (bytes) memcpy(&word, cursor, bytes);
  return mix(mix(state ^ word));
}

/* Seeded by an address, so that a file cannot choose names that all collide. */
static uint64_t hash_key(const kiln_map *map, const void *key, size_t key_bytes) {
  return kiln_hash(key, key_bytes, (uintptr_t)map->arena);
}

/* The key's entry, or the free one where it belongs. */
static entry *find(const kiln_map *map, const void *key, size_t key_bytes, uint64_t hash) {
  for (size_t i = hash;; i++) {
    entry *e = &map->entries[i & (map->capacity - 1)];
    if (!e->key) return e;
    if (e->hash == hash && e->key_bytes == key_bytes &&
        (key_bytes == 0 || memcmp(e->key, key, key_bytes) == 0))
      return e;
  }
}

void *kiln_map_get(const kiln_map *map, const void *key, size_t key_bytes) {
  return map->count ? find(map, key, key_bytes, hash_key(map, key, key_bytes))->value : NULL;
}

static void grow(kiln_map *map) {
  const kiln_map old = *map;
  const size_t capacity = KILN_MAX(2 * old.capacity, 16);
  map->entries = KILN_NEW(map->arena, entry, capacity);
  map->capacity = capacity;
  for (size_t i = 0; i < old.capacity; i++) {
    const entry *e = &old.entries[i];
    if (e->key) *find(map, e->key, e->key_bytes, e->hash) = *e;
  }
}

void kiln_map_put(kiln_map *map, const void *key, size_t key_bytes, void *value) {
  if (2 * map->count >= map->capacity) grow(map);
  const uint64_t hash = hash_key(map, key, key_bytes);
  entry *e = find(map, key, key_bytes, hash);
  map->count += !e->key;
  *e = (entry){key ? key : "", key_bytes, hash, value};
}
