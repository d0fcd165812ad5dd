#include "import/pytorch/file/archive.h"

#include <zip.h>

#include "import/lower/names.h"

enum { BASE_ALLOWANCE = 32 << 20, ALLOWANCE_PER_BYTE = 32 };

struct pt_archive {
  kiln_arena *arena;
  pt_bytes file;
  zip_t *zip;
  const char *folder; /* with its slash, or "" */
  kiln_map entries;   /* those that were read */
  size_t *allowance;  /* shared with the archives inside */
  size_t position, last_read;
  zip_error_t error;
};

bool kiln_pt_is_zip(const void *data, size_t size) {
  return size >= 4 && memcmp(data, "PK\3\4", 4) == 0;
}

/* libzip does not tell where an entry's bytes lie, but a source of our own sees it read them. */
static zip_int64_t serve(void *user, void *data, zip_uint64_t size, zip_source_cmd_t command) {
  pt_archive *archive = user;
  switch (command) {
    case ZIP_SOURCE_READ:
      size = KILN_MIN(size, archive->file.size - archive->position);
      memcpy(data, archive->file.data + archive->position, size);
      archive->last_read = archive->position;
      archive->position += size;
      return (zip_int64_t)size;
    case ZIP_SOURCE_SEEK: {
      const zip_int64_t offset = zip_source_seek_compute_offset(
          archive->position, archive->file.size, data, size, &archive->error);
      if (offset >= 0) archive->position = (size_t)offset;
      return offset < 0 ? -1 : 0;
    }
    case ZIP_SOURCE_TELL:
      return (zip_int64_t)archive->position;
    case ZIP_SOURCE_STAT:
      ((zip_stat_t *)data)->size = archive->file.size;
      ((zip_stat_t *)data)->valid = ZIP_STAT_SIZE;
      return sizeof(zip_stat_t);
    case ZIP_SOURCE_ERROR:
      return zip_error_to_data(&archive->error, data, size);
    case ZIP_SOURCE_SUPPORTS:
      return ZIP_SOURCE_SUPPORTS_SEEKABLE;
    default:
      return 0;
  }
}

static void close_zip(void *zip) { zip_discard(zip); }
static void release(void *buffer) { kiln_buffer_release(buffer); }

static kiln_status *open_zip(pt_archive *archive) {
  zip_error_t error;
  zip_error_init(&error);
  zip_source_t *source = zip_source_function_create(serve, archive, &error);
  archive->zip = source ? zip_open_from_source(source, ZIP_RDONLY, &error) : NULL;
  kiln_status *status = NULL;
  if (!archive->zip) {
    zip_source_free(source);
    status = kiln_invalid("not a whole zip archive, so the file is truncated or damaged: %s",
                          zip_error_strerror(&error));
  }
  zip_error_fini(&error);
  if (!status) kiln_arena_defer(archive->arena, close_zip, archive->zip);
  return status;
}

static const char *name_at(const pt_archive *archive, zip_int64_t index) {
  const char *name = zip_get_name(archive->zip, (zip_uint64_t)index, ZIP_FL_ENC_RAW);
  return name ? name : "";
}

kiln_status *kiln_pt_open(kiln_import *import, pt_archive *outer, const char *name,
                          pt_archive **out) {
  kiln_arena *arena = import->scratch;
  pt_archive *archive = *out = KILN_NEW(arena, pt_archive, 1);
  *archive = (pt_archive){.arena = arena,
                          .file = {import->data, import->bytes, import->buffer},
                          .entries.arena = arena,
                          .allowance = outer ? outer->allowance : KILN_NEW(arena, size_t, 1)};
  if (outer)
    KILN_TRY(kiln_pt_read_entry(outer, name, &archive->file));
  else
    *archive->allowance = BASE_ALLOWANCE + ALLOWANCE_PER_BYTE * import->bytes;
  KILN_TRY(open_zip(archive));

  const char *first = name_at(archive, 0), *slash = strchr(first, '/');
  archive->folder = kiln_arena_printf(arena, "%.*s", slash ? (int)(slash - first) + 1 : 0, first);
  if (!kiln_pt_has_entry(archive, "byteorder")) return NULL;
  pt_bytes order;
  KILN_TRY(kiln_pt_read_entry(archive, "byteorder", &order));
  if (order.size == strlen("little")) return NULL;
  return kiln_unsupported("it was saved on a big-endian machine; expected little-endian");
}

