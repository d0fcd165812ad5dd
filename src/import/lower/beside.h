/* The other files of a model, which its main file names. */
#ifndef KILN_IMPORT_LOWER_BESIDE_H
#define KILN_IMPORT_LOWER_BESIDE_H

#include "base/file.h"
#include "base/map.h"
#include "runtime/importer.h"

/* The path of `name` in the main file's folder, in the scratch arena. Refuses a name that leaves
 * that folder, and a model that was loaded from memory. */
kiln_status *kiln_path_beside(const kiln_import *import, const char *name, const char **out);
/* As kiln_file_read. The import holds the buffer until it ends; constants retain it further. */
kiln_status *kiln_read_beside(const kiln_import *import, const char *name, uint64_t offset,
                              size_t bytes, kiln_buffer **out);
/* As kiln_read_beside, for the tensors of a model. It refuses ranges that overlap so far that a
 * small file would fill the memory. `files` remembers what was read, and starts empty. If `shared`,
 * equal ranges get one buffer, which must not be changed. */
kiln_status *kiln_read_range_beside(const kiln_import *import, kiln_map *files, const char *name,
                                    uint64_t offset, size_t bytes, bool shared, kiln_buffer **out);

#endif
