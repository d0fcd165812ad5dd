/* A SavedModel's variables: an index, and shards of raw tensors. It belongs to the import's thread,
 * and lives in the scratch arena. */
#ifndef KILN_IMPORT_TENSORFLOW_BUNDLE_H
#define KILN_IMPORT_TENSORFLOW_BUNDLE_H

#include "runtime/importer.h"

typedef struct kiln_tf_bundle kiln_tf_bundle;

/* Reads the index. A model without one has no variables. */
kiln_status *kiln_tf_bundle_open(kiln_import *import, kiln_tf_bundle **out);

/* Reads one tensor into a constant that is in no graph, and whose buffer the import holds. `slice`
 * is empty, or says which part of a partitioned variable, as in "10 4 0,5:-". */
kiln_status *kiln_tf_bundle_read(kiln_tf_bundle *bundle, const char *name, const char *slice,
                                 kiln_value **out);

#endif
