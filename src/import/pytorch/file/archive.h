/* The zip files that PyTorch writes. An archive lives in the import's scratch arena. */
#ifndef KILN_IMPORT_PYTORCH_FILE_ARCHIVE_H
#define KILN_IMPORT_PYTORCH_FILE_ARCHIVE_H

#include "runtime/importer.h"

typedef struct pt_bytes {
  const uint8_t *data;
  size_t size;
  kiln_buffer *buffer; /* holds `data`, unless the model is in the caller's memory */
} pt_bytes;

typedef struct pt_archive pt_archive;

bool kiln_pt_is_zip(const void *data, size_t size);
/* Opens the import's file or, if `outer` is not NULL, the archive in its entry `name`. */
kiln_status *kiln_pt_open(kiln_import *import, pt_archive *outer, const char *name,
                          pt_archive **out);

/* Names leave out the one folder that PyTorch puts everything in. */
bool kiln_pt_has_entry(pt_archive *archive, const char *name);
/* The first name with that beginning and end, or NULL. */
const char *kiln_pt_find_entry(pt_archive *archive, const char *prefix, const char *suffix);
/* A view of the file, unless the entry is compressed. */
kiln_status *kiln_pt_read_entry(pt_archive *archive, const char *name, pt_bytes *out);

/* Counts bytes that are inflated or copied, and refuses far more than the file has. */
kiln_status *kiln_pt_charge(pt_archive *archive, size_t bytes);

#endif
