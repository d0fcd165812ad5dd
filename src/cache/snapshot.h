/* A model's graphs as the blobs of an archive: a description, and then the constants. Only the
 * build that wrote a snapshot reads it, and only if it is intact, so reading checks nothing. */
#ifndef KILN_CACHE_SNAPSHOT_H
#define KILN_CACHE_SNAPSHOT_H

#include "cache/archive.h"
#include "graph/graph.h"

/* The first blobs. The first two are the caller's. */
enum {
  KILN_BLOB_FORMAT,
  KILN_BLOB_LOG,
  KILN_BLOB_SYMBOLS,
  KILN_BLOB_GRAPHS,
  KILN_BLOB_CONSTANTS,
};

/* Writes the archive `name`, and opens it. */
kiln_status *kiln_snapshot_write(const kiln_context *context, const char *name,
                                 const kiln_graph *graphs, kiln_blob format, kiln_blob log,
                                 kiln_archive **out);
/* Each graph retains the archive. */
kiln_status *kiln_snapshot_read(const kiln_allocator *allocator, kiln_archive *archive,
                                kiln_graph **out);

#endif
