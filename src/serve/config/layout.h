/* Where a model's versions and files lie. These need a guard on the config's arena. */
#ifndef KILN_SERVE_CONFIG_LAYOUT_H
#define KILN_SERVE_CONFIG_LAYOUT_H

#include "serve/config/config.h"

typedef struct kiln_version_folder {
  int64_t number;
  const char *path;
  const char *file; /* NULL: it is to be looked for */
} kiln_version_folder;

/* Reads a folder's name or a URL's version as a decimal number; false if it is none. */
bool kiln_version_parse(const char *text, int64_t *out);

/* The versions that the config's policy chooses, in rising order; at least one. A standalone
 * model's folder may be its own version 1, and so may an ensemble's. */
kiln_status *kiln_layout_versions(const kiln_config *config, kiln_version_folder **out,
                                  size_t *count);

/* The name of the model's file within a version's folder. Sets the backend that it implies. */
kiln_status *kiln_layout_file(kiln_config *config, const char *folder, const char **file);

#endif
