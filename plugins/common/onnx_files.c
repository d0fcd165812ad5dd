/* The entries are searched for, not parsed: Kiln's reader may have refused the file. */
#include "common/onnx_files.h"

#include <string.h>

#include "common/error.h"

/* An entry of TensorProto.external_data is its tag, a length, this, a length and the name. */
enum { ENTRY_TAG = 13 << 3 | 2, MORE = 0x80 };
static const char key[] = "\x0a\x08location\x12";

kiln_string plugin_next_weight_file(kiln_string *rest) {
  const unsigned char *start = (const unsigned char *)rest->data, *end = start + rest->size;
  for (const unsigned char *at = start; (at = memmem(at, end - at, key, sizeof key - 1));) {
    const bool is_entry = (at - start >= 2 && at[-2] == ENTRY_TAG) ||
                          (at - start >= 3 && at[-2] >= MORE && at[-3] == ENTRY_TAG);
    at += sizeof key - 1;
    if (!is_entry || end - at < 2) continue;
    size_t size = *at++;
    if (size >= MORE) size += ((size_t)*at++ << 7) - MORE;
    if (size > (size_t)(end - at)) continue;
    *rest = (kiln_string){(const char *)at + size, end - at - size};
    return (kiln_string){(const char *)at, size};
  }
  return (kiln_string){0};
}

bool plugin_refuse_weight_files(const kiln_plugin_source *source, kiln_plugin_error *error) {
  const kiln_string name = plugin_next_weight_file(&(kiln_string){source->data, source->bytes});
  return !name.data ||
         plugin_fail(error, KILN_INVALID_ARGUMENT,
                     "the model keeps weights in '%.*s', so it must be loaded by its path",
                     (int)name.size, name.data);
}
