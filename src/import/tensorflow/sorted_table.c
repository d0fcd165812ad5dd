#include "import/tensorflow/sorted_table.h"

#include <string.h>

#include "formats/crc32c.h"
#include "formats/wire.h"

enum {
  FOOTER_BYTES = 48,
  TRAILER_BYTES = 5,     /* after each block: how it is compressed, and its checksum */
  MAX_KEY_EXPANSION = 64 /* keys share their beginnings, so they can outgrow the file */
};

static const char MAGIC[] = "\x57\xfb\x80\x8b\x24\x75\x47\xdb";

static kiln_string take(kiln_string *bytes, size_t count) {
  bytes->data += count;
  bytes->size -= count;
  return (kiln_string){bytes->data - count, count};
}

bool kiln_tf_take_varint(kiln_string *bytes, uint64_t *out) {
  kiln_wire in = kiln_wire_of(*bytes);
  const bool whole = kiln_wire_varint(&in, out);
  *bytes = (kiln_string){(const char *)in.at, (size_t)(in.end - in.at)};
  return whole;
}

static uint32_t word_at(const char *data) {
  uint32_t word;
  memcpy(&word, data, sizeof word);
  return word;
}

typedef struct table_reader {
  kiln_string file;
  kiln_arena *arena;
  size_t room; /* for the blocks and keys still to come */
} table_reader;

static kiln_status *damaged(const char *what) { return kiln_invalid("it is damaged: %s", what); }

/* Takes a block's position off `handle`, and finds its entries. */
static kiln_status *open_block(table_reader *table, kiln_string *handle, kiln_string *entries) {
  const kiln_string file = table->file;
  uint64_t offset, size;
  *entries = (kiln_string){0};
  if (!kiln_tf_take_varint(handle, &offset) || !kiln_tf_take_varint(handle, &size) ||
      offset > file.size - TRAILER_BYTES || size > file.size - TRAILER_BYTES - offset ||
      size < sizeof(uint32_t) || size > table->room)
    return damaged("a block lies outside the file");
  table->room -= size;
  const char *block = file.data + offset;
  if (!kiln_crc32c_matches(kiln_crc32c(0, block, size + 1), word_at(block + size + 1)))
    return damaged("a block does not match its checksum");
  if (block[size]) return kiln_unsupported("its blocks are compressed");
  const uint64_t restart_bytes = (1 + (uint64_t)word_at(block + size - 4)) * sizeof(uint32_t);
  if (restart_bytes > size) return damaged("a block is shorter than its list of keys");
  *entries = (kiln_string){block, size - restart_bytes};
  return NULL;
}

/* `key` holds the one before. */
static kiln_status *take_entry(table_reader *table, kiln_string *entries, kiln_string *key,
                               kiln_string *value) {
  uint64_t shared, own, size;
  if (!kiln_tf_take_varint(entries, &shared) || !kiln_tf_take_varint(entries, &own) ||
      !kiln_tf_take_varint(entries, &size) || shared > key->size || own > entries->size ||
      size > entries->size - own || shared + own > table->room)
    return damaged("an entry is longer than its block");
  table->room -= shared + own;
  char *whole = KILN_NEW(table->arena, char, shared + own);
  memcpy(whole, key->data, shared);
  memcpy(whole + shared, take(entries, own).data, own);
  *key = (kiln_string){whole, shared + own};
  *value = take(entries, size);
  return NULL;
}

bool kiln_tf_is_table(kiln_string file) {
  const size_t length = sizeof MAGIC - 1;
  return file.size >= FOOTER_BYTES && !memcmp(file.data + file.size - length, MAGIC, length);
}

kiln_status *kiln_tf_read_table(kiln_string file, kiln_map *out) {
  if (!kiln_tf_is_table(file))
    return kiln_invalid("it is truncated, or not the index of a checkpoint");
  table_reader table = {file, out->arena, MAX_KEY_EXPANSION * file.size};
  kiln_string footer = {file.data + file.size - FOOTER_BYTES, FOOTER_BYTES}, blocks, entries;
  KILN_TRY(open_block(&table, &footer, &blocks)); /* of filters, which are not needed */
  KILN_TRY(open_block(&table, &footer, &blocks));
  for (kiln_string last = {""}, handle = {0}; blocks.size;) {
    KILN_TRY(take_entry(&table, &blocks, &last, &handle));
    KILN_TRY(open_block(&table, &handle, &entries));
    for (kiln_string key = {""}, value = {0}; entries.size;) {
      KILN_TRY(take_entry(&table, &entries, &key, &value));
      kiln_map_put(out, key.data, key.size, kiln_arena_copy(out->arena, &value, sizeof value));
    }
  }
  return NULL;
}
