/* Mappings of files that another process may truncate. Thread-safe.
 *
 * Touching a page past a file's end raises SIGBUS. The handler here then puts private memory in
 * place of the whole mapping, so that the code that faulted carries on, and marks it as lost. */
#ifndef KILN_SERVE_MAPPING_H
#define KILN_SERVE_MAPPING_H

#include "base/status.h"

enum { KILN_MAX_MAPPINGS = 8192 };

typedef struct kiln_mapping kiln_mapping;

/* Maps a range of the file for reading and writing. `*data` is where byte `offset` lies. */
kiln_status *kiln_mapping_create(int file, uint64_t offset, size_t bytes, kiln_mapping **out,
                                 char **data);
/* Accepts NULL. */
void kiln_mapping_destroy(kiln_mapping *mapping);
bool kiln_mapping_is_lost(const kiln_mapping *mapping);

#endif
