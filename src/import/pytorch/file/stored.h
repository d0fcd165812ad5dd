/* A tensor in a file: sizes and strides over an entry of the archive, which others may share. */
#ifndef KILN_IMPORT_PYTORCH_FILE_STORED_H
#define KILN_IMPORT_PYTORCH_FILE_STORED_H

#include "import/pytorch/file/archive.h"
#include "import/pytorch/program.h"

/* As the file has it: nothing but the rank has been checked. */
typedef struct pt_stored {
  pt_archive *archive;
  const char *entry;
  int64_t dtype;
  int rank;
  int64_t sizes[KILN_MAX_RANK], strides[KILN_MAX_RANK], offset; /* in elements */
} pt_stored;

bool kiln_pt_is_dense(const pt_stored *stored);
/* A view of the file if it can be. An axis whose stride is 0 gets a size of 1. */
kiln_value *kiln_pt_stored_constant(pt_program *p, const pt_stored *stored);
/* Gives those axes of `constant` their sizes. */
kiln_value *kiln_pt_stored_expand(pt_program *p, const pt_stored *stored, kiln_value *constant);

#endif
