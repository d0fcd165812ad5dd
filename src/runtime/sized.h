/* The public API's size-tagged structs. Thread-safe. */
#ifndef KILN_RUNTIME_SIZED_H
#define KILN_RUNTIME_SIZED_H

#include "base/status.h"

/* Copies a struct that starts with `struct_size`, or NULL, to this version's `size` bytes at `out`,
 * with zeros for the fields that it lacks. Refuses fields of a later version that are set. */
kiln_status *kiln_read_sized(const char *type_name, const void *given, void *out, size_t size);
#define KILN_READ_SIZED(type, given, out) kiln_read_sized(#type, given, out, sizeof(type))

#endif
