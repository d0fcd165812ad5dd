/* One order for the values of every numeric type. Thread-safe. */
#ifndef KILN_OPS_TENSOR_ORDER_H
#define KILN_OPS_TENSOR_ORDER_H

#include <math.h>
#include <string.h>

#include "base/type.h"

/* Maps values to unsigned integers in the same order. Every NaN is the largest. */
KILN_INLINE uint64_t kiln_order_of(kiln_type type, const void *data, size_t index) {
  const uint64_t sign = UINT64_C(1) << 63;
  if (type == KILN_FLOAT32) {
    const float value = 0.0f + ((const float *)data)[index]; /* makes the two zeros one */
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return isnan(value) ? UINT32_MAX : bits ^ (-(bits >> 31) | UINT32_C(1) << 31);
  }
  if (type == KILN_INT64) return ((const uint64_t *)data)[index] ^ sign;
  if (!kiln_type_is_float(type))
    return (uint64_t)kiln_load_integer(type, data, index) ^ (type == KILN_UINT64 ? 0 : sign);

  const double value = 0.0 + kiln_load_real(type, data, index);
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  return isnan(value) ? UINT64_MAX : bits ^ (-(bits >> 63) | sign);
}

#endif
