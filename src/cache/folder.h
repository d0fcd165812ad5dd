/* The cache's folder, which only its owner can change. Files appear in it whole, and are never
 * written again, so any number of threads and processes may share it without a lock. */
#ifndef KILN_CACHE_FOLDER_H
#define KILN_CACHE_FOLDER_H

#include "runtime/context.h"

/* Names start with this many hexadecimal digits, which the files of one model share. */
enum { KILN_KEY_DIGITS = 32 };

/* The caller closes `*folder`, which is -1 after a failure. */
kiln_status *kiln_cache_folder_open(const kiln_context *context, bool create, int *folder);

/* A file without a name, and with room for `bytes`, so a writer that dies leaves nothing behind.
 * Removes the files that were used longest ago until it fits, but none that has `name`'s key. */
kiln_status *kiln_cache_file_create(const kiln_context *context, int folder, const char *name,
                                    size_t bytes, int *file);
/* Gives the file its name, in place of any other that has it. */
kiln_status *kiln_cache_file_publish(int folder, int file, const char *name);

#endif
