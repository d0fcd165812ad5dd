#include "serve/binary.h"

#include <string.h>

#include "serve/datatype.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensors are used as they lie");

static kiln_status *read_strings(kiln_arena *arena, kiln_string raw, kiln_tensor *tensor) {
  const size_t count = tensor->bytes / sizeof(kiln_string);
  /* No more can fit, whatever the shape claims. */
  kiln_string *strings = KILN_NEW(arena, kiln_string, KILN_MIN(count, raw.size / 4));
  size_t at = 0;
  for (size_t i = 0; i < count; i++) {
    uint32_t size = 0;
    if (raw.size - at < sizeof size)
      return kiln_invalid("the data ends at offset %zu, with %zu of the shape's %zu BYTES elements",
                          raw.size, i, count);
    memcpy(&size, raw.data + at, sizeof size);
    if (size > raw.size - at - sizeof size)
      return kiln_invalid(
          "BYTES element %zu at offset %zu claims %u bytes, but %zu remain; each element starts "
          "with its length in bytes, not characters, as 4 bytes",
          i, at, size, raw.size - at - sizeof size);
    strings[i] = (kiln_string){raw.data + at + sizeof size, size};
    at += sizeof size + size;
  }
  tensor->data = strings;
  if (at == raw.size) return NULL;
  return kiln_invalid(
      "%zu bytes are left over at offset %zu, after the last of %zu BYTES elements; their lengths "
      "count bytes, not characters",
      raw.size - at, at, count);
}

kiln_status *kiln_binary_read(kiln_arena *arena, kiln_string raw, kiln_tensor *tensor) {
  if (tensor->type == KILN_STRING) return read_strings(arena, raw, tensor);
  if (raw.size != tensor->bytes)
    return kiln_invalid("it has %zu bytes, but %zu %s elements take %zu", raw.size,
                        tensor->bytes / kiln_type_size(tensor->type),
                        kiln_datatype_name(tensor->type), tensor->bytes);
  if (tensor->type == KILN_BOOL) { /* clients may spell true as any byte but 0 */
    uint8_t *flags = tensor->data = kiln_arena_alloc(arena, raw.size, 1);
    for (size_t i = 0; i < raw.size; i++) flags[i] = raw.data[i] != 0;
  } else if ((uintptr_t)raw.data % kiln_type_size(tensor->type)) {
    tensor->data = kiln_arena_copy(arena, raw.data, raw.size);
  } else {
    tensor->data = (void *)raw.data;
  }
  return NULL;
}

kiln_status *kiln_binary_write(kiln_arena *arena, const kiln_tensor *tensor, kiln_string *out) {
  *out = (kiln_string){tensor->data, tensor->bytes};
  if (tensor->type != KILN_STRING) return NULL;
  const kiln_string *strings = tensor->data;
  const size_t count = tensor->bytes / sizeof *strings;
  size_t total = 0;
  for (size_t i = 0; i < count; i++) {
    if (strings[i].size > UINT32_MAX) return kiln_unsupported("element %zu is over 4 GiB", i);
    total += sizeof(uint32_t) + strings[i].size;
  }
  char *at = kiln_arena_alloc(arena, total, 1);
  *out = (kiln_string){at, total};
  for (size_t i = 0; i < count; i++) {
    const uint32_t size = (uint32_t)strings[i].size;
    at = mempcpy(at, &size, sizeof size);
    if (size) at = mempcpy(at, strings[i].data, size);
  }
  return NULL;
}
