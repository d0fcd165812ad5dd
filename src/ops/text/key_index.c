#include "ops/text/key_index.h"

#include <math.h>
#include <string.h>

#include "base/map.h"

/* Searches go in groups, so that their cache misses overlap. */
enum { GROUP = 16 };

/* A number is its own `word`; a string's is its hash. */
typedef struct slot {
  uint64_t word;
  int32_t place; /* -1 in a free slot */
} slot;

struct kiln_key_index {
  kiln_type type;
  const void *keys;
  size_t mask;
  slot slots[];
};

/* A sparser table has fewer collisions to mispredict, which pays while it fits the cache. */
static size_t slot_count(const kiln_view *keys) {
  const size_t count = kiln_view_count(keys);
  size_t slots = 2;
  while (slots < KILN_MAX(count * 3 / 2 + 1, KILN_MIN(8 * count, 2048))) slots *= 2;
  return slots;
}

size_t kiln_key_index_bytes(const kiln_view *keys) {
  return sizeof(kiln_key_index) + slot_count(keys) * sizeof(slot);
}

/* The index's address seeds its hashes, so that a file cannot choose keys that all collide. */
static uint64_t word_of(const kiln_key_index *index, const void *items, size_t i) {
  if (index->type == KILN_INT64) return ((const uint64_t *)items)[i];
  if (index->type == KILN_STRING) {
    const kiln_string text = ((const kiln_string *)items)[i];
    return kiln_hash(text.data, text.size, (uintptr_t)index);
  }
  if (!kiln_type_is_float(index->type)) return (uint64_t)kiln_load_integer(index->type, items, i);
  const double real = index->type == KILN_FLOAT32 ? ((const float *)items)[i]
                                                  : kiln_load_real(index->type, items, i);
  if (isnan(real)) return UINT64_MAX;
  uint64_t bits = 0;
  if (real != 0) memcpy(&bits, &real, sizeof bits);
  return bits;
}

static size_t first_slot(const kiln_key_index *index, uint64_t word) {
  uint64_t mixed = (word ^ (uintptr_t)index) * 0x9e3779b97f4a7c15;
  mixed = (mixed ^ (mixed >> 32)) * 0x9e3779b97f4a7c15;
  return (size_t)(mixed >> 32) & index->mask;
}

static bool same_string(kiln_string a, kiln_string b) {
  return a.size == b.size && (!a.size || !memcmp(a.data, b.data, a.size));
}

/* The slot of item `i`, or the free one where it belongs. */
static size_t probe(const kiln_key_index *index, const void *items, size_t i, uint64_t word) {
  const kiln_string *keys = index->keys, *strings = items;
  for (size_t at = first_slot(index, word);; at = (at + 1) & index->mask) {
    const slot *s = &index->slots[at];
    if (s->place < 0) return at;
    if (s->word == word && (index->type != KILN_STRING || same_string(keys[s->place], strings[i])))
      return at;
  }
}

const kiln_key_index *kiln_key_index_build(const kiln_view *keys, void *memory) {
  kiln_key_index *index = memory;
  *index = (kiln_key_index){keys->type, keys->data, slot_count(keys) - 1};
  memset(index->slots, -1, (index->mask + 1) * sizeof(slot));
  for (size_t i = 0, count = kiln_view_count(keys); i < count; i++) {
    const uint64_t word = word_of(index, keys->data, i);
    index->slots[probe(index, keys->data, i, word)] = (slot){word, (int32_t)i};
  }
  return index;
}

kiln_status *kiln_key_index_create(const kiln_allocator *allocator, const kiln_view *keys,
                                   kiln_key_index **out) {
  *out = kiln_alloc(allocator, kiln_key_index_bytes(keys));
  if (!*out) return kiln_out_of_memory();
  kiln_key_index_build(keys, *out);
  return NULL;
}

void kiln_key_index_destroy(const kiln_allocator *allocator, kiln_key_index *index) {
  if (index) kiln_free(allocator, index, sizeof *index + (index->mask + 1) * sizeof(slot));
}

static void fill(const void *keys, size_t part, void *packed) {
  (void)part;
  kiln_key_index_build(keys, packed);
}

kiln_status *kiln_key_index_pack(const kiln_planning *planning, int input,
                                 const kiln_key_index **out) {
  const kiln_view *keys = &planning->call.in[input];
  const kiln_pack_request request = {input, "key index", {0}, kiln_key_index_bytes(keys),
                                     1,     fill,        keys};
  const void *packed;
  KILN_TRY(planning->pack(planning, &request, &packed));
  *out = packed;
  return NULL;
}

void kiln_key_index_find(const kiln_key_index *index, const void *items, size_t count,
                         int32_t *places) {
  for (size_t first = 0; first < count; first += GROUP) {
    const size_t size = KILN_MIN(count - first, GROUP);
    uint64_t words[GROUP];
    for (size_t i = 0; i < size; i++) {
      words[i] = word_of(index, items, first + i);
      __builtin_prefetch(&index->slots[first_slot(index, words[i])]);
    }
    for (size_t i = 0; i < size; i++)
      places[first + i] = index->slots[probe(index, items, first + i, words[i])].place;
  }
}
