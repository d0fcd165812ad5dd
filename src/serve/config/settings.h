/* What each setting of a config means to Kiln. These need a guard on the config's arena. */
#ifndef KILN_SERVE_CONFIG_SETTINGS_H
#define KILN_SERVE_CONFIG_SETTINGS_H

#include "serve/config/config.h"

/* Checks `config->written`, and sets the fields that follow it. Each setting without effect is told
 * to `warnings`, which may be NULL. */
kiln_status *kiln_settings_apply(kiln_config *config, const kiln_log_sink *warnings);
/* The part of that for `parameters`. */
kiln_status *kiln_parameters_apply(kiln_config *config, const kiln_log_sink *warnings);

/* Logs "KIND 'NAME' has no effect", with the line of `part`, and `why` unless it is NULL. */
void kiln_report_no_effect(const kiln_config *config, const kiln_log_sink *warnings,
                           const void *part, const char *kind, const char *name, const char *why);

#endif
