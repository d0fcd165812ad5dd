/* Tensors whose bytes are in another file. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "import/lower/beside.h"
#include "import/onnx/import.h"

static const char *entry(const onnx_tensor *tensor, const char *key) {
  for (size_t i = 0; i < tensor->n_external_data; i++)
    if (kiln_is(tensor->external_data[i]->key, key)) return tensor->external_data[i]->value;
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

kiln_status *kiln_onnx_read_external(kiln_onnx_import *import, const onnx_tensor *tensor,
                                     size_t bytes, bool shared, kiln_buffer **out) {
  *out = NULL;
  const char *name = entry(tensor, "location");
  uint64_t offset = 0, length = bytes;
  KILN_TRY(read_number(tensor, "offset", &offset));
  KILN_TRY(read_number(tensor, "length", &length));
  if (length != bytes)
    return kiln_invalid("external data has length %" PRIu64 "; expected %zu", length, bytes);
  KILN_TRY_IN(kiln_read_range_beside(import->base, &import->files, name ? name : "", offset, bytes,
                                     shared, out),
              "external data");
  return NULL;
}
