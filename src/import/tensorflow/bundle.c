#include "import/tensorflow/bundle.h"

#include <inttypes.h>
#include <stdlib.h>

#include "formats/crc32c.h"
#include "formats/protobuf.h"
#include "formats/tensor_proto.h"
#include "import/lower/beside.h"
#include "import/lower/names.h"
#include "import/tensorflow/schema.pb-c.h"
#include "import/tensorflow/sorted_table.h"

#define PREFIX "variables/variables"

typedef Kiln__Tf__BundleEntry bundle_entry;

struct kiln_tf_bundle {
  const kiln_import *import;
  kiln_map entries; /* packed, by key */
  int shard_count;
};

/* `*out` is NULL if there is no such key. */
static kiln_status *unpack(const kiln_tf_bundle *bundle, kiln_string key,
                           const ProtobufCMessageDescriptor *type, void **out) {
  const kiln_string *packed = kiln_map_get(&bundle->entries, key.data, key.size);
  kiln_protobuf unpacked = {0};
  *out = NULL;
  if (packed)
    KILN_TRY(
        kiln_protobuf_unpack(bundle->entries.arena, type, packed->data, packed->size, &unpacked));
  *out = unpacked.message;
  return NULL;
}

static kiln_status *read_index(kiln_tf_bundle *bundle, const kiln_buffer *file) {
  void *message;
  KILN_TRY(kiln_tf_read_table((kiln_string){kiln_buffer_data(file), kiln_buffer_size(file)},
                              &bundle->entries));
  KILN_TRY(unpack(bundle, (kiln_string){""}, &kiln__tf__bundle_header__descriptor, &message));
  const Kiln__Tf__BundleHeader *header = message;
  if (!header) return kiln_invalid("it has no header");
  if (header->endianness) return kiln_unsupported("it was saved on a big-endian machine");
  bundle->shard_count = header->num_shards;
  return NULL;
}

kiln_status *kiln_tf_bundle_open(const kiln_import *import, kiln_tf_bundle **out) {
  *out = KILN_NEW(import->scratch, kiln_tf_bundle, 1);
  **out = (kiln_tf_bundle){import, {import->scratch}};
  const char *path = NULL;
  if (import->path) KILN_TRY(kiln_path_beside(import, PREFIX ".index", &path));
  if (!path || kiln_file_kind_of(path) == KILN_FILE_MISSING) return NULL;
  kiln_buffer *file;
  KILN_TRY(kiln_read_beside(import, PREFIX ".index", 0, KILN_TO_END, &file));
  KILN_TRY_IN(read_index(*out, file), PREFIX ".index");
  return NULL;
}

/* ---- Parts of partitioned variables ---- */

typedef struct part {
  int rank;
  int64_t start[KILN_MAX_RANK], length[KILN_MAX_RANK]; /* -1 for a whole axis */
} part;

/* The whole shape, then an extent for each axis. */
static bool parse_slice(const char *text, part *out) {
  const char *at = strrchr(text, ' ');
  *out = (part){0};
  for (; at && *at; out->rank++) {
    if (out->rank == KILN_MAX_RANK) return false;
    char *end = (char *)at + 2;
    out->length[out->rank] = -1;
    if (at[1] != '-') {
      out->start[out->rank] = strtoll(at + 1, &end, 10);
      if (*end != ',') return false;
      out->length[out->rank] = strtoll(end + 1, &end, 10);
    }
    if (*end && *end != ':') return false;
    at = end;
  }
  return at != NULL;
}

/* In as few bytes as it takes, after a 1 for each of them, so that numbers sort as their bytes. */
static char *put_ordered(char *to, int64_t number) {
  const uint64_t magnitude = number < 0 ? ~(uint64_t)number : (uint64_t)number;
  const int length = (64 - __builtin_clzll(magnitude | 1)) / 7 + 1;
  const unsigned lead = 0xffffu << (16 - length);
  for (int i = 0; i < length; i++) {
    const int shift = 8 * (length - 1 - i);
    *to++ = (char)((number >> KILN_MIN(shift, 63)) ^ (i < 2 ? lead >> (8 - 8 * i) : 0));
  }
  return to;
}

/* Names are UTF-8 without a zero, so the two bytes that would need an escape never occur. */
static kiln_string key_of_part(kiln_arena *arena, const char *name, const part *slice) {
  enum { MAX_NUMBER_BYTES = 10 };
  char *key =
      KILN_NEW(arena, char, strlen(name) + 5 + (size_t)2 * KILN_MAX_RANK * MAX_NUMBER_BYTES);
  char *end = stpcpy(key + 1, name) + 1;
  *end++ = 1; /* ends the name */
  *end++ = 1; /* the length of the rank */
  *end++ = (char)slice->rank;
  for (int axis = 0; axis < slice->rank; axis++)
    end = put_ordered(put_ordered(end, slice->start[axis]), slice->length[axis]);
  return (kiln_string){key, (size_t)(end - key)};
}

static bool is_whole(const part *slice, const bundle_entry *entry) {
  bool whole = entry->shape && entry->shape->n_dim == (size_t)slice->rank;
  for (int axis = 0; whole && axis < slice->rank; axis++)
    whole = slice->length[axis] < 0 || slice->length[axis] == entry->shape->dim[axis]->size;
  return whole;
}

