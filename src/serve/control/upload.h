/* What a client gave with a load, in place of a model's config or folder. */
#ifndef KILN_SERVE_CONTROL_UPLOAD_H
#define KILN_SERVE_CONTROL_UPLOAD_H

#include "serve/control/repository.h"

typedef struct kiln_upload {
  kiln_arena *arena; /* its own */
  const char *config;
  const char *folder; /* private and temporary; NULL if no file was given */
  const char *worker_file;
} kiln_upload;

/* Copies the config, and writes the files. `*out` is NULL if nothing is overridden. */
kiln_status *kiln_upload_create(const kiln_overrides *overrides, kiln_upload **out);
/* These accept NULL. */
void kiln_upload_remove_files(kiln_upload *upload);
void kiln_upload_destroy(kiln_upload *upload);

#endif
