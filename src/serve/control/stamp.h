/* Stamps: numbers that change when files do. They read no file's contents. Thread-safe. */
#ifndef KILN_SERVE_CONTROL_STAMP_H
#define KILN_SERVE_CONTROL_STAMP_H

#include "serve/config/config.h"

/* Of a model's file with its usual companions, or of all that is not hidden below its folder. */
uint64_t kiln_stamp_model(const char *folder, const char *file);

/* Of all that decides how one version is served: its `folder` or `file`, the config but for its
 * version policy, and the files that the config names. Needs a guard on the config's arena. */
uint64_t kiln_stamp_version(const kiln_config *config, const char *folder, const char *file);

/* Whether the file changed in the last so many seconds. */
bool kiln_changed_within(const char *path, int seconds);

#endif
