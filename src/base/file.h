/* Files and folders. Errors name the path and the OS's reason. Thread-safe. */
#ifndef KILN_BASE_FILE_H
#define KILN_BASE_FILE_H

#include "base/arena.h"
#include "base/memory.h"

typedef enum kiln_file_kind {
  KILN_FILE_MISSING,
  KILN_FILE_REGULAR,
  KILN_FILE_FOLDER,
  KILN_FILE_OTHER,
} kiln_file_kind;

/* "cannot ACTION 'PATH'", with the reason in errno. */
KILN_MUST_USE kiln_status *kiln_os_error(const char *action, const char *path);

/* Follows links. */
kiln_file_kind kiln_file_kind_of(const char *path);

#define KILN_TO_END SIZE_MAX

/* Copies part of a regular file, so later changes to the file cannot reach the caller. A range
 * past the file's end is refused before anything is allocated. */
kiln_status *kiln_file_read(const kiln_allocator *allocator, const char *path, uint64_t offset,
                            size_t bytes, kiln_buffer **out);
kiln_status *kiln_file_write(const char *path, const void *data, size_t bytes);

/* Makes `path` and its missing parents. */
kiln_status *kiln_folder_create(const char *path);
/* The same, for this user alone. */
kiln_status *kiln_folder_create_private(const char *path);
/* The names in a folder, sorted, without "." and "..". Needs no guard on `arena`. */
kiln_status *kiln_folder_list(kiln_arena *arena, const char *path, char ***names, size_t *count);

#endif
