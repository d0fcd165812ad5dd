/* The one format of the cache's files: runs of bytes, aligned to cache lines, and then an index
 * with a checksum of each. An open archive is a counted, read-only mapping. Thread-safe. */
#ifndef KILN_CACHE_ARCHIVE_H
#define KILN_CACHE_ARCHIVE_H

#include <stdatomic.h>

#include "cache/digest.h"
#include "runtime/context.h"

typedef struct kiln_blob {
  const void *data;
  size_t bytes;
  kiln_digest label;
} kiln_blob;

typedef struct kiln_archive {
  atomic_size_t references;
  const char *data;
  size_t bytes;
  const struct kiln_archive_record *records;
  size_t count;
  uint64_t checksum; /* of the index, and so of everything */
} kiln_archive;

/* If `out` is not NULL, it gets the new file, whatever then becomes of its name. */
kiln_status *kiln_archive_write(const kiln_context *context, const char *name,
                                const kiln_blob *blobs, size_t count, kiln_archive **out);
/* NULL if it is missing or its index is damaged. Counts as a use of the file. */
kiln_archive *kiln_archive_open(int folder, const char *name);
kiln_archive *kiln_archive_retain(kiln_archive *archive);
/* Accepts NULL. */
void kiln_archive_release(kiln_archive *archive);

kiln_blob kiln_archive_blob(const kiln_archive *archive, size_t index);
/* Reads all of the blob. */
bool kiln_archive_is_intact(const kiln_archive *archive, size_t index);

static inline bool kiln_archive_holds(const kiln_archive *archive, const void *data) {
  return (uintptr_t)data - (uintptr_t)archive->data < archive->bytes;
}
/* Unmaps the pages around some of its bytes, until they are next read. */
void kiln_archive_set_aside(const kiln_archive *archive, const void *data, size_t bytes);

/* Copies some of its bytes, and sets them aside as it goes. */
void kiln_archive_copy(const kiln_archive *archive, void *to, const void *data, size_t bytes);
/* Maps some on huge pages if the kernel and the file system can, and says whether they did. */
bool kiln_archive_use_huge_pages(const kiln_archive *archive, const void *data, size_t bytes);

/* Small files of one blob. Reading appends to `out`; a failure to write is ignored. */
bool kiln_memo_read(int folder, const char *name, kiln_text *out);
void kiln_memo_write(const kiln_context *context, const char *name, const void *data, size_t bytes);

#endif
