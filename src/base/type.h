/* Element types, and slow but general access to elements. Thread-safe. */
#ifndef KILN_BASE_TYPE_H
#define KILN_BASE_TYPE_H

#include "base/status.h"

enum { KILN_TYPE_COUNT = KILN_FLOAT6_E3M2 + 1 };

bool kiln_type_is_float(kiln_type type);
/* Signed or unsigned; not bool. */
bool kiln_type_is_integer(kiln_type type);
bool kiln_type_is_signed_integer(kiln_type type);
/* A float, an integer or bool: neither a string nor complex. */
bool kiln_type_is_real(kiln_type type);
/* How many of an element's bits hold its value. */
int kiln_type_bits(kiln_type type);
/* The ends of a real type's finite range. */
double kiln_type_lowest(kiln_type type);
double kiln_type_largest(kiln_type type);

/* Element `index` of an array of any real type. Stores round to nearest even into
 * float types. Into integer types a real is truncated and saturated, with NaN as 0, and an integer
 * wraps. A float type without infinity overflows to NaN, or without that to its largest value.
 * uint64 passes through int64 bit for bit. */
double kiln_load_real(kiln_type type, const void *array, size_t index);
int64_t kiln_load_integer(kiln_type type, const void *array, size_t index);
void kiln_store_real(kiln_type type, void *array, size_t index, double value);
void kiln_store_integer(kiln_type type, void *array, size_t index, int64_t value);

/* The size of a dense tensor. Refuses negative sizes, and shapes whose non-zero sizes have a
 * product that overflows, so any product of an accepted shape's sizes is safe. */
kiln_status *kiln_tensor_bytes(kiln_type type, const int64_t *shape, int rank, size_t *out);

#endif
