/* Tensors whose bytes are in another file. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/file.h"
#include "import/onnx/import.h"

static const char *entry(const onnx_tensor *tensor, const char *key) {
  for (size_t i = 0; i < tensor->n_external_data; i++)
    if (kiln_onnx_is(tensor->external_data[i]->key, key)) return tensor->external_data[i]->value;
  return NULL;
}

/* Leaves `*out` alone if the entry is absent. */
static kiln_status *read_number(const onnx_tensor *tensor, const char *key, uint64_t *out) {
  const char *text = entry(tensor, key);
  if (!text) return NULL;
  char *end;
  errno = 0;
  *out = strtoull(text, &end, 10);
  if (*text < '0' || *text > '9' || *end || errno)
    return kiln_invalid("external data has %s '%s'; expected a number of bytes", key, text);
  return NULL;
}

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

kiln_status *kiln_onnx_read_external(kiln_onnx_import *import, const onnx_tensor *tensor,
                                     size_t bytes, kiln_buffer **out) {
  *out = NULL;
  const char *name = entry(tensor, "location"), *model = import->source->path;
  if (!name || !stays_in_folder(name))
    return kiln_invalid("external data is at '%s'; expected a relative name without '..'",
                        name ? name : "");
  if (!model)
    return kiln_invalid(
        "its data is in the external file '%s', so the model must be loaded from a path", name);
  uint64_t offset = 0, length = bytes;
  KILN_TRY(read_number(tensor, "offset", &offset));
  KILN_TRY(read_number(tensor, "length", &length));
  if (length != bytes)
    return kiln_invalid("external data has length %" PRIu64 "; expected %zu", length, bytes);

  /* Links are not resolved first: a download cache links each file, under its real name, to a
   * folder where it has another. */
  const char *slash = strrchr(model, '/');
  const char *path = kiln_arena_printf(import->scratch, "%.*s%s",
                                       slash ? (int)(slash + 1 - model) : 0, model, name);
  KILN_TRY_IN(kiln_file_read(kiln_arena_allocator(import->scratch), path, offset, bytes, out),
              "external data");
  return NULL;
}
