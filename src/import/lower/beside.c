#include "import/lower/beside.h"

#include <string.h>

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
