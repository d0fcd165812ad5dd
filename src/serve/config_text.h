/* Writing config.pbtxt. Thread-safe. */
#ifndef KILN_SERVE_CONFIG_TEXT_H
#define KILN_SERVE_CONFIG_TEXT_H

#include "base/status.h"
#include "base/text.h"

/* Appends a config.pbtxt under which `kiln serve` takes every request that `signature` takes. It
 * has no `name`, so it works in any folder. */
kiln_status *kiln_config_text(const kiln_signature *signature, kiln_text *out);

/* The name that `kiln serve PATH` gives the model, appended to `out`. */
void kiln_served_name(const char *path, kiln_text *out);

/* The inference protocol's name for a type, such as "FP32" or "BYTES". */
const char *kiln_datatype_name(kiln_type type);

#endif
