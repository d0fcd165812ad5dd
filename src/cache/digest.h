/* The hashes that the cache's files are named by. Thread-safe. */
#ifndef KILN_CACHE_DIGEST_H
#define KILN_CACHE_DIGEST_H

#include "base/status.h"
#include "base/text.h"

typedef struct kiln_digest {
  uint64_t low, high;
} kiln_digest;

kiln_digest kiln_digest_of(uint64_t seed, const void *data, size_t bytes);
/* The same for the contents of an open file. False if it cannot be read. */
bool kiln_digest_file(uint64_t seed, int file, kiln_digest *out);

/* Its digits, and then `suffix`. */
kiln_label kiln_digest_name(kiln_digest digest, const char *suffix);

/* The linker's hash of the program or library that holds this code. Empty if it has none. */
kiln_string kiln_build_id(void);

#endif
