#include "formats/crc32c.h"

#include <isa-l/crc.h>

uint32_t kiln_crc32c(uint32_t crc, const void *data, size_t bytes) {
  enum { PIECE = 1 << 30 }; /* the library counts in an int */
  for (size_t done = 0; done < bytes; done += PIECE)
    crc = ~crc32_iscsi((unsigned char *)data + done, (int)KILN_MIN(bytes - done, PIECE), ~crc);
  return crc;
}
