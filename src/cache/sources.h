/* The contents of a model's files, as digests. For one thread. */
#ifndef KILN_CACHE_SOURCES_H
#define KILN_CACHE_SOURCES_H

#include "cache/digest.h"
#include "runtime/context.h"

typedef struct kiln_hasher {
  const kiln_context *context;
  int folder;    /* the cache's, or -1 */
  uint64_t seed; /* the folder's secret, without which nobody can craft two files that collide */
  bool is_new;   /* the folder does not have that yet */
  size_t bytes;  /* of all files so far */
  bool failed;   /* the digests mean nothing */
} kiln_hasher;

/* Changes nothing on disk. */
kiln_hasher kiln_hasher_open(const kiln_context *context);
void kiln_hasher_close(const kiln_hasher *hasher);
/* Makes the folder, and saves a new seed. */
kiln_status *kiln_hasher_persist(kiln_hasher *hasher);

/* Zero if there is no such file. One that has not been touched since an earlier call, in any
 * process, is not read again. */
kiln_digest kiln_hasher_file(kiln_hasher *hasher, const char *path);

#endif
