/* Writing config.pbtxt. Thread-safe. */
#ifndef KILN_SERVE_CONFIG_CONFIG_TEXT_H
#define KILN_SERVE_CONFIG_CONFIG_TEXT_H

#include "base/text.h"
#include "serve/datatype.h"

/* Appends a config.pbtxt under which `kiln serve` takes every request that `signature` takes. It
 * has no `name`, so it works in any folder. `format` is as kiln_model_format gives it. */
kiln_status *kiln_config_text(const char *format, const kiln_signature *signature, kiln_text *out);

/* The name that `kiln serve PATH` gives the model, appended to `out`. */
void kiln_served_name(const char *path, kiln_text *out);

#endif
