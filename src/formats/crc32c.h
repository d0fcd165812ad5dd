/* Castagnoli's CRC, which guards TensorFlow's checkpoints and records. Thread-safe. */
#ifndef KILN_FORMATS_CRC32C_H
#define KILN_FORMATS_CRC32C_H

#include "base/common.h"

/* `crc` is that of the bytes before, or 0. */
uint32_t kiln_crc32c(uint32_t crc, const void *data, size_t bytes);

/* As TensorFlow stores it. */
static inline uint32_t kiln_crc32c_mask(uint32_t crc) {
  return (crc >> 15 | crc << 17) + 0xa282ead8u;
}

#endif