static kiln_status *find_entry(const kiln_tf_bundle *bundle, const char *name, const char *text,
                               const bundle_entry **out) {
  const ProtobufCMessageDescriptor *type = &kiln__tf__bundle_entry__descriptor;
  void *found;
  KILN_TRY(unpack(bundle, (kiln_string){name, strlen(name)}, type, &found));
  *out = found;
  if (!bundle->entries.count)
    return kiln_invalid("expected the file " PREFIX ".index beside saved_model.pb");
  if (!found) return kiln_invalid("it is not in " PREFIX ".index");
  part slice = {0};
  if (*text && !parse_slice(text, &slice)) return kiln_invalid("'%s' is not a slice", text);
  if (!(*out)->n_slices && (!*text || is_whole(&slice, *out))) return NULL;
  KILN_TRY(unpack(bundle, key_of_part(bundle->entries.arena, name, &slice), type, &found));
  if (!found) return kiln_unsupported("it is partitioned otherwise in the graph than in its file");
  *out = found;
  return NULL;
}

/* ---- Tensors ---- */

static kiln_status *check_sum(const bundle_entry *entry, uint32_t crc) {
  return kiln_crc32c_mask(crc) == entry->crc32c
             ? NULL
             : kiln_invalid("its data does not match its checksum, so the file is damaged");
}

/* Their lengths, a checksum of those, and then their bytes. */
static kiln_status *split_strings(const bundle_entry *entry, kiln_string bytes, size_t count,
                                  kiln_string *out) {
  uint32_t crc = 0;
  uint64_t total = sizeof crc;
  for (size_t i = 0; i < count; i++) {
    uint64_t size;
    if (!kiln_tf_take_varint(&bytes, &size) || size > KILN_MIN(bytes.size, UINT32_MAX))
      return kiln_invalid("a string is longer than the tensor");
    crc = kiln_crc32c(crc, &(uint32_t){(uint32_t)size}, sizeof(uint32_t));
    total += out[i].size = size;
  }
  if (total != bytes.size) return kiln_invalid("its strings do not add up to its size");
  const char *at = bytes.data + sizeof crc;
  for (size_t i = 0; i < count; at += out[i++].size) out[i].data = at;
  return check_sum(entry, kiln_crc32c(crc, bytes.data, bytes.size));
}

static kiln_status *describe(const bundle_entry *entry, kiln_tensor *out) {
  KILN_TRY(kiln_tensor_proto_type(entry->dtype, &out->type));
  KILN_TRY(kiln_tensor_proto_shape(entry->shape, out->shape, &out->rank));
  if (out->rank < 0 || entry->offset < 0 || entry->size < 0)
    return kiln_invalid("its entry in " PREFIX ".index is damaged");
  KILN_TRY(kiln_tensor_bytes(out->type, out->shape, out->rank, &out->bytes));
  const bool fits = out->type == KILN_STRING
                        ? out->bytes / sizeof(kiln_string) <= (uint64_t)entry->size
                        : out->bytes == (uint64_t)entry->size;
  return fits
             ? NULL
             : kiln_invalid("it has %" PRId64 " bytes, which cannot be %s of shape %s", entry->size,
                            kiln_type_name(out->type), kiln_dims_label(out->shape, out->rank).text);
}

static kiln_status *read_entry(const kiln_tf_bundle *bundle, const bundle_entry *entry,
                               kiln_value *out) {
  kiln_arena *scratch = bundle->entries.arena;
  kiln_tensor tensor = {0};
  KILN_TRY(describe(entry, &tensor));
  const char *shard =
      kiln_arena_printf(scratch, PREFIX ".data-%05d-of-%05d", entry->shard_id, bundle->shard_count);
  KILN_TRY(kiln_read_beside(bundle->import, shard, (uint64_t)entry->offset, (size_t)entry->size,
                            &out->buffer));
  char *data = kiln_buffer_data(out->buffer);
  out->fact = (kiln_fact){tensor.type, kiln_shape_of(tensor.shape, tensor.rank), data};
  if (tensor.type == KILN_STRING) {
    const size_t count = tensor.bytes / sizeof(kiln_string);
    kiln_string *strings = KILN_NEW(scratch, kiln_string, count);
    out->fact.data = strings;
    return split_strings(entry, (kiln_string){data, (size_t)entry->size}, count, strings);
  }
  KILN_TRY(check_sum(entry, kiln_crc32c(0, data, tensor.bytes)));
  for (size_t i = 0; tensor.type == KILN_BOOL && i < tensor.bytes; i++) data[i] = data[i] != 0;
  return NULL;
}

kiln_status *kiln_tf_bundle_read(const kiln_tf_bundle *bundle, const char *name, const char *slice,
                                 kiln_value **out) {
  const bundle_entry *entry;
  kiln_value *value = KILN_NEW(bundle->entries.arena, kiln_value, 1);
  *out = NULL;
  KILN_TRY(find_entry(bundle, name, slice, &entry));
  KILN_TRY(read_entry(bundle, entry, value));
  *out = value;
  return NULL;
}
