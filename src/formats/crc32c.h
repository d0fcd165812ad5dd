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

/* Whether `crc`, masked, is `stored`. Always so for a fuzzer, since an attacker can make it so. */
static inline bool kiln_crc32c_matches(uint32_t crc, uint32_t stored) {
#ifdef KILN_FUZZING
  stored = kiln_crc32c_mask(crc);
#endif
  return kiln_crc32c_mask(crc) == stored;
}

#endif
