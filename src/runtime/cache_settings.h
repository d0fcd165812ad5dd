#ifndef KILN_RUNTIME_CACHE_SETTINGS_H
#define KILN_RUNTIME_CACHE_SETTINGS_H

#include "runtime/context.h"

/* Sets the weight cache's folder and limit from the options, the environment or the defaults.
 * Touches no file. */
kiln_status *kiln_cache_settings_read(const kiln_context_options *options, kiln_context *context);

#endif
