#include "import/lower/beside.h"

#include "import/lower/names.h"

/* Both kinds of separator count, so that a name means the same on every system. */
static bool stays_in_folder(const char *name) {
  if (!name[0] || name[0] == '/' || name[0] == '\\' || name[1] == ':') return false;
  for (const char *part = name; *part; part += strspn(part, "/\\")) {
    const size_t length = strcspn(part, "/\\");
    if (length == 2 && part[0] == '.' && part[1] == '.') return false;
    part += length;
  }
  return true;
}

kiln_status *kiln_path_beside(const kiln_import *import, const char *name, const char **out) {
  *out = NULL;
  if (!stays_in_folder(name))
    return kiln_invalid("the model names the file '%s'; expected a relative name without '..'",
                        name);
  if (!import->path)
    return kiln_invalid("it needs the file '%s', so the model must be loaded from a path", name);
  if (import->depend) import->depend(import->user, name);
  /* Links are not resolved first: a download cache links each file, under its real name, to a
   * folder where it has another. */
  const char *slash = strrchr(import->path, '/');
  *out = kiln_arena_printf(import->scratch, "%.*s%s", slash ? (int)(slash + 1 - import->path) : 0,
                           import->path, name);
  return NULL;
}

static void release_buffer(void *buffer) { kiln_buffer_release(buffer); }

kiln_status *kiln_read_beside(const kiln_import *import, const char *name, uint64_t offset,
                              size_t bytes, kiln_buffer **out) {
  *out = NULL;
  const char *path;
  KILN_TRY(kiln_path_beside(import, name, &path));
  KILN_TRY(kiln_file_read(kiln_arena_allocator(import->scratch), path, offset, bytes, out));
  kiln_arena_defer(import->scratch, release_buffer, *out);
  return NULL;
}

/* ---- Ranges ---- */

typedef struct side_file {
  kiln_map by_range;
  uint64_t extent, bytes_read;
} side_file;

/* "a/b" and "./a//b" are one file. */
static side_file *file_named(kiln_map *files, const char *name) {
  char *key = KILN_NEW(files->arena, char, strlen(name) + 2), *end = key;
  for (const char *part = name; *part; part += strspn(part, "/")) {
    const size_t length = strcspn(part, "/");
    if (length != 1 || *part != '.') end = stpcpy(stpncpy(end, part, length), "/");
    part += length;
  }
  side_file *file = kiln_name_get(files, key);
  if (file) return file;
  kiln_name_put(files, key, file = KILN_NEW(files->arena, side_file, 1));
  file->by_range.arena = files->arena;
  return file;
}

kiln_status *kiln_read_range_beside(const kiln_import *import, kiln_map *files, const char *name,
                                    uint64_t offset, size_t bytes, bool shared, kiln_buffer **out) {
  enum { MAX_READINGS = 4 };
  const char *path;
  *out = NULL;
  KILN_TRY(kiln_path_beside(import, name, &path));
  side_file *file = file_named(files, name);
  const uint64_t range[] = {offset, bytes}, extent = KILN_MAX(file->extent, offset + bytes);
  if (shared && (*out = kiln_map_get(&file->by_range, range, sizeof range))) return NULL;
  if ((file->bytes_read + bytes) / MAX_READINGS > extent)
    return kiln_invalid("the constants overlap in '%s'; expected ranges that are equal or apart",
                        name);
  KILN_TRY(kiln_read_beside(import, name, offset, bytes, out));
  file->extent = extent;
  file->bytes_read += bytes;
  if (shared)
    kiln_map_put(&file->by_range, kiln_arena_copy(files->arena, range, sizeof range), sizeof range,
                 *out);
  return NULL;
}
