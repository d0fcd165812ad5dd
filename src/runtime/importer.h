/* How the runtime finds importers, which are build options that live above it. */
#ifndef KILN_RUNTIME_IMPORTER_H
#define KILN_RUNTIME_IMPORTER_H

#include "graph/graph.h"

/* A model to read: a file, or bytes that are borrowed until the import returns. */
typedef struct kiln_source {
  const char *path; /* NULL for a model in memory */
  const void *data; /* the file's contents, in either case */
  size_t bytes;
  kiln_buffer *buffer; /* holds `data` for a file, so that constants can be views of it */
  const kiln_model_options *options; /* checked */
} kiln_source;

typedef struct kiln_importer {
  const char *format;
  /* From the first bytes alone, so that a truncated file still reaches its own importer. */
  bool (*recognises)(const kiln_source *source);
  /* Fills an empty graph, under a guard of its arena, and infers every node. Thread-safe. */
  kiln_status *(*import)(const kiln_source *source, kiln_graph *graph);
} kiln_importer;

/* The importers in this build. Ends with NULL. */
extern const kiln_importer *const kiln_importers[];

#endif
