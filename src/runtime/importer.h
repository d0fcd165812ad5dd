/* How the runtime finds importers, which are build options that live above it. */
#ifndef KILN_RUNTIME_IMPORTER_H
#define KILN_RUNTIME_IMPORTER_H

#include "graph/graph.h"

#define KILN_DEFAULT_SIGNATURE "serving_default"

/* One reading of a model, on one thread. The runtime owns all of it, and frees it afterwards. */
typedef struct kiln_import {
  const char *path; /* of the file, also where a folder was named; NULL for a model in memory */
  const void *data; /* its contents, in either case */
  size_t bytes;
  kiln_buffer *buffer; /* holds `data` for a file, so that constants can be views of it */
  const kiln_model_options *options; /* checked */
  const kiln_log_sink *log;
  kiln_arena *scratch; /* guarded; freed when the import ends */
  size_t budget;       /* see kiln_import_spend */
  int depth;           /* of the branches and loops that are being built */

  const struct kiln_plugin *operators; /* NULL, or a plugin whose custom operators may be used */
  bool has_custom_operators;

  /* Optional. Is told of each other file, by its name from the main one's folder, before the first
   * look at it. */
  void (*depend)(void *user, const char *name);
  void *user;

  const char *format; /* the importer's, which may put a more exact static name here */
  kiln_graph *graphs; /* linked by `next`, the default signature's first */
} kiln_import;

/* Makes the graph of one signature, which `fill` builds under a guard of the graph's arena. Every
 * node must be inferred. After a failure the graph is gone, and the import may go on. */
kiln_status *kiln_import_graph(kiln_import *import, const char *signature,
                               kiln_status *(*fill)(void *context, kiln_graph *graph),
                               void *context);

/* Counts work that the file's size does not bound, such as inlined calls and unrolled loops, and
 * refuses a model that expands too far. */
kiln_status *kiln_import_spend(kiln_import *import, size_t amount);

/* `runs_as` names the graph operators that do its work, with spaces between: "" if it vanishes. */
typedef void kiln_operator_visitor(void *context, const char *name, const char *runs_as);

typedef struct kiln_importer {
  const char *format;
  /* From the first bytes alone, so that a truncated file still reaches its own importer. */
  bool (*recognises)(const kiln_import *import);
  /* Calls kiln_import_graph at least once. Thread-safe. */
  kiln_status *(*import)(kiln_import *import);
  /* Reports each operator that a file may use, under the format's name for it. */
  void (*list_operators)(kiln_operator_visitor *visit, void *context);
  /* For a format whose models are folders: the files that stand for one. Ends with NULL. */
  const char *const *folder_files;
} kiln_importer;

/* The importers in this build, in the order that they are asked. Ends with NULL. */
extern const kiln_importer *const kiln_importers[];

#endif
