/* Triton's backends and their files: which of them Kiln takes over, and the way forward for the
 * rest. These need a guard on the config's arena. */
#ifndef KILN_SERVE_CONFIG_BACKEND_H
#define KILN_SERVE_CONFIG_BACKEND_H

#include "serve/config/config.h"

/* When Triton's auto-complete gives a model a batch dimension. */
typedef enum kiln_batch_rule {
  KILN_BATCH_UNLESS_LISTED, /* unless the config lists both inputs and outputs */
  KILN_BATCH_IF_FREE,
  KILN_BATCH_NEVER, /* OpenVINO asks for a layout that marks the axis */
} kiln_batch_rule;

typedef struct kiln_backend {
  const char *name, *platform; /* "" if it has none */
  const char *file;            /* its usual one */
  int instances;               /* Triton's default count */
  kiln_batch_rule batch_rule;
} kiln_backend;

/* The backends that the config allows, one by one from `*cursor` = 0; NULL after the last. */
const kiln_backend *kiln_backend_next(const kiln_config *config, size_t *cursor);
/* Sets `config->backend` to the first of them, or says that the one named is unsupported. */
kiln_status *kiln_backend_choose(kiln_config *config);

/* The usual file of each backend; NULL past the last. */
const char *kiln_backend_file(size_t index);
bool kiln_has_suffix(const char *file, const char *suffix);
/* By its suffix, which serves only to find a file: its contents tell the format. */
bool kiln_looks_like_model(const char *file);
/* An error if the file's name shows it to be for an unsupported backend. */
kiln_status *kiln_backend_check_file(const char *file);
/* That error for `what`, which is kept in files with the suffix of such a backend. */
kiln_status *kiln_backend_refuse(const char *what, const char *suffix);

#endif