static zip_int64_t locate(const pt_archive *archive, const char *name) {
  return zip_name_locate(archive->zip,
                         kiln_arena_printf(archive->arena, "%s%s", archive->folder, name), 0);
}

bool kiln_pt_has_entry(pt_archive *archive, const char *name) { return locate(archive, name) >= 0; }

const char *kiln_pt_find_entry(pt_archive *archive, const char *prefix, const char *suffix) {
  const size_t skipped = strlen(archive->folder), least = skipped + strlen(prefix) + strlen(suffix);
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive->zip, 0); i++) {
    const char *name = name_at(archive, i);
    if (strlen(name) >= least && strncmp(name + skipped, prefix, strlen(prefix)) == 0 &&
        kiln_is(name + strlen(name) - strlen(suffix), suffix))
      return name + skipped;
  }
  return NULL;
}

kiln_status *kiln_pt_charge(pt_archive *archive, size_t bytes) {
  if (bytes > *archive->allowance)
    return kiln_errorf(KILN_RESOURCE_EXHAUSTED,
                       "the file's contents expand to more than %d times its size",
                       ALLOWANCE_PER_BYTE);
  *archive->allowance -= bytes;
  return NULL;
}

static kiln_status *read_start(pt_archive *archive, zip_uint64_t index, void *data, size_t size) {
  zip_file_t *file = zip_fopen_index(archive->zip, index, 0);
  if (!file) return kiln_invalid("%s", zip_strerror(archive->zip));
  const bool whole = zip_fread(file, data, size) == (zip_int64_t)size;
  zip_fclose(file);
  return whole ? NULL : kiln_invalid("it is truncated or damaged");
}

static kiln_status *extract(pt_archive *archive, const char *name, pt_bytes *out) {
  const zip_int64_t index = locate(archive, name);
  zip_stat_t stat;
  if (index < 0 || zip_stat_index(archive->zip, (zip_uint64_t)index, 0, &stat))
    return kiln_invalid("the archive does not hold it");
  *out = (pt_bytes){archive->file.data, stat.size, archive->file.buffer};
  if (!stat.size) return NULL;
  if (stat.comp_method == ZIP_CM_STORE) {
    uint8_t first;
    KILN_TRY(read_start(archive, stat.index, &first, 1));
    out->data += archive->last_read;
    return stat.size <= archive->file.size - archive->last_read
               ? NULL
               : kiln_invalid("it runs past the end of the file");
  }
  KILN_TRY(kiln_pt_charge(archive, stat.size));
  KILN_TRY(kiln_buffer_create(kiln_arena_allocator(archive->arena), stat.size, &out->buffer));
  kiln_arena_defer(archive->arena, release, out->buffer);
  out->data = kiln_buffer_data(out->buffer);
  return read_start(archive, stat.index, kiln_buffer_data(out->buffer), stat.size);
}

kiln_status *kiln_pt_read_entry(pt_archive *archive, const char *name, pt_bytes *out) {
  const pt_bytes *known = kiln_name_get(&archive->entries, name);
  *out = known ? *known : (pt_bytes){0};
  if (known) return NULL;
  KILN_TRY_IN(extract(archive, name, out), "entry '%s'", name);
  kiln_name_put(&archive->entries, kiln_arena_printf(archive->arena, "%s", name),
                kiln_arena_copy(archive->arena, out, sizeof *out));
  return NULL;
}
