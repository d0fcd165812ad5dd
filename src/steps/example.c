#include "steps/example.h"

#include <string.h>

enum { VARINT = 0, FIXED64 = 1, DELIMITED = 2, FIXED32 = 5 };

KILN_INLINE kiln_string take(kiln_string *in, size_t bytes) {
  const kiln_string taken = {in->data, bytes};
  in->data += bytes;
  in->size -= bytes;
  return taken;
}

KILN_INLINE bool take_varint(kiln_string *in, uint64_t *out) {
  *out = 0;
  for (int shift = 0; shift < 64 && in->size; shift += 7) {
    const uint8_t byte = (uint8_t)*take(in, 1).data;
    *out |= (uint64_t)(byte & 0x7f) << shift;
    if (byte < 0x80) return true;
  }
  return false;
}

typedef struct field {
  uint64_t number;
  int wire_type;
  kiln_string bytes; /* of the value alone */
} field;

KILN_INLINE bool take_field(kiln_string *in, field *out) {
  uint64_t tag, size;
  if (!take_varint(in, &tag) || tag < 8) return false;
  *out = (field){tag >> 3, (int)(tag & 7), *in};
  if (out->wire_type == VARINT) {
    const bool whole = take_varint(in, &size);
    out->bytes.size -= in->size;
    return whole;
  }
  if (out->wire_type == FIXED32 || out->wire_type == FIXED64)
    size = out->wire_type == FIXED32 ? 4 : 8;
  else if (out->wire_type != DELIMITED || !take_varint(in, &size))
    return false;
  if (size > in->size) return false;
  out->bytes = take(in, size);
  return true;
}

static bool is_message(const field *f, uint64_t number) {
  return f->number == number && f->wire_type == DELIMITED;
}

static bool find_in_entry(kiln_string entry, const kiln_key_index *names, kiln_string *features) {
  kiln_string name = {"", 0}, feature = {"", 0};
  for (field f; entry.size;) {
    if (!take_field(&entry, &f)) return false;
    if (is_message(&f, 1)) name = f.bytes;
    if (is_message(&f, 2)) feature = f.bytes;
  }
  int32_t place;
  kiln_key_index_find(names, &name, 1, &place);
  if (place >= 0) features[place] = feature;
  return true;
}

/* Examples that are joined end to end merge, and of equal names the last counts. */
bool kiln_example_find(kiln_string example, const kiln_key_index *names, kiln_string *features) {
  for (field map, entry; example.size;) {
    if (!take_field(&example, &map)) return false;
    while (is_message(&map, 1) && map.bytes.size) {
      if (!take_field(&map.bytes, &entry)) return false;
      if (is_message(&entry, 1) && !find_in_entry(entry.bytes, names, features)) return false;
    }
  }
  return true;
}

/* One value, or many that are packed. */
static bool read_values(field f, void *values, size_t room, kiln_feature *out) {
  if (out->type == KILN_STRING) {
    if (out->count < room) ((kiln_string *)values)[out->count] = f.bytes;
    out->count++;
    return f.wire_type == DELIMITED;
  }
  if (out->type == KILN_FLOAT32) {
    const size_t count = f.bytes.size / sizeof(float);
    if (out->count < room)
      memcpy((float *)values + out->count, f.bytes.data,
             KILN_MIN(count, room - out->count) * sizeof(float));
    out->count += count;
    return f.wire_type == FIXED32 || (f.wire_type == DELIMITED && f.bytes.size % 4 == 0);
  }
  for (uint64_t value; f.bytes.size; out->count++) {
    if (!take_varint(&f.bytes, &value)) return false;
    if (out->count < room) ((uint64_t *)values)[out->count] = value;
  }
  return f.wire_type == VARINT || f.wire_type == DELIMITED;
}

bool kiln_feature_read(kiln_string message, kiln_type type, void *values, size_t room,
                       kiln_feature *out) {
  static const kiln_type kinds[] = {KILN_STRING, KILN_FLOAT32, KILN_INT64};
  *out = (kiln_feature){KILN_UNDEFINED};
  if (!message.size) return true;
  field list, f;
  if (!take_field(&message, &list) || list.wire_type != DELIMITED ||
      list.number > KILN_COUNT(kinds))
    return false;
  out->type = kinds[list.number - 1];
  while (list.bytes.size) {
    if (!take_field(&list.bytes, &f)) return false;
    if (f.number == 1 && !read_values(f, values, out->type == type ? room : 0, out)) return false;
  }
  return true;
}
