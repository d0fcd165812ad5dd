#include "runtime/sized.h"

#include <string.h>

kiln_status *kiln_read_sized(const char *type_name, const void *given, void *out, size_t size) {
  enum { LARGEST = 4096 };
  memset(out, 0, size);
  *(size_t *)out = size; /* the copy is a whole struct of this version, whatever was given */
  if (!given) return NULL;
  const size_t given_size = *(const size_t *)given;
  if (given_size < sizeof(size_t) || given_size > LARGEST)
    return kiln_invalid("struct_size is %zu: set it to sizeof(%s), which is %zu", given_size,
                        type_name, size);
  for (size_t i = size; i < given_size; i++)
    if (((const char *)given)[i])
      return kiln_unsupported("%s sets a field that Kiln %s does not have", type_name,
                              KILN_VERSION);
  memcpy((size_t *)out + 1, (const size_t *)given + 1, KILN_MIN(size, given_size) - sizeof(size_t));
  return NULL;
}
