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
#include "ops/tensor/copy.h"

#define PREFIX "variables/variables"

typedef Kiln__Tf__BundleEntry bundle_entry;

struct kiln_tf_bundle {
  kiln_import *import;
  kiln_map entries;      /* packed, by key */
  kiln_map read;         /* constants, by name and slice */
  kiln_map extents;      /* by a shard's name: the furthest offset that is known to exist */
  uint64_t unread_bytes; /* of those extents */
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

static kiln_status *find_entry(const kiln_tf_bundle *bundle, kiln_string key, bundle_entry **out) {
  void *message;
  kiln_status *status = unpack(bundle, key, &kiln__tf__bundle_entry__descriptor, &message);
  *out = message;
  return status;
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

kiln_status *kiln_tf_bundle_open(kiln_import *import, kiln_tf_bundle **out) {
  *out = KILN_NEW(import->scratch, kiln_tf_bundle, 1);
  **out = (kiln_tf_bundle){import, {import->scratch}, {import->scratch}, {import->scratch}};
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

/* ---- Tensors ---- */

static kiln_status *check_sum(const bundle_entry *entry, uint32_t crc) {
  return kiln_crc32c_matches(crc, entry->crc32c)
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
  return kiln_tensor_bytes(out->type, out->shape, out->rank, &out->bytes);
}

static kiln_status *check_size(const bundle_entry *entry, const kiln_tensor *tensor) {
  const bool fits = tensor->type == KILN_STRING
                        ? tensor->bytes / sizeof(kiln_string) <= (uint64_t)entry->size
                        : tensor->bytes == (uint64_t)entry->size;
  return fits ? NULL
              : kiln_invalid("it has %" PRId64 " bytes, which cannot be %s of shape %s",
                             entry->size, kiln_type_name(tensor->type),
                             kiln_dims_label(tensor->shape, tensor->rank).text);
}

/* Entries do not overlap, so all that is read fits in the shards, as far as they have been seen. */
static kiln_status *locate(kiln_tf_bundle *bundle, const bundle_entry *entry, const char **path) {
  kiln_arena *scratch = bundle->entries.arena;
  const char *shard =
      kiln_arena_printf(scratch, PREFIX ".data-%05d-of-%05d", entry->shard_id, bundle->shard_count);
  const uint64_t end = (uint64_t)entry->offset + (uint64_t)entry->size;
  kiln_buffer *nothing;
  KILN_TRY(kiln_path_beside(bundle->import, shard, path));
  KILN_TRY(kiln_read_beside(bundle->import, shard, end, 0, &nothing));
  uint64_t *seen = kiln_name_get(&bundle->extents, shard);
  if (!seen) kiln_name_put(&bundle->extents, shard, seen = KILN_NEW(scratch, uint64_t, 1));
  bundle->unread_bytes += KILN_MAX(end, *seen) - *seen;
  *seen = KILN_MAX(end, *seen);
  if ((uint64_t)entry->size > bundle->unread_bytes)
    return kiln_invalid("its data overlaps that of other variables");
  bundle->unread_bytes -= (uint64_t)entry->size;
  return NULL;
}

static void release_buffer(void *value) { kiln_buffer_release(((kiln_value *)value)->buffer); }

/* The import releases its buffer, unless that is set to NULL. */
static kiln_value *new_value(const kiln_tf_bundle *bundle, const kiln_tensor *tensor) {
  kiln_value *value = KILN_NEW(bundle->entries.arena, kiln_value, 1);
  value->fact = (kiln_fact){tensor->type, kiln_shape_of(tensor->shape, tensor->rank)};
  kiln_arena_defer(bundle->entries.arena, release_buffer, value);
  return value;
}

static kiln_status *read_data(const kiln_tf_bundle *bundle, const bundle_entry *entry,
                              const char *path, kiln_value *out) {
  kiln_arena *scratch = bundle->entries.arena;
  const size_t bytes = (size_t)entry->size;
  KILN_TRY(kiln_file_read(kiln_arena_allocator(scratch), path, (uint64_t)entry->offset, bytes,
                          &out->buffer));
  char *data = kiln_buffer_data(out->buffer);
  out->fact.data = data;
  if (out->fact.type == KILN_STRING) {
    const kiln_view view = kiln_view_of(&out->fact);
    kiln_string *strings = KILN_NEW(scratch, kiln_string, kiln_view_count(&view));
    out->fact.data = strings;
    return split_strings(entry, (kiln_string){data, bytes}, kiln_view_count(&view), strings);
  }
  KILN_TRY(check_sum(entry, kiln_crc32c(0, data, bytes)));
  for (size_t i = 0; out->fact.type == KILN_BOOL && i < bytes; i++) data[i] = (char)(data[i] != 0);
  return NULL;
}

/* A stored tensor, checked against its file but not yet read. */
typedef struct piece {
  const bundle_entry *entry;
  const char *path;
  kiln_value *value;
  part place;
} piece;

static kiln_status *open_piece(kiln_tf_bundle *bundle, const bundle_entry *entry, piece *out) {
  kiln_tensor tensor = {0};
  if (!entry) return kiln_unsupported("it is partitioned otherwise in the graph than in its file");
  out->entry = entry;
  KILN_TRY(describe(entry, &tensor));
  KILN_TRY(check_size(entry, &tensor));
  KILN_TRY(locate(bundle, entry, &out->path));
  out->value = new_value(bundle, &tensor);
  return NULL;
}

/* ---- Variables that a limit on the shards' size has cut up ---- */

static kiln_status *open_slice(kiln_tf_bundle *bundle, const char *name, const kiln_tensor *whole,
                               const Kiln__Tf__BundleEntry__Slice *slice, piece *out) {
  bundle_entry *entry;
  if (slice->n_extent != (size_t)whole->rank) return kiln_invalid("a part has another rank");
  out->place.rank = whole->rank;
  for (int axis = 0; axis < whole->rank; axis++) {
    const Kiln__Tf__BundleEntry__Extent *extent = slice->extent[axis];
    out->place.start[axis] = extent->start;
    out->place.length[axis] = extent->has_length_case ? extent->length : -1;
  }
  KILN_TRY(kiln_import_spend(bundle->import, 1 + kiln_name_cost(name)));
  KILN_TRY(find_entry(bundle, key_of_part(bundle->entries.arena, name, &out->place), &entry));
  KILN_TRY(open_piece(bundle, entry, out));
  const kiln_view view = kiln_view_of(&out->value->fact);
  bool fits = view.type == whole->type && view.rank == whole->rank;
  for (int axis = 0; fits && axis < view.rank; axis++)
    fits = out->place.start[axis] >= 0 &&
           out->place.start[axis] <= whole->shape[axis] - view.shape[axis];
  return fits ? NULL : kiln_invalid("a part does not fit in the whole");
}

/* Numbers are copied, so the part's own memory goes at once. */
static void insert(const piece *from, const kiln_view *whole) {
  const kiln_view view = kiln_view_of(&from->value->fact);
  kiln_copy copy = kiln_copy_between(whole, &view);
  for (int axis = 0; axis < view.rank; axis++) {
    copy.axes[axis].size = (size_t)view.shape[axis];
    copy.to += from->place.start[axis] * copy.axes[axis].to;
  }
  if (kiln_view_count(&view)) kiln_copy_run(&copy, NULL);
  if (view.type == KILN_STRING) return;
  kiln_buffer_release(from->value->buffer);
  from->value->buffer = NULL;
}

static kiln_status *assemble(kiln_tf_bundle *bundle, const char *name, const bundle_entry *entry,
                             kiln_value **out) {
  kiln_arena *scratch = bundle->entries.arena;
  kiln_tensor tensor = {0};
  KILN_TRY(describe(entry, &tensor));
  piece *pieces = KILN_NEW(scratch, piece, entry->n_slices);
  size_t bytes = 0;
  for (size_t i = 0; i < entry->n_slices; i++) {
    KILN_TRY(open_slice(bundle, name, &tensor, entry->slices[i], &pieces[i]));
    const kiln_view view = kiln_view_of(&pieces[i].value->fact);
    bytes += kiln_view_bytes(&view);
  }
  if (bytes != tensor.bytes) return kiln_invalid("its parts do not add up to the whole");
  kiln_value *value = *out = new_value(bundle, &tensor);
  KILN_TRY(kiln_buffer_create(kiln_arena_allocator(scratch), bytes, &value->buffer));
  value->fact.data = memset(kiln_buffer_data(value->buffer), 0, bytes);
  const kiln_view whole = kiln_view_of(&value->fact);
  for (const piece *next = pieces; next < pieces + entry->n_slices; next++) {
    KILN_TRY(read_data(bundle, next->entry, next->path, next->value));
    insert(next, &whole);
  }
  return NULL;
}

static kiln_status *read_variable(kiln_tf_bundle *bundle, const char *name, const char *text,
                                  kiln_value **out) {
  bundle_entry *entry;
  if (!bundle->entries.count)
    return kiln_invalid("expected the file " PREFIX ".index beside saved_model.pb");
  KILN_TRY(find_entry(bundle, (kiln_string){name, strlen(name)}, &entry));
  if (!entry) return kiln_invalid("it is not in " PREFIX ".index");
  piece only = {0};
  if (*text && !parse_slice(text, &only.place)) return kiln_invalid("'%s' is not a slice", text);
  if (*text && !is_whole(&only.place, entry))
    KILN_TRY(find_entry(bundle, key_of_part(bundle->entries.arena, name, &only.place), &entry));
  else if (entry->n_slices)
    return assemble(bundle, name, entry, out);
  KILN_TRY(open_piece(bundle, entry, &only));
  *out = only.value;
  return read_data(bundle, entry, only.path, only.value);
}

kiln_status *kiln_tf_bundle_read(kiln_tf_bundle *bundle, const char *name, const char *slice,
                                 kiln_value **out) {
  const char *key = kiln_arena_printf(bundle->entries.arena, "%s\n%s", name, slice);
  kiln_value *value = kiln_name_get(&bundle->read, key);
  *out = NULL;
  if (!value) KILN_TRY(read_variable(bundle, name, slice, &value));
  kiln_name_put(&bundle->read, key, *out = value);
  return NULL;
}
