#include "steps/example.h"

#include <string.h>

#include "formats/wire.h"

static bool find_in_entry(kiln_string entry, const kiln_key_index *names, kiln_string *features) {
  kiln_string name = {"", 0}, feature = {"", 0};
  kiln_wire in = kiln_wire_of(entry);
  for (kiln_wire_field f; kiln_wire_next(&in, &f);) {
    if (kiln_wire_holds(&f, 1)) name = f.bytes;
    if (kiln_wire_holds(&f, 2)) feature = f.bytes;
  }
  if (in.damaged) return false;
  int32_t place;
  kiln_key_index_find(names, &name, 1, &place);
  if (place >= 0) features[place] = feature;
  return true;
}

/* Examples that are joined end to end merge, and of equal names the last counts. */
bool kiln_example_find(kiln_string example, const kiln_key_index *names, kiln_string *features) {
  kiln_wire in = kiln_wire_of(example);
  for (kiln_wire_field map; kiln_wire_next(&in, &map);) {
    if (!kiln_wire_holds(&map, 1)) continue;
    kiln_wire entries = kiln_wire_of(map.bytes);
    for (kiln_wire_field entry; kiln_wire_next(&entries, &entry);)
      if (kiln_wire_holds(&entry, 1) && !find_in_entry(entry.bytes, names, features)) return false;
    if (entries.damaged) return false;
  }
  return !in.damaged;
}

static void add_integer(uint64_t value, uint64_t *values, size_t room, kiln_feature *out) {
  if (out->count < room) values[out->count] = value;
  out->count++;
}

/* One value, or many that are packed. */
static bool read_values(const kiln_wire_field *f, void *values, size_t room, kiln_feature *out) {
  const bool delimited = f->type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
  if (out->type == KILN_STRING) {
    if (out->count < room) ((kiln_string *)values)[out->count] = f->bytes;
    out->count++;
    return delimited;
  }
  if (out->type == KILN_FLOAT32) {
    const size_t count = f->bytes.size / sizeof(float);
    if (out->count < room)
      memcpy((float *)values + out->count, f->bytes.data,
             KILN_MIN(count, room - out->count) * sizeof(float));
    out->count += count;
    return f->type == PROTOBUF_C_WIRE_TYPE_32BIT || (delimited && f->bytes.size % 4 == 0);
  }
  if (!delimited) {
    add_integer(f->number, values, room, out);
    return f->type == PROTOBUF_C_WIRE_TYPE_VARINT;
  }
  for (kiln_wire packed = kiln_wire_of(f->bytes); packed.at != packed.end;) {
    uint64_t value;
    if (!kiln_wire_varint(&packed, &value)) return false;
    add_integer(value, values, room, out);
  }
  return true;
}

bool kiln_feature_read(kiln_string message, kiln_type type, void *values, size_t room,
                       kiln_feature *out) {
  static const kiln_type kinds[] = {KILN_STRING, KILN_FLOAT32, KILN_INT64};
  *out = (kiln_feature){KILN_UNDEFINED};
  if (!message.size) return true;
  kiln_wire in = kiln_wire_of(message);
  kiln_wire_field list;
  if (!kiln_wire_next(&in, &list) || list.type != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED ||
      list.id > KILN_COUNT(kinds))
    return false;
  out->type = kinds[list.id - 1];
  in = kiln_wire_of(list.bytes);
  for (kiln_wire_field f; kiln_wire_next(&in, &f);)
    if (f.id == 1 && !read_values(&f, values, out->type == type ? room : 0, out)) return false;
  return !in.damaged;
}
